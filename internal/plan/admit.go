package plan

import (
	"cmp"
	"fmt"

	"drey/internal/journal"
	"drey/internal/release"
)

// admitRequest records the request's goal, finds that the journal holds it already, or rejects it.
func (d decision) admitRequest() Step {
	request, lifecycle := d.request, Classify(d.State)
	switch {
	case request.Expected.IsViolatedBy(d.State):
		return newFinalStep(ActionReject, CodeSuperseded, OutOfDate)
	case request.ExpectedRun != 0 && !d.isExpectedRunRunning():
		return newFinalStep(ActionFail, CodeSuperseded, "run %d is being changed or has ended", request.ExpectedRun)
	case request.Verb == VerbStop || request.Verb == VerbCancel:
		return d.admitStop()
	case request.Verb == VerbAdopt && d.unresolved == nil:
		return d.admitAdoption()
	case request.Verb == VerbDelete:
		return d.admitDelete()
	case request.Verb == VerbUp && lifecycle == LifecycleDeleted && !request.IsExplicit():
		return d.skipDeletedJob()
	case request.Verb == VerbRecover:
		return d.admitRecovery()
	case d.Intent == journal.IntentStoppedByName && !request.IsNamed:
		return newFinalStep(ActionDone, CodeNothingToDo, "stopped by name; drey up %s resumes it", request.Job)
	}
	if step := d.admitBatchRequest(); step != nil {
		return *step
	}
	switch {
	case d.unresolved != nil:
		return *d.unresolved
	case d.Current.IsLive() && request.AssumeDeadRun == d.Current.Number:
		return newFinalStep(ActionReject, CodeRunAlive, "run %d is not dead: Flink still lists it as active; omit --assume-dead", d.Current.Number)
	case request.Verb == VerbUp:
		return d.admitUpOnce()
	case d.Current == nil:
		return newFinalStep(ActionFail, CodeNeverRun, "has never run; start it with drey up %s", request.Job)
	case d.Current.Purpose == journal.PurposeAdopted:
		return newFinalStep(ActionFail, CodeNoRelease, "was adopted and has no recorded release yet; drey up %s gives it one", request.Job)
	case request.Verb == VerbScale:
		return d.admitScale()
	case d.isCurrentFinished():
		return newFinalStep(ActionReject, CodeJobFinished, "%s", d.describeRepeatedOutput())
	case request.Verb == VerbRestart:
		if d.canJoinNext(&d.Current.Release) && d.Next.Purpose == journal.PurposeRestart {
			return d.joinPendingWork()
		}
		return d.proposeRun(d.inheritScale(d.Current.Release), journal.PurposeRestart)
	case request.Release != nil:
		return d.admitRollbackTo(request.Release)
	}
	return d.admitRollback()
}

func (d decision) describeRepeatedOutput() string {
	return fmt.Sprintf("the job has finished, and running it again would repeat its output; drey up %s --fresh does that", d.request.Job)
}

func (d decision) admitUp() Step {
	desired, isExplicit := d.request.Release, d.request.IsExplicit()
	isUnchanged := hasRelease(d.Current, desired) && !isExplicit && !d.resetsOperators()
	needsNoRun := isUnchanged && (d.isCurrentActive() || d.isCurrentFinished())
	isRollbackNext := d.RollbackPending && (d.Next == nil || d.isRollingBack())
	canRollBack := isRollbackNext && d.observed.RollbackBlocker == nil
	switch {
	case d.canJoinNext(desired):
		return d.joinPendingWork()
	case d.staysFinished() && d.Next == nil:
		return newStep(ActionJoin, "%s", d.describeFinished()).withAcceptance()
	case (needsNoRun || d.staysFinished()) && d.Next != nil:
		return d.cancelPendingChange()
	case needsNoRun:
		return d.joinPendingWork()
	case isSameRelease(d.RejectedRelease, desired) && !isExplicit && !d.request.Retry:
		if d.isRollingBack() || d.Current.IsLive() && d.Current.Phase == journal.PhaseStarting {
			return d.joinPendingWork()
		}
		return newFinalStep(ActionReject, CodeReleaseRolledBack, "this release was rolled back; change it, or try it again with drey up %[1]s --retry. "+
			"drey restart %[1]s runs the recorded one.", d.request.Job)
	case isUnchanged && canRollBack && hasFailedToStart(d.Current):
		return d.joinPendingWork() // The pending rollback comes first.
	case d.Current == nil:
		return d.proposeRun(*desired, journal.PurposeStart)
	case d.isCurrentRelease(desired):
		return d.proposeRun(d.inheritScale(*desired), journal.PurposeResume)
	}
	return d.proposeRun(d.inheritScale(*desired), journal.PurposeUpgrade)
}

func hasFailedToStart(run *journal.Run) bool {
	return !run.StartVerified && (run.HasOutcome(journal.OutcomeFailed) || isAborted(run))
}

