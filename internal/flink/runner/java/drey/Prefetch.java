package drey;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.runtime.clusterframework.types.ResourceID;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.runtime.executiongraph.AccessExecutionVertex;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.PrintSink;
import org.apache.flink.streaming.api.graph.StreamGraph;

/** Runs a PrefetchTask in each slot that the user's job will need, and has that job's subtasks placed where their files are. */
final class Prefetch {
    static final long TIMEOUT_MILLIS = 600_000;

    private Prefetch() {}

    static void run(TemporaryJobs jobs, PrefetchTask task) throws Exception {
        // The job has no jar, so the task's classes come from the class path and outlive it.
        Configuration config = jobs.createConfig("hashmap");
        JobClient job = jobs.submitJob(buildGraph(config, task), config);
        try {
            jobs.waitUntil(() -> job.getJobStatus().get().isTerminalState());
        } catch (Exception e) {
            job.cancel();
            throw e;
        } finally {
            // The files that were fetched before a timeout are useful too.
            SlotPlacement.preferTaskManagers(findTaskManagers(jobs.getExecutionGraph(job)));
        }
        jobs.waitForFreeSlots();
    }

    private static StreamGraph buildGraph(Configuration config, PrefetchTask task) {
        StreamExecutionEnvironment environment = new StreamExecutionEnvironment(config).setParallelism(task.slotCount);
        environment.fromSequence(0, task.slotCount - 1).setParallelism(1)
                .partitionCustom((Long subtaskIndex, int count) -> subtaskIndex.intValue(), (Long subtaskIndex) -> subtaskIndex)
                .filter(task)
                .sinkTo(new PrintSink<>());
        StreamGraph graph = environment.getStreamGraph();
        graph.setJobName("drey prefetch");
        return graph;
    }

    /** The vertices are in topological order, so the task's locations replace the source's. */
    private static Map<Integer, ResourceID> findTaskManagers(AccessExecutionGraph job) {
        Map<Integer, ResourceID> taskManagers = new HashMap<>();
        for (AccessExecutionVertex vertex : job.getAllExecutionVertices()) {
            if (vertex.getCurrentAssignedResourceLocation() != null) {
                taskManagers.put(vertex.getParallelSubtaskIndex(), vertex.getCurrentAssignedResourceLocation().getResourceID());
            }
        }
        return taskManagers;
    }
}
