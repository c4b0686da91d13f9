package query

import (
	"fmt"
	"os"
	"testing"

	"drey/internal/flink/runner"
	"drey/internal/project/projecttest"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

func TestALineageGetsAnOwnerOnlyIfTheMatchIsUnique(t *testing.T) {
	graphs := map[string]*runner.Graph{
		"jar":   {Operators: []runner.Operator{{ID: "j", UID: "count"}}},
		"sql":   {Operators: []runner.Operator{{ID: "s", UID: "drey-1", Alias: "generated"}}},
		"twin1": {Operators: []runner.Operator{{ID: "t", UID: "same"}}},
		"twin2": {Operators: []runner.Operator{{ID: "t", UID: "same"}}},
	}
	for _, testCase := range []struct {
		ids         []string
		allCompared bool
		expected    string
	}{
		{[]string{"j", "generated"}, true, "jar uids []; sql shape []; "},
		{[]string{"t", "other"}, true, "  [twin1 twin2];   []; "},
		{[]string{"s", "generated"}, true, "  [sql];   [sql]; "},
		{[]string{"j"}, false, "  [jar]; "},
	} {
		var lines []*ScannedLineage
		for _, id := range testCase.ids {
			lines = append(lines, &ScannedLineage{Operators: []snapshot.Operator{{ID: id, HasState: true}}})
		}
		matchOperators(lines, graphs, testCase.allCompared)
		actual := ""
		for _, line := range lines {
			actual += fmt.Sprintf("%s %s %v; ", line.Job, line.Evidence, line.Candidates)
		}
		if actual != testCase.expected {
			t.Errorf("%v: actual %q, expected %q", testCase.ids, actual, testCase.expected)
		}
	}
}

func TestTheJournalDistinguishesJobsWithTheSameOperators(t *testing.T) {
	f := projecttest.New(t, "1")
	expected := map[string]string{f.CreateRuns("a", "v1")[0]: "a journal 1", f.CreateRuns("b", "v1")[0]: "b folder 0"}
	f.RequireNoError(os.RemoveAll(f.JobDirectory("b").Journal()))
	for checkpoint, owner := range expected {
		scan, err := ScanDirectory(t.Context(), f.Store, storage.Join(checkpoint, "../../.."))
		f.RequireNoError(err)
		f.RequireNoError(MatchJobs(t.Context(), f.Project, scan))
		if line := scan.Lines[0]; len(scan.Lines) != 1 || fmt.Sprint(line.Job, " ", line.Evidence, " ", line.Run) != owner {
			t.Errorf("actual %+v, expected only %s", scan.Lines, owner)
		}
	}
}
