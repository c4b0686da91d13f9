package plan_test

import (
	"strings"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/release"
	"drey/internal/snapshot"
)

var (
	countID = snapshot.OperatorID("count")
	// A forward edge joins "count" and "format". The program sets the parallelism of "lookup" and "commit".
	scalableVertices = []runner.Vertex{
		{ID: "source", Name: "Source: orders", Parallelism: 1, Group: "source"},
		{ID: countID, Name: "count", Parallelism: 1, Group: countID},
		{ID: "format", Name: "format", Parallelism: 1, Group: countID},
		{ID: "lookup", Name: "lookup", Parallelism: 2, Group: "lookup", HasOwnParallelism: true},
		{ID: "commit", Name: "commit", Parallelism: 1, Group: "commit", IsSingleton: true, HasOwnParallelism: true},
	}
	scaleTo4 = release.Scale{Parallelism: 4}
)

func withScale(base *release.Release, scale release.Scale) *release.Release {
	scaled := *base
	scaled.Scale = scale
	return &scaled
}

func withParallelism(base *release.Release, parallelism int) *release.Release {
	changed := *base
	changed.Parallelism = parallelism
	return &changed
}

func (f *fixture) withScaleRequest(vertex string, parallelism int) *fixture {
	f.withVerb(plan.VerbScale).request.Scale = release.NewScale(vertex, parallelism)
	f.observed.Current.Reports.Graph = &runner.Graph{Vertices: scalableVertices}
	return f
}

// withCompletedRescale makes run 2 a verified rescale of v1 to parallelism 4.
func (f *fixture) withCompletedRescale() *fixture {
	f.LastGoodRelease = withScale(v1, scaleTo4)
	f.Current.Release, f.Current.Purpose, f.Current.Parallelism = *f.LastGoodRelease, journal.PurposeRescale, 4
	return f
}

// withStagedRescale stages a rescale from parallelism 1 to 4, in a session with freeSlotCount free slots.
func (f *fixture) withStagedRescale(freeSlotCount int) *fixture {
	f.withStagedRun(withScale(v1, scaleTo4), journal.PurposeRescale).withScaleRequest("", 4)
	f.Next.StagedAt, f.Next.Rescale, f.Current.Parallelism = decisionTime, &journal.Rescale{Run: 3, Reason: "lag"}, 1
	f.observed.Current.Reports.Graph.Vertices, f.observed.Next.Reports.Graph.Vertices = scalableVertices[:3], scalableVertices[:3]
	f.observed.Current.SlotDemand = &plan.Slots{Required: 1, Free: freeSlotCount, Total: 1 + freeSlotCount}
	return f
}

// withRescaleInFullQueue gives each run a YARN cluster, of which the staged one has obtained slotCount slots and gets no more.
func (f *fixture) withRescaleInFullQueue(slotCount int) *fixture {
	f.withStagedRescale(0).withAcceptedRequest()
	f.Current.Instance = cluster.Instance{Cluster: "prod", Type: cluster.YARN, Mode: cluster.Application, Owned: true, ID: "old"}
	f.Next.Instance = cluster.Instance{Cluster: "prod", Type: cluster.YARN, Mode: cluster.Application, Owned: true, ID: "new"}
	f.observed.Next.Slots, f.observed.Next.Cluster.IsTaskManagerBlocked = slotCount, true
	return f
}

func isStagedAt(expected *release.Release, scale release.Scale) func(journal.State) bool {
	return func(state journal.State) bool {
		return release.Equal(state.Next.Release, *expected) && state.Next.Release.Scale.Equal(scale)
	}
}

