package plan

import (
	"cmp"
	"maps"
	"time"

	"drey/internal/journal"
	"drey/internal/release"
)

// admitBatchRequest returns nil unless the request or the job is a batch one that the other cases of admitRequest do not handle.
func (d decision) admitBatchRequest() *Step {
	request := d.request
	switch {
	case request.isScheduleDeployment():
		return new(d.admitSchedule())
	case request.Verb == VerbRun:
		return new(d.admitRun())
	case request.Verb == VerbRunDue:
		return new(d.admitDueRun())
	case !d.IsBatch():
		return nil
	case request.Verb != VerbUp:
		return new(newFinalStep(ActionReject, CodeBatchJob, "is a batch job, which has no %s; drey run %s runs it as the job file specifies", request.Verb, request.Job))
	case !request.IsNamed:
		return new(newFinalStep(ActionDone, CodeNothingToDo, "is a batch job; drey run %s runs it once, and drey up %[1]s makes it a continuous one", request.Job))
	case !d.isIdle():
		return new(d.rejectOverlap())
	}
	return nil
}

func (r Request) isScheduleDeployment() bool {
	return r.Verb == VerbUp && r.Release != nil && r.Release.Batch != nil
}

func (d decision) rejectOverlap() Step {
	return newFinalStep(ActionReject, CodeRunAlive, "run %d has not ended; wait for it, or end it with drey stop %s", cmp.Or(d.Next, d.Current).Number, d.request.Job)
}

// protectContinuousJob returns a rejection if a batch run would replace a job that runs continuously, or its state.
func (d decision) protectContinuousJob() *Step {
	hasState := d.Current != nil && !d.isCurrentFinished() && cmp.Or(d.Current.LastKnownSnapshot, d.Current.Restored) != nil
	switch {
	case d.IsBatch():
	case !d.isIdle():
		return new(d.rejectOverlap())
	case hasState && !d.request.Fresh:
		return new(newFinalStep(ActionReject, CodeConfirmationRequired, "has the state of a continuous job, and a batch run starts without it; add --fresh to confirm"))
	}
	return nil
}

// admitSchedule records the release that serve runs. A run that is in progress continues with its own.
func (d decision) admitSchedule() Step {
	if rejection := d.protectContinuousJob(); rejection != nil {
		return *rejection
	}
	schedule := *cmp.Or(d.Schedule, &journal.Schedule{Due: d.observed.Now.UTC()})
	if d.Current != nil && d.Current.Due.After(schedule.Due) {
		schedule.Due = d.Current.Due // This machine's clock is behind that of serve.
	}
	desired := d.request.Release.WithScheduledTime(time.Time{})
	if d.Schedule != nil && release.Equal(schedule.Release, desired) {
		return d.concludeSchedule()
	}
	schedule.Release = desired
	d.Schedule, d.Intent = &schedule, journal.IntentRun
	d.forgetGoodReleases()
	return Step{Action: ActionDeploySchedule, Reason: "recorded the release for the schedule", State: d.State, AcceptsRequest: true}
}

func (d decision) concludeSchedule() Step {
	return newFinalStep(ActionDone, CodeSucceeded, "scheduled; drey serve runs it")
}

// forgetGoodReleases rules out a rollback, which would repeat an earlier run's output.
func (d *decision) forgetGoodReleases() {
	d.LastGoodRelease, d.PreviousGoodRelease, d.RejectedRelease = nil, nil, nil
	d.clearRollback()
}

// admitRun joins an equal run that has not ended, so a command that was killed can be repeated.
func (d decision) admitRun() Step {
	desired := d.request.Release
	if rejection := d.protectContinuousJob(); rejection != nil {
		return *rejection
	}
	switch {
	case d.unresolved != nil:
		return *d.unresolved
	case d.canJoinNext(desired), d.Next == nil && d.isCurrentActive() && d.isCurrentRelease(desired):
		return d.joinPendingWork()
	case d.Current.IsLive(), d.Next != nil && d.observed.Next.Reports.Failure == "":
		return d.rejectOverlap()
	}
	return d.proposeBatchRun(*desired, journal.PurposeManual)
}

