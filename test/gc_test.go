package test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/query"
	"drey/internal/release"
	"drey/internal/snapshot"
	"drey/internal/storage/file"
	"drey/test/harness"
)

// incrementalRocksDB puts even the smallest state into shared files.
var incrementalRocksDB = flink.Config{"state.backend.type": "rocksdb", "state.backend.incremental": "true", "state.storage.fs.memory-threshold": "0"}

// newRetainingConfig returns the configuration of an external job that retains its checkpoints in dir.
func newRetainingConfig(dir string) flink.Config {
	config := flink.Config{"execution.checkpointing.interval": "300 ms"}
	config.Set(harness.Version(), flink.CheckpointDir, "file://"+dir)
	config.Set(harness.Version(), flink.Retention, "RETAIN_ON_CANCELLATION")
	return config
}

// cancelAfterCheckpoint cancels an external job once it has a checkpoint, and returns its newest checkpoint.
func cancelAfterCheckpoint(p *project, session harness.Session, id flink.JobID, root string) string {
	p.T.Helper()
	listMetadataFiles := func() []string {
		return harness.Must(filepath.Glob(filepath.Join(root, string(id), "chk-*", snapshot.MetadataName)))(p.T)
	}
	p.WaitUntil("a checkpoint", func() bool { return len(listMetadataFiles()) > 0 })
	harness.Check(p.T, session.CancelJob(p.T.Context(), id))
	p.WaitUntil("the job to terminate", func() bool { return p.GetFlinkJob(session, id).State.IsTerminal() && len(listMetadataFiles()) == 1 })
	return filepath.Dir(listMetadataFiles()[0])
}

func TestGCRetainsSharedFilesOfClaimedCheckpoint(t *testing.T) {
	p := newProject(t)
	session := p.UseSharedSession("orders")
	job := harness.With(harness.With(p.NewCounterJob("orders", "stateMB=1"), "config", incrementalRocksDB), "keep", 1)
	job["checkpoint-interval"] = "1h" // RocksDB compacts every few checkpoints, which would end the sharing.
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"orders": job})
	p.Run("up")
	p.Run("cancel", "orders")
	first := p.GetStatus("orders").LatestSnapshot
	firstRun, root := filepath.Dir(first), filepath.Dir(filepath.Dir(first))

	// drey never restores in CLAIM mode, so an external job does, and writes into the same checkpoint directory.
	config := newRetainingConfig(root)
	maps.Copy(config, incrementalRocksDB)
	config.Set(harness.Version(), flink.CheckpointInterval, "1 h")
	config.Set(harness.Version(), flink.RestorePath, "file://"+first)
	config.Set(harness.Version(), flink.ClaimMode, "CLAIM")
	claimer := p.SubmitExternalJob(session, config, "out=file://"+p.Path("out", "orders"), "stateMB=1")
	harness.Must(session.TriggerCheckpoint(t.Context(), claimer))(t)
	claiming := cancelAfterCheckpoint(p, session, claimer, root)
	var inspection snapshot.Inspection
	p.RunJSON(&inspection, "inspect", claiming)
	sharedFiles := slices.DeleteFunc(inspection.Files, func(used snapshot.File) bool { return !strings.HasPrefix(used.Path, firstRun+"/shared/") })
	if len(sharedFiles) == 0 {
		t.Fatal("the claiming job's checkpoint references no file of the first run, expected at least one")
	}
	orphan := filepath.Join(firstRun, "shared", "never-acknowledged")
	harness.Check(t, os.WriteFile(orphan, []byte("data"), 0o600))

	// The first run has terminated and has no checkpoint. Only the external job's checkpoint references its files.
	job["checkpoint-interval"] = "300ms"
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"orders": job})
	p.Run("up", "orders", "--from", claiming)
	p.Start("gc", "--yes").ExpectExit(0, orphan, "the journal knows no such run")
	p.Run("verify", claiming)
	p.WaitForOutputGrowth("orders")

	p.Run("cancel", "orders")
	harness.Check(t, os.RemoveAll(filepath.Dir(claiming)))
	p.Run("up", "orders")
	p.Start("gc", "--yes").ExpectExit(0, firstRun)
	_, err := os.Stat(sharedFiles[0].Path)
	assertEqual(t, "unreferenced file is deleted", os.IsNotExist(err), true)
	p.WaitForOutputGrowth("orders")
}

