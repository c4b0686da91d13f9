package drey;

import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamEdge;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;
import org.apache.flink.streaming.runtime.partitioner.RebalancePartitioner;

/**
 * Changes the parallelism of a graph that main() has built, and keeps its operator ids. Another parallelism.default could
 * change them, and Flink 2 ignores pipeline.jobvertex-parallelism-overrides.
 */
final class Rescaler {
    private final StreamGraph graph;
    private final Map<Integer, String> operatorIds;
    private final VertexGroups groups;

    Rescaler(StreamGraph graph) throws IllegalAccessException {
        this.graph = graph;
        this.operatorIds = OperatorIds.computeIds(graph);
        this.groups = new VertexGroups(graph, operatorIds);
    }

    /** Applies the request's parallelism and vertices. */
    void applyRequest(LaunchRequest request) throws IllegalAccessException {
        // Chains are looked up first, since they depend on the parallelism.
        Map<StreamNode, Object> chainMaxima = new HashMap<>();
        for (StreamEdge edge : groups.getMergingEdges()) {
            StreamNode target = graph.getTargetVertex(edge);
            chainMaxima.put(target, Reflect.getField(GraphDescription.findChainHead(graph, target), "maxParallelism"));
        }
        for (StreamNode node : graph.getStreamNodes()) {
            int parallelism = selectParallelism(groups.getGroup(node), request);
            if (parallelism > 0) {
                node.setParallelism(parallelism);
            }
        }
        for (StreamEdge edge : groups.getMergingEdges()) {
            StreamNode target = graph.getTargetVertex(edge);
            if (graph.getSourceVertex(edge).getParallelism() > target.getParallelism()) {
                VertexGroups.setPartitioner(graph, edge, new RebalancePartitioner<>());
                Reflect.setField(target, "maxParallelism", chainMaxima.get(target)); // Snapshots store the chain's value.
            }
        }
        if (!OperatorIds.computeIds(graph).equals(operatorIds)) {
            throw new IllegalStateException("the rescale would change the job's operator ids; give every operator a uid");
        }
    }

    /** Returns 0 if group keeps its parallelism. */
    private int selectParallelism(VertexGroups.Group group, LaunchRequest request) {
        if (group.isSingleton) {
            return 0;
        }
        JsonNode vertices = request.getField("vertices");
        int highest = group.nodes.stream().mapToInt(node -> vertices.path(operatorIds.get(node.getId())).asInt()).max().orElse(0);
        return highest > 0 || group.hasOwnParallelism ? highest : request.getField("parallelism").asInt();
    }

    /** Returns a Vertex of report.go for each chain. Flink gives a chain the id of its head. */
    ArrayNode describeVertices(LaunchRequest request) throws IllegalAccessException {
        Map<Integer, StreamNode> nodes = new TreeMap<>();
        graph.getStreamNodes().forEach(node -> nodes.put(node.getId(), node));
        Map<Integer, ObjectNode> vertices = new TreeMap<>();
        for (StreamNode node : nodes.values()) {
            StreamNode head = GraphDescription.findChainHead(graph, node);
            VertexGroups.Group group = groups.getGroup(head);
            ObjectNode vertex = vertices.computeIfAbsent(head.getId(), unused -> LaunchRequest.JSON.createObjectNode());
            String prefix = vertex.has("name") ? vertex.get("name").asText() + " -> " : "";
            vertex.put("id", operatorIds.get(head.getId()))
                    .put("name", prefix + request.redact(node.getOperatorName()))
                    .put("parallelism", head.getParallelism())
                    .put("group", request.hasKind("pipeline") ? "pipeline" : operatorIds.get(group.nodes.get(0).getId())) // See Release.GetBuildSettings.
                    .put("slotSharingGroup", request.redact(String.valueOf(head.getSlotSharingGroup())))
                    .put("singleton", group.isSingleton)
                    .put("ownParallelism", group.hasOwnParallelism);
        }
        return LaunchRequest.JSON.createArrayNode().addAll(vertices.values());
    }
}
