package plan_test

import (
	"testing"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/plan"
)

func TestDecideWithoutFiles(t *testing.T) {
	withIdleCluster := newFixture()
	withIdleCluster.ClustersToDelete = []cluster.Instance{{ID: "old"}}
	withStandby := newFixture()
	withStandby.Standby = &journal.Standby{}
	for name, test := range map[string]struct {
		*fixture
		// expectedAction is empty if the decision needs the run's files.
		expectedAction plan.Action
	}{
		"an up with nothing to do":     {newFixture(), plan.ActionJoin},
		"a stop":                       {newFixture().withVerb(plan.VerbStop), plan.ActionRecord},
		"an upgrade":                   {newFixture().withDesiredRelease(newRelease("other")), ""},
		"a restart":                    {newFixture().withVerb(plan.VerbRestart), ""},
		"a job that Flink lacks":       {newFixture().withJobAbsentFrom("other"), ""},
		"a stop of a stopping run":     {newFixture().withStopRequest().withVerb(plan.VerbStop), ""},
		"a staged run":                 {newFixture().withStagedUpgrade(), ""},
		"a cluster that must be ended": {withIdleCluster, ""},
		"a standby":                    {withStandby, ""},
	} {
		test.observed.Checkpoints = nil
		step, isDecided := plan.DecideWithoutFiles(test.request, test.State, test.observed)
		if isDecided != (test.expectedAction != "") || isDecided && step.Action != test.expectedAction {
			t.Errorf("%s: DecideWithoutFiles = %q, %t, expected %q", name, step.Action, isDecided, test.expectedAction)
		}
	}
}
