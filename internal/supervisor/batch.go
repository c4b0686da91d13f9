package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"drey/internal/alert"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
	"drey/internal/spec"
	"drey/internal/storage"
)

// dueRun is the next attempt of a schedule.
type dueRun struct {
	due time.Time
	// attemptCount is the number of earlier attempts for due.
	attemptCount int
	notBefore    time.Time
}

// selectDueRun returns nil if an idle job has nothing to run. The retries of one due time precede a later one, and of several
// that have passed only lastDue runs.
func selectDueRun(head journal.Record, lastDue time.Time, policy spec.Recovery, now time.Time) *dueRun {
	switch schedule := head.Schedule; {
	case lastDue.IsZero():
	case schedule.IsPending && schedule.AttemptCount <= policy.Attempts:
		return &dueRun{schedule.Due, schedule.AttemptCount, *scheduleAttempt(head.Time, now, computeBackoff(policy.Backoff, schedule.AttemptCount))}
	case lastDue.After(schedule.Due):
		return &dueRun{due: lastDue}
	}
	return nil
}

// startRunIfDue starts the next attempt of the job's schedule, and returns an alert if the last has failed. The caller must hold m.mutex.
func (m *monitor) startRunIfDue(p *project.Project, report observe.JobReport, now time.Time) (alerts []alert.Alert) {
	head, policy := report.Head, p.File.Recovery(m.name)
	isIdle := !head.Current.IsLive() && head.Next == nil && report.State != plan.StateUnknown
	if head.Schedule == nil || !isIdle || m.controller.operationCount > 0 {
		return nil
	}
	if schedule := head.Schedule; schedule.IsPending && schedule.AttemptCount > policy.Attempts {
		cause := report.Detail
		if head.LastFailure != nil {
			cause = m.history.variables.unknown.Withhold(head.LastFailure.Cause)
		}
		alerts = m.raiseScheduleAlert(schedule.Due, fmt.Sprintf("%d attempts have failed: %s", schedule.AttemptCount, cause))
	}
	switch next := selectDueRun(head, p.File.Schedule(m.name).Last(now), policy, now); {
	case next == nil || now.Before(m.batch.notBefore):
	case now.Before(next.notBefore):
		m.requestedAt = next.notBefore
	default:
		m.controller.startOperation(func(ctx context.Context, p *project.Project) { m.runDue(ctx, p, head, *next) })
	}
	return alerts
}

// batchState is what a monitor remembers of its job's schedule.
type batchState struct {
	// notBefore delays the next attempt after one that left no record in the journal.
	notBefore time.Time
	// alertedDue is the latest due time that an alert was raised for.
	alertedDue time.Time
}

func (m *monitor) runDue(ctx context.Context, p *project.Project, head journal.Record, next dueRun) {
	request := reconcile.JobRequest{Job: m.name, Verb: plan.VerbRunDue, Due: next.due, AttemptCount: next.attemptCount}
	_, err := reconcile.Converge(ctx, p, request)
	if err == nil || m.tasks.isStopped() {
		return
	}
	m.Logger.Error("a scheduled run failed", "job", m.name, "due", next.due, "error", err)
	if hasAdvanced(ctx, p.Journal(m.name), head) {
		return
	}
	m.mutex.Lock()
	m.batch.notBefore = time.Now().Add(min(p.File.Recovery(m.name).Backoff, maxRetryDelay))
	var alerts []alert.Alert
	if errors.Is(err, project.ErrRejected) || time.Since(next.due) > maxRetryDelay {
		alerts = m.raiseScheduleAlert(next.due, "it cannot start: "+err.Error())
	}
	m.mutex.Unlock()
	for _, a := range alerts {
		m.sendAlert(a)
	}
}

// raiseScheduleAlert returns one alert for each due time. The caller must hold m.mutex.
func (m *monitor) raiseScheduleAlert(due time.Time, cause string) []alert.Alert {
	if due.Equal(m.batch.alertedDue) {
		return nil
	}
	m.batch.alertedDue = due
	return []alert.Alert{{
		Kind: alert.ScheduleFailed, Job: m.name, Run: m.status.Head.RunCount, Cause: fmt.Sprintf("for %s, %s", due.Format(time.RFC3339), cause),
		ClaimDirectory: storage.Join(m.directory.ReportsOf("schedule"), due.UTC().Format("20060102T150405Z")),
	}}
}
