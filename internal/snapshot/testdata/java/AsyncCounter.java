import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.v2.ValueState;
import org.apache.flink.api.common.state.v2.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.util.Collector;

/** Only the asynchronous state API makes ForSt keep its live database in the checkpoint directory. */
public class AsyncCounter extends RichFlatMapFunction<Long, Long> {
    private transient ValueState<Long> count;

    public static SingleOutputStreamOperator<Long> count(KeyedStream<Long, Long> keyed) {
        return keyed.enableAsyncState().flatMap(new AsyncCounter());
    }

    @Override
    public void open(OpenContext context) {
        count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
    }

    @Override
    public void flatMap(Long n, Collector<Long> out) {
        count.asyncUpdate(n);
        Counter.RECORDS.incrementAndGet();
    }
}
