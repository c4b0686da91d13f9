package plan_test

import (
	"errors"
	"time"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/release"
	"drey/internal/snapshot"
)

func listStateSelectionCases() []testCase {
	return []testCase{
		{name: "a job that died resumes from its newest checkpoint",
			arrange:        func(f *fixture) { f.withOutcome(journal.OutcomeLost).withCheckpoints(9, 10) },
			expectedAction: plan.ActionStage, expectedSnapshot: checkpointPath(10)},
		{name: "an empty chk-11 loses to a good chk-10, and the reason is given",
			arrange: func(f *fixture) {
				f.withOutcome(journal.OutcomeLost).withCheckpoints(11, 10).observed.Checkpoints[0].Complete = false
			},
			expectedAction: plan.ActionStage, expectedSnapshot: checkpointPath(10)},
		{name: "a newer checkpoint beats a savepoint",
			arrange:        func(f *fixture) { f.withOutcome(journal.OutcomeLost).withStopSavepoint(7) },
			expectedAction: plan.ActionStage, expectedSnapshot: checkpointPath(10)},
		{name: "the savepoint of a stop that reported failure beats an older checkpoint",
			arrange:        func(f *fixture) { f.withOutcome(journal.OutcomeFailed).withStopSavepoint(11) },
			expectedAction: plan.ActionStage, expectedSnapshot: stopSavepoint},
		{name: "after --fresh, the new chk-3 beats the old chk-50",
			arrange: func(f *fixture) {
				run := f.withStartingRun(v1).withOutcome(journal.OutcomeLost).withCheckpoints(3).Current
				run.Fresh, run.Restored, run.Replaced = true, nil, &journal.Snapshot{Path: "/old/chk-50", ID: 50}
			},
			expectedAction: plan.ActionStage, expectedSnapshot: checkpointPath(3)},
		{name: "a run that died before its first checkpoint passes its own snapshot on",
			arrange:        func(f *fixture) { f.withStartingRun(v1).withOutcome(journal.OutcomeLost) },
			expectedAction: plan.ActionStage, expectedSnapshot: restoredPath},
		{name: "a run known to have checkpointed never falls back on its parent",
			arrange:        func(f *fixture) { f.withOutcome(journal.OutcomeLost).withCheckpoints() },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeLatestStateLost},
		{name: "a snapshot that lacks a file is rejected, naming it and the older ones",
			arrange: func(f *fixture) {
				f.withOutcome(journal.OutcomeLost).withCheckpoints(10, 9).inspections[checkpointPath(10)] = plan.Inspection{
					Metadata: newMetadata(), Problems: []snapshot.Problem{{Path: "/a.sst", ActualSize: snapshot.MissingSize}}}
			},
			expectedAction: plan.ActionReject, expectedCode: plan.CodeSnapshotDamaged},
		{name: "a stop savepoint with an unreadable id is rejected, not passed over",
			arrange: func(f *fixture) {
				f.withOutcome(journal.OutcomeStopped).withStopSavepoint(-1).inspections[stopSavepoint] = plan.Inspection{Err: errors.New("cut short")}
			},
			expectedAction: plan.ActionReject, expectedCode: plan.CodeSnapshotDamaged},
		{name: "a snapshot in a format that drey cannot read is left to Flink",
			arrange: func(f *fixture) {
				f.withOutcome(journal.OutcomeLost).inspections[checkpointPath(10)] = plan.Inspection{Err: snapshot.ErrUnsupportedFormat}
			},
			expectedAction: plan.ActionStage, expectedSnapshot: checkpointPath(10)},
		{name: "a drained savepoint is not resumed implicitly",
			arrange: func(f *fixture) {
				f.withOutcome(journal.OutcomeStopped).withStopSavepoint(11).inspections[stopSavepoint] = plan.Inspection{Metadata: &snapshot.Metadata{Kind: snapshot.DrainedSavepoint}}
			},
			expectedAction: plan.ActionReject, expectedCode: plan.CodeSnapshotDrained},
		{name: "a job stopped from outside into another directory asks for --from",
			arrange: func(f *fixture) {
				f.withStartingRun(v1).withJobResult(runner.JobResult{State: flink.Finished, StopSavepoint: "file:/tmp/savepoint-x"}).applyNextStep()
			},
			expectedAction: plan.ActionReject, expectedCode: plan.CodeLatestStateLost},
		{name: "the savepoint of a failed stop does not pass for that of a later stop from outside",
			arrange: func(f *fixture) {
				f.withCheckpoints().withStopSavepoint(7).withJobResult(runner.JobResult{State: flink.Finished, StopSavepoint: "/tmp/savepoint-x"}).applyNextStep()
			},
			expectedAction: plan.ActionReject, expectedCode: plan.CodeLatestStateLost},
		{name: "the savepoint of a failed stop does not conceal that the job later finished",
			arrange: func(f *fixture) {
				f.withCheckpoints().withStopSavepoint(7).withJobResult(runner.JobResult{State: flink.Finished})
			},
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeFinished},
		{name: "a stop's savepoint counts even if the runner does not name it",
			arrange: func(f *fixture) {
				f.withStopRequest().withCheckpoints().withStopSavepoint(11).withJobResult(runner.JobResult{State: flink.Finished})
			},
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeStopped},
		{name: "--from must be a snapshot",
			arrange:        func(f *fixture) { f.withMissingSnapshot("/typo").request.From = "/typo" },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeSnapshotMissing},
		{name: "another job's snapshot needs --yes",
			arrange:        func(f *fixture) { f.request.From, f.conflicts.Owner = "/other", &plan.SnapshotOwner{Job: "augmenter"} },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeConfirmationRequired},
		{name: "a renamed job does not start empty",
			arrange: func(f *fixture) {
				f.State, f.conflicts.Orphans = journal.State{}, []string{"keeper"}
			},
			expectedAction: plan.ActionReject, expectedCode: plan.CodeUntrackedState},
		{name: "a job without a journal does not start empty beside its old state",
			arrange:        func(f *fixture) { f.State, f.conflicts.OldSnapshot = journal.State{}, checkpointPath(10) },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeUntrackedState},
	}
}

