package plan

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/snapshot"
)

// newCompatibilityCheck prepares the check of the staged run against source.
func (d decision) newCompatibilityCheck(source restoreSource) CompatibilityCheck {
	next := d.Next
	check := CompatibilityCheck{Graph: *d.observed.Next.Reports.Graph, Flink: next.Flink, State: source.metadata, DropState: next.DropState, KeepState: next.KeepState}
	if source.snapshot != nil {
		check.WrittenBy, check.Unreadable = source.snapshot.Flink, d.findUnreadable(source.snapshot)
	}
	isCurrentUnverified := d.Current != nil && !d.Current.StartVerified
	check.IsRollback = d.isRollingBack() && isCurrentUnverified && !next.IsExplicit()
	if d.repeatsRestore(source) {
		check.DropState = slices.Concat(check.DropState, d.Current.DropState)
		check.KeepState = slices.Concat(check.KeepState, d.Current.KeepState)
	}
	d.setWriter(&check, source.writer)
	return check
}

// repeatsRestore reports whether the staged run restores the same snapshot with the same release as Current did, so
// that Current's --drop-state and --keep-state still apply.
func (d decision) repeatsRestore(source restoreSource) bool {
	if !d.isCurrentRelease(&d.Next.Release) || d.Next.IsExplicit() {
		return false
	}
	restored := d.Current.Restored
	return restored != nil && source.snapshot != nil && source.snapshot.Path == restored.Path
}

func (d decision) setWriter(check *CompatibilityCheck, writer *SnapshotWriter) {
	if writer == nil {
		return
	}
	check.OldGraph = writer.Graph
	if d.Current != nil && writer.Run.FlinkJobID == d.Current.FlinkJobID {
		check.OldGraph = d.observed.Current.Reports.Graph
	}
	if !NeedsPreviousPlan(SnapshotWriter{writer.Run, check.OldGraph}, d.Next.Release) {
		return
	}
	switch previous := check.Graph.Previous; {
	case previous == nil || previous.JobID != writer.Run.FlinkJobID:
		check.OldPlanFailure = "its release was not available"
	case previous.Failure != "":
		check.OldPlanFailure = flink.FormatRootCause(previous.Failure)
	default:
		check.OldGraph = new(*check.OldGraph)
		check.OldGraph.Plan = previous.Plan
	}
}

// predictCompatibilityCheck prepares the check while the current run is live and has yet to take a savepoint in the given format.
func (d decision) predictCompatibilityCheck(format rest.SavepointFormat) (CompatibilityCheck, *Step) {
	current := d.Current
	if d.Next.IsExplicit() {
		source, prerequisite := d.selectRestoreSource(d.Next.RestoreOptions)
		return d.newCompatibilityCheck(source), prerequisite
	}
	check := d.newCompatibilityCheck(restoreSource{writer: &SnapshotWriter{Run: *current}})
	check.WrittenBy, check.Converts, check.CanMigrate = current.Flink, format == rest.Canonical, SelectSavepointFormat(current) == rest.Canonical
	// The newest snapshot stands in for the savepoint to come, which is checked again at the gate.
	newest := d.findNewestSnapshot()
	sample := cmp.Or(newest, current.Restored, current.Sample)
	if check.IsPredicted = newest == nil; sample == nil {
		return check, nil
	}
	inspection, isInspected := d.observed.Inspections[sample.Path]
	switch {
	case !isInspected:
		return check, &Step{Action: ActionInspectSnapshot, Path: sample.Path}
	case sample == newest && errors.Is(inspection.Err, fs.ErrNotExist):
		return check, new(newStep(ActionWait, "run %d has just replaced its checkpoint; checking against the new one", current.Number))
	}
	check.State, check.Unreadable = inspection.Metadata, d.findUnreadable(sample)
	if isEdited := len(current.DropState)+len(current.StateEdits) > 0; isEdited && sample == current.Restored {
		check.State = selectRestored(inspection.Metadata, check.OldGraph, current.StateEdits)
	}
	return check, nil
}

// findUnreadable returns why drey cannot read a snapshot that Flink may. That never keeps a job from resuming or from
// being rolled back.
func (d decision) findUnreadable(s *journal.Snapshot) error {
	if err := d.observed.Inspections[s.Path].Err; errors.Is(err, snapshot.ErrUnsupportedFormat) && !d.isCurrentRelease(&d.Next.Release) && !d.isRollingBack() {
		return err
	}
	return nil
}

// selectRestored returns the part of a snapshot that a run with the given graph has restored unchanged.
func selectRestored(state *snapshot.Metadata, graph *runner.Graph, edits []runner.StateEdit) *snapshot.Metadata {
	if state == nil || graph == nil {
		return state
	}
	restored := *state
	restored.Operators = slices.DeleteFunc(slices.Clone(state.Operators), func(stored snapshot.Operator) bool {
		isEdited := slices.ContainsFunc(edits, func(edit runner.StateEdit) bool { return edit.Operator == stored.ID })
		return isEdited || !slices.ContainsFunc(graph.Operators, func(operator runner.Operator) bool { return operator.ID == stored.ID })
	})
	return &restored
}

// rejectState withdraws the staged run because of an error of CompatibilityCheck.Run.
func (d decision) rejectState(result CompatibilityResult, err error) Step {
	code := CodeStateIncompatible
	if _, isArgumentError := errors.AsType[argumentError](err); isArgumentError {
		code = CodeInvalidArgument
	}
	step := d.rejectNextRun(code, err.Error()+d.suggestRescale())
	step.Compatibility = result
	return step
}