func TestGCConcurrentWithUpgradesRetainsRestorableState(t *testing.T) {
	p := newProject(t)
	writeJobs := func(tag string) {
		job := harness.With(harness.With(p.NewCounterJob("orders", "tag="+tag), "config", incrementalRocksDB), "keep", 1)
		p.WriteFile("tag.txt", tag)
		p.WriteJobs(harness.NewLocalCluster("session"), jobs{"orders": harness.With(job, "files", []string{"tag.txt"})})
	}
	deletedCount := 0
	for _, tag := range []string{"one", "two", "three", "four"} {
		writeJobs(tag)
		up := p.Start("up")
		p.WaitUntil("run "+tag, func() bool {
			// gc may skip the job while Flink deletes the checkpoints of the stopping run.
			result := p.Start("gc", "--yes", "--json").WaitForExit()
			if result.ExitCode != 0 && result.ExitCode != exitRejected {
				t.Fatalf("gc: exit code %d, expected 0 or %d\n%s", result.ExitCode, exitRejected, result.Stderr)
			}
			var collection gcResult
			harness.Check(t, json.NewDecoder(strings.NewReader(result.Stdout)).Decode(&collection))
			deletedCount += collection.Files
			return up.HasExited()
		})
		up.ExpectExit(0)
	}
	p.Run("gc", "--yes")
	assertEqual(t, "gc deleted files during an upgrade", deletedCount > 0, true)
	assertEqual(t, "savepoints left", len(harness.Must(os.ReadDir(filepath.Join(p.State, p.Name, "orders", "savepoints")))(t)), 1)
	assertEqual(t, "artifacts left", len(harness.Must(filepath.Glob(filepath.Join(p.State, p.Name, "_artifacts", "*", "tag.txt")))(t)), 2)
	p.Run("verify", "orders")

	p.KillClusters()
	p.Run("gc", "--yes")
	newest := p.GetStatus("orders").LatestSnapshot
	p.Start("inspect", newest).ExpectExit(0, "rocksdb", snapshot.OperatorID("count"), "SourceReaderState")
	p.Run("rollback", "orders")
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, newest)
	p.WaitForOutputGrowth("orders")
}

func TestGCDeletesStagingDirectoryOnlyAfterApplicationTerminates(t *testing.T) {
	p := newYARNProject(t)
	p.WriteJobs(harness.NewYARNCluster(cluster.Session), jobs{"orders": harness.With(p.NewCounterJob("orders"), "keep", 1)})
	p.Run("up")
	p.Run("restart", "orders")
	p.Run("stop", "orders")
	if result := runGC(p.Project); !result.Deleted || !strings.Contains(fmt.Sprint(result.Jobs[0].Snapshots), "/savepoints/1-") {
		t.Fatalf("gc returned %+v, expected it to delete the savepoint of run 1", result)
	}
	assertEqual(t, "staging directories", len(p.ListStagingDirectories()), 1)
	p.Run("up", "orders")

	p.KillJobManager("orders")
	waitForNoApplication(p)
	p.WaitForState("orders", "failed")
	p.Run("cancel", "orders")
	p.Run("gc", "--yes")
	assertEqual(t, "staging directories", len(p.ListStagingDirectories()), 0)
	p.Run("verify", "orders")
	var scan struct {
		Lines []struct {
			Job string
			Run int
		}
	}
	p.RunJSON(&scan, "scan", p.State)
	if actual := fmt.Sprint(scan.Lines); !strings.Contains(actual, "{orders 3}") {
		t.Errorf("scan found %s, expected run 3 of orders among them", actual)
	}
}

func TestUpCopiesArtifactThatIsMarkedForDeletion(t *testing.T) {
	p := newProject(t)
	p.WriteJobs(harness.NewRemoteCluster(p.UseSharedSession("orders").URL), jobs{"orders": p.NewCounterJob("orders")})
	markedArtifact := "_artifacts/" + harness.Must(release.HashArtifact(p.Path("counter.jar")))(t).SHA256
	deletionLog := journal.DeletionLog{Store: file.New(p.State), Dir: filepath.Join(p.State, p.Name, "_gc", "artifacts")}
	harness.Must(deletionLog.WriteIntent(t.Context(), "a colleague", []string{markedArtifact}))(t)
	p.Run("up")

	harness.Check(t, os.RemoveAll(filepath.Join(p.State, p.Name, markedArtifact)))
	p.Run("gc", "--yes")
	p.Run("restart", "orders")
	p.Run("up")
	assertRunState(p, "orders", 2, "running")
	p.WaitForOutputGrowth("orders")
}

func TestScanIdentifiesOwnersOfCheckpointDirectories(t *testing.T) {
	p := newProject(t)
	session, root := p.UseSharedSession("saver"), p.Path("old checkpoints")
	newest := map[string]string{}
	for _, job := range []string{"saver", "augmenter"} {
		id := p.SubmitExternalJob(session, newRetainingConfig(root), "out=file://"+p.Path("out", job), "uid="+job)
		newest[job] = cancelAfterCheckpoint(p, session, id, root)
	}
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{
		"saver": p.NewCounterJob("saver", "uid=saver"), "augmenter": p.NewCounterJob("augmenter", "uid=augmenter"), "twin": p.NewCounterJob("twin", "uid=augmenter"),
	})
	p.Start("scan", root).ExpectExit(0, "drey up saver --from '"+newest["saver"]+"'", "cannot tell; it may belong to augmenter or twin", newest["augmenter"])

	p.Run("up", "saver", "--from", newest["saver"])
	p.WaitForOutputGrowth("saver")
	var own query.Scan
	p.RunJSON(&own, "scan", p.State)
	assertEqual(t, "owner of drey's checkpoint directory", own.Lines[0].Job+" by "+string(own.Lines[0].Evidence), "saver by journal")
}
