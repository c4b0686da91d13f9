package drey;

import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.analysis.Value;

/** The abstract value of a variable: the set of constants, Instances and Markers that it may hold. */
final class StateValue implements Value {
    enum Marker {
        NULL,
        /** Anything. No constant or Instance is listed beside it. */
        UNKNOWN,
        /** An unknown object through which state can be registered, such as a RuntimeContext. */
        CONTEXT
    }

    /** An object that main() has created, or all the objects that one instruction allocates in one invocation. */
    static final class Instance {
        final Class<?> type;
        /** Null for an object that only the analysis has allocated. */
        final Object object;
        /** The values that the analyzed code assigns, by field name or array index. */
        final Map<String, StateValue> fields = new HashMap<>();
        /** Flink calls its methods. */
        boolean isRoot;
        /** Code that is not analyzed has a reference to it. */
        boolean hasEscaped;
        /** For a state descriptor: its alias on the paths after enableTimeToLive(). */
        Instance withTtl;
        /** The inverse of withTtl. */
        Instance withoutTtl;

        Instance(Class<?> type, Object object) {
            this.type = type;
            this.object = object;
        }
    }

    /** No value is known to reach the variable yet. */
    static final StateValue EMPTY = of();
    static final StateValue UNKNOWN = of(Marker.UNKNOWN);

    final Set<Object> alternatives;
    private final int size;

    StateValue(int size, Set<Object> alternatives) {
        this.size = size;
        this.alternatives = Collections.unmodifiableSet(alternatives);
    }

    static StateValue of(Object... alternatives) {
        return new StateValue(1, new LinkedHashSet<>(Arrays.asList(alternatives)));
    }

    StateValue withSize(int slotCount) {
        return slotCount == size ? this : new StateValue(slotCount, new LinkedHashSet<>(alternatives));
    }

    boolean isUnknown() {
        return alternatives.contains(Marker.UNKNOWN);
    }

    /** Returns the alternatives other than null, which would throw where an object is required. */
    Set<Object> getNonNull() {
        Set<Object> nonNull = new LinkedHashSet<>(alternatives);
        nonNull.remove(Marker.NULL);
        return nonNull;
    }

    /** Returns the only alternative other than null, or else null. */
    Object getSingle() {
        Set<Object> nonNull = getNonNull();
        return nonNull.size() == 1 && !isUnknown() ? nonNull.iterator().next() : null;
    }

    @Override
    public int getSize() {
        return size;
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof StateValue && size == ((StateValue) other).size && alternatives.equals(((StateValue) other).alternatives);
    }

    @Override
    public int hashCode() {
        return alternatives.hashCode();
    }
}
