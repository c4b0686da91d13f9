package drey;

import java.io.IOException;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;

/**
 * Compares a job's keys and state descriptors with the headers of the snapshot that it is to restore (state.go has the
 * fields). A failure of the comparison itself never fails the run: it is reported as unchecked.
 */
final class StateCheck {
    private final StreamGraph graph;
    private final LaunchRequest request;
    private final ClassLoader loader;
    private final boolean isRocksDb;
    private final ObjectNode report = LaunchRequest.JSON.createObjectNode();
    private final boolean hasBaseline;

    private StateCheck(StreamGraph graph, LaunchRequest request, ClassLoader loader, String backend) {
        this.graph = graph;
        this.request = request;
        this.loader = loader;
        this.isRocksDb = backend.toLowerCase(Locale.ROOT).matches(".*(rocksdb|forst).*");
        this.hasBaseline = request.getField("baseline").size() > 0;
    }

    static ObjectNode createReport(StreamGraph graph, LaunchRequest request, ClassLoader loader, String backend) {
        return new StateCheck(graph, request, loader, backend).checkOperators();
    }

    private ObjectNode checkOperators() {
        ObjectNode entries = report.put("hasBaseline", hasBaseline).putObject("operators");
        Map<Integer, String> ids = OperatorIds.computeIds(graph);
        Map<StreamNode, StateOperator> operators = new LinkedHashMap<>();
        Set<String> operatorIds = new HashSet<>();
        StateClasses classes = new StateClasses(loader);
        for (StreamNode node : graph.getStreamNodes()) {
            String id = ids.get(node.getId());
            ObjectNode entry = entries.putObject(id);
            try {
                entry.set("kafka", StateTopics.describeSubscription(node, request));
                StateOperator operator = request.isSql() ? null : new StateOperator(node);
                if (operator == null || operator.isPlanned()) {
                    continue;
                }
                operators.put(node, operator);
                operatorIds.add(id);
                operatorIds.add(node.getUserHash());
                if (operator.isAnalyzable()) {
                    operator.collectRegistrations(classes, graph.getExecutionConfig());
                    operator.registrations.stream().map(registration -> registration.name).distinct().sorted().forEach(entry.putArray("registered")::add);
                    entry.put("isComplete", operator.isComplete);
                }
            } catch (Exception | LinkageError | StackOverflowError e) {
                addUnchecked("the state descriptors of " + formatOperator(node), e);
            }
        }
        Map<String, StateHeaders> snapshot = new HashMap<>();
        try {
            if (!operators.isEmpty()) {
                snapshot = StateHeaders.readSnapshot(request.getField("baseline"), operatorIds, loader);
            }
        } catch (IOException | RuntimeException | LinkageError e) {
            addUnchecked("the job's keys and state descriptors, because its snapshot cannot be read here", e);
        }
        for (Map.Entry<StreamNode, StateOperator> operator : operators.entrySet()) {
            StreamNode node = operator.getKey();
            String id = ids.get(node.getId());
            StateHeaders headers = snapshot.getOrDefault(node.getUserHash(), snapshot.get(id));
            try {
                if (headers != null) {
                    compareOperator(node, operator.getValue(), headers, (ObjectNode) entries.get(id));
                }
            } catch (Exception | LinkageError e) {
                addUnchecked("the serializers of " + formatOperator(node), e);
            }
        }
        return report;
    }

    private void compareOperator(StreamNode node, StateOperator operator, StateHeaders headers, ObjectNode entry) throws ReflectiveOperationException {
        if (headers.failure != null) {
            addUnchecked("the serializers of " + formatOperator(node), headers.failure);
        }
        if (operator.isAnalyzable()) {
            headers.states.values().stream().map(StateMetaInfoSnapshot::getName).distinct().forEach(entry.putArray("stored")::add);
        }
        ArrayNode conflicts = entry.putArray("conflicts");
        headers.missingClasses.forEach((state, name) -> addConflict(conflicts, state, "it was written with class " + name + ", which the job no longer has"));
        if (headers.keySerializer != null && node.getStateKeySerializer() != null) {
            addConflict(conflicts, "", StateSerializers.findKeyConflict(headers.keySerializer, node.getStateKeySerializer(), "the type"));
        }
        for (StateMetaInfoSnapshot state : headers.states.values()) {
            // Of several descriptors with one name, all but one may be in code that never runs.
            String conflict = null;
            for (StateRegistration registration : operator.registrations) {
                if (registration.name.equals(state.getName()) && (conflict = StateSerializers.findConflict(state, registration, isRocksDb)) == null) {
                    break;
                }
            }
            addConflict(conflicts, state.getName(), conflict);
        }
    }

    private void addConflict(ArrayNode conflicts, String state, String detail) {
        if (detail != null) {
            conflicts.addObject().put("state", state).put("detail", request.redact(detail));
        }
    }

    private void addUnchecked(String subject, Throwable failure) {
        if (hasBaseline) {
            Throwable cause = failure.getMessage() == null && failure.getCause() != null ? failure.getCause() : failure;
            String firstSentence = cause.toString().split("\n|\\. ", 2)[0];
            report.withArray("unchecked").add(request.redact(subject + ": " + firstSentence));
        }
    }

    private static String formatOperator(StreamNode node) {
        return "operator \"" + (node.getTransformationUID() != null ? node.getTransformationUID() : node.getOperatorName()) + "\"";
    }
}
