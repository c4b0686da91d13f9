package gc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/project"
	"drey/internal/storage"
)

// listReferences returns the reference files in all jobs' directories, by job.
func (g *collector) listReferences(ctx context.Context, jobs []string) (map[string][]storage.Entry, error) {
	listings, err := concurrent.Map(ctx, project.MaxConcurrentCalls, jobs, func(job string) ([]storage.Entry, error) {
		return g.listEntries(ctx, string(g.project.JobDirectory(job)))
	})
	references := map[string][]storage.Entry{}
	for i, entries := range listings {
		references[jobs[i]] = slices.DeleteFunc(entries, func(entry storage.Entry) bool { return !strings.HasPrefix(entry.Name, project.ReferencePrefix) })
	}
	return references, err
}

// hasNewReference reports whether another project has started to use a snapshot since planning.
func (g *collector) hasNewReference(ctx context.Context) (bool, error) {
	var jobs []string
	for _, job := range g.Jobs {
		if len(job.Garbage) > 0 {
			jobs = append(jobs, job.Job)
		}
	}
	references, err := g.listReferences(ctx, jobs)
	for job, entries := range references {
		for _, entry := range entries {
			if !slices.ContainsFunc(g.references[job], func(known storage.Entry) bool { return known.Name == entry.Name }) {
				return true, err
			}
		}
	}
	return false, err
}

// resolveReferences returns the job's snapshots that other projects use. result has the expired reference files, and
// a note for each of the others.
func (g *collector) resolveReferences(ctx context.Context, job string) (snapshots []string, result GarbageSet, _ error) {
	for _, entry := range g.references[job] {
		path := storage.Join(string(g.project.JobDirectory(job)), entry.Name)
		var content project.SnapshotReference
		encoded, err := storage.ReadFile(ctx, g.project.Store, path)
		if errors.Is(err, fs.ErrNotExist) {
			continue // Another gc has deleted it.
		}
		if err == nil {
			err = json.Unmarshal(encoded, &content)
		}
		if err != nil {
			return nil, result, fmt.Errorf("another project uses a snapshot of this job, and its reference file %s is unreadable: %w", path, err)
		}
		used := storage.Join(string(g.project.JobDirectory(job)), content.Snapshot)
		switch head, err := (journal.Journal{Store: g.project.Store, Dir: content.Journal}).ReadHead(ctx); {
		case err != nil || head.Number < content.Record:
			result.addNote("%s is kept for %s, whose journal cannot be read from here; delete %s when that job no longer needs it",
				used, storage.Dir(content.Journal), path)
		case usesSnapshot(head.State, content.From):
			result.addNote("%s is kept: %s started from it", used, storage.Dir(content.Journal))
		default:
			result.addFile(path, entry.Size)
			continue
		}
		snapshots = append(snapshots, used)
	}
	return snapshots, result, nil
}

func usesSnapshot(state journal.State, path string) bool {
	isPath := func(s *journal.Snapshot) bool { return s != nil && s.Path == path }
	if run := state.Current; run != nil {
		if run.From == path || isPath(run.Restored) || isPath(run.Replaced) {
			return true
		}
	}
	return state.Next != nil && state.Next.From == path
}
