package plan_test

import (
	"drey/internal/journal"
	"drey/internal/plan"
)

func listAdmissionCases() []testCase {
	deleted := journal.State{RunCount: 2, Intent: journal.IntentDeleted}
	return []testCase{
		{name: "restart fails for a job that has never run",
			arrange:        func(f *fixture) { f.withVerb(plan.VerbRestart).State = journal.State{} },
			expectedAction: plan.ActionFail, expectedCode: plan.CodeNeverRun},
		{name: "rollback fails without an earlier good release",
			arrange:        func(f *fixture) { f.withVerb(plan.VerbRollback).PreviousGoodRelease = nil },
			expectedAction: plan.ActionFail, expectedCode: plan.CodeNoRelease},
		{name: "delete is rejected while a run is live",
			arrange:        func(f *fixture) { f.withVerb(plan.VerbDelete) },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeRunAlive},
		{name: "delete with --yes retires the run",
			arrange: func(f *fixture) {
				f.withOutcome(journal.OutcomeStopped).withVerb(plan.VerbDelete).request.IsConfirmed = true
			},
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleDeleted},
		{name: "up of a deleted job is rejected",
			arrange:        func(f *fixture) { f.State = deleted },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeJobDeleted},
		{name: "a --drop-state that matches nothing is a usage error",
			arrange:        func(f *fixture) { f.withStagedUpgrade().Next.DropState = []string{"typo"} },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeInvalidArgument,
			checkState: func(state journal.State) bool { return state.LastFailure.IsUsageError && state.LastFailure.Run == 3 }},
		{name: "a failed rollback keeps the code and the run of the failure that caused it",
			arrange: func(f *fixture) {
				f.withStartingRun(v2).withOutcome(journal.OutcomeFailed).withStagedRun(v1, journal.PurposeRollback).withAcceptedRequest().observed.Next.Reports.Failure = "wrong password"
				f.LastFailure = &journal.Failure{Code: plan.CodeStartFailed, Run: 2, Cause: "run 2 failed to start"}
			},
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeBuildFailed,
			checkState: func(state journal.State) bool {
				return state.LastFailure.Code == plan.CodeStartFailed && state.LastFailure.Run == 2
			}},
	}
}
