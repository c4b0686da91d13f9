package drey;

import java.io.InterruptedIOException;
import java.net.URL;
import java.nio.channels.ClosedByInterruptException;
import java.util.Locale;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.CoreOptions;
import org.apache.flink.core.execution.PipelineExecutorServiceLoader;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.util.ExceptionUtils;
import org.apache.flink.util.TemporaryClassLoaderContext;
import org.apache.flink.util.function.RunnableWithException;
import org.apache.flink.util.function.ThrowingConsumer;

/** Builds and describes the user's job while the old run still runs, and submits it to Flink only through the gate. */
public final class Runner {
    private final StreamExecutionEnvironment environment;
    private final PipelineExecutorServiceLoader executors;
    private final Configuration config;
    /** The configuration before the program adds its own. */
    private final Configuration clusterConfig;
    private final LaunchRequest request;
    /** Null without high availability. */
    private final SubmissionMarker marker;
    private final Program program;
    private boolean hasReachedGate;
    /** The submit timed out and Flink may still accept the job, so the run's lock is not released. */
    private boolean isSubmitPending;
    private Thread resultReporter;
    private Fence fence;
    private SlotReservation slotReservation;

    private Runner(StreamExecutionEnvironment environment) throws Exception {
        this.environment = environment;
        this.executors = (PipelineExecutorServiceLoader) Reflect.getField(environment, "executorServiceLoader");
        this.config = new Configuration((Configuration) Reflect.getField(environment, "configuration"));
        this.request = LaunchRequest.extractFrom(config);
        this.clusterConfig = new Configuration(config);
        this.program = new Program(request, config);
        this.marker = SubmissionMarker.of(config, request.getText("jobId"));
    }

    public static void main(String[] args) throws Exception {
        Runner runner = new Runner(StreamExecutionEnvironment.getExecutionEnvironment());
        // The lock is a system property, since each submit to a session has its own class loader. While it is held, no
        // other submit of this run returns REJECTED, so that code guarantees that no earlier submit is in progress.
        String lockKey = "drey.run." + runner.request.getText("jobId");
        Object previousCode = System.getProperties().putIfAbsent(lockKey, Gate.BUSY);
        if (previousCode != null) {
            throw new Gate.Closed((String) previousCode, "job " + runner.request.getText("jobId") + " was already submitted");
        }
        try {
            if (runner.marker != null && runner.request.hasOwnCluster()) {
                runner.runOrRecover();
            } else {
                runner.runProgram();
            }
        } finally {
            if (runner.request.isDescribeOnly()) {
                System.exit(0); // The job is described, and threads that main() started must not keep the JVM alive.
            }
            if (runner.resultReporter != null) {
                System.setProperty(lockKey, Gate.REJECTED);
            } else if (!runner.isSubmitPending) {
                System.clearProperty(lockKey);
            }
        }
        // An application cluster shuts down when main() returns, which must not precede the report of the result.
        if (runner.resultReporter != null && runner.request.hasOwnCluster()) {
            runner.resultReporter.join();
            TimeUnit.NANOSECONDS.sleep(runner.fence.getExitDelayNanos());
            runner.program.waitUntilEnded();
        }
    }

    /** Flink calls main() on each of an application's JobManagers, and a run passes its gate on one at most. */
    private void runOrRecover() throws Exception {
        DispatcherClient dispatcher = new DispatcherClient(executors);
        if (marker.isRecovered()) {
            JobID jobId = JobID.fromHexString(request.getText("jobId"));
            dispatcher.resumeJob(jobId);
            startJobThreads(jobId);
            return;
        }
        try {
            if (marker.exists()) {
                throw new Gate.Closed(Gate.REJECTED, "an earlier JobManager submitted job " + request.getText("jobId") + ", and it was not recovered");
            }
            runProgram();
        } catch (Exception failure) {
            if (!isSubmitPending && !hasLostLeadership(failure)) {
                failure.printStackTrace();
                dispatcher.shutDownCluster();
            }
            throw failure;
        }
    }

    /** Flink interrupts main() when its JobManager loses leadership, which is not a failure of the job. */
    private boolean hasLostLeadership(Throwable failure) {
        return marker != null && isInterrupted(failure);
    }

