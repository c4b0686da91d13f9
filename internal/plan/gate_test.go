package plan_test

import (
	"drey/internal/cluster"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
)

// withFullQueue stages an upgrade whose JobManager does not fit into the queue of the current run.
func (f *fixture) withFullQueue(build *plan.LocalBuild) *fixture {
	f.withInstance(application).withStagedUpgrade().Next.Instance = application
	f.observed.Current.Cluster.Queue, f.observed.LocalBuild = "root.jobs", build
	f.observed.Next = plan.RunObservation{
		Submission: plan.Submission{State: plan.SubmissionSettled},
		Cluster:    cluster.Status{State: cluster.StatePending, Queue: "root.jobs", InsufficientResources: true, IsQueueFull: true},
	}
	return f
}

// withBlockedTaskManager stages an upgrade that is built, and whose TaskManager does not fit into the queue.
func (f *fixture) withBlockedTaskManager() *fixture {
	f.withFullQueue(nil).Next.StagedAt = decisionTime
	f.observed.Next.Cluster = cluster.Status{State: cluster.StateRunning, Queue: "root.jobs", IsTaskManagerBlocked: true}
	f.observed.Next.Reports.Graph = newGraph("count")
	return f
}

func newLocalBuild(uid string) *plan.LocalBuild {
	return &plan.LocalBuild{Reports: runner.Reports{Graph: newGraph(uid)}}
}

func listFullQueueCases() []testCase {
	return []testCase{
		{name: "a slow scheduler does not stop the old run",
			arrange:        func(f *fixture) { f.withFullQueue(nil).observed.Next.Cluster.IsQueueFull = false },
			expectedAction: plan.ActionWait},
		{name: "another full queue does not stop the old run",
			arrange:        func(f *fixture) { f.withFullQueue(nil).observed.Next.Cluster.Queue = "root.other" },
			expectedAction: plan.ActionWait},
		{name: "a second JobManager that the old run blocks is not awaited",
			arrange: func(f *fixture) {
				status := &f.withBlockedTaskManager().observed.Next.Cluster
				status.State, status.JobManagerPending, status.IsQueueFull, status.InsufficientResources = cluster.StatePending, true, true, true
				status.IsTaskManagerBlocked = false
			},
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "a TaskManager that the old run blocks is not awaited",
			arrange:        func(f *fixture) { f.withBlockedTaskManager() },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "a stopped run's cluster that blocks a TaskManager is terminated",
			arrange: func(f *fixture) {
				f.withInstance(application).withStartingRun(v1).withAcceptedRequest().ClustersToDelete = []cluster.Instance{application}
				f.observed.Current.Cluster.IsTaskManagerBlocked = true
			},
			expectedAction: plan.ActionDeleteIdleCluster},
		{name: "a TaskManager in another full queue is awaited",
			arrange:        func(f *fixture) { f.withBlockedTaskManager().observed.Next.Cluster.Queue = "root.other" },
			expectedAction: plan.ActionWait},
		{name: "a blocked TaskManager does not stop the old run before the job is built",
			arrange:        func(f *fixture) { f.withBlockedTaskManager().observed.Next.Reports.Graph = nil },
			expectedAction: plan.ActionWait},
		{name: "in a full queue the job is built locally first",
			arrange:        func(f *fixture) { f.withFullQueue(nil) },
			expectedAction: plan.ActionBuildLocally},
		{name: "in a full queue an unchanged release needs no build",
			arrange:        func(f *fixture) { f.withFullQueue(nil).Next.Release = *v1 },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "in a full queue a compatible local build stops the old run",
			arrange:        func(f *fixture) { f.withFullQueue(newLocalBuild("count")) },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "in a full queue an incompatible local build is rejected",
			arrange:        func(f *fixture) { f.withFullQueue(newLocalBuild("other")) },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeStateIncompatible, checkState: isRejectedBeforeStop},
		{name: "in a full queue a failed local build is rejected",
			arrange:        func(f *fixture) { f.withFullQueue(&plan.LocalBuild{Reports: runner.Reports{Failure: "main() fails"}}) },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeBuildFailed, checkState: isRejectedBeforeStop},
		{name: "in a full queue a machine that cannot build the job stops the old run unchecked",
			arrange:        func(f *fixture) { f.withFullQueue(&plan.LocalBuild{Unavailable: "no Java"}) },
			expectedAction: plan.ActionRecord, checkState: func(state journal.State) bool { return state.RollbackPending }},
	}
}

func listOldRunnerCases() []testCase {
	// Dropping the state of an operator that the job keeps is a state edit.
	stageWithOldRunner := func(f *fixture, dropState ...string) *fixture {
		f.withStagedUpgrade().Next.DropState, f.observed.Next.Reports.Graph.Version = dropState, 0
		return f
	}
	return []testCase{
		{name: "the first release's runner starts a run without state edits",
			arrange:        func(f *fixture) { stageWithOldRunner(f) },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "the first release's runner is replaced before the stop if the run needs state edits",
			arrange:        func(f *fixture) { stageWithOldRunner(f, "count") },
			expectedAction: plan.ActionStage, expectedLifecycle: plan.LifecycleReplacing, checkState: isStagedAgain},
		{name: "the first release's runner is replaced at the gate if the run needs state edits",
			arrange:        func(f *fixture) { stageWithOldRunner(f, "count").withOutcome(journal.OutcomeLost) },
			expectedAction: plan.ActionStage, checkState: isStagedAgain},
		{name: "a command replaces the first release's runner only once",
			arrange:        func(f *fixture) { stageWithOldRunner(f, "count").request.HasStagedRun = true },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeLaunchFailed, checkState: isRejectedBeforeStop},
	}
}
