package drey;

import java.lang.reflect.Field;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.api.dag.Transformation;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;
import org.apache.flink.table.api.TableConfig;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;

/** Describes the recorded plans and ties their nodes to the job's operators (plan.go has the fields). */
final class PlanDescription {
    private static final Pattern PUSHED_FILTER = Pattern.compile("(?s), filter=\\[(.+?)](?:, \\w+=|]])");

    private final LaunchRequest request;
    private final StreamGraph graph;
    private final ArrayNode nodes = LaunchRequest.JSON.createArrayNode();
    private final Map<Object, Integer> indexByExecNode = new IdentityHashMap<>();
    private final Map<Integer, Integer> indexByTransformationId = new HashMap<>();
    private final List<Object> execNodes = new ArrayList<>();
    private final Map<String, AccumulatorLayout> layouts;
    private final Map<Integer, String> operatorIds;

    PlanDescription(PlanRecorder recorder, StreamGraph graph, LaunchRequest request) throws Exception {
        this.request = request;
        this.graph = graph;
        this.layouts = recorder.layouts;
        this.operatorIds = OperatorIds.computeIds(graph);
        for (PlanRecorder.Translation translation : recorder.translations) {
            for (Object root : (List<?>) Reflect.callMethod(translation.execGraph, "getRootNodes")) {
                addNode(root, translation);
            }
        }
        addOperators();
    }

    ArrayNode getNodes() {
        return nodes;
    }

    /** Adds a node after its inputs, and returns its index. */
    private int addNode(Object execNode, PlanRecorder.Translation translation) throws Exception {
        if (indexByExecNode.containsKey(execNode)) {
            return indexByExecNode.get(execNode);
        }
        TableConfig config = (TableConfig) Reflect.callMethod(translation.planner, "getTableConfig");
        ZoneId zone = config.getLocalTimeZone().normalized();
        PlanValues values = new PlanValues(request, zone);
        ObjectNode node = LaunchRequest.JSON.createObjectNode()
                .put("kind", execNode.getClass().getSimpleName().replace("StreamExec", ""))
                .put("timeZone", zone.getId())
                .put("updating", emitsUpdates(execNode, config));
        ArrayNode inputs = node.putArray("inputs");
        for (Object edge : (List<?>) Reflect.callMethod(execNode, "getInputEdges")) {
            inputs.add(addNode(Reflect.callMethod(edge, "getSource"), translation));
        }
        ArrayNode columns = node.putArray("columns");
        LogicalType outputType = (LogicalType) Reflect.callMethod(execNode, "getOutputType");
        if (outputType instanceof RowType) {
            for (RowType.RowField field : ((RowType) outputType).getFields()) {
                columns.addObject().put("name", values.redactWithDigest(field.getName())).put("type", values.formatType(field.getType()));
            }
        }
        int index = nodes.size();
        Transformation<?> output = (Transformation<?>) Reflect.getField(execNode, "transformation");
        claimTransformations(output, index, translation.firstTransformationId, node);
        String description = (String) Reflect.callMethod(execNode, "getDescription");
        try {
            putProperties(node, execNode, values);
            putAccumulators(node, AccumulatorLayout.of(execNode, translation.planner, graph.getStreamNode(output.getId())), output, values);
        } catch (ReflectiveOperationException | RuntimeException e) {
            // The job must still run. Any change to a node of an unknown kind counts as incompatible.
            System.err.println("drey: a node of kind " + node.get("kind") + " is compared by its description: " + request.redact(e.toString()));
            node.put("kind", "Opaque" + node.get("kind").asText()).putObject("properties").put("description", PlanValues.computeDigest(description));
        }
        Matcher pushedFilter = PUSHED_FILTER.matcher(description);
        if (inputs.isEmpty() && pushedFilter.find()) {
            node.put("pushedFilter", PlanValues.computeDigest(pushedFilter.group(1)));
        }
        node.putArray("operators");
        nodes.add(node);
        execNodes.add(execNode);
        indexByExecNode.put(execNode, index);
        return index;
    }

