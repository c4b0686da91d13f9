package drey;

import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.StateChangelogOptions;
import org.apache.flink.runtime.jobgraph.JobType;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.util.TernaryBoolean;

/** The changelog state backend cannot take the full checkpoint that follows a restore in NO_CLAIM mode. */
final class ChangelogBackend {
    static final String REJECTION = "the changelog state backend is enabled, and Flink cannot checkpoint it after a restore "
            + "that leaves the snapshot intact; set " + StateChangelogOptions.ENABLE_STATE_CHANGE_LOG.key()
            + " to false in the job's config, and remove any SET or enableChangelogStateBackend(true)";

    private ChangelogBackend() {}

    /** Disables the backend, which still restores its snapshots then, and reports whether it was enabled. */
    static boolean disable(StreamGraph graph, Configuration jobConfig) throws ReflectiveOperationException {
        // Flink 1.18 has the program's setting in the graph, and later versions in the graph's configuration.
        TernaryBoolean graphSetting = (TernaryBoolean) Reflect.callMethod(graph, "isChangelogStateBackendEnabled");
        boolean isConfigured = jobConfig.get(StateChangelogOptions.ENABLE_STATE_CHANGE_LOG);
        if (graph.getJobType() == JobType.BATCH || !(graphSetting == null ? isConfigured : graphSetting.getOrDefault(isConfigured))) {
            return false;
        }
        if (graphSetting != null) {
            Reflect.callMethod(graph, "setChangelogStateBackendEnabled", TernaryBoolean.FALSE);
        } else {
            ((Configuration) Reflect.callMethod(graph, "getJobConfiguration")).set(StateChangelogOptions.ENABLE_STATE_CHANGE_LOG, false);
        }
        return true;
    }
}