// isAborted reports whether drey has decided to cancel the run because it does not work.
func isAborted(run *journal.Run) bool {
	return run.Stop != nil && run.Stop.Failure != "" && !run.Stop.IsClusterLost
}

func (d decision) isCurrentActive() bool {
	return d.Current.IsLive() && Classify(d.State) != LifecycleStopping
}

// cancelPendingChange withdraws a change that has not affected the current run.
func (d decision) cancelPendingChange() Step {
	next := d.Next
	d.withdrawNextRun()
	d.LastFailure = nil
	return d.recordState("the %s as run %d is withdrawn", next.Purpose, next.Number).withAcceptance()
}

func (d decision) admitRecovery() Step {
	switch cause := d.explainFailover(); {
	case cause != "":
		return d.terminateForStandby(cause)
	case d.unresolved != nil:
		return *d.unresolved
	case d.canRecover():
		return d.proposeRun(d.applyPendingScale(d.Current.Release), journal.PurposeRecovery)
	}
	return d.joinPendingWork()
}

func (d decision) canRecover() bool {
	isDown := Classify(d.State) == LifecycleFailed || d.canRecoverInsteadOfRollback()
	return isDown && d.Current.Purpose != journal.PurposeAdopted && !d.IsBatch()
}

// admitAdoption makes an external job the current run. An up then replaces it like any other run.
func (d decision) admitAdoption() Step {
	run := *d.request.RunToAdopt
	switch {
	case d.Current.IsLive() && d.Current.FlinkJobID == run.FlinkJobID:
		return newFinalStep(ActionDone, CodeNothingToDo, "adopted already, as run %d", d.Current.Number)
	case d.Current.IsLive():
		return newFinalStep(ActionReject, CodeRunAlive, "runs already, as run %d; stop one of the two first", d.Current.Number)
	case d.Current != nil && !d.request.IsConfirmed:
		return newFinalStep(ActionReject, CodeConfirmationRequired, "has state of its own, which the adopted job's state would replace; add --yes to confirm")
	}
	d.withdrawNextRun()
	run.Number, run.Phase, run.Purpose = d.RunCount+1, journal.PhaseRunning, journal.PurposeAdopted
	run.StartVerified, run.StagedAt = true, d.observed.Now
	d.State = journal.State{RunCount: run.Number, Intent: journal.IntentRun, Current: &run, ClustersToDelete: d.ClustersToDelete, FormerStandbys: d.FormerStandbys}
	return d.recordState("adopted Flink job %s as run %d", run.FlinkJobID, run.Number).withAcceptance()
}

// canJoinNext reports whether the staged run is the one that the request would stage.
func (d decision) canJoinNext(desired *release.Release) bool {
	next, options := d.Next, d.request.RestoreOptions
	if next == nil || !isSameRelease(&next.Release, desired) || d.observed.Next.Reports.Failure != "" {
		return false
	}
	hasSameDrops := len(options.DropState) == 0 || isSubset(options.DropState, next.DropState) && isSubset(next.DropState, options.DropState)
	return d.matchesRequestedState(next) && hasSameDrops && isSubset(options.KeepState, next.KeepState)
}

func (d decision) matchesRequestedState(run *journal.Run) bool {
	isInherited := d.request.Verb == VerbUp && run.EffectiveOptions().SelectsSameState(d.request.RestoreOptions)
	return isInherited || !d.request.IsExplicit() || run.SelectsSameState(d.request.RestoreOptions)
}

func (d decision) joinPendingWork() Step {
	if d.Next != nil {
		return newStep(ActionJoin, "finishing the %s of run %d", d.Next.Purpose, d.Next.Number).withAcceptance()
	}
	return Step{Action: ActionJoin, AcceptsRequest: true}
}

// proposeRun stages a run if every check passes that is possible before its main() runs.
func (d decision) proposeRun(desired release.Release, purpose journal.Purpose) Step {
	// A standby needs no search for conflicts: its cluster has made every other deployment of the job reject its own start.
	if promotion := d.promoteStandby(desired, purpose); promotion != nil {
		return *promotion
	}
	options := d.request.RestoreOptions
	if d.observed.Conflicts == nil {
		return Step{Action: ActionFindConflicts, Run: &journal.Run{Release: desired}}
	}
	if code, message := d.findStartConflict(); code != "" {
		return newFinalStep(ActionReject, code, "%s", message)
	}
	var source restoreSource
	description := "from a savepoint of the running job"
	if !d.Current.IsLive() || options.IsExplicit() {
		var prerequisite *Step
		if source, prerequisite = d.selectRestoreSource(options); prerequisite != nil {
			return *prerequisite
		}
		description = d.describeSource(source)
	}
	if d.Intent, d.LastFailure = journal.IntentRun, nil; desired.Batch == nil {
		d.Schedule = nil
	}
	step := d.stageRun(desired, purpose, options, description).withAcceptance()
	step.ExpectedSnapshot = source.snapshot
	return step
}

