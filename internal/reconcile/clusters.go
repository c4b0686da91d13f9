package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/project"
)

// TerminateClusters terminates the clusters that drey started for the project, and returns their names. Unless force is set,
// it skips a cluster with an active job. Flink is asked by id for each of unstoppedJobs, since its list may omit a job.
func TerminateClusters(ctx context.Context, p *project.Project, force bool, unstoppedJobs ...string) ([]string, error) {
	var unendedRuns []*journal.Run
	if !force {
		unendedRuns, _ = listUnendedRuns(ctx, p, unstoppedJobs) // Flink's list decides for a job whose journal is unreadable.
	}
	specs := slices.DeleteFunc(p.ListClusterSpecs(), func(spec cluster.Spec) bool { return !spec.IsOwned() })
	// A local cluster may still run after its entry was removed from the job file.
	found, err := p.FindClusters(ctx, append(specs, cluster.Spec{Name: string(cluster.Local), Type: cluster.Local}))
	own, journalErr := selectOwnClusters(ctx, p, found)
	failures := []error{err, journalErr}
	var terminated []string
	for _, candidate := range own {
		err := shutDownCluster(ctx, p, candidate.Instance, force, unendedRuns)
		if !errors.Is(err, project.ErrRejected) {
			p.RecordChange(ctx, project.AuditEntry{Action: "down", Summary: "terminated cluster " + candidate.Cluster}, err)
		}
		if err != nil {
			failures = append(failures, err)
		} else {
			terminated = append(terminated, candidate.Cluster)
		}
	}
	if err == nil {
		cleanUpProviders(ctx, p, specs)
	}
	return terminated, errors.Join(failures...)
}

// cleanUpProviders only reports failures, since it deletes files and no processes.
func cleanUpProviders(ctx context.Context, p *project.Project, specs []cluster.Spec) {
	types := map[cluster.Type]bool{}
	for _, spec := range specs {
		types[spec.Type] = true
	}
	for kind := range types {
		provider, err := p.Provider(kind)
		if err == nil {
			err = provider.CleanUp(ctx)
		}
		if err != nil {
			p.Report("", err.Error(), false)
		}
	}
}

func shutDownCluster(ctx context.Context, p *project.Project, instance cluster.Instance, force bool, unendedRuns []*journal.Run) error {
	if force {
		return terminateCluster(ctx, p, instance)
	}
	for _, run := range unendedRuns {
		if run.Instance.ID != instance.ID {
			continue
		}
		// A cluster that does not answer is reported below.
		if hasJob, _ := p.Connect(instance).HasJob(ctx, run.FlinkJobID); hasJob {
			return newClusterInUseError(instance, rest.Job{ID: run.FlinkJobID, Name: string(run.Release.DisplayName)})
		}
	}
	activeJobs, err := terminateIfIdle(ctx, p, instance)
	if err != nil {
		return project.NewUnknownError("cluster %s: %v\ndrey down --yes terminates it without checking for running jobs.", instance.Cluster, err)
	}
	if len(activeJobs) > 0 {
		return newClusterInUseError(instance, activeJobs[0])
	}
	return nil
}

func newClusterInUseError(instance cluster.Instance, job rest.Job) error {
	return project.NewRejectedError("cluster %s stays up, since %q (%s) still runs there; drey down --yes terminates it anyway", instance.Cluster, job.Name, job.ID)
}

func terminateCluster(ctx context.Context, p *project.Project, instance cluster.Instance) error {
	provider, err := p.Provider(instance.Type)
	if err != nil {
		return err
	}
	return provider.Terminate(ctx, instance)
}

// terminateIfIdle terminates instance, or returns its active jobs if it has any.
func terminateIfIdle(ctx context.Context, p *project.Project, instance cluster.Instance) ([]rest.Job, error) {
	if activeJobs, err := p.ListActiveJobsIfRunning(ctx, instance); err != nil || len(activeJobs) > 0 {
		return activeJobs, err
	}
	return nil, terminateCluster(ctx, p, instance)
}

