package drey;

import java.util.concurrent.CancellationException;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.util.ExceptionUtils;

/** Builds, and never submits, the program of a run whose runner reported no plan. */
final class PreviousProgram {
    private PreviousProgram() {}

    /** Returns a PreviousPlan of plan.go, or null if request has no previous program. */
    static JsonNode describePlan(LaunchRequest request, Configuration clusterConfig) throws InterruptedException {
        if (request.getField("previous").isMissingNode()) {
            return null;
        }
        LaunchRequest previous = new LaunchRequest(request.getField("previous"));
        ObjectNode description = LaunchRequest.JSON.createObjectNode().put("jobId", previous.getText("jobId"));
        Program program = new Program(previous, clusterConfig);
        try {
            StreamGraph graph = program.buildGraph();
            description.set("plan", program.getPlanRecorder().describePlan(graph, previous));
        } catch (InterruptedException e) {
            throw e;
        } catch (Throwable failure) {
            description.put("failure", request.redact(previous.redact(ExceptionUtils.stringifyException(failure))));
        } finally {
            program.abort(new CancellationException("drey built this job only for its plan"));
            program.releaseResources(false);
        }
        return description;
    }
}
