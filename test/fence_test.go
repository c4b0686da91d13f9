package test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/snapshot"
	"drey/internal/storage/file"
	"drey/test/harness"
	"drey/test/tier"
)

func TestRunIsFencedOnlyByRecordOfItsTermination(t *testing.T) {
	tier.RequireExtended(t)
	for _, testCase := range []struct {
		version   flink.Version
		mode      cluster.Mode
		scheduler string
	}{
		{harness.Version(), cluster.Session, "Default"},
		{"1.18.1", cluster.Application, "Default"},
		{"2.4.0", cluster.Application, "Adaptive"},
	} {
		t.Run(fmt.Sprint(testCase), func(t *testing.T) {
			p := newProject(t)
			p.Flink = testCase.version
			target := harness.With(harness.NewLocalCluster(testCase.mode), "config", keys{"jobmanager.scheduler": testCase.scheduler})
			p.WriteJobs(target, jobs{"orders": p.NewCounterJob("orders")})
			p.Run("up")

			store, directory := file.New(p.State), journal.JobDirectory(filepath.Join(p.State, p.Name, "orders"))
			records := journal.Journal{Store: store, Dir: directory.Journal()}
			head := harness.Must(records.ReadHead(t.Context()))(t)
			id := head.Current.FlinkJobID
			getNewestID := func(mustBeComplete bool) (newest int64) {
				for _, entry := range harness.Must(snapshot.ListCheckpoints(t.Context(), store, directory.CheckpointsOf(id)))(t) {
					if entry.Complete || !mustBeComplete {
						newest = max(newest, entry.ID)
					}
				}
				return newest
			}
			waitForCheckpoints := func(condition string) {
				start := getNewestID(false)
				p.WaitUntil("checkpoints with "+condition, func() bool { return getNewestID(true) > start+5 })
			}
			recordTermination := func(family flink.JobIDPrefix) {
				state := head.State
				state.Current = new(*state.Current)
				state.Current.Phase, state.Current.Termination = journal.PhaseEnded, &journal.Termination{Outcome: journal.OutcomeLost}
				head = head.NewSuccessor(state, "run 1 lost", "test", time.Now())
				head.Family = family
				harness.Check(t, records.Append(t.Context(), head))
			}

			harness.Check(t, os.Rename(directory.Journal(), p.Path("moved")))
			waitForCheckpoints("a moved journal")
			harness.Check(t, os.Rename(p.Path("moved"), directory.Journal()))
			damagedPath := filepath.Join(directory.Journal(), fmt.Sprintf("000000/%08d.json", head.Number+1))
			harness.Check(t, os.WriteFile(damagedPath, []byte(`{"current": {`), 0o600))
			waitForCheckpoints("a damaged record")
			harness.Check(t, os.Remove(damagedPath))
			recordTermination(directory.CopyFamily())
			waitForCheckpoints("the record of a copy")

			p.SignalProcess("jobmanager", syscall.SIGSTOP)
			recordTermination("")
			lastBegunID := getNewestID(false)
			p.SignalProcess("jobmanager", syscall.SIGCONT)
			var result *runner.JobResult
			p.WaitUntil("the job's result", func() bool {
				result = harness.Must(runner.ReadReports(t.Context(), store, directory.ReportsOf(id)))(t).JobResult
				return result != nil
			})
			assertEqual(t, "job state", result.State, flink.Canceled)
			if newest := getNewestID(true); newest == 0 || newest > lastBegunID {
				t.Errorf("the newest complete checkpoint is %d, expected one that had begun before the record, up to %d", newest, lastBegunID)
			}
		})
	}
}

func TestFrozenRunCommitsNothingBesideItsSuccessor(t *testing.T) {
	tier.RequireExtended(t)
	p := newProject(t)
	job := harness.With(p.NewCounterJob("orders"), "checkpoint-interval", "2s")
	p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"orders": job})
	p.Run("up")
	p.WaitForOutputGrowth("orders")
	reportsDirectory := harness.Must(filepath.Glob(filepath.Join(p.State, p.Name, "orders", "reports", "*")))(t)[0]
	successorSession := p.UseSharedSession("orders")

	p.SignalProcess("jobmanager", syscall.SIGSTOP)
	p.WriteJobFile(keys{"clusters": keys{"other": harness.NewRemoteCluster(successorSession.URL)}, "jobs": jobs{"orders": job}})
	p.Run("up", "--assume-dead", "1")
	p.WaitForOutputGrowth("orders")
	p.SignalProcess("jobmanager", syscall.SIGCONT)
	p.WaitUntil("the cancellation of run 1", func() bool {
		result := harness.Must(runner.ReadReports(t.Context(), file.New(p.State), reportsDirectory))(t).JobResult
		return result != nil && result.State == flink.Canceled
	})
	p.WaitForOutputGrowth("orders")
}
