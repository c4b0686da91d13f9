import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SourceSplit;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;

/**
 * A job of three vertices without uids: "input", the keyed "count", and "write". Its operators sleep, so their throughput
 * grows with their parallelism on any number of cores. Its input is the numbers 0, 1, 2..., and its output is lines of
 * "number key count milliseconds". Arguments are NAME=VALUE:
 *
 * <pre>
 * load=FILE      lines of "epochMilliseconds recordsPerSecond sinkLimit", each valid until the next; reread while the job runs.
 *                All subtasks of "write" in one TaskManager share sinkLimit records a second; 0 is unlimited
 * kafka=ADDRESS  read the numbers from the topic "numbers", and ignore recordsPerSecond; needs the Kafka connector
 * partitions=N   the number of source splits without Kafka (12); number n is in split n % N
 * idle=true      add a split without records, which holds the watermark back
 * cost=MS        the time that "count" takes for a record (10); sinkCost=MS is the same for "write" (0)
 * keys=N         the number of keys (1000); hot=PERCENT of the records have key 0 (0)
 * padding=BYTES  the size of a record (8192). At these low rates, the network buffers would hold minutes of small records
 * parseParallelism=N  the program sets the parallelism of "parse", which is otherwise chained to "input"
 * out=DIR        the directory of an exactly-once sink
 * recordLog=FILE a sink without transactions, which shows every replayed record
 * </pre>
 */