func listScaleAdmissionCases() []testCase {
	return []testCase{
		{name: "scale stages the recorded release, and records why", arrange: func(f *fixture) {
			f.withScaleRequest("", 4)
			f.request.ExpectedRun, f.request.Rescale.Reason = 2, "lag"
		}, expectedAction: plan.ActionStage, checkState: func(state journal.State) bool {
			return isStagedAt(v1, scaleTo4)(state) && state.Next.Rescale == state.LastRescale && state.LastRescale.Run == 3 && state.LastRescale.Reason == "lag"
		}},
		{name: "a job-wide scale clears the values of vertices", arrange: func(f *fixture) {
			f.withScaleRequest("", 4).Current.Release.Scale = release.NewScale("source", 3)
		}, expectedAction: plan.ActionStage, checkState: isStagedAt(v1, scaleTo4)},
		{name: "a vertex is rescaled with its group, and other vertices keep their values unless they are gone", arrange: func(f *fixture) {
			f.withScaleRequest("form", 6).Current.Release.Scale = release.Scale{Vertices: map[string]int{"lookup": 3, "removed": 9}}
		}, expectedAction: plan.ActionStage, checkState: isStagedAt(v1, release.Scale{Vertices: map[string]int{countID: 6, "format": 6, "lookup": 3}})},
		{name: "a default that no vertex uses holds no slots", arrange: func(f *fixture) {
			f.withScaleRequest("count", 2).Current.Release.Scale = release.Scale{Parallelism: 8, Vertices: map[string]int{"source": 3}}
		}, expectedAction: plan.ActionStage, checkState: func(state journal.State) bool { return state.Next.Release.CountSlots() == 3 }},
		{name: "scale to the present parallelism does nothing", arrange: func(f *fixture) { f.withScaleRequest("", 1) },
			expectedAction: plan.ActionDone, expectedCode: plan.CodeNothingToDo},
		{name: "scale rejects a vertex that must not be parallel", arrange: func(f *fixture) { f.withScaleRequest("commit", 2) },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeNotScalable},
		{name: "scale rejects a job whose program sets every parallelism", arrange: func(f *fixture) {
			f.withScaleRequest("", 4).observed.Current.Reports.Graph.Vertices = scalableVertices[3:]
		}, expectedAction: plan.ActionReject, expectedCode: plan.CodeNotScalable},
		{name: "scale rejects more subtasks than key groups", arrange: func(f *fixture) { f.withScaleRequest("", 129) },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeNotScalable},
		{name: "scale accepts as many subtasks as key groups", arrange: func(f *fixture) { f.withScaleRequest("", 128) }, expectedAction: plan.ActionStage},
		{name: "scale fails for an unknown vertex", arrange: func(f *fixture) { f.withScaleRequest("join", 2) },
			expectedAction: plan.ActionFail, expectedCode: plan.CodeInvalidArgument},
		{name: "scale fails for an ambiguous vertex", arrange: func(f *fixture) { f.withScaleRequest("co", 2) },
			expectedAction: plan.ActionFail, expectedCode: plan.CodeInvalidArgument},
		{name: "scale takes the id of a vertex that an older runner has not reported", arrange: func(f *fixture) {
			f.withScaleRequest(countID, 2).observed.Current.Reports.Graph.Vertices = nil
		}, expectedAction: plan.ActionStage, checkState: isStagedAt(v1, release.NewScale(countID, 2))},
		{name: "scale does nothing once another run has replaced the expected one", arrange: func(f *fixture) { f.withScaleRequest("", 4).request.ExpectedRun = 1 },
			expectedAction: plan.ActionFail, expectedCode: plan.CodeSuperseded},
		{name: "scale does nothing while the expected run stops", arrange: func(f *fixture) { f.withScaleRequest("", 4).withStopRequest().request.ExpectedRun = 2 },
			expectedAction: plan.ActionFail, expectedCode: plan.CodeSuperseded},
		{name: "scale does not withdraw an upgrade", arrange: func(f *fixture) { f.withStagedRun(v2, journal.PurposeUpgrade).withScaleRequest("", 4) },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeChangePending},
		{name: "a repeated scale joins the staged one", arrange: func(f *fixture) { f.withStagedRescale(3) }, expectedAction: plan.ActionJoin},
		{name: "scale back to the present parallelism withdraws the staged one", arrange: func(f *fixture) { f.withStagedRescale(3).withScaleRequest("", 1) },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleRunning},
		{name: "scale leaves a stopped job stopped", arrange: func(f *fixture) {
			f.withOutcome(journal.OutcomeStopped).withScaleRequest("", 4).Intent = journal.IntentStoppedByName
		}, expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopped, checkState: func(state journal.State) bool {
			return state.PendingScale.Equal(scaleTo4) && state.Current.Release.Scale.IsZero()
		}},
		{name: "scale resumes a failed job", arrange: func(f *fixture) { f.withOutcome(journal.OutcomeFailed).withScaleRequest("", 4) },
			expectedAction: plan.ActionStage, expectedSnapshot: checkpointPath(10), checkState: isStagedAt(v1, scaleTo4)},
	}
}

