package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/compat"
	"drey/internal/flink"
	"drey/internal/flink/removed"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
)

// Preview is what up would do to a job.
type Preview struct {
	// Job is the job's name.
	Job string `json:"job"`
	// Action is the new run's purpose (start, resume, upgrade or restart), or nothing, finish, schedule, stop, refuse or unknown.
	Action string `json:"action"`
	// Reason explains the action.
	Reason string `json:"reason"`
	// From is the snapshot to be restored, unless it is yet to be taken or the job starts empty.
	From string `json:"from"`
	// FromTime is the time at which that snapshot was written.
	FromTime *time.Time `json:"fromTime"`
	// HasDowntime is true if a running job would be stopped briefly.
	HasDowntime bool `json:"pauses"`
	// Changes lists the differences between the current release and the job file's.
	Changes []string `json:"changes"`
	// Scaling says whether the parallelism of a rescale stays, and why. It is empty for a job without one.
	Scaling string `json:"scaling"`
	// Overrides lists the settings that drey overrides or that the job's Flink version no longer reads.
	Overrides []string `json:"overrides"`
	// State lists the stateful operators of a SQL or Table API job, and what happens to the state of each.
	State []compat.Change `json:"state"`
	// Unchecked lists the checks that could not be made on this machine.
	Unchecked []string `json:"unchecked"`
	// Warnings lists risks that do not prevent the action.
	Warnings []string `json:"warnings"`
}

// The actions that create no run.
const (
	PreviewNothing  = "nothing"
	PreviewFinish   = "finish"
	PreviewSchedule = "schedule"
	PreviewStop     = "stop"
	PreviewReject   = "refuse"
	PreviewUnknown  = "unknown"
)

// PreviewJob decides as Converge does, up to the first step that would change anything.
func PreviewJob(ctx context.Context, p *project.Project, request JobRequest) (Preview, error) {
	preview := Preview{Job: request.Job, Changes: []string{}, Overrides: []string{}, Unchecked: []string{}, Warnings: []string{}}
	preview.State = []compat.Change{}
	r, err := loadJob(ctx, p, request)
	if err == nil && request.Verb == plan.VerbStop {
		preview.Action, preview.Reason = previewDisabledJob(r.job.Head.State)
	} else if err == nil {
		preview.Overrides = append(preview.Overrides, request.LocalRelease.OverrideWarnings...)
		err = r.fillPreview(ctx, &preview)
	}
	if err != nil {
		preview.Action, preview.Reason, preview.HasDowntime = PreviewUnknown, err.Error(), false
		if errors.Is(err, project.ErrRejected) || errors.Is(err, project.ErrUsage) {
			preview.Action = PreviewReject
		}
	}
	return preview, err
}

func previewDisabledJob(state journal.State) (action, reason string) {
	if state.Current.IsLive() || state.Next != nil {
		return PreviewStop, "stop with a savepoint, since the job has enabled: false"
	}
	return PreviewNothing, "the job has enabled: false"
}

// previewStep returns the step that would accept or reject the request.
func (r *jobReconciler) previewStep(ctx context.Context) (plan.Step, error) {
	step, err := r.decideStep(ctx)
	if err == nil && step.Action == plan.ActionRecord && !step.AcceptsRequest {
		r.job.Head.State = step.State // The run has terminated, but a preview records nothing.
		step, err = r.decideStep(ctx)
	}
	return step, err
}

