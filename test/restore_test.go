package test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/snapshot"
	"drey/internal/storage/file"
	"drey/test/harness"
)

// newCancelledProject returns a project whose job was cancelled in the shared session, and the job's newest checkpoint.
func newCancelledProject(t *testing.T, args ...string) (*project, string) {
	t.Helper()
	p := newProject(t)
	p.WriteJobs(harness.NewRemoteCluster(p.UseSharedSession("orders").URL), jobs{"orders": p.NewCounterJob("orders", args...)})
	p.Run("up")
	p.Run("restart", "orders")
	p.WaitForCheckpoints("orders", 2)
	p.Run("cancel", "orders")
	return p, p.GetStatus("orders").LatestSnapshot
}

func parseCheckpointID(t *testing.T, path string) int {
	t.Helper()
	return harness.Must(strconv.Atoi(strings.TrimPrefix(filepath.Base(path), "chk-")))(t)
}

func TestUpRestoresCheckpointThatIsNotInJournal(t *testing.T) {
	p := newProject(t)
	p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"orders": p.NewCounterJob("orders")})
	p.Run("up")
	findNewest := func() (path string) {
		for _, metadata := range harness.Must(fs.Glob(os.DirFS(p.State), "*/orders/checkpoints/*/chk-*/_metadata"))(t) {
			if dir := filepath.Join(p.State, filepath.Dir(metadata)); path == "" || parseCheckpointID(t, dir) > parseCheckpointID(t, path) {
				path = dir
			}
		}
		return path
	}
	observedID := parseCheckpointID(t, p.GetStatus("orders").LatestSnapshot)
	p.WaitUntil("five more checkpoints", func() bool { path := findNewest(); return path != "" && parseCheckpointID(t, path) >= observedID+5 })
	p.KillClusters()
	expected := findNewest()
	p.Run("up")
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, expected)
	p.WaitForOutputGrowth("orders")
}

func TestEmptyCheckpointDirectoryIsSkippedAndReported(t *testing.T) {
	p, newest := newCancelledProject(t)
	empty := fmt.Sprint("chk-", parseCheckpointID(t, newest)+100)
	harness.Check(t, os.Mkdir(filepath.Join(filepath.Dir(newest), empty), 0o700))
	p.Start("plan", "orders").ExpectExit(0, newest, empty, "no _metadata")
	p.Start("up", "orders").ExpectExit(0, empty, "no _metadata")
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, newest)
	p.WaitForOutputGrowth("orders")
}

func TestCorruptCheckpointIsRejectedAndOlderSnapshotsAreListed(t *testing.T) {
	p, newest := newCancelledProject(t, "stateMB=1")
	parent := p.GetStatus("orders").RestoredFrom
	metadata := filepath.Join(newest, "_metadata")
	intactContent := harness.Must(os.ReadFile(metadata))(t)
	requiredFile := harness.Must(snapshot.Read(t.Context(), file.New(p.State), newest))(t).Files[0].Path

	harness.Check(t, os.WriteFile(metadata, intactContent[:len(intactContent)/2], 0o600))
	p.Start("up", "orders").ExpectExit(exitRejected, metadata, parent, "--from")

	harness.Check(t, os.WriteFile(metadata, intactContent, 0o600))
	harness.Check(t, os.Remove(requiredFile))
	p.Start("up", "orders").ExpectExit(exitRejected, requiredFile, parent)

	harness.Check(t, os.RemoveAll(filepath.Dir(newest)))
	p.Start("restart", "orders").ExpectExit(exitRejected, newest, parent)
	assertEqual(t, "state", p.GetStatus("orders").State, "stopped")

	p.Run("up", "orders", "--from", parent)
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, parent)
}

func TestUpRestoresNewestSnapshotOfLatestRun(t *testing.T) {
	p := newProject(t)
	p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"orders": p.NewCounterJob("orders")})
	p.Run("up")
	savepoint := strings.TrimSpace(p.Run("savepoint", "orders"))
	p.Start("snapshots", "orders").ExpectExit(0, savepoint)
	p.WaitForCheckpoints("orders", 20)
	p.KillClusters()
	p.Run("up")
	old := p.GetStatus("orders")
	if parseCheckpointID(t, old.RestoredFrom) < 20 {
		t.Fatalf("restored %s, expected checkpoint 20 or later", old.RestoredFrom)
	}
	p.WaitForOutputGrowth("orders")

	p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"orders": harness.With(p.NewCounterJob("again"), "checkpoint-interval", "1s")})
	p.Run("up", "orders", "--fresh")
	fresh := p.GetStatus("orders")
	p.WaitForCheckpoints("orders", 2)
	p.KillClusters()
	p.Run("up")
	resumed := p.GetStatus("orders")
	assertEqual(t, "run that was resumed", filepath.Base(filepath.Dir(resumed.RestoredFrom)), string(fresh.FlinkJobID))
	if parseCheckpointID(t, resumed.RestoredFrom) >= parseCheckpointID(t, old.RestoredFrom) || fresh.FlinkJobID == old.FlinkJobID || resumed.FlinkJobID == fresh.FlinkJobID {
		t.Fatalf("runs are %+v, %+v and %+v, expected distinct job ids and a lower checkpoint id after --fresh", old, fresh, resumed)
	}
	p.WaitForOutputGrowth("again")
}