func listScaleHandoverCases() []testCase {
	return []testCase{
		{name: "a rescale stops the old run once the session has its extra slots", arrange: func(f *fixture) { f.withStagedRescale(3).withAcceptedRequest() },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping, checkState: isRollbackPending},
		{name: "a rescale waits while its runner requests slots", arrange: func(f *fixture) {
			f.withStagedRescale(0).withAcceptedRequest().observed.Next.Reports.Graph.HasWarmUp = true
		}, expectedAction: plan.ActionWait},
		{name: "a rescale without its extra slots leaves the old run alone", arrange: func(f *fixture) { f.withStagedRescale(2).withAcceptedRequest() },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeInsufficientResources, checkState: isRejectedBeforeStop},
		{name: "a rescale is rejected if an older runner would ignore it", arrange: func(f *fixture) {
			f.withStagedRescale(3).withAcceptedRequest().observed.Next.Reports.Graph.Vertices = nil
		}, expectedAction: plan.ActionRecord, expectedCode: plan.CodeProgramRejected, checkState: isRejectedBeforeStop},
		{name: "a parallelism in the job file that changes operator ids is rejected with advice", arrange: func(f *fixture) {
			f.withStagedRun(withParallelism(v1, 2), journal.PurposeUpgrade).withDesiredRelease(withParallelism(v1, 2)).withAcceptedRequest()
			f.observed.Current.Reports.Graph, f.observed.Next.Reports.Graph = newGraph("count"), newGraph("rechained")
		}, expectedAction: plan.ActionRecord, expectedCode: plan.CodeStateIncompatible, checkState: func(state journal.State) bool {
			return strings.HasSuffix(state.LastFailure.Cause, "drey scale saver 2.")
		}},
		{name: "a rescale relies on the slots that its runner has reserved", arrange: func(f *fixture) {
			f.withStagedRescale(0).withAcceptedRequest().observed.Next.Reports.HasReservedSlots = true
		}, expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "a rescale needs extra slots for each slot sharing group", arrange: func(f *fixture) {
			f.withStagedRescale(5).withAcceptedRequest().observed.Current.Reports.Graph.Vertices = []runner.Vertex{
				{ID: "source", Parallelism: 1, SlotSharingGroup: "default"}, {ID: countID, Parallelism: 1, SlotSharingGroup: "heavy"},
			}
		}, expectedAction: plan.ActionRecord, expectedCode: plan.CodeInsufficientResources, checkState: isRejectedBeforeStop},
		{name: "the old cluster's exit is delayed if the new one has its slots", arrange: func(f *fixture) { f.withRescaleInFullQueue(4) },
			expectedAction: plan.ActionRecord, checkState: func(state journal.State) bool { return state.Current.Stop.ExitDelay > 0 }},
		{name: "the old cluster exits at once if the new one needs its capacity", arrange: func(f *fixture) { f.withRescaleInFullQueue(3) },
			expectedAction: plan.ActionRecord, checkState: func(state journal.State) bool { return state.Current.Stop.ExitDelay == 0 }},
		{name: "a rescale in a full queue stops the old run if that frees enough", arrange: func(f *fixture) { f.withRescaleInFullQueue(3) },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "a rescale that exceeds its queue waits for capacity", arrange: func(f *fixture) { f.withRescaleInFullQueue(2) }, expectedAction: plan.ActionWait},
		{name: "a rescale that exceeds its queue times out", arrange: func(f *fixture) { f.withRescaleInFullQueue(2).Next.StagedAt = decisionTime.Add(-2 * time.Minute) },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeInsufficientResources, checkState: isRejectedBeforeStop},
		{name: "a rescale that is staged again keeps its reason", arrange: func(f *fixture) {
			f.withStagedRescale(3).withAcceptedRequest().observed.Next.Reports.IsGateExpired = true
		}, expectedAction: plan.ActionStage, checkState: func(state journal.State) bool { return state.LastRescale.Run == 4 && state.LastRescale.Reason == "lag" }},
		{name: "the rescale of a failed job can be rolled back", arrange: func(f *fixture) {
			f.withStagedRescale(3).withOutcome(journal.OutcomeFailed).withAcceptedRequest()
		}, expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStarting, expectedSnapshot: checkpointPath(10), checkState: isRollbackPending},
		{name: "a failed rescale is rolled back to the former parallelism", arrange: func(f *fixture) {
			f.withCompletedRescale().withStartingRun(withScale(v1, release.Scale{Parallelism: 9})).withOutcome(journal.OutcomeFailed)
			f.withVerb(plan.VerbScale).withAcceptedRequest()
		}, expectedAction: plan.ActionStage, checkState: isStagedAt(v1, scaleTo4)},
		{name: "a rescale is no new release", arrange: func(f *fixture) { f.withStartingRun(withScale(v1, scaleTo4)).withCheckpoints(5).withAcceptedRequest() },
			expectedAction: plan.ActionRecord, checkState: func(state journal.State) bool {
				return state.PreviousGoodRelease == v0 && state.LastGoodRelease.Scale.Equal(scaleTo4)
			}},
		{name: "another parallelism in the job file is no new release", arrange: func(f *fixture) {
			f.withStartingRun(withParallelism(v1, 2)).withCheckpoints(5).withAcceptedRequest()
		}, expectedAction: plan.ActionRecord, checkState: func(state journal.State) bool { return state.PreviousGoodRelease == v0 }},
		{name: "a scale that another command has replaced is superseded", arrange: func(f *fixture) {
			f.withScaleRequest("", 4).request.Progress = plan.Progress{Accepted: true, AwaitedRun: 1, AwaitedRelease: withScale(v1, scaleTo4)}
		}, expectedAction: plan.ActionFail, expectedCode: plan.CodeSuperseded},
	}
}

