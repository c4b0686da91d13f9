package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// A session that drey manages may still be starting for another job.
const sessionStartTimeout = time.Minute

// FindStartConflicts searches the clusters and the storage for jobs and state that the journal does not record. proposed is
// nil for a request that only stops the job.
func (j *Job) FindStartConflicts(ctx context.Context, request plan.Request, localRelease *release.LocalRelease, proposed *journal.Run) (*plan.StartConflicts, error) {
	var conflicts plan.StartConflicts
	isFirstRun := j.Head.Current == nil
	if isFirstRun {
		conflicts.RenamedTo = j.Project.GetCurrentName(j.Name)
	}
	target, name := j.Project.File.ClusterOf(j.Name), j.Name
	var applicationName string
	if proposed != nil {
		target = proposed.Release.Cluster
		values, _ := j.Project.LoadValues(proposed.Release) // Staging reports a missing variable.
		name, _ = proposed.Release.DisplayName.Expand(values.Lookup)
		applicationName, _ = proposed.Release.Job.Config["yarn.application.name"].Expand(values.Lookup)
	}
	if target.Type != "" {
		if err := j.findCopies(ctx, target, name, cmp.Or(applicationName, name), &conflicts); err != nil {
			return nil, err
		}
	}
	if proposed != nil {
		if isFirstRun {
			j.findCopiesElsewhere(ctx, target, &conflicts)
			if err := j.findEarlierState(ctx, request, localRelease, &conflicts); err != nil {
				return nil, err
			}
		}
		var err error
		if conflicts.Owner, err = j.findSnapshotOwner(ctx, request.From); err != nil {
			return nil, err
		}
	}
	if !isFirstRun {
		conflicts.SameNameJobs = nil
	}
	return &conflicts, nil
}

// findCopiesElsewhere detects a job whose journal was lost at the time when its cluster was changed.
func (j *Job) findCopiesElsewhere(ctx context.Context, target cluster.Spec, conflicts *plan.StartConflicts) {
	if len(j.Project.File.Clusters) == 1 {
		return
	}
	family := j.GetFamily()
	for _, other := range j.Project.ListWorkloadsCached(ctx) {
		if other.Cluster != target.Name && family.Matches(other.FlinkJobID) && !j.hasStaged(ctx, other.FlinkJobID) {
			conflicts.UntrackedJobs = append(conflicts.UntrackedJobs, plan.ExternalJob{ID: string(other.FlinkJobID), Cluster: other.Cluster, URL: other.URL})
		}
	}
}

// hasStaged reads the journal, since gc may have deleted all files of a run whose cluster is still terminating.
func (j *Job) hasStaged(ctx context.Context, id flink.JobID) bool {
	const runLimit = 100
	if slices.Contains(j.Head.FormerStandbys, id) {
		return true
	}
	runs, _ := j.Journal.ListRuns(ctx, j.Head, runLimit)
	return slices.ContainsFunc(runs, func(run journal.Run) bool { return run.FlinkJobID == id })
}

func (j *Job) findCopies(ctx context.Context, spec cluster.Spec, name, applicationName string, conflicts *plan.StartConflicts) error {
	provider, err := j.Project.Provider(spec.Type)
	if err != nil {
		return err
	}
	clusters, err := provider.ListInstances(ctx, spec)
	if err != nil {
		return project.NewUnknownError("cannot check for other copies of the job on cluster %s: %v", spec.Name, err)
	}
	family := j.GetFamily()
	for _, found := range clusters {
		external := plan.ExternalJob{ID: found.ID, Cluster: spec.Name, URL: found.URL}
		switch {
		case family.Matches(found.JobID):
			if j.isUntrackedApplication(ctx, found) {
				external.ID = string(found.JobID)
				conflicts.UntrackedJobs = append(conflicts.UntrackedJobs, external)
			}
		case (found.InProject || found.InSameNamedProject) && found.JobID != "":
		case found.IsManagedSession() || project.IsTargetSession(spec, found):
			jobs, err := listSessionJobs(ctx, j.Project, found)
			if err != nil {
				return project.NewUnknownError("cannot check for other copies of the job on cluster %s: %v", found.Cluster, err)
			}
			for _, job := range jobs {
				external.ID = string(job.ID)
				if family.Matches(job.ID) && !j.isLive(job.ID) {
					conflicts.UntrackedJobs = append(conflicts.UntrackedJobs, external)
				} else if job.Name == name && found.Cluster == spec.Name && !isSibling(j.Project, job.ID) {
					conflicts.SameNameJobs = append(conflicts.SameNameJobs, external)
				}
			}
		case found.Name == name || found.Name == applicationName:
			conflicts.SameNameJobs = append(conflicts.SameNameJobs, external)
		}
	}
	return nil
}

