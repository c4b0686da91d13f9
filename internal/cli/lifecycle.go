package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"drey/internal/concurrent"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
	"drey/internal/spec"
)

// jobResult is a job's status after a request.
type jobResult struct {
	observe.Status
	// Result summarizes what the command did. It is empty after a failure.
	Result string `json:"result"`
	// Error is the cause of this job's failure, if it had one.
	Error string `json:"error"`
}

type requestHandler func(context.Context, *project.Project, reconcile.JobRequest) (summary string, err error)

// executeRequests runs the requests concurrently, and reports each outcome as soon as it is known.
func (a *app) executeRequests(ctx context.Context, p openProject, jobRequests []reconcile.JobRequest, handler requestHandler) error {
	results, err := concurrent.MapAll(project.MaxConcurrentJobs, jobRequests, func(jobRequest reconcile.JobRequest) (jobResult, error) {
		var outcome jobResult
		if a.isJSON {
			jobRequest.Outcome = &outcome.Status
		}
		summary, err := handler(ctx, p.Project, jobRequest)
		if a.isJSON && err != nil {
			outcome.Status, _ = observe.GetStatus(context.WithoutCancel(ctx), p.Project, jobRequest.Job) // On failure the state is unknown.
		}
		if err != nil {
			outcome.Error = err.Error()
			a.progress.report(jobRequest.Job, appendAdvice(outcome.Error), false)
			return outcome, err
		}
		outcome.Result = summary
		if a.isJSON {
			a.progress.removePending(jobRequest.Job)
		} else {
			a.printMessage(jobRequest.Job, summary)
		}
		return outcome, nil
	})
	return errors.Join(markReported(err), a.printResult(results, printNothing))
}

// newJournalCommand returns a command that needs only the journal, so that a missing jar or variable cannot block it.
func (a *app) newJournalCommand(command *cobra.Command, flags *requestFlags) *cobra.Command {
	command.RunE = a.withProject(func(ctx context.Context, p openProject, names []string) error {
		jobs, err := p.resolveJobNames(ctx, names)
		if err != nil {
			return err
		}
		jobRequests, err := flags.buildRequests(a, p, names, jobs)
		if err != nil {
			return err
		}
		return a.executeRequests(ctx, p, jobRequests, reconcile.Converge)
	})
	return command
}

func (a *app) newRestartCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restart JOB...",
		Short: "Run the recorded release again from its newest state",
		Long:  "Runs the recorded release again from its newest state, ignoring any change to the job file or the jar.",
		Args:  cobra.MinimumNArgs(1),
	}
	return a.newJournalCommand(command, newRequestFlags(command, plan.VerbRestart).addRestoreFlags())
}

func (a *app) newRollbackCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback JOB",
		Short: "Roll back to the last good release, with the current state",
		Long:  "Rolls back to the last good release, with the current state. --from restores older state too.",
		Args:  cobra.ExactArgs(1),
	}
	flags := newRequestFlags(command, plan.VerbRollback).addRestoreFlags()
	command.Flags().IntVar(&flags.rollbackRun, "to", 0, "roll back to the release of this `run`, if its files are still stored")
	return a.newJournalCommand(command, flags)
}

func (a *app) newStopCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "stop JOB...",
		Short: "Stop jobs with a savepoint",
		Long:  "Stops jobs with a savepoint. They stay stopped until up names them.",
		Args:  cobra.MinimumNArgs(1),
	}
	return a.newJournalCommand(command, newRequestFlags(command, plan.VerbStop))
}

func (a *app) newCancelCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "cancel JOB...",
		Short: "Stop jobs without a savepoint, and keep their checkpoints",
		Long:  "Stops jobs without a savepoint, and keeps their checkpoints. They stay stopped until up names them.",
		Args:  cobra.MinimumNArgs(1),
	}
	return a.newJournalCommand(command, newRequestFlags(command, plan.VerbCancel))
}

func (a *app) newDownCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Stop every job with a savepoint, then drey's clusters",
		Long: "Stops every job with a savepoint, then terminates the clusters that drey started.\n" +
			"A cluster in which a job still runs keeps running, unless --yes is given.",
		Args: cobra.NoArgs,
		RunE: a.withProject(func(ctx context.Context, p openProject, _ []string) error {
			jobs, err := p.ListVisibleJobs(ctx)
			if err != nil {
				return err
			}
			jobRequests := make([]reconcile.JobRequest, len(jobs))
			for i, job := range jobs {
				jobRequests[i].Request = plan.Request{Job: job, Verb: plan.VerbStop}
			}
			jobsErr := a.executeRequests(ctx, p, jobRequests, reconcile.Converge)
			if jobsErr == nil {
				jobs = nil // All have stopped.
			}
			terminated, err := reconcile.TerminateClusters(ctx, p.Project, a.isConfirmed, jobs...)
			for _, name := range terminated {
				a.progress.report("", fmt.Sprintf("cluster %s terminated", name), false)
			}
			if err != nil {
				a.progress.report("drey", err.Error(), false)
			}
			return errors.Join(jobsErr, markReported(err))
		}),
	}
}

func (a *app) newDeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "delete JOB",
		Short: "Mark a stopped job as deleted, so that gc can delete its state",
		Long: "Marks a stopped job as deleted, if --yes is given. Once the job file no longer names it, it is not listed.\n" +
			"gc then deletes all of its checkpoints and savepoints, except what another job needs. Its history is retained.",
		Args: cobra.ExactArgs(1),
	}
	return a.newJournalCommand(command, newRequestFlags(command, plan.VerbDelete))
}

type renameResult struct {
	// Job is the new name.
	Job string `json:"job"`
	// RenamedFrom is the former name.
	RenamedFrom string `json:"renamedFrom"`
}

func (a *app) newRenameCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rename OLD NEW",
		Short: "Rename a job, keeping its state and history",
		Long: "Renames a job, keeping its state and history. A running job keeps running, and its files are not moved.\n" +
			"Change the name in the job file too, before or after.",
		Args: cobra.ExactArgs(2),
		RunE: a.withProject(func(ctx context.Context, p openProject, names []string) error {
			oldName, newName := names[0], names[1]
			for _, name := range names {
				if err := spec.CheckJobName(name); err != nil {
					return usageError{err}
				}
			}
			if oldName == newName {
				return usageErrorf("OLD and NEW are both %q", oldName)
			}
			if err := p.Rename(ctx, oldName, newName); err != nil {
				return err
			}
			p.RecordChange(ctx, project.AuditEntry{Job: newName, Action: "rename", Summary: "renamed from " + oldName}, nil)
			if !slices.Contains(p.File.Jobs(), newName) {
				a.progress.report("", "now change the name in "+p.File.Name(), false)
			}
			return a.printResult(renameResult{newName, oldName}, func(w *textWriter, result renameResult) {
				w.printf("%s: renamed from %s\n", result.Job, result.RenamedFrom)
			})
		}),
	}
}