public final class Workload {
    public static void main(String[] args) throws Exception {
        HashMap<String, String> options = new HashMap<>();
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            options.put(pair[0], pair[1]);
        }
        int keyCount = getInt(options, "keys", 1000);
        int hotPercent = getInt(options, "hot", 0);
        int paddingSize = getInt(options, "padding", 8192);

        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        SingleOutputStreamOperator<Tuple2<String, byte[]>> parsed = env.fromSource(createSource(options), WatermarkStrategy.forMonotonousTimestamps(), "input", Types.STRING)
                .map(text -> {
                    long number = Long.parseLong(text);
                    long key = number * 37 % 100 < hotPercent ? 0 : number % keyCount;
                    return Tuple2.of(number + " " + key, new byte[paddingSize]);
                }).returns(Types.TUPLE(Types.STRING, Types.PRIMITIVE_ARRAY(Types.BYTE))).name("parse");
        if (options.containsKey("parseParallelism")) {
            parsed.setParallelism(getInt(options, "parseParallelism", 0));
        }
        DataStream<String> lines = parsed
                .keyBy(record -> record.f0.substring(record.f0.indexOf(' ') + 1), Types.STRING)
                .map(new Count(getInt(options, "cost", 10))).name("count")
                .rebalance()
                .map(new Write(options)).name("write");
        if (options.containsKey("out")) {
            lines.sinkTo(FileSink.forRowFormat(new Path(options.get("out")), new SimpleStringEncoder<String>())
                    .withBucketAssigner(new BasePathBucketAssigner<>())
                    .withRollingPolicy(OnCheckpointRollingPolicy.build())
                    .build()).name("out");
        }
        env.execute("workload");
    }

    private static int getInt(HashMap<String, String> options, String name, int defaultValue) {
        return options.containsKey(name) ? Integer.parseInt(options.get(name)) : defaultValue;
    }

    /** Uses reflection for Kafka, so that the job compiles without the connector. */
    @SuppressWarnings("unchecked")
    private static Source<String, ?, ?> createSource(HashMap<String, String> options) throws ReflectiveOperationException {
        if (!options.containsKey("kafka")) {
            return new ClockSource(options.get("load"), getInt(options, "partitions", 12), options.containsKey("idle"));
        }
        Object builder = Class.forName("org.apache.flink.connector.kafka.source.KafkaSource").getMethod("builder").invoke(null);
        Class<?> type = builder.getClass();
        type.getMethod("setBootstrapServers", String.class).invoke(builder, options.get("kafka"));
        type.getMethod("setTopics", List.class).invoke(builder, List.of("numbers"));
        type.getMethod("setValueOnlyDeserializer", DeserializationSchema.class).invoke(builder, new SimpleStringSchema());
        // pendingRecords excludes polled records, and the default of 500 is several seconds of work.
        type.getMethod("setProperty", String.class, String.class).invoke(builder, "max.poll.records", "20");
        return (Source<String, ?, ?>) type.getMethod("build").invoke(builder);
    }

    private static final class Count extends RichMapFunction<Tuple2<String, byte[]>, Tuple2<String, byte[]>> implements CheckpointedFunction {
        private final int costMillis;
        private transient ValueState<Long> count;

        Count(int costMillis) {
            this.costMillis = costMillis;
        }

        @Override
        public void initializeState(FunctionInitializationContext context) {
            count = context.getKeyedStateStore().getState(new ValueStateDescriptor<>("count", Types.LONG));
        }

        @Override
        public void snapshotState(FunctionSnapshotContext context) {}

        @Override
        public Tuple2<String, byte[]> map(Tuple2<String, byte[]> record) throws Exception {
            Thread.sleep(costMillis);
            count.update(count.value() == null ? 1 : count.value() + 1);
            return Tuple2.of(record.f0 + " " + count.value(), record.f1);
        }
    }

    private static final class Write extends RichMapFunction<Tuple2<String, byte[]>, String> implements CheckpointedFunction {
        /** The System.nanoTime() at which the simulated external system completes its last accepted request. */
        private static final AtomicLong COMPLETION_NANOS = new AtomicLong(System.nanoTime());

        private final HashMap<String, String> options;
        private transient Load load;
        private transient OutputStream recordLog;

        Write(HashMap<String, String> options) {
            this.options = options;
        }

        @Override
        public void initializeState(FunctionInitializationContext context) throws IOException {
            load = new Load(options.get("load"));
            recordLog = options.containsKey("recordLog") ? new FileOutputStream(options.get("recordLog"), true) : OutputStream.nullOutputStream();
        }

        @Override
        public void snapshotState(FunctionSnapshotContext context) {}

        @Override
        public String map(Tuple2<String, byte[]> record) throws Exception {
            TimeUnit.MILLISECONDS.sleep(getInt(options, "sinkCost", 0));
            long sinkLimit = load.getSinkLimit();
            if (sinkLimit > 0) {
                long now = System.nanoTime();
                long completion = COMPLETION_NANOS.updateAndGet(previous -> Math.max(previous, now) + 1_000_000_000 / sinkLimit);
                TimeUnit.NANOSECONDS.sleep(completion - now);
            }
            String line = record.f0 + " " + System.currentTimeMillis();
            recordLog.write((line + "\n").getBytes(StandardCharsets.UTF_8));
            return line;
        }

        @Override
        public void close() throws IOException {
            if (recordLog != null) {
                recordLog.close();
            }
        }
    }

    /** The content of the load file, at most 500 ms old. */
    private static final class Load {
        private final String file;
        private List<long[]> steps;
        private long readAtMillis;

        Load(String file) {
            this.file = file;
        }

        private synchronized List<long[]> getSteps() {
            if (System.currentTimeMillis() - readAtMillis > 500) {
                readAtMillis = System.currentTimeMillis();
                try {
                    steps = Files.readAllLines(Paths.get(file)).stream()
                            .map(line -> Arrays.stream(line.split(" ")).mapToLong(Long::parseLong).toArray()).collect(Collectors.toList());
                } catch (IOException e) {
                    throw new UncheckedIOException(e);
                }
            }
            return steps;
        }

        long getSinkLimit() {
            long now = System.currentTimeMillis();
            long limit = 0;
            for (long[] step : getSteps()) {
                limit = step[0] <= now ? step[2] : limit;
            }
            return limit;
        }

        long countArrivals(long untilMillis) {
            List<long[]> current = getSteps();
            long thousandths = 0;
            for (int i = 0; i < current.size() && current.get(i)[0] < untilMillis; i++) {
                long endMillis = i + 1 < current.size() ? Math.min(untilMillis, current.get(i + 1)[0]) : untilMillis;
                thousandths += (endMillis - current.get(i)[0]) * current.get(i)[1];
            }
            return thousandths / 1000;
        }

        /** The inverse of countArrivals, for a number that has arrived. */
        long getArrivalMillis(long number) {
            List<long[]> current = getSteps();
            long thousandths = (number + 1) * 1000;
            for (int i = 0; ; i++) {
                long[] step = current.get(i);
                long stepThousandths = i + 1 < current.size() ? (current.get(i + 1)[0] - step[0]) * step[1] : Long.MAX_VALUE;
                if (thousandths <= stepThousandths) {
                    return step[0] + thousandths / step[1];
                }
                thousandths -= stepThousandths;
            }
        }
    }

    private static final class Partition implements SourceSplit {
        final int index;
        volatile long nextNumber;

        Partition(int index, long nextNumber) {
            this.index = index;
            this.nextNumber = nextNumber;
        }

        @Override
        public String splitId() {
            return String.valueOf(index);
        }
    }

    /** Behaves like a topic that a producer fills at the rates of the load file, whether or not the job runs. */
    private static final class ClockSource implements Source<String, Partition, List<Partition>> {
        private final String loadFile;
        private final int partitionCount;
        private final boolean hasIdlePartition;

        ClockSource(String loadFile, int partitionCount, boolean hasIdlePartition) {
            this.loadFile = loadFile;
            this.partitionCount = partitionCount;
            this.hasIdlePartition = hasIdlePartition;
        }

        @Override
        public Boundedness getBoundedness() {
            return Boundedness.CONTINUOUS_UNBOUNDED;
        }

        @Override
        public SourceReader<String, Partition> createReader(SourceReaderContext context) {
            return new ClockReader(context, new Load(loadFile), partitionCount);
        }

        @Override
        public SplitEnumerator<Partition, List<Partition>> createEnumerator(SplitEnumeratorContext<Partition> context) {
            List<Partition> partitions = new ArrayList<>();
            for (int index = 0; index < partitionCount; index++) {
                partitions.add(new Partition(index, index));
            }
            if (hasIdlePartition) {
                partitions.add(new Partition(partitionCount, Long.MAX_VALUE));
            }
            return new Enumerator(context, partitions);
        }

        @Override
        public SplitEnumerator<Partition, List<Partition>> restoreEnumerator(SplitEnumeratorContext<Partition> context, List<Partition> unassigned) {
            return new Enumerator(context, unassigned);
        }

        @Override
        public SimpleVersionedSerializer<Partition> getSplitSerializer() {
            return new SimpleVersionedSerializer<>() {
                @Override
                public int getVersion() {
                    return 1;
                }

                @Override
                public byte[] serialize(Partition partition) {
                    return new PartitionListSerializer().serialize(List.of(partition));
                }

                @Override
                public Partition deserialize(int version, byte[] bytes) {
                    return new PartitionListSerializer().deserialize(version, bytes).get(0);
                }
            };
        }

        @Override
        public SimpleVersionedSerializer<List<Partition>> getEnumeratorCheckpointSerializer() {
            return new PartitionListSerializer();
        }
    }

    private static final class PartitionListSerializer implements SimpleVersionedSerializer<List<Partition>> {
        @Override
        public int getVersion() {
            return 1;
        }

        @Override
        public byte[] serialize(List<Partition> partitions) {
            ByteBuffer buffer = ByteBuffer.allocate(partitions.size() * (Integer.BYTES + Long.BYTES));
            partitions.forEach(partition -> buffer.putInt(partition.index).putLong(partition.nextNumber));
            return buffer.array();
        }

        @Override
        public List<Partition> deserialize(int version, byte[] bytes) {
            List<Partition> partitions = new ArrayList<>();
            for (ByteBuffer buffer = ByteBuffer.wrap(bytes); buffer.hasRemaining(); ) {
                partitions.add(new Partition(buffer.getInt(), buffer.getLong()));
            }
            return partitions;
        }
    }

    private static final class Enumerator implements SplitEnumerator<Partition, List<Partition>> {
        private final SplitEnumeratorContext<Partition> context;
        private final List<Partition> unassigned;

        Enumerator(SplitEnumeratorContext<Partition> context, List<Partition> unassigned) {
            this.context = context;
            this.unassigned = unassigned;
        }

        @Override
        public void addReader(int subtask) {
            for (Partition partition : List.copyOf(unassigned)) {
                if (partition.index % context.currentParallelism() == subtask) {
                    context.assignSplit(partition, subtask);
                    unassigned.remove(partition);
                }
            }
        }

        @Override
        public void addSplitsBack(List<Partition> partitions, int subtask) {
            unassigned.addAll(partitions);
        }

        @Override
        public List<Partition> snapshotState(long checkpointId) {
            return List.copyOf(unassigned);
        }

        @Override
        public void start() {}

        @Override
        public void handleSplitRequest(int subtask, String host) {}

        @Override
        public void close() {}
    }

    private static final class ClockReader implements SourceReader<String, Partition> {
        private final SourceReaderContext context;
        private final Load load;
        private final int partitionCount;
        private final List<Partition> partitions = new CopyOnWriteArrayList<>();

        ClockReader(SourceReaderContext context, Load load, int partitionCount) {
            this.context = context;
            this.load = load;
            this.partitionCount = partitionCount;
        }

        @Override
        public void start() {
            context.metricGroup().setPendingRecordsGauge(() -> {
                long arrivalCount = load.countArrivals(System.currentTimeMillis());
                return partitions.stream().mapToLong(partition -> Math.max(0, (arrivalCount - partition.nextNumber + partitionCount - 1) / partitionCount)).sum();
            });
        }

        @Override
        public void addSplits(List<Partition> added) {
            partitions.addAll(added);
            for (Partition partition : added) {
                // Autoscalers count a source's partitions by the Kafka connector's metric names.
                context.metricGroup().addGroup("KafkaSourceReader").addGroup("topic", "numbers").addGroup("partition", partition.splitId())
                        .gauge("currentOffset", () -> partition.index < partitionCount ? partition.nextNumber / partitionCount - 1 : -1);
            }
        }

        @Override
        public InputStatus pollNext(ReaderOutput<String> output) {
            Partition oldest = null;
            for (Partition partition : partitions) {
                output.createOutputForSplit(partition.splitId()); // A split holds the watermark only once it has an output.
                oldest = oldest == null || partition.nextNumber < oldest.nextNumber ? partition : oldest;
            }
            if (oldest == null || oldest.nextNumber >= load.countArrivals(System.currentTimeMillis())) {
                return InputStatus.NOTHING_AVAILABLE;
            }
            long number = oldest.nextNumber;
            oldest.nextNumber = number + partitionCount;
            context.metricGroup().getIOMetricGroup().getNumRecordsInCounter().inc();
            output.createOutputForSplit(oldest.splitId()).collect(String.valueOf(number), load.getArrivalMillis(number));
            return InputStatus.MORE_AVAILABLE;
        }

        @Override
        public CompletableFuture<Void> isAvailable() {
            return new CompletableFuture<Void>().completeOnTimeout(null, 100, TimeUnit.MILLISECONDS);
        }

        @Override
        public List<Partition> snapshotState(long checkpointId) {
            return partitions.stream().map(partition -> new Partition(partition.index, partition.nextNumber)).collect(Collectors.toList());
        }

        @Override
        public void notifyNoMoreSplits() {}

        @Override
        public void close() {}
    }
}
