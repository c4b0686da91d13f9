package alert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/storage"
)

const (
	// maxEventAge keeps a process that has just started from alerting on old, resolved events.
	maxEventAge = time.Hour
	// unreachableDelay is how long a job's state must be unknown before Unreachable is raised.
	unreachableDelay = time.Minute
)

// Observation is the input from which a job's alerts are derived.
type Observation struct {
	observe.JobReport
	Directory journal.JobDirectory
	// Runs are the latest runs, the newest first.
	Runs []journal.Run
	// AbandonReason is why the job will not be recovered, or empty.
	AbandonReason string
	// MissingValues is set if a recovery would lack a variable.
	MissingValues error
	// Withhold replaces a job's text if it may contain a secret that cannot be redacted.
	Withhold func(string) string
}

// Tracker derives one job's alerts from successive observations. It does no I/O and is not safe for concurrent use.
type Tracker struct {
	PollInterval time.Duration

	health       healthDebouncer
	unknownSince time.Time
	// raised holds the alerts that were returned before, each with the time when it last applied.
	raised map[alertKey]time.Time
}

type alertKey struct {
	kind Kind
	run  int
}

// GetClaimDirectory returns a directory among the run's reports, so that gc deletes it with them.
func GetClaimDirectory(directory journal.JobDirectory, run *journal.Run) string {
	return storage.Join(directory.ReportsOf(run.FlinkJobID), "alerts")
}

// CollectNew returns the alerts that apply now and did not at the previous observation, the oldest first.
func (t *Tracker) CollectNew(job Observation, now time.Time) (alerts []Alert) {
	if job.State != plan.StateUnknown {
		t.unknownSince = time.Time{}
	} else if t.unknownSince.IsZero() {
		t.unknownSince = now
	}
	health := t.health.filterHealth(job.JobReport, now, t.PollInterval)

	raised := map[alertKey]time.Time{}
	for key, lastApplied := range t.raised {
		// Runs omits past events while a run that a user started is current, and has them again after the next recovery.
		if isEvent := key.kind == Failed || key.kind == Recovered || key.kind == RolledBack; isEvent && now.Sub(lastApplied) < maxEventAge {
			raised[key] = lastApplied
		}
	}
	raise := func(run *journal.Run, a Alert) {
		key := alertKey{a.Kind, run.Number}
		if raised[key] = now; t.raised[key].IsZero() {
			a.Job, a.Run, a.ClaimDirectory = job.Job, run.Number, GetClaimDirectory(job.Directory, run)
			alerts = append(alerts, a)
		}
	}
	if job.Head.Current != nil {
		job.raiseEvents(now, raise)
		job.raiseConditions(health, now.Sub(t.unknownSince), raise)
	}
	t.raised = raised
	return alerts
}

// raiseEvents reads the journal's runs, because a failure and its recovery may both occur between two observations.
func (job Observation) raiseEvents(now time.Time, raise func(*journal.Run, Alert)) {
	for i, run := range slices.Backward(job.Runs) {
		if !run.StartVerified {
			continue // The RolledBack or GaveUp that follows reports a failed start.
		}
		if now.Sub(run.StartedAt) < maxEventAge {
			started := Alert{Snapshot: getPath(run.Restored), OccurredAt: run.StartedAt}
			if failed := FindRecoveredRun(job.Runs[i:]); failed != nil {
				started.Kind = Recovered
				started.Cause = fmt.Sprintf("run %d %s: %s", failed.Number, failed.Termination.Outcome, job.Withhold(failed.Termination.Cause))
				raise(&run, started)
			} else if run.Purpose == journal.PurposeRollback {
				started.Kind, started.Cause = RolledBack, job.Withhold(getRollbackCause(job.Runs[i+1:]))
				raise(&run, started)
			}
		}
		if !run.HasOutcome(journal.OutcomeFailed) && !run.HasOutcome(journal.OutcomeLost) {
			continue
		}
		isStillDown := run.Number == job.Head.Current.Number && job.State == plan.StateFailed
		isRecentlyReplaced := run.Number < job.Head.RunCount && now.Sub(run.Termination.Time) < maxEventAge
		if isStillDown || isRecentlyReplaced {
			raise(&run, Alert{Kind: Failed, Cause: job.Withhold(run.Termination.Cause), Snapshot: getPath(run.LastKnownSnapshot), OccurredAt: run.Termination.Time})
		}
	}
}

