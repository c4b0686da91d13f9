import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.LogAggregationContext;
import org.apache.hadoop.yarn.proto.YarnServerResourceManagerRecoveryProtos.ApplicationStateDataProto;
import org.apache.hadoop.yarn.server.resourcemanager.recovery.records.impl.pb.ApplicationStateDataPBImpl;

/** Prints the submissions in a ResourceManager's state directory: application id, property and value, separated by tabs. */
public class PrintSubmissions {
    private static String id;

    public static void main(String[] args) throws Exception {
        for (Path directory : Files.newDirectoryStream(Path.of(args[0], "FSRMStateRoot", "RMAppRoot"))) {
            id = directory.getFileName().toString();
            byte[] state = Files.readAllBytes(directory.resolve(id));
            printSubmission(new ApplicationStateDataPBImpl(ApplicationStateDataProto.parseFrom(state)).getApplicationSubmissionContext());
        }
    }

    private static void printSubmission(ApplicationSubmissionContext context) {
        printProperty("name", context.getApplicationName());
        printProperty("type", context.getApplicationType());
        printProperty("queue", context.getQueue());
        printProperty("priority", context.getPriority());
        printProperty("size", context.getResource());
        printProperty("label", context.getNodeLabelExpression());
        printProperty("attempts", context.getMaxAppAttempts());
        printProperty("validity interval", context.getAttemptFailuresValidityInterval());
        printProperty("keeps containers", context.getKeepContainersAcrossApplicationAttempts());
        printProperty("cancels tokens", context.getCancelTokensWhenComplete());
        context.getApplicationTags().forEach(tag -> printProperty("tag " + tag, true));
        LogAggregationContext logs = context.getLogAggregationContext();
        if (logs != null) {
            printProperty("included logs", logs.getIncludePattern());
            printProperty("excluded logs", logs.getExcludePattern());
            printProperty("included rolled logs", logs.getRolledLogsIncludePattern());
            printProperty("excluded rolled logs", logs.getRolledLogsExcludePattern());
        }
        ContainerLaunchContext container = context.getAMContainerSpec();
        printProperty("command", String.join(" ", container.getCommands()));
        container.getApplicationACLs().forEach((type, acl) -> printProperty("acl " + type, acl));
        container.getEnvironment().forEach((name, value) -> printProperty("env " + name, value));
        container.getLocalResources().forEach((key, resource) -> {
            printProperty("file " + key, resource.getType() + " " + resource.getSize());
            printProperty("visibility " + key, resource.getVisibility());
        });
    }

    private static void printProperty(String property, Object value) {
        System.out.println(id + "\t" + property + "\t" + (value == null ? "" : value));
    }
}