func (j *Job) isLive(id flink.JobID) bool {
	return j.Head.Current.IsLive() && j.Head.Current.FlinkJobID == id
}

// isSibling reports whether id belongs to a job of the job file. Such jobs may share a display name.
func isSibling(p *project.Project, id flink.JobID) bool {
	return slices.ContainsFunc(p.File.Jobs(), func(job string) bool {
		return p.GetDefaultFamily(job).Matches(id) || p.JobDirectory(job).CopyFamily().Matches(id)
	})
}

// isUntrackedApplication reports true for the application of a run that this journal staged only if it has an active job.
func (j *Job) isUntrackedApplication(ctx context.Context, found cluster.DiscoveredInstance) bool {
	waiting := cmp.Or(j.Head.Next, j.Head.GetStandbyRun())
	if j.isLive(found.JobID) || waiting != nil && waiting.FlinkJobID == found.JobID {
		return false
	}
	if !j.hasStaged(ctx, found.JobID) {
		return true
	}
	if found.URL == "" {
		return false
	}
	jobs, _ := j.Project.ListActiveJobs(ctx, found.Instance)
	return slices.ContainsFunc(jobs, func(job rest.Job) bool { return job.ID == found.JobID }) // A warm-up job has another id.
}

// listSessionJobs waits until a session that drey manages responds or terminates.
func listSessionJobs(ctx context.Context, p *project.Project, found cluster.DiscoveredInstance) ([]rest.Job, error) {
	for start := time.Now(); ; {
		clusterStatus, err := p.GetClusterStatus(ctx, found.Instance)
		if err != nil || clusterStatus.State != cluster.StateRunning {
			return nil, err
		}
		found.URL = clusterStatus.URL
		jobs, err := p.ListActiveJobs(ctx, found.Instance)
		if project.IsOtherUsersCluster(found, err) {
			return nil, nil
		}
		mayBeStarting := err != nil && found.IsManagedSession() && !errors.Is(err, access.ErrDenied)
		if !mayBeStarting || time.Since(start) > sessionStartTimeout || concurrent.Sleep(ctx, 100*time.Millisecond) != nil {
			return jobs, err
		}
	}
}

// findEarlierState searches for state that a job without a journal may have had under another name or another tool.
func (j *Job) findEarlierState(ctx context.Context, request plan.Request, localRelease *release.LocalRelease, conflicts *plan.StartConflicts) error {
	if request.IsExplicit() {
		return nil
	}
	orphans, err := j.Project.ListOrphans(ctx)
	if err != nil {
		return err
	}
	for _, job := range orphans {
		status, err := GetStatus(ctx, j.Project, job)
		if err != nil {
			return err
		}
		// A finished job has no state to lose, but under another name it would duplicate its output.
		hasSameProgram := status.Run > 0 && request.Release != nil && request.Release.HasSameProgram(status.Subject.Release)
		if hasSameProgram || status.Run > 0 && status.State != plan.StateFinished {
			conflicts.Orphans = append(conflicts.Orphans, job)
		}
	}

	roots := []string{j.Directory.Checkpoints(), j.Directory.Savepoints()}
	if localRelease != nil {
		roots = append(roots, localRelease.LegacyDirectories...)
	}
	var newest snapshot.Entry
	for _, root := range roots {
		entries, err := ListSnapshotsUnder(ctx, j.Project.Store, root)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if entry.Complete && entry.Time.After(newest.Time) {
				newest = entry
			}
		}
	}
	conflicts.OldSnapshot = newest.Path
	return nil
}

// findSnapshotOwner returns the other job, of any project in the state directory, whose snapshots include path.
func (j *Job) findSnapshotOwner(ctx context.Context, path string) (*plan.SnapshotOwner, error) {
	names, isInState := storage.SplitRelative(j.Project.File.State, path)
	if !isInState || len(names) < 4 || !slices.Contains([]string{"checkpoints", "savepoints"}, names[2]) {
		return nil, nil
	}
	switch projectName, job := names[0], j.Project.GetJobName(names[1]); {
	case projectName != j.Project.File.Project:
		return &plan.SnapshotOwner{Job: names[1] + " of project " + projectName}, nil
	case job == j.Name:
		return nil, nil
	case slices.Contains(j.Project.File.Jobs(), job):
		return &plan.SnapshotOwner{Job: job}, nil
	default:
		status, err := GetStatus(ctx, j.Project, job)
		return &plan.SnapshotOwner{Job: job, IsOrphan: true, IsLive: status.mayRun()}, err
	}
}
