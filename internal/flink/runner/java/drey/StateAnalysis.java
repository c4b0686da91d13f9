package drey;

import drey.StateClasses.Declaration;
import drey.StateValue.Instance;
import drey.StateValue.Marker;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.api.common.ExecutionConfig;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Opcodes;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Type;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.analysis.AnalyzerException;

/**
 * Finds the state descriptors that an operator's objects register, by abstract interpretation of every method that
 * Flink may call on them. None of their code is executed, and a lazy registration is found like one in open().
 *
 * <p>State is registered only through a context. So the result is complete if every descriptor is known and no context
 * reaches code that is not interpreted.
 */
final class StateAnalysis {
    private static final int MAX_STEPS = 500_000;
    private static final int MAX_CALL_DEPTH = 40;
    private static final int MAX_ALTERNATIVES = 8;
    /** A method of a class that does not refer to Flink is interpreted only if it is as short as a getter. */
    private static final int MAX_GETTER_LENGTH = 16;

    final StateClasses classes;
    final StateConstants constants;
    final StateHeap heap = new StateHeap(this);
    /** The descriptors that are registered, by the distribution mode of operator state, or by "" for keyed state. */
    final Map<String, Set<Object>> descriptors = new HashMap<>();

    private final List<Instance> roots = new ArrayList<>();
    private final Set<Class<?>> rootTypes = new HashSet<>();
    private final List<Instance> escaped = new ArrayList<>();
    private final Map<Class<?>, Boolean> relevance = new HashMap<>();
    /** The result of each invocation in the current iteration. */
    private final Map<List<Object>, StateValue> results = new HashMap<>();
    private StateValue unassigned = StateValue.EMPTY;
    private boolean hasChanged;
    private boolean hasLeakedContext;
    private int stepCount;
    private int callDepth;

    StateAnalysis(StateClasses classes, ExecutionConfig config, List<Object> objects) {
        this.classes = classes;
        this.constants = new StateConstants(classes, config);
        for (Object object : objects) {
            roots.add(heap.getInstance(object));
            heap.getInstance(object).isRoot = true;
            rootTypes.addAll(StateClasses.listSupertypes(object.getClass()));
        }
    }

    /** Fills descriptors, and reports whether no other descriptor can be registered. */
    boolean analyzeRoots() {
        // A field that is still unassigned at the first fixed point is assigned by code that is not interpreted.
        for (StateValue value : Arrays.asList(StateValue.EMPTY, StateValue.UNKNOWN)) {
            unassigned = value;
            do {
                hasChanged = false;
                results.clear();
                descriptors.clear();
                roots.forEach(root -> interpretEntryPoints(root, false));
                new ArrayList<>(escaped).forEach(instance -> interpretEntryPoints(instance, true));
            } while (hasChanged);
        }
        return !hasLeakedContext;
    }

    /** Interprets the methods that Flink and deserialization call on instance, or all its methods, with unknown parameters. */
    private void interpretEntryPoints(Instance instance, boolean includesAll) {
        for (Class<?> type : StateClasses.listSupertypes(instance.type)) {
            for (MethodNode method : classes.parseClass(type).methods) {
                boolean isVirtual = (method.access & (Opcodes.ACC_STATIC | Opcodes.ACC_PRIVATE)) == 0 && !method.name.startsWith("<");
                Declaration target = null;
                if (method.name.matches("readObject|readResolve") && (method.access & Opcodes.ACC_STATIC) == 0) {
                    target = classes.resolveMethod(type, method.name, method.desc);
                } else if (isVirtual && (includesAll || StateClasses.isFlink(type))) {
                    target = classes.resolveMethod(instance.type, method.name, method.desc);
                }
                if (target != null && isRelevant(target.owner)) {
                    List<StateValue> arguments = new ArrayList<>(Arrays.asList(StateValue.of(instance)));
                    Arrays.stream(Type.getArgumentTypes(method.desc)).map(this::createUnknown).forEach(arguments::add);
                    interpretMethod(target, arguments).alternatives.forEach(this::markEscaped);
                }
            }
        }
    }

