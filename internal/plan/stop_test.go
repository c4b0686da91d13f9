package plan_test

import (
	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
)

func listLateCheckpointCases() []testCase {
	listBoth := func(f *fixture) *fixture { return f.withStopRequest().withStopSavepoint(11).withCheckpoints(10, 12) }
	named := runner.JobResult{State: flink.Finished, StopSavepoint: "file:" + stopSavepoint}
	isStoppedAtSavepoint := func(state journal.State) bool {
		return !state.Current.Termination.IsExternal && state.Current.LastKnownSnapshot.Path == stopSavepoint
	}
	return []testCase{
		{name: "the runner names the savepoint",
			arrange:        func(f *fixture) { listBoth(f).withJobResult(named) },
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeStopped, checkState: isStoppedAtSavepoint},
		{name: "the runner names none",
			arrange:        func(f *fixture) { listBoth(f).withJobResult(runner.JobResult{State: flink.Finished}) },
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeStopped, checkState: isStoppedAtSavepoint},
		{name: "only Flink confirms the stop",
			arrange: func(f *fixture) {
				observed := &listBoth(f).observed.Current
				observed.Job.State, observed.Stop = flink.Finished, &rest.Operation{IsDone: true, Location: named.StopSavepoint}
			},
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeStopped, checkState: isStoppedAtSavepoint},
		{name: "neither Flink nor the runner reports the stop's result",
			arrange:        func(f *fixture) { listBoth(f).observed.Current.Job.State = flink.Finished },
			expectedAction: plan.ActionUnknown, expectedCode: plan.CodeUnreachable},
		{name: "a cancel has replaced the stop",
			arrange: func(f *fixture) {
				listBoth(f).observed.Current.Job.State, f.Current.Stop = flink.Finished, &journal.StopRequest{}
			},
			expectedAction: plan.ActionUnknown, expectedCode: plan.CodeUnreachable},
		{name: "the next run starts from the savepoint while the checkpoint is still listed",
			arrange:        func(f *fixture) { listBoth(f).withJobResult(named).applyNextStep() },
			expectedAction: plan.ActionStage, expectedSnapshot: stopSavepoint},
		{name: "a run that is lost after a failed stop is not recorded as stopped",
			arrange:        func(f *fixture) { f.withStopSavepoint(11).withClusterState(cluster.StateTerminated) },
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeLost},
		{name: "a run that fails after a failed stop is not recorded as stopped",
			arrange:        func(f *fixture) { f.withStopSavepoint(11).withJobResult(runner.JobResult{State: flink.Failed}) },
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeFailed},
		{name: "a run that was presumed dead reports its stop, and Flink has deleted the checkpoint after it",
			arrange: func(f *fixture) {
				listBoth(f).withClusterState(cluster.StateLost).request.AssumeDeadRun = f.Current.Number
				f.applyNextStep().withCheckpoints().observed.Current.Reports.JobResult = &named
			},
			expectedAction: plan.ActionStage, expectedSnapshot: stopSavepoint},
		{name: "a run whose stop is only presumed keeps a checkpoint that precedes the record",
			arrange: func(f *fixture) {
				f.withStopRequest().withStopSavepoint(11).withClusterState(cluster.StateLost).request.AssumeDeadRun = f.Current.Number
				f.applyNextStep().withCheckpoints(12)
			},
			expectedAction: plan.ActionStage, expectedSnapshot: checkpointPath(12)},
		{name: "a run that fails after its stop keeps the newer checkpoint",
			arrange: func(f *fixture) {
				listBoth(f).withJobResult(runner.JobResult{State: flink.Failed, StopSavepoint: named.StopSavepoint}).applyNextStep()
			},
			expectedAction: plan.ActionStage, expectedSnapshot: checkpointPath(12)},
	}
}
