import java.io.File;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;

/**
 * Counts 0, 1, 2... by key into an exactly-once sink, as lines of "number count". The output reveals gaps, duplicates and
 * lost keyed state. Arguments are NAME=VALUE:
 *
 * <pre>
 * out=DIR        the output directory
 * limit=N        finish after N numbers
 * uid=NAME       the counting operator's uid
 * recordLog=FILE append "tag microseconds taskStartMilliseconds" for every processed number; tag=TEXT identifies the release
 * stateMB=MB     add 1 MB of random keyed state for each of the first MB numbers
 * verifyState=true  a task's first MB later numbers each read 1 MB of that state, and get count -1 if it differs; 8 must divide MB
 * log=TEXT       each task logs "logged TEXT" and prints "printed TEXT" at its start
 * kryo=true      keep the count in a type that Kryo serializes
 * set=KEY=VALUE  set a configuration key in the job's code
 * echo=FILE      main() writes its arguments, the content of any that is a file, and $COUNTER_ENV
 * needs=CLASS    main() and the tasks load this class
 * fail=main|exit|task    throw in main(), call System.exit, or throw in every task before its first checkpoint
 * fail=task-exit call System.exit in every task
 * failAfter=MS   throw this long after each start of a task; blockSnapshots=true blocks snapshots until then
 * hold=FILE      main() waits while FILE exists; with holdAfter=FILE it does so after the job has ended
 * failRecords=FILE  tasks throw while FILE exists
 * slow=FILE      snapshots wait while FILE exists
 * failSnapshot=FILE one snapshot deletes FILE and fails
 *                slow and failSnapshot affect only savepoints if their FILE contains "savepoints"
 * slowSubtask=FILE  one subtask renames FILE to FILE.waiting, and its snapshot waits while that exists
 * </pre>
 */
public final class Counter {
    private static final int KEYS = 8;

    public static void main(String[] args) throws Exception {
        HashMap<String, String> options = new HashMap<>();
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            options.put(pair[0], pair.length == 2 ? pair[1] : "");
        }
        if (options.containsKey("echo")) {
            echoInputs(args, options.get("echo"));
        }
        if ("main".equals(options.get("fail"))) {
            throw new RuntimeException("cannot set up", new IllegalStateException("no route to " + options.get("tag")));
        }
        if ("exit".equals(options.get("fail"))) {
            System.exit(7);
        }
        loadRequiredClass(options);
        waitWhileExists(options.get("hold"));

