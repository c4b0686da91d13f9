package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"drey/internal/flink/runner"
	"drey/internal/plan"
	"drey/internal/snapshot"
)

func assertError(t *testing.T, err error, problem string) {
	t.Helper()
	if (err == nil) != (problem == "") || !strings.Contains(fmt.Sprint(err), problem) {
		t.Errorf("error is %v, expected %q", err, problem)
	}
}

func TestCompatibilityCheck(t *testing.T) {
	countID := snapshot.OperatorID("count")
	for _, test := range []struct {
		name          string
		change        func(*plan.CompatibilityCheck)
		expectedError string
		edits         []runner.StateEdit
	}{
		{name: "the same operators fit", change: func(*plan.CompatibilityCheck) {}},
		{name: "a new operator fits", change: func(f *plan.CompatibilityCheck) { f.Graph = *newGraph("count", "audit") }},
		{name: "an operator without state may go", change: func(f *plan.CompatibilityCheck) { f.Graph, f.State.Operators[0].HasState = *newGraph(), false }},
		{name: "an alias takes the state over",
			change: func(f *plan.CompatibilityCheck) {
				f.Graph.Operators[0].ID, f.Graph.Operators[0].Alias = "other", countID
			}},
		{name: "a changed uid names the operator and the remedy",
			change:        func(f *plan.CompatibilityCheck) { f.Graph = *newGraph("tally") },
			expectedError: `operator "count" would be dropped; restore its uid, or accept the loss with --drop-state count`},
		{name: "state without a uid is named from the old graph",
			change: func(f *plan.CompatibilityCheck) {
				f.Graph, f.OldGraph, f.State.Operators[0].UID = *newGraph(), newGraph("count"), ""
			},
			expectedError: "--drop-state count"},
		{name: "a uid that a shell would split is given as its id",
			change:        func(f *plan.CompatibilityCheck) { f.State = newMetadata("my count") },
			expectedError: "--drop-state " + snapshot.OperatorID("my count")},
		{name: "state may be dropped by uid",
			change: func(f *plan.CompatibilityCheck) { f.Graph, f.DropState = *newGraph(), []string{"count"} }},
		{name: "state may be dropped by id",
			change: func(f *plan.CompatibilityCheck) { f.Graph, f.DropState = *newGraph(), []string{countID} }},
		{name: "permission to drop one operator's state covers no other",
			change: func(f *plan.CompatibilityCheck) {
				f.Graph, f.State, f.DropState = *newGraph(), newMetadata("count", "audit"), []string{"count"}
			},
			expectedError: `operator "audit"`},
		{name: "an operator that still exists is reset",
			change: func(f *plan.CompatibilityCheck) { f.DropState = []string{"count"} }, edits: []runner.StateEdit{{Operator: countID}}},
		{name: "an argument that matches nothing is an error",
			change: func(f *plan.CompatibilityCheck) { f.DropState = []string{"cuont"} }, expectedError: `--drop-state "cuont" matches nothing in the job or its state; it takes one of: count`},
		{name: "parallelism may reach the stored maximum", change: func(f *plan.CompatibilityCheck) { f.Graph.Operators[0].Parallelism = 128 }},
		{name: "parallelism may not pass it",
			change: func(f *plan.CompatibilityCheck) { f.Graph.Operators[0].Parallelism = 129 }, expectedError: "above its stored maximum of 128"},
		{name: "a compacting file sink may not scale up",
			change: func(f *plan.CompatibilityCheck) {
				f.Graph.Operators[0].Name, f.Graph.Operators[0].Parallelism, f.State.Operators[0].Parallelism = "compact-operator", 3, 2
			},
			expectedError: "'sink.parallelism' = '2'"},
		{name: "the maximum may not change",
			change: func(f *plan.CompatibilityCheck) { f.Graph.Operators[0].MaxParallelism = 256 }, expectedError: "its state has 128"},
		{name: "Flink may not be downgraded", change: func(f *plan.CompatibilityCheck) { f.Flink, f.WrittenBy = "1.20.3", "2.2.1" }, expectedError: "a downgrade"},
		{name: "Flink may be downgraded by a patch", change: func(f *plan.CompatibilityCheck) { f.WrittenBy = "2.2.9" }},
		{name: "a foreign snapshot's format shows a downgrade",
			change: func(f *plan.CompatibilityCheck) { f.Flink, f.State.Version = "1.20.3", 6 }, expectedError: "needs Flink 2.1"},
		{name: "the heap cannot load RocksDB's state",
			change: func(f *plan.CompatibilityCheck) { f.State.Backend = snapshot.RocksDBBackend }, expectedError: "the heap backend cannot load rocksdb state"},
		{name: "a canonical savepoint converts it", change: func(f *plan.CompatibilityCheck) { f.State.Backend, f.Converts = snapshot.RocksDBBackend, true }},
		{name: "state that drey cannot read is rejected",
			change: func(f *plan.CompatibilityCheck) { f.State, f.Unreadable = nil, snapshot.ErrUnsupportedFormat }, expectedError: "cannot be checked against its state"},
	} {
		t.Run(test.name, func(t *testing.T) {
			check := plan.CompatibilityCheck{Graph: *newGraph("count"), Flink: "2.2.1", State: newMetadata("count")}
			test.change(&check)
			result, err := check.Run()
			if assertError(t, err, test.expectedError); !slices.Equal(result.Edits, test.edits) {
				t.Errorf("edits are %v, expected %v", result.Edits, test.edits)
			}
		})
	}
}

func TestCheckGraph(t *testing.T) {
	for _, test := range []struct {
		name          string
		change        func(*runner.Graph)
		expectedError string
	}{
		{"drey's directory in another notation", func(g *runner.Graph) { g.CheckpointDir = "file:" + g.CheckpointDir + "/" }, ""},
		{"a batch job", func(g *runner.Graph) { *g = runner.Graph{Batch: true} }, ""},
		{"no checkpoints", func(g *runner.Graph) { g.CheckpointMillis = 0 }, "turns checkpoints off"},
		{"checkpoints in memory", func(g *runner.Graph) { g.CheckpointDir = "" }, "keeps checkpoints in memory"},
		{"no retention", func(g *runner.Graph) { g.Retention = "DELETE_ON_CANCELLATION" }, "Flink would delete"},
	} {
		t.Run(test.name, func(t *testing.T) {
			graph := newGraph("count")
			test.change(graph)
			assertError(t, plan.CheckGraph(*graph, jobDirectory), test.expectedError)
		})
	}
}
