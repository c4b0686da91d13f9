package plan_test

import (
	"fmt"
	"io/fs"
	"maps"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/release"
	"drey/internal/snapshot"
)

const jobDirectory journal.JobDirectory = "/state/shop/saver"

var (
	decisionTime = time.Date(2026, 5, 4, 12, 0, 0, 0, time.UTC)
	v0, v1, v2   = newRelease("v0"), newRelease("v1"), newRelease("v2")
	session      = cluster.Instance{Cluster: "shared", Type: cluster.Local, Mode: cluster.Session, Owned: true, ID: "s", JobManagerID: "first"}
)

func newRelease(jar string) *release.Release {
	return &release.Release{Jar: &release.Artifact{Name: jar, SHA256: jar}, Parallelism: 1, CheckpointInterval: time.Minute}
}

func newGraph(uids ...string) *runner.Graph {
	graph := &runner.Graph{Version: runner.ProtocolVersion, CheckpointMillis: 60_000, CheckpointDir: jobDirectory.Checkpoints(), Retention: plan.RequiredRetention, Backend: "hashmap"}
	for _, uid := range uids {
		graph.Operators = append(graph.Operators, runner.Operator{ID: snapshot.OperatorID(uid), UID: uid, Parallelism: 1})
	}
	return graph
}

func newMetadata(uids ...string) *snapshot.Metadata {
	metadata := &snapshot.Metadata{}
	for _, uid := range uids {
		metadata.Operators = append(metadata.Operators, snapshot.Operator{ID: snapshot.OperatorID(uid), UID: uid, MaxParallelism: 128, HasState: true})
	}
	return metadata
}

// checkpointPath is the path of one of run 2's checkpoints.
func checkpointPath(id int64) string {
	return fmt.Sprintf("%s/chk-%d", jobDirectory.CheckpointsOf("run2"), id)
}

const (
	restoredPath  = string(jobDirectory) + "/savepoints/1-stop/savepoint-p"
	stopDir       = string(jobDirectory) + "/savepoints/2-stop"
	stopSavepoint = stopDir + "/savepoint-s"
)

// fixture is the arguments of Decide. It begins with `drey up saver`, and v1 running as run 2 with chk-10.
type fixture struct {
	journal.State
	request  plan.Request
	observed plan.Observation
	// inspections holds the inspections of paths that are not intact snapshots.
	inspections map[string]plan.Inspection
	conflicts   plan.StartConflicts
}

func newFixture() *fixture {
	f := &fixture{request: plan.Request{Job: "saver", Verb: plan.VerbUp, IsNamed: true, Release: v1}, inspections: map[string]plan.Inspection{}}
	f.State = journal.State{RunCount: 2, Intent: journal.IntentRun, LastGoodRelease: v1, PreviousGoodRelease: v0, Current: &journal.Run{
		Number: 2, FlinkJobID: "run2", Phase: journal.PhaseRunning, Purpose: journal.PurposeUpgrade, Release: *v1, Instance: session, Flink: "2.2.1",
		StartedAt: decisionTime.Add(-time.Hour), CheckpointInterval: time.Minute, Backend: "hashmap", StartVerified: true,
		Restored: &journal.Snapshot{Path: restoredPath, ID: 4}, LastKnownSnapshot: &journal.Snapshot{Path: checkpointPath(5), ID: 5},
	}}
	f.observed = plan.Observation{Now: decisionTime, Nonce: "nonce", Directory: jobDirectory}
	f.observed.StorageClock = plan.StorageClock{Now: decisionTime, HeadWrittenAt: f.Current.StartedAt}
	f.observed.Current = plan.RunObservation{
		Cluster: cluster.Status{State: cluster.StateRunning},
		Job:     &rest.Job{ID: "run2", State: flink.Running, Tasks: rest.TaskCounts{Total: 1, Running: 1}},
	}
	return f.withCheckpoints(10)
}

func (f *fixture) withCheckpoints(ids ...int64) *fixture {
	f.observed.Checkpoints = nil
	for _, id := range ids {
		f.observed.Checkpoints = append(f.observed.Checkpoints, snapshot.Entry{Path: checkpointPath(id), ID: id, Complete: true, Time: decisionTime.Add(-30 * time.Second)})
	}
	return f
}

func (f *fixture) withVerb(verb plan.Verb) *fixture {
	f.request.Verb, f.request.Release = verb, nil
	return f
}

func (f *fixture) withDesiredRelease(desired *release.Release) *fixture {
	f.request.Release = desired
	return f
}

// withAcceptedRequest makes the command wait for the journal's newest run.
func (f *fixture) withAcceptedRequest() *fixture {
	f.request.Accepted, f.request.AwaitedRun = true, f.RunCount
	return f
}

// withClusterState also makes the JobManager unreachable.
func (f *fixture) withClusterState(state cluster.State) *fixture {
	f.observed.Current = plan.RunObservation{Cluster: cluster.Status{State: state}, QueryError: fmt.Errorf("connection refused")}
	return f
}

