package drey;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import org.apache.flink.api.common.ExecutionConfig;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeutils.CompositeTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSchemaCompatibility;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;
import org.apache.flink.runtime.util.EnvironmentInformation;
import org.apache.flink.util.LinkedOptionalMap;

/** Uses Flink's compatibility check to find and explain conflicts between stored and new serializers. */
final class StateSerializers {
    private StateSerializers() {}

    /** Returns the serializer that a task would create for a Class, TypeInformation or TypeSerializer, or else null. */
    static TypeSerializer<?> createSerializer(Object type, ExecutionConfig config) {
        if (!(type instanceof Class || type instanceof TypeInformation)) {
            return type instanceof TypeSerializer ? (TypeSerializer<?>) type : null;
        }
        try {
            ValueStateDescriptor<?> descriptor = type instanceof Class
                    ? new ValueStateDescriptor<>("", (Class<?>) type) : new ValueStateDescriptor<>("", (TypeInformation<?>) type);
            descriptor.initializeSerializerUnlessSet(config);
            return descriptor.getSerializer();
        } catch (RuntimeException e) {
            return null; // The task fails in the same way, with Flink's explanation, if it ever gets there.
        }
    }

    /** Returns why serializer cannot read stored keys, or null if it can. Flink never migrates keys. */
    static String findKeyConflict(TypeSerializerSnapshot<?> stored, TypeSerializer<?> serializer, String subject) throws ReflectiveOperationException {
        return isReadable(stored, serializer, false) ? null : explainConflict(stored, serializer.snapshotConfiguration(), subject, false);
    }

    /** Returns why registration cannot read stored, or null if it can or if that is unknown. */
    static String findConflict(StateMetaInfoSnapshot stored, StateRegistration registration, boolean isRocksDb) throws ReflectiveOperationException {
        String keyedKind = stored.getOption("KEYED_STATE_TYPE");
        String kind = keyedKind != null ? keyedKind : stored.getOption("OPERATOR_STATE_DISTRIBUTION_MODE");
        if (registration.kind == null || kind == null || kind.equals("UNKNOWN")) {
            return null;
        }
        if (!kind.equals(registration.kind)) {
            return "it was " + formatKind(kind) + " state and is now " + formatKind(registration.kind) + " state";
        }
        if (stored.getBackendStateType().name().endsWith("_V2")) {
            return null;
        }
        List<TypeSerializerSnapshot<?>> parts = listParts(stored, kind);
        int valueIndex = parts.size() - 1;
        boolean hadTtl = parts.get(valueIndex).getClass().getName().endsWith("TtlSerializerSnapshot");
        if (hadTtl) {
            parts.set(valueIndex, listNested(parts.get(valueIndex)).get(1)); // The first is the timestamp's.
        }
        String migratingVersion = isRocksDb ? "2.1" : "2.2";
        if (registration.hasTtl != null && registration.hasTtl != hadTtl && isFlinkBefore(migratingVersion)) {
            return "its TTL is now " + (hadTtl ? "disabled" : "enabled") + ", which this backend migrates only from Flink " + migratingVersion;
        }
        String conflict = registration.windowSerializer == null ? null
                : findKeyConflict(stored.getTypeSerializerSnapshot("NAMESPACE_SERIALIZER"), registration.windowSerializer, "the window type");
        for (int i = 0; registration.serializers != null && i < parts.size() && conflict == null; i++) {
            TypeSerializer<?> serializer = registration.serializers.get(i);
            boolean canMigrate = i == valueIndex || !isRocksDb || keyedKind == null;
            if (serializer != null && !isReadable(parts.get(i), serializer, canMigrate)) {
                conflict = explainConflict(parts.get(i), serializer.snapshotConfiguration(), i == valueIndex ? "the type" : "the map's key type", canMigrate);
            }
        }
        return conflict;
    }

    private static boolean isFlinkBefore(String version) {
        String[] actual = EnvironmentInformation.getVersion().split("\\D+");
        int[] expected = Arrays.stream(version.split("\\.")).mapToInt(Integer::parseInt).toArray();
        int major = Integer.parseInt(actual[0]);
        return major < expected[0] || major == expected[0] && Integer.parseInt(actual[1]) < expected[1];
    }

    private static String formatKind(String kind) {
        return kind.equals("SPLIT_DISTRIBUTE") ? "operator list" : kind.equals("UNION") ? "union list" : kind.toLowerCase(Locale.ROOT);
    }

    /** Returns the counterparts of StateRegistration.serializers. */
    private static List<TypeSerializerSnapshot<?>> listParts(StateMetaInfoSnapshot stored, String kind) throws ReflectiveOperationException {
        TypeSerializerSnapshot<?> value = unwrapTtlAware(stored.getTypeSerializerSnapshot("VALUE_SERIALIZER"));
        List<TypeSerializerSnapshot<?>> parts = new ArrayList<>();
        if (kind.equals("BROADCAST")) {
            parts.add(stored.getTypeSerializerSnapshot("KEY_SERIALIZER"));
        }
        for (TypeSerializerSnapshot<?> part : kind.matches("LIST|MAP") ? listNested(value) : Collections.singletonList(value)) {
            parts.add(unwrapTtlAware(part));
        }
        return parts;
    }