func TestRunKilledBeforeFirstCheckpointRestoresSameSnapshot(t *testing.T) {
	p := newProject(t)
	p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"orders": p.NewCounterJob("orders", "slow="+p.Path("slow"))})
	p.Run("up")
	p.Run("stop", "orders")
	savepoint := p.GetStatus("orders").LatestSnapshot

	p.WriteFile("slow", "")
	up := p.Start("up", "orders")
	up.WaitForOutput("taking its first checkpoint")
	up.Kill()
	assertEqual(t, "state", p.GetStatus("orders").State, "starting")
	p.KillClusters()
	p.RemoveFile("slow")
	p.Run("up")
	assertEqual(t, "run", p.GetStatus("orders").Run, 3)
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, savepoint)
	p.WaitForOutputGrowth("orders")
}

func TestSnapshotOfAnotherJobRequiresConfirmation(t *testing.T) {
	p := newProject(t)
	p.WriteJobs(harness.NewRemoteCluster(p.UseSharedSession("augmenter", "saver").URL), jobs{"augmenter": p.NewCounterJob("augmenter"), "saver": p.NewCounterJob("saver")})
	p.Run("up")
	for _, job := range []string{"augmenter", "saver"} {
		if latest := p.GetStatus(job).LatestSnapshot; !strings.HasPrefix(latest, filepath.Join(p.State, p.Name, job, "checkpoints")) {
			t.Errorf("latestSnapshot of %s is %s, expected a path in its own checkpoint directory", job, latest)
		}
	}
	savepoint := strings.TrimSpace(p.Run("savepoint", "augmenter"))
	harness.Check(t, os.Symlink(savepoint, p.Path("link")))
	for _, variant := range []string{savepoint, "file://" + savepoint + "/_metadata", "link"} {
		p.Start("up", "saver", "--from", variant).ExpectExit(exitRejected, "belongs to augmenter", "--yes")
	}
	p.Start("up", "saver", "--from", "").ExpectExit(exitUsage, "--from is empty")
	p.Start("up", "saver", "--from", p.Path("nowhere")).ExpectExit(exitRejected, "nowhere")
	assertEqual(t, "run", p.GetStatus("saver").Run, 1)
	p.Run("up", "saver", "--from", savepoint, "--yes")
	assertEqual(t, "restoredFrom", p.GetStatus("saver").RestoredFrom, savepoint)
}

func TestJobThatOverridesCheckpointDirectoryOrRetentionIsRejected(t *testing.T) {
	runOnEveryVersion(t, func(t *testing.T, p *project) {
		dirKey := "execution.checkpointing.dir"
		if !p.Flink.AtLeast("1.20") {
			dirKey = "state.checkpoints.dir"
		}
		p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{
			"moves": p.NewCounterJob("moves", "set="+dirKey+"=file:///tmp/elsewhere"),
			"drops": p.NewCounterJob("drops", "set=execution.checkpointing.externalized-checkpoint-retention=NO_EXTERNALIZED_CHECKPOINTS"),
			// drey's settings override the job file's and the restore path, without a rejection.
			"config":   harness.With(p.NewCounterJob("config"), "config", keys{"state.checkpoints.dir": "file:///tmp/elsewhere"}),
			"restores": p.NewCounterJob("restores", "set=execution.savepoint.path=file:///tmp/elsewhere"),
		})
		p.Start("up").ExpectExit(exitRejected, "keeps checkpoints in file:", "/tmp/elsewhere", "NO_EXTERNALIZED_CHECKPOINTS")
		assertEqual(t, "output", p.AssertExactlyOnce("moves")+p.AssertExactlyOnce("drops"), 0)
		p.Start("plan", "config").ExpectExit(0, "state.checkpoints.dir")
		p.Run("cancel", "config", "restores")
		p.Run("up", "config", "restores")
		p.WaitForOutputGrowth("config")
		p.WaitForOutputGrowth("restores")
	})
}

