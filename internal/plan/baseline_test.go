package plan_test

import (
	"reflect"
	"testing"

	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/release"
	"drey/internal/snapshot"
)

func TestSelectBaseline(t *testing.T) {
	type locations = []runner.SnapshotLocation
	running := locations{
		{Path: "file:///job/checkpoints/id", Prefix: "chk-"}, {Path: "file:///job/savepoints", Prefix: "3-"}, {Path: "file:///restored"},
	}
	for name, test := range map[string]struct {
		change   func(current, next *journal.Run)
		expected locations
	}{
		"upgrade":   {func(_, _ *journal.Run) {}, running},
		"unchanged": {func(current, next *journal.Run) { next.Release = current.Release }, nil},
		"fresh":     {func(_, next *journal.Run) { next.Fresh = true }, nil},
		"from": {
			func(current, next *journal.Run) { next.Release, next.From = current.Release, "/chosen" },
			locations{{Path: "file:///chosen"}},
		},
		"stopped":            {func(current, _ *journal.Run) { current.Phase = journal.PhaseEnded }, locations{{Path: "file:///job/checkpoints/id/chk-7"}}},
		"requested rollback": {func(_, next *journal.Run) { next.Purpose = journal.PurposeRollback }, running},
		"automatic rollback": {func(current, next *journal.Run) { current.StartVerified, next.Purpose = false, journal.PurposeRollback }, nil},
	} {
		current := &journal.Run{Number: 3, FlinkJobID: "id", Phase: journal.PhaseRunning, StartVerified: true, Restored: &journal.Snapshot{Path: "/restored"}}
		next := &journal.Run{Phase: journal.PhaseStaged, Release: release.Release{Parallelism: 2}}
		test.change(current, next)
		observed := plan.Observation{Directory: "/job", Checkpoints: []snapshot.Entry{{Path: "/job/checkpoints/id/chk-7", ID: 7, Complete: true}}}
		if actual := plan.SelectBaseline(journal.State{Current: current, Next: next}, observed); !reflect.DeepEqual(actual, test.expected) {
			t.Errorf("%s: locations are %v, expected %v", name, actual, test.expected)
		}
	}
}

func TestAStateThatIsRegisteredAgainNeedsConsent(t *testing.T) {
	createGraph := func(registered string) *runner.Graph {
		graph := newGraph("count")
		state := runner.OperatorState{Registered: []string{registered}, Stored: []string{"total"}, IsComplete: true}
		graph.State.Operators = map[string]runner.OperatorState{graph.Operators[0].ID: state}
		return graph
	}
	check := plan.CompatibilityCheck{Graph: *createGraph("total"), OldGraph: createGraph("totals"), Flink: "2.2.1", State: newMetadata("count")}
	_, err := check.Run()
	assertError(t, err, "--drop-state count/total")
	check.DropState = []string{"count/total"}
	_, err = check.Run()
	assertError(t, err, "")
}
