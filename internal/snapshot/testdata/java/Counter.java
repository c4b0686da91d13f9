import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** An unbounded job with keyed, list and coordinator state, and one operator with none. */
public class Counter implements MapFunction<Long, Long>, CheckpointedFunction {
    static final AtomicLong RECORDS = new AtomicLong();

    private transient ValueState<Long> count;
    private transient ListState<Long> latest;

    /** The setting "test.slow" puts the delay after the shuffle, so that records queue up in flight. */
    static JobGraph buildJobGraph(Configuration settings) throws Exception {
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(settings);
        env.setParallelism(2);
        boolean isSlow = settings.containsKey("test.slow");
        KeyedStream<Long, Long> keyed = env
                .fromSource(new NumberSequenceSource(0, Long.MAX_VALUE - 1), WatermarkStrategy.noWatermarks(), "numbers").uid("numbers")
                .map(n -> sleepIf(n, !isSlow)).returns(Types.LONG).name("source-delay").uid("source-delay")
                .keyBy(n -> n % 1000, Types.LONG);
        SingleOutputStreamOperator<Long> counted = settings.containsKey("test.async") ? countAsync(keyed) : keyed.map(new Counter());
        counted.name("count").uid("z\u00e4hler").map(n -> sleepIf(n, isSlow)).returns(Types.LONG).name("sink-delay").uid("sink-delay");
        JobGraph graph = env.getStreamGraph().getJobGraph();
        graph.setSavepointRestoreSettings(SavepointRestoreSettings.fromConfiguration(settings));
        return graph;
    }

    /** AsyncCounter compiles only against Flink 2. */
    @SuppressWarnings("unchecked")
    private static SingleOutputStreamOperator<Long> countAsync(KeyedStream<Long, Long> keyed) throws Exception {
        return (SingleOutputStreamOperator<Long>) Class.forName("AsyncCounter").getMethod("count", KeyedStream.class).invoke(null, keyed);
    }

    static void waitForRecords(Callable<Boolean> running) throws Exception {
        RECORDS.set(0);
        while (!running.call() || RECORDS.get() < 100) {
            Thread.sleep(20);
        }
    }

    private static long sleepIf(long n, boolean isEnabled) throws InterruptedException {
        if (isEnabled) {
            Thread.sleep(1);
        }
        return n;
    }

    @Override
    public void initializeState(FunctionInitializationContext context) throws Exception {
        count = context.getKeyedStateStore().getState(new ValueStateDescriptor<>("count", Types.LONG));
        latest = context.getOperatorStateStore().getListState(new ListStateDescriptor<>("latest", Types.LONG));
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) throws Exception {
        latest.update(Collections.singletonList(context.getCheckpointId()));
    }

    @Override
    public Long map(Long n) throws Exception {
        count.update(count.value() == null ? 1 : count.value() + 1);
        RECORDS.incrementAndGet();
        return n;
    }
}