func listLivenessCases() []testCase {
	return []testCase{
		{name: "its cluster is gone",
			arrange:        func(f *fixture) { f.withClusterState(cluster.StateTerminated) },
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeLost,
			checkState: func(state journal.State) bool { return state.Current.LastKnownSnapshot.Path == checkpointPath(10) }},
		{name: "the JobManager that was given the job does not have it",
			arrange:        func(f *fixture) { f.withJobAbsentFrom("first") },
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeLost},
		{name: "unreachable is not terminated",
			arrange:        func(f *fixture) { f.withClusterState(cluster.StateRunning).observed.Now = decisionTime.Add(time.Hour) },
			expectedAction: plan.ActionUnknown, expectedCode: plan.CodeUnreachable},
		{name: "TaskManagers that outlive their JobManager are ended first",
			arrange:        func(f *fixture) { f.withClusterState(cluster.StateTerminating) },
			expectedAction: plan.ActionTerminateCluster},
		{name: "absence from another JobManager is not enough to confirm termination",
			arrange:        func(f *fixture) { f.withJobAbsentFrom("second") },
			expectedAction: plan.ActionWait},
		{name: "three intervals without a checkpoint confirm termination",
			arrange: func(f *fixture) {
				f.withJobAbsentFrom("second").observed.StorageClock.Now = decisionTime.Add(3 * time.Minute)
			},
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeLost},
		{name: "a clock that is ahead of the storage's confirms nothing",
			arrange:        func(f *fixture) { f.withJobAbsentFrom("second").observed.Now = decisionTime.Add(time.Hour) },
			expectedAction: plan.ActionWait},
		{name: "without a checkpoint the intervals count from the newest record",
			arrange: func(f *fixture) {
				f.withJobAbsentFrom("second").withCheckpoints().observed.StorageClock.HeadWrittenAt = decisionTime.Add(-time.Minute)
			},
			expectedAction: plan.ActionWait},
		{name: "without the storage's clock the run's state is unknown",
			arrange: func(f *fixture) {
				f.withJobAbsentFrom("second").observed.StorageClockError = errors.New("the disk is full")
			},
			expectedAction: plan.ActionUnknown, expectedCode: plan.CodeUnreachable},
		{name: "a cluster that YARN has lost is not enough to confirm termination",
			arrange:        func(f *fixture) { f.withClusterState(cluster.StateLost) },
			expectedAction: plan.ActionWait},
		{name: "a JobManager that denies access is no evidence of termination",
			arrange: func(f *fixture) {
				f.withClusterState(cluster.StateLost).withCheckpoints().observed.Current.QueryError = access.ErrDenied
			},
			expectedAction: plan.ActionUnknown, expectedCode: plan.CodeUnreachable},
		{name: "a cancel does not try indefinitely to end a cluster that YARN has lost",
			arrange: func(f *fixture) {
				f.Current.Instance.Mode, f.observed.Current.Cluster.State = cluster.Application, cluster.StateLost
				f.withJobAbsentFrom("first").withVerb(plan.VerbCancel).applyNextStep().withAcceptedRequest()
			},
			expectedAction: plan.ActionUnknown, expectedCode: plan.CodeUnreachable},
		{name: "an adopted run cannot be confirmed as lost by its checkpoints",
			arrange: func(f *fixture) {
				f.withJobAbsentFrom("second").withCheckpoints().Current.Purpose = journal.PurposeAdopted
			},
			expectedAction: plan.ActionUnknown, expectedCode: plan.CodeUnreachable},
		{name: "an unanswered submission is repeated, not read as absence",
			arrange:        func(f *fixture) { f.withStartingRun(v1).withJobAbsentFrom("first").withAcceptedRequest() },
			expectedAction: plan.ActionLaunch},
		{name: "a run that is cancelled before Flink lists it is settled by another submission",
			arrange: func(f *fixture) {
				f.withStartingRun(v1).withJobAbsentFrom("first").withVerb(plan.VerbCancel).applyNextStep().withAcceptedRequest()
			},
			expectedAction: plan.ActionLaunch},
		{name: "a job that ends during an observation is evaluated by the next, which has its savepoints",
			arrange: func(f *fixture) {
				f.withStopRequest().withStagedUpgrade().withCheckpoints().observed.Current.Reports.JobResult = &runner.JobResult{State: flink.Finished, StopSavepoint: stopSavepoint}
			},
			expectedAction: plan.ActionRequestStop},
		{name: "FINISHED without the runner's report may be a stop from outside",
			arrange:        func(f *fixture) { f.withCheckpoints().observed.Current.Job.State = flink.Finished },
			expectedAction: plan.ActionRecord, checkState: func(state journal.State) bool { return state.Current.Termination.IsExternal }},
		{name: "the runner's report is awaited by the JobManager's clock, when drey's is ahead",
			arrange: func(f *fixture) {
				current, endedAt := &f.withCheckpoints().observed.Current, decisionTime.Add(-5*time.Minute)
				current.Job.State, current.Job.EndedAt, current.JobManagerTime = flink.Finished, rest.Millis(endedAt.UnixMilli()), endedAt.Add(time.Second)
			},
			expectedAction: plan.ActionWait},
		{name: "--assume-dead goes on from unknown, and is recorded",
			arrange:        func(f *fixture) { f.withClusterState(cluster.StateRunning).request.AssumeDeadRun = 2 },
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeLost},
		{name: "--assume-dead is rejected for a run that Flink has",
			arrange:        func(f *fixture) { f.request.AssumeDeadRun = 2 },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeRunAlive},
		{name: "--assume-dead does not cover a run that becomes unreachable later in the command",
			arrange: func(f *fixture) {
				f.withStopRequest().withVerb(plan.VerbStop).withAcceptedRequest().withClusterState(cluster.StateRunning).request.AssumeDeadRun = 2
			},
			expectedAction: plan.ActionUnknown, expectedCode: plan.CodeUnreachable},
		{name: "a copy that the journal does not know blocks even --fresh",
			arrange: func(f *fixture) {
				f.State, f.request.Fresh, f.conflicts.UntrackedJobs = journal.State{}, true, []plan.ExternalJob{{ID: "abc"}}
			},
			expectedAction: plan.ActionReject, expectedCode: plan.CodeUntrackedJob},
	}
}

