package project

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/rest"
)

// FindClusters lists the live clusters of specs, without duplicates.
func (p *Project) FindClusters(ctx context.Context, specs []cluster.Spec) ([]cluster.DiscoveredInstance, error) {
	// A provider returns the same instances for every owned spec, so it is queried only for the first.
	queried := map[cluster.Type]bool{}
	specs = slices.DeleteFunc(slices.Clone(specs), func(spec cluster.Spec) bool {
		isDuplicate := spec.IsOwned() && queried[spec.Type]
		queried[spec.Type] = queried[spec.Type] || spec.IsOwned()
		return isDuplicate
	})
	bySpec, err := concurrent.MapAll(MaxConcurrentJobs, specs, func(spec cluster.Spec) (found []cluster.DiscoveredInstance, _ error) {
		provider, err := p.Provider(spec.Type)
		if err == nil {
			found, err = provider.ListInstances(ctx, spec)
		}
		if err != nil {
			return found, NewUnknownError("cluster %s: %v", spec.Name, err)
		}
		return found, nil
	})
	return removeDuplicateInstances(slices.Concat(bySpec...)), err
}

// removeDuplicateInstances keeps the first entry of each instance. A session that the job file names counts as Flink whatever
// its type, even if the listing of an owned cluster has it first.
func removeDuplicateInstances(found []cluster.DiscoveredInstance) (unique []cluster.DiscoveredInstance) {
	indexes := map[string]int{}
	for _, candidate := range found {
		if index, isListed := indexes[candidate.ID+candidate.URL]; isListed {
			unique[index].HasOtherType = unique[index].HasOtherType && candidate.HasOtherType
			continue
		}
		indexes[candidate.ID+candidate.URL] = len(unique)
		unique = append(unique, candidate)
	}
	return unique
}

// ListClusterSpecs returns the job file's clusters, sorted by name.
func (p *Project) ListClusterSpecs() []cluster.Spec {
	var specs []cluster.Spec
	for _, name := range slices.Sorted(maps.Keys(p.File.Clusters)) {
		specs = append(specs, p.File.Clusters[name])
	}
	return specs
}

// GetClusterStatus queries the provider of instance.
func (p *Project) GetClusterStatus(ctx context.Context, instance cluster.Instance) (cluster.Status, error) {
	provider, err := p.Provider(instance.Type)
	if err != nil {
		return cluster.Status{}, err
	}
	return provider.GetStatus(ctx, instance)
}

// ListActiveJobs lists the jobs at instance.URL that are not in a terminal state.
func (p *Project) ListActiveJobs(ctx context.Context, instance cluster.Instance) ([]rest.Job, error) {
	jobs, err := p.Connect(instance).ListJobs(ctx)
	return slices.DeleteFunc(slices.Clone(jobs), func(job rest.Job) bool { return job.State.IsTerminal() }), err
}

// ListActiveJobsIfRunning is ListActiveJobs at the address that the provider reports. A cluster that is not running has none.
func (p *Project) ListActiveJobsIfRunning(ctx context.Context, instance cluster.Instance) ([]rest.Job, error) {
	status, err := p.GetClusterStatus(ctx, instance)
	if err != nil || status.State != cluster.StateRunning {
		return nil, err
	}
	instance.URL = status.URL
	return p.ListActiveJobs(ctx, instance)
}

// IsTargetSession reports whether found, which drey did not start, is the session that spec refers to.
func IsTargetSession(spec cluster.Spec, found cluster.DiscoveredInstance) bool {
	matchesApplication := spec.Application != "" && (spec.Application == found.ID || spec.Application == found.Name)
	return found.Type == cluster.Remote || matchesApplication
}

// IsOtherUsersCluster reports whether err comes from a local cluster of another state directory that serves only its user.
func IsOtherUsersCluster(found cluster.DiscoveredInstance, err error) bool {
	return found.InSameNamedProject && found.Type == cluster.Local && errors.Is(err, access.ErrDenied)
}

const (
	// An unresponsive cluster must not delay the start of a job on another cluster.
	workloadListTimeout = 2 * time.Second
	workloadCacheTTL    = 5 * time.Second
)

// Workload is a Flink job or a YARN application that runs on one of the file's clusters.
type Workload struct {
	Name          string
	Cluster       string
	FlinkJobID    flink.JobID
	ApplicationID string
	URL           string
}

// ListWorkloads lists the workloads of all clusters that respond.
func (p *Project) ListWorkloads(ctx context.Context) ([]Workload, error) {
	specs := p.ListClusterSpecs()
	found, findErr := p.FindClusters(ctx, specs)
	byCluster, err := concurrent.MapAll(MaxConcurrentJobs, found, func(candidate cluster.DiscoveredInstance) (workloads []Workload, _ error) {
		if candidate.HasOtherType {
			return nil, nil
		}
		workload := Workload{Name: candidate.Name, Cluster: candidate.Cluster, FlinkJobID: candidate.JobID, ApplicationID: candidate.ApplicationID(), URL: candidate.URL}
		if !candidate.IsManagedSession() && !slices.ContainsFunc(specs, func(spec cluster.Spec) bool { return IsTargetSession(spec, candidate) }) {
			return []Workload{workload}, nil
		}
		if candidate.URL == "" {
			return nil, nil
		}
		jobs, err := p.ListActiveJobs(ctx, candidate.Instance)
		if err != nil && !IsOtherUsersCluster(candidate, err) {
			return nil, NewUnknownError("cluster %s: %v", candidate.Cluster, err)
		}
		for _, job := range jobs {
			workload.Name, workload.FlinkJobID = job.Name, job.ID
			workloads = append(workloads, workload)
		}
		return workloads, nil
	})
	return slices.Concat(byCluster...), errors.Join(findErr, err)
}

// ListWorkloadsCached lets all the first starts of one command share one listing.
func (p *Project) ListWorkloadsCached(ctx context.Context) []Workload {
	p.workloadsMutex.Lock()
	defer p.workloadsMutex.Unlock()
	if time.Since(p.workloadsListedAt) > workloadCacheTTL {
		ctx, cancel := context.WithTimeout(ctx, workloadListTimeout)
		defer cancel()
		p.workloadsListedAt = time.Now()
		p.workloads, _ = p.ListWorkloads(ctx)
	}
	return p.workloads
}