    private static boolean isInterrupted(Throwable failure) {
        return Thread.currentThread().isInterrupted() || ExceptionUtils.findThrowable(failure, Runner::isInterruption).isPresent();
    }

    private static boolean isInterruption(Throwable cause) {
        return cause instanceof InterruptedException || cause instanceof ClosedByInterruptException || cause.getClass() == InterruptedIOException.class;
    }

    private void runProgram() throws Exception {
        Gate gate = new Gate(request);
        gate.checkJobManager(config);
        gate.pollJournal();
        try {
            StreamGraph graph = program.buildGraph();
            try (TemporaryClassLoaderContext ignored = TemporaryClassLoaderContext.of(program.getClassLoader())) {
                submitJob(graph, program.getJobConfig(), program.getClassLoader());
            }
            program.connect(new DispatcherClient(executors));
        } catch (Throwable failure) {
            if (!request.isDescribeOnly()) {
                program.abort(failure); // A JVM that only describes the job exits without running more of main().
            }
            String trace = request.redact(ExceptionUtils.stringifyException(failure));
            isSubmitPending = hasReachedGate && ExceptionUtils.findThrowable(failure, TimeoutException.class).isPresent();
            // A JobManager that shuts down interrupts main() too, and drey detects that from the cluster.
            boolean isShutdown = hasLostLeadership(failure) || hasReachedGate && isInterrupted(failure);
            Gate.Closed closed = ExceptionUtils.findThrowable(failure, Gate.Closed.class).orElse(null);
            if (closed == null && !isShutdown) {
                request.writeReport("failure.txt", trace);
            }
            if (hasLostLeadership(failure)) {
                throw new InterruptedException(trace);
            }
            throw closed != null ? closed : new Exception(trace); // Redaction could alter the result code.
        } finally {
            if (slotReservation != null) {
                slotReservation.interrupt();
            }
            program.releaseResources(resultReporter != null && request.hasOwnCluster());
        }
    }

    static URL getJarUrl() {
        return Runner.class.getProtectionDomain().getCodeSource().getLocation();
    }

    private void submitJob(StreamGraph graph, Configuration jobConfig, ClassLoader loader) throws Exception {
        hasReachedGate = true;
        if (!request.isSql()) {
            graph.setJobName(request.getText("name"));
        }
        Gate gate = new Gate(request);
        // With high availability, a JobManager that took over would count the warm-up job as the application's.
        boolean mayWarmUp = request.hasOwnCluster() && marker == null;
        boolean hasWarmUp = mayWarmUp && gate.isPredecessorRunning() && !gate.isJobManagerStandby();
        boolean reservesSlots = request.getField("extraSlots").asInt() > 0;
        Rescaler rescaler = new Rescaler(graph);
        rescaler.applyRequest(request);
        ObjectNode description = GraphDescription.describeGraph(graph, jobConfig, request).put("warms", hasWarmUp || reservesSlots);
        description.set("vertices", rescaler.describeVertices(request));
        boolean isRocksDb = description.get("backend").asText().toLowerCase(Locale.ROOT).contains("rocksdb");
        boolean hasStateAgent = Boolean.getBoolean(StateAgent.PROPERTY);
        boolean hasPrefetch = hasWarmUp && isRocksDb && hasStateAgent;
        description.put("stateAgent", hasStateAgent).put("prefetches", hasPrefetch);
        description.set("state", StateCheck.createReport(graph, request, loader, description.get("backend").asText()));
        description.put("rejection", findRejection(graph, jobConfig));
        description.set("plan", program.getPlanRecorder().describePlan(graph, request));
        description.set("previous", PreviousProgram.describePlan(request, clusterConfig));
        request.writeReport("graph.json", description);
        if (hasWarmUp) {
            int slotCount = request.getField("slots").asInt(config.get(CoreOptions.DEFAULT_PARALLELISM));
            runTemporaryJobs("warm-up", gate, WarmUp.TIMEOUT_MILLIS, jobs -> new WarmUp(jobs).run(slotCount, isRocksDb));
        } else if (reservesSlots) {
            runOptionalStep("slot reservation", () -> {
                slotReservation = new SlotReservation(request, executors, getSubmitLock());
                slotReservation.reserveSlots(gate);
            });
        }
        if (hasPrefetch) {
            schedulePrefetch(gate, description.get("operators"));
        }
        if (hasWarmUp || reservesSlots) {
            request.writeReport("warm", "");
        }

        SavepointRestoreSettings restore = gate.waitUntilOpen(program.getPlanRecorder());
        JobID jobId = JobID.fromHexString(request.getText("jobId"));
        submitToFlink(jobId, graph, jobConfig, restore, loader);
        startJobThreads(jobId);
    }

