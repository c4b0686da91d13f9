package compat

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"drey/internal/flink/runner"
	"drey/internal/snapshot"
)

func createStateReport(state runner.OperatorState) runner.StateReport {
	return runner.StateReport{HasBaseline: true, Operators: map[string]runner.OperatorState{"id": state}}
}

// findingSummary is a StateFinding without its wording: the state that --drop-state accepts, and the names in its message.
type findingSummary struct{ state, quotedNames string }

func summarizeFindings(findings []StateFinding) (summaries []findingSummary) {
	for _, finding := range findings {
		summaries = append(summaries, findingSummary{finding.State, strings.Join(regexp.MustCompile(`"[^"]*"`).FindAllString(finding.Message, -1), " ")})
	}
	return summaries
}

func TestCheckOperatorComparesStateNames(t *testing.T) {
	total, totals := []string{"total"}, []string{"totals"}
	renamed := runner.OperatorState{Registered: totals, Stored: total, IsComplete: true}
	rejection := []findingSummary{{"total", `"total" "totals"`}}
	for name, testCase := range map[string]struct {
		current, previous runner.OperatorState
		expected          []findingSummary
	}{
		"renamed":                      {renamed, runner.OperatorState{Registered: total, IsComplete: true}, rejection},
		"renamed, no previous report":  {renamed, runner.OperatorState{}, rejection},
		"unregistered in previous run": {renamed, renamed, nil},
		"added":                        {current: runner.OperatorState{Registered: []string{"extra", "total"}, Stored: total, IsComplete: true}},
		"incomplete analysis":          {current: runner.OperatorState{Registered: totals, Stored: total}},
		"registered again": {
			runner.OperatorState{Registered: total, Stored: total, IsComplete: true}, renamed,
			[]findingSummary{{"total", `"total"`}},
		},
		"conflicts": {
			current:  runner.OperatorState{Conflicts: []runner.StateConflict{{Detail: `"a"`}, {State: "total", Detail: `"b"`}}},
			expected: []findingSummary{{"", `"a"`}, {"", `"total" "b"`}},
		},
	} {
		reports := StateReports{createStateReport(testCase.current), createStateReport(testCase.previous)}
		if actual := summarizeFindings(reports.CheckOperator("id", snapshot.Operator{ID: "id"})); !reflect.DeepEqual(actual, testCase.expected) {
			t.Errorf("%s: got %q, expected %q", name, actual, testCase.expected)
		}
	}
}

func TestFindingIsAcceptedOnlyByItsOperatorAndState(t *testing.T) {
	finding := StateFinding{"a/b c", "lost"}
	for argument, expected := range map[string]bool{"x/y/a/b c": true, "x/y": false, "x/a/b c": false, "x/y/b c": false} {
		if actual := finding.IsAccepted([]string{argument}, func(operator string) bool { return operator == "x/y" }); actual != expected {
			t.Errorf("--drop-state %s: got %v, expected %v", argument, actual, expected)
		}
	}
	const expected = `op: lost; revert that, or accept it for this state alone with --drop-state 'x/y/a/b c'`
	if actual := finding.FormatError("op", "x/y"); actual != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}

func TestDetectRenamesNeedsANewStateBesideAnUnverifiedOne(t *testing.T) {
	total, both := []string{"total"}, []string{"total", "totals"}
	for name, testCase := range map[string]struct {
		registered, checkpointed, expected []string
	}{
		"renamed":        {nil, both, []string{`operator "count" started "totals" empty, and may no longer register "total"`}},
		"unchanged":      {nil, total, nil},
		"added":          {total, both, nil},
		"operator reset": {nil, []string{"totals"}, nil},
	} {
		graph := runner.Graph{
			Operators: []runner.Operator{{ID: "id", UID: "count"}},
			State:     createStateReport(runner.OperatorState{Registered: testCase.registered, Stored: total}),
		}
		checkpoint := &snapshot.Metadata{Operators: []snapshot.Operator{{ID: "id", KeyedStates: testCase.checkpointed}}}
		if actual := DetectRenames(graph, checkpoint); !reflect.DeepEqual(actual, testCase.expected) {
			t.Errorf("%s: got %q, expected %q", name, actual, testCase.expected)
		}
	}
}
