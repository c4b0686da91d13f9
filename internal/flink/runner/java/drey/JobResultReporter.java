package drey;

import org.apache.flink.api.common.JobID;
import org.apache.flink.runtime.checkpoint.CheckpointStatsSnapshot;
import org.apache.flink.runtime.checkpoint.CompletedCheckpointStats;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/** Reports a job's terminal state, since Flink discards it and no drey may be running at that time. */
final class JobResultReporter extends Thread {
    static final String REPORT_FILE = "ending.json";

    private final LaunchRequest request;
    private final DispatcherClient dispatcher;
    private final JobID jobId;

    JobResultReporter(LaunchRequest request, DispatcherClient dispatcher, JobID jobId) {
        super("drey-result-reporter-" + jobId);
        setDaemon(true);
        setContextClassLoader(JobID.class.getClassLoader()); // The job's loader is closed when main() returns.
        this.request = request;
        this.dispatcher = dispatcher;
        this.jobId = jobId;
    }

    @Override
    public void run() {
        try {
            ObjectNode result = waitForResult(request, dispatcher, jobId);
            if (result != null) {
                request.writeReport(REPORT_FILE, result);
            }
        } catch (Exception e) {
            System.err.println("drey: cannot report the result of job " + jobId + ": " + e);
        }
    }

    /** Returns a JobResult of report.go, or null if the JobManager has only suspended the job. */
    static ObjectNode waitForResult(LaunchRequest request, DispatcherClient dispatcher, JobID jobId) throws Exception {
        dispatcher.callGateway("requestJobResult", jobId);
        AccessExecutionGraph graph = (AccessExecutionGraph) dispatcher.callGateway("requestJob", jobId);
        if (!graph.getState().isGloballyTerminalState()) {
            return null;
        }
        ObjectNode result = LaunchRequest.JSON.createObjectNode().put("state", graph.getState().name());
        if (graph.getFailureInfo() != null) {
            result.put("trace", request.redact(graph.getFailureInfo().getExceptionAsString()));
        }
        CheckpointStatsSnapshot stats = graph.getCheckpointStatsSnapshot();
        CompletedCheckpointStats savepoint = stats == null ? null : stats.getHistory().getLatestSavepoint();
        if (savepoint != null && savepoint.getProperties().isSynchronous()) {
            result.put("stopSavepoint", savepoint.getExternalPath());
        }
        return result;
    }
}
