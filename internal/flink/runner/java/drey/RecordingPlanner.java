package drey;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import org.apache.flink.api.dag.Transformation;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.delegation.Planner;
import org.apache.flink.table.delegation.PlannerFactory;
import org.apache.flink.table.factories.FactoryUtil;

/** Creates Flink's own planner behind a proxy that passes each streaming plan to the PlanRecorder. */
public final class RecordingPlanner implements PlannerFactory {
    /** PyFlink calls this method of the planner's class by reflection. */
    public interface PlannerWithEnvironment extends Planner {
        StreamExecutionEnvironment getExecEnv();
    }

    @Override
    public Planner create(Context context) {
        PlanRecorder recorder = PlanRecorder.getCurrent();
        Planner planner = FactoryUtil.discoverFactory(recorder.getParent(), PlannerFactory.class, DEFAULT_IDENTIFIER).create(context);
        if (planner.getClass().getSimpleName().startsWith("Batch")) {
            return planner;
        }
        return Reflect.createProxy(PlannerWithEnvironment.class, (self, method, args) -> invokePlanner(recorder, planner, method, args));
    }

    private static Object invokePlanner(PlanRecorder recorder, Planner planner, Method method, Object[] args) throws ReflectiveOperationException {
        if (method.getDeclaringClass() == PlannerWithEnvironment.class) {
            return Reflect.callMethod(planner, method.getName());
        }
        boolean translatesOperations = method.getName().equals("translate") && !((List<?>) args[0]).isEmpty();
        if (!translatesOperations && !method.getName().equals("translatePlan")) {
            return method.invoke(planner, args);
        }
        PlanRecorder.Translation translation = new PlanRecorder.Translation();
        translation.planner = planner;
        translation.firstTransformationId = Transformation.getNewNodeId();
        Object transformations;
        if (translatesOperations) {
            Reflect.callMethod(planner, "beforeTranslation");
            translation.execGraph = createExecGraph(planner, (List<?>) args[0]);
            transformations = Reflect.callMethod(planner, "translateToPlan", translation.execGraph);
            Reflect.callMethod(planner, "afterTranslation");
        } else {
            translation.execGraph = Reflect.callMethod(args[0], "getExecNodeGraph");
            transformations = method.invoke(planner, args);
        }
        recorder.translations.add(translation);
        return transformations;
    }

    /** Planner.compilePlan would do this too, but it rejects DataStream inputs and assigns uids. */
    private static Object createExecGraph(Planner planner, List<?> operations) throws ReflectiveOperationException {
        List<Object> relations = new ArrayList<>();
        for (Object operation : operations) {
            relations.add(Reflect.callMethod(planner, "translateToRel", operation));
        }
        Object optimized = Reflect.callMethod(planner, "optimize", toScalaSeq(planner, relations));
        return Reflect.callMethod(planner, "translateToExecNodeGraph", optimized, false);
    }

    static Object toScalaSeq(Object planner, List<?> items) throws ReflectiveOperationException {
        return Reflect.callStatic(loadPlannerClass(planner, "utils.JavaScalaConversionUtil"), "toScala", items);
    }

    /** The planner's classes are hidden from every other class loader. */
    static Class<?> loadPlannerClass(Object planner, String name) throws ClassNotFoundException {
        return planner.getClass().getClassLoader().loadClass("org.apache.flink.table.planner." + name);
    }

    @Override
    public String factoryIdentifier() {
        return DEFAULT_IDENTIFIER;
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Collections.emptySet();
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Collections.emptySet();
    }
}
