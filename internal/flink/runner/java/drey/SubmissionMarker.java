package drey;

import java.io.IOException;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.highavailability.HighAvailabilityServicesUtils;

/** A file that records, for a cluster's later JobManagers, that a run has passed its gate and where its journal is. */
final class SubmissionMarker {
    private final Path path;

    private SubmissionMarker(Path path) {
        this.path = path;
    }

    /** Returns null on a cluster that has no high availability, or that drey did not start. */
    static SubmissionMarker of(Configuration config, String jobId) {
        if (!config.containsKey(HighAvailability.TYPE_KEY)) {
            return null;
        }
        return new SubmissionMarker(new Path(HighAvailabilityServicesUtils.getClusterHighAvailableStoragePath(config), "drey/" + jobId));
    }

    boolean exists() throws IOException {
        return Storage.exists(path);
    }

    void write(LaunchRequest request) throws IOException {
        Storage.writeAtomically(path, request.formatGateFields());
    }

    LaunchRequest read() throws IOException {
        return new LaunchRequest(Storage.readJson(path));
    }

    /** The runner may have another class loader than HighAvailability, so this is a system property. */
    void setRecovered(boolean recovered) {
        System.setProperty("drey.recovered." + path.getName(), String.valueOf(recovered));
    }

    boolean isRecovered() {
        return Boolean.getBoolean("drey.recovered." + path.getName());
    }
}
