package drey;

import drey.StateValue.Instance;
import drey.StateValue.Marker;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.OutputStream;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.Collections;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.Map;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Type;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.FieldInsnNode;

/** The fields of a StateAnalysis. Each holds the union of every value that is ever assigned to it. */
final class StateHeap {
    private final StateAnalysis analysis;
    private final Map<Object, Instance> existing = new IdentityHashMap<>();
    private final Map<Object, Instance> allocated = new HashMap<>();

    StateHeap(StateAnalysis analysis) {
        this.analysis = analysis;
    }

    /** Returns the Instance for an object that main() has created. The object is only ever read. */
    Instance getInstance(Object object) {
        return existing.computeIfAbsent(object, key -> new Instance(key.getClass(), key));
    }

    Instance allocateInstance(Object site, Class<?> type) {
        return allocated.computeIfAbsent(site, key -> new Instance(type, null));
    }

    /** Reports whether a root is among the objects that a task receives as part of object. */
    boolean referencesRoot(Object object) {
        try (ObjectOutputStream out = new RootDetector()) {
            out.writeObject(object);
            return false;
        } catch (IOException e) {
            return true;
        }
    }

    /** Discards what it serializes, and fails at a root. */
    private final class RootDetector extends ObjectOutputStream {
        RootDetector() throws IOException {
            super(new OutputStream() {
                @Override
                public void write(int value) {}
            });
            enableReplaceObject(true);
        }

        @Override
        protected Object replaceObject(Object object) throws IOException {
            if (existing.containsKey(object) && existing.get(object).isRoot) {
                throw new IOException("a root is reachable");
            }
            return object;
        }
    }

    StateValue readField(StateValue receiver, FieldInsnNode access) {
        Field field = resolveField(access);
        StateValue value = StateValue.EMPTY;
        for (Object alternative : receiver.getNonNull()) {
            boolean isKnown = field != null && alternative instanceof Instance;
            value = analysis.mergeValues(value, isKnown ? readField((Instance) alternative, field) : StateValue.UNKNOWN);
        }
        return convertToFieldType(value, access);
    }

    private StateValue readField(Instance instance, Field field) {
        StateValue assigned = instance.fields.getOrDefault(field.getName(), StateValue.EMPTY);
        boolean isFinal = Modifier.isFinal(field.getModifiers());
        boolean isAssignedElsewhere = !isFinal && (instance.hasEscaped || StateClasses.isFlinkBase(field.getDeclaringClass()));
        if (isAssignedElsewhere || StateClasses.isPlatform(field.getDeclaringClass())) {
            return analysis.mergeValues(assigned, StateValue.UNKNOWN);
        }
        // A task gets a serialized copy of the object, so a transient field starts at its default.
        if (instance.object != null && !Modifier.isTransient(field.getModifiers())) {
            return analysis.mergeValues(assigned, readValue(instance.object, field));
        }
        if (assigned.alternatives.isEmpty()) {
            return analysis.getUnassigned();
        }
        return isFinal ? assigned : analysis.mergeValues(assigned, StateValue.of(field.getType().isPrimitive() ? Marker.UNKNOWN : Marker.NULL));
    }

    /** Interprets the static initializer of the job's own classes, because executing it could have side effects. */
    StateValue readStatic(FieldInsnNode access) {
        Field field = resolveField(access);
        Class<?> owner = field == null ? null : field.getDeclaringClass();
        StateValue value = StateValue.UNKNOWN;
        if (owner != null && Modifier.isFinal(field.getModifiers()) && !StateClasses.isPlatform(owner)) {
            if (StateClasses.isFlink(owner) && StateConstants.isTypeDescription(field.getType())) {
                value = readValue(null, field);
            } else if (analysis.isRelevant(owner) || field.getType() == String.class) {
                analysis.interpretMethod(analysis.classes.resolveMethod(owner, "<clinit>", "()V"), Collections.emptyList());
                value = allocateInstance(owner, owner).fields.getOrDefault(access.name, analysis.getUnassigned());
            }
        }
        return convertToFieldType(value, access);
    }

    void writeStatic(FieldInsnNode access, StateValue value) {
        Field field = resolveField(access);
        boolean isFinal = field != null && Modifier.isFinal(field.getModifiers());
        Class<?> owner = isFinal ? field.getDeclaringClass() : null;
        writeField(isFinal ? StateValue.of(allocateInstance(owner, owner)) : StateValue.UNKNOWN, access.name, value);
    }

    void writeField(StateValue receiver, String name, StateValue value) {
        for (Object alternative : receiver.getNonNull()) {
            if (!(alternative instanceof Instance)) {
                analysis.leakValue(value);
                continue;
            }
            Map<String, StateValue> fields = ((Instance) alternative).fields;
            StateValue merged = analysis.mergeValues(fields.getOrDefault(name, StateValue.EMPTY), value);
            if (!merged.equals(fields.put(name, merged))) {
                analysis.markChanged();
            }
        }
    }

    private StateValue convertToFieldType(StateValue value, FieldInsnNode access) {
        Type type = Type.getType(access.desc);
        return analysis.markContext(value, type).withSize(type.getSize());
    }

    private StateValue readValue(Object object, Field field) {
        try {
            field.setAccessible(true);
            Object value = StateConstants.convertToOperand(field.get(object), field.getType());
            if (value == null || StateConstants.isConstant(value)) {
                return StateValue.of(value == null ? Marker.NULL : value);
            }
            return field.getType().isPrimitive() ? StateValue.UNKNOWN : StateValue.of(getInstance(value));
        } catch (IllegalAccessException e) {
            return StateValue.UNKNOWN;
        }
    }

    private Field resolveField(FieldInsnNode access) {
        Class<?> owner = analysis.classes.loadClass(access.owner);
        for (Class<?> type : owner == null ? Collections.<Class<?>>emptySet() : StateClasses.listSupertypes(owner)) {
            try {
                return type.getDeclaredField(access.name);
            } catch (NoSuchFieldException e) {
                continue;
            } catch (LinkageError e) {
                break;
            }
        }
        return null;
    }
}
