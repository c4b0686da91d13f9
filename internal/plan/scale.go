package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/release"
)

// admitScale stages the current release with another Scale. A stopped job only records it, for its next run.
func (d decision) admitScale() Step {
	if d.hasOtherChangePending() {
		return newFinalStep(ActionReject, CodeChangePending, "another change is unfinished; wait for it, or finish it with drey up %s", d.request.Job)
	}
	scale, err := resolveScale(d.getScaleInForce(), d.request.Scale, d.listVertices())
	if err != nil {
		step := newFinalStep(ActionReject, CodeNotScalable, "%v", err)
		if _, isArgumentError := errors.AsType[argumentError](err); isArgumentError {
			step.Action, step.Code, step.IsUsageError = ActionFail, CodeInvalidArgument, true
		}
		return step
	}
	if rejection := d.checkKeyGroups(scale); rejection != nil {
		return *rejection
	}
	step := d.applyScale(scale)
	step.Notice = describeUnscaledVertices(scale, d.listVertices(), d.request.Scale)
	return step
}

func (d decision) applyScale(scale release.Scale) Step {
	desired, lifecycle := d.Current.Release, Classify(d.State)
	desired.Scale = scale
	isUnchanged := !changesParallelism(d.Current.Release.Scale, scale, d.listVertices())
	isUnverified := lifecycle == LifecycleStarting || d.RollbackPending && hasFailedToStart(d.Current)
	switch {
	case d.Intent != journal.IntentRun || lifecycle == LifecycleStopped || lifecycle == LifecycleFinished:
		d.PendingScale, d.LastFailure = scale, nil
		return d.recordState("the next run gets %s", FormatParallelism(desired)).withAcceptance()
	case d.canJoinNext(&desired) && d.Next.Release.Scale.Equal(scale):
		return d.joinPendingWork()
	case isUnchanged && lifecycle == LifecycleRunning:
		return newFinalStep(ActionDone, CodeNothingToDo, "run %d has this parallelism already", d.Current.Number)
	case isUnchanged && d.isCurrentActive() && d.Next != nil:
		return d.cancelPendingChange()
	case isUnchanged && isUnverified && d.Next == nil:
		return d.joinPendingWork()
	}
	return d.proposeRun(desired, journal.PurposeRescale)
}

// isExpectedRunRunning reports whether the job still runs as the request's ExpectedRun, with no work pending.
func (d decision) isExpectedRunRunning() bool {
	return Classify(d.State) == LifecycleRunning && d.Current.Number == d.request.ExpectedRun
}

// hasOtherChangePending reports whether a rescale of the current run would undo a change of release or state, or its rollback.
func (d decision) hasOtherChangePending() bool {
	if next := d.Next; next != nil {
		return !d.isCurrentRelease(&next.Release) || next.IsExplicit() || len(next.DropState) > 0
	}
	return d.RollbackPending && !d.isCurrentActive() && !d.isCurrentRelease(d.LastGoodRelease)
}

// listVertices returns those of the current run, or nil if its runner has reported none.
func (d decision) listVertices() []runner.Vertex {
	return cmp.Or(d.observed.Current.Reports.Graph, &runner.Graph{}).Vertices
}

// checkKeyGroups rejects a parallelism above the maximum in the newest snapshot. The gate checks the state again, but only
// once a cluster has built the job, which for a stopped job is too late.
func (d decision) checkKeyGroups(scale release.Scale) *Step {
	newest := d.findNewestSnapshot()
	if newest == nil {
		return nil
	}
	inspection, isInspected := d.observed.Inspections[newest.Path]
	if !isInspected {
		return &Step{Action: ActionInspectSnapshot, Path: newest.Path}
	}
	if inspection.Metadata == nil {
		return nil
	}
	maxima := map[string]int{}
	for _, stored := range inspection.Metadata.Operators {
		maxima[stored.ID] = stored.MaxParallelism
	}
	for _, vertex := range d.listVertices() {
		if maximum, isStored := maxima[vertex.ID]; isStored && getOverride(scale, vertex) > maximum {
			return new(newFinalStep(ActionReject, CodeNotScalable, "%s cannot run at parallelism %d: its state has %d key groups, "+
				"which Flink cannot change; request at most %[3]d", formatVertex(vertex), getOverride(scale, vertex), maximum))
		}
	}
	return nil
}

// recordRescale attaches the cause of a rescale to d.Next. replaced is the staged run that it replaces, if any.
func (d *decision) recordRescale(replaced *journal.Run) {
	rescale := d.request.Rescale
	if d.request.Accepted && replaced != nil && replaced.Rescale != nil {
		rescale = *replaced.Rescale
	}
	rescale.Run, rescale.Time = d.Next.Number, d.observed.Now
	d.Next.Rescale, d.LastRescale = &rescale, &rescale
}

// suggestRescale returns advice if nothing but the job file's parallelism has changed, and with it an operator id.
func (d decision) suggestRescale() string {
	oldGraph, next := d.observed.Current.Reports.Graph, d.Next.Release
	if oldGraph == nil || d.isCurrentRelease(&next) || !release.EqualExceptParallelism(d.Current.Release, next) {
		return ""
	}
	isNew := func(operator runner.Operator) bool {
		return !slices.ContainsFunc(oldGraph.Operators, func(old runner.Operator) bool { return old.ID == operator.ID })
	}
	if !slices.ContainsFunc(d.observed.Next.Reports.Graph.Operators, isNew) {
		return ""
	}
	return fmt.Sprintf("\nThe new parallelism changes operator ids. To keep them, set it back to %d and run drey scale %s %d.",
		d.Current.Release.Parallelism, d.request.Job, next.Parallelism)
}