    /** Reports whether the methods of type are interpreted. A class that does not refer to Flink cannot use a context. */
    boolean isRelevant(Class<?> type) {
        Boolean isRelevant = relevance.get(type);
        if (isRelevant == null) {
            Class<?> outer = classes.loadClass(Type.getInternalName(type).replaceFirst("\\$.*", ""));
            if (StateClasses.isFlink(type)) {
                isRelevant = rootTypes.contains(type) && !StateClasses.isFlinkBase(type);
            } else {
                isRelevant = rootTypes.contains(type) && !StateClasses.isPlatform(type) || classes.containsText(type, "org/apache/flink/");
            }
            isRelevant |= outer != null && outer != type && isRelevant(outer);
            relevance.put(type, isRelevant);
        }
        return isRelevant;
    }

    StateValue interpretMethod(Declaration target, List<StateValue> arguments) {
        if (target == null) {
            return StateValue.EMPTY;
        }
        List<Object> invocation = Arrays.asList(target.method, arguments);
        // A recursive call with the same arguments gets this placeholder.
        StateValue result = results.putIfAbsent(invocation, StateValue.UNKNOWN);
        if (result != null) {
            return result;
        }
        if (++callDepth > MAX_CALL_DEPTH) {
            throw new IllegalStateException("its calls are nested more than " + MAX_CALL_DEPTH + " deep");
        }
        try {
            result = new StateInterpreter(this, target.method, arguments).interpretMethod();
        } catch (AnalyzerException e) {
            throw new IllegalStateException(target.owner.getName() + "." + target.method.name + ": " + e.getMessage(), e);
        }
        callDepth--;
        results.put(invocation, result);
        return result;
    }

    /** Returns the result of a call. For a call that replaces its receiver, that is the replacement or else EMPTY. */
    StateValue interpretCall(MethodInsnNode call, List<StateValue> arguments) {
        if (arguments.stream().anyMatch(argument -> argument.alternatives.isEmpty())) {
            return StateValue.EMPTY;
        }
        StateValue folded = constants.foldCall(call, arguments);
        if (folded != null) {
            if (folded.isUnknown() && call.name.equals("<init>")) {
                arguments.subList(1, arguments.size()).forEach(this::leakValue);
            }
            return folded.alternatives.isEmpty() ? unassigned : folded;
        }
        Class<?> owner = classes.loadClass(call.owner);
        if (call.getOpcode() == Opcodes.INVOKESTATIC) {
            return dispatchCall(call, owner, arguments);
        }
        Declaration declared = owner == null ? null : classes.resolveMethod(owner, call.name, call.desc);
        boolean isDirect = call.getOpcode() == Opcodes.INVOKESPECIAL || declared != null && (declared.method.access & Opcodes.ACC_PRIVATE) != 0;
        StateValue result = StateValue.EMPTY;
        for (Object receiver : arguments.get(0).getNonNull()) {
            List<StateValue> bound = new ArrayList<>(arguments);
            bound.set(0, receiver instanceof Marker ? arguments.get(0) : StateValue.of(receiver));
            Class<?> type = receiver instanceof Instance ? ((Instance) receiver).type : null;
            if (StateClasses.isDescriptor(type) && (StateClasses.isFlink(owner) || call.name.equals("enableTimeToLive"))) {
                result = mergeValues(result, StateRegistration.interpretDescriptorCall(this, (Instance) receiver, call, bound));
            } else if (!(receiver instanceof TypeInformation && call.name.equals("<init>"))) {
                result = mergeValues(result, dispatchCall(call, isDirect ? owner : type, bound));
            }
        }
        return result;
    }

    /** Interprets the implementation that type has, which is null for an unknown receiver, or else skips the call. */
    private StateValue dispatchCall(MethodInsnNode call, Class<?> type, List<StateValue> arguments) {
        Declaration target = type == null ? null : classes.resolveMethod(type, call.name, call.desc);
        Type result = Type.getReturnType(call.desc);
        if (target != null) {
            boolean isGetter = result.getSort() != Type.VOID && target.method.instructions.size() <= MAX_GETTER_LENGTH;
            boolean isShallowGetter = isGetter && !StateClasses.isFlink(target.owner) && callDepth < MAX_CALL_DEPTH / 4;
            if (isShallowGetter || isRelevant(target.owner)) {
                return interpretMethod(target, arguments);
            }
        }
        if (call.name.matches("requireNonNull|checkNotNull\\w*") && call.getOpcode() == Opcodes.INVOKESTATIC && !arguments.isEmpty()) {
            return arguments.get(0);
        }
        skipCall(call, target == null ? classes.loadClass(call.owner) : target.owner, arguments);
        return result.getSort() == Type.VOID ? StateValue.EMPTY : createUnknown(result);
    }