func listScaleInheritanceCases() []testCase {
	return []testCase{
		{name: "an unchanged up keeps a rescale", arrange: func(f *fixture) { f.withCompletedRescale() }, expectedAction: plan.ActionJoin},
		{name: "an upgrade keeps a rescale", arrange: func(f *fixture) { f.withCompletedRescale().withDesiredRelease(v2) },
			expectedAction: plan.ActionStage, checkState: isStagedAt(v2, scaleTo4)},
		{name: "another parallelism in the job file replaces a rescale", arrange: func(f *fixture) { f.withCompletedRescale().withDesiredRelease(withParallelism(v1, 2)) },
			expectedAction: plan.ActionStage, checkState: isStagedAt(withParallelism(v1, 2), release.Scale{})},
		{name: "an upgrade does not keep a failed rescale", arrange: func(f *fixture) {
			f.withStartingRun(withScale(v1, scaleTo4)).withOutcome(journal.OutcomeFailed).withDesiredRelease(v2)
		}, expectedAction: plan.ActionStage, checkState: isStagedAt(v2, release.Scale{})},
		{name: "a restart keeps a rescale", arrange: func(f *fixture) { f.withCompletedRescale().withVerb(plan.VerbRestart) },
			expectedAction: plan.ActionStage, checkState: isStagedAt(v1, scaleTo4)},
		{name: "a recovery keeps a rescale", arrange: func(f *fixture) {
			f.withCompletedRescale().withOutcome(journal.OutcomeFailed).withVerb(plan.VerbRecover)
		},
			expectedAction: plan.ActionStage, checkState: isStagedAt(v1, scaleTo4)},
		{name: "a resume applies the scale of a stopped job", arrange: func(f *fixture) {
			f.withOutcome(journal.OutcomeCancelled)
			f.Intent, f.PendingScale = journal.IntentStopped, scaleTo4
		}, expectedAction: plan.ActionStage, checkState: isStagedAt(v1, scaleTo4)},
		{name: "a recovery applies the scale of a job whose resume has failed", arrange: func(f *fixture) {
			f.withStopRequest().withOutcome(journal.OutcomeCancelled).withVerb(plan.VerbRecover).PendingScale = scaleTo4
		}, expectedAction: plan.ActionStage, checkState: isStagedAt(v1, scaleTo4)},
		{name: "a rollback keeps a rescale", arrange: func(f *fixture) { f.withCompletedRescale().withVerb(plan.VerbRollback) },
			expectedAction: plan.ActionStage, checkState: isStagedAt(v0, scaleTo4)},
		{name: "a rollback keeps the job file's latest parallelism", arrange: func(f *fixture) {
			f.withVerb(plan.VerbRollback).PreviousGoodRelease = withParallelism(v0, 3)
		}, expectedAction: plan.ActionStage, checkState: isStagedAt(v0, release.Scale{})},
		{name: "a rollback during a rescale goes back by one release", arrange: func(f *fixture) {
			f.withStagedRescale(3).withStopRequest().withVerb(plan.VerbRollback).RollbackPending = true
		}, expectedAction: plan.ActionStage, checkState: isStagedAt(v0, release.Scale{})},
		{name: "a rollback after a rescale and a failed upgrade returns to the rescaled release", arrange: func(f *fixture) {
			f.withCompletedRescale().withOutcome(journal.OutcomeCancelled).withVerb(plan.VerbRollback).RollbackPending = true
		}, expectedAction: plan.ActionStage, checkState: isStagedAt(v1, scaleTo4)},
		{name: "an older drey's previous release that differs only in parallelism is none", arrange: func(f *fixture) {
			f.withVerb(plan.VerbRollback).PreviousGoodRelease = withParallelism(v1, 3)
		}, expectedAction: plan.ActionFail, expectedCode: plan.CodeNoRelease},
	}
}
