package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// TakeSavepoint takes a savepoint without stopping the job, and returns its path. It reads the request's Job and Expected.
func TakeSavepoint(ctx context.Context, p *project.Project, request JobRequest) (string, error) {
	return takeSavepoint(ctx, p, request, func(run *journal.Run) (string, string) {
		return project.NewNonce(), p.JobDirectory(request.Job).SavepointDir(run.Number, time.Now())
	})
}

// TakeScheduledSavepoint takes the savepoint that is scheduled for due, or returns "" if it was requested already.
// Concurrent callers use the same trigger id, so Flink takes it once.
func TakeScheduledSavepoint(ctx context.Context, p *project.Project, job string, due time.Time) (string, error) {
	directory := p.JobDirectory(job)
	getDirectory := func(run int) string { return directory.SavepointDir(run, due) + plan.ScheduledSuffix }
	dirs, err := p.Store.List(ctx, directory.Savepoints())
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(dirs, func(dir storage.Entry) bool {
		return dir.Name == storage.Base(getDirectory(plan.ParseSavepointRunNumber(dir.Name)))
	}) {
		return "", nil
	}
	return takeSavepoint(ctx, p, JobRequest{Job: job}, func(run *journal.Run) (string, string) {
		return fmt.Sprintf("%032x", due.UnixMilli()), getDirectory(run.Number)
	})
}

func takeSavepoint(ctx context.Context, p *project.Project, jobRequest JobRequest, getTarget func(*journal.Run) (trigger, dir string)) (path string, err error) {
	job := jobRequest.Job
	r, err := loadJob(ctx, p, jobRequest)
	if err != nil {
		return "", err
	}
	r.command.Verb = journal.VerbSavepoint
	observed, err := r.job.Observe(ctx, false)
	if err != nil {
		return "", err
	}
	status := r.job.BuildStatus(plan.DeriveStatus(job, r.job.Head.State, observed), observed)
	run := status.Subject
	switch {
	case jobRequest.Expected.IsViolatedBy(r.job.Head.State):
		return "", project.NewRejectedError(plan.OutOfDate)
	case status.State == plan.StateUnknown:
		return "", project.NewUnknownError("%s", status.Detail)
	case !run.IsLive():
		return "", fmt.Errorf("is %s, and only a running job can take a savepoint; drey snapshots %s lists its snapshots", status.State, job)
	}
	request := rest.SavepointRequest{Format: plan.SelectSavepointFormat(run)}
	request.TriggerID, request.Dir = getTarget(run)
	if err := r.appendNote(ctx, fmt.Sprintf("savepoint of run %d into %s, trigger %s", run.Number, request.Dir, request.TriggerID)); err != nil {
		return "", err
	}
	r.reportProgress("taking a savepoint", true)
	path, err = r.waitForSavepoint(ctx, observe.ConnectToJob(r.project, status), run, request)
	if errors.Is(err, project.ErrUnknown) {
		return "", err // Its audit entry stays unfinished, since Flink may still complete it.
	}
	result := "took " + path
	if r.command.HasFailed = err != nil; err == nil {
		r.storeChecksum(ctx, path)
	} else {
		result = project.GetFirstLine(err.Error())
	}
	const noteTimeout = 2 * time.Second
	noteCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), noteTimeout)
	defer cancel()
	_ = r.appendNote(noteCtx, result) // The audit log then shows the savepoint as unfinished.
	return path, err
}

func (r *jobReconciler) waitForSavepoint(ctx context.Context, client *rest.Client, run *journal.Run, request rest.SavepointRequest) (string, error) {
	id, start := run.FlinkJobID, time.Now()
	err := client.TriggerSavepoint(ctx, id, request, storage.URI(request.Dir))
	for err == nil {
		var status *rest.Operation
		switch status, err = client.GetSavepointStatus(ctx, id, request.TriggerID); {
		case err != nil:
		case status == nil:
			err = errors.New("Flink no longer knows the trigger id")
		case status.Trace != "":
			return "", fmt.Errorf("the savepoint failed: %s", flink.FormatRootCause(r.job.RedactTrace(ctx, run, status.Trace)))
		case status.IsDone:
			return storage.Clean(status.Location), nil
		default:
			err = concurrent.Sleep(ctx, getPollInterval(start))
		}
	}
	if written, _ := snapshot.ListSavepoints(ctx, r.project.Store, request.Dir); len(written) > 0 && written[0].Complete {
		return written[0].Path, nil
	}
	return "", project.NewUnknownError("the result of the savepoint is unknown (%v); if it completes, it is in %s", err, request.Dir)
}
