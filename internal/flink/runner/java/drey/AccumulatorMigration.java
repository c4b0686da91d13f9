package drey;

import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.base.LongSerializer;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;
import org.apache.flink.runtime.state.ttl.TtlStateFactory;
import org.apache.flink.runtime.state.ttl.TtlValue;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.RowDataSerializer;
import org.apache.flink.table.types.logical.LogicalType;

/** Converts an aggregate's keyed state to another layout of its accumulators (plan.go has the fields). */
final class AccumulatorMigration {
    private static final String VALUE_SERIALIZER = StateMetaInfoSnapshot.CommonSerializerKeys.VALUE_SERIALIZER.toString();
    /** An accumulator's lists and maps are states of their own, named after its index. */
    private static final Pattern VIEW_STATE = Pattern.compile("(agg\\d+\\$|distinctAcc_\\d+)(.*)");

    final ClassLoader loader;
    private final JsonNode statePrefixes;
    private final RowDataSerializer rowSerializer;
    private final RowData.FieldGetter[] fieldGetters;

    AccumulatorMigration(JsonNode migration, AccumulatorLayout layout, ClassLoader loader) throws Exception {
        this.loader = loader;
        this.statePrefixes = migration.path("statePrefixes");
        LogicalType[] types = layout.getFieldTypes();
        this.rowSerializer = new RowDataSerializer(types);
        this.fieldGetters = new RowData.FieldGetter[types.length];
        RowData emptyRow = null;
        for (int i = 0; i < types.length; i++) {
            int oldIndex = migration.get("fields").get(i).asInt();
            if (oldIndex >= 0) {
                fieldGetters[i] = RowData.createFieldGetter(types[i].copy(true), oldIndex);
            } else {
                emptyRow = emptyRow == null ? layout.createEmptyRow(loader) : emptyRow;
                Object initialValue = RowData.createFieldGetter(types[i].copy(true), i).getFieldOrNull(emptyRow);
                fieldGetters[i] = oldRow -> initialValue;
            }
        }
    }

    static boolean holdsAccumulators(StateMetaInfoSnapshot state) {
        return state.getName().matches("accState|window-aggs");
    }

    /** Returns the state's new header, or null if it belongs to an accumulator that is removed. */
    StateMetaInfoSnapshot convertHeader(StateMetaInfoSnapshot state) {
        String name = state.getName();
        Matcher view = VIEW_STATE.matcher(name);
        if (view.matches()) {
            if (!statePrefixes.has(view.group(1))) {
                return null;
            }
            name = statePrefixes.get(view.group(1)).asText() + view.group(2);
        }
        Map<String, TypeSerializerSnapshot<?>> serializers = new HashMap<>(state.getSerializerSnapshotsImmutable());
        if (holdsAccumulators(state)) {
            boolean hasTtl = getValueSerializer(state) instanceof TtlStateFactory.TtlSerializer;
            TypeSerializer<?> serializer = hasTtl ? new TtlStateFactory.TtlSerializer<>(LongSerializer.INSTANCE, rowSerializer) : rowSerializer;
            serializers.put(VALUE_SERIALIZER, serializer.snapshotConfiguration());
        }
        return new StateMetaInfoSnapshot(name, state.getBackendStateType(), state.getOptionsImmutable(), serializers);
    }

    @SuppressWarnings("unchecked")
    static TypeSerializer<Object> getValueSerializer(StateMetaInfoSnapshot state) {
        return (TypeSerializer<Object>) state.getTypeSerializerSnapshot(VALUE_SERIALIZER).restoreSerializer();
    }

    Object convertValue(Object value) {
        if (value instanceof TtlValue) {
            TtlValue<?> ttlValue = (TtlValue<?>) value;
            return new TtlValue<>(convertValue(ttlValue.getUserValue()), ttlValue.getLastAccessTimestamp());
        }
        GenericRowData row = new GenericRowData(fieldGetters.length);
        for (int i = 0; i < fieldGetters.length; i++) {
            row.setField(i, fieldGetters[i].getFieldOrNull((RowData) value));
        }
        return row;
    }
}
