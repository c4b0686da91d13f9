package supervisor

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"drey/internal/alert"
	"drey/internal/gc"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
)

// schedule runs a task at most once for each due time, and never twice at once.
type schedule struct {
	lastDue   time.Time
	isRunning atomic.Bool
}

// startIfDue must not be called concurrently.
func (s *schedule) startIfDue(shared *services, due time.Time, task func(context.Context)) {
	if due.After(s.lastDue) && s.isRunning.CompareAndSwap(false, true) {
		s.lastDue = due
		shared.tasks.startTask(shared.OperationTimeout, func(ctx context.Context) {
			defer s.isRunning.Store(false)
			task(ctx)
		})
	}
}

// startSavepointIfDue also catches up on the latest due time that passed while the job or the supervisor was down.
// It bypasses the controller, so that a slow savepoint delays no recovery. The caller must hold m.mutex.
func (m *monitor) startSavepointIfDue(p *project.Project, now time.Time) {
	run, directory, unknown := m.status.Subject, m.directory, m.history.variables.unknown
	if m.status.State != plan.StateRunning || run.CheckpointInterval == 0 || run.IsBatch() {
		return
	}
	due := p.File.Savepoints(m.name).Last(now)
	if run.Restored == nil && due.Before(run.StartedAt) {
		return // The job had no state at that time.
	}
	m.savepoints.startIfDue(m.services, due, func(ctx context.Context) {
		switch path, err := reconcile.TakeScheduledSavepoint(ctx, p, m.name, due); {
		case err != nil && !m.tasks.isStopped():
			m.sendAlert(alert.Alert{
				Kind: alert.SavepointFailed, Job: m.name, Run: run.Number, Cause: unknown.Withhold(err.Error()),
				ClaimDirectory: alert.GetClaimDirectory(directory, run) + "/" + due.Format("20060102T150405Z"),
			})
		case path != "":
			m.Logger.Info("took a scheduled savepoint", "job", m.name, "path", path)
		}
	})
}

func (s *services) collectGarbage(ctx context.Context) {
	current := s.config.getConfig()
	cause := current.reloadError
	if cause == "" { // An invalid job file may contain a longer retention.
		collection, err := gc.Collect(ctx, current.project, nil, true)
		if err == nil {
			s.Logger.Info("gc freed "+humanize.Bytes(uint64(collection.Bytes)), "bytes", collection.Bytes, "files", collection.Files)
			return
		}
		cause = err.Error()
	}
	if !s.tasks.isStopped() {
		s.sendAlert(alert.Alert{Kind: alert.GCFailed, Cause: cause})
	}
}
