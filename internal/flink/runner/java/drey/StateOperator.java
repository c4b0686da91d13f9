package drey;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.api.common.ExecutionConfig;
import org.apache.flink.api.common.functions.Function;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.streaming.api.graph.StreamNode;
import org.apache.flink.streaming.api.windowing.assigners.MergingWindowAssigner;

/** Collects the states that one operator registers: those that it holds descriptors of, and those in its code. */
final class StateOperator {
    final List<StateRegistration> registrations = new ArrayList<>();
    /** No state can be registered besides registrations. */
    boolean isComplete;

    /** The operator, or the factory that holds its parts. */
    private final Object operatorOrFactory;
    private final boolean isFactory;
    /** Its functions and triggers, including those that Flink's own wrap. */
    private final List<Object> functions = new ArrayList<>();

    StateOperator(StreamNode node) throws ReflectiveOperationException {
        Object operator = Reflect.getNestedField(node.getOperatorFactory(), "operator");
        isFactory = operator == null;
        operatorOrFactory = isFactory ? node.getOperatorFactory() : operator;
        if (operatorOrFactory != null) {
            collectFunctions(operatorOrFactory);
        }
    }

    /** The Table planner's operators are compared by their plan. */
    boolean isPlanned() {
        return operatorOrFactory == null || isInPackage(operatorOrFactory, "table") || functions.stream().anyMatch(function -> isInPackage(function, "table"));
    }

    /** Any other factory creates its operator only in the task, as those of sources and sinks do. */
    boolean isAnalyzable() throws IllegalAccessException {
        return !isFactory || isWindow();
    }

    private boolean isWindow() throws IllegalAccessException {
        return isInPackage(operatorOrFactory, "streaming|runtime") && Reflect.getField(operatorOrFactory, "windowAssigner") != null;
    }

    private static boolean isInPackage(Object object, String pattern) {
        return object.getClass().getName().matches("org\\.apache\\.flink\\.(" + pattern + ")\\..*");
    }

    private void collectFunctions(Object parent) throws IllegalAccessException {
        for (Class<?> type = parent.getClass(); type != null; type = type.getSuperclass()) {
            for (Field field : StateClasses.isFlink(type) ? type.getDeclaredFields() : new Field[0]) {
                field.setAccessible(true);
                Object value = Modifier.isStatic(field.getModifiers()) ? null : field.get(parent);
                boolean isFunction = value instanceof Function || value != null && field.getType().getName().endsWith("Trigger");
                if (isFunction && functions.stream().noneMatch(known -> known == value)) {
                    functions.add(value);
                    collectFunctions(value);
                }
            }
        }
    }

    void collectRegistrations(StateClasses classes, ExecutionConfig config) throws ReflectiveOperationException {
        if (isInPackage(operatorOrFactory, "streaming\\.api\\.operators\\.python")) {
            if (operatorOrFactory.getClass().getSimpleName().matches(".*(Keyed|Broadcast|Window).*")) {
                throw new UnsupportedOperationException("they are in Python code, so keep their names and types");
            }
            return; // No other Python function has access to state.
        }
        List<Object> roots = new ArrayList<>(functions);
        // These only adapt the function that they wrap to a window operator.
        roots.removeIf(function -> isInPackage(function, ".*windowing\\.functions|.*functions\\.windowing|.*scala\\.function|streaming\\.api\\.datastream"));
        if (!collectFieldDescriptors(config) && !onlyCallsFunction(classes)) {
            roots.add(operatorOrFactory);
        }
        for (Object function : functions) {
            if (StateClasses.listSupertypes(function.getClass()).stream().anyMatch(type -> type.getName().endsWith(".ListCheckpointed"))) {
                registrations.add(new StateRegistration("_default_"));
            }
        }
        StateAnalysis analysis = new StateAnalysis(classes, config, roots);
        boolean isKnown = analysis.analyzeRoots();
        for (Map.Entry<String, Set<Object>> entry : analysis.descriptors.entrySet()) {
            for (Object descriptor : entry.getValue()) {
                StateRegistration registration = StateRegistration.fromInstance(descriptor, entry.getKey(), config);
                isKnown &= registration != null;
                if (registration != null) {
                    registrations.add(registration);
                }
            }
        }
        isComplete = isKnown;
    }

    /** Adds the descriptors of a window or broadcast operator, and reports whether the operator is one. */
    private boolean collectFieldDescriptors(ExecutionConfig config) throws ReflectiveOperationException {
        Object broadcast = isInPackage(operatorOrFactory, "streaming|runtime") ? Reflect.getField(operatorOrFactory, "broadcastStateDescriptors") : null;
        if (broadcast != null) {
            for (Object descriptor : (Collection<?>) broadcast) {
                StateRegistration registration = StateRegistration.fromDescriptor(descriptor, config);
                registration.kind = "BROADCAST";
                registration.hasTtl = false;
                registrations.add(registration);
            }
            return true;
        }
        if (!isWindow()) {
            return false;
        }
        Object evicting = Reflect.getField(operatorOrFactory, "evictingWindowStateDescriptor");
        StateRegistration contents = StateRegistration.fromDescriptor(evicting != null ? evicting : Reflect.getField(operatorOrFactory, "windowStateDescriptor"), config);
        contents.windowSerializer = (TypeSerializer<?>) Reflect.getField(operatorOrFactory, "windowSerializer");
        registrations.add(contents);
        if (Reflect.getField(operatorOrFactory, "windowAssigner") instanceof MergingWindowAssigner) {
            registrations.add(new StateRegistration("merging-window-set"));
        }
        return true;
    }

    /** Reports whether the operator is one of Flink's that has no state but that of its function. */
    private boolean onlyCallsFunction(StateClasses classes) throws IllegalAccessException {
        for (Class<?> type = operatorOrFactory.getClass(); type != null && !StateClasses.isFlinkBase(type); type = type.getSuperclass()) {
            if (classes.containsText(type, "StateDescriptor") || classes.containsText(type, "StateInitializationContext")) {
                return false;
            }
        }
        return isInPackage(operatorOrFactory, "streaming\\.api\\.operators|runtime\\.asyncprocessing") && Reflect.getField(operatorOrFactory, "userFunction") != null;
    }
}
