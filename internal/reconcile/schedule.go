package reconcile

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
)

// deploySchedule stores the release of a schedule. As for a staged run, it reads gc's deletion intents after it has written its record.
func (r *jobReconciler) deploySchedule(ctx context.Context, step plan.Step) error {
	state, _, err := r.project.EncryptValues(ctx, step.State)
	for err == nil {
		local := *r.request.LocalRelease
		local.Release = state.Schedule.Release
		upload := func() error { return local.Upload(ctx, r.project.Store, r.job.GetArtifactDirectory(local.Release)) }
		if err := upload(); err != nil {
			return err
		}
		if err := r.appendRecord(ctx, state, step.Reason); err != nil {
			return err
		}
		intent, err := r.findDeletionIntent(ctx, r.listArtifactPaths(local.Release))
		if err != nil {
			return err
		} else if intent == nil {
			return upload() // A gc that has finished meanwhile may have deleted a file.
		}
		state.Schedule = new(*state.Schedule)
		state.Schedule.Release.ArtifactSubdirectory = project.ArtifactSubdirectoryPrefix + rand.Text()
		step.Reason = "the schedule uses its own copy of its artifacts, which " + describeGC(*intent) + " has marked for deletion"
	}
	return err
}

// previewSchedule builds the first job of a changed release, since nothing else does before it is due.
func (r *jobReconciler) previewSchedule(ctx context.Context, step plan.Step, preview *Preview) error {
	if preview.Action, preview.Reason = PreviewNothing, step.Reason; step.Action != plan.ActionDeploySchedule {
		return nil
	}
	preview.Action, preview.Reason = PreviewSchedule, "drey serve runs this release from the next due time on"
	if recorded := r.job.Head.Schedule; recorded != nil {
		preview.Changes = append(preview.Changes, release.Changes(recorded.Release, step.State.Schedule.Release)...)
	}
	run := &journal.Run{Release: *r.request.Release}
	reports, err := r.newBuilder().BuildLocally(ctx, run, r.request.LocalRelease)
	if errors.Is(err, runner.ErrNoRuntime) {
		preview.Unchecked = append(preview.Unchecked, fmt.Sprintf("whether the job builds: %v", err))
		return nil
	} else if err == nil && reports.Graph == nil {
		return project.NewRejectedError("the job does not build: %s", flink.ExplainBuildFailure(reports.Failure, run.Flink))
	}
	return err
}
