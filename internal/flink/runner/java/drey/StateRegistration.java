package drey;

import drey.StateValue.Instance;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import org.apache.flink.api.common.ExecutionConfig;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.base.ListSerializer;
import org.apache.flink.api.common.typeutils.base.MapSerializer;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Type;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodInsnNode;

/** A state descriptor that an operator registers. Each field but name is null where it is unknown. */
final class StateRegistration {
    private static final String NAME = "<name>";
    private static final String KIND = "<kind>";
    private static final String TYPE = "<type>";

    final String name;
    /** As in a snapshot's header: the descriptor's type for keyed state, or else the distribution mode. */
    String kind;
    Boolean hasTtl;
    /** The serializer of the value or of a list's element, or those of a map's key and value. */
    List<TypeSerializer<?>> serializers;
    TypeSerializer<?> windowSerializer;

    StateRegistration(String name) {
        this.name = name;
    }

    /** Models a call on a descriptor, as StateAnalysis.interpretCall does any other. */
    static StateValue interpretDescriptorCall(StateAnalysis analysis, Instance receiver, MethodInsnNode call, List<StateValue> arguments) {
        Instance descriptor = receiver.withoutTtl == null ? receiver : receiver.withoutTtl;
        Type result = Type.getReturnType(call.desc);
        if (call.name.equals("enableTimeToLive")) {
            if (descriptor.withTtl == null) {
                descriptor.withTtl = new Instance(descriptor.type, null);
                descriptor.withTtl.withoutTtl = descriptor;
            }
            return StateValue.of(descriptor.withTtl);
        }
        if (call.name.equals("<init>")) {
            analysis.heap.writeField(arguments.get(0), NAME, arguments.get(1));
            analysis.heap.writeField(arguments.get(0), KIND, StateValue.of(call.owner.replaceAll(".*/|StateDescriptor", "").toUpperCase(Locale.ROOT)));
            Type[] types = Type.getArgumentTypes(call.desc);
            int typeCount = 0;
            for (int i = 0; i < types.length; i++) {
                if (types[i].getDescriptor().matches(".*/(Class|TypeInformation|TypeSerializer);")) {
                    analysis.heap.writeField(arguments.get(0), TYPE + typeCount++, arguments.get(i + 1));
                }
            }
        }
        return result.getSort() == Type.VOID ? StateValue.EMPTY : analysis.createUnknown(result);
    }

    /** Returns null unless the analysis has found exactly one name for value. mode is empty for keyed state. */
    static StateRegistration fromInstance(Object value, String mode, ExecutionConfig config) throws ReflectiveOperationException {
        if (!(value instanceof Instance)) {
            return null;
        }
        Instance alias = (Instance) value;
        Instance descriptor = alias.withoutTtl == null ? alias : alias.withoutTtl;
        StateRegistration registration = descriptor.object != null ? fromDescriptor(descriptor.object, config) : fromFields(descriptor, config);
        if (registration == null || !StateDescriptor.class.isAssignableFrom(descriptor.type)) {
            // The asynchronous state API stores its serializers differently, so only the name is compared.
            return registration == null ? null : new StateRegistration(registration.name);
        }
        if (alias != descriptor) {
            registration.hasTtl = true;
        } else if (!registration.hasTtl && (descriptor.withTtl != null || descriptor.hasEscaped)) {
            registration.hasTtl = null;
        }
        if (!mode.isEmpty()) {
            registration.kind = mode;
            registration.hasTtl = false;
        }
        return registration;
    }

    private static StateRegistration fromFields(Instance descriptor, ExecutionConfig config) {
        Object name = descriptor.fields.getOrDefault(NAME, StateValue.UNKNOWN).getSingle();
        if (!(name instanceof String)) {
            return null;
        }
        StateRegistration registration = new StateRegistration((String) name);
        String kind = (String) descriptor.fields.get(KIND).getSingle();
        registration.kind = "".equals(kind) ? null : kind;
        registration.hasTtl = false;
        List<TypeSerializer<?>> serializers = new ArrayList<>();
        for (int i = 0; descriptor.fields.containsKey(TYPE + i); i++) {
            serializers.add(StateSerializers.createSerializer(descriptor.fields.get(TYPE + i).getSingle(), config));
        }
        registration.serializers = registration.kind == null ? null : serializers;
        return registration;
    }

    /** Reads a descriptor that main() has created, without initializing it. */
    static StateRegistration fromDescriptor(Object object, ExecutionConfig config) throws ReflectiveOperationException {
        if (!(object instanceof StateDescriptor)) {
            return new StateRegistration((String) Reflect.callMethod(object, "getStateId"));
        }
        StateDescriptor<?, ?> descriptor = (StateDescriptor<?, ?>) object;
        StateRegistration registration = new StateRegistration(descriptor.getName());
        registration.kind = descriptor.getType().name();
        registration.hasTtl = descriptor.getTtlConfig().getUpdateType() != StateTtlConfig.UpdateType.Disabled;
        TypeSerializer<?> serializer = descriptor.isSerializerInitialized()
                ? descriptor.getSerializer() : StateSerializers.createSerializer(Reflect.getField(descriptor, "typeInfo"), config);
        if (registration.kind.equals("LIST") && serializer instanceof ListSerializer) {
            registration.serializers = Collections.singletonList(((ListSerializer<?>) serializer).getElementSerializer());
        } else if (registration.kind.equals("MAP") && serializer instanceof MapSerializer) {
            MapSerializer<?, ?> map = (MapSerializer<?, ?>) serializer;
            registration.serializers = Arrays.asList(map.getKeySerializer(), map.getValueSerializer());
        } else if (!registration.kind.matches("LIST|MAP")) {
            registration.serializers = Collections.singletonList(serializer);
        }
        return registration;
    }
}
