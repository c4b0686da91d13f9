package drey;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.runtime.util.EnvironmentInformation;
import org.apache.flink.streaming.api.graph.StreamEdge;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;
import org.apache.flink.streaming.runtime.operators.sink.SinkWriterOperatorFactory;
import org.apache.flink.streaming.runtime.partitioner.ForwardPartitioner;
import org.apache.flink.streaming.runtime.partitioner.GlobalPartitioner;
import org.apache.flink.streaming.runtime.partitioner.RebalancePartitioner;

/**
 * Partitions a graph into the groups of operators that must have equal parallelism. A forward edge joins its ends, since it
 * may carry an order or a partitioning by key that another edge would lose, and since operator ids depend on chaining.
 */
final class VertexGroups {
    /** The fields are those of Vertex in report.go. */
    static final class Group {
        final List<StreamNode> nodes = new ArrayList<>();
        boolean isSingleton;
        boolean hasOwnParallelism;
    }

    private final StreamGraph graph;
    private final Map<Integer, Group> groupsByNodeId = new HashMap<>();
    private final List<StreamEdge> mergingEdges = new ArrayList<>();

    VertexGroups(StreamGraph graph, Map<Integer, String> operatorIds) throws IllegalAccessException {
        this.graph = graph;
        for (StreamNode node : graph.getStreamNodes()) {
            Group group = new Group();
            group.nodes.add(node);
            group.isSingleton = isNonParallel(node) || hasUnpartitionedInput(node);
            group.hasOwnParallelism = hasOwnParallelism(node);
            groupsByNodeId.put(node.getId(), group);
        }
        Map<String, StreamNode> nodesByCoLocation = new HashMap<>();
        for (StreamNode node : graph.getStreamNodes()) {
            for (StreamEdge edge : node.getInEdges()) {
                if (!(edge.getPartitioner() instanceof ForwardPartitioner)) {
                    continue;
                }
                if (isNonParallel(node) && keepsIdsAsRebalance(edge, operatorIds)) {
                    mergingEdges.add(edge);
                } else {
                    joinGroups(graph.getSourceVertex(edge), node);
                }
            }
            if (node.getCoLocationGroup() != null) {
                joinGroups(nodesByCoLocation.computeIfAbsent(node.getCoLocationGroup(), unused -> node), node);
            }
        }
    }

    Group getGroup(StreamNode node) {
        return groupsByNodeId.get(node.getId());
    }

    /** Returns the forward edges into a non-parallel operator that may merge several subtasks instead. They join no groups. */
    List<StreamEdge> getMergingEdges() {
        return Collections.unmodifiableList(mergingEdges);
    }

    private void joinGroups(StreamNode first, StreamNode second) {
        Group kept = getGroup(first);
        Group joined = getGroup(second);
        if (kept != joined) {
            kept.nodes.addAll(joined.nodes);
            kept.isSingleton |= joined.isSingleton;
            kept.hasOwnParallelism |= joined.hasOwnParallelism;
            joined.nodes.forEach(node -> groupsByNodeId.put(node.getId(), kept));
        }
    }

    private boolean keepsIdsAsRebalance(StreamEdge edge, Map<Integer, String> operatorIds) throws IllegalAccessException {
        Object forward = edge.getPartitioner();
        setPartitioner(graph, edge, new RebalancePartitioner<>());
        boolean keepsIds = OperatorIds.computeIds(graph).equals(operatorIds);
        setPartitioner(graph, edge, forward);
        return keepsIds;
    }

    /** StreamEdge.setPartitioner would also reset properties that the planner has set. */
    static void setPartitioner(StreamGraph graph, StreamEdge edge, Object partitioner) throws IllegalAccessException {
        Reflect.setField(edge, "outputPartitioner", partitioner);
        OperatorIds.clearChainCache(graph);
    }

    private boolean isNonParallel(StreamNode node) throws IllegalAccessException {
        return node.getParallelism() == 1 && hasOwnParallelism(node) || Reflect.getField(node, "maxParallelism").equals(1);
    }

    /** More subtasks would stay idle behind a global edge, and repeat each other's work behind a broadcast. */
    private static boolean hasUnpartitionedInput(StreamNode node) {
        List<StreamEdge> inputs = node.getInEdges();
        return !inputs.isEmpty() && inputs.stream()
                .allMatch(edge -> edge.getPartitioner() instanceof GlobalPartitioner || edge.getPartitioner().isBroadcast());
    }

    private boolean hasOwnParallelism(StreamNode node) throws IllegalAccessException {
        int defaultParallelism = graph.getExecutionConfig().getParallelism();
        if (node.getParallelism() > 0 && node.getParallelism() != defaultParallelism) {
            return true;
        }
        // Flink 1.18 marks every operator of a sink as configured. At parallelism 1 the mark may be the user's, so it counts.
        boolean isMarkUnreliable = defaultParallelism > 1 && EnvironmentInformation.getVersion().startsWith("1.18") && isInSink(node);
        return !isMarkUnreliable && (Boolean) Reflect.getField(node, "parallelismConfigured");
    }

    private boolean isInSink(StreamNode node) {
        return node.getOperatorFactory() instanceof SinkWriterOperatorFactory
                || node.getInEdges().size() == 1 && isInSink(graph.getSourceVertex(node.getInEdges().get(0)));
    }
}
