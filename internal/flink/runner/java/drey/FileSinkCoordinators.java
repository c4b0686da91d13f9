package drey;

import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;
import org.apache.flink.streaming.api.operators.ChainingStrategy;

/**
 * The filesystem sink's coordinating operators have a maximum parallelism of 1. At parallelism 1 they are chained, and
 * snapshots store their chain's value instead, so Flink could not restore them after a change of parallelism.
 */
final class FileSinkCoordinators {
    private static final int UNSET = -1;

    private FileSinkCoordinators() {}

    /** Gives each its own chain, which accepts any stored value. The graph's operator ids must not depend on chaining. */
    static void unchain(StreamGraph graph) throws IllegalAccessException {
        for (StreamNode node : graph.getStreamNodes()) {
            if (node.getOperatorName().matches("PartitionCommitter|compact-coordinator")) {
                node.getOperatorFactory().setChainingStrategy(ChainingStrategy.HEAD);
                Reflect.setField(node, "maxParallelism", UNSET);
            }
        }
    }
}
