package drey;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.flink.streaming.api.graph.StreamEdge;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;

/**
 * Names a SQL job's operators by their kind and their inputs. Flink's own ids depend on chaining, so a change of
 * parallelism would lose their state. Stored snapshots depend on these names: they must never change.
 */
final class SqlUids {
    private SqlUids() {}

    static void assignUids(StreamGraph graph) {
        Map<Integer, String> flinkIds = OperatorIds.computeIds(graph);
        List<StreamNode> nodes = new ArrayList<>(graph.getStreamNodes());
        nodes.sort(Comparator.comparingInt(StreamNode::getId));
        Map<Integer, String> inputHashes = new HashMap<>();
        Map<String, Integer> uidCounts = new HashMap<>();
        for (StreamNode node : nodes) {
            if (node.getTransformationUID() == null) {
                String uid = getKind(node).replaceAll("[^A-Za-z0-9_]+", "-") + "-" + computeInputHash(graph, node, inputHashes);
                int occurrence = uidCounts.merge(uid, 1, Integer::sum);
                graph.setTransformationUID(node.getId(), occurrence == 1 ? uid : uid + "-" + occurrence);
                // With Flink's id as an alias, the job also restores a savepoint that was made without drey.
                node.setUserHash(flinkIds.get(node.getId()));
            }
        }
    }

    /** The planner numbers operators across all the jobs of a JVM, so the number is removed. */
    private static String getKind(StreamNode node) {
        return node.getOperatorName().replaceAll("\\[\\d+]", "");
    }

    private static String computeInputHash(StreamGraph graph, StreamNode node, Map<Integer, String> cache) {
        if (!cache.containsKey(node.getId())) {
            StringBuilder inputs = new StringBuilder();
            for (StreamEdge edge : node.getInEdges()) {
                inputs.append(computeInputHash(graph, graph.getStreamNode(edge.getSourceId()), cache));
            }
            // A filter or a projection has no state, and may be added or removed.
            boolean isStateless = getKind(node).equals("Calc") || getKind(node).equals("ConstraintEnforcer");
            byte[] text = (getKind(node) + inputs).getBytes(StandardCharsets.UTF_8);
            cache.put(node.getId(), isStateless ? inputs.toString() : UUID.nameUUIDFromBytes(text).toString().substring(0, 8));
        }
        return cache.get(node.getId());
    }
}
