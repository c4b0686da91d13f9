package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
)

const (
	// commandGracePollCount is how long after each step of a user's command the supervisor waits before it joins in.
	commandGracePollCount = 5
	maxRetryDelay         = time.Minute
)

// retryState is the backoff for attempts that left no record in the journal, as when a cluster is unreachable.
type retryState struct {
	recordNumber int64
	delay        time.Duration
	notBefore    time.Time
	lastError    string
}

// controller runs the operations that change one job: recoveries, pending work in the journal, and API commands.
type controller struct {
	*services
	job string
	// mutex is the job's. It guards the fields below, and is held in every call except of convergeJob.
	mutex *sync.Mutex
	// onFinish is called with the mutex at the end of each operation.
	onFinish func()

	operationCount int
	retry          retryState
	// rejection is the error of a rejected recovery. It applies while the journal's run count is rejectedRunCount.
	rejection        string
	rejectedRunCount int
}

func (c *controller) getRejection(head journal.Record) string {
	if c.rejectedRunCount != head.RunCount {
		return ""
	}
	return c.rejection
}

// reconcileJob starts a recovery or pending work if one is due. It returns when to observe the job again, or the zero
// time for no preference, and whether the job needs no operation now.
func (c *controller) reconcileJob(report observe.JobReport, recovery Recovery, missingValues error, now time.Time) (_ time.Time, isIdle bool) {
	// With a standby, one operation confirms the termination and recovers the job.
	mayHaveFailed := report.Plan.HasPendingWork || report.Plan.IsTerminationSuspected || report.Plan.ShouldFailOver
	isPromotionDue := recovery.mayPromote && mayHaveFailed
	head, hasWork := report.Head, report.Plan.HasPendingWork || report.Plan.CanRecover || isPromotionDue
	if head.Number != c.retry.recordNumber || !hasWork {
		c.retry = retryState{}
	}
	isRecoveryDue := isPromotionDue || recovery.NextAttempt != nil && !now.Before(*recovery.NextAttempt)
	isIdle = !isRecoveryDue && !report.Plan.HasPendingWork
	switch {
	case c.operationCount > 0:
		return now, false
	case isIdle && report.Plan.IsTerminationSuspected:
		return now, true
	case isIdle && recovery.NextAttempt != nil:
		return *recovery.NextAttempt, true
	case isIdle:
		return time.Time{}, true
	case c.isCommandActive(head, now):
		return now, false
	case now.Before(c.retry.notBefore):
		return c.retry.notBefore, false
	case missingValues != nil && plan.IsLaunching(head.State):
		// A launch from here would fail, and the command that has the values may still perform it.
		c.retry.lastError = missingValues.Error()
		return time.Time{}, false
	}
	c.startOperation(func(ctx context.Context, p *project.Project) { c.convergeJob(ctx, p, head, isRecoveryDue) })
	return now, false
}

// isCommandActive is false once a user's command has left the job running, so a failure just after is handled at once.
func (c *controller) isCommandActive(head journal.Record, now time.Time) bool {
	isRecent := now.Sub(head.Time).Abs() < commandGracePollCount*c.PollInterval
	return isRecent && !slices.Contains([]journal.Source{journal.SourceServe, journal.SourceAPI}, head.Source) && plan.Classify(head.State) != plan.LifecycleRunning
}

func (c *controller) convergeJob(ctx context.Context, p *project.Project, head journal.Record, isRecovery bool) {
	var err error
	if isRecovery {
		_, err = reconcile.Converge(ctx, p, reconcile.JobRequest{Job: c.job, Verb: plan.VerbRecover})
	} else {
		_, err = reconcile.FinishPendingWork(ctx, p, c.job)
	}
	switch {
	case err == nil || c.tasks.isStopped():
	case isRecovery:
		c.Logger.Error("recovery failed", "job", c.job, "error", err)
	case !hasAdvanced(ctx, p.Journal(c.job), head):
		c.Logger.Error("cannot finish pending work", "job", c.job, "error", err)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	// If the journal has advanced, the next observation resets this backoff.
	c.retry.recordNumber, c.retry.delay = head.Number, min(max(2*c.retry.delay, c.PollInterval), maxRetryDelay)
	if c.retry.notBefore = time.Now().Add(c.retry.delay); err != nil {
		c.retry.lastError = err.Error()
	}
	if isRecovery && errors.Is(err, project.ErrRejected) {
		c.rejection, c.rejectedRunCount = err.Error(), head.RunCount
	}
}

// hasAdvanced distinguishes two errors of FinishPendingWork: it recorded the job's failure, or it made no progress.
func hasAdvanced(ctx context.Context, records journal.Journal, head journal.Record) bool {
	newest, err := records.Refresh(ctx, head)
	return err == nil && newest.Number != head.Number
}

// startOperation blocks reconcileJob until operation returns.
func (c *controller) startOperation(operation func(context.Context, *project.Project)) {
	c.operationCount++
	c.tasks.startTask(c.OperationTimeout, func(ctx context.Context) {
		operation(ctx, c.Project())
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.operationCount--
		c.onFinish()
	})
}

// Command changes a job on a user's request, and returns the API's response.
type Command func(ctx context.Context, p *project.Project, job string) (any, error)

// RunCommand waits for command until ctx is done. The command itself continues, for at most OperationTimeout.
func (s *Supervisor) RunCommand(ctx context.Context, job string, command Command) (any, error) {
	m := s.jobs.getMonitor(job)
	if m == nil {
		return nil, fmt.Errorf("job %q does not exist", job)
	}
	var result any
	author := project.GetAuthor(ctx)
	done := make(chan error, 1)
	m.mutex.Lock()
	m.requestedAt = time.Now()
	m.controller.startOperation(func(ctx context.Context, p *project.Project) {
		var err error
		result, err = command(project.WithAuthor(ctx, author), p, job)
		done <- err
	})
	m.mutex.Unlock()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
	case <-s.tasks.lifetime.Done():
	}
	return nil, project.NewUnknownError("the outcome is unknown, because drey serve is shutting down; the next drey command finishes the work")
}
