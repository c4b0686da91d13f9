package reconcile

import (
	"context"
	"slices"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/plan"
)

// exceptionWait is how long a stop waits for the run's last exception, after it has observed the job.
const exceptionWait = 200 * time.Millisecond

// fetchLastException requests the last exception of a run that is about to be stopped, since its cluster will discard it.
// The returned function waits briefly for it, and returns nil if there is none.
func (r *jobReconciler) fetchLastException(ctx context.Context) func() *journal.Exception {
	run := r.job.Head.Current
	endsRun := slices.Contains([]plan.Verb{plan.VerbStop, plan.VerbCancel, plan.VerbRestart, plan.VerbRollback}, r.request.Verb)
	if !endsRun || r.request.Accepted || !run.IsLive() {
		return func() *journal.Exception { return nil }
	}
	result := make(chan []rest.Failure, 1)
	go func() {
		failures, _ := r.project.Connect(run.Instance).ListFailures(ctx, run.FlinkJobID) // The stop does not depend on it.
		result <- slices.DeleteFunc(failures, rest.Failure.IsCausedByStop)
	}()
	return func() *journal.Exception {
		select {
		case failures := <-result:
			if len(failures) > 0 {
				return &journal.Exception{Time: failures[0].Time.Time().UTC(), Cause: flink.FormatRootCause(r.job.RedactTrace(ctx, run, failures[0].Trace))}
			}
		case <-time.After(exceptionWait):
		}
		return nil
	}
}
