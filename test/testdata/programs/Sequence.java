import java.nio.file.Files;
import java.nio.file.Paths;
import java.nio.file.StandardOpenOption;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Executes the comma-separated steps in its second argument: "sleep", "exit", or a job that appends the step's name to a file. */
public class Sequence {
    public static void main(String[] args) throws Exception {
        String path = args[0];
        for (String step : args[1].split(",")) {
            if (step.equals("exit")) {
                System.exit(7);
            } else if (step.equals("sleep")) {
                Thread.sleep(Long.MAX_VALUE);
            }
            StreamExecutionEnvironment environment = StreamExecutionEnvironment.getExecutionEnvironment();
            environment.fromSequence(1, 1).map(number -> appendStep(path, step));
            environment.execute();
        }
    }

    private static String appendStep(String path, String step) throws Exception {
        if (step.equals("fail")) {
            throw new IllegalStateException("the step fails");
        }
        Files.write(Paths.get(path), (step + " ").getBytes(), StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        while (step.equals("block") && !Files.exists(Paths.get(path + ".released"))) {
            Thread.sleep(50);
        }
        return step;
    }
}
