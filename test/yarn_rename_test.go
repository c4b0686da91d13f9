package test

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"drey/internal/cluster"
	"drey/internal/storage"
	"drey/test/harness"
	"drey/test/tier"
)

func TestRenameDeleteAndGCWithStateOnHDFS(t *testing.T) {
	tier.RequireExtended(t)
	p := newYARNProject(t)
	job := harness.With(p.NewCounterJob("orders"), "config", incrementalRocksDB)
	p.WriteJobs(harness.NewYARNCluster(cluster.Session), jobs{"orders": job})
	p.Run("up")
	original := p.GetStatus("orders")
	p.Run("savepoint", "orders")

	p.WriteJobs(harness.NewYARNCluster(cluster.Session), jobs{"sales": job})
	p.Start("up").ExpectExit(exitRejected, "drey rename orders sales")
	p.Run("rename", "orders", "sales")
	p.Run("up")
	assertEqual(t, "job id after the rename", p.GetStatus("sales").FlinkJobID, original.FlinkJobID)
	p.WaitForOutputGrowth("orders")

	p.Run("cancel", "sales")
	p.Run("gc", "--yes")
	newest := p.GetStatus("sales").LatestSnapshot
	p.Run("up", "sales")
	assertEqual(t, "restoredFrom", p.GetStatus("sales").RestoredFrom, newest)
	p.WaitForOutputGrowth("orders")

	p.Start("delete", "sales", "--yes").ExpectExit(exitRejected)
	p.Run("down")
	p.AssertExactlyOnce("orders")
	p.Run("delete", "sales", "--yes")
	p.Run("verify", newest)
	p.Run("gc", "--yes")
	for _, name := range []string{"checkpoints", "savepoints"} {
		directory := p.StatePath("orders", name)
		entries, err := p.HDFS.List(t.Context(), directory)
		if !errors.Is(err, fs.ErrNotExist) {
			harness.Check(t, err)
		}
		for _, entry := range entries {
			t.Errorf("%s still exists, expected gc to delete it", storage.Join(directory, entry.Name))
		}
	}
	var history []struct{ Run int }
	p.RunJSON(&history, "history", "sales")
	assertEqual(t, "runs in the history", fmt.Sprint(history), "[{2} {1}]")
}
