package reconcile

import (
	"context"
	"errors"

	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
)

// loadLocalBuild builds the job of a staged run on this machine, for plan.Observation.LocalBuild.
func (r *jobReconciler) loadLocalBuild(ctx context.Context, run journal.Run) error {
	buildLocally := r.request.BuildLocally
	if buildLocally == nil {
		buildLocally = r.newBuilder().BuildStoredRelease
	}
	reports, err := buildLocally(ctx, &run)
	build := plan.LocalBuild{Reports: reports}
	switch graph := reports.Graph; {
	case errors.Is(err, runner.ErrNoRuntime):
		build.Unavailable = project.GetFirstLine(err.Error())
	case err != nil:
		return err
	case graph != nil && graph.Previous != nil && graph.Previous.Failure != "":
		build.Unavailable = "the previous release does not build on this machine"
	case graph == nil && r.job.Head.Current.Purpose != journal.PurposeAdopted:
		// A main() may need classes or hosts that only the cluster has. Then the release that runs there fails here too.
		control, err := buildLocally(ctx, new(*r.job.Head.Current))
		if err == nil && control.Graph == nil {
			build.Unavailable = "neither it nor the running release builds on this machine"
		}
	}
	r.localBuilds[run.Number] = &build
	return nil
}
