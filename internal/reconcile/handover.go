package reconcile

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"drey/internal/journal"
	"drey/internal/plan"
)

// isHandoverStop reports whether step records the completed stop of a run whose successor is staged.
func (r *jobReconciler) isHandoverStop(step plan.Step) bool {
	recordsTermination := step.Action == plan.ActionRecord && r.job.Head.Current.IsLive() && !step.State.Current.IsLive()
	isHandover := r.request.Accepted && step.State.Next != nil
	return recordsTermination && isHandover && r.observed.Current.HasCompletedStop()
}

// executeHandover executes stop and the step after it, and returns the latter. Both are part of the pause, so the savepoint
// is verified and the next record is uploaded while the first is written. The records still appear in order.
func (r *jobReconciler) executeHandover(ctx context.Context, stop plan.Step) (plan.Step, error) {
	before := r.job.Head
	record, err := r.prepareRecord(ctx, stop.State, stop.Reason)
	if err != nil {
		return stop, err
	}
	var write errgroup.Group
	write.Go(func() error { return r.job.Journal.Append(ctx, record) })
	step, err := r.decideAfterStop(ctx, record)
	isRecord := err == nil && step.Action == plan.ActionRecord
	if isRecord {
		err = r.appendRecordAfter(ctx, write.Wait, step.State, step.Reason)
	}
	if writeErr := write.Wait(); writeErr != nil {
		return stop, cmp.Or(r.setHead(before), writeErr)
	}
	r.reportRecord(stop)
	switch {
	case err != nil:
	case isRecord:
		r.reportRecord(step)
	default:
		err = r.executeStep(ctx, step)
	}
	return step, err
}

// decideAfterStop does not observe again: the old run's files were listed after its termination.
func (r *jobReconciler) decideAfterStop(ctx context.Context, record journal.Record) (plan.Step, error) {
	if err := r.setHead(record); err != nil {
		return plan.Step{}, err
	}
	observed := r.observed
	observed.Now, observed.Current = time.Now(), plan.RunObservation{Reports: observed.Current.Reports}
	return r.decideFromObservation(ctx, observed)
}