func listHandoverCases() []testCase {
	withFailedStop := func(f *fixture, failures ...string) {
		f.withStopRequest().withStagedUpgrade().RollbackPending = true
		f.observed.Current.Stop, f.observed.Current.Failures = &rest.Operation{IsDone: true, Trace: "Permission denied"}, newFailures(failures...)
	}
	return []testCase{
		{name: "an unchanged job is left alone", arrange: func(*fixture) {}, expectedAction: plan.ActionJoin},
		{name: "a changed job is staged beside the old run",
			arrange:        func(f *fixture) { f.withDesiredRelease(v2) },
			expectedAction: plan.ActionStage, checkState: isStagedWith(v2, journal.PurposeUpgrade)},
		{name: "the same change is joined, not repeated",
			arrange:        func(f *fixture) { f.withStagedRun(v2, journal.PurposeUpgrade).withDesiredRelease(v2) },
			expectedAction: plan.ActionJoin},
		{name: "a change is withdrawn when the job file goes back",
			arrange:        func(f *fixture) { f.withStagedRun(v2, journal.PurposeUpgrade) },
			expectedAction: plan.ActionRecord, checkState: hasNoStagedRun},
		{name: "the old run stops once the new one is built and fits",
			arrange:        func(f *fixture) { f.withStagedUpgrade() },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping, checkState: isRollbackPending},
		{name: "a main() that fails leaves the old run untouched",
			arrange:        func(f *fixture) { f.withStagedUpgrade().observed.Next.Reports.Failure = "NoSuchMethodError" },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeBuildFailed, checkState: isRejectedBeforeStop},
		{name: "a changed uid leaves the old run untouched",
			arrange:        func(f *fixture) { f.withStagedUpgrade().observed.Next.Reports.Graph = newGraph("tally") },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeStateIncompatible, checkState: isRejectedBeforeStop},
		{name: "a checkpoint directory of the job's own leaves the old run untouched",
			arrange:        func(f *fixture) { f.withStagedUpgrade().observed.Next.Reports.Graph.CheckpointDir = "/mine" },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeProgramRejected, checkState: isRejectedBeforeStop},
		{name: "the check is repeated when its checkpoint has just been replaced",
			arrange:        func(f *fixture) { f.withStagedUpgrade().withMissingSnapshot(checkpointPath(10)) },
			expectedAction: plan.ActionWait},
		{name: "a staged run that has lost its TaskManager gets another before the old run stops",
			arrange: func(f *fixture) {
				next := f.withStagedUpgrade().Next
				next.Instance.Mode, next.StagedAt, f.observed.Next.Cluster.TaskManagerMissing = cluster.Application, decisionTime, true
			},
			expectedAction: plan.ActionRestartTaskManager},
		{name: "a run whose own checkpoint was chosen is cancelled, since a stop would delete it",
			arrange:        func(f *fixture) { f.withStagedUpgrade().Next.From = checkpointPath(10) },
			expectedAction: plan.ActionRecord, checkState: isCancelling},
		{name: "a savepoint that cannot be written leaves the old run running",
			arrange:        func(f *fixture) { withFailedStop(f, "StopWithSavepointException") },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeSavepointFailed,
			checkState: func(state journal.State) bool {
				return state.Next == nil && state.Current.Phase == journal.PhaseRunning && !state.RollbackPending
			}},
		{name: "a savepoint that makes a task fail leaves the old run running",
			arrange:        func(f *fixture) { withFailedStop(f, "Could not complete snapshot 11") },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeSavepointFailed},
		{name: "a savepoint that a task's failure ended is evaluated once Flink lists that failure",
			arrange: func(f *fixture) {
				withFailedStop(f)
				f.observed.Current.Stop.Trace = "Checkpoint Coordinator is suspending."
			},
			expectedAction: plan.ActionWait},
		{name: "a job in a crash loop is cancelled instead of stopped",
			arrange:        func(f *fixture) { withFailedStop(f, "ArithmeticException") },
			expectedAction: plan.ActionRecord, checkState: isCancelling},
		{name: "the gate opens once the old run has terminated, and the state's age is shown",
			arrange:        func(f *fixture) { f.withStagedUpgrade().withOutcome(journal.OutcomeCancelled) },
			expectedAction: plan.ActionRecord, expectedSnapshot: checkpointPath(10),
			checkState: func(state journal.State) bool {
				return state.Current.Phase == journal.PhaseStarting && state.Current.Restored.Path == checkpointPath(10)
			}},
		{name: "a staged run whose session was restarted is replaced",
			arrange:        func(f *fixture) { f.withStagedUpgrade().observed.Next.JobManagerID = "second" },
			expectedAction: plan.ActionStage, checkState: isStagedAgain},
		{name: "a job that finishes during its restart does not run again",
			arrange: func(f *fixture) {
				f.withStagedRun(v1, journal.PurposeRestart).withVerb(plan.VerbRestart).withAcceptedRequest().withJobResult(runner.JobResult{State: flink.Finished}).applyNextStep()
			},
			expectedAction: plan.ActionReject, expectedCode: plan.CodeJobFinished},
		{name: "a job that finishes during its upgrade does not start again empty",
			arrange: func(f *fixture) {
				f.withStagedUpgrade().withJobResult(runner.JobResult{State: flink.Finished}).applyNextStep()
			},
			expectedAction: plan.ActionReject, expectedCode: plan.CodeJobFinished},
		{name: "a finished job whose file goes back does not run again",
			arrange:        func(f *fixture) { f.withStagedRun(v2, journal.PurposeUpgrade).withOutcome(journal.OutcomeFinished) },
			expectedAction: plan.ActionRecord, checkState: hasNoStagedRun},
	}
}

