// Package gc deletes the snapshots, artifacts and staging files that no job needs.
package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

const (
	maxAttempts = 3
	// intentRemovalTimeout lets an interrupted gc still remove its deletion intents.
	intentRemovalTimeout = 10 * time.Second
)

var errInUse = errors.New("a job started to use files that were marked for deletion")

// Collection is what gc deleted, or would delete.
type Collection struct {
	// Deleted is true if the garbage was deleted, and false for a preview.
	Deleted bool `json:"deleted"`
	// Jobs lists the garbage of each job.
	Jobs []JobGarbage `json:"jobs"`
	// Project is the garbage of no single job: artifacts, staging directories and abandoned uploads.
	Project GarbageSet `json:"project"`
	// Files is the total number of files.
	Files int `json:"files"`
	// Bytes is the total size of those files.
	Bytes int64 `json:"bytes"`
}

// GarbageSet lists files and directories that no job needs.
type GarbageSet struct {
	// Garbage lists the files and directories to delete.
	Garbage []snapshot.Garbage `json:"garbage"`
	// Files is the number of files in Garbage.
	Files int `json:"files"`
	// Bytes is the total size of those files.
	Bytes int64 `json:"bytes"`
	// Notes explains what was kept, and why.
	Notes []string `json:"notes"`
}

// JobGarbage is the garbage in one job's directory.
type JobGarbage struct {
	// Job is the job's name.
	Job string `json:"job"`
	// SkipReason is why gc deletes nothing of this job, or empty.
	SkipReason string `json:"held"`
	// Snapshots are the checkpoints and savepoints among the garbage.
	Snapshots []string `json:"snapshots"`
	GarbageSet
}

func newGarbageSet() GarbageSet { return GarbageSet{Garbage: []snapshot.Garbage{}, Notes: []string{}} }

func (s *GarbageSet) addAll(others ...GarbageSet) {
	for _, other := range others {
		s.Garbage, s.Notes = append(s.Garbage, other.Garbage...), append(s.Notes, other.Notes...)
		s.Files += other.Files
		s.Bytes += other.Bytes
	}
}

func (s *GarbageSet) addFile(path string, size int64) {
	s.addAll(GarbageSet{Garbage: []snapshot.Garbage{{Path: path, Bytes: size}}, Files: 1, Bytes: size})
}

