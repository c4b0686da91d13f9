package plan_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
)

// withStandby puts run 2 on a YARN application, with a full standby that is ready.
func (f *fixture) withStandby() *fixture {
	f.withInstance(application).Standby = &journal.Standby{Mode: cluster.StandbyFull, FlinkJobID: "standby", Instance: application, StagedAt: decisionTime.Add(-time.Minute)}
	f.Standby.Instance.ID = "standby"
	f.observed.Standby = plan.RunObservation{
		Cluster: cluster.Status{State: cluster.StateRunning, URL: "http://second"}, Slots: 1, Reports: runner.Reports{Graph: newGraph("count")},
	}
	return f
}

func (f *fixture) withLostRunAndStandby() *fixture {
	return f.withStandby().withOutcome(journal.OutcomeLost)
}

func isPromotedFor(purpose journal.Purpose) func(journal.State) bool {
	return func(state journal.State) bool {
		run := state.Current
		isStandby := run.FlinkJobID == "standby" && run.Instance.URL == "http://second" && run.Purpose == purpose
		return isStandby && run.Number == 3 && state.Standby == nil
	}
}

func isStandbyWithdrawn(state journal.State) bool {
	isScheduled := slices.ContainsFunc(state.ClustersToDelete, func(instance cluster.Instance) bool { return instance.ID == "standby" })
	return state.Standby == nil && isScheduled && slices.Equal(state.FormerStandbys, []flink.JobID{"standby"})
}

func hasStandby(state journal.State) bool { return state.Standby != nil }

func listPromotionCases() []testCase {
	promotes := func(name string, verb plan.Verb, purpose journal.Purpose) testCase {
		return testCase{
			name: name, arrange: func(f *fixture) { f.withLostRunAndStandby().request.Verb = verb },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStarting, expectedSnapshot: checkpointPath(10), checkState: isPromotedFor(purpose),
		}
	}
	stagesAnother := func(name string, arrange func(*fixture)) testCase {
		return testCase{name: name, arrange: func(f *fixture) { arrange(f.withLostRunAndStandby()) }, expectedAction: plan.ActionStage, checkState: isStandbyWithdrawn}
	}
	withdraws := func(name string, arrange func(*fixture)) testCase {
		return testCase{name: name, arrange: func(f *fixture) { arrange(f.withStandby()) }, expectedAction: plan.ActionRecord, checkState: isStandbyWithdrawn}
	}
	return []testCase{
		promotes("a recovery opens the standby's gate in one record", plan.VerbRecover, journal.PurposeRecovery),
		promotes("up uses the standby of a lost run", plan.VerbUp, journal.PurposeResume),
		promotes("restart uses the standby of a lost run", plan.VerbRestart, journal.PurposeRestart),
		{name: "the termination is recorded before the standby's gate opens",
			arrange:        func(f *fixture) { f.withStandby().withClusterState(cluster.StateTerminated).withVerb(plan.VerbRecover) },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleFailed, expectedOutcome: journal.OutcomeLost, checkState: hasStandby},
		{name: "a standby does not take over from an unreachable run",
			arrange:        func(f *fixture) { f.withStandby().withClusterState(cluster.StateRunning).withVerb(plan.VerbRecover) },
			expectedAction: plan.ActionUnknown, expectedCode: plan.CodeUnreachable},
		{name: "a standby does not restore older state",
			arrange:        func(f *fixture) { f.withLostRunAndStandby().withCheckpoints(3).withVerb(plan.VerbRecover) },
			expectedAction: plan.ActionReject, expectedCode: plan.CodeLatestStateLost},
		stagesAnother("a standby does not run another release", func(f *fixture) { f.withDesiredRelease(v2) }),
		stagesAnother("a standby does not apply --fresh", func(f *fixture) { f.request.Fresh = true }),
		stagesAnother("a standby does not apply --drop-state", func(f *fixture) { f.request.DropState = []string{"count"} }),
		stagesAnother("an unreachable standby is not promoted", func(f *fixture) { f.observed.Standby.QueryError = errors.New("timeout") }),
		stagesAnother("a terminated standby is not promoted", func(f *fixture) { f.observed.Standby.Cluster.State = cluster.StateTerminated }),
		stagesAnother("a standby without a graph is not promoted", func(f *fixture) { f.observed.Standby.Reports.Graph = nil }),
		stagesAnother("a standby that would drop state is not promoted", func(f *fixture) { f.observed.Standby.Reports.Graph = newGraph("other") }),
		{name: "an upgrade withdraws the standby",
			arrange:        func(f *fixture) { f.withStandby().withDesiredRelease(v2) },
			expectedAction: plan.ActionStage, checkState: isStandbyWithdrawn},
		{name: "a restart of a live run calls main() again",
			arrange:        func(f *fixture) { f.withStandby().withVerb(plan.VerbRestart) },
			expectedAction: plan.ActionStage, checkState: isStandbyWithdrawn},
		{name: "a withdrawn standby is terminated before the old run stops for capacity",
			arrange: func(f *fixture) {
				f.withStandby().WithdrawStandby()
				f.withStagedUpgrade().Next.Instance, f.observed.Next.Cluster.IsTaskManagerBlocked = application, true
			},
			expectedAction: plan.ActionDeleteIdleCluster},
		{name: "an unchanged up keeps the standby", arrange: func(f *fixture) { f.withStandby() }, expectedAction: plan.ActionJoin},
		withdraws("stop withdraws the standby", func(f *fixture) { f.withVerb(plan.VerbStop) }),
		withdraws("cancel withdraws the standby of a lost run", func(f *fixture) { f.withOutcome(journal.OutcomeLost).withVerb(plan.VerbCancel) }),
		withdraws("delete withdraws the standby", func(f *fixture) {
			f.withOutcome(journal.OutcomeLost).withVerb(plan.VerbDelete).request.IsConfirmed = true
		}),
		withdraws("the end of the input withdraws the standby", func(f *fixture) { f.withJobResult(runner.JobResult{State: flink.Finished}) }),
		withdraws("an external cancel withdraws the standby", func(f *fixture) { f.withJobResult(runner.JobResult{State: flink.Canceled}) }),
	}
}

