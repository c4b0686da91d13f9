package drey;

import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.net.URISyntaxException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.dag.Pipeline;
import org.apache.flink.client.ClientUtils;
import org.apache.flink.client.program.PackagedProgram;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.DeploymentOptions;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.PipelineExecutor;
import org.apache.flink.core.execution.PipelineExecutorFactory;
import org.apache.flink.core.execution.PipelineExecutorServiceLoader;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.util.ExceptionUtils;
import org.apache.flink.util.FileUtils;

/**
 * Runs the user's main() on a thread of its own, with itself as the executor. It only records the job, so main()
 * continues until it returns or waits for the job, and a second job is detected before the old run is stopped.
 */
final class Program implements PipelineExecutorServiceLoader, PipelineExecutorFactory, PipelineExecutor {
    private static final String SECOND_JOB = "main() submits a second job (%s), and drey runs one job per name; add the INSERTs "
            + "to one StatementSet, call execute() once for all sinks, give each job its own entry in the job file, or use drey run if they are bounded";
    /** How long main() may sleep, and how long it may compute, between submitting its job and waiting for it. */
    private static final long SLEEP_TIMEOUT_SECONDS = 5;
    private static final long COMPUTE_TIMEOUT_SECONDS = 60;
    /** Set on the thread of main(). */
    private static final ThreadLocal<Program> CURRENT = new ThreadLocal<>();

    private final LaunchRequest request;
    private final Configuration config;
    private final Thread thread;
    private final CompletableFuture<Void> ended = new CompletableFuture<>();
    private File downloadDirectory;
    private PackagedProgram packagedProgram;
    private ProgramClassLoader loader;
    private PlanRecorder recorder;
    private DeferredJobClient client;
    /** Set before the first job of a batch run is connected. */
    private volatile JobSequence sequence;

    private volatile StreamGraph graph;
    private Configuration jobConfig;
    private StackTraceElement[] submissionStack;
    private long submissionNanos;
    private volatile ProgramExit exit;
    private volatile Throwable failure;
    private volatile String secondJobLocation;
    private volatile boolean isSubmitted;

    Program(LaunchRequest request, Configuration config) {
        this.request = request;
        this.config = config;
        this.thread = new Thread(this::runMain, "drey-main-" + request.getText("jobId"));
        thread.setDaemon(true);
    }

    /** Starts main(), and returns its job once main() has ended or waits. */
    StreamGraph buildGraph() throws Throwable {
        loadProgram();
        thread.start();
        while (!ended.isDone() && !isWaitingForJob()) {
            thread.join(5);
        }
        if (graph == null) {
            throw failure != null ? failure : new IllegalStateException("main() ended without starting a job; it must call execute()");
        }
        if (request.isSql()) {
            SqlUids.assignUids(graph);
            FileSinkCoordinators.unchain(graph);
        } else if (request.hasKind("pipeline")) {
            CdcPipeline.assignUids(graph);
        }
        return graph;
    }