func listStartCases() []testCase {
	hasRestoreMismatch := func(state journal.State) bool {
		return state.Current.RestoreMismatch && state.Current.Phase == journal.PhaseStopping
	}
	withEmptyRestore := func(f *fixture) *fixture {
		stats := f.withStartingRun(v2).withCheckpoints(1).observed.Current.Stats
		stats.Latest.Restored, stats.Counts.Total = nil, 1
		return f
	}
	return []testCase{
		{name: "a starting run's first checkpoint is triggered",
			arrange:        func(f *fixture) { f.withStartingRun(v2).withAcceptedRequest() },
			expectedAction: plan.ActionTriggerCheckpoint},
		{name: "the first checkpoint makes a release the last good one",
			arrange:        func(f *fixture) { f.withStartingRun(v2).withAcceptedRequest().withCheckpoints(5) },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleRunning,
			checkState: func(state journal.State) bool {
				return state.LastGoodRelease.Jar == v2.Jar && state.PreviousGoodRelease == v1 && !state.RollbackPending
			}},
		{name: "a run is marked as a restore mismatch if Flink restored another snapshot",
			arrange: func(f *fixture) {
				f.withStartingRun(v2).withAcceptedRequest().observed.Current.Stats.Latest.Restored.Path = "/other"
			},
			expectedAction: plan.ActionRecord, checkState: hasRestoreMismatch},
		{name: "a run is marked as a restore mismatch if Flink restored nothing",
			arrange:        func(f *fixture) { withEmptyRestore(f).withAcceptedRequest() },
			expectedAction: plan.ActionRecord, checkState: hasRestoreMismatch},
		{name: "a restore mismatch is recorded before a stop can save the wrong state",
			arrange:        func(f *fixture) { withEmptyRestore(f).withVerb(plan.VerbStop) },
			expectedAction: plan.ActionRecord, checkState: hasRestoreMismatch},
		{name: "after a restore mismatch, the run's checkpoints are not the job's",
			arrange: func(f *fixture) {
				withEmptyRestore(f).applyNextStep().withJobResult(runner.JobResult{State: flink.Canceled}).applyNextStep().withStagedRun(v1, journal.PurposeRollback).withAcceptedRequest()
			},
			expectedAction: plan.ActionRecord, expectedSnapshot: restoredPath},
		{name: "a failover to its own checkpoint is no wrong restore",
			arrange: func(f *fixture) {
				f.withStartingRun(v2).withAcceptedRequest().withCheckpoints(5).observed.Current.Stats.Latest.Restored.Path = checkpointPath(5)
			},
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleRunning},
		{name: "a checkpoint outside drey's directory aborts the run, and is recorded",
			arrange: func(f *fixture) {
				f.withStartingRun(v2).withAcceptedRequest().observed.Current.Stats.Latest.Completed = &rest.Checkpoint{ID: 5, Path: "/mine/chk-5"}
			},
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping,
			checkState: func(state journal.State) bool { return state.Current.LastKnownSnapshot.Path == "/mine/chk-5" }},
		{name: "a wait for its tasks reports what the cluster waits for",
			arrange: func(f *fixture) {
				f.withStartingRun(v2).withAcceptedRequest().observed.Current.Cluster.Detail, f.observed.Current.Job.Tasks.Running = "the queue is full", 0
			},
			expectedAction: plan.ActionWait},
		{name: "one failure causes a wait",
			arrange: func(f *fixture) {
				f.withStartingRun(v2).withAcceptedRequest().observed.Current.Failures, f.observed.Current.Job.Tasks.Running = newFailures("a"), 0
			},
			expectedAction: plan.ActionWait},
		{name: "three failures abort a start",
			arrange: func(f *fixture) {
				f.withStartingRun(v2).withAcceptedRequest().observed.Current.Failures = newFailures("a", "b", "c")
			},
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "an aborted run counts as finished if it finishes before the cancel arrives",
			arrange: func(f *fixture) {
				f.withStartingRun(v2).withAcceptedRequest().observed.Current.Failures = newFailures("a", "b", "c")
				f.applyNextStep().withJobResult(runner.JobResult{State: flink.Finished})
			},
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeFinished},
	}
}

