package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"drey/internal/concurrent"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
)

func (a *app) newUpCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "up [JOB...]",
		Short: "Start, resume or upgrade jobs to match the job file",
		Long: "Runs each job as the job file specifies, from its own newest state, and returns once it has a checkpoint.\n" +
			"A job that was stopped by name stays stopped until it is named.",
	}
	flags := newUpFlags(command)
	command.RunE = a.withProject(func(ctx context.Context, p openProject, names []string) error {
		jobRequests, err := flags.resolveRequests(ctx, a, p, names)
		if err != nil {
			return err
		}
		return a.executeRequests(ctx, p, jobRequests, reconcile.Converge)
	})
	return command
}

func (a *app) newAdoptCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "adopt JOB ID",
		Short: "Take over a job that was started without drey",
		Long: "Takes over the running Flink job or YARN application with this id. The job file's release is checked against\n" +
			"a savepoint of it, and then replaces it as in any upgrade.",
		Args: cobra.ExactArgs(2),
	}
	flags := newRequestFlags(command, plan.VerbUp).addStateFlags()
	command.RunE = a.withProject(func(ctx context.Context, p openProject, args []string) error {
		jobRequests, err := flags.resolveRequests(ctx, a, p, args[:1])
		if err != nil {
			return err
		}
		return a.executeRequests(ctx, p, jobRequests, func(ctx context.Context, p *project.Project, jobRequest reconcile.JobRequest) (string, error) {
			return reconcile.Adopt(ctx, p, jobRequest, args[1])
		})
	})
	return command
}

func (a *app) newPlanCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "plan [JOB...]",
		Short: "Show what up would do, from which snapshot, and why",
		Long: "Shows what up would do, from which snapshot, and why. It changes nothing.\n" +
			"To check a new release it runs the job's main() on this machine, up to where the job would start.",
	}
	flags := newUpFlags(command)
	failsOnDrift := command.Flags().Bool("exit-code", false, "exit 1 if up would change anything")
	command.RunE = a.withProject(func(ctx context.Context, p openProject, names []string) error {
		jobRequests, err := flags.resolveRequests(ctx, a, p, names)
		if err != nil {
			return err
		}
		previews, err := concurrent.MapAll(project.MaxConcurrentJobs, jobRequests, func(jobRequest reconcile.JobRequest) (reconcile.Preview, error) {
			defer a.progress.removePending(jobRequest.Job)
			return reconcile.PreviewJob(ctx, p.Project, jobRequest)
		})
		if *failsOnDrift && slices.ContainsFunc(previews, func(p reconcile.Preview) bool { return p.Action != reconcile.PreviewNothing }) {
			err = errors.Join(err, errors.New("drift"))
		}
		return errors.Join(markReported(err), a.printResult(previews, (*textWriter).printPreviews))
	})
	return command
}

func (w *textWriter) printPreviews(previews []reconcile.Preview) {
	for _, preview := range previews {
		heading := appendAdvice(preview.Reason)
		if !strings.HasPrefix(heading, preview.Action) {
			heading = preview.Action + ": " + heading
		}
		w.printf("%s: %s\n", preview.Job, strings.ReplaceAll(heading, "\n", "\n  "))
		downtime := ""
		if preview.HasDowntime {
			downtime = "pauses while the state is transferred from the old run to the new one"
		}
		var stateLines []string
		for _, change := range preview.State {
			if change.Remedy == "" { // The others are in the heading.
				stateLines = append(stateLines, change.String())
			}
		}
		w.printFields(
			"  changes", strings.Join(preview.Changes, "\n"),
			"  scaling", preview.Scaling,
			"  state", strings.Join(stateLines, "\n"),
			"  stream", downtime,
			"  overridden", strings.Join(preview.Overrides, "\n"),
			"  warning", strings.Join(preview.Warnings, "\n"),
			"  not checked", strings.Join(preview.Unchecked, "\n"),
		)
	}
}