func TestUnreadableStorageNeverCausesEmptyStart(t *testing.T) {
	p, newest := newCancelledProject(t)
	// Permissions do not apply to root, so replace the directory with a file or a dangling symbolic link.
	for _, dir := range []string{filepath.Dir(newest), filepath.Join(p.State, p.Name, "orders", "journal"), p.State} {
		harness.Check(t, os.Rename(dir, dir+".away"))
		for _, breakDirectory := range []func() error{
			func() error { return os.WriteFile(dir, nil, 0o600) },
			func() error { return os.Symlink(p.Path("unmounted"), dir) },
		} {
			harness.Check(t, breakDirectory())
			p.Start("up", "orders").ExpectExit(exitFailed, dir)
			p.Start("list").ExpectExit(exitFailed, dir)
			harness.Check(t, os.Remove(dir))
		}
		harness.Check(t, os.Rename(dir+".away", dir))
	}
	p.Run("up", "orders")
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, newest)
}

func TestExternallyStoppedJobNeverRestoresOlderState(t *testing.T) {
	p := newProject(t)
	p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"orders": p.NewCounterJob("orders")})
	p.Run("up")
	p.Run("restart", "orders")
	p.WaitForOutputGrowth("orders")
	running := p.GetStatus("orders")
	p.PostJSON(fmt.Sprintf("%s/jobs/%s/stop", running.URL, running.FlinkJobID), keys{"targetDirectory": "file://" + p.Path("elsewhere")})
	p.WaitForState("orders", "stopped")
	p.WaitUntil("Flink to delete the checkpoints", func() bool {
		pattern := filepath.Join(p.State, p.Name, "orders", "checkpoints", string(running.FlinkJobID), "chk-*", "_metadata")
		return len(harness.Must(filepath.Glob(pattern))(t)) == 0
	})
	p.KillClusters()
	savepoint := p.Path("elsewhere", harness.Must(os.ReadDir(p.Path("elsewhere")))(t)[0].Name())

	// First without the runner's result report, as if the session had been killed before the runner wrote it.
	reports := filepath.Join(p.State, p.Name, "orders", "reports")
	harness.Check(t, os.Rename(reports, reports+".away"))
	p.Start("plan").ExpectExit(exitRejected, "--from")
	harness.Check(t, os.Rename(reports+".away", reports))
	p.Start("up").ExpectExit(exitRejected, "--from", savepoint)

	p.Run("up", "--from", savepoint)
	p.WaitForOutputGrowth("orders")
}

func TestRenamedJobRetainsStateAndRunsOnce(t *testing.T) {
	p := newProject(t)
	clusterSpec := harness.NewRemoteCluster(p.UseSharedSession("orders", "sales").URL)
	job := harness.With(p.NewCounterJob("orders", "stateMB=1"), "config", keys{"state.backend.type": "rocksdb", "execution.checkpointing.incremental": true})
	p.WriteJobs(clusterSpec, jobs{"orders": job})
	p.Run("up")
	p.WaitForOutputGrowth("orders")
	savepoint := strings.TrimSpace(p.Run("savepoint", "orders"))

	p.WriteJobs(clusterSpec, jobs{"sales": job})
	p.Start("up").ExpectExit(exitRejected, "orders has state", "drey rename orders sales")
	p.Start("up", "--from", savepoint, "--yes").ExpectExit(exitRejected, "still runs")
	var listed []struct {
		Job    string
		InFile bool
	}
	p.RunJSON(&listed, "list")
	if actual := fmt.Sprint(listed); !strings.Contains(actual, "{orders false}") {
		t.Errorf("list returned %s, expected orders with inFile false", actual)
	}

	// The job keeps running, and later resumes from an incremental checkpoint whose files gc has retained.
	p.Run("rename", "orders", "sales")
	p.Run("up")
	assertRunState(p, "sales", 1, "running")
	p.WaitForCheckpoints("sales", 2)
	p.Run("cancel", "sales")
	p.Run("gc", "--yes")
	p.Run("up", "sales")
	p.WaitForOutputGrowth("orders")

	p.Run("stop", "sales")
	metadata := p.GetStatus("sales").LatestSnapshot + "/_metadata"
	content := harness.Must(os.ReadFile(metadata))(t)
	content[len(content)/2] ^= 1
	harness.Check(t, os.WriteFile(metadata, content, 0o600))
	p.Start("up", "sales").ExpectExit(exitRejected, "does not match the checksum")
	p.Run("delete", "sales", "--yes")
	p.Run("gc", "--yes")
	assertEqual(t, "snapshots of the deleted job", p.Run("snapshots", "sales", "--json"), "[]\n")
}
