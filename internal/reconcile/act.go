package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/storage"
)

// executeStep reports and executes step. A final step's failure is returned as an error.
func (r *jobReconciler) executeStep(ctx context.Context, step plan.Step) error {
	r.reportProgress(step.Notice, false)
	if !step.IsFinal() && step.Action != plan.ActionRecord && step.Action != plan.ActionDeleteIdleCluster {
		isPermanent := slices.Contains([]plan.Action{plan.ActionStage, plan.ActionDeploySchedule, plan.ActionJoin, plan.ActionRestartTaskManager}, step.Action)
		r.reportProgress(step.Reason, !isPermanent)
	}
	if err := r.executeAction(ctx, step); err != nil {
		return err
	}
	if step.AcceptsRequest {
		r.request.Accepted = true
		if awaited := cmp.Or(r.job.Head.Next, r.job.Head.Current); awaited != nil {
			r.request.AwaitedRun, r.request.AwaitedRelease = awaited.Number, new(awaited.Release)
			if pending := r.job.Head.PendingScale; r.job.Head.Next == nil && !pending.IsZero() {
				r.request.AwaitedRelease.Scale = pending
			}
		}
	}
	if step.Action == plan.ActionStage {
		// The launch follows at once, since observing a newly staged run costs a dozen calls and shows nothing.
		return r.launchRun(ctx, r.job.Head.Next, r.job.Head.Next.Instance)
	}
	return nil
}

func (r *jobReconciler) executeAction(ctx context.Context, step plan.Step) error {
	switch step.Action {
	case plan.ActionRecord:
		err := r.appendRecord(ctx, step.State, step.Reason)
		if err == nil {
			r.reportRecord(step)
		}
		return err
	case plan.ActionStage:
		return r.stageRun(ctx, step)
	case plan.ActionDeploySchedule:
		return r.deploySchedule(ctx, step)
	case plan.ActionBuildLocally:
		return r.loadLocalBuild(ctx, *r.job.Head.Next)
	case plan.ActionLaunch:
		return r.launchRun(ctx, step.Run, step.Instance)
	case plan.ActionRestartTaskManager:
		return r.restartTaskManager(ctx, step.Run)
	case plan.ActionTriggerCheckpoint:
		return markUnknown(triggerCheckpoint(ctx, r.project.Connect(step.Instance), step.Run.FlinkJobID))
	case plan.ActionRequestPreCopy:
		savepoint := plan.NewPreCopyRequest(r.job.Directory, r.job.Head.Next)
		return markUnknown(r.project.Connect(step.Instance).TriggerSavepoint(ctx, step.Run.FlinkJobID, savepoint, storage.URI(savepoint.Dir)))
	case plan.ActionRequestStop:
		savepoint := *step.Run.Stop.Savepoint
		return markUnknown(r.project.Connect(step.Instance).StopWithSavepoint(ctx, step.Run.FlinkJobID, savepoint, storage.URI(savepoint.Dir)))
	case plan.ActionRequestCancel:
		return markUnknown(r.project.Connect(step.Instance).CancelJob(ctx, step.Run.FlinkJobID))
	case plan.ActionTerminateCluster:
		if step.Cause != "" {
			r.request.FailoverRun, r.request.FailoverCause = step.Run.Number, step.Cause
		}
		return markUnknown(terminateCluster(ctx, r.project, step.Instance))
	case plan.ActionDeleteIdleCluster:
		return r.deleteIdleCluster(ctx, step)
	case plan.ActionFail:
		if step.IsUsageError {
			return project.NewUsageError(step.Reason)
		}
		return errors.New(step.Reason)
	case plan.ActionReject:
		return project.NewRejectedError("%s", step.Reason)
	case plan.ActionUnknown:
		return project.NewUnknownError("%s", step.Reason)
	default:
		return nil
	}
}

// reportRecord omits a failure's cause, which is reported with the command's result.
func (r *jobReconciler) reportRecord(step plan.Step) {
	r.reportProgress(cmp.Or(step.Summary, project.GetFirstLine(step.Reason)), false)
	r.reportStateChanges(step)
}

// restartTaskManager does not advise drey up for missing values, since an up takes this step first too.
func (r *jobReconciler) restartTaskManager(ctx context.Context, run *journal.Run) error {
	if _, err := r.project.LoadValues(run.Release); err != nil {
		return project.NewRejectedError("run %d has lost its TaskManager, and another cannot start: %v\n"+
			"Supply the deployed values, or deploy the present ones with drey cancel %s and then drey up %[3]s.", run.Number, err, r.job.Name)
	}
	return r.startCluster(ctx, run)
}

// markUnknown marks the failure of an idempotent step as retriable. The next observation shows whether it took effect.
func markUnknown(err error) error {
	if err == nil {
		return nil
	}
	return project.NewUnknownError("%v", err)
}

// triggerCheckpoint waits briefly for the checkpoint, so that the next iteration does not trigger a second one.
func triggerCheckpoint(ctx context.Context, client *rest.Client, id flink.JobID) error {
	const maxWait = 2 * time.Second
	if stats, err := client.GetCheckpoints(ctx, id); err != nil || stats.Counts.InProgress > 0 {
		return err
	}
	trigger, err := client.TriggerCheckpoint(ctx, id)
	if err != nil {
		return err
	}
	start := time.Now()
	return concurrent.WaitUntil(ctx, 20*time.Millisecond, func() (bool, error) {
		status, err := client.GetCheckpointStatus(ctx, id, trigger)
		return status == nil || status.IsDone || time.Since(start) >= maxWait, err
	})
}

// deleteIdleCluster only reports a failure: the cluster's run is terminated or never passed its gate, and drey down finds it
// again.
func (r *jobReconciler) deleteIdleCluster(ctx context.Context, step plan.Step) error {
	var err error
	if step.Instance.Mode == cluster.Session {
		err = terminateUnusedSession(ctx, r.project, step.Instance)
	} else {
		err = terminateCluster(ctx, r.project, step.Instance)
	}
	if err != nil && ctx.Err() == nil {
		step.Reason = fmt.Sprintf("could not terminate cluster %s; drey down will retry: %v", step.Instance.ID, err)
		r.reportProgress(step.Reason, false)
	}
	return r.appendRecord(ctx, step.State, step.Reason)
}
