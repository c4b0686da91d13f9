import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Method;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.clusterframework.TaskExecutorProcessSpec;
import org.apache.flink.runtime.clusterframework.TaskExecutorProcessUtils;
import org.apache.flink.runtime.jobmanager.JobManagerProcessSpec;
import org.apache.flink.runtime.jobmanager.JobManagerProcessUtils;
import org.apache.flink.runtime.util.config.memory.ProcessMemoryUtils;

/** For each line of a role and KEY=VALUE words, prints the total size and the arguments that Flink computes. */
public class Sizes {
    public static void main(String[] args) {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            String[] words = line.split(" ");
            Configuration config = new Configuration();
            for (int i = 1; i < words.length; i++) {
                config.setString(words[i].split("=")[0], words[i].split("=")[1]);
            }
            try {
                System.out.println(words[0].equals("jobmanager") ? describeJobManager(config) : describeTaskManager(config));
            } catch (Exception e) {
                System.out.println("rejected");
            }
        });
    }

    static String describeJobManager(Configuration config) throws Exception {
        // The public method differs between versions.
        Method fromConfig = JobManagerProcessUtils.class.getDeclaredMethod("processSpecFromConfig", Configuration.class);
        fromConfig.setAccessible(true);
        JobManagerProcessSpec spec = (JobManagerProcessSpec) fromConfig.invoke(null, config);
        return spec.getTotalProcessMemorySize().getBytes()
                + " " + JobManagerProcessUtils.generateJvmParametersStr(spec, config)
                + " " + JobManagerProcessUtils.generateDynamicConfigsStr(spec);
    }

    static String describeTaskManager(Configuration config) {
        TaskExecutorProcessSpec spec = TaskExecutorProcessUtils.processSpecFromConfig(config);
        return spec.getTotalProcessMemorySize().getBytes()
                + " " + ProcessMemoryUtils.generateJvmParametersStr(spec)
                + " " + TaskExecutorProcessUtils.generateDynamicConfigsStr(spec);
    }
}
