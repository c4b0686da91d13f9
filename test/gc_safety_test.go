package test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"drey/internal/snapshot"
	"drey/test/harness"
	"drey/test/tier"
)

// listSharedFiles returns the files of a checkpoint that are in its run's shared directory.
func listSharedFiles(p *project, checkpoint string) (paths []string) {
	p.T.Helper()
	var inspection snapshot.Inspection
	p.RunJSON(&inspection, "inspect", checkpoint)
	for _, file := range inspection.Files {
		if filepath.Dir(file.Path) == filepath.Join(filepath.Dir(checkpoint), "shared") {
			paths = append(paths, file.Path)
		}
	}
	if len(paths) == 0 {
		p.T.Fatalf("%s has no shared files, expected an incremental checkpoint", checkpoint)
	}
	return paths
}

func assertFilesExist(t *testing.T, expected bool, paths ...string) {
	t.Helper()
	for _, path := range paths {
		_, err := os.Stat(path)
		assertEqual(t, "existence of "+path, !os.IsNotExist(err), expected)
	}
}

func TestGCRetainsCheckpointThatAnotherProjectRestored(t *testing.T) {
	tier.RequireExtended(t)
	owner, other := newProject(t), harness.New(t)
	session := owner.UseSharedSession("orders")
	writeOwnerJob := func(output string) {
		job := harness.With(owner.NewCounterJob(output), "config", incrementalRocksDB)
		owner.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"orders": harness.With(job, "keep", 1)})
	}
	writeOwnerJob("orders")
	owner.Run("up")
	owner.WaitForOutputGrowth("orders")
	owner.Run("cancel", "orders")
	checkpoint := owner.GetStatus("orders").LatestSnapshot
	sharedFiles := listSharedFiles(owner, checkpoint)

	// The other project continues the same output. Its first checkpoint is blocked, so it depends on the owner's files.
	other.WriteFile("slow", "")
	job := harness.With(owner.NewCounterJob("orders", "slow="+other.Path("slow")), "config", incrementalRocksDB)
	other.WriteJobs(harness.NewRemoteCluster(other.UseSharedSession("orders").URL), jobs{"orders": harness.With(job, "display-name", other.Name)})
	up := other.Start("up", "orders", "--from", checkpoint, "--yes")
	other.WaitUntil("the restore", func() bool {
		return other.GetFlinkJob(session, other.GetStatus("orders").FlinkJobID).AreAllTasksRunning()
	})
	up.Kill()

	// Two more runs put the checkpoint past the owner's retention.
	writeOwnerJob("fresh")
	owner.Run("up", "orders", "--fresh")
	owner.Run("restart", "orders")
	owner.Run("gc", "--yes")
	assertFilesExist(t, true, sharedFiles...)

	other.Run("cancel", "orders")
	owner.Run("gc", "--yes")
	other.RemoveFile("slow")
	other.Run("up", "orders")
	assertEqual(t, "restoredFrom", other.GetStatus("orders").RestoredFrom, checkpoint)
	owner.WaitForOutputGrowth("orders")

	// The reference expires when a run of the other project restores a checkpoint of its own.
	other.Run("cancel", "orders")
	other.Run("up", "orders")
	owner.Run("gc", "--yes")
	assertFilesExist(t, false, append(sharedFiles, checkpoint)...)
	other.Run("cancel", "orders")
	other.Run("up", "orders")
	owner.WaitForOutputGrowth("orders")
	owner.WaitForOutputGrowth("fresh")
}

func TestGCRetainsFilesOfCheckpointInProgressWithLongTimeout(t *testing.T) {
	tier.RequireExtended(t)
	p := newProject(t)
	session := p.UseSharedSession("orders")
	// The job's code sets the timeout, so only Flink can report it. Files are then retained for 6 hours instead of 1.
	job := p.NewCounterJob("orders", "set=execution.checkpointing.timeout=3h", "slowSubtask="+p.Path("slow"), "recordLog="+p.Path("record-log"))
	job["config"], job["parallelism"] = incrementalRocksDB, 2
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"orders": harness.With(job, "checkpoint-interval", "1h")})
	p.Run("up")
	started := p.GetStatus("orders")
	sharedDirectory := filepath.Join(filepath.Dir(started.LatestSnapshot), "shared")
	listDirectory := func() []string { return harness.Must(filepath.Glob(filepath.Join(sharedDirectory, "*")))(t) }
	countRecords := func() int { return len(harness.Must(harness.ReadProcessedRecords(p.Path("record-log")))(t)) }
	setAge := func(path string, age time.Duration) {
		harness.Check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	}

	// One subtask uploads its new files while the other blocks the checkpoint.
	completedFiles, recordCount := listDirectory(), countRecords()
	p.WaitUntil("new state for every key", func() bool { return countRecords() > recordCount+100 })
	p.WriteFile("slow", "")
	harness.Must(session.TriggerCheckpoint(t.Context(), started.FlinkJobID))(t)
	var pendingFiles []string
	p.WaitUntil("a file of the checkpoint in progress", func() bool {
		pendingFiles = slices.DeleteFunc(listDirectory(), func(path string) bool { return slices.Contains(completedFiles, path) })
		isEmpty := func(path string) bool { return harness.Must(os.Stat(path))(t).Size() == 0 }
		return len(pendingFiles) > 0 && !slices.ContainsFunc(pendingFiles, isEmpty)
	})
	for _, path := range pendingFiles {
		setAge(path, 2*time.Hour)
	}
	orphan := filepath.Join(sharedDirectory, "00000000-0000-4000-9000-000000000000")
	harness.Check(t, os.WriteFile(orphan, []byte("data"), 0o600))
	setAge(orphan, 7*time.Hour)

	p.Run("gc", "--yes")
	assertEqual(t, "latestSnapshot during gc", p.GetStatus("orders").LatestSnapshot, started.LatestSnapshot)
	assertFilesExist(t, false, orphan)
	assertFilesExist(t, true, pendingFiles...)

	p.RemoveFile("slow.waiting")
	p.WaitUntil("the checkpoint to complete", func() bool { return p.GetStatus("orders").LatestSnapshot != started.LatestSnapshot })
	p.Run("cancel", "orders")
	checkpoint := p.GetStatus("orders").LatestSnapshot
	if actual := listSharedFiles(p, checkpoint); !slices.Contains(actual, pendingFiles[0]) {
		t.Fatalf("%s uses %q, expected %s among them", checkpoint, actual, pendingFiles[0])
	}
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"orders": job})
	p.Run("up", "orders")
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, checkpoint)
	p.WaitForOutputGrowth("orders")
}