// raiseConditions raises the alerts that describe the present.
func (job Observation) raiseConditions(health plan.Health, unknownDuration time.Duration, raise func(*journal.Run, Alert)) {
	current := job.Head.Current
	if cause := job.AbandonReason; cause != "" {
		if !strings.Contains(cause, job.Detail) {
			cause += "\n" + job.Detail
		}
		raise(&job.Runs[0], Alert{Kind: GaveUp, Cause: cause, Snapshot: job.LatestSnapshot})
	}
	if job.MissingValues != nil && current.IsLive() && job.Head.Next == nil {
		raise(current, Alert{Kind: Unprotected, Cause: "in the environment of drey serve, " + job.MissingValues.Error()})
	}
	switch {
	case health == plan.Unhealthy:
		raise(job.Subject, Alert{Kind: Unhealthy, Cause: job.HealthDetail, Snapshot: job.LatestSnapshot})
	case health == plan.Healthy:
		raise(job.Subject, Alert{Kind: Healthy, Snapshot: job.LatestSnapshot})
	case job.State == plan.StateUnknown && current.IsLive() && unknownDuration > unreachableDelay:
		raise(current, Alert{Kind: Unreachable, Cause: job.Detail, Snapshot: job.LatestSnapshot})
	}
}

// FindRecoveredRun returns the run that runs[0] replaced, or nil unless runs[0] is a successful recovery.
// It skips the failed attempts between them.
func FindRecoveredRun(runs []journal.Run) *journal.Run {
	if runs[0].Purpose != journal.PurposeRecovery || !runs[0].StartVerified {
		return nil
	}
	for _, run := range runs[1:] {
		if run.StartVerified && run.Termination != nil {
			return &run
		}
	}
	return nil
}

func getRollbackCause(olderRuns []journal.Run) string {
	if len(olderRuns) > 0 && olderRuns[0].Termination != nil && olderRuns[0].Termination.Cause != "" {
		return olderRuns[0].Termination.Cause
	}
	return "a user requested the rollback"
}

func getPath(snapshot *journal.Snapshot) string { return cmp.Or(snapshot, &journal.Snapshot{}).Path }

const (
	// stallPollCount poll intervals exceed a failover and a garbage collection pause.
	stallPollCount = 15
	// stablePollCount poll intervals are twice Flink's default maximum restart delay.
	stablePollCount = 120
)

// healthDebouncer suppresses changes of a job's health that may be transient.
type healthDebouncer struct{ unhealthySince time.Time }

// filterHealth returns the health to alert on, or "" while the latest change is suppressed.
func (d *healthDebouncer) filterHealth(report observe.JobReport, now time.Time, pollInterval time.Duration) plan.Health {
	if report.Health != plan.Unhealthy {
		d.unhealthySince = time.Time{}
	} else if d.unhealthySince.IsZero() {
		d.unhealthySince = now
	}
	switch failures := report.Vitals.Failures; report.Health {
	case plan.Unhealthy:
		mayBeTransient := report.Plan.Stall != "" || report.Vitals.HeartbeatAge > 0
		if mayBeTransient && now.Sub(d.unhealthySince) < stallPollCount*pollInterval {
			return ""
		}
	case plan.Healthy:
		hasJustFailed := len(failures) > 0 && now.Add(report.Vitals.ClockOffset).Sub(failures[0].Time.Time()) < stablePollCount*pollInterval
		// A stopping run is exempt from the checkpoint rule, so it may only appear healthy.
		if hasJustFailed || plan.Classify(report.Head.State) == plan.LifecycleStopping {
			return ""
		}
	default:
	}
	return report.Health
}