    /** Accounts for a call that is not interpreted: it registers its descriptor, and its other arguments escape. */
    private void skipCall(MethodInsnNode call, Class<?> owner, List<StateValue> arguments) {
        Type[] types = Type.getArgumentTypes(call.desc);
        int receiverCount = arguments.size() - types.length;
        boolean isFlink = owner != null && StateClasses.isFlink(owner);
        Object receiver = receiverCount > 0 ? arguments.get(0).getSingle() : null;
        boolean isRootReceiver = receiver instanceof Instance && ((Instance) receiver).isRoot;
        boolean isOwnBase = isRootReceiver && owner != null && StateClasses.isFlinkBase(owner);
        boolean isBase = owner == Object.class || isOwnBase;
        if (receiverCount > 0 && !isBase) {
            // A context may be called through an interface of Flink's, but not through one of the job's.
            arguments.get(0).alternatives.forEach(this::markEscaped);
            hasLeakedContext |= arguments.get(0).alternatives.contains(Marker.CONTEXT) && (!isFlink || call.name.equals("getKeyValueState"));
        }
        for (int i = 0; i < types.length; i++) {
            StateValue argument = arguments.get(receiverCount + i);
            if (isFlink && types[i].getSort() == Type.OBJECT && StateClasses.isDescriptor(classes.loadClass(types[i].getInternalName()))) {
                descriptors.computeIfAbsent(getDistributionMode(call), key -> new LinkedHashSet<>()).addAll(argument.getNonNull());
            } else if (!isBase) {
                leakValue(argument);
            }
        }
    }

    private static String getDistributionMode(MethodInsnNode call) {
        if (call.name.equals("getBroadcastState")) {
            return "BROADCAST";
        }
        return !call.owner.matches(".*Operator(StateStore|StateBackend)") ? "" : call.name.contains("Union") ? "UNION" : "SPLIT_DISTRIBUTE";
    }

    /** Records that code which is not interpreted gets value. */
    void leakValue(StateValue value) {
        for (Object alternative : value.alternatives) {
            hasLeakedContext |= isContext(alternative);
            markEscaped(alternative);
        }
    }

    private static boolean isContext(Object alternative) {
        return alternative == Marker.CONTEXT || alternative instanceof Instance && ((Instance) alternative).isRoot;
    }

    private void markEscaped(Object alternative) {
        Instance instance = alternative instanceof Instance ? (Instance) alternative : null;
        if (instance != null && !instance.hasEscaped) {
            instance.hasEscaped = true;
            markChanged();
            // A lambda that the function's constructor has created may call the function's getRuntimeContext().
            hasLeakedContext |= instance.object != null && !instance.isRoot && heap.referencesRoot(instance.object);
            if (isRelevant(instance.type)) {
                escaped.add(instance);
            }
        }
    }

    StateValue mergeValues(StateValue first, StateValue second) {
        if (first.alternatives.containsAll(second.alternatives) && !first.alternatives.isEmpty() || first.equals(second)) {
            return first;
        }
        Set<Object> union = new LinkedHashSet<>(first.alternatives);
        union.addAll(second.alternatives);
        int size = first.alternatives.isEmpty() && !second.alternatives.isEmpty() ? second.getSize() : first.getSize();
        if (!union.contains(Marker.UNKNOWN) && union.size() <= MAX_ALTERNATIVES) {
            return new StateValue(size, union);
        }
        union.forEach(this::markEscaped);
        return (union.stream().anyMatch(StateAnalysis::isContext) ? StateValue.of(Marker.UNKNOWN, Marker.CONTEXT) : StateValue.UNKNOWN).withSize(size);
    }

    StateValue createUnknown(Type type) {
        return markContext(StateValue.UNKNOWN, type).withSize(type.getSize());
    }

    /** Marks an unknown value as a context if its static type is one. */
    StateValue markContext(StateValue value, Type type) {
        return value.isUnknown() && classes.isContext(type) ? StateValue.of(Marker.UNKNOWN, Marker.CONTEXT) : value;
    }

    /** Returns the value of a field that no interpreted code has assigned so far. */
    StateValue getUnassigned() {
        return unassigned;
    }

    void markChanged() {
        hasChanged = true;
    }

    void countStep() {
        if (++stepCount > MAX_STEPS) {
            throw new IllegalStateException("its code takes more than " + MAX_STEPS + " steps to interpret");
        }
    }
}
