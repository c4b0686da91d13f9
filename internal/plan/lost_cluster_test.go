package plan_test

import (
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/plan"
)

// withLostCluster leaves the JobManager reachable, with runningCount of the job's two tasks running.
func (f *fixture) withLostCluster(runningCount int) *fixture {
	current := &f.withInstance(application).observed.Current
	current.Cluster = cluster.Status{State: cluster.StateLost, Detail: "app ended as FAILED"}
	current.Job.Tasks = rest.TaskCounts{Total: 2, Running: runningCount, Scheduled: 2 - runningCount}
	if current.Job.IsWaitingForSlots() {
		current.SlotDemand = &plan.Slots{Required: 2, Total: 1}
	}
	return f
}

func listLostClusterCases() []testCase {
	return []testCase{
		{name: "a run that waits for slots in a lost cluster is cancelled before up is admitted",
			arrange:        func(f *fixture) { f.withLostCluster(0) },
			expectedAction: plan.ActionRecord, checkState: isCancelling},
		{name: "the cancellation goes to the lost cluster's JobManager",
			arrange: func(f *fixture) {
				f.withLostCluster(1).withVerb(plan.VerbRecover).withAcceptedRequest().applyNextStep()
			},
			expectedAction: plan.ActionRequestCancel},
		{name: "a run that was cancelled in a lost cluster is lost, and can be recovered",
			arrange:        func(f *fixture) { f.withLostCluster(0).applyNextStep().observed.Current.Job.State = flink.Canceled },
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeLost, expectedLifecycle: plan.LifecycleFailed},
		{name: "a start in a lost cluster is lost, so its release has not failed",
			arrange: func(f *fixture) {
				f.withStartingRun(v2).withLostCluster(0).applyNextStep().observed.Current.Job.State = flink.Canceled
			},
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeStartFailed, expectedOutcome: journal.OutcomeLost},
		{name: "a run whose tasks all run in a lost cluster continues",
			arrange:        func(f *fixture) { f.withLostCluster(2).withAcceptedRequest() },
			expectedAction: plan.ActionDone, expectedCode: plan.CodeSucceeded},
		{name: "a run that has free slots in a lost cluster continues",
			arrange:        func(f *fixture) { f.withLostCluster(0).withAcceptedRequest().observed.Current.SlotDemand.Free = 1 },
			expectedAction: plan.ActionDone, expectedCode: plan.CodeSucceeded},
		{name: "a run that restarts in its own slots in a lost cluster continues",
			arrange:        func(f *fixture) { f.withLostCluster(0).withAcceptedRequest().observed.Current.SlotDemand.Total = 2 },
			expectedAction: plan.ActionDone, expectedCode: plan.CodeSucceeded},
		{name: "a batch job that runs a stage in a lost cluster continues",
			arrange:        func(f *fixture) { f.withLostCluster(1).withAcceptedRequest().Current.CheckpointInterval = 0 },
			expectedAction: plan.ActionDone, expectedCode: plan.CodeSucceeded},
		{name: "a run that waits for slots in a live cluster continues",
			arrange: func(f *fixture) {
				f.withLostCluster(0).withAcceptedRequest().observed.Current.Cluster.State = cluster.StateRunning
			},
			expectedAction: plan.ActionDone, expectedCode: plan.CodeSucceeded},
	}
}

func TestOnlyRunThatDreyCanResumeIsPendingWorkInLostCluster(t *testing.T) {
	for purpose, expected := range map[journal.Purpose]bool{journal.PurposeUpgrade: true, journal.PurposeAdopted: false} {
		f := newFixture().withLostCluster(0)
		f.Current.Purpose = purpose
		if actual := plan.DeriveStatus("saver", f.State, f.observed).HasPendingWork; actual != expected {
			t.Errorf("HasPendingWork with purpose %s: actual %v, expected %v", purpose, actual, expected)
		}
	}
}