func listStandbyFailoverCases() []testCase {
	newCase := func(name string, action plan.Action, arrange func(*fixture)) testCase {
		return testCase{name: name, expectedAction: action, arrange: func(f *fixture) {
			f.withStandby().withVerb(plan.VerbRecover).observed.Current.SlotDemand = &plan.Slots{Required: 1}
			arrange(f)
		}}
	}
	return []testCase{
		newCase("a run that lacks a TaskManager is terminated for its standby", plan.ActionTerminateCluster, func(*fixture) {}),
		newCase("a run that has all its slots continues", plan.ActionJoin, func(f *fixture) { f.observed.Current.SlotDemand.Total = 1 }),
		newCase("a run continues if its standby has too few slots", plan.ActionJoin, func(f *fixture) { f.observed.Current.SlotDemand.Required = 2 }),
		newCase("a run continues if its standby is unreachable", plan.ActionJoin, func(f *fixture) { f.observed.Standby.QueryError = errors.New("timeout") }),
		newCase("a run continues if its standby has no TaskManagers", plan.ActionJoin, func(f *fixture) { f.Standby.Mode = cluster.StandbyJobManager }),
		newCase("a run that has released the slots of finished tasks continues", plan.ActionJoin, func(f *fixture) { f.observed.Current.Job.Tasks.Finished = 1 }),
		newCase("a run that a user is cancelling is not replaced", plan.ActionJoin, func(f *fixture) { f.observed.Current.Job.State = "CANCELLING" }),
		newCase("a cluster that YARN has lost cannot be terminated", plan.ActionJoin, func(f *fixture) { f.observed.Current.Cluster.State = cluster.StateLost }),
		newCase("a standby preempts the failover of a JobManager", plan.ActionTerminateCluster, func(f *fixture) { f.withFailover().observed.Current.Cluster.JobManagerCount = 2 }),
		newCase("a JobManager that registers with a restarted YARN continues", plan.ActionWait, func(f *fixture) { f.withFailover().observed.Current.Cluster.JobManagerCount = 1 }),
		newCase("a second JobManager that registers with a restarted YARN continues", plan.ActionWait, func(f *fixture) { f.withRecoveredSecondAttempt() }),
	}
}

