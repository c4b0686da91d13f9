package cli

import (
	"encoding/json"
	"slices"
	"testing"

	"drey/internal/query"
	"drey/internal/server/servetest"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage/file"
)

// newScalableProject runs the job orders, which has the vertices count and write, in a session with 10 free slots.
func newScalableProject(t *testing.T) *fakeProject {
	t.Helper()
	p := newFakeProject(t, "")
	p.flink = servetest.NewFlinkOn(file.New("/"), []snapshottest.Operator{{UID: "count"}, {UID: "write"}})
	t.Cleanup(p.flink.Close)
	p.flink.FreeSlotCount.Store(10)
	p.writeJobs("orders: {args: [v1]}")
	p.expectExit(exitSuccess, "up")
	return p
}

// expectParallelisms compares the parallelism of each run, the oldest first.
func (p *fakeProject) expectParallelisms(expected ...int) {
	p.Helper()
	var rows []query.HistoryRow
	p.requireNoError(json.Unmarshal([]byte(p.expectExit(exitSuccess, "history orders --json")), &rows))
	var actual []int
	for _, row := range slices.Backward(rows) {
		actual = append(actual, row.Parallelism)
	}
	if !slices.Equal(actual, expected) {
		p.Fatalf("the runs have parallelism %v, expected %v", actual, expected)
	}
}

func TestScaleLastsUntilTheJobFilesParallelismChanges(t *testing.T) {
	p := newScalableProject(t)
	p.writeJobs("orders: {jar: missing.jar}")
	p.expectExit(exitSuccess, "scale orders 4", "running as run 2, with parallelism 4")
	p.expectExit(exitSuccess, "scale orders 4", "already")
	p.expectExit(exitSuccess, "status orders", "rescaled to parallelism 4; the job file had 1")

	p.writeJobs("orders: {args: [v1]}")
	p.expectExit(exitSuccess, "plan --exit-code", "up to date", "keeps parallelism 4")
	p.expectExit(exitSuccess, "up")
	p.expectRun("orders", 2, "v1")

	p.writeJobs("orders: {args: [v2]}")
	p.expectExit(exitSuccess, "up")
	p.expectExit(exitSuccess, "scale orders 6 --vertex count", "up to 6 per vertex")
	p.expectExit(exitSuccess, "rollback orders")
	p.expectRun("orders", 5, "v1")
	p.expectParallelisms(1, 4, 4, 6, 6)

	p.writeJobs("orders: {args: [v1], parallelism: 2}")
	p.expectExit(exitSuccess, "up")
	var details query.Details
	p.requireNoError(json.Unmarshal([]byte(p.expectExit(exitSuccess, "status orders --json")), &details))
	if details.Run != 6 || details.Release.CountSlots() != 2 || details.Scaling != "" {
		t.Errorf("run %d has the release %+v and the scaling %q, expected run 6 at parallelism 2", details.Run, details.Release, details.Scaling)
	}
}

func TestScaleOfAStoppedJobAppliesAtItsNextStart(t *testing.T) {
	p := newScalableProject(t)
	p.expectExit(exitSuccess, "stop orders")
	p.expectExit(exitRejected, "scale orders 200", "128 key groups")
	p.expectExit(exitSuccess, "scale orders 3", "gets parallelism 3 when it next starts")
	p.expectExit(exitSuccess, "status orders", "stopped", "the next run gets parallelism 3")
	p.expectExit(exitSuccess, "up")
	p.expectParallelisms(1)
	p.expectExit(exitSuccess, "up orders")
	p.expectExit(exitSuccess, "status orders", "rescaled to parallelism 3")
	p.expectParallelisms(1, 3)
}

func TestRejectedScaleLeavesTheJobRunning(t *testing.T) {
	p := newScalableProject(t)
	for _, line := range []string{"scale orders", "scale orders 0", "scale orders four", "scale orders 32769", "scale sales 2", "scale orders 2 --vertex="} {
		p.expectExit(exitUsage, line)
	}
	p.expectExit(exitUsage, "scale orders 2 --vertex join", "matches none", "(count)", "(write)")
	p.expectExit(exitRejected, "scale orders 129", "128 key groups")
	p.expectExit(exitRejected, "scale orders 12", "needs 11 more slots", "has 10 free", "The old run keeps running")
	p.expectExit(exitSuccess, "up")
	p.expectRun("orders", 1, "v1")
	if savepointCount := p.flink.SavepointCount.Load(); savepointCount != 0 {
		t.Errorf("the job took %d savepoints, expected none", savepointCount)
	}
}

func TestJournalOfAnOlderDreyIsUnchangedUntilItIsRescaled(t *testing.T) {
	p := newScalableProject(t)
	p.writeJobs("orders: {args: [v1], parallelism: 2}")
	p.expectExit(exitSuccess, "up")
	p.downgradeJournal("encrypted")
	p.expectExit(exitSuccess, "up")
	p.expectRun("orders", 2, "v1")
	p.expectNotStored(`"format": 4`)
	p.expectExit(exitSuccess, "scale orders 5")
	p.expectExit(exitSuccess, "up")
	p.expectRun("orders", 3, "v1")
}
