package test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"drey/test/harness"
	"drey/test/tier"
)

func TestDamagedJournalRecordOfRunningJobIsReportedAndRepaired(t *testing.T) {
	tier.RequireExtended(t)
	p := newProject(t)
	session := p.UseSharedSession("orders")
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"orders": p.NewCounterJob("orders")})
	damageNewestRecord := func() (repair func()) {
		path := slices.Max(harness.Must(filepath.Glob(filepath.Join(p.State, p.Name, "orders", "journal", "*", "*.json")))(t))
		harness.Check(t, os.Truncate(path, 100))
		p.Start("doctor").ExpectExit(exitFailed, path+" is damaged", filepath.Base(path)+".damaged")
		p.Start("up").ExpectExit(exitFailed, "drey doctor")
		p.WaitForOutputGrowth("orders")
		return func() {
			harness.Check(t, os.Rename(path, path+".damaged"))
			p.Run("doctor")
		}
	}

	// The repair alone leaves the run running.
	p.Run("up")
	first := p.GetStatus("orders")
	damageNewestRecord()()
	p.Run("up")
	assertEqual(t, "job id after the repair", p.GetStatus("orders").FlinkJobID, first.FlinkJobID)
	assertEqual(t, "state after the repair", p.GetStatus("orders").State, "running")

	p.Run("restart", "orders")
	checkpoints := filepath.Dir(p.GetStatus("orders").LatestSnapshot)
	repair := damageNewestRecord()
	p.Run("cancel", "orders")
	assertEqual(t, "live runs after cancel", len(p.ListLiveRuns(session.Client, "orders")), 0)
	newest := slices.MaxFunc(harness.Must(filepath.Glob(filepath.Join(checkpoints, "chk-*", "_metadata")))(t), func(a, b string) int {
		return parseCheckpointID(t, filepath.Dir(a)) - parseCheckpointID(t, filepath.Dir(b))
	})

	repair()
	p.Run("cancel", "orders")
	assertEqual(t, "state", p.GetStatus("orders").State, "stopped")
	p.Run("up", "orders")
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, filepath.Dir(newest))
	assertEqual(t, "live runs", len(p.ListLiveRuns(session.Client, "orders")), 1)
	p.WaitForOutputGrowth("orders")
}
