package plan_test

import (
	"testing"

	"drey/internal/journal"
	"drey/internal/plan"
)

func TestReportsOfTheLastFailureAreKept(t *testing.T) {
	runs := []journal.Run{{Number: 1, FlinkJobID: "run1", Phase: journal.PhaseEnded}, {Number: 2, FlinkJobID: "run2", Phase: journal.PhaseEnded}}
	for name, test := range map[string]struct {
		failure        *journal.Failure
		expectedIsKept bool
	}{
		"no failure":                  {nil, false},
		"with a run number":           {&journal.Failure{Run: 2}, true},
		"without one, citing a trace": {&journal.Failure{Cause: "The whole trace is in " + jobDirectory.ReportsOf("run2")}, true},
		"without one, citing none":    {&journal.Failure{Cause: "its cluster is gone"}, false},
	} {
		inventory := plan.StorageInventory{Directory: jobDirectory, State: journal.State{LastFailure: test.failure}, Runs: runs}
		isUnused := inventory.FindUnusedReports(nil)
		if !isUnused[jobDirectory.ReportsOf("run1")] || isUnused[jobDirectory.ReportsOf("run2")] == test.expectedIsKept {
			t.Errorf("%s: unused reports are %v, expected run 2's to be kept: %t", name, isUnused, test.expectedIsKept)
		}
	}
}
