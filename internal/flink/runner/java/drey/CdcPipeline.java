package drey;

import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;

/** The main class of a Flink CDC pipeline. Its argument is the text of the definition. Flink CDC comes from the job's libs. */
public final class CdcPipeline {
    private static final String PACKAGE = "org.apache.flink.cdc.";

    private CdcPipeline() {}

    public static void main(String[] args) throws Exception {
        StreamExecutionEnvironment environment = StreamExecutionEnvironment.getExecutionEnvironment();
        Object parser = loadClass("cli.parser.YamlPipelineDefinitionParser").getConstructor().newInstance();
        // The operators store the parallelism that they are built with, so it is the run's even if the definition has its own.
        Object options = Reflect.callStatic(loadClass("common.configuration.Configuration"), "fromMap",
                Collections.singletonMap("parallelism", String.valueOf(environment.getParallelism())));
        Object definition = Reflect.callMethod(parser, "parse", args[0], options);
        if (definition == null) {
            throw new IllegalStateException("drey needs Flink CDC 3.2 or later; name such a version under libs: in the job file");
        }
        Reflect.callMethod(Reflect.callMethod(definition, "getConfig"), "addAll", options);

        Class<?> composerClass = loadClass("composer.flink.FlinkPipelineComposer");
        Object composer = Reflect.callStatic(composerClass, "ofApplicationCluster", environment);
        if (composer == null) {
            composer = Reflect.callStatic(composerClass, "ofMiniCluster"); // Despite its name, it uses the context's environment.
        }
        Reflect.callMethod(Reflect.callMethod(composer, "compose", definition), "execute");
    }

    private static Class<?> loadClass(String name) {
        try {
            return Thread.currentThread().getContextClassLoader().loadClass(PACKAGE + name);
        } catch (ClassNotFoundException e) {
            throw new IllegalStateException("the job has no Flink CDC; add flink-cdc-dist's jar or mvn:org.apache.flink:flink-cdc-cli:VERSION, "
                    + "and the pipeline's connectors, under libs: in the job file");
        }
    }

    /**
     * Names each operator that has no uid by its role. Flink's own ids change with the parallelism and with a first transform.
     * Stored snapshots depend on these names: they must never change.
     */
    static void assignUids(StreamGraph graph) {
        Map<Integer, String> flinkIds = OperatorIds.computeIds(graph);
        Map<String, Integer> uidCounts = new HashMap<>();
        graph.getStreamNodes().stream().filter(node -> node.getTransformationUID() == null).sorted(Comparator.comparingInt(StreamNode::getId)).forEachOrdered(node -> {
            // The names of the source and the sink end with text from the definition.
            String uid = "cdc-" + node.getOperatorName().replaceFirst("(?s)^(Source|Sink( Writer| Committer)?): .*", "$1").replaceAll("\\W+", "-");
            int occurrence = uidCounts.merge(uid, 1, Integer::sum);
            graph.setTransformationUID(node.getId(), occurrence == 1 ? uid : uid + "-" + occurrence);
            // With Flink's id as an alias, the job also restores a savepoint that was made without drey.
            node.setUserHash(flinkIds.get(node.getId()));
        });
    }
}
