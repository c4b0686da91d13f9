package drey;

import java.io.IOException;
import java.lang.reflect.Constructor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.TimeUnit;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.PipelineExecutorServiceLoader;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.runtime.messages.webmonitor.ClusterOverview;
import org.apache.flink.streaming.api.graph.StreamGraph;

/** Runs drey's own jobs on a run's cluster while the old run still runs. They share no code, state or job id with the user's job. */
final class TemporaryJobs implements AutoCloseable {
    /** Is deleted on close. */
    final Path tempDirectory;

    private final Gate gate;
    private final PipelineExecutorServiceLoader executors;
    private final DispatcherClient dispatcher;
    private final Object applicationId;
    private final long timeoutMillis;
    private final long startNanos = System.nanoTime();

    TemporaryJobs(LaunchRequest request, Gate gate, PipelineExecutorServiceLoader flinkExecutors, Object applicationId, long timeoutMillis)
            throws Exception {
        this.gate = gate;
        this.executors = createUntrackedExecutors(flinkExecutors);
        this.dispatcher = new DispatcherClient(flinkExecutors);
        this.applicationId = applicationId;
        this.timeoutMillis = timeoutMillis;
        this.tempDirectory = new Path(request.getText("reports"), "warm-up");
    }

    /** An application terminates with the jobs in the lists of its executors, so the returned ones have separate lists. */
    private static PipelineExecutorServiceLoader createUntrackedExecutors(PipelineExecutorServiceLoader flinkExecutors) throws Exception {
        Constructor<?> constructor = flinkExecutors.getClass().getConstructors()[0];
        Object[] args = new Object[constructor.getParameterCount()];
        Arrays.setAll(args, i -> new ArrayList<>());
        args[args.length - 2] = Reflect.getField(flinkExecutors, "dispatcherGateway");
        args[args.length - 1] = Reflect.getField(flinkExecutors, "retryExecutor");
        return (PipelineExecutorServiceLoader) constructor.newInstance(args);
    }

    /** Unset keys come from the cluster's configuration, whose directories belong to the user's job. */
    Configuration createConfig(String backend) {
        Configuration config = new Configuration();
        config.set(CheckpointingOptions.CHECKPOINTS_DIRECTORY, tempDirectory.toString());
        config.setString("state.backend.type", backend);
        config.setString("state.backend.changelog.enabled", "false");
        config.setString("state.changelog.enabled", "false");
        config.setString("restart-strategy.type", "none");
        return config;
    }

    JobClient submitJob(StreamGraph graph, Configuration config) throws Exception {
        waitForFreeSlots();
        if (applicationId != null) {
            Reflect.callMethod(graph, "setApplicationId", applicationId);
        }
        return executors.getExecutorFactory(config).getExecutor(config).execute(graph, config, TemporaryJobs.class.getClassLoader()).get();
    }

    AccessExecutionGraph getExecutionGraph(JobClient job) throws Exception {
        return (AccessExecutionGraph) dispatcher.callGateway("requestJob", job.getJobID());
    }

    /** If the previous job's slots were still allocated, YARN would start more TaskManagers for the next. */
    void waitForFreeSlots() throws Exception {
        waitUntil(() -> {
            ClusterOverview cluster = (ClusterOverview) dispatcher.callGateway("requestClusterOverview");
            return cluster.getNumSlotsAvailable() == cluster.getNumSlotsTotal();
        });
    }

    void waitUntil(Callable<Boolean> condition) throws Exception {
        while (gate.isPredecessorRunning() && TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - startNanos) < timeoutMillis) {
            if (condition.call()) {
                return;
            }
            Thread.sleep(20);
        }
        throw new CancellationException("the old run is no longer running, or " + timeoutMillis + " ms have passed");
    }

    @Override
    public void close() throws IOException {
        tempDirectory.getFileSystem().delete(tempDirectory, true);
    }
}