    private boolean isWaitingForJob() {
        if (graph == null) {
            return false;
        }
        long elapsedSeconds = TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - submissionNanos);
        boolean isBlocked = thread.getState() == Thread.State.WAITING || thread.getState() == Thread.State.TIMED_WAITING;
        boolean isBlockedOnJob = isBlocked && (client.hasRequest() || elapsedSeconds >= SLEEP_TIMEOUT_SECONDS);
        return isBlockedOnJob || elapsedSeconds >= COMPUTE_TIMEOUT_SECONDS;
    }

    /** Returns why running the graph alone would not do what main() does under Flink's client, or null. */
    String findRejection() throws IOException {
        String location = secondJobLocation != null || ended.isDone() || request.isBatch() ? secondJobLocation : SecondJobFinder.findSecondJob(loader, submissionStack);
        if (location != null) {
            return String.format(SECOND_JOB, location);
        }
        return failure == null ? null : "main() failed after it submitted its job: " + findRootCause(failure);
    }

    private static Throwable findRootCause(Throwable failure) {
        return failure.getCause() == null ? failure : findRootCause(failure.getCause());
    }

    /** The configuration that main() submitted its job with. */
    Configuration getJobConfig() {
        return jobConfig;
    }

    ClassLoader getClassLoader() {
        return loader;
    }

    PlanRecorder getPlanRecorder() {
        return recorder;
    }

    /** Connects the JobClient of main() to the job, which Flink has accepted. */
    void connect(DispatcherClient dispatcher) {
        isSubmitted = true;
        client.connect(dispatcher);
    }

    void setSequence(JobSequence sequence) {
        this.sequence = sequence;
    }

    /** Completes when main() has ended. */
    CompletableFuture<Void> getEnd() {
        return ended;
    }

    /** Returns null unless main() has ended with an exception, or with an exit status other than 0. */
    Throwable getFailure() {
        return failure;
    }

    void interrupt() {
        thread.interrupt();
    }

    /** Fails the pending JobClient requests of main(), since its job will not run. */
    void abort(Throwable cause) {
        if (client != null) {
            client.fail(cause);
        }
        if (graph == null) {
            thread.interrupt();
        }
    }

    void waitUntilEnded() throws InterruptedException {
        thread.join();
    }

    /** Frees the class loader and the downloads once main() has ended. */
    void releaseResources(boolean keepsDownloads) {
        if (thread.getState() == Thread.State.NEW) {
            ended.complete(null);
        }
        ended.thenRun(() -> {
            if (packagedProgram != null) {
                packagedProgram.close();
            }
            if (downloadDirectory != null && !keepsDownloads) {
                FileUtils.deleteDirectoryQuietly(downloadDirectory);
            }
        });
    }

    /** Records only the first exit call, even if main() catches its error. */
    static void recordExit(ProgramExit exit) {
        Program program = CURRENT.get();
        if (program != null && program.exit == null) {
            program.exit = exit;
        }
    }

    private void runMain() {
        CURRENT.set(this);
        Throwable thrown = null;
        try {
            ClientUtils.executeProgram(this, config, packagedProgram, false, true);
        } catch (Throwable e) {
            thrown = e;
        }
        failure = exit == null ? thrown : exit.status == 0 ? null : exit;
        if (failure != null && isSubmitted) {
            System.err.println(request.redact(ExceptionUtils.stringifyException(failure)));
        }
        ended.complete(null);
    }

    private void loadProgram() throws Exception {
        // As under flink run, execute() returns when the job has ended.
        config.set(DeploymentOptions.ATTACHED, true);
        request.getField("unset").forEach(key -> config.removeKey(key.asText()));
        request.getField("config").fields().forEachRemaining(e -> config.setString(e.getKey(), e.getValue().asText()));
        config.set(DeploymentOptions.SHUTDOWN_IF_ATTACHED, false);

        List<URL> libs = new ArrayList<>();
        for (JsonNode lib : request.getField("libs")) {
            libs.add(fetchFile(lib.asText()).toURI().toURL());
        }
        List<String> args = new ArrayList<>();
        for (JsonNode arg : request.getField("args")) {
            args.add(arg.path("text").asText() + (arg.has("file") ? fetchFile(arg.get("file").asText()) : ""));
        }
        List<URL> classpath = new ArrayList<>(libs);
        PackagedProgram.Builder builder = PackagedProgram.newBuilder();
        if (!request.hasKind("jar")) {
            classpath.add(Runner.getJarUrl());
            config.set(PipelineOptions.NAME, request.getText("name"));
        } else {
            builder.setJarFile(fetchFile(request.getText("jar")));
        }
        packagedProgram = builder
                .setEntryPointClassName(request.getField("class").textValue())
                .setArguments(args.toArray(new String[0]))
                .setUserClassPaths(classpath)
                .setConfiguration(config)
                .build();
        config.set(PipelineOptions.JARS, Stream.concat(packagedProgram.getJobJarAndDependencies().stream(), libs.stream())
                .map(URL::toString)
                .collect(Collectors.toList()));

        // A session closes the runner's jar while main() still runs, so the classes that main() needs later are loaded now.
        Class.forName(Bytecode.class.getName());
        Class.forName(ProgramExit.class.getName());
        loader = new ProgramClassLoader((URLClassLoader) packagedProgram.getUserCodeClassLoader(), config);
        recorder = new PlanRecorder(loader);
        Reflect.setField(packagedProgram, "userCodeClassLoader", recorder);
        Reflect.setField(packagedProgram, "mainClass", loader.loadClass(packagedProgram.getMainClassName()));
        client = new DeferredJobClient(JobID.fromHexString(request.getText("jobId")), loader);
    }

    /** Artifacts never change, so a local file is used without a copy. */
    private File fetchFile(String uri) throws Exception {
        Path path = new Path(uri);
        if ("file".equals(path.toUri().getScheme())) {
            return new File(path.getPath());
        }
        if (downloadDirectory == null) {
            downloadDirectory = Files.createTempDirectory("drey-").toFile();
        }
        File copy = Files.createTempDirectory(downloadDirectory.toPath(), "").resolve(path.getName()).toFile();
        try (InputStream in = path.getFileSystem().open(path)) {
            Files.copy(in, copy.toPath());
        }
        return copy;
    }

    @Override
    public synchronized CompletableFuture<JobClient> execute(Pipeline pipeline, Configuration submitted, ClassLoader unused)
            throws Exception {
        StackTraceElement[] stack = new Throwable().getStackTrace();
        if (graph != null && !request.isBatch()) {
            secondJobLocation = findCaller(stack);
            String rejection = String.format(SECOND_JOB, secondJobLocation);
            request.writeReport("rejection.txt", rejection);
            throw new ProgramExit(1, rejection); // An Error, so that a retry loop in main() ends.
        }
        if (!(pipeline instanceof StreamGraph)) {
            throw new IllegalStateException("drey runs DataStream, Table and SQL jobs, not the DataSet API");
        }
        Configuration withJars = new Configuration(submitted);
        withJars.set(PipelineOptions.JARS, addJars(submitted.getOptional(PipelineOptions.JARS).orElse(Collections.emptyList())));
        if (graph != null) {
            client.waitForSubmission();
            return CompletableFuture.completedFuture(sequence.submitJob((StreamGraph) pipeline, withJars, loader));
        }
        jobConfig = withJars;
        submissionStack = stack;
        submissionNanos = System.nanoTime();
        graph = (StreamGraph) pipeline;
        return CompletableFuture.completedFuture(client.createProxy());
    }

    /**
     * Returns the program's own jars and those of ADD JAR, USING JAR and pipeline.jars. The class loader gets them too,
     * since Flink 1.20 compiles generated operators while it submits a job.
     */
    private List<String> addJars(List<String> locations) throws Exception {
        Set<String> jars = new LinkedHashSet<>(config.get(PipelineOptions.JARS));
        for (String location : locations) {
            if (jars.contains(location)) {
                continue;
            }
            File jar = fetchFile(decodeLocation(location));
            if (!jar.isFile()) {
                throw new FileNotFoundException("pipeline.jars names " + jar + ", which does not exist on the JobManager; list it under libs");
            }
            loader.addURL(jar.toURI().toURL());
            jars.add(jar.toURI().toURL().toString());
        }
        return new ArrayList<>(jars);
    }

    /** Flink's URLs are percent-encoded, and those of shipped files are not. */
    private static String decodeLocation(String location) {
        try {
            return new Path(new URI(location)).toString();
        } catch (URISyntaxException notEncoded) {
            return location;
        }
    }

    private static String findCaller(StackTraceElement[] stack) {
        StackTraceElement caller = Stream.of(stack)
                .filter(frame -> !frame.getClassName().matches("(drey|org\\.apache\\.flink)\\..*"))
                .findFirst().orElse(stack[0]);
        return caller.getFileName() + ":" + caller.getLineNumber();
    }

    @Override
    public PipelineExecutorFactory getExecutorFactory(Configuration unused) {
        return this;
    }

    @Override
    public PipelineExecutor getExecutor(Configuration unused) {
        return this;
    }

    @Override
    public Stream<String> getExecutorNames() {
        return Stream.of(getName());
    }

    @Override
    public String getName() {
        return "drey";
    }

    @Override
    public boolean isCompatibleWith(Configuration unused) {
        return true;
    }
}