    private static TypeSerializerSnapshot<?> unwrapTtlAware(TypeSerializerSnapshot<?> snapshot) throws ReflectiveOperationException {
        boolean isWrapper = snapshot.getClass().getName().endsWith(".TtlAwareSerializerSnapshot");
        return isWrapper ? (TypeSerializerSnapshot<?>) Reflect.getField(snapshot, "typeSerializerSnapshot") : snapshot;
    }

    private static List<TypeSerializerSnapshot<?>> listNested(TypeSerializerSnapshot<?> snapshot) {
        return snapshot instanceof CompositeTypeSerializerSnapshot
                ? Arrays.asList(((CompositeTypeSerializerSnapshot<?, ?>) snapshot).getNestedSerializerSnapshots()) : Collections.emptyList();
    }

    @SuppressWarnings({"unchecked", "rawtypes"})
    private static boolean isReadable(TypeSerializerSnapshot stored, TypeSerializer serializer, boolean canMigrate) throws ReflectiveOperationException {
        TypeSerializerSchemaCompatibility<?> result;
        try {
            result = (TypeSerializerSchemaCompatibility<?>) TypeSerializerSnapshot.class
                    .getMethod("resolveSchemaCompatibility", TypeSerializerSnapshot.class).invoke(serializer.snapshotConfiguration(), stored);
        } catch (NoSuchMethodException e) {
            result = stored.resolveSchemaCompatibility(serializer); // Flink 1.19 reversed the direction of the call.
        }
        return !result.isIncompatible() && (canMigrate || !result.isCompatibleAfterMigration());
    }

    /** Names the innermost field or element that differs. */
    private static String explainConflict(TypeSerializerSnapshot<?> stored, TypeSerializerSnapshot<?> current, String subject, boolean canMigrate)
            throws ReflectiveOperationException {
        String storedType = formatType(stored);
        String currentType = formatType(current);
        Map<String, TypeSerializerSnapshot<?>> storedFields = getPojoFields(stored);
        Map<String, TypeSerializerSnapshot<?>> currentFields = getPojoFields(current);
        if (storedType.equals(currentType)) {
            for (String name : storedFields.keySet()) {
                TypeSerializerSnapshot<?> field = currentFields.get(name);
                if (field != null && storedFields.get(name) != null && !isReadable(storedFields.get(name), field.restoreSerializer(), canMigrate)) {
                    return explainConflict(storedFields.get(name), field, "field \"" + name + "\" of " + currentType, canMigrate);
                }
            }
            if (!canMigrate && !storedFields.keySet().equals(currentFields.keySet())) {
                return currentType + " had the fields " + storedFields.keySet() + " and now has " + currentFields.keySet();
            }
        }
        List<TypeSerializerSnapshot<?>> storedParts = listNested(stored);
        List<TypeSerializerSnapshot<?>> currentParts = listNested(current);
        for (int i = 0; storedType.equals(currentType) && i < Math.min(storedParts.size(), currentParts.size()); i++) {
            if (!isReadable(storedParts.get(i), currentParts.get(i).restoreSerializer(), canMigrate)) {
                return explainConflict(storedParts.get(i), currentParts.get(i), subject, canMigrate);
            }
        }
        return subject + (storedType.equals(currentType)
                ? ", " + currentType + ", has another schema or serializer configuration" : " was " + storedType + " and is now " + currentType);
    }

    /** Returns no fields unless snapshot is a POJO's. */
    private static Map<String, TypeSerializerSnapshot<?>> getPojoFields(TypeSerializerSnapshot<?> snapshot) throws IllegalAccessException {
        Map<String, TypeSerializerSnapshot<?>> fields = new TreeMap<>();
        Object entries = Reflect.getNestedField(snapshot, "snapshotData", "fieldSerializerSnapshots");
        if (entries != null) {
            ((LinkedOptionalMap<?, ?>) entries).forEach((name, field, serializer) -> fields.put(name, (TypeSerializerSnapshot<?>) serializer));
        }
        return fields;
    }

    private static String formatType(TypeSerializerSnapshot<?> snapshot) throws IllegalAccessException {
        String name = snapshot.getClass().getSimpleName().replaceFirst("(Serializer)?(Config)?Snapshot$", "");
        for (String path : new String[] {"snapshotData.pojoClass", "snapshotData.typeClass", "enumClass", "runtimeType"}) {
            Object type = Reflect.getNestedField(snapshot, path.split("\\."));
            if (type instanceof Class) {
                return ((Class<?>) type).getName() + (name.equals("Pojo") ? "" : " (" + name + ")");
            }
        }
        StringJoiner nested = new StringJoiner(", ", "<", ">").setEmptyValue("");
        for (TypeSerializerSnapshot<?> part : listNested(snapshot)) {
            nested.add(formatType(part));
        }
        return name + nested;
    }
}
