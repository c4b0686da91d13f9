package drey;

import java.util.Collections;
import java.util.concurrent.Future;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.CoreOptions;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.runtime.executiongraph.AccessExecutionVertex;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.PrintSink;
import org.apache.flink.streaming.api.graph.StreamGraph;

/**
 * Stops and restores a temporary job on a run's own cluster while the old run still runs, so that the pause between
 * the two is not spent loading classes.
 */
final class WarmUp {
    static final long TIMEOUT_MILLIS = 60_000;

    private final TemporaryJobs jobs;

    WarmUp(TemporaryJobs jobs) {
        this.jobs = jobs;
    }

    void run(int parallelism, boolean isRocksDb) throws Exception {
        Configuration config = jobs.createConfig(isRocksDb ? "rocksdb" : "hashmap");
        config.set(CoreOptions.DEFAULT_PARALLELISM, parallelism);
        config.set(PipelineOptions.JARS, Collections.singletonList(Runner.getJarUrl().toString()));
        SavepointFormatType format = isRocksDb ? SavepointFormatType.NATIVE : SavepointFormatType.CANONICAL;
        String savepoint = runAndStopJob(config, SavepointRestoreSettings.none(), format);
        runAndStopJob(config, SavepointRestoreSettings.forPath(savepoint), format);
        jobs.waitForFreeSlots();
    }

    /** Runs the job and returns the savepoint that it stops with. */
    private String runAndStopJob(Configuration base, SavepointRestoreSettings restore, SavepointFormatType format) throws Exception {
        Configuration config = new Configuration(base);
        SavepointRestoreSettings.toConfiguration(restore, config);
        JobClient job = jobs.submitJob(buildGraph(config), config);
        try {
            jobs.waitUntil(() -> isRunning(jobs.getExecutionGraph(job)));
            Future<String> savepoint = job.stopWithSavepoint(false, jobs.tempDirectory.toString(), format);
            jobs.waitUntil(savepoint::isDone);
            return savepoint.get();
        } catch (Exception e) {
            job.cancel();
            throw e;
        }
    }

    private static StreamGraph buildGraph(Configuration config) {
        StreamExecutionEnvironment environment = new StreamExecutionEnvironment(config);
        // At one record per millisecond, the job finishes after TIMEOUT_MILLIS if nothing stops it.
        environment.fromSequence(0, TIMEOUT_MILLIS * environment.getParallelism())
                .map(n -> {
                    Thread.sleep(1);
                    return n;
                }, Types.LONG)
                .keyBy(n -> n % 128, Types.LONG)
                .reduce(Long::sum)
                .filter(n -> false)
                .sinkTo(new PrintSink<>());
        StreamGraph graph = environment.getStreamGraph();
        graph.setJobName("drey warm-up");
        return graph;
    }

    private static boolean isRunning(AccessExecutionGraph job) {
        if (job.getState().isTerminalState()) {
            throw new IllegalStateException("the warm-up job is in state " + job.getState());
        }
        boolean isRunning = false;
        for (AccessExecutionVertex task : job.getAllExecutionVertices()) {
            if (!(isRunning = task.getExecutionState() == ExecutionState.RUNNING)) {
                break;
            }
        }
        return isRunning;
    }
}
