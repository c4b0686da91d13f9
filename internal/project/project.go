// Package project is the context that all commands on one project share: its job file, storage, cluster providers,
// REST clients, job names and keys.
package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/redact"
	"drey/internal/release"
	"drey/internal/spec"
	"drey/internal/storage"
)

// Project is one job file with its storage and clusters. It holds only caches, and is safe for concurrent use.
type Project struct {
	*cluster.ClientPool
	File  *spec.File
	Store storage.Store
	// Cache holds what earlier commands have read from Store. It is nil in a command that checks the storage.
	Cache *storage.Cache
	// Provider returns the provider of a cluster type.
	Provider func(cluster.Type) (cluster.Provider, error)
	Env      release.Env
	// Secrets collects the values that the outputs of this process must redact.
	Secrets *redact.Set
	// Actor is stored as the author of journal records.
	Actor string
	// Source is stored in journal records as the kind of their author. The default is journal.SourceCLI.
	Source journal.Source
	// Report receives progress. A transient line describes a wait, and the job's next line replaces it.
	Report func(job, line string, isTransient bool)

	names      nameTable
	keyWarning sync.Once

	workloadsMutex    sync.Mutex
	workloads         []Workload
	workloadsListedAt time.Time

	loadSecretsMutex sync.Mutex
	hasLoadedSecrets atomic.Bool

	refreshSecretsMutex sync.Mutex
	secretRuns          map[string]jobRuns
}

// Limits on parallel work. They are high because it mostly waits for the network.
const (
	MaxConcurrentJobs  = 32
	MaxConcurrentCalls = 16
)

// Directory returns the project's directory on the state storage.
func (p *Project) Directory() string { return storage.Join(p.File.State, p.File.Project) }

// JobDirectory returns the directory of job.
func (p *Project) JobDirectory(job string) journal.JobDirectory {
	return journal.JobDirectory(storage.Join(p.Directory(), p.names.getDirectory(job)))
}

// Journal returns the journal of job.
func (p *Project) Journal(job string) journal.Journal {
	return journal.Journal{Store: p.Store, Dir: p.JobDirectory(job).Journal(), Secrets: p.Secrets, Cache: p.Cache}
}

// ListOrphans returns the jobs that have a directory but are not in the job file.
func (p *Project) ListOrphans(ctx context.Context) ([]string, error) {
	entries, err := IgnoreNotExist(p.Store.List(ctx, p.Directory()))
	if err != nil {
		return nil, err
	}
	named := slices.Sorted(slices.Values(p.File.Jobs()))
	var orphans []string
	for _, entry := range entries {
		job := p.GetJobName(entry.Name)
		_, isNamed := slices.BinarySearch(named, job)
		isReserved := strings.HasPrefix(entry.Name, "_") || strings.HasPrefix(entry.Name, ".")
		if entry.IsDir && !isNamed && !isReserved {
			orphans = append(orphans, job)
		}
	}
	return orphans, nil
}

// ListJobs returns the jobs of the file, then the orphans.
func (p *Project) ListJobs(ctx context.Context) ([]string, error) {
	orphans, err := p.ListOrphans(ctx)
	return slices.Concat(p.File.Jobs(), orphans), err
}

// ListVisibleJobs is ListJobs without the deleted orphans.
func (p *Project) ListVisibleJobs(ctx context.Context) ([]string, error) {
	orphans, err := p.ListOrphans(ctx)
	listed, _ := concurrent.MapAll(MaxConcurrentJobs, orphans, func(job string) (string, error) {
		// An unreadable journal stays listed, and its status shows the error.
		if head, _ := p.Journal(job).ReadHead(ctx); head.Intent == journal.IntentDeleted {
			return "", nil
		}
		return job, nil
	})
	return slices.Concat(p.File.Jobs(), slices.DeleteFunc(listed, func(job string) bool { return job == "" })), err
}

// FindRun returns the run of job with the given number, as of head.
func (p *Project) FindRun(ctx context.Context, job string, head journal.Record, number int) (journal.Run, error) {
	if number < 1 || number > head.RunCount {
		return journal.Run{}, fmt.Errorf("%s has no run %d; drey history %[1]s lists its runs", job, number)
	}
	runs, err := p.Journal(job).ListRuns(ctx, head, head.RunCount-number+1)
	if err != nil {
		return journal.Run{}, err
	}
	return runs[len(runs)-1], nil
}

// IgnoreNotExist turns the listing of a missing directory into an empty listing.
func IgnoreNotExist(entries []storage.Entry, err error) ([]storage.Entry, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// ResolveSymlinks returns the target of a local path. It returns a remote or missing path unchanged.
func ResolveSymlinks(path string) string {
	if scheme, _, name := storage.Split(path); scheme == "" {
		if target, err := filepath.EvalSymlinks(name); err == nil {
			return target
		}
	}
	return path
}
