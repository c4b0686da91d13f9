package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
)

// CommandPreview is what a command that needs no job file would do now.
type CommandPreview struct {
	// Effects are sentences, in the order of the events.
	Effects []string `json:"effects"`
	// Changes lists how the release that would run differs from the present one.
	Changes []string `json:"changes"`
	// Expected makes the command fail if the job has changed since this preview.
	plan.Expectation
}

// PreviewCommand returns the error of a request that would be rejected, and otherwise describes its first step.
func PreviewCommand(ctx context.Context, p *project.Project, request JobRequest) (CommandPreview, error) {
	r, err := loadJob(ctx, p, request)
	if err != nil {
		return CommandPreview{}, err
	}
	step, err := r.previewStep(ctx)
	if err == nil && step.IsFinal() {
		err = r.executeAction(ctx, step)
	}
	state := r.job.Head.State
	preview := CommandPreview{Effects: []string{}, Changes: []string{}, Expectation: plan.Expect(state)}
	switch {
	case err != nil:
		return preview, err
	case step.Action == plan.ActionStage:
		preview.Effects = r.describeNewRun(ctx, step)
		preview.Changes = append(preview.Changes, release.Changes(state.Current.Release, step.State.Next.Release)...)
	case step.Action == plan.ActionRecord && request.Verb != plan.VerbScale && step.State.Intent != journal.IntentRun:
		preview.Effects, err = r.describeStop(ctx, step.State)
	default:
		preview.Effects = append(preview.Effects, cmp.Or(step.Reason, "Nothing changes."))
		return preview, nil
	}
	if staged := state.Next; staged != nil && cmp.Or(step.State.Next, &journal.Run{}).Number != staged.Number {
		preview.Effects = slices.Insert(preview.Effects, 0, fmt.Sprintf("The pending %s as run %d is withdrawn.", staged.Purpose, staged.Number))
	}
	if step.Notice != "" {
		preview.Effects = append(preview.Effects, "Note that "+step.Notice)
	}
	return preview, err
}

// PreviewSavepoint describes TakeSavepoint.
func PreviewSavepoint(ctx context.Context, p *project.Project, job string) (CommandPreview, error) {
	head, err := p.Journal(job).ReadHead(ctx)
	if err != nil {
		return CommandPreview{}, err
	} else if !head.Current.IsLive() {
		return CommandPreview{}, project.NewRejectedError("only a running job can take a savepoint")
	}
	effect := fmt.Sprintf("Run %d takes a savepoint and keeps running.", head.Current.Number)
	return CommandPreview{[]string{effect}, []string{}, plan.Expect(head.State)}, nil
}

func (r *jobReconciler) describeNewRun(ctx context.Context, step plan.Step) (effects []string) {
	current, next := r.job.Head.Current, step.State.Next
	if current.IsLive() {
		effects = append(effects, fmt.Sprintf("Run %d stops, and processing pauses until run %d has started.", current.Number, next.Number))
	} else {
		effects = append(effects, "The job is not running, and this starts it.")
	}
	effects = append(effects, fmt.Sprintf("Run %d has %s, at %s.", next.Number, r.describeRelease(ctx, next.Release), plan.FormatParallelism(next.Release)))
	switch restored := step.ExpectedSnapshot; {
	case restored != nil && next.IsExplicit():
		return append(effects, fmt.Sprintf("It starts from %s. The present state is replaced, and the input since that snapshot is processed again.", restored.Path))
	case restored != nil:
		return append(effects, "It resumes from "+restored.Path+".")
	case current.IsLive():
		return append(effects, fmt.Sprintf("It resumes from the newest state of run %d.", current.Number))
	}
	return append(effects, "It starts with no state.")
}

// describeRelease names the latest run that has had target, since two releases may differ only in their settings.
func (r *jobReconciler) describeRelease(ctx context.Context, target release.Release) string {
	const searchedRunCount = 50
	if release.EqualExceptParallelism(r.job.Head.Current.Release, target) {
		return "the same release"
	}
	runs, _ := r.job.Journal.ListRuns(ctx, r.job.Head, searchedRunCount) // The changes still identify the release.
	for _, run := range runs {
		if release.EqualExceptParallelism(run.Release, target) {
			return fmt.Sprintf("the release of run %d", run.Number)
		}
	}
	return "an earlier release"
}

func (r *jobReconciler) describeStop(ctx context.Context, after journal.State) (effects []string, _ error) {
	observed, err := r.job.Observe(ctx, false) // The decision to stop may have read no snapshot.
	if err != nil {
		return nil, err
	}
	report := r.job.BuildReport(ctx, observed, false)
	resumption := "it resumes from " + cmp.Or(report.LatestSnapshot, "no state") + ", or from a newer checkpoint"
	isFailing := report.Health == plan.Unhealthy || !report.Plan.AllTasksRunning
	switch run := after.Current; {
	case !run.IsLive():
		effects = append(effects, "The job is not running, and drey serve no longer recovers it.")
	case run.IsBatch():
		effects = append(effects, fmt.Sprintf("Run %d is cancelled.", run.Number))
	case run.Stop.Savepoint == nil:
		effects = append(effects, fmt.Sprintf("Run %d is cancelled without a savepoint. Later %s, and processes the input since then again.", run.Number, resumption))
	case isFailing && run.CheckpointInterval == 0:
		return []string{fmt.Sprintf("Run %d is not healthy, so a savepoint will probably fail. It has no checkpoints, so it then keeps running; only a cancel ends it.", run.Number)}, nil
	case isFailing:
		effects = append(effects, fmt.Sprintf("Run %d is not healthy, so a savepoint will probably fail. If its tasks are failing, it is then cancelled, and later %s.", run.Number, resumption))
	default:
		effects = append(effects, fmt.Sprintf("Run %d takes a savepoint and stops.", run.Number))
	}
	switch {
	case r.job.Head.Schedule != nil:
		return append(effects, "Its schedule ends until a drey up that names the job."), nil
	case r.job.Head.IsBatch():
		return append(effects, "drey run runs it again."), nil
	}
	return append(effects, "The job stays stopped until someone resumes it."), nil
}