func listRollbackCases() []testCase {
	failed := func(f *fixture) *fixture { return f.withStartingRun(v2).withOutcome(journal.OutcomeFailed) }
	withStagedRollback := func(f *fixture) *fixture { return failed(f).withStagedRun(v1, journal.PurposeRollback) }
	withBlockedRecovery := func(f *fixture) { f.withVerb(plan.VerbRecover).observed.RollbackBlocker = errors.New("no key") }
	isRollbackCleared := func(state journal.State) bool { return !state.RollbackPending }
	withNewValue := func(f *fixture) *fixture {
		good := *f.LastGoodRelease
		good.Variables, f.LastGoodRelease = map[string]release.Fingerprint{"PASSWORD": {Sum: "old"}}, &good
		f.Next.Release.Variables = map[string]release.Fingerprint{"PASSWORD": {Sum: "new"}}
		return f
	}
	withFailedFreshRun := func(f *fixture, outcome journal.Outcome) *fixture {
		run := f.withStartingRun(v2).withOutcome(outcome).Current
		run.Fresh, run.Restored, run.Replaced = true, nil, run.Restored
		return f
	}
	return []testCase{
		{name: "a release that failed to start is rolled back to the last good one",
			arrange:        func(f *fixture) { failed(f).withAcceptedRequest() },
			expectedAction: plan.ActionStage, checkState: isStagedWith(v1, journal.PurposeRollback)},
		{name: "a rollback resumes from the failed release's checkpoint, if there is one",
			arrange:        func(f *fixture) { withStagedRollback(f).withAcceptedRequest().withCheckpoints(5) },
			expectedAction: plan.ActionRecord, expectedSnapshot: checkpointPath(5),
			checkState: func(state journal.State) bool { return state.RejectedRelease.Jar == v2.Jar && !state.RollbackPending }},
		{name: "a rollback is rejected if the last good release is incompatible with that checkpoint",
			arrange: func(f *fixture) {
				withStagedRollback(f).withAcceptedRequest().withCheckpoints(5).inspections[checkpointPath(5)] = plan.Inspection{Metadata: newMetadata("count", "audit")}
			},
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeStateIncompatible,
			checkState: func(state journal.State) bool { return state.Next == nil && !state.RollbackPending }},
		{name: "a rollback to other values of the variables is itself rolled back if it fails",
			arrange:        func(f *fixture) { withNewValue(withStagedRollback(f).withAcceptedRequest()) },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStarting, checkState: isRollbackPending},
		{name: "a rollback is tried once if its main() fails",
			arrange: func(f *fixture) {
				withStagedRollback(f).withAcceptedRequest().observed.Next.Reports.Failure = "wrong password"
			},
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeBuildFailed, checkState: isRollbackCleared},
		{name: "a rollback is not staged without the values of the last good release",
			arrange:        func(f *fixture) { failed(f).withAcceptedRequest().observed.RollbackBlocker = errors.New("no key") },
			expectedAction: plan.ActionFail, expectedCode: plan.CodeRollbackBlocked},
		{name: "a lost run is recovered if its rollback cannot run",
			arrange:        func(f *fixture) { withBlockedRecovery(f.withStartingRun(v2).withOutcome(journal.OutcomeLost)) },
			expectedAction: plan.ActionStage, checkState: func(state journal.State) bool {
				return isStagedWith(v2, journal.PurposeRecovery)(state) && state.RollbackPending
			}},
		{name: "a lost run is not recovered if its rollback can run",
			arrange:        func(f *fixture) { f.withStartingRun(v2).withOutcome(journal.OutcomeLost).withVerb(plan.VerbRecover) },
			expectedAction: plan.ActionJoin},
		{name: "a run that failed to start is not recovered, even if its rollback cannot run",
			arrange:        func(f *fixture) { withBlockedRecovery(failed(f)) },
			expectedAction: plan.ActionJoin},
		{name: "up of the failed release does not wait for a rollback that cannot run",
			arrange:        func(f *fixture) { failed(f).observed.RollbackBlocker = errors.New("no key") },
			expectedAction: plan.ActionStage, checkState: isStagedWith(v2, journal.PurposeResume)},
		{name: "a rollback is pending again when it was lost, and the failed release cannot be recovered",
			arrange: func(f *fixture) {
				failed(f).withStagedRun(v2, journal.PurposeRecovery).withVerb(plan.VerbRecover).withAcceptedRequest().RollbackPending = false
				f.inspections[restoredPath] = plan.Inspection{Metadata: newMetadata("count", "audit")}
			},
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeStateIncompatible, checkState: isRollbackPending},
		{name: "a rollback stays pending while it waits at the gate, where another change may replace it",
			arrange:        func(f *fixture) { failed(f).withAcceptedRequest() },
			expectedAction: plan.ActionStage, checkState: isRollbackPending},
		{name: "up of the failed release waits for the rollback",
			arrange:        func(f *fixture) { withStagedRollback(f) },
			expectedAction: plan.ActionJoin},
		{name: "a release that was rolled back is not tried again implicitly",
			arrange:        func(f *fixture) { f.withDesiredRelease(v2).RejectedRelease = v2 },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeReleaseRolledBack},
		{name: "a repeated --fresh does not join a run that is staged with --from",
			arrange: func(f *fixture) {
				f.withStagedRun(v1, journal.PurposeRestart).withDesiredRelease(v1)
				f.Current.Fresh, f.Next.From, f.request.Fresh = true, restoredPath, true
			},
			expectedAction: plan.ActionStage, checkState: func(state journal.State) bool { return state.Next.Fresh }},
		{name: "a rollback undoes --fresh",
			arrange: func(f *fixture) {
				withFailedFreshRun(f, journal.OutcomeFailed).withStagedRun(v1, journal.PurposeRollback).withAcceptedRequest()
			},
			expectedAction: plan.ActionRecord, expectedSnapshot: restoredPath},
		{name: "state that --fresh replaced outlasts a run that is lost",
			arrange: func(f *fixture) {
				withFailedFreshRun(f, journal.OutcomeLost).withStagedRun(v2, journal.PurposeResume).withAcceptedRequest()
			},
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStarting,
			checkState: func(state journal.State) bool { return state.Current.Replaced.Path == restoredPath }},
		{name: "state that --fresh replaced does not outlast a run that finishes",
			arrange: func(f *fixture) {
				withFailedFreshRun(f, journal.OutcomeFinished).withStagedRun(v1, journal.PurposeUpgrade).withAcceptedRequest()
			},
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStarting,
			checkState: func(state journal.State) bool { return state.Current.Replaced == nil }},
		{name: "drey rollback goes to the good release before",
			arrange:        func(f *fixture) { f.withVerb(plan.VerbRollback) },
			expectedAction: plan.ActionStage, checkState: isStagedWith(v0, journal.PurposeRollback)},
		{name: "a failed drey rollback leaves a starting run its automatic one",
			arrange: func(f *fixture) {
				f.withStartingRun(v2).withStagedRun(v1, journal.PurposeRollback).withVerb(plan.VerbRollback).withAcceptedRequest()
				f.observed.Next.Reports = runner.Reports{Failure: "java.io.IOException: no route to host"}
			},
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeBuildFailed, expectedLifecycle: plan.LifecycleStarting, checkState: isRollbackPending},
		{name: "drey rollback is itself rolled back if it fails",
			arrange: func(f *fixture) {
				f.withStagedRun(v0, journal.PurposeRollback).withVerb(plan.VerbRollback).withAcceptedRequest().withOutcome(journal.OutcomeStopped)
			},
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStarting, checkState: isRollbackPending},
		{name: "drey rollback, repeated before it is complete, does not go forward again",
			arrange: func(f *fixture) {
				f.withStartingRun(v0).withVerb(plan.VerbRollback).Current.Purpose = journal.PurposeRollback
			},
			expectedAction: plan.ActionJoin},
		{name: "drey rollback withdraws an upgrade that has not touched the job",
			arrange:        func(f *fixture) { f.withStagedRun(v2, journal.PurposeUpgrade).withVerb(plan.VerbRollback) },
			expectedAction: plan.ActionRecord, checkState: hasNoStagedRun},
		{name: "drey rollback after an interrupted upgrade goes no further back than where that began",
			arrange: func(f *fixture) {
				f.withStagedRun(v2, journal.PurposeUpgrade).withOutcome(journal.OutcomeStopped).withVerb(plan.VerbRollback)
			},
			expectedAction: plan.ActionStage, checkState: isStagedWith(v1, journal.PurposeRollback)},
	}
}