// terminateUnusedSession asks the journals first. Flink lists neither a run that waits at its gate nor a job whose JobMaster
// does not answer.
func terminateUnusedSession(ctx context.Context, p *project.Project, session cluster.Instance) error {
	jobs, err := p.ListJobs(ctx)
	if err != nil {
		return err
	}
	runs, err := listUnendedRuns(ctx, p, jobs)
	if err == nil && !slices.ContainsFunc(runs, func(run *journal.Run) bool { return run.Instance.ID == session.ID }) {
		_, err = terminateIfIdle(ctx, p, session)
	}
	return err
}

// listUnendedRuns returns the staged and the live runs of jobs. After an error it still returns those of the readable journals.
func listUnendedRuns(ctx context.Context, p *project.Project, jobs []string) ([]*journal.Run, error) {
	runsByJob, err := concurrent.MapAll(project.MaxConcurrentJobs, jobs, func(job string) ([]*journal.Run, error) {
		head, err := p.Journal(job).ReadHead(ctx)
		return slices.DeleteFunc(head.ListRuns(), func(run *journal.Run) bool { return run.Phase == journal.PhaseEnded }), err
	})
	return slices.Concat(runsByJob...), err
}

// ownRunLimit is how many of each job's runs are searched for a cluster.
const ownRunLimit = 100

// listOwnRuns returns the latest runs of all jobs, without those that a copied journal has, or may have, inherited.
func listOwnRuns(ctx context.Context, p *project.Project) ([]journal.Run, error) {
	jobs, err := p.ListJobs(ctx)
	if err != nil {
		return nil, err
	}
	runsByJob, err := concurrent.MapAll(project.MaxConcurrentJobs, jobs, func(job string) ([]journal.Run, error) {
		head, err := p.Journal(job).ReadHead(ctx)
		if err != nil || head.IsCopy() || isUnconfirmedMove(head) {
			return nil, err
		}
		runs, err := p.Journal(job).ListRuns(ctx, head, ownRunLimit)
		return slices.DeleteFunc(runs, func(run journal.Run) bool { return head.IsInherited(&run) }), err
	})
	return slices.Concat(runsByJob...), err
}

// selectOwnClusters keeps the clusters that carry the project's marker, and those that its journals started under another
// marker: before a move, through an alias, or with a drey version that did not mark the state directory.
func selectOwnClusters(ctx context.Context, p *project.Project, found []cluster.DiscoveredInstance) ([]cluster.DiscoveredInstance, error) {
	var runs []journal.Run
	var err error
	if slices.ContainsFunc(found, func(candidate cluster.DiscoveredInstance) bool { return candidate.InSameNamedProject }) {
		runs, err = listOwnRuns(ctx, p)
	}
	var own []cluster.DiscoveredInstance
	for _, candidate := range found {
		index := slices.IndexFunc(runs, func(run journal.Run) bool { return run.Instance.Owned && run.Instance.ID == candidate.ID })
		switch {
		case candidate.InProject:
			own = append(own, candidate)
		case !candidate.InSameNamedProject:
		case index < 0:
			p.Report("", fmt.Sprintf("cluster %s stays up: it was started for another state directory than %s", candidate.ID, p.File.State), false)
		default:
			candidate.Instance = runs[index].Instance
			if foreignID := findForeignJob(ctx, p, candidate, runs); foreignID != "" {
				p.Report("", fmt.Sprintf("cluster %s stays up: it also runs Flink job %s, which is not in %s", candidate.ID, foreignID, p.File.State), false)
			} else {
				own = append(own, candidate)
			}
		}
	}
	return own, err
}

// findForeignJob returns a job of another state directory in a session that an earlier drey version shared between them.
func findForeignJob(ctx context.Context, p *project.Project, found cluster.DiscoveredInstance, ownRuns []journal.Run) flink.JobID {
	jobs, _ := p.ListActiveJobsIfRunning(ctx, found.Instance) // After a failure, only --yes terminates the cluster.
	for _, job := range jobs {
		if !slices.ContainsFunc(ownRuns, func(run journal.Run) bool { return run.FlinkJobID == job.ID }) {
			return job.ID
		}
	}
	return ""
}