func (d decision) stageRun(desired release.Release, purpose journal.Purpose, options journal.RestoreOptions, description string) Step {
	replaced := d.Next
	d.withdrawNextRun()
	d.keepLastException()
	d.RunCount++
	d.Next = &journal.Run{
		Number: d.RunCount, Phase: journal.PhaseStaged, Purpose: purpose, Release: desired, StagedAt: d.observed.Now,
		RestoreOptions: options, InheritedOptions: d.inheritRestoreOptions(desired, options), InheritedDropState: d.listAppliedDrops(&desired),
	}
	if replaced != nil && replaced.Purpose == purpose {
		d.Next.Due = replaced.Due
	}
	if purpose == journal.PurposeRescale {
		d.recordRescale(replaced)
		description = "to " + FormatParallelism(desired) + ", " + description
	}
	if d.Current.IsLive() {
		d.Next.StagedAfterID = cmp.Or(d.findNewestSnapshot(), &journal.Snapshot{}).ID
	}
	return Step{Action: ActionStage, Reason: fmt.Sprintf("%s as run %d, %s", purpose, d.RunCount, description), State: d.State}
}

func (d decision) admitStop() Step {
	if d.Current == nil && !d.IsBatch() && d.Next == nil {
		if d.observed.Conflicts == nil {
			return Step{Action: ActionFindConflicts}
		}
		if len(d.observed.Conflicts.UntrackedJobs) > 0 {
			return newFinalStep(ActionReject, CodeUntrackedJob, "%s", d.describeUntrackedJob())
		}
		// down names no job, and stops this one under its present name.
		if name := d.observed.Conflicts.RenamedTo; name != "" && d.request.IsNamed {
			return newFinalStep(ActionReject, CodeUntrackedState, "was renamed to %[1]s; run drey %[2]s %[1]s, and change its name in the job file", name, d.request.Verb)
		}
		return d.joinPendingWork()
	}
	intent := journal.IntentStopped
	if d.request.IsNamed || d.Intent == journal.IntentStoppedByName {
		intent = journal.IntentStoppedByName
	}
	if d.Intent == intent && d.isIdle() && d.Schedule == nil {
		return d.joinPendingWork()
	}
	d.withdrawNextRun()
	d.clearRollback()
	d.Intent, d.LastFailure, d.Schedule = intent, nil, nil
	d.keepLastException()
	switch {
	case d.isIdle():
		return d.recordState("marked as stopped").withAcceptance()
	case d.request.Verb == VerbCancel || d.Current.IsBatch():
		return d.cancelRun("cancelling run %d", d.Current.Number).withAcceptance()
	case Classify(d.State) == LifecycleStopping:
		return d.recordState("run %d is stopping already", d.Current.Number).withAcceptance()
	case d.unresolved != nil:
		return *d.unresolved
	}
	return d.stopWithSavepoint(SelectSavepointFormat(d.Current)).withAcceptance()
}

func (d *decision) keepLastException() {
	if d.request.LastException != nil && d.Current.IsLive() {
		d.editCurrentRun().LastException = d.request.LastException
	}
}

func (d decision) isIdle() bool { return !d.Current.IsLive() && d.Next == nil }

// admitDelete retires every run and release of a stopped job. The journal stays, so it remains the job's lock.
func (d decision) admitDelete() Step {
	switch job := d.request.Job; {
	case Classify(d.State) == LifecycleDeleted:
		return d.joinPendingWork()
	case d.RunCount == 0 && d.Schedule == nil:
		return newFinalStep(ActionDone, CodeNeverRun, "has never run, so there is nothing to delete")
	case d.unresolved != nil:
		return *d.unresolved
	case !d.isIdle() || d.Schedule != nil:
		return newFinalStep(ActionReject, CodeRunAlive, "is not stopped; first run drey stop %s", job)
	case !d.request.IsConfirmed:
		return newFinalStep(ActionReject, CodeConfirmationRequired,
			"after a delete, gc removes all of its checkpoints and savepoints, including manual ones; confirm with drey delete %s --yes", job)
	}
	d.WithdrawStandby()
	d.State = journal.State{RunCount: d.RunCount, Intent: journal.IntentDeleted, ClustersToDelete: d.ClustersToDelete, FormerStandbys: d.FormerStandbys}
	return d.recordState("deleted").withAcceptance()
}

// skipDeletedJob keeps an outdated job file from starting a deleted job with empty state.
func (d decision) skipDeletedJob() Step {
	action := ActionDone
	if d.request.IsNamed {
		action = ActionReject
	}
	return newFinalStep(action, CodeJobDeleted, "was deleted; remove it from the job file, or start it empty with drey up %s --fresh", d.request.Job)
}
