package drey;

import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobType;
import org.apache.flink.runtime.state.CheckpointStorage;
import org.apache.flink.runtime.state.StateBackend;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.environment.CheckpointConfig;
import org.apache.flink.streaming.api.graph.StreamEdge;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;
import org.apache.flink.streaming.api.graph.StreamingJobGraphGenerator;
import org.apache.flink.streaming.api.operators.ChainingStrategy;
import org.apache.flink.streaming.api.operators.SourceOperatorFactory;
import org.apache.flink.streaming.runtime.partitioner.ForwardPartitioner;

/** Describes a job as its main() has built and configured it. The fields are those of Graph in report.go. */
final class GraphDescription {
    private GraphDescription() {}

    static ObjectNode describeGraph(StreamGraph graph, Configuration config, LaunchRequest request) throws Exception {
        CheckpointConfig checkpoints = graph.getCheckpointConfig();
        StateBackend backend = graph.getStateBackend();
        ObjectNode job = LaunchRequest.JSON.createObjectNode()
                .put("batch", graph.getJobType() == JobType.BATCH)
                .put("checkpointMillis", checkpoints.isCheckpointingEnabled() ? checkpoints.getCheckpointInterval() : 0)
                .put("checkpointDir", findCheckpointDir(graph, config))
                .put("retention", checkpoints.toConfiguration()
                        .getString("execution.checkpointing.externalized-checkpoint-retention", ""))
                .put("backend", backend != null ? backend.getClass().getName()
                        : config.getString("state.backend.type", config.getString("state.backend", "hashmap")));
        boolean asyncState = false;
        ArrayNode operators = job.putArray("operators");
        Map<Integer, String> ids = OperatorIds.computeIds(graph);
        for (StreamNode node : graph.getStreamNodes()) {
            asyncState |= hasAsyncState(node);
            operators.addObject()
                    .put("id", ids.get(node.getId()))
                    .put("alias", node.getUserHash())
                    .put("uid", node.getTransformationUID())
                    .put("name", request.redact(node.getOperatorName()))
                    .put("parallelism", node.getParallelism())
                    .put("maxParallelism", Math.max(0, (Integer) Reflect.getField(findChainHead(graph, node), "maxParallelism")));
        }
        return job.put("asyncState", asyncState);
    }

    /** Flink gives every operator of a chain the maximum parallelism of its head, and stores that in snapshots. */
    static StreamNode findChainHead(StreamGraph graph, StreamNode node) {
        if (isChainedSource(graph, node)) {
            return graph.getTargetVertex(node.getOutEdges().get(0));
        }
        List<StreamEdge> inputs = node.getInEdges();
        boolean isChained = inputs.size() == 1 && StreamingJobGraphGenerator.isChainable(inputs.get(0), graph);
        return isChained ? findChainHead(graph, graph.getSourceVertex(inputs.get(0))) : node;
    }

    /** An operator with multiple inputs is the head of the sources that only it reads. */
    private static boolean isChainedSource(StreamGraph graph, StreamNode node) {
        if (!(node.getOperatorFactory() instanceof SourceOperatorFactory) || node.getOutEdges().size() != 1) {
            return false;
        }
        StreamEdge edge = node.getOutEdges().get(0);
        StreamNode target = graph.getTargetVertex(edge);
        boolean isLocalEdge = edge.getPartitioner() instanceof ForwardPartitioner && node.isSameSlotSharingGroup(target);
        return graph.isChainingEnabled() && isLocalEdge && target.getOperatorFactory().getChainingStrategy() == ChainingStrategy.HEAD_WITH_SOURCES;
    }

    private static boolean hasAsyncState(StreamNode node) throws Exception {
        Object operator = Reflect.getField(node.getOperatorFactory(), "operator");
        for (Class<?> type = operator == null ? null : operator.getClass(); type != null; type = type.getSuperclass()) {
            if (type.getSimpleName().startsWith("AbstractAsyncState")) {
                return true;
            }
        }
        return false;
    }

    /** Uses Flink's precedence: a legacy state backend, then a CheckpointStorage object, then the configuration. */
    private static String findCheckpointDir(StreamGraph graph, Configuration config) throws Exception {
        Object storage = graph.getStateBackend() instanceof CheckpointStorage
                ? graph.getStateBackend() : Reflect.getField(graph, "checkpointStorage");
        if (storage == null) {
            return config.get(CheckpointingOptions.CHECKPOINTS_DIRECTORY);
        }
        Object inner = Reflect.getField(storage, "checkpointStreamBackend");
        Object directory = Reflect.callMethod(inner == null ? storage : inner, "getCheckpointPath");
        return directory == null ? null : directory.toString();
    }
}