// admitDueRun stages the attempt that the request names, unless another process has.
func (d decision) admitDueRun() Step {
	request := d.request
	if d.Schedule == nil || !d.isIdle() {
		return newFinalStep(ActionDone, CodeNothingToDo, "is not due")
	}
	schedule, purpose := *d.Schedule, journal.PurposeRetry
	switch {
	case request.Due.After(schedule.Due):
		schedule.Due, schedule.AttemptCount, schedule.IsPending, purpose = request.Due, 0, true, journal.PurposeScheduled
		d.request.Fresh = true
	case !request.Due.Equal(schedule.Due) || !schedule.IsPending || schedule.AttemptCount != request.AttemptCount:
		return newFinalStep(ActionDone, CodeNothingToDo, "is not due")
	}
	schedule.AttemptCount++
	d.Schedule = &schedule
	step := d.proposeBatchRun(schedule.Release.WithScheduledTime(schedule.Due), purpose)
	if step.Action == ActionStage {
		step.State.Next.Due = schedule.Due
	}
	return step
}

// proposeBatchRun starts without state, unless an unfinished run with the same arguments has a checkpoint: it has committed the output before that.
func (d decision) proposeBatchRun(desired release.Release, purpose journal.Purpose) Step {
	isUnfinished := d.Current.IsBatch() && !d.isCurrentFinished() && maps.Equal(d.Current.Release.GetArguments(), desired.GetArguments())
	isSameTime := purpose == journal.PurposeManual || d.Current != nil && d.Current.Due.Equal(d.Schedule.Due)
	// Flink deletes the checkpoints of a job that finishes, so a run that failed in a later job has none.
	hasState := d.findNewestSnapshot() != nil || d.Current != nil && d.Current.Restored != nil && !d.Current.StartVerified
	canResume := isUnfinished && isSameTime && hasState
	d.request.Fresh = d.request.Fresh || !canResume
	d.forgetGoodReleases()
	return d.proposeRun(desired, purpose)
}

// settleSchedule ends the retries of the latest due time if the current run, which has just terminated, makes them unnecessary.
func (d *decision) settleSchedule() {
	run := d.Current
	if d.Schedule == nil || !run.IsBatch() || hasCrashed(run) {
		return
	}
	hasDueArguments := maps.Equal(run.Release.GetArguments(), d.Schedule.Release.WithScheduledTime(d.Schedule.Due).GetArguments())
	if run.Due.Equal(d.Schedule.Due) || hasDueArguments && d.isCurrentFinished() {
		d.Schedule = new(*d.Schedule)
		d.Schedule.IsPending = false
	}
}

// isBetweenJobs reports whether a batch run has no active job, and its runner has yet to submit another or to report the result.
func (d decision) isBetweenJobs() bool {
	run, observed := d.Current, d.observed.Current
	return run.IsBatch() && (run.StartVerified || observed.HasTerminatedJob) && observed.JobManagerID == run.Instance.JobManagerID
}

// hasAwaitedRunEnded is true as soon as drey run has its result, even if serve has staged another run.
func (d decision) hasAwaitedRunEnded() bool {
	run := d.Current
	return d.request.Verb == VerbRun && d.Next != nil && run != nil && !run.IsLive() && run.Number == d.request.AwaitedRun
}

// cancelActiveJob only waits while the run has none. Its runner reads the journal, and then submits no more.
func (d decision) cancelActiveJob() Step {
	observed := d.observed.Current
	if observed.Job == nil {
		return newStep(ActionWait, "cancelling run %d", d.Current.Number)
	}
	target := *d.Current
	target.FlinkJobID = observed.Job.ID
	return newStep(ActionRequestCancel, "cancelling run %d", target.Number).withTarget(&target, observed)
}
