package reconcile

import (
	"context"
	"errors"

	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
)

// MaintainStandby starts or withdraws a job's standby as plan.DecideStandby decides. It does not wait until the standby is ready,
// and leaves the cluster of a withdrawn one to FinishPendingWork.
func MaintainStandby(ctx context.Context, p *project.Project, job string, request plan.StandbyRequest) error {
	r, err := loadJob(ctx, p, JobRequest{Job: job, Verb: plan.VerbRecover})
	for err == nil {
		r.command.Verb = journal.VerbTrack
		if r.observed, err = r.job.Observe(ctx, false); err != nil {
			break
		}
		switch step := plan.DecideStandby(request, r.job.Head.State, r.observed); step.Action {
		case plan.ActionStageStandby:
			if err = r.stageStandby(ctx, step); err == nil {
				err = r.launchStandby(ctx)
			}
		case plan.ActionLaunchStandby:
			err = r.launchStandby(ctx)
		case plan.ActionRecord:
			return ignoreWriteConflict(r.executeStep(ctx, step))
		default:
			return nil
		}
	}
	return ignoreWriteConflict(err)
}

// ignoreWriteConflict is for a step that the next observation repeats if it is still due.
func ignoreWriteConflict(err error) error {
	if errors.Is(err, journal.ErrWriteConflict) {
		return nil
	}
	return err
}

func (r *jobReconciler) stageStandby(ctx context.Context, step plan.Step) error {
	step.State.Standby.FlinkJobID = r.job.GetFamily().NewID()
	run := step.State.GetStandbyRun()
	if err := r.assignCluster(ctx, run); err != nil {
		return err
	}
	// gc finds the reports of a former standby only while the journal lists it.
	if former := step.State.FormerStandbys; len(former) == journal.MaxFormerStandbys {
		if err := r.project.Store.RemoveAll(ctx, r.job.Directory.ReportsOf(former[0])); err != nil {
			return err
		}
	}
	step.Action, step.State.Standby.Instance = plan.ActionRecord, run.Instance
	return r.executeStep(ctx, step)
}

// launchStandby claims no artifacts, since the current run has the same ones.
func (r *jobReconciler) launchStandby(ctx context.Context) error {
	run := r.job.Head.GetStandbyRun()
	if err := r.project.Store.MkdirAll(ctx, r.job.Directory.ReportsOf(run.FlinkJobID)); err != nil {
		return err
	}
	return r.launchApplication(ctx, run)
}

// withdrawDisabledStandby applies standby: off in a project where drey serve no longer runs.
func (r *jobReconciler) withdrawDisabledStandby(ctx context.Context) error {
	if r.job.Head.Standby == nil || r.project.File.Standby(r.job.Name) != "" {
		return nil
	}
	if err := r.executeStep(ctx, plan.DecideStandby(plan.StandbyRequest{}, r.job.Head.State, r.observed)); err != nil {
		return ignoreWriteConflict(err)
	}
	return ignoreWriteConflict(r.deleteNewestIdleCluster(ctx))
}

// deleteNewestIdleCluster terminates the cluster that the latest record has scheduled for deletion.
func (r *jobReconciler) deleteNewestIdleCluster(ctx context.Context) error {
	state := r.job.Head.State
	index := len(state.ClustersToDelete) - 1
	instance := state.ClustersToDelete[index]
	state.ClustersToDelete = state.ClustersToDelete[:index]
	return r.deleteIdleCluster(ctx, plan.Step{Reason: "cluster " + instance.ID + " is no longer needed", State: state, Instance: instance})
}
