package plan

import (
	"cmp"

	"drey/internal/journal"
	"drey/internal/release"
)

// concludeRequest reports whether the request has reached its goal, given that the journal holds no unfinished work.
func (d decision) concludeRequest() Step {
	run, request, lifecycle := d.Current, d.request, Classify(d.State)
	isStopped := lifecycle != LifecycleRunning && (d.Intent != journal.IntentRun || wasStopped(run))
	isExpectedDown := run == nil || isStopped && d.LastFailure == nil
	switch {
	case request.Verb == VerbRecover && isExpectedDown:
		return newFinalStep(ActionDone, CodeNothingToDo, "is stopped, and needs no recovery")
	case request.Verb == VerbStop || request.Verb == VerbCancel:
		return d.concludeStop(lifecycle)
	case request.Verb == VerbDelete && lifecycle == LifecycleDeleted:
		return newFinalStep(ActionDone, CodeSucceeded, "deleted; drey gc --yes frees its state")
	case request.Verb == VerbScale && !d.PendingScale.IsZero() && d.LastFailure == nil:
		return newFinalStep(ActionDone, CodeSucceeded, "is not running, and gets %s when it next starts", FormatParallelism(d.inheritScale(run.Release)))
	case request.Verb == VerbAdopt:
		return newFinalStep(ActionDone, CodeSucceeded, "adopted")
	}
	isSatisfied := run != nil && request.Verb != VerbDelete && d.satisfiesRequest(run)
	switch {
	case isSatisfied && lifecycle == LifecycleRunning && request.Verb == VerbScale:
		return newFinalStep(ActionDone, CodeSucceeded, "running as run %d, with %s", run.Number, FormatParallelism(run.Release))
	case isSatisfied && lifecycle == LifecycleRunning && request.Verb == VerbRun:
		return newStep(ActionWait, "waiting for run %d to end", run.Number)
	case isSatisfied && lifecycle == LifecycleRunning:
		return newFinalStep(ActionDone, CodeSucceeded, "running as run %d", run.Number)
	case isSatisfied && lifecycle == LifecycleFinished:
		return newFinalStep(ActionDone, CodeJobFinished, "finished as run %d", run.Number)
	case d.staysFinished() && run.Number == request.AwaitedRun && d.describeFinished() != "":
		return newFinalStep(ActionDone, CodeJobFinished, "%s", d.describeFinished())
	case d.LastFailure != nil:
		return d.reportLastFailure()
	case isSatisfied && (run.Stop == nil || request.Verb == VerbRun):
		return newFinalStep(ActionFail, CodeRunEnded, "run %d ended: %s", run.Number, cmp.Or(run.Termination.Cause, string(run.Termination.Outcome)))
	}
	return newFinalStep(ActionFail, CodeSuperseded, "another command changed the job meanwhile; see drey status %s", request.Job)
}

func (d decision) concludeStop(lifecycle Lifecycle) Step {
	switch lifecycle {
	case LifecycleRunning:
		if d.LastFailure != nil {
			return newFinalStep(ActionFail, cmp.Or(d.LastFailure.Code, CodeUnspecified), "%s", d.LastFailure.Cause)
		}
		return newFinalStep(ActionFail, CodeSuperseded, "another command has started run %d meanwhile", d.Current.Number)
	case LifecycleNew, LifecycleDeleted:
		return newFinalStep(ActionDone, CodeNeverRun, "has never run")
	case LifecycleFinished:
		return newFinalStep(ActionDone, CodeJobFinished, "finished")
	default:
		if d.Current.IsBatch() {
			return newFinalStep(ActionDone, CodeSucceeded, "stopped")
		}
		latest, err := d.resolveLatestState()
		if err != nil {
			return newFinalStep(ActionDone, CodeLatestStateLost, "stopped, but %v", err)
		}
		return newFinalStep(ActionDone, CodeSucceeded, "stopped; it will resume %s", d.describeSource(latest))
	}
}

func (d decision) reportLastFailure() Step {
	run, failure := d.Current, d.LastFailure
	step := Step{Action: ActionFail, Code: cmp.Or(failure.Code, CodeUnspecified), Reason: failure.Cause, IsUsageError: failure.IsUsageError}
	if failure.IsRejection && !failure.IsUsageError {
		step.Action = ActionReject
	}
	if run.IsLive() && run.Purpose == journal.PurposeRollback && run.Number >= d.request.AwaitedRun {
		step.Reason += "\nRolled back: the last good release runs again."
	} else if run.IsLive() {
		step.Reason += "\nThe old run keeps running."
	}
	return step
}

// satisfiesRequest reports whether run is the awaited run or an equivalent later one, as after the loss of a cluster.
func (d decision) satisfiesRequest(run *journal.Run) bool {
	request := d.request
	if !hasRequestedRelease(run, request) {
		return false
	}
	hasRequestedPurpose := request.Verb != VerbRollback || run.Purpose == journal.PurposeRollback
	isEquivalent := d.LastFailure == nil && d.matchesRequestedState(run) && hasRequestedPurpose
	return run.Number == request.AwaitedRun || run.Number > request.AwaitedRun && isEquivalent
}

func hasRequestedRelease(run *journal.Run, request Request) bool {
	switch {
	case request.Verb == VerbScale:
		return run.Release.Parallelism == request.AwaitedRelease.Parallelism && run.Release.Scale.Equal(request.AwaitedRelease.Scale)
	case request.Release == nil:
		return true
	case request.Verb == VerbRollback:
		return release.EqualExceptParallelism(run.Release, *request.Release)
	}
	return hasRelease(run, request.Release)
}
