package drey;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.PipelineOptionsInternal;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.util.ExceptionUtils;

/**
 * The jobs of a batch run, of which the first has passed the gate. It reports the run's result once main() can submit no more
 * and all have terminated, so that report confirms the run's termination.
 *
 * <p>In a session the runner's class loader is closed when main() returns, so this uses no class that is not loaded by then.
 */
final class JobSequence extends Thread {
    /** The ids of a run's jobs differ only in their last 16 bits, as JobID.IsInSequenceOf in Go expects. */
    private static final int MAX_JOB_COUNT = 1 << 16;
    private static final long POLL_MILLIS = 1_000;

    private final LaunchRequest request;
    private final Runner runner;
    private final Program program;
    private final DispatcherClient dispatcher;
    private final List<JobID> jobIds = new ArrayList<>();
    private final List<FutureTask<ObjectNode>> results = new ArrayList<>();
    private final CompletableFuture<Void> stopRequest = new CompletableFuture<>();
    private boolean isClosed;

    JobSequence(LaunchRequest request, Runner runner, Program program, DispatcherClient dispatcher, JobID firstJobId) {
        super("drey-sequence-" + firstJobId);
        setDaemon(true);
        setContextClassLoader(JobID.class.getClassLoader());
        this.request = request;
        this.runner = runner;
        this.program = program;
        this.dispatcher = dispatcher;
        addJob(firstJobId);
        JobResultReporter.class.getName(); // Loads the class.
    }

    /** Submits a later job of main(), without state. */
    synchronized JobClient submitJob(StreamGraph graph, Configuration jobConfig, ClassLoader loader) throws Exception {
        if (isClosed || jobIds.size() == MAX_JOB_COUNT) {
            throw new ProgramExit(1, isClosed ? "drey has stopped the run" : "a run may have " + MAX_JOB_COUNT + " jobs; split the program");
        }
        JobID first = jobIds.get(0);
        // The text of an id starts with its lower part.
        JobID jobId = new JobID(first.getLowerPart(), first.getUpperPart() ^ jobIds.size());
        jobConfig.set(PipelineOptionsInternal.PIPELINE_FIXED_JOB_ID, jobId.toHexString());
        graph.setJobName(request.getText("name") + " (job " + (jobIds.size() + 1) + ")");
        try {
            runner.submitToFlink(jobId, graph, jobConfig, SavepointRestoreSettings.none(), loader);
        } finally {
            addJob(jobId); // Flink may have accepted it despite an exception.
        }
        DeferredJobClient client = new DeferredJobClient(jobId, loader);
        client.connect(dispatcher);
        return client.createProxy();
    }

    /** Each result is read at once, since Flink discards it after an hour. */
    private void addJob(JobID jobId) {
        FutureTask<ObjectNode> result = new FutureTask<>(() -> JobResultReporter.waitForResult(request, dispatcher, jobId));
        jobIds.add(jobId);
        results.add(result);
        startDaemon(result, "drey-result-reporter-" + jobId);
    }

    private void startDaemon(Runnable task, String name) {
        Thread thread = new Thread(task, name);
        thread.setDaemon(true);
        thread.setContextClassLoader(getContextClassLoader());
        thread.start();
    }

    @Override
    public void run() {
        startDaemon(this::watchJournal, "drey-sequence-watch");
        CompletableFuture.anyOf(program.getEnd(), stopRequest).join();
        close();
        try {
            ObjectNode result = combineResults();
            while (result != null && !tryToReport(result)) {
                Thread.sleep(POLL_MILLIS);
            }
        } catch (InterruptedException shutdown) {
            interrupt();
        }
    }

    private synchronized void close() {
        isClosed = true;
    }

    private boolean tryToReport(ObjectNode result) {
        try {
            request.writeReport(JobResultReporter.REPORT_FILE, result);
            return true;
        } catch (IOException e) {
            System.err.println("drey: cannot report the result of run " + request.getText("jobId") + " yet: " + e);
            return false;
        }
    }

    /** Returns the result of the first job that did not finish, else that of main(). It is null if the JobManager is shutting down. */
    private ObjectNode combineResults() throws InterruptedException {
        ObjectNode combined = LaunchRequest.JSON.createObjectNode().put("state", "FINISHED");
        Throwable failure = program.getFailure();
        for (FutureTask<ObjectNode> pending : results) {
            ObjectNode result;
            try {
                result = pending.get();
            } catch (ExecutionException e) {
                failure = failure == null ? e : failure;
                continue;
            }
            if (result == null) {
                return null;
            }
            if (isFinished(combined)) {
                combined = result;
            }
        }
        if (isFinished(combined) && (failure != null || !program.getEnd().isDone())) {
            combined.put("state", stopRequest.isDone() ? "CANCELED" : "FAILED");
        }
        return failure == null ? combined : combined.put("trace", request.redact(ExceptionUtils.stringifyException(failure)));
    }

    private static boolean isFinished(ObjectNode result) {
        return result.get("state").asText().equals("FINISHED") && !result.has("stopSavepoint");
    }

    /** drey can cancel only a job that it sees, and main() may be between two. */
    private void watchJournal() {
        Gate gate = new Gate(request);
        while (isAlive() && !stopRequest.isDone()) {
            try {
                Thread.sleep(POLL_MILLIS);
                if (gate.isStopRecorded()) {
                    stopJobs();
                }
            } catch (InterruptedException e) {
                return;
            } catch (IOException e) {
                System.err.println("drey: run " + request.getText("jobId") + " continues, but cannot read its journal: " + e);
            }
        }
    }

    private void stopJobs() {
        close();
        stopRequest.complete(null);
        for (int i = 0; i < jobIds.size(); i++) {
            try {
                if (!results.get(i).isDone()) {
                    dispatcher.callGateway("cancelJob", jobIds.get(i));
                }
            } catch (Exception e) {
                System.err.println("drey: cannot cancel job " + jobIds.get(i) + ": " + e);
            }
        }
        program.interrupt();
    }
}
