package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
)

// cancelWithoutJournal cancels a job in Flink if journalErr is a damaged newest record or a rejected write. Otherwise it
// returns journalErr. A cancel needs no lock: it starts nothing and keeps every checkpoint.
func cancelWithoutJournal(ctx context.Context, p *project.Project, request JobRequest, journalErr error) (string, error) {
	_, isDamaged := errors.AsType[*journal.DamageError](journalErr)
	isUnwritable := errors.Is(journalErr, journal.ErrUnwritable) && project.IsWriteRejected(journalErr)
	if request.Verb != plan.VerbCancel || !isDamaged && !isUnwritable {
		return "", journalErr
	}
	r := newJobReconciler(p, request)
	head, damage, err := r.job.Journal.ReadLastIntact(ctx, journal.Record{})
	if err != nil || head.IsCopy() {
		return "", journalErr
	}
	r.job.SetHead(head)
	if err := r.checkMoveConfirmed(); err != nil {
		return "", errors.Join(journalErr, err)
	}
	if request.Expected.IsViolatedBy(head.State) {
		return "", project.NewRejectedError(plan.OutOfDate)
	}
	if head.Current.IsLive() {
		err = r.cancelInFlink(ctx, head.Current)
	}
	if next := head.GetRunAtGate(); damage != nil && next != nil {
		err = errors.Join(err, r.cancelInFlink(ctx, next)) // The damaged record may have opened its gate.
	}
	if isDamaged { // Otherwise the storage rejects this write too.
		p.RecordChange(ctx, project.AuditEntry{Job: request.Job, Action: string(plan.VerbCancel), Summary: "cancelled without a journal record"}, err)
	}
	if err != nil {
		return "", errors.Join(journalErr, err)
	}
	if request.Outcome != nil {
		*request.Outcome, _ = observe.GetStatus(ctx, p, request.Job) // Its failure shows as an unknown state.
	}
	return fmt.Sprintf("cancelled, but not recorded: %v\nRepeat drey cancel %s once the journal works, or drey serve may resume the job.",
		journalErr, request.Job), nil
}

// cancelInFlink returns once Flink no longer runs the job of run.
func (r *jobReconciler) cancelInFlink(ctx context.Context, run *journal.Run) error {
	const unreachableTimeout, pollInterval = 30 * time.Second, 100 * time.Millisecond
	for lastResponse := time.Now(); ; {
		observed, client := r.job.ObserveCluster(ctx, run)
		if client != nil {
			observed.QueryError = observe.QueryJob(ctx, client, run, &observed)
		}
		switch {
		case observed.Job != nil && !observed.Job.State.IsTerminal():
			r.reportProgress(fmt.Sprintf("cancelling run %d without a record", run.Number), true)
			if observed.QueryError = client.CancelJob(ctx, run.FlinkJobID); observed.QueryError == nil {
				lastResponse = time.Now()
			}
		case observed.Job != nil || observed.Cluster.State == cluster.StateTerminated || observed.QueryError == nil:
			return nil
		}
		if time.Since(lastResponse) > unreachableTimeout || concurrent.Sleep(ctx, pollInterval) != nil {
			return project.NewUnknownError("cannot determine whether run %d has terminated: %v", run.Number, errors.Join(observed.QueryError, context.Cause(ctx)))
		}
	}
}