func listStopAndRecoveryCases() []testCase {
	return []testCase{
		{name: "a job stopped by name stays stopped until it is named",
			arrange: func(f *fixture) {
				f.withOutcome(journal.OutcomeStopped).Intent, f.request.IsNamed = journal.IntentStoppedByName, false
			},
			expectedAction: plan.ActionDone, expectedCode: plan.CodeNothingToDo},
		{name: "a stop withdraws a change and clears a pending rollback",
			arrange: func(f *fixture) {
				f.withStagedRun(v2, journal.PurposeUpgrade).withVerb(plan.VerbStop).RollbackPending = true
			},
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping,
			checkState: func(state journal.State) bool {
				return state.Next == nil && !state.RollbackPending && state.Intent == journal.IntentStoppedByName
			}},
		{name: "recovery resumes a job that died",
			arrange:        func(f *fixture) { f.withOutcome(journal.OutcomeLost).withVerb(plan.VerbRecover) },
			expectedAction: plan.ActionStage, checkState: isStagedWith(v1, journal.PurposeRecovery)},
		{name: "recovery resumes a job that was stopped for a change that did not complete",
			arrange:        func(f *fixture) { f.withStopRequest().withOutcome(journal.OutcomeStopped).withVerb(plan.VerbRecover) },
			expectedAction: plan.ActionStage, checkState: isStagedWith(v1, journal.PurposeRecovery)},
		{name: "recovery leaves a job that a user stopped",
			arrange: func(f *fixture) {
				f.withStopRequest().withOutcome(journal.OutcomeStopped).withVerb(plan.VerbRecover).Intent = journal.IntentStopped
			},
			expectedAction: plan.ActionJoin},
		{name: "recovery leaves a job that was cancelled from outside",
			arrange: func(f *fixture) {
				f.withJobResult(runner.JobResult{State: flink.Canceled}).applyNextStep().withVerb(plan.VerbRecover)
			},
			expectedAction: plan.ActionJoin},
	}
}

