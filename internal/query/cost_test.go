package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"drey/internal/gc"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/project"
	"drey/internal/project/projecttest"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

func TestCommandsOverManyJobsOrRunsMakeConcurrentCalls(t *testing.T) {
	const many = 120
	jobs, runs := projecttest.New(t, "1000"), projecttest.New(t, "1000")
	for i := range many {
		jobs.CreateRuns(fmt.Sprint("job-", i), "v1")
	}
	runs.CreateRuns("a", slices.Repeat([]string{"v1"}, many)...)
	runs.TerminateRun("a", false)
	ctx := context.Background() // t.Context() belongs to another synctest bubble.
	gc := func(p *project.Project) error { _, err := gc.Collect(ctx, p, nil, false); return err }
	for name, testCase := range map[string]struct {
		*projecttest.Fixture
		command func(*project.Project) error
	}{
		"gc of many jobs":        {jobs, gc},
		"history of many runs":   {runs, func(p *project.Project) error { _, _, err := ListRuns(ctx, p, "a", many); return err }},
		"snapshots of many runs": {runs, func(p *project.Project) error { _, _, err := ListSnapshots(ctx, p, "a", many); return err }},
	} {
		if calls, chain := testCase.CountCalls(testCase.command); calls < many || chain > calls/4 {
			t.Errorf("%s makes %d calls, %d of them one after the other", name, calls, chain)
		}
	}
}

func TestSnapshotsListsTheFilesThatARunsCheckpointsShareOnce(t *testing.T) {
	f := projecttest.New(t, "1")
	first := f.CreateRuns("a", "v1")[0]
	for id := range int64(2) {
		f.WriteSnapshot(fmt.Sprint(storage.Dir(first), "/chk-", 100+id), 100+id, snapshot.Checkpoint, f.ListFiles(first)...)
	}
	f.UpdateState("a", func(state *journal.State) {
		state.Current.Phase, state.Current.Termination = journal.PhaseEnded, &journal.Termination{Outcome: journal.OutcomeLost}
	})
	var listings atomic.Int64
	found, _, err := ListSnapshots(t.Context(), f.WithHook(func(method, path string) error {
		if method == "List" && strings.HasSuffix(path, "/shared") {
			listings.Add(1)
		}
		return nil
	}), "a", 1)
	f.RequireNoError(err)
	if len(found) != 3 || slices.ContainsFunc(found, func(s Snapshot) bool { return !s.IsIntact }) || listings.Load() != 1 {
		t.Errorf("actual %+v from %d listings, expected three intact ones from one", found, listings.Load())
	}
}

func TestStatusReadsTheReportsOnceAndNoOtherJobsJournal(t *testing.T) {
	// The observation itself reads the reports of a live run that it does not find in Flink.
	for _, isTerminated := range []bool{false, true} {
		f := projecttest.New(t, "1")
		first := f.CreateRuns("a", "v1")[0]
		f.CreateRuns("b", "v1")
		f.UpdateState("a", func(state *journal.State) { state.Current.Restored = &journal.Snapshot{Path: first} })
		if isTerminated {
			f.TerminateRun("a", false)
		}
		reports := f.JobDirectory("a").ReportsOf(f.ReadHead("a").Current.FlinkJobID)
		graph := f.WriteFile(storage.Join(reports, "graph.json"), `{"rejection": "a second execute()"}`)
		var readCount atomic.Int64
		p := f.WithHook(func(method, path string) error {
			if strings.HasPrefix(path, string(f.JobDirectory("b"))) {
				t.Errorf("the status of a has read %s", path)
			}
			if method == "Open" && path == graph {
				readCount.Add(1)
			}
			return nil
		})
		status, err := observe.GetStatus(t.Context(), p, "a")
		f.RequireNoError(err)
		warnings := ListWarnings(t.Context(), p, status)
		if readCount.Load() != 1 || len(warnings) != 1 || !strings.HasSuffix(warnings[0], "a second execute()") {
			t.Errorf("isTerminated = %t: %d reads returned %q, expected 1 read and 1 warning", isTerminated, readCount.Load(), warnings)
		}
	}
}