        Configuration configuration = new Configuration();
        if (options.containsKey("set")) {
            String[] pair = options.get("set").split("=", 2);
            configuration.setString(pair[0], pair[1]);
        }
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment(configuration);
        env.setBufferTimeout(5);
        long limit = Long.parseLong(options.getOrDefault("limit", "1000000000"));
        env.fromSource(new NumberSequenceSource(0, limit - 1), WatermarkStrategy.noWatermarks(), "numbers")
                .uid("numbers").setParallelism(1)
                .map(n -> {
                    Thread.sleep(5);
                    return n;
                }).returns(Types.LONG).uid("pace").setParallelism(1)
                .keyBy(n -> n % KEYS, Types.LONG)
                .map(new Count(options)).uid(options.getOrDefault("uid", "count")).name("count")
                .sinkTo(FileSink.forRowFormat(new Path(options.get("out")), new SimpleStringEncoder<String>())
                        .withBucketAssigner(new BasePathBucketAssigner<>())
                        .withRollingPolicy(OnCheckpointRollingPolicy.build())
                        .build())
                .uid("out");
        env.execute("counter");
        waitWhileExists(options.get("holdAfter"));
    }

    private static void echoInputs(String[] args, String file) throws Exception {
        List<String> lines = new ArrayList<>();
        for (String arg : args) {
            lines.add("arg " + arg);
            File named = new File(arg.substring(arg.indexOf('=') + 1));
            if (named.isFile() && !arg.startsWith("echo=") && !arg.startsWith("recordLog=")) {
                lines.add("content " + new String(Files.readAllBytes(named.toPath()), StandardCharsets.UTF_8).trim());
            }
        }
        lines.add("env " + System.getenv("COUNTER_ENV"));
        Files.write(Paths.get(file), lines);
    }

    private static void loadRequiredClass(Map<String, String> options) throws ClassNotFoundException {
        if (options.containsKey("needs")) {
            Class.forName(options.get("needs"));
        }
    }

    /** Flink does not pass the snapshot type to a function, so this reads it from the target directory. */
    private static boolean isSavepoint(FunctionSnapshotContext context) throws ReflectiveOperationException {
        java.lang.reflect.Field location = context.getClass().getDeclaredField("streamFactory");
        location.setAccessible(true);
        return location.get(context).toString().contains("/savepoint-");
    }

    private static void waitWhileExists(String file) throws InterruptedException {
        while (file != null && new File(file).exists()) {
            Thread.sleep(20);
        }
    }

    private static final class Count extends RichMapFunction<Long, String> implements CheckpointedFunction {
        private final HashMap<String, String> options;
        private transient ValueState<Long> count;
        private transient ValueState<AtomicLong> kryoCount;
        private transient MapState<Long, byte[]> padding;
        private transient OutputStream recordLog;
        private transient long startedAt;
        private transient long failAt;
        private transient long verifiedCount;

        Count(HashMap<String, String> options) {
            this.options = options;
        }

        @Override
        public void initializeState(FunctionInitializationContext context) throws Exception {
            if ("task".equals(options.get("fail"))) {
                throw new IllegalStateException("the task cannot start");
            }
            if ("task-exit".equals(options.get("fail"))) {
                System.exit(8);
            }
            if (options.containsKey("log")) {
                org.slf4j.LoggerFactory.getLogger(Counter.class).info("logged {}", options.get("log"));
                System.out.println("printed " + options.get("log"));
            }
            loadRequiredClass(options);
            count = context.getKeyedStateStore().getState(new ValueStateDescriptor<>("count", Types.LONG));
            if (options.containsKey("kryo")) {
                kryoCount = context.getKeyedStateStore().getState(new ValueStateDescriptor<>("kryo", Types.GENERIC(AtomicLong.class)));
            }
            padding = context.getKeyedStateStore().getMapState(new MapStateDescriptor<>("padding", Long.class, byte[].class));
            recordLog = options.containsKey("recordLog") ? new FileOutputStream(options.get("recordLog"), true) : null;
            startedAt = System.currentTimeMillis();
            failAt = startedAt + Long.parseLong(options.getOrDefault("failAfter", "100000000000"));
        }

        @Override
        public void snapshotState(FunctionSnapshotContext context) throws Exception {
            File trigger = new File(options.getOrDefault("slow", options.getOrDefault("failSnapshot", "")));
            if (trigger.isFile() && trigger.length() > 0 && !isSavepoint(context)) {
                return;
            }
            waitWhileExists(options.get("slow"));
            String slowSubtask = options.get("slowSubtask");
            if (slowSubtask != null && new File(slowSubtask).renameTo(new File(slowSubtask + ".waiting"))) {
                waitWhileExists(slowSubtask + ".waiting");
            }
            if (options.containsKey("failSnapshot") && new File(options.get("failSnapshot")).delete()) {
                throw new java.io.IOException("no space left");
            }
            if (options.containsKey("blockSnapshots")) {
                Thread.sleep(Math.max(0, failAt - System.currentTimeMillis()));
                throw new IllegalStateException("failAfter has elapsed");
            }
        }

        @Override
        public String map(Long n) throws Exception {
            if (System.currentTimeMillis() > failAt) {
                throw new IllegalStateException("failAfter has elapsed");
            }
            if (options.containsKey("failRecords") && new File(options.get("failRecords")).exists()) {
                throw new IllegalStateException("injected record failure");
            }
            long stateMegabytes = Long.parseLong(options.getOrDefault("stateMB", "0"));
            if (n < stateMegabytes) {
                for (Map.Entry<Long, byte[]> block : createPadding(n).entrySet()) {
                    padding.put(block.getKey(), block.getValue());
                }
            } else if (options.containsKey("verifyState") && verifiedCount++ < stateMegabytes && !hasPadding(n % stateMegabytes)) {
                return n + " -1";
            }
            if (recordLog != null) {
                java.time.Instant now = java.time.Instant.now();
                long micros = now.getEpochSecond() * 1_000_000 + now.getNano() / 1000;
                recordLog.write((options.getOrDefault("tag", "-") + " " + micros + " " + startedAt + "\n").getBytes(StandardCharsets.UTF_8));
            }
            long newCount = count.value() == null ? 1 : count.value() + 1;
            if (kryoCount != null) {
                newCount = kryoCount.value() == null ? 1 : kryoCount.value().get() + 1;
                kryoCount.update(new AtomicLong(newCount));
            }
            count.update(newCount);
            return n + " " + newCount;
        }

        private static Map<Long, byte[]> createPadding(long n) {
            Map<Long, byte[]> blocks = new HashMap<>();
            Random random = new Random(n);
            for (long i = 0; i < 1024; i++) {
                byte[] block = new byte[1024];
                random.nextBytes(block);
                blocks.put(n * 1024 + i, block);
            }
            return blocks;
        }

        private boolean hasPadding(long n) throws Exception {
            for (Map.Entry<Long, byte[]> block : createPadding(n).entrySet()) {
                if (!Arrays.equals(padding.get(block.getKey()), block.getValue())) {
                    return false;
                }
            }
            return true;
        }

        @Override
        public void close() throws Exception {
            if (recordLog != null) {
                recordLog.close();
            }
        }
    }
}