func TestDecideStandby(t *testing.T) {
	remove := func(f *fixture) *fixture { f.Standby = nil; return f }
	for name, test := range map[string]struct {
		arrange        func(*fixture, *plan.StandbyRequest)
		expectedAction plan.Action
		expectedState  plan.StandbyState
	}{
		"ready":   {func(*fixture, *plan.StandbyRequest) {}, plan.ActionDone, plan.StandbyReady},
		"missing": {func(f *fixture, _ *plan.StandbyRequest) { remove(f) }, plan.ActionStageStandby, plan.StandbyMissing},
		"off":     {func(f *fixture, r *plan.StandbyRequest) { remove(f); r.Mode = "" }, plan.ActionDone, ""},
		"changed": {func(_ *fixture, r *plan.StandbyRequest) { r.Mode = cluster.StandbyJobManager }, plan.ActionRecord, plan.StandbyReady},
		"session": {func(f *fixture, _ *plan.StandbyRequest) { remove(f).withInstance(session) }, plan.ActionDone, plan.StandbyMissing},
		"upgrade": {func(f *fixture, _ *plan.StandbyRequest) { remove(f).withStagedUpgrade() }, plan.ActionDone, plan.StandbyMissing},
		"stopped": {func(f *fixture, _ *plan.StandbyRequest) { remove(f).withOutcome(journal.OutcomeStopped) }, plan.ActionDone, ""},
		"backoff": {func(f *fixture, _ *plan.StandbyRequest) {
			remove(f).StandbyLoss = &journal.StandbyLoss{RetryAt: decisionTime.Add(time.Second)}
		}, plan.ActionDone, plan.StandbyMissing},
		"no TaskManagers": {func(f *fixture, _ *plan.StandbyRequest) { f.observed.Standby.Slots = 0 }, plan.ActionDone, plan.StandbyStarting},
		"never launched": {func(f *fixture, _ *plan.StandbyRequest) {
			f.observed.Standby = plan.RunObservation{Cluster: cluster.Status{State: cluster.StateLost}}
		}, plan.ActionLaunchStandby, plan.StandbyStarting},
		"killed":         {func(f *fixture, _ *plan.StandbyRequest) { f.observed.Standby.Cluster.State = cluster.StateTerminated }, plan.ActionRecord, plan.StandbyMissing},
		"main() failed":  {func(f *fixture, _ *plan.StandbyRequest) { f.observed.Standby.Reports.Failure = "java.io.IOException" }, plan.ActionRecord, plan.StandbyMissing},
		"briefly frozen": {func(f *fixture, _ *plan.StandbyRequest) { f.observed.Standby.QueryError = errors.New("timeout") }, plan.ActionDone, plan.StandbyUnreachable},
		"frozen": {func(f *fixture, r *plan.StandbyRequest) {
			f.observed.Standby.QueryError, r.UnreachableFor = errors.New("timeout"), time.Minute
		}, plan.ActionRecord, plan.StandbyUnreachable},
		"YARN is unreachable": {func(f *fixture, r *plan.StandbyRequest) {
			f.observed.Standby, r.UnreachableFor = plan.RunObservation{QueryError: errors.New("timeout")}, time.Hour
		}, plan.ActionDone, plan.StandbyUnreachable},
		"full queue": {func(f *fixture, _ *plan.StandbyRequest) {
			f.observed.Standby = plan.RunObservation{Cluster: cluster.Status{State: cluster.StatePending, InsufficientResources: true}}
		}, plan.ActionRecord, plan.StandbyStarting},
		"same node": {func(f *fixture, _ *plan.StandbyRequest) { f.observed.Standby.Cluster.URL = "http://first:2" }, plan.ActionRecord, plan.StandbyReady},
		"same node repeatedly": {func(f *fixture, _ *plan.StandbyRequest) {
			f.observed.Standby.Cluster.URL, f.StandbyLoss = "http://first:2", &journal.StandbyLoss{Count: 2}
		}, plan.ActionDone, plan.StandbyReady},
	} {
		f, request := newFixture().withStandby(), plan.StandbyRequest{Mode: cluster.StandbyFull}
		test.arrange(f, &request)
		step := plan.DecideStandby(request, f.State, f.observed)
		if err := step.State.Validate(); step.Action != test.expectedAction || err != nil {
			t.Errorf("%s: step is %s (%s; Validate: %v), expected %s", name, step.Action, step.Reason, err, test.expectedAction)
		}
		if step.Action == plan.ActionRecord && !isStandbyWithdrawn(step.State) {
			t.Errorf("%s: the standby is not withdrawn in %s", name, formatState(step.State))
		}
		if actual, detail := plan.ClassifyStandby(request.Mode, f.State, f.observed); actual != test.expectedState {
			t.Errorf("%s: the standby is %q (%s), expected %q", name, actual, detail, test.expectedState)
		}
	}
}

func TestFailingStandbysBackOff(t *testing.T) {
	f := newFixture()
	var delays []time.Duration
	for range 12 {
		f.withStandby().observed.Standby.Cluster.State = cluster.StateTerminated
		f.State = plan.DecideStandby(plan.StandbyRequest{Mode: cluster.StandbyFull}, f.State, f.observed).State
		delays = append(delays, f.StandbyLoss.RetryAt.Sub(decisionTime)/time.Second)
	}
	if expected := []time.Duration{0, 10, 20, 40, 80, 160, 320, 640, 1280, 1800, 1800, 1800}; !slices.Equal(delays, expected) {
		t.Errorf("the delays in seconds are %d, expected %d", delays, expected)
	}
	if f.RunCount != 2 || len(f.FormerStandbys) != journal.MaxFormerStandbys {
		t.Errorf("the journal has %d runs and %d former standbys, expected 2 and %d", f.RunCount, len(f.FormerStandbys), journal.MaxFormerStandbys)
	}
}
