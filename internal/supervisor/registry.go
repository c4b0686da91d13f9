package supervisor

import (
	"context"
	"sync"
	"time"
)

// discoveryInterval is how often the state directory is listed for jobs that are not in the job file.
const discoveryInterval = 30 * time.Second

// registry holds the monitor of each supervised job.
type registry struct {
	mutex   sync.RWMutex
	ordered []*monitor
	byName  map[string]*monitor
	// discoveredAt belongs to the goroutine that calls refreshJobs.
	discoveredAt time.Time
}

// listMonitors returns the monitors in the order of drey list. The caller must not modify the slice.
func (r *registry) listMonitors() []*monitor {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return r.ordered
}

// getMonitor returns nil for an unknown job.
func (r *registry) getMonitor(name string) *monitor {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return r.byName[name]
}

// setJobs replaces the set of jobs. A job that remains keeps its monitor.
func (r *registry) setJobs(names []string, shared *services) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	ordered, byName := make([]*monitor, len(names)), make(map[string]*monitor, len(names))
	for i, name := range names {
		if ordered[i] = r.byName[name]; ordered[i] == nil {
			ordered[i] = newMonitor(name, shared)
		}
		byName[name] = ordered[i]
	}
	r.ordered, r.byName = ordered, byName
}

// refreshJobs applies changes of the job file, renames and new job directories to the registry.
func (s *Supervisor) refreshJobs(ctx context.Context) {
	if hasChanged := s.config.reloadIfChanged(ctx); !hasChanged && time.Since(s.jobs.discoveredAt) <= discoveryInterval {
		return
	}
	s.jobs.discoveredAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, observationTimeout)
	defer cancel()
	if s.Project().HasNewRenames(ctx) {
		_ = s.config.reloadConfig(ctx) // The next discovery retries.
	}
	p := s.Project()
	if names, err := p.ListVisibleJobs(ctx); err == nil { // Each job's status reports a storage error.
		s.jobs.setJobs(names, &s.services)
	}
	usedURLs := map[string]bool{}
	for _, m := range s.jobs.listMonitors() {
		usedURLs[m.getStatus().URL] = true
	}
	p.EvictClients(usedURLs)
}
