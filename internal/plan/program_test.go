package plan_test

import (
	"drey/internal/journal"
	"drey/internal/plan"
)

func listProgramRejectionCases() []testCase {
	return []testCase{
		{name: "the runner's rejection rejects a new release",
			arrange:        func(f *fixture) { f.withStagedUpgrade().observed.Next.Reports.Graph.Rejection = "a second job" },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeProgramRejected, checkState: isRejectedBeforeStop},
		{name: "the runner's rejection does not apply to the last good release",
			arrange: func(f *fixture) {
				f.withStagedRun(v1, journal.PurposeRestart).withVerb(plan.VerbRestart).withAcceptedRequest().observed.Next.Reports.Graph.Rejection = "a second job"
			},
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "a state backend that Flink has removed",
			arrange:        func(f *fixture) { f.withStagedUpgrade().observed.Next.Reports.Graph.Backend = "filesystem" },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeProgramRejected, checkState: isRejectedBeforeStop},
	}
}
