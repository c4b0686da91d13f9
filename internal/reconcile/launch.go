package reconcile

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/launch"
	"drey/internal/plan"
	"drey/internal/project"
)

// stageRun uploads the artifacts and reserves a cluster for a run, and then records it. It does not affect the current run.
func (r *jobReconciler) stageRun(ctx context.Context, step plan.Step) error {
	run := *step.State.Next
	run.FlinkJobID = r.job.GetFamily().NewID()
	if _, err := r.newBuilder().RequireValues(run.Release); err != nil {
		return err
	}
	for _, warning := range r.listReleaseWarnings(run.Release) {
		r.reportProgress("warning: "+warning, false)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	// Created here, the directories get drey's permissions instead of Flink's.
	for _, dir := range []string{r.job.Directory.Checkpoints(), r.job.Directory.Savepoints(), r.job.Directory.ReportsOf(run.FlinkJobID)} {
		group.Go(func() error { return r.project.Store.MkdirAll(ctx, dir) })
	}
	group.Go(func() error {
		if r.request.LocalRelease != nil {
			if err := r.request.LocalRelease.Upload(groupCtx, r.project.Store, r.job.Directory.Artifacts()); err != nil {
				return err
			}
		}
		return r.assignCluster(groupCtx, &run)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	step.State.Next = &run
	state, _, err := r.project.EncryptValues(ctx, step.State)
	if err != nil {
		return err
	}
	if err := r.appendRecord(ctx, state, step.Reason); err != nil {
		return err
	}
	r.request.HasStagedRun = true
	return nil
}

func (r *jobReconciler) assignCluster(ctx context.Context, run *journal.Run) error {
	provider, err := r.project.Provider(run.Release.Cluster.Type)
	if err != nil {
		return err
	}
	run.Flink = run.Release.Runtime.Version
	expanded, err := r.newBuilder().ExpandRelease(ctx, run)
	if err == nil {
		_, err = launch.GetGateTimeout(expanded)
	}
	if err != nil {
		return err
	}
	if err = r.reserveInstance(ctx, provider, run, r.newBuilder().NewClusterRequest(run, expanded)); err != nil || run.Instance.Mode == cluster.Application {
		return err
	}
	client := r.project.Connect(run.Instance)
	overview, err := client.GetOverview(ctx)
	if err == nil {
		run.Instance.JobManagerID, err = client.GetJobManagerID(ctx)
	}
	if err != nil {
		return project.NewUnknownError("cluster %s does not answer: %v", run.Instance.Cluster, err)
	}
	run.Flink = overview.Version
	if err := run.Flink.CheckSupported(); err != nil {
		return fmt.Errorf("cluster %s: %w", run.Instance.Cluster, err)
	}
	return nil
}

// reserveInstance sets run.Instance, to a new session if the current one is running out of metaspace: a JDBC driver or a
// Kafka client keeps the classes of every run loaded. The old session is terminated when its last job has moved.
func (r *jobReconciler) reserveInstance(ctx context.Context, provider cluster.Provider, run *journal.Run, request cluster.Request) (err error) {
	if run.Instance, err = provider.Reserve(ctx, request); err != nil || !plan.MayReplaceSession(*run) {
		return err
	}
	old := run.Instance
	usage, _ := r.project.Connect(old).GetMetaspaceUsage(ctx) // After a failure, the session stays in use.
	if !plan.IsSessionExhausted(usage) {
		return nil
	}
	r.reportProgress(fmt.Sprintf("session %s has used %.0f%% of its metaspace; starting another to replace it.\n"+
		"Drivers and connectors under the cluster's libs: are loaded once, and do not leak.", old.Cluster, 100*usage), false)
	request.ReplacedSessionID = old.ID
	_ = terminateUnusedSession(ctx, r.project, old) // This frees resources. If it fails, drey down finds the session again.
	run.Instance, err = provider.Reserve(ctx, request)
	return err
}

// resubmitDelay limits retries, since each rejected submission writes a stack trace to the session's log.
const resubmitDelay = time.Second

var getRunnerJarName = sync.OnceValue(func() string {
	sum := sha256.Sum256(runner.Jar)
	return fmt.Sprintf("drey-runner-%x.jar", sum[:6])
})

// launchRun starts the runner of run asynchronously, since the runner blocks until this command opens the gate.
func (r *jobReconciler) launchRun(ctx context.Context, run *journal.Run, instance cluster.Instance) error {
	id := run.FlinkJobID
	if run.Phase == journal.PhaseStaged {
		if err := r.claimArtifacts(ctx, run); err != nil {
			return err
		}
	}
	if instance.Mode == cluster.Application {
		return r.launchApplication(ctx, run)
	}

	encoded, err := r.newBuilder().EncodeSessionRequest(ctx, run)
	if err != nil {
		return err
	}
	r.job.Submissions.SetResult(id, plan.Submission{State: plan.SubmissionInProgress})
	session := r.project.GetEndpoint(instance)
	go func() {
		submission := classifySubmitError(submitRunner(ctx, session, id, encoded))
		if submission.State == plan.SubmissionDue && concurrent.Sleep(ctx, resubmitDelay) != nil {
			return
		}
		r.job.Submissions.SetResult(id, submission)
	}()
	return nil
}

// launchApplication passes a failure to start the cluster of a staged run to the next observation.
func (r *jobReconciler) launchApplication(ctx context.Context, run *journal.Run) error {
	err := r.startCluster(ctx, run)
	isStartFailure := ctx.Err() == nil && !project.IsUnreachable(err) && !errors.Is(err, project.ErrRejected)
	if err == nil {
		r.job.Submissions.SetResult(run.FlinkJobID, plan.Submission{State: plan.SubmissionInProgress})
	} else if run.Phase == journal.PhaseStaged && isStartFailure {
		r.job.Submissions.SetResult(run.FlinkJobID, plan.Submission{State: plan.SubmissionRejected, Err: err})
		return nil
	}
	return err
}

func submitRunner(ctx context.Context, session *cluster.Endpoint, id flink.JobID, launchRequest string) error {
	select {
	case session.SubmitSlots <- struct{}{}:
		defer func() { <-session.SubmitSlots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	jar, err := session.EnsureJar(ctx, getRunnerJarName(), runner.Jar)
	if err != nil {
		return err
	}
	return session.RunJar(ctx, jar, id, flink.Config{runner.RequestKey: launchRequest})
}

func classifySubmitError(err error) plan.Submission {
	restErr, hasResponse := errors.AsType[*rest.Error](err)
	switch {
	case err == nil || runner.IsRejected(err):
		return plan.Submission{State: plan.SubmissionSettled}
	case errors.Is(err, access.ErrDenied), hasResponse && !runner.IsBusy(err) && restErr.Status != http.StatusServiceUnavailable:
		return plan.Submission{State: plan.SubmissionRejected, Err: err}
	}
	return plan.Submission{State: plan.SubmissionDue}
}

func (r *jobReconciler) startCluster(ctx context.Context, run *journal.Run) error {
	provider, err := r.project.Provider(run.Instance.Type)
	if err != nil {
		return err
	}
	request, err := r.newBuilder().NewStartRequest(ctx, run)
	if err != nil {
		return err
	}
	return provider.Start(ctx, run.Instance, request)
}

func (r *jobReconciler) newBuilder() launch.Builder {
	return launch.Builder{Project: r.project, Job: r.job, Observed: r.observed}
}
