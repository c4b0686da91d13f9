package plan

import (
	"cmp"

	"drey/internal/journal"
	"drey/internal/release"
)

// requireRollback makes the last good release, if there is one, run again unless another run is verified first.
func (d *decision) requireRollback() { d.RollbackPending = d.LastGoodRelease != nil }

// clearRollback follows a verified start, an attempted rollback, or the user's or the job's own decision to stop.
func (d *decision) clearRollback() { d.RollbackPending = false }

func (d decision) isRollingBack() bool {
	return d.Next != nil && d.Next.Purpose == journal.PurposeRollback
}

// isRollingBackToLastGood reports whether Next is the final fallback, whose failure causes no further rollback.
func (d decision) isRollingBackToLastGood() bool {
	return d.isRollingBack() && isSameDeployment(d.LastGoodRelease, &d.Next.Release)
}

// admitRollback goes back by one release, however often it is repeated before that rollback is complete.
func (d decision) admitRollback() Step {
	isStaged := d.isRollingBack() && d.canJoinNext(&d.Next.Release)
	isStarting := Classify(d.State) == LifecycleStarting && d.Current.Purpose == journal.PurposeRollback
	if isStaged || isStarting && d.matchesRequestedState(d.Current) {
		return d.joinPendingWork()
	}
	target := d.LastGoodRelease
	hasStagedChange := d.Next != nil && !d.isRollingBack() && !isSameRelease(target, &d.Next.Release)
	hasChangeToUndo := d.RollbackPending && !d.isRescaling() || hasStagedChange
	if d.isCurrentRelease(target) && !hasChangeToUndo {
		target = d.PreviousGoodRelease
		// An older drey has counted a change of parallelism as a release.
		if target != nil && release.EqualExceptParallelism(*target, d.Current.Release) {
			target = nil
		}
	}
	if target == nil {
		return newFinalStep(ActionFail, CodeNoRelease, "has no earlier good release to go back to")
	}
	return d.admitRollbackTo(target)
}

func (d decision) admitRollbackTo(target *release.Release) Step {
	target = new(d.keepParallelism(*target))
	isRunningAlready := d.isCurrentActive() && d.isCurrentRelease(target) && !d.request.IsExplicit()
	switch {
	case isRunningAlready && d.Next != nil:
		return d.cancelPendingChange()
	case isRunningAlready || d.isRollingBack() && d.canJoinNext(target):
		return d.joinPendingWork()
	}
	return d.proposeRun(*target, journal.PurposeRollback)
}

// canRecoverInsteadOfRollback reports whether this process cannot run the pending rollback, and the current release has
// not failed: its run was only lost, or stopped, before its first checkpoint.
func (d decision) canRecoverInsteadOfRollback() bool {
	isBlocked := Classify(d.State) == LifecycleRollbackPending && d.observed.RollbackBlocker != nil
	return isBlocked && !d.isCurrentRelease(d.LastGoodRelease) && !hasFailedToStart(d.Current)
}

// stageRollback leaves the rollback pending if this process lacks the release's values, for one that has the project key.
func (d decision) stageRollback() Step {
	if d.observed.RollbackBlocker == nil {
		return d.stageRun(*d.LastGoodRelease, journal.PurposeRollback, journal.RestoreOptions{}, "with the last good release")
	}
	cause := cmp.Or(d.LastFailure, &journal.Failure{Cause: "an interrupted change has left the job stopped"}).Cause
	return newFinalStep(ActionFail, CodeRollbackBlocked, "%s\nThe job is down, because the last good release cannot run here: %v\n"+
		"Supply its values to drey rollback %s, or deploy a working release with drey up %[3]s.", cause, d.observed.RollbackBlocker, d.request.Job)
}