func (s *GarbageSet) addNote(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// Collect finds the garbage of jobs, or of the project if jobs is empty, and deletes it if apply is set.
// A skipped job is not an error.
func Collect(ctx context.Context, p *project.Project, jobs []string, apply bool) (Collection, error) {
	for attempt := 1; attempt <= maxAttempts; attempt++ {
		g := &collector{project: p, namedJobs: jobs}
		if err := g.buildPlan(ctx); err != nil {
			return Collection{}, err
		}
		if attempt < maxAttempts && g.hasStaleSkip(ctx) {
			continue
		}
		if !apply {
			return g.Collection, nil
		}
		if err := g.applyPlan(ctx); !errors.Is(err, errInUse) {
			if g.Deleted = err == nil; g.Files > 0 {
				g.recordChange(ctx, err)
			}
			return g.Collection, err
		}
	}
	return Collection{}, project.NewUnknownError("nothing was deleted: %v, in each of %d attempts; run drey gc again", errInUse, maxAttempts)
}

// collector is one attempt at a collection.
type collector struct {
	project *project.Project
	Collection
	namedJobs []string
	// heads and references are each job's newest record and reference files at planning time.
	heads      map[string]journal.Record
	references map[string][]storage.Entry
	// Collection.Project consists of sharedGarbage and delegations. artifacts is a subset of sharedGarbage.
	sharedGarbage, artifacts []snapshot.Garbage
	delegations              []delegation
}

func (g *collector) recordChange(ctx context.Context, err error) {
	entry := project.AuditEntry{Action: "gc", Summary: fmt.Sprintf("deleted %d files with %d bytes", g.Files, g.Bytes)}
	if len(g.namedJobs) == 1 {
		entry.Job = g.namedJobs[0]
	} else if len(g.namedJobs) > 1 {
		entry.Summary += " of " + strings.Join(g.namedJobs, ", ")
	}
	g.project.RecordChange(ctx, entry, err)
}

func (g *collector) buildPlan(ctx context.Context) (err error) {
	if g.heads, err = g.readHeads(ctx); err != nil {
		return err
	}
	if g.references, err = g.listReferences(ctx, slices.Collect(maps.Keys(g.heads))); err != nil {
		return err
	}
	if g.Jobs, err = g.planJobs(ctx); err != nil {
		return err
	}
	g.Project = newGarbageSet()
	if len(g.namedJobs) == 0 {
		if err := g.planProject(ctx); err != nil {
			return err
		}
	}
	g.Files, g.Bytes = g.Project.Files, g.Project.Bytes
	for _, job := range g.Jobs {
		g.Files += job.Files
		g.Bytes += job.Bytes
	}
	return nil
}

// hasStaleSkip reports whether the journal of a skipped job has advanced, so that a new plan may not skip it.
func (g *collector) hasStaleSkip(ctx context.Context) bool {
	return slices.ContainsFunc(g.Jobs, func(job JobGarbage) bool {
		if job.SkipReason == "" {
			return false
		}
		head, err := g.project.Journal(job.Job).Refresh(ctx, g.heads[job.Job])
		return err == nil && head.Number != g.heads[job.Job].Number
	})
}

// readHeads fails if any journal is unreadable, since that job may need any file. It skips a damaged newest record:
// no single step makes a run depend on a snapshot that the previous record does not retain.
func (g *collector) readHeads(ctx context.Context) (map[string]journal.Record, error) {
	jobs, err := g.project.ListJobs(ctx)
	if err != nil {
		return nil, err
	}
	records, err := concurrent.Map(ctx, project.MaxConcurrentCalls, jobs, func(job string) (journal.Record, error) {
		head, _, err := g.project.Journal(job).ReadLastIntact(ctx, g.heads[job])
		return head, err
	})
	if err != nil {
		return nil, fmt.Errorf("nothing was deleted: %w", err)
	}
	heads := map[string]journal.Record{}
	for i, job := range jobs {
		heads[job] = records[i]
	}
	return heads, nil
}

// applyPlan writes deletion intents, reads the journals again, and only then deletes. An up records its run and then
// reads the intents (reconcile/claim.go), so at least one of the two detects the other.
func (g *collector) applyPlan(ctx context.Context) error {
	var state snapshot.CleanupPlan
	for _, job := range g.Jobs {
		state.Snapshots, state.Garbage = append(state.Snapshots, job.Snapshots...), append(state.Garbage, job.Garbage...)
	}
	artifactIntent, err := g.markForDeletion(ctx, g.project.GetArtifactDeletionLog(), snapshot.CleanupPlan{Garbage: g.artifacts})
	var deferred []snapshot.Garbage
	if project.IsWriteRejected(err) {
		// The storage is full. The name of an empty intent file holds one artifact, whose deletion frees space for the rest.
		bySize := slices.SortedFunc(slices.Values(g.artifacts), func(a, b snapshot.Garbage) int { return cmp.Compare(b.Bytes, a.Bytes) })
		artifactIntent, err = g.project.GetArtifactDeletionLog().WriteEmptyIntent(ctx, g.getRelativePath(bySize[0].Path))
		deferred = bySize[1:]
	}
	var stateIntent journal.DeletionIntent
	if err == nil {
		if stateIntent, err = g.markForDeletion(ctx, g.project.GetStateDeletionLog(), state); project.IsWriteRejected(err) {
			stateIntent, err = g.project.GetStateDeletionLog().WriteEmptyIntent(ctx, "checkpoints", "savepoints")
		}
	}
	if err == nil {
		err = g.checkUnused(ctx, project.NewMarkedPaths(stateIntent))
	}
	if err != nil {
		return cmp.Or(g.removeIntents(ctx, artifactIntent, stateIntent), err)
	}
	shared := slices.DeleteFunc(g.sharedGarbage, func(garbage snapshot.Garbage) bool { return slices.Contains(deferred, garbage) })
	if err := g.deleteMarked(ctx, artifactIntent, snapshot.CleanupPlan{Garbage: shared}); err != nil {
		return errors.Join(err, g.removeIntents(ctx, stateIntent))
	}
	if err := g.deleteMarked(ctx, stateIntent, state); err != nil {
		return err
	}
	if len(deferred) > 0 {
		rest := &collector{project: g.project, heads: g.heads, sharedGarbage: slices.Clone(deferred), artifacts: deferred, delegations: g.delegations}
		return rest.applyPlan(ctx)
	}
	return errors.Join(g.deleteDelegated(ctx), g.removeCompletedIntents(ctx))
}

// markForDeletion writes no intent if cleanup is empty.
func (g *collector) markForDeletion(ctx context.Context, deletionLog journal.DeletionLog, cleanup snapshot.CleanupPlan) (journal.DeletionIntent, error) {
	var paths []string
	for _, path := range cleanup.Snapshots {
		paths = append(paths, g.getRelativePath(storage.Join(path, snapshot.MetadataName)))
	}
	for _, garbage := range cleanup.Garbage {
		paths = append(paths, g.getRelativePath(garbage.Path))
	}
	if len(paths) == 0 {
		return journal.DeletionIntent{}, nil
	}
	return deletionLog.WriteIntent(ctx, g.project.Actor, paths)
}

func (g *collector) getRelativePath(path string) string {
	names, _ := storage.SplitRelative(g.project.Directory(), path)
	return strings.Join(names, "/")
}

// checkUnused reads the journals again, and returns errInUse if a job now uses anything marked for deletion.
func (g *collector) checkUnused(ctx context.Context, state project.MarkedPaths) error {
	heads, err := g.readHeads(ctx)
	if err != nil {
		return err
	}
	if isReferenced, err := g.hasNewReference(ctx); err != nil || isReferenced {
		return cmp.Or(err, errInUse)
	}
	used := listUsedDigests(heads)
	if slices.ContainsFunc(g.artifacts, func(garbage snapshot.Garbage) bool { return used[storage.Base(garbage.Path)] }) {
		return errInUse
	}
	for job, head := range heads {
		for _, path := range plan.ListNewlyPinnedSnapshots(g.project.JobDirectory(job), g.heads[job].State, head.State) {
			metadata, err := snapshot.Read(ctx, g.project.Store, path)
			if !errors.Is(err, fs.ErrNotExist) && (err != nil || state.OverlapsSnapshot(path, metadata)) {
				return errInUse
			}
		}
	}
	return nil
}

// deleteMarked keeps the intent if a deletion got no response, because that deletion may still take effect.
func (g *collector) deleteMarked(ctx context.Context, intent journal.DeletionIntent, cleanup snapshot.CleanupPlan) error {
	err := cleanup.Delete(ctx, g.project.Store)
	if err != nil && (ctx.Err() != nil || errors.Is(err, storage.ErrUnreachable)) {
		return project.NewUnknownError("gc was interrupted: %v\nRun drey gc again to delete the rest.", cmp.Or(context.Cause(ctx), err))
	}
	return errors.Join(err, g.removeIntents(ctx, intent))
}

func (g *collector) removeIntents(ctx context.Context, intents ...journal.DeletionIntent) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), intentRemovalTimeout)
	defer cancel()
	for _, intent := range intents {
		if intent.File != "" {
			err = errors.Join(err, g.project.Store.RemoveAll(ctx, intent.File))
		}
	}
	return err
}

// removeCompletedIntents removes other processes' state intents whose paths are all deleted. This is safe because a
// snapshot, unlike an artifact, is never created again.
func (g *collector) removeCompletedIntents(ctx context.Context) error {
	intents, err := g.project.GetStateDeletionLog().ListIntents(ctx)
	if err != nil {
		return err
	}
	for _, intent := range intents {
		if intent.IsEmptyFile {
			continue // It marks every snapshot, so it never completes.
		}
		remains, err := g.hasRemainingPaths(ctx, intent)
		if err == nil && !remains {
			err = g.removeIntents(ctx, intent)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *collector) hasRemainingPaths(ctx context.Context, intent journal.DeletionIntent) (bool, error) {
	marked, listed := project.NewMarkedPaths(intent), map[string]bool{}
	for _, path := range intent.Paths {
		dir := storage.Dir(path)
		if listed[dir] {
			continue
		}
		listed[dir] = true
		entries, err := g.listEntries(ctx, storage.Join(g.project.Directory(), dir))
		if err != nil || slices.ContainsFunc(entries, func(entry storage.Entry) bool { return marked[dir+"/"+entry.Name] }) {
			return true, err
		}
	}
	return false, nil
}