func (r *jobReconciler) fillPreview(ctx context.Context, preview *Preview) error {
	step, err := r.previewStep(ctx)
	if err != nil {
		return err
	}
	if r.request.Release.Batch != nil && step.Action != plan.ActionReject {
		return r.previewSchedule(ctx, step, preview)
	}
	current := r.job.Head.Current
	if current != nil && current.Purpose != journal.PurposeAdopted {
		preview.Changes = append(preview.Changes, release.Changes(current.Release, *r.request.Release)...)
		preview.Scaling = plan.ExplainParallelism(r.job.Head.State, *r.request.Release)
	}
	preview.Reason, preview.Overrides = step.Reason, append(preview.Overrides, r.listRemovedSettings()...)
	switch step.Action {
	case plan.ActionStage:
		run := step.State.Next
		preview.Action, preview.HasDowntime = string(run.Purpose), current.IsLive()
		preview.Warnings = append(preview.Warnings, r.listReleaseWarnings(run.Release)...)
		if step.ExpectedSnapshot != nil {
			preview.From, preview.FromTime = step.ExpectedSnapshot.Path, project.TimeOrNil(step.ExpectedSnapshot.Time)
		}
		return r.runLocalPreflight(ctx, step, preview)
	case plan.ActionJoin, plan.ActionRecord:
		preview.Action, preview.Reason = PreviewNothing, "up to date"
		if len(preview.Changes) > 0 {
			preview.Reason = cmp.Or(step.Notice, preview.Reason)
		}
		switch {
		case step.State.RunCount > r.job.Head.RunCount: // The standby takes over.
			preview.Action, preview.Reason = string(step.State.Current.Purpose), step.Reason
			if restored := step.State.Current.Restored; restored != nil {
				preview.From, preview.FromTime = restored.Path, project.TimeOrNil(restored.Time)
			}
		case plan.Classify(r.job.Head.State).IsTransitional():
			preview.Action, preview.Reason = PreviewFinish, "an earlier command's work is unfinished: "+project.GetFirstLine(r.job.Head.Note)
		case current.HasOutcome(journal.OutcomeFinished):
			preview.Reason = cmp.Or(step.Reason, fmt.Sprintf("finished as run %d, and unchanged", current.Number))
		}
	case plan.ActionDone:
		preview.Action = PreviewNothing
	case plan.ActionReject:
		return project.NewRejectedError("%s", step.Reason)
	case plan.ActionTerminateCluster:
		preview.Action, preview.Reason = string(journal.PurposeResume), step.Reason+", then resuming from its newest checkpoint"
	default:
		return project.NewUnknownError("%s", step.Reason)
	}
	return nil
}

// listRemovedSettings returns a warning for each setting of the local release that its Flink version no longer reads.
func (r *jobReconciler) listRemovedSettings() (warnings []string) {
	localRelease := r.request.LocalRelease
	version := r.job.GetFlinkVersion(localRelease.Release)
	settings := map[string]release.Text{}
	maps.Copy(settings, localRelease.Release.ClusterSettings.Config)
	maps.Copy(settings, localRelease.Release.Job.Config)
	for _, setting := range localRelease.ScriptSettings {
		settings[setting.Key] = release.Text(setting.Value)
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if warning := removed.ExplainRemoval(version, key, string(settings[key])); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// runLocalPreflight runs on this machine the compatibility check that up runs in the cluster.
func (r *jobReconciler) runLocalPreflight(ctx context.Context, staged plan.Step, preview *Preview) error {
	run, current := *staged.State.Next, r.job.Head.Current
	if run.Purpose == journal.PurposeResume && !run.IsExplicit() && len(run.DropState) == 0 {
		return nil
	}
	r.reportProgress("building the job", true)
	reports, err := r.newBuilder().BuildLocally(ctx, &run, r.request.LocalRelease)
	if errors.Is(err, runner.ErrNoRuntime) {
		preview.Unchecked = append(preview.Unchecked, fmt.Sprintf("whether the job builds and fits its state, which up checks first: %v", err))
		return nil
	}
	if err != nil {
		return err
	}
	if reports.Graph == nil {
		return project.NewRejectedError("the job does not build: %s", flink.ExplainBuildFailure(reports.Failure, run.Flink))
	}
	// This machine's JVM may be unable to read the old release's jars from the state directory.
	if previous := reports.Graph.Previous; previous != nil && previous.Failure != "" {
		preview.Unchecked = append(preview.Unchecked, "whether the job fits its state, which up checks first: "+
			"the previous release does not build here: "+flink.FormatRootCause(previous.Failure))
		return nil
	}

	// Decide as up would with this run at the gate.
	state, request := staged.State, r.request.Request
	state.Next, request.Accepted = &run, true
	observed, err := r.job.Observe(ctx, false)
	if current != nil && err == nil {
		observed.Current.Reports, err = runner.ReadReports(ctx, r.project.Store, r.job.Directory.ReportsOf(current.FlinkJobID))
	}
	observed.Next = plan.RunObservation{Cluster: cluster.Status{State: cluster.StateRunning}, Reports: runner.Reports{Graph: reports.Graph}}
	observed.Inspections = r.inspections
	for err == nil {
		step := plan.Decide(request, state, observed)
		if step.Action == plan.ActionInspectSnapshot {
			err = r.loadInspection(ctx, step.Path)
			continue
		}
		preview.State = append(preview.State, step.Compatibility.Changes...)
		if failure := step.State.LastFailure; failure != nil {
			if failure.IsUsageError {
				return project.NewUsageError(step.Cause)
			}
			return project.NewRejectedError("%s", step.Cause)
		}
		if step.Compatibility.Unchecked != "" {
			preview.Unchecked = append(preview.Unchecked, step.Compatibility.Unchecked)
		}
		preview.Unchecked = append(preview.Unchecked, compat.ListUnchecked(*reports.Graph)...)
		return nil
	}
	return err
}