func (f *fixture) withJobAbsentFrom(jobManagerID string) *fixture {
	f.observed.Current.Job, f.observed.Current.JobManagerID = nil, jobManagerID
	return f
}

func (f *fixture) withJobResult(jobResult runner.JobResult) *fixture {
	f.observed.Current.Job.State, f.observed.Current.Reports.JobResult = jobResult.State, &jobResult
	return f
}

func (f *fixture) withOutcome(outcome journal.Outcome) *fixture {
	f.Current.Phase, f.Current.Termination, f.observed.Current = journal.PhaseEnded, &journal.Termination{Outcome: outcome}, plan.RunObservation{}
	return f
}

// withStartingRun puts run 2 just past its gate with a release, and its restore confirmed.
func (f *fixture) withStartingRun(running *release.Release) *fixture {
	f.Current.Phase, f.Current.Release, f.Current.StartVerified, f.Current.LastKnownSnapshot = journal.PhaseStarting, *running, false, nil
	f.RollbackPending = running != f.LastGoodRelease
	f.observed.Current.Stats = &rest.Checkpoints{}
	f.observed.Current.Stats.Latest.Restored = &rest.Checkpoint{Path: "file:" + restoredPath}
	return f.withDesiredRelease(running).withCheckpoints()
}

// withStopRequest records a stop of run 2.
func (f *fixture) withStopRequest() *fixture {
	f.Current.Phase, f.Current.StopDirs = journal.PhaseStopping, []string{stopDir}
	f.Current.Stop = &journal.StopRequest{Savepoint: &rest.SavepointRequest{Dir: stopDir}}
	return f
}

func (f *fixture) withStopSavepoint(id int64) *fixture {
	f.Current.StopDirs = []string{stopDir}
	f.observed.StopSavepoints = []snapshot.Entry{{Path: stopSavepoint, ID: id, Complete: true}}
	return f
}

// withStagedRun adds run 3, built and waiting at the gate.
func (f *fixture) withStagedRun(next *release.Release, purpose journal.Purpose) *fixture {
	f.RunCount = 3
	f.Next = &journal.Run{Number: 3, FlinkJobID: "run3", Phase: journal.PhaseStaged, Purpose: purpose, Release: *next, Instance: session, Flink: "2.2.1"}
	f.observed.Next = plan.RunObservation{Cluster: cluster.Status{State: cluster.StateRunning}, JobManagerID: "first", Reports: runner.Reports{Graph: newGraph("count")}}
	return f
}

func (f *fixture) withStagedUpgrade() *fixture {
	return f.withStagedRun(v2, journal.PurposeUpgrade).withDesiredRelease(v2).withAcceptedRequest()
}

func (f *fixture) withMissingSnapshot(path string) *fixture {
	f.inspections[path] = plan.Inspection{Err: fs.ErrNotExist}
	return f
}

// decideStep supplies the inspections and conflicts that Decide requests, as reconcile does.
func (f *fixture) decideStep() plan.Step {
	observed := f.observed
	observed.Inspections = map[string]plan.Inspection{}
	maps.Copy(observed.Inspections, f.inspections)
	for {
		switch step := plan.Decide(f.request, f.State, observed); step.Action {
		case plan.ActionFindConflicts:
			observed.Conflicts = &f.conflicts
		case plan.ActionInspectSnapshot:
			metadata := newMetadata("count")
			metadata.Path = step.Path
			observed.Inspections[step.Path] = plan.Inspection{Metadata: metadata}
		default:
			return step
		}
	}
}

// applyNextStep replaces the state with the one that the next step records.
func (f *fixture) applyNextStep() *fixture {
	f.State = f.decideStep().State
	if !f.Current.IsLive() {
		f.observed.Current = plan.RunObservation{}
	}
	return f
}

func formatState(state journal.State) string {
	return fmt.Sprintf("%+v\ncurrent: %+v\nnext: %+v", state, state.Current, state.Next)
}

func isStagedWith(desired *release.Release, purpose journal.Purpose) func(journal.State) bool {
	return func(state journal.State) bool {
		return state.Next.Release.Jar == desired.Jar && state.Next.Purpose == purpose
	}
}

func isCancelling(state journal.State) bool {
	return state.Current.Phase == journal.PhaseStopping && state.Current.Stop.Savepoint == nil
}

func isStagedAgain(state journal.State) bool {
	return state.Next.Number == 4 && state.Next.Release.Jar == v2.Jar
}

func hasNoStagedRun(state journal.State) bool { return state.Next == nil && state.LastFailure == nil }

func isRollbackPending(state journal.State) bool { return state.RollbackPending }

func isRejectedBeforeStop(state journal.State) bool {
	return state.Next == nil && state.Current.Phase == journal.PhaseRunning && state.LastFailure.IsRejection
}

func newFailures(traces ...string) (failures []rest.Failure) {
	for _, trace := range traces {
		failures = append(failures, rest.Failure{Time: rest.Millis(decisionTime.UnixMilli()), Trace: trace})
	}
	return failures
}
