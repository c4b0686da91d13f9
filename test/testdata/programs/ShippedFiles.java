import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Reads files in main() and in a task, which then writes their content to the path in the first argument. Each other argument
 * is file:PATH, resource:NAME or argument=PATH, which only main() reads.
 */
public class ShippedFiles {
    public static void main(String[] args) throws Exception {
        String contentInMain = readAll(args, true);
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        env.fromSequence(0, Long.MAX_VALUE).uid("numbers").map((MapFunction<Long, Long>) number -> {
            if (!Files.exists(Path.of(args[0]))) {
                Files.writeString(Path.of(args[0]), "main:" + contentInMain + " task:" + readAll(args, false));
            }
            Thread.sleep(10);
            return number;
        }).returns(Long.class).uid("read");
        env.execute();
    }

    private static String readAll(String[] args, boolean isMain) throws Exception {
        StringBuilder content = new StringBuilder();
        for (String arg : args) {
            String[] parts = arg.split("[:=]", 2);
            if (parts[0].equals("resource")) {
                try (InputStream in = ShippedFiles.class.getClassLoader().getResourceAsStream(parts[1])) {
                    content.append(" ").append(in == null ? "absent" : new String(in.readAllBytes()));
                }
            } else if (parts[0].equals("file") || parts[0].equals("argument") && isMain) {
                content.append(" ").append(Files.readString(Path.of(parts[1])));
            }
        }
        return content.toString();
    }
}