func listConclusionCases() []testCase {
	withLaterRun := func(f *fixture) *fixture {
		f.request.Accepted, f.request.AwaitedRun = true, 1
		return f
	}
	return []testCase{
		{name: "a later run of the same release satisfies an up",
			arrange:        func(f *fixture) { withLaterRun(f) },
			expectedAction: plan.ActionDone, expectedCode: plan.CodeSucceeded},
		{name: "a later run does not satisfy an up --fresh",
			arrange:        func(f *fixture) { withLaterRun(f).request.Fresh = true },
			expectedAction: plan.ActionFail, expectedCode: plan.CodeSuperseded},
		{name: "a later run does not satisfy a rollback",
			arrange:        func(f *fixture) { withLaterRun(f).withVerb(plan.VerbRollback) },
			expectedAction: plan.ActionFail, expectedCode: plan.CodeSuperseded},
		{name: "a rejected change reports that the old run continues",
			arrange: func(f *fixture) {
				f.withStagedUpgrade().observed.Next.Reports.Graph = newGraph()
				f.applyNextStep()
			},
			expectedAction: plan.ActionReject, expectedCode: plan.CodeStateIncompatible},
		{name: "a change that was rolled back fails",
			arrange: func(f *fixture) {
				withLaterRun(f).withDesiredRelease(v2).Current.Purpose, f.LastFailure = journal.PurposeRollback, &journal.Failure{Cause: "NullPointerException"}
			},
			expectedAction: plan.ActionFail, expectedCode: plan.CodeUnspecified},
	}
}
