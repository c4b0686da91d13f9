package drey;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamGraphHasherV2;
import org.apache.flink.util.StringUtils;

/** The ids under which Flink stores the state of a graph's operators. */
final class OperatorIds {
    private OperatorIds() {}

    /** Returns the hexadecimal operator id for each StreamNode id. */
    static Map<Integer, String> computeIds(StreamGraph graph) {
        Map<Integer, String> ids = new HashMap<>();
        new StreamGraphHasherV2().traverseStreamGraphAndGenerateHashes(graph)
                .forEach((nodeId, hash) -> ids.put(nodeId, StringUtils.byteToHexString(hash)));
        return ids;
    }

    /** Chaining queries fill this cache, which Flink never invalidates. */
    static void clearChainCache(StreamGraph graph) throws IllegalAccessException {
        Map<?, ?> cache = (Map<?, ?>) Reflect.getField(graph, "nodeToHeadOperatorCache");
        if (cache != null) {
            cache.clear();
        }
    }
}
