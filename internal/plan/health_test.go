package plan_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/plan"
)

func TestAssessHealth(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	running := func(checkpointAge time.Duration) plan.Status {
		run := &journal.Run{Phase: journal.PhaseRunning, CheckpointInterval: time.Minute, StagedAt: now.Add(-time.Hour), StartedAt: now.Add(-time.Hour)}
		return plan.Status{State: plan.StateRunning, Run: run, Latest: &journal.Snapshot{Time: now.Add(-checkpointAge)}}
	}
	with := func(status plan.Status, edit func(*plan.Status)) plan.Status {
		edit(&status)
		return status
	}
	failures := func(trace string, secondsAgo ...int) (signals plan.HealthSignals) {
		for _, seconds := range secondsAgo {
			signals.Failures = append(signals.Failures, rest.Failure{Time: rest.Millis(now.UnixMilli() - int64(seconds)*1000), Trace: trace})
		}
		return signals
	}
	stats := func(completed, failed *rest.Checkpoint, inProgress int) plan.HealthSignals {
		var s rest.Checkpoints
		s.Latest.Completed, s.Latest.Failed, s.Counts.InProgress = completed, failed, inProgress
		return plan.HealthSignals{Stats: &s}
	}
	savepoint := func(minutesAgo int64, c rest.Checkpoint) plan.HealthSignals {
		c.IsSavepoint, c.TriggeredAt = true, rest.Millis(now.UnixMilli()-minutesAgo*60_000)
		return plan.HealthSignals{Stats: &rest.Checkpoints{History: []rest.Checkpoint{c}}}
	}
	late := running(5 * time.Minute)
	for name, c := range map[string]struct {
		status        plan.Status
		signals       plan.HealthSignals
		health        plan.Health
		expectedCause string
	}{
		"steady":                             {running(time.Minute), plan.HealthSignals{}, plan.Healthy, ""},
		"two failures":                       {running(0), failures("Boom", 1, 2), plan.Healthy, ""},
		"a loop that checkpoints":            {running(0), failures("Boom", 40, 100, 160), plan.Unhealthy, "keeps failing with Boom"},
		"a burst that is over":               {running(0), failures("Boom", 60, 61, 62), plan.Healthy, ""},
		"failures far apart":                 {running(0), failures("Boom", 1, 3600, 7200), plan.Healthy, ""},
		"failed stops":                       {running(0), failures("StopWithSavepointException", 1, 2, 3), plan.Healthy, ""},
		"not back after a failure":           {late, failures("Boom", 200), plan.Unhealthy, "no checkpoint for 5m: it failed with Boom"},
		"checkpoints fail":                   {late, stats(&rest.Checkpoint{ID: 4}, &rest.Checkpoint{ID: 7, Failure: "disk full"}, 0), plan.Unhealthy, "checkpoint 7 failed: disk full"},
		"a checkpoint hangs":                 {late, stats(&rest.Checkpoint{ID: 4}, &rest.Checkpoint{ID: 2}, 1), plan.Unhealthy, "does not complete"},
		"checkpoints are slow":               {late, stats(&rest.Checkpoint{DurationMillis: 120_000}, nil, 1), plan.Healthy, ""},
		"the job pauses between":             {late, plan.HealthSignals{MinPause: 2 * time.Minute}, plan.Healthy, ""},
		"a long savepoint":                   {late, savepoint(4, rest.Checkpoint{}), plan.Healthy, ""},
		"just after one":                     {late, savepoint(4, rest.Checkpoint{Path: "p", DurationMillis: 230_000}), plan.Healthy, ""},
		"a savepoint too late":               {late, savepoint(1, rest.Checkpoint{}), plan.Unhealthy, "no checkpoint"},
		"Flink is unreachable":               {running(0), plan.HealthSignals{QueryError: errors.New("timeout")}, plan.HealthUnknown, "timeout"},
		"overdue while Flink is unreachable": {late, plan.HealthSignals{QueryError: errors.New("timeout")}, plan.Unhealthy, "no checkpoint for 5m"},
		"batch":                              {with(running(time.Hour), func(s *plan.Status) { s.Run.CheckpointInterval = 0 }), plan.HealthSignals{}, plan.Healthy, ""},
		"a long stop":                        {with(running(time.Hour), func(s *plan.Status) { s.Run.Phase = journal.PhaseStopping }), plan.HealthSignals{}, plan.Healthy, ""},
		"just resumed":                       {with(running(time.Hour), func(s *plan.Status) { s.Run.StartedAt = now }), plan.HealthSignals{}, plan.Healthy, ""},
		"a start without progress":           {with(late, func(s *plan.Status) { s.State = plan.StateStarting }), plan.HealthSignals{}, plan.Unhealthy, "starting for 1h"},
		"stopped":                            {with(late, func(s *plan.Status) { s.State = plan.StateStopped }), plan.HealthSignals{}, "", ""},
	} {
		for _, skew := range []time.Duration{0, -10 * time.Minute, 10 * time.Minute} {
			run, status := *c.status.Run, c.status
			run.StagedAt, status.Run, c.signals.ClockOffset = run.StagedAt.Add(skew), &run, -skew
			health, reason := status.AssessHealth(now.Add(skew), c.signals)
			if health != c.health || !strings.Contains(reason, c.expectedCause) || (reason == "") != (c.expectedCause == "") {
				t.Errorf("%s, skew %s: health is %q, %q; expected %q, %q", name, skew, health, reason, c.health, c.expectedCause)
			}
		}
	}
}
