package reconcile

import (
	"context"
	"fmt"

	"drey/internal/compat"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/release"
)

// listReleaseWarnings returns what the user should know before next replaces the current release.
func (r *jobReconciler) listReleaseWarnings(next release.Release) (warnings []string) {
	if current := r.job.Head.Current; current != nil {
		warnings = release.DescribeRepublished(current.Release, next)
	}
	if err := r.job.CheckRollbackValues(); err != nil {
		warnings = append(warnings, fmt.Sprintf("if the new release fails, this command cannot roll it back: %v", err))
	}
	return warnings
}

// reportStateChanges reports each state that a run, which has just passed its gate, does not restore unchanged.
func (r *jobReconciler) reportStateChanges(step plan.Step) {
	if step.State.Next != nil || step.State.LastFailure != nil {
		return
	}
	for _, change := range step.Compatibility.Changes {
		if change.Status != compat.Compatible || change.Detail != "" {
			r.reportProgress(change.String(), false)
		}
	}
	if step.Compatibility.Unchecked != "" {
		r.reportProgress("WARNING: not checked: "+step.Compatibility.Unchecked, false)
	}
}

// reportStateWarnings reports what the state check of the current run could not verify, if this command opened its gate.
func (r *jobReconciler) reportStateWarnings(ctx context.Context) {
	run := r.job.Head.Current
	if !run.IsLive() || run.Number != r.checkedRun {
		return
	}
	graph := r.checkedGraph
	for _, unchecked := range graph.State.Unchecked {
		r.reportProgress("WARNING: not checked: "+unchecked, false)
	}
	for _, warning := range observe.DetectRenames(ctx, r.project, r.job.Name, run, *graph) {
		r.reportProgress("WARNING: "+warning, false)
	}
}

func (r *jobReconciler) reportProgress(line string, isTransient bool) {
	if line != "" && line != r.lastLine {
		r.lastLine = line
		r.project.Report(r.job.Name, line, isTransient)
	}
}

func (r *jobReconciler) describeActivity() string {
	if r.lastLine == "" {
		return "observing the job"
	}
	return "at this step: " + r.lastLine
}