    private static void putProperties(ObjectNode node, Object execNode, PlanValues values) throws ReflectiveOperationException {
        ObjectNode properties = node.putObject("properties");
        for (Field field : Reflect.listFlinkFields(execNode)) {
            if (!field.getDeclaringClass().getSimpleName().equals("ExecNodeBase")) {
                values.putField(properties, field, execNode);
            }
        }
    }

    private void putAccumulators(ObjectNode node, AccumulatorLayout layout, Transformation<?> output, PlanValues values)
            throws ReflectiveOperationException {
        if (layout != null) {
            node.set("accumulators", layout.describeAccumulators(values));
            layouts.put(operatorIds.get(output.getId()), layout);
        }
    }

    /** Covers only sources and windows. For any other node, the kind determines it. */
    private static boolean emitsUpdates(Object execNode, TableConfig config) throws ReflectiveOperationException {
        Object source = Reflect.getNestedField(execNode, "tableSourceSpec", "tableSource");
        ChangelogMode mode = source == null ? null : (ChangelogMode) Reflect.callMethod(source, "getChangelogMode");
        boolean firesRepeatedly = Arrays.asList("early", "late").stream().anyMatch(phase ->
                Boolean.parseBoolean(config.getConfiguration().getString("table.exec.emit." + phase + "-fire.enabled", "")));
        boolean isUpdatingSource = mode != null && !mode.containsOnly(RowKind.INSERT);
        return isUpdatingSource || firesRepeatedly && execNode.getClass().getSimpleName().endsWith("GroupWindowAggregate");
    }

    private void claimTransformations(Transformation<?> transformation, int index, int firstId, ObjectNode node) {
        if (transformation.getId() < firstId) {
            node.put("inputStream", transformation.getUid());
        } else if (indexByTransformationId.putIfAbsent(transformation.getId(), index) == null) {
            transformation.getInputs().forEach(input -> claimTransformations(input, index, firstId, node));
        }
    }

    private void addOperators() throws ReflectiveOperationException {
        List<StreamNode> streamNodes = new ArrayList<>(graph.getStreamNodes());
        streamNodes.sort(Comparator.comparingInt(StreamNode::getId));
        for (StreamNode streamNode : streamNodes) {
            Integer index = indexByTransformationId.containsKey(streamNode.getId())
                    ? indexByTransformationId.get(streamNode.getId()) : findSink(streamNode);
            if (index != null) {
                indexByTransformationId.put(streamNode.getId(), index);
                ((ArrayNode) nodes.get(index).get("operators")).addObject()
                        .put("id", operatorIds.get(streamNode.getId()))
                        .put("role", request.redact(getRole(streamNode, execNodes.get(index))));
            }
        }
    }

    /** A sink expands into its writer and committer only with the StreamGraph, under the sink's name. */
    private Integer findSink(StreamNode streamNode) throws ReflectiveOperationException {
        for (int index = 0; index < execNodes.size(); index++) {
            Transformation<?> output = (Transformation<?>) Reflect.getField(execNodes.get(index), "transformation");
            if (isSink(index) && streamNode.getOperatorName().startsWith(output.getName() + ":")) {
                return index;
            }
        }
        return null;
    }

    private boolean isSink(int index) {
        return nodes.get(index).get("kind").asText().endsWith("Sink");
    }

    /** Returns the operator's name without the table's name and the planner's node id. */
    private static String getRole(StreamNode streamNode, Object execNode) throws ReflectiveOperationException {
        String name = streamNode.getOperatorName();
        if (name.contains("SinkMaterializer")) {
            return "SinkMaterializer";
        }
        String outputName = ((Transformation<?>) Reflect.getField(execNode, "transformation")).getName();
        boolean hasNodeName = outputName.contains("[" + Reflect.callMethod(execNode, "getId") + "]");
        return (hasNodeName ? name.replace(outputName, "") : name).replaceAll("(?s)^\\[\\d+]:|\\[\\d+]|\\(.*|^(Source|Sink)?: ", "");
    }
}
