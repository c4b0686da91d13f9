package drey;

import java.lang.reflect.Field;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Collections;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import org.apache.flink.api.common.functions.RuntimeContext;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamNode;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.dataview.StateDataViewStore;
import org.apache.flink.table.runtime.generated.GeneratedClass;
import org.apache.flink.table.runtime.types.LogicalTypeDataTypeConverter;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.LogicalType;

/** The row in which an aggregate keeps its accumulators, as the planner derives it. */
final class AccumulatorLayout {
    private final Object infoList;
    private final StreamNode operator;

    private AccumulatorLayout(Object infoList, StreamNode operator) {
        this.infoList = infoList;
        this.operator = operator;
    }

    /** Returns null for any node but a group or window aggregate that is part of the job. */
    static AccumulatorLayout of(Object execNode, Object planner, StreamNode operator) throws ReflectiveOperationException {
        String kind = execNode.getClass().getSimpleName();
        boolean isAggregate = kind.matches("StreamExec(Global)?(Group|Window|GroupWindow)Aggregate");
        if (!isAggregate || operator == null || Reflect.getField(execNode, "indexOfCountStar") != null) {
            return null;
        }
        Object inputType = Reflect.getField(execNode, "localAggInputRowType");
        if (inputType == null) {
            inputType = Reflect.callMethod(((List<?>) Reflect.callMethod(execNode, "getInputEdges")).get(0), "getOutputType");
        }
        Object[] calls = (Object[]) Reflect.getField(execNode, "aggCalls");
        boolean needsRetraction = Boolean.TRUE.equals(Reflect.getField(execNode, "needRetraction"));
        Class<?> aggregateUtil = RecordingPlanner.loadPlannerClass(planner, "plan.utils.AggregateUtil");
        Object types = Reflect.callMethod(planner, "getTypeFactory");
        Object callSeq = RecordingPlanner.toScalaSeq(planner, Arrays.asList(calls));

        Object windowing = Reflect.getField(execNode, "windowing");
        if (windowing != null) {
            Object window = Reflect.callMethod(windowing, "getWindow");
            String methodName = "deriveStreamWindowAggregateInfoList";
            // Flink 1.18 has no parameter for retractions.
            Object infoList = Reflect.callStatic(aggregateUtil, methodName, types, inputType, callSeq, needsRetraction, window, true);
            return new AccumulatorLayout(infoList != null ? infoList : Reflect.callStatic(aggregateUtil, methodName, types, inputType, callSeq, window, true), operator);
        }
        boolean[] callRetracts = (boolean[]) Reflect.getField(execNode, "aggCallNeedRetractions");
        if (callRetracts == null) {
            callRetracts = new boolean[calls.length];
            Arrays.fill(callRetracts, needsRetraction);
        }
        return new AccumulatorLayout(Reflect.callStatic(aggregateUtil, "transformToStreamAggregateInfoList",
                types, inputType, callSeq, callRetracts, needsRetraction, true, true), operator);
    }

    /** Lists the accumulators in the order of their fields: one for each call, then one for each DISTINCT argument. */
    ArrayNode describeAccumulators(PlanValues values) throws ReflectiveOperationException {
        ArrayNode accumulators = LaunchRequest.JSON.createArrayNode();
        for (Object call : (Object[]) Reflect.callMethod(infoList, "aggInfos")) {
            ArrayNode types = accumulators.addObject().put("statePrefix", "agg" + Reflect.callMethod(call, "aggIndex") + "$").putArray("types");
            for (DataType type : (DataType[]) Reflect.callMethod(call, "externalAccTypes")) {
                types.add(values.formatType(toLogicalType(type)));
            }
        }
        Object[] distinctInfos = (Object[]) Reflect.callMethod(infoList, "distinctInfos");
        for (int i = 0; i < distinctInfos.length; i++) {
            ObjectNode accumulator = accumulators.addObject().put("statePrefix", "distinctAcc_" + i);
            accumulator.putArray("types").add(values.formatType(toLogicalType((DataType) Reflect.callMethod(distinctInfos[i], "keyType"))));
            ArrayNode calls = accumulator.putArray("distinctCalls");
            Object indexes = Reflect.callMethod(distinctInfos[i], "aggIndexes");
            for (int j = 0; j < (Integer) Reflect.callMethod(indexes, "length"); j++) {
                calls.add(((Integer) ((Object[]) Reflect.callMethod(indexes, "array"))[j]).intValue());
            }
        }
        return accumulators;
    }

    LogicalType[] getFieldTypes() throws ReflectiveOperationException {
        return Arrays.stream((DataType[]) Reflect.callMethod(infoList, "getAccTypes")).map(AccumulatorLayout::toLogicalType).toArray(LogicalType[]::new);
    }

    private static LogicalType toLogicalType(DataType type) {
        return LogicalTypeDataTypeConverter.fromDataTypeToLogicalType(type);
    }

    /** Returns the initial accumulators, which the operator's generated code creates. */
    RowData createEmptyRow(ClassLoader loader) throws ReflectiveOperationException {
        Object context = createStub(RuntimeContext.class, "getUserCodeClassLoader", loader);
        Object handler = findGeneratedHandler().newInstance(loader);
        Reflect.callMethod(handler, "open", createStub(StateDataViewStore.class, "getRuntimeContext", context));
        return (RowData) Reflect.callMethod(handler, "createAccumulators");
    }

    private static Object createStub(Class<?> type, String methodName, Object result) {
        return Reflect.createProxy(type, (self, method, args) -> method.getName().equals(methodName) ? result : null);
    }

    private GeneratedClass<?> findGeneratedHandler() throws IllegalAccessException {
        Set<Object> visited = Collections.newSetFromMap(new IdentityHashMap<>());
        Deque<Object> pending = new ArrayDeque<>(Collections.singleton(operator.getOperatorFactory()));
        while (true) {
            Object part = pending.remove();
            if (part instanceof GeneratedClass && ((GeneratedClass<?>) part).getClassName().matches("(?!Local).*AggsHandler.*")) {
                return (GeneratedClass<?>) part;
            }
            for (Field field : Reflect.listFlinkFields(part)) {
                Object value = field.get(part);
                if (value != null && visited.add(value)) {
                    pending.add(value);
                }
            }
        }
    }
}