    /** The run must have passed its gate, and jobConfig must fix the job's id to jobId. */
    void submitToFlink(JobID jobId, StreamGraph graph, Configuration jobConfig, SavepointRestoreSettings restore, ClassLoader loader) throws Exception {
        if (marker != null) {
            SubmissionMarker.of(clusterConfig, jobId.toHexString()).write(request);
        }
        Object applicationId = Reflect.getField(environment, "applicationId");
        if (applicationId != null) {
            Reflect.callMethod(graph, "setApplicationId", applicationId);
        }

        // Flink sets the restore keys itself, since their names depend on its version.
        Configuration submitted = new Configuration(jobConfig);
        request.getField("restoreKeys").forEach(key -> submitted.removeKey(key.asText()));
        SavepointRestoreSettings.toConfiguration(restore, submitted);
        graph.setSavepointRestoreSettings(restore);
        // The cache holds the job's classes. High availability would store it, and no JobManager could deserialize it.
        OperatorIds.clearChainCache(graph);
        synchronized (getSubmitLock()) {
            executors.getExecutorFactory(submitted).getExecutor(submitted).execute(graph, submitted, loader).get();
        }
    }

    /**
     * A submit blocks a thread of the common pool until its JobMaster has started, which takes another. Submits that
     * filled the pool would deadlock the JobManager. Interned strings are locks that all their class loaders share.
     */
    private Object getSubmitLock() {
        int lockCount = Math.max(1, ForkJoinPool.getCommonPoolParallelism() - 1);
        return ("drey.submit." + Math.floorMod(request.getText("jobId").hashCode(), lockCount)).intern();
    }

    /** Returns why drey must reject a new release, or null. It does not throw, since an unchanged release must resume. */
    private String findRejection(StreamGraph graph, Configuration jobConfig) throws Exception {
        String rejection = ChangelogBackend.disable(graph, jobConfig) ? ChangelogBackend.REJECTION : program.findRejection();
        return rejection == null ? null : request.redact(rejection);
    }

    private void startJobThreads(JobID jobId) throws IllegalAccessException {
        DispatcherClient dispatcher = new DispatcherClient(executors);
        if (request.isBatch()) {
            JobSequence sequence = new JobSequence(request, this, program, dispatcher, jobId);
            program.setSequence(sequence);
            resultReporter = sequence;
        } else {
            resultReporter = new JobResultReporter(request, dispatcher, jobId);
        }
        resultReporter.start();
        fence = new Fence(request, dispatcher, jobId, resultReporter);
        fence.start();
    }

    /** A standby's TaskManagers follow the current run's checkpoints from now on. Those of an upgrade wait for its pre-copy. */
    private void schedulePrefetch(Gate gate, JsonNode operators) {
        boolean isStandby = gate.isStandby();
        Runnable prefetch = () -> runTemporaryJobs("prefetch", gate, Prefetch.TIMEOUT_MILLIS,
                jobs -> Prefetch.run(jobs, new PrefetchTask(request, operators, isStandby)));
        if (isStandby) {
            prefetch.run();
            return;
        }
        gate.setPreCopyListener(() -> {
            prefetch.run();
            request.writeReport("prefetched", "");
        });
    }

    private void runTemporaryJobs(String purpose, Gate gate, long timeoutMillis, ThrowingConsumer<TemporaryJobs, Exception> work) {
        runOptionalStep(purpose, () -> {
            try (TemporaryJobs jobs = new TemporaryJobs(request, gate, executors, Reflect.getField(environment, "applicationId"), timeoutMillis)) {
                work.accept(jobs);
            }
        });
    }

    /** The step is an optimization, so its failure does not fail the run. */
    private static void runOptionalStep(String purpose, RunnableWithException step) {
        try {
            step.run();
        } catch (Exception | LinkageError e) {
            System.err.println("drey: the " + purpose + " was aborted: " + e);
        }
    }
}
