package plan_test

import (
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/plan"
)

func millisBefore(age time.Duration) rest.Millis {
	return rest.Millis(decisionTime.Add(-age).UnixMilli())
}

func listProbeCases() []testCase {
	// The run was staged 20 s ago, after chk-10, which took lastDuration.
	probe := func(f *fixture, lastDuration time.Duration, history ...rest.Checkpoint) *fixture {
		f.withStagedUpgrade().Next.StagedAt = decisionTime.Add(-20 * time.Second)
		f.Next.StagedAfterID = 10
		f.observed.Current.Stats = &rest.Checkpoints{History: history}
		f.observed.Current.Stats.Latest.Completed = &rest.Checkpoint{
			ID: 10, Path: checkpointPath(10), TriggeredAt: millisBefore(11 * time.Minute), DurationMillis: lastDuration.Milliseconds(),
		}
		return f
	}
	pending := func(age time.Duration) rest.Checkpoint {
		return rest.Checkpoint{ID: 12, TriggeredAt: millisBefore(age), TaskCount: 4, AcknowledgedCount: 1}
	}
	failed := func(age time.Duration, message string) rest.Checkpoint {
		return rest.Checkpoint{ID: 11, TriggeredAt: millisBefore(age + 10*time.Minute), FailedAt: millisBefore(age), Failure: message, TaskCount: 4}
	}
	const expired = "Checkpoint expired before completing."
	return []testCase{
		{name: "a checkpoint comes before the stop",
			arrange: func(f *fixture) { probe(f, time.Second) }, expectedAction: plan.ActionTriggerCheckpoint},
		{name: "one that has completed since the run was staged is enough",
			arrange:        func(f *fixture) { probe(f, time.Second, pending(0)).Next.StagedAfterID = 9 },
			expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "a slow one is waited for, with its progress",
			arrange:        func(f *fixture) { probe(f, time.Second, pending(9*time.Minute)) },
			expectedAction: plan.ActionWait},
		{name: "a job that is known to be slow is stopped at once",
			arrange: func(f *fixture) { probe(f, 6*time.Minute, pending(5*time.Minute)) }, expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "an expiry rejects the upgrade",
			arrange:        func(f *fixture) { probe(f, time.Second, failed(5*time.Second, expired)) },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeCheckpointExpired, checkState: isRejectedBeforeStop},
		{name: "the restart that it causes is reported",
			arrange:        func(f *fixture) { probe(f, time.Second, failed(0, expired)).observed.Current.Job.State = "RESTARTING" },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeCheckpointExpired, checkState: isRejectedBeforeStop},
		{name: "a restart that shows before the expiry does causes a wait",
			arrange: func(f *fixture) {
				probe(f, time.Second, pending(10*time.Minute)).observed.Current.Job.State = "RESTARTING"
			}, expectedAction: plan.ActionWait},
		{name: "after an earlier expiry, the next checkpoint gets a short time",
			arrange: func(f *fixture) { probe(f, time.Second, pending(10*time.Second), failed(time.Minute, expired)) }, expectedAction: plan.ActionWait},
		{name: "after an earlier expiry, a late checkpoint rejects the upgrade",
			arrange:        func(f *fixture) { probe(f, time.Second, pending(40*time.Second), failed(time.Minute, expired)) },
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeCheckpointExpired, checkState: isRejectedBeforeStop},
		{name: "a job with slow checkpoints gets more time after an expiry",
			arrange: func(f *fixture) { probe(f, 8*time.Minute, pending(40*time.Second), failed(time.Minute, expired)) }, expectedAction: plan.ActionWait},
		{name: "another failure is left to the stop",
			arrange: func(f *fixture) { probe(f, time.Second, failed(time.Second, "Task has failed")) }, expectedAction: plan.ActionRecord, expectedLifecycle: plan.LifecycleStopping},
		{name: "a stop shows its progress",
			arrange: func(f *fixture) {
				savepoint := pending(25 * time.Second)
				savepoint.IsSavepoint = true
				probe(f, time.Second, savepoint).withStopRequest().observed.Current.Stop = &rest.Operation{}
			},
			expectedAction: plan.ActionWait},
		{name: "a stop that expires reports the restart",
			arrange: func(f *fixture) {
				observed := &probe(f, time.Second).withStopRequest().observed.Current
				observed.Stop, observed.Failures = &rest.Operation{IsDone: true, Trace: expired}, newFailures("StopWithSavepointException")
			},
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeSavepointFailed,
			checkState: func(state journal.State) bool { return state.Current.Phase == journal.PhaseRunning }},
	}
}

func TestAJobWhoseTasksDoNotRunIsNotHealthy(t *testing.T) {
	awaitSlots := func(f *fixture) {
		f.observed.Current.Job.Tasks, f.observed.Current.SlotDemand = rest.TaskCounts{Total: 4, Scheduled: 4}, &plan.Slots{Required: 4, Total: 2}
	}
	for name, c := range map[string]struct {
		arrange  func(*fixture)
		signals  plan.HealthSignals
		expected string
	}{
		"a killed TaskManager": {arrange: func(f *fixture) {
			f.observed.Current.Cluster = cluster.Status{State: cluster.StateRunning, TaskManagerMissing: true}
		}, expected: "lost its TaskManager"},
		"a frozen one":        {arrange: func(*fixture) {}, signals: plan.HealthSignals{HeartbeatAge: 6 * time.Second, HeartbeatInterval: time.Second}, expected: "heartbeat for 6s"},
		"a heartbeat on time": {arrange: func(*fixture) {}, signals: plan.HealthSignals{HeartbeatAge: 9 * time.Second, HeartbeatInterval: 10 * time.Second}},
		"a restart":           {arrange: func(f *fixture) { f.observed.Current.Job.State = flink.JobState("RESTARTING") }, expected: "Flink says RESTARTING"},
		"a full session":      {arrange: awaitSlots, expected: "slots: 4 required, 0 free of 2"},
		"a batch job in one":  {arrange: func(f *fixture) { awaitSlots(f); f.Current.CheckpointInterval = 0 }, expected: "slots: 4 required"},
		"a batch job's stage": {arrange: func(f *fixture) { f.Current.CheckpointInterval, f.observed.Current.Job.Tasks.Total = 0, 4 }},
	} {
		f := newFixture()
		c.arrange(f)
		health, cause := plan.DeriveStatus("saver", f.State, f.observed).AssessHealth(decisionTime, c.signals)
		if (health == plan.Healthy) != (c.expected == "") || !strings.Contains(cause, c.expected) {
			t.Errorf("%s: health is %q, %q; expected the cause %q", name, health, cause, c.expected)
		}
	}
}
