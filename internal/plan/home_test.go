package plan_test

import (
	"strings"
	"testing"

	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/release"
)

func withHomeFile(base *release.Release) *release.Release {
	r := *base
	r.HomeFiles = []release.HomeFile{{Path: "usrlib/udf.jar"}}
	r.ShippedFiles = []release.ShippedFile{{Path: "usrlib/udf.jar", Artifact: release.Artifact{Name: "udf.jar", SHA256: "udf"}}}
	return &r
}

func TestABareUpJoinsTheUpgradeToItsOwnHome(t *testing.T) {
	f := newFixture().withStagedRun(withHomeFile(v1), journal.PurposeUpgrade).withDesiredRelease(withHomeFile(v1))
	f.request.IsNamed = false
	if step := f.decideStep(); step.Action != plan.ActionJoin || step.Notice != "" {
		t.Errorf("the step is %s (%s), with the notice %q", step.Action, step.Reason, step.Notice)
	}
}

func TestOnlyANamedUpDeploysAnotherHome(t *testing.T) {
	for name, testCase := range map[string]struct {
		arrange  func(*fixture)
		expected plan.Action
	}{
		"a bare up":             {func(*fixture) {}, plan.ActionJoin},
		"a machine without it":  {func(f *fixture) { f.withDesiredRelease(v1).Current.Release = *withHomeFile(v1) }, plan.ActionJoin},
		"an accepted request":   {func(f *fixture) { f.withAcceptedRequest() }, plan.ActionDone},
		"a staged run":          {func(f *fixture) { f.withStagedRun(v2, journal.PurposeUpgrade).withDesiredRelease(withHomeFile(v2)) }, plan.ActionJoin},
		"a rolled-back release": {func(f *fixture) { f.withDesiredRelease(withHomeFile(v2)).RejectedRelease = v2 }, plan.ActionReject},
		"a deployed fix of the home": {func(f *fixture) {
			f.withOutcome(journal.OutcomeStopped).Current.Release, f.RejectedRelease = *withHomeFile(v1), v1
		}, plan.ActionStage},
		"a named up":             {func(f *fixture) { f.request.IsNamed = true }, plan.ActionStage},
		"another change with it": {func(f *fixture) { f.withDesiredRelease(withHomeFile(v2)) }, plan.ActionStage},
	} {
		f := newFixture().withDesiredRelease(withHomeFile(v1))
		f.request.IsNamed = false
		testCase.arrange(f)
		step := f.decideStep()
		if step.Action != testCase.expected {
			t.Errorf("%s: the step is %s (%s), expected %s", name, step.Action, step.Reason, testCase.expected)
		}
		if hasNotice := strings.Contains(step.Notice, "usrlib/udf.jar"); step.Action == plan.ActionJoin && !hasNotice {
			t.Errorf("%s: the notice %q does not name the file", name, step.Notice)
		}
	}
}
