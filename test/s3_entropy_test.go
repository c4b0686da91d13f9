package test

import (
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink/dist"
	"drey/test/fixture"
	"drey/test/harness"
	"drey/test/s3test"
	"drey/test/tier"
)

// checkpointWriterSource completes an empty checkpoint in the directory args[0], as a JobManager does.
const checkpointWriterSource = `
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.fs.*;
import org.apache.flink.runtime.state.filesystem.FsCheckpointStorageAccess;

public class CheckpointWriter {
    public static void main(String[] args) throws Exception {
        Configuration config = new Configuration();
        config.setString("s3.endpoint", System.getenv("AWS_ENDPOINT_URL_S3"));
        config.setString("s3.access-key", System.getenv("AWS_ACCESS_KEY_ID"));
        config.setString("s3.secret-key", System.getenv("AWS_SECRET_ACCESS_KEY"));
        config.setString("s3.path.style.access", "true");
        config.setString("s3.entropy.key", "_entropy_");
        FileSystem.initialize(config, null);
        new FsCheckpointStorageAccess(new Path(args[0]), null, new JobID(0, 0), 1024, 4096)
                .initializeLocationForCheckpoint(1).createMetadataOutputStream().closeAndFinalizeCheckpoint();
    }
}`

func TestS3StateThatFlinkWouldRewriteIsRejected(t *testing.T) {
	tier.RequireExtended(t)
	store, root := newS3Store(t, s3test.Owner, s3test.Bucket)
	p := harness.New(t)
	p.State = root + "/_entropy_/state"
	clusterSpec := harness.With(harness.NewLocalCluster(cluster.Application), "config", keys{"s3.entropy.key": "_entropy_"})
	p.WriteJobs(clusterSpec, jobs{"orders": p.NewCounterJob("orders")})
	p.Start("up").ExpectExit(exitUsage, "entropy marker")

	java := harness.Must(fixture.ProvideJava(t.Context(), getS3JavaRange(p, dist.S3Presto)))(t)
	flinkDist := harness.Must(s3test.PinPlugin(t.Context(), harness.Must(harness.InstallFlink(t.Context(), p.Flink))(t), dist.S3Presto))(t)
	jar := harness.Must(harness.BuildJar(t.Context(), t.TempDir(), "CheckpointWriter", checkpointWriterSource))(t)
	classpath := []string{jar, filepath.Join(flinkDist.Home, "lib", "*"), filepath.Join(flinkDist.PluginsDir(), string(dist.S3Presto), "*")}
	harness.Check(t, fixture.Run(exec.CommandContext(t.Context(), java.Path, "-cp", strings.Join(classpath, ":"), "CheckpointWriter", p.State)))

	metadata := "/" + strings.Repeat("0", 32) + "/chk-1/_metadata"
	harness.Must(store.Stat(t.Context(), root+"/state"+metadata))(t)
	_, err := store.Stat(t.Context(), p.State+metadata)
	assertEqual(t, "_metadata is absent from the state directory", errors.Is(err, fs.ErrNotExist), true)
}
