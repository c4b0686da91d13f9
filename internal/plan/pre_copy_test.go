package plan_test

import (
	"testing"

	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/plan"
)

// withLargeStateUpgrade stages an upgrade of a job with 1 GB in RocksDB, whose clusters have the state agent.
func (f *fixture) withLargeStateUpgrade(phase journal.PreCopyPhase) *fixture {
	f.withStagedUpgrade().Next.PreCopy = phase
	f.Current.Backend, f.observed.Next.Reports.Graph.Backend = "rocksdb", "rocksdb"
	f.observed.Current.Reports.Graph = newGraph("count")
	f.observed.Current.Reports.Graph.HasStateAgent = true
	f.observed.Next.Reports.Graph.HasPrefetch, f.observed.Next.Reports.IsWarmedUp = true, true
	metadata := newMetadata("count")
	metadata.Size = 1 << 30
	f.inspections[checkpointPath(10)] = plan.Inspection{Metadata: metadata}
	return f
}

func hasPreCopy(phase journal.PreCopyPhase) func(journal.State) bool {
	return func(state journal.State) bool {
		return state.Next.PreCopy == phase && state.Current.Phase == journal.PhaseRunning
	}
}

func listPreCopyCases() []testCase {
	stopsAtOnce := func(name string, phase journal.PreCopyPhase, change func(*fixture)) testCase {
		return testCase{name: name, arrange: func(f *fixture) { change(f.withLargeStateUpgrade(phase)) },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping}
	}
	withStatus := func(status *rest.Operation) func(*fixture) {
		return func(f *fixture) { f.withLargeStateUpgrade(journal.PreCopyRequested).observed.Current.PreCopy = status }
	}
	return []testCase{
		{name: "a pre-copy is recorded before the stop of a job with large state",
			arrange: func(f *fixture) { f.withLargeStateUpgrade("") }, expectedAction: plan.ActionRecord, checkState: hasPreCopy(journal.PreCopyRequested)},
		{name: "a pre-copy that Flink does not know is requested", arrange: withStatus(nil), expectedAction: plan.ActionRequestPreCopy},
		{name: "a pre-copy in progress delays the stop", arrange: withStatus(&rest.Operation{}), expectedAction: plan.ActionWait},
		{name: "a completed pre-copy is recorded",
			arrange: withStatus(&rest.Operation{IsDone: true}), expectedAction: plan.ActionRecord, checkState: hasPreCopy(journal.PreCopyDone)},
		{name: "a failed pre-copy does not fail the upgrade",
			arrange:        withStatus(&rest.Operation{IsDone: true, Trace: "java.io.IOException: quota exceeded"}),
			expectedAction: plan.ActionRecord, checkState: hasPreCopy(journal.PreCopyDone)},
		{name: "the prefetch delays the stop",
			arrange: func(f *fixture) { f.withLargeStateUpgrade(journal.PreCopyDone) }, expectedAction: plan.ActionWait},
		{name: "the prefetch delays the stop after a slow warm-up too",
			arrange: func(f *fixture) {
				reports := &f.withLargeStateUpgrade(journal.PreCopyDone).observed.Next.Reports
				reports.Graph.HasWarmUp, reports.IsWarmedUp = true, false
			}, expectedAction: plan.ActionWait},
		stopsAtOnce("the stop follows the prefetch", journal.PreCopyDone, func(f *fixture) { f.observed.Next.Reports.IsPrefetched = true }),
		stopsAtOnce("a run without a prefetch does not delay the stop", journal.PreCopyDone, func(f *fixture) { f.observed.Next.Reports.Graph.HasPrefetch = false }),
		stopsAtOnce("a prefetch without TaskManagers does not delay the stop", journal.PreCopyDone, func(f *fixture) { f.observed.Next.Cluster.IsTaskManagerBlocked = true }),
		stopsAtOnce("small state has no pre-copy", "", func(f *fixture) { f.inspections[checkpointPath(10)].Metadata.Size = 1 << 20 }),
		stopsAtOnce("a cluster without the state agent has no pre-copy", "", func(f *fixture) { f.observed.Current.Reports.Graph.HasStateAgent = false }),
		stopsAtOnce("an adopted run has no pre-copy", "", func(f *fixture) { f.observed.Current.Reports.Graph = nil }),
		stopsAtOnce("a canonical savepoint has no pre-copy", "", func(f *fixture) { f.observed.Next.Reports.Graph.Backend = "hashmap" }),
		stopsAtOnce("a restarting job has no pre-copy", "", func(f *fixture) { f.observed.Current.Job.Tasks.Running = 0 }),
		stopsAtOnce("state on S3 has no pre-copy", "", func(f *fixture) {
			f.observed.Directory = "s3://bucket/shop/saver"
			f.observed.Next.Reports.Graph.CheckpointDir = f.observed.Directory.Checkpoints()
		}),
	}
}

func TestFindUnusedPreCopy(t *testing.T) {
	const directory = string(jobDirectory) + "/reports/run3/pre-copy"
	for _, test := range []struct {
		name                        string
		phase                       journal.PreCopyPhase
		isCurrentEnded, isStillNext bool
		expected                    string
	}{
		{name: "no pre-copy"},
		{name: "the stop has yet to use it", phase: journal.PreCopyDone, isStillNext: true},
		{name: "withdrawn while Flink writes it", phase: journal.PreCopyRequested},
		{name: "withdrawn after it", phase: journal.PreCopyDone, expected: directory},
		{name: "the gate opens", phase: journal.PreCopyDone, isCurrentEnded: true, expected: directory},
		{name: "its writer has terminated", phase: journal.PreCopyRequested, isCurrentEnded: true, expected: directory},
	} {
		f := newFixture().withLargeStateUpgrade(test.phase)
		if test.isCurrentEnded {
			f.withOutcome(journal.OutcomeStopped)
		}
		after := f.State
		if !test.isStillNext {
			after.Next = nil
		}
		if actual := plan.FindUnusedPreCopy(jobDirectory, f.State, after); actual != test.expected {
			t.Errorf("%s: directory is %q, expected %q", test.name, actual, test.expected)
		}
	}
}

func TestGCKeepsPreCopyUntilItsWriterHasTerminated(t *testing.T) {
	f := newFixture().withLargeStateUpgrade(journal.PreCopyRequested)
	withdrawn := *f.Next
	withdrawn.Phase, f.Next = journal.PhaseEnded, nil
	isUnused := func() bool {
		inventory := plan.StorageInventory{Directory: jobDirectory, State: f.State, Runs: []journal.Run{*f.Current, withdrawn}}
		return inventory.FindUnusedReports(nil)[jobDirectory.ReportsOf(withdrawn.FlinkJobID)]
	}
	if isUnused() {
		t.Error("the reports are unused while run 2 may write the pre-copy")
	}
	f.withOutcome(journal.OutcomeStopped)
	if !isUnused() {
		t.Error("the reports are kept after run 2 has terminated")
	}
}
