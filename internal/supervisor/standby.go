package supervisor

import (
	"context"
	"time"

	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
)

// standbyKeeper is the state of the task that maintains a job's standby. The task bypasses the controller, so that a slow
// launch delays no recovery.
type standbyKeeper struct {
	isRunning bool
	// retry is the backoff for attempts that left no record in the journal.
	retry retryState
	// unreachableSince is for the standby, and blockedSince for a run that waits for containers. Each is zero otherwise.
	unreachableSince, blockedSince time.Time
}

// maintainStandby starts the standby's next step, or an eviction for a job that waits for containers. The caller must hold
// m.mutex.
func (m *monitor) maintainStandby(p *project.Project, report observe.JobReport, now time.Time) {
	k := &m.standby
	queue, _ := plan.FindBlockedQueue(report.Head.State, report.Observed)
	// An operation evicts standbys itself.
	blockedFor := reconcile.TrackDuration(&k.blockedSince, queue != "" && m.controller.operationCount == 0, now)
	request := plan.StandbyRequest{Mode: p.File.Standby(m.name), UnreachableFor: reconcile.TrackDuration(&k.unreachableSince, report.Standby == plan.StandbyUnreachable, now)}
	switch {
	case k.isRunning || report.Observed.Now.IsZero():
	case blockedFor > reconcile.EvictionDelay:
		k.blockedSince = now
		m.startStandbyTask(func(ctx context.Context) error { reconcile.EvictStandby(ctx, p, m.name, queue); return nil })
	case now.Before(k.retry.notBefore):
	case !plan.DecideStandby(request, report.Head.State, report.Observed).IsFinal():
		m.startStandbyTask(func(ctx context.Context) error { return reconcile.MaintainStandby(ctx, p, m.name, request) })
	}
}

func (m *monitor) startStandbyTask(task func(context.Context) error) {
	k := &m.standby
	k.isRunning = true
	m.tasks.startTask(m.OperationTimeout, func(ctx context.Context) {
		err := task(ctx)
		m.mutex.Lock()
		defer m.mutex.Unlock()
		if k.isRunning, m.requestedAt = false, time.Now(); err == nil || m.tasks.isStopped() {
			k.retry = retryState{}
			return
		}
		if err.Error() != k.retry.lastError {
			m.Logger.Error("cannot maintain the standby", "job", m.name, "error", err)
		}
		k.retry.delay, k.retry.lastError = min(max(2*k.retry.delay, m.PollInterval), maxRetryDelay), err.Error()
		k.retry.notBefore = time.Now().Add(k.retry.delay)
	})
}
