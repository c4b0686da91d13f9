import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.runtime.executiongraph.AccessExecutionVertex;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;

/** Runs one job at a time in a MiniCluster. Each input line is a tab-separated command, and produces one output line. */
public class Driver {
    private final MiniCluster cluster;
    private JobID job;

    private Driver(Configuration settings) throws Exception {
        cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(settings).withRandomPorts().setCommonBindAddress("localhost")
                .setNumSlotsPerTaskManager(4).build());
        cluster.start();
    }

    public static void main(String[] settings) {
        int status = 0;
        try {
            Driver driver = new Driver(parseConfiguration(settings));
            BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line; (line = in.readLine()) != null; ) {
                String[] words = line.split("\t");
                System.out.println(driver.runCommand(words[0], Arrays.copyOfRange(words, 1, words.length)));
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }

    private Object runCommand(String command, String[] args) throws Exception {
        switch (command) {
            case "start":
                return startJob(Counter.buildJobGraph(parseConfiguration(args)));
            case "checkpoint":
                return cluster.triggerCheckpoint(job).get();
            case "savepoint":
                return cluster.triggerSavepoint(job, args[0], false, SavepointFormatType.valueOf(args[1])).get();
            case "stop":
            case "drain":
                return cluster.stopWithSavepoint(job, args[0], command.equals("drain"), SavepointFormatType.valueOf(args[1])).get();
            case "cancel":
                cluster.cancelJob(job).get();
                return cluster.requestJobResult(job).get().getJobId();
            case "load":
                return Loader.describeSnapshot(args[0]);
            default:
                throw new IllegalArgumentException(command);
        }
    }

    private JobID startJob(JobGraph graph) throws Exception {
        job = cluster.submitJob(graph).get().getJobID();
        Counter.waitForRecords(() -> isRunning(cluster.getExecutionGraph(job).get()));
        return job;
    }

    private static boolean isRunning(AccessExecutionGraph graph) {
        if (graph.getFailureInfo() != null) {
            throw new IllegalStateException(graph.getFailureInfo().getExceptionAsString());
        }
        boolean hasTask = false;
        for (AccessExecutionVertex task : graph.getAllExecutionVertices()) {
            if (task.getExecutionState() != ExecutionState.RUNNING) {
                return false;
            }
            hasTask = true;
        }
        return hasTask;
    }

    private static Configuration parseConfiguration(String[] settings) {
        Configuration configuration = new Configuration();
        for (String setting : settings) {
            String[] pair = setting.split("=", 2);
            configuration.setString(pair[0], pair[1]);
        }
        return configuration;
    }
}
