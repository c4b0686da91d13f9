import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.Map;
import java.util.Objects;
import org.apache.commons.cli.CommandLine;
import org.apache.flink.client.cli.CliFrontend;
import org.apache.flink.client.cli.CliFrontendParser;
import org.apache.flink.client.cli.ProgramOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/** Reads the arguments of flink run as a JSON array per line, and writes what Flink's client makes of each to a file. */
public class ParseRunLines {
    public static void main(String[] args) throws Exception {
        ObjectMapper json = new ObjectMapper();
        CliFrontend client = new CliFrontend(new Configuration(), CliFrontend.loadCustomCommandLines(new Configuration(), "."));
        try (PrintStream results = new PrintStream(args[0])) {
            for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
                results.println(json.writeValueAsString(parse(client, json.readValue(line, String[].class))));
            }
        }
    }

    private static Map<String, Object> parse(CliFrontend client, String[] words) {
        CommandLine line;
        try {
            line = client.getCommandLine(CliFrontendParser.getRunCommandOptions(), words, true);
        } catch (Exception e) {
            return Map.of("syntaxError", e.toString());
        }
        try {
            Configuration config = client.validateAndGetActiveCommandLine(line).toConfiguration(line);
            ProgramOptions program = ProgramOptions.create(line);
            program.validate();
            program.applyToConfiguration(config);
            return Map.of("jar", program.getJarFilePath(), "class", Objects.toString(program.getEntryPointClassName(), ""),
                    "args", program.getProgramArgs(), "parallelism", program.getParallelism(),
                    "classpath", Objects.requireNonNullElse(line.getOptionValues("C"), new String[0]), "config", config.toMap(),
                    "isHelp", line.hasOption("h"));
        } catch (Exception e) {
            return Map.of("valueError", e.toString());
        }
    }
}
