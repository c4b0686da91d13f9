package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
)

// Adopt records the Flink job with the given id, or the only job of that YARN application, as the current run. It then
// executes request, an up, which replaces that run.
func Adopt(ctx context.Context, p *project.Project, request JobRequest, id string) (string, error) {
	r, err := loadJob(ctx, p, JobRequest{Job: request.Job, Verb: plan.VerbAdopt, IsNamed: true, IsConfirmed: request.IsConfirmed, AssumeDeadRun: request.AssumeDeadRun})
	if err != nil {
		return "", err
	}
	// An interrupted adopt may have recorded the run already.
	if r.job.Head.Current == nil || r.job.Head.Current.Purpose != journal.PurposeAdopted || !hasID(r.job.Head.Current, id) {
		if err := r.adoptJob(ctx, id); err != nil {
			return "", err
		}
	}
	return Converge(ctx, p, request)
}

func hasID(run *journal.Run, id string) bool {
	return string(run.FlinkJobID) == id || run.Instance.ApplicationID() == id
}

func (r *jobReconciler) adoptJob(ctx context.Context, id string) error {
	run, err := r.findJobToAdopt(ctx, id)
	if err != nil {
		return err
	}
	if owner := slices.IndexFunc(r.project.File.Jobs(), func(job string) bool {
		return job != r.job.Name && r.project.GetDefaultFamily(job).Matches(run.FlinkJobID)
	}); owner >= 0 {
		return project.NewRejectedError("%s is a run of %s", id, r.project.File.Jobs()[owner])
	}
	r.request.RunToAdopt = run
	if step, err := r.decideStep(ctx); err != nil || step.Action == plan.ActionReject {
		return errors.Join(err, r.executeStep(ctx, step))
	}

	r.reportProgress(fmt.Sprintf("taking a savepoint of %s for the compatibility check", id), true)
	if err := r.project.Store.MkdirAll(ctx, r.job.Directory.Savepoints()); err != nil {
		return err
	}
	sample := rest.SavepointRequest{TriggerID: project.NewNonce(), Dir: r.job.Directory.SavepointDir(r.job.Head.RunCount+1, time.Now()), Format: rest.Canonical}
	path, err := r.waitForSavepoint(ctx, r.project.Connect(run.Instance), run, sample)
	if err != nil {
		return fmt.Errorf("%s was not adopted and keeps running: %w", id, err)
	}
	run.Sample = &journal.Snapshot{Path: path}
	_, err = r.runLoop(ctx)
	return err
}

func (r *jobReconciler) findJobToAdopt(ctx context.Context, id string) (*journal.Run, error) {
	clusters, queryErr := r.project.FindClusters(ctx, r.project.ListClusterSpecs())
	if index := slices.IndexFunc(clusters, func(found cluster.DiscoveredInstance) bool { return found.ID == id }); index >= 0 {
		clusters = clusters[index : index+1]
	}
	for _, found := range clusters {
		// An application that may not be Flink gets a request only if the user names it.
		if found.URL == "" || found.HasOtherType && found.ID != id {
			continue
		}
		client := r.project.Connect(found.Instance)
		overview, err := client.GetOverview(ctx)
		if err == nil && found.ID == id && !overview.Version.AtLeast(flink.OldestVersion) {
			return nil, newVersionTooOldError(r.job.Name, id, overview.Version)
		}
		jobs, listErr := r.project.ListActiveJobs(ctx, found.Instance)
		if err != nil || listErr != nil {
			queryErr = errors.Join(queryErr, project.NewUnknownError("cluster %s at %s: %v", found.Name, found.URL, errors.Join(err, listErr)))
			continue
		}
		if found.ID == id && len(jobs) != 1 {
			return nil, fmt.Errorf("%s runs %d jobs; pass the Flink job id of one of them instead", id, len(jobs))
		}
		index := slices.IndexFunc(jobs, func(job rest.Job) bool { return found.ID == id || string(job.ID) == id })
		if index < 0 {
			continue
		}
		if !overview.Version.AtLeast(flink.OldestVersion) {
			return nil, newVersionTooOldError(r.job.Name, id, overview.Version)
		}
		// The cluster is recorded as an external session, so drey only stops the job and never terminates the cluster.
		run := &journal.Run{FlinkJobID: jobs[index].ID, Flink: overview.Version, Instance: found.Instance, StartedAt: jobs[index].StartedAt.Time()}
		run.Instance.Mode, run.Instance.Owned = cluster.Session, false
		run.Instance.JobManagerID, err = client.GetJobManagerID(ctx)
		return run, err
	}
	return nil, errors.Join(fmt.Errorf("no job or application %s runs on the job file's clusters; drey list --all lists those that do", id), queryErr)
}

func newVersionTooOldError(job, id string, version flink.Version) error {
	return project.NewRejectedError("%s runs on Flink %s, and drey adopt requires %s or later. Nothing was stopped. To move it:\n"+
		"  1. With its own Flink: flink savepoint JOB_ID DIR\n"+
		"  2. drey inspect on that savepoint; if drey or Flink cannot read it, upgrade through an intermediate Flink version first\n"+
		"  3. With its own Flink: flink stop -p DIR JOB_ID (before 1.9: flink cancel -s DIR JOB_ID)\n"+
		"  4. drey up %s --from the savepoint that step 3 prints", id, version, flink.OldestVersion, job)
}
