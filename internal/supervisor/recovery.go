package supervisor

import (
	"cmp"
	"fmt"
	"time"

	"drey/internal/alert"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/spec"
)

const maxBackoff = 5 * time.Minute

// Recovery is the state of a job's recovery policy.
type Recovery struct {
	// Attempts counts consecutive recoveries, and Budget is their limit.
	Attempts int `json:"attempts"`
	Budget   int `json:"budget"`
	// NextAttempt is set while the job is down and will be recovered.
	NextAttempt *time.Time `json:"nextAttempt"`
	// AbandonReason is why the job stays down until an operator starts it.
	AbandonReason string `json:"gaveUp"`

	// mayPromote: the job has a standby, and the policy allows a recovery now.
	mayPromote bool
}

// decideRecovery takes the latest runs, the newest first, and the error of a rejected recovery that recorded no run.
func decideRecovery(report observe.JobReport, runs []journal.Run, policy spec.Recovery, rejection string, now time.Time) Recovery {
	r := Recovery{Budget: policy.Attempts}
	for _, run := range runs {
		if run.IsLive() {
			run.LastKnownSnapshot = report.Plan.Latest
		}
		if run.Purpose != journal.PurposeRecovery || measureUptime(run, now) >= policy.ResetAfter {
			break
		}
		r.Attempts++
	}
	head, failure := report.Head, report.Head.LastFailure
	// The time that a standby takes to become ready replaces the backoff.
	r.mayPromote = report.Standby == plan.StandbyReady && r.Attempts < policy.Attempts && rejection == ""
	wasAttemptWithdrawn := r.Attempts > 0 && runs[0].HasOutcome(journal.OutcomeWithdrawn)
	switch {
	case head.IsBatch(): // selectDueRun retries a scheduled run, and the caller of drey run a manual one.
	case report.State != plan.StateFailed || head.Current == nil || policy.Attempts == 0:
	case !report.Plan.CanRecover:
		if !report.Plan.HasPendingWork {
			r.AbandonReason = "the journal has no release that can be restarted safely"
		}
	case rejection != "":
		r.AbandonReason = rejection
	case wasAttemptWithdrawn && failure != nil && failure.IsRejection:
		r.AbandonReason = failure.Cause
	case head.LastGoodRelease == nil && report.Subject.HasOutcome(journal.OutcomeFailed):
		r.AbandonReason = "the job has never started successfully, so there is no good release to recover"
	case r.Attempts >= policy.Attempts:
		r.AbandonReason = fmt.Sprintf("the job is down again after %d recoveries in a row, the limit of recovery.attempts", r.Attempts)
		if failure != nil {
			r.AbandonReason += "; " + failure.Cause
		}
	case r.Attempts == 0 || r.mayPromote:
		r.NextAttempt = &now
	default:
		r.NextAttempt = scheduleAttempt(runs[0].Termination.Time, now, computeBackoff(policy.Backoff, r.Attempts))
	}
	return r
}

// measureUptime prefers the last snapshot's time, because the termination time includes the delay in detecting it. That time
// is by the storage's clock, so drey's own bounds it.
func measureUptime(run journal.Run, now time.Time) time.Duration {
	if !run.StartVerified {
		return 0
	}
	if run.Termination != nil {
		now = run.Termination.Time
	}
	if run.LastKnownSnapshot == nil {
		return now.Sub(run.StartedAt) // A batch job takes no checkpoints.
	}
	return min(run.LastKnownSnapshot.Time.Sub(run.StartedAt), now.Sub(run.StartedAt))
}

// scheduleAttempt ignores a terminatedAt that is too far in the future to be by this machine's clock.
func scheduleAttempt(terminatedAt, now time.Time, backoff time.Duration) *time.Time {
	if terminatedAt.Sub(now) > backoff {
		return &now
	}
	return new(terminatedAt.Add(backoff))
}

func computeBackoff(delay time.Duration, attempts int) time.Duration {
	for ; attempts > 1 && delay < maxBackoff; attempts-- {
		delay = min(2*delay, maxBackoff)
	}
	return delay
}

// measureRecoverySeconds returns the time from detecting the last failure to the first checkpoint after it, or
// previous if runs do not show that.
func measureRecoverySeconds(runs []journal.Run, previous *float64) *float64 {
	for i, run := range runs {
		// LastKnownSnapshot is the first checkpoint only while the run is live.
		if failed := alert.FindRecoveredRun(runs[i:]); failed != nil && run.IsLive() {
			return new(cmp.Or(run.LastKnownSnapshot, &journal.Snapshot{Time: run.StartedAt}).Time.Sub(failed.Termination.Time).Seconds())
		}
	}
	return previous
}
