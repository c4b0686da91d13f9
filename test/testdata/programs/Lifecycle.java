import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.IntConsumer;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/** What a main() may do around execute(). The arguments are a scenario and a directory for marker files. */
public class Lifecycle {
    public static void main(String[] args) throws Exception {
        Path marker = Path.of(args[1], args[0]);
        switch (args[0]) {
            case "exit-after-execute":
                createJob(Long.MAX_VALUE).execute();
                Files.writeString(marker, "ended");
                System.exit(0);
                break;
            case "halt-after-execute-async":
                createJob(Long.MAX_VALUE).executeAsync();
                try {
                    Runtime.getRuntime().halt(0);
                } catch (Throwable caught) {
                    System.exit(1);
                }
                break;
            case "job-client":
                JobClient client = createJob(Long.MAX_VALUE).executeAsync();
                while (!client.getJobStatus().get().name().equals("RUNNING")) {
                    Thread.sleep(20);
                }
                Files.writeString(marker, client.getJobID().toString());
                break;
            case "alternative-branches":
                if (args.length == 2) {
                    runJob();
                }
                if (args.length == 3) {
                    runJob();
                }
                break;
            case "loop":
                for (int i = 0; i < args.length; i++) {
                    createJob(1).execute();
                    Files.writeString(marker, "finished " + i);
                }
                break;
            case "exit-before-execute":
                System.exit(7);
                break;
            case "method-reference":
                IntConsumer halt = Runtime.getRuntime()::halt;
                halt.accept(8);
                break;
            case "exit-after-execute-async":
                createJob(Long.MAX_VALUE).executeAsync();
                Runtime.getRuntime().exit(9);
                break;
            case "two-blocking-jobs":
                runJob();
                runJob();
                break;
            case "two-inserts":
                TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
                tables.executeSql("CREATE TABLE events (id BIGINT) WITH ('connector' = 'datagen')");
                tables.executeSql("CREATE TABLE sink (id BIGINT) WITH ('connector' = 'blackhole')");
                for (String column : new String[] {"id", "-id"}) {
                    tables.executeSql("INSERT INTO sink SELECT " + column + " FROM events");
                }
                break;
            case "changelog":
                createJob(Long.MAX_VALUE).enableChangelogStateBackend(true).execute();
                break;
            default:
                throw new IllegalArgumentException(args[0]);
        }
    }

    private static void runJob() throws Exception {
        createJob(Long.MAX_VALUE).execute();
    }

    private static StreamExecutionEnvironment createJob(long rowCount) {
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        env.setParallelism(2).enableCheckpointing(400);
        env.fromSequence(1, rowCount).uid("source").filter(n -> {
            Thread.sleep(5);
            return false;
        }).uid("filter").print().uid("sink");
        return env;
    }
}
