package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// jobInventory is one job's storage, and what retention keeps of it.
type jobInventory struct {
	job string
	plan.StorageInventory
	plan.RetentionResult
	// pinned are the existing snapshots that the journal or another project still needs.
	pinned []string
	// references are the notes and the garbage from other projects' references.
	references GarbageSet
	// minAge is snapshot.JobStorage.MinAge.
	minAge time.Duration
	// isSelected is false for a job that was not named. Its snapshots still protect the files that they use.
	isSelected bool
	// cleanupPlans has the job's own plan, and then one for each untracked directory.
	cleanupPlans []snapshot.CleanupPlan
}

func (g *collector) planJobs(ctx context.Context) ([]JobGarbage, error) {
	jobs := slices.Sorted(maps.Keys(g.heads))
	inventories, err := concurrent.Map(ctx, project.MaxConcurrentCalls, jobs, func(job string) (jobInventory, error) { return g.loadInventory(ctx, job) })
	if err != nil {
		return nil, fmt.Errorf("nothing was deleted: %w", err)
	}
	var jobStorage []snapshot.JobStorage
	for _, inventory := range inventories {
		jobStorage = append(jobStorage, g.buildJobStorage(inventory))
		// An untracked directory is planned like a running job, but only to protect the files that it uses.
		for _, untracked := range inventory.UntrackedDirectories {
			jobStorage = append(jobStorage, snapshot.JobStorage{Job: untracked, RunningDir: untracked})
		}
	}
	store := g.project.Store
	for job, head := range g.heads {
		store = observe.WithRelocation(store, g.project.JobDirectory(job), head, g.project.JobDirectory(job).Checkpoints())
	}
	cleanupPlans, err := snapshot.PlanCleanup(ctx, store, jobStorage)
	if err != nil {
		return nil, err
	}

	for i := range inventories {
		planCount := 1 + len(inventories[i].UntrackedDirectories)
		inventories[i].cleanupPlans, cleanupPlans = cleanupPlans[:planCount], cleanupPlans[planCount:]
	}
	selected := slices.DeleteFunc(inventories, func(inventory jobInventory) bool { return !inventory.isSelected })
	return concurrent.Map(ctx, project.MaxConcurrentCalls, selected, func(inventory jobInventory) (JobGarbage, error) {
		result, err := g.findJobGarbage(ctx, inventory)
		if err != nil && !errors.Is(err, storage.ErrUnreachable) {
			return JobGarbage{Job: inventory.job, SkipReason: err.Error(), Snapshots: []string{}, GarbageSet: newGarbageSet()}, nil
		}
		return result, err
	})
}

func (g *collector) loadInventory(ctx context.Context, job string) (jobInventory, error) {
	head, directory := g.heads[job], g.project.JobDirectory(job)
	inventory := jobInventory{job: job, Directory: directory, State: head.State, isSelected: len(g.namedJobs) == 0 || slices.Contains(g.namedJobs, job)}
	var err error
	inventory.Runs, err = g.project.Journal(job).ListRuns(ctx, head, head.RunCount)
	if _, isDamaged := errors.AsType[*journal.DamageError](err); isDamaged {
		// The directories of all earlier runs then count as untracked, and are kept.
		for _, run := range []*journal.Run{head.Current, head.Next} {
			if run != nil {
				inventory.Runs = append(inventory.Runs, *run)
			}
		}
	} else if err != nil {
		return inventory, err
	}
	// List checkpoints first, because a stop writes its savepoint before it deletes them.
	if inventory.Checkpoints, err = g.listSnapshotDirectories(ctx, directory.Checkpoints(), g.newCheckpointLister(job)); err != nil {
		return inventory, err
	}
	if inventory.Savepoints, err = g.listSnapshotDirectories(ctx, directory.Savepoints(), listSavepoints); err != nil {
		return inventory, err
	}
	inventory.RetentionResult = inventory.ApplyRetention(g.getRetentionPolicy(job))
	inventory.minAge = max(snapshot.DefaultMinAge, 2*g.getCheckpointTimeout(ctx, job))
	referenced, references, err := g.resolveReferences(ctx, job)
	inventory.references, inventory.LineageError = references, cmp.Or(inventory.LineageError, err)

	for _, path := range append(plan.ListPinnedSnapshots(directory, head.State), referenced...) {
		if g.mayExist(ctx, inventory.StorageInventory, path) {
			inventory.pinned = append(inventory.pinned, path)
			// The cleanup plan identifies a snapshot by its base name, and a symlink's may differ.
			if target := project.ResolveSymlinks(path); storage.Base(target) != storage.Base(path) {
				inventory.pinned = append(inventory.pinned, target)
			}
		}
	}
	return inventory, nil
}

// mayExist reads the snapshot at path only if inventory does not list it. An error other than fs.ErrNotExist recurs when
// the snapshot is marked, and then skips the job.
func (g *collector) mayExist(ctx context.Context, inventory plan.StorageInventory, path string) bool {
	if run := inventory.State.Current; run.IsLive() && storage.Dir(path) == inventory.Directory.CheckpointsOf(run.FlinkJobID) {
		return true // The cleanup plan lists and keeps these by itself.
	}
	for _, directory := range slices.Concat(inventory.Checkpoints, inventory.Savepoints) {
		if slices.ContainsFunc(directory.Snapshots, func(entry snapshot.Entry) bool { return entry.Complete && entry.Path == path }) {
			return true
		}
	}
	_, err := snapshot.ReadID(ctx, g.project.Store, path)
	return !errors.Is(err, fs.ErrNotExist)
}

type snapshotLister func(context.Context, storage.Store, string) ([]snapshot.Entry, error)

// newCheckpointLister omits the older checkpoints of the job's live run, since retention does not apply to them.
func (g *collector) newCheckpointLister(job string) snapshotLister {
	return func(ctx context.Context, store storage.Store, dir string) ([]snapshot.Entry, error) {
		if run := g.heads[job].Current; run.IsLive() && dir == g.project.JobDirectory(job).CheckpointsOf(run.FlinkJobID) {
			return snapshot.ListNewestCheckpoints(ctx, store, g.project.Cache, dir)
		}
		return snapshot.ListCheckpoints(ctx, store, dir)
	}
}

func (g *collector) listSnapshotDirectories(ctx context.Context, root string, listSnapshots snapshotLister) ([]plan.SnapshotDirectory, error) {
	directories, err := g.listDirectories(ctx, root)
	if err != nil {
		return nil, err
	}
	return concurrent.Map(ctx, project.MaxConcurrentCalls, directories, func(directory storage.Entry) (runDirectory plan.SnapshotDirectory, err error) {
		runDirectory.Path = storage.Join(root, directory.Name)
		runDirectory.Snapshots, err = listSnapshots(ctx, g.project.Store, runDirectory.Path)
		return runDirectory, err
	})
}

// listSavepoints also handles a dir that is itself a savepoint, which a user has put there.
func listSavepoints(ctx context.Context, store storage.Store, dir string) ([]snapshot.Entry, error) {
	if _, err := store.Stat(ctx, storage.Join(dir, snapshot.MetadataName)); !errors.Is(err, fs.ErrNotExist) {
		return []snapshot.Entry{{Path: dir, Complete: true}}, err
	}
	return snapshot.ListSavepoints(ctx, store, dir)
}

// isRetentionUnknown is true for a job that was removed from the job file, unless it is deleted or named on the command line.
func (g *collector) isRetentionUnknown(job string) bool {
	return !slices.Contains(g.project.File.Jobs(), job) && !slices.Contains(g.namedJobs, job) && g.heads[job].Intent != journal.IntentDeleted
}

func (g *collector) getRetentionPolicy(job string) plan.RetentionPolicy {
	keep := g.project.File.Keep(job)
	switch {
	case g.isRetentionUnknown(job):
		return plan.RetentionPolicy{Count: math.MaxInt}
	case keep.Age == 0:
		return plan.RetentionPolicy{Count: keep.Count}
	}
	return plan.RetentionPolicy{Count: keep.Count, Since: time.Now().Add(-keep.Age)}
}

func (g *collector) buildJobStorage(inventory jobInventory) snapshot.JobStorage {
	jobStorage := snapshot.JobStorage{Job: inventory.job, KeptSnapshots: slices.Concat(inventory.Keep, inventory.pinned), InactiveDirs: inventory.InactiveDirectories}
	if !inventory.isSelected || inventory.LineageError != nil {
		jobStorage.KeptSnapshots, jobStorage.InactiveDirs = append(jobStorage.KeptSnapshots, inventory.Expired...), nil
	}
	if !inventory.isSelected || len(inventory.Expired) == 0 {
		jobStorage.Cache = g.project.Cache
	}
	jobStorage.KeptSnapshots = slices.Compact(slices.Sorted(slices.Values(jobStorage.KeptSnapshots)))
	// The current run counts as running even when it has ended, since all of its checkpoints are kept.
	if run := inventory.State.Current; run != nil {
		jobStorage.RunningDir, jobStorage.MinAge = inventory.Directory.CheckpointsOf(run.FlinkJobID), inventory.minAge
	}
	return jobStorage
}

// getCheckpointTimeout queries Flink, since a job's code may set the timeout. It returns zero without a live run, and
// a year if the query fails.
func (g *collector) getCheckpointTimeout(ctx context.Context, job string) time.Duration {
	const year, requestTimeout = 365 * 24 * time.Hour, 5 * time.Second
	run := g.heads[job].Current
	if !run.IsLive() {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, client := observe.NewJob(g.project, job).ObserveCluster(ctx, run); client != nil {
		if millis, err := client.GetCheckpointTimeoutMillis(ctx, run.FlinkJobID); err == nil {
			return time.Duration(min(millis, year.Milliseconds())) * time.Millisecond
		}
	}
	return year
}

// findJobGarbage returns the reason to skip the job as its error.
func (g *collector) findJobGarbage(ctx context.Context, inventory jobInventory) (JobGarbage, error) {
	if inventory.LineageError != nil {
		return JobGarbage{}, inventory.LineageError
	}
	for _, cleanup := range inventory.cleanupPlans {
		if cleanup.SkipReason != nil {
			return JobGarbage{}, cleanup.SkipReason
		}
	}
	cleanup := inventory.cleanupPlans[0]
	result := JobGarbage{Job: inventory.job, Snapshots: append([]string{}, cleanup.Snapshots...), GarbageSet: newGarbageSet()}
	result.addAll(GarbageSet{Garbage: cleanup.Garbage, Files: cleanup.FileCount, Bytes: cleanup.Bytes}, inventory.references)
	for _, untracked := range inventory.UntrackedDirectories {
		if err := g.checkNotStarting(ctx, inventory, untracked); err != nil {
			return JobGarbage{}, err
		}
		result.addNote("%s is kept: the journal knows no such run", untracked)
	}
	if g.isRetentionUnknown(inventory.job) {
		result.addNote("all snapshots are kept, because the job is no longer in the job file; drey gc %s keeps only the newest %d",
			inventory.job, g.project.File.Keep(inventory.job).Count)
	}

	// The reports and checksums of a run that has not ended are all kept, unless a snapshot is deleted.
	hasEndedRun := slices.ContainsFunc(inventory.Runs, func(run journal.Run) bool { return run.Phase == journal.PhaseEnded })
	if !hasEndedRun && len(cleanup.Snapshots) == 0 {
		return result, g.checkNoLinks(result.Garbage)
	}
	unused := inventory.FindUnusedReports(cleanup.Snapshots)
	reports, err := g.measureDirectories(ctx, inventory.Directory.Reports(), func(path string, _ storage.Entry) bool { return unused[path] })
	if err != nil {
		return JobGarbage{}, err
	}
	checksums, err := g.findUnusedChecksums(ctx, inventory.StorageInventory, cleanup.Snapshots)
	if err != nil {
		return JobGarbage{}, err
	}
	result.addAll(reports, checksums)
	return result, g.checkNoLinks(result.Garbage, result.Snapshots...)
}

// checkNotStarting fails for an untracked run that may be starting: only its first checkpoint shows which files it uses.
func (g *collector) checkNotStarting(ctx context.Context, inventory jobInventory, untracked string) error {
	runDirectory := inventory.Checkpoints[slices.IndexFunc(inventory.Checkpoints, func(runDirectory plan.SnapshotDirectory) bool { return runDirectory.Path == untracked })]
	if slices.ContainsFunc(runDirectory.Snapshots, func(entry snapshot.Entry) bool { return entry.Complete }) {
		return nil
	}
	directory, err := g.project.Store.Stat(ctx, untracked)
	if err == nil && time.Since(directory.Modified) < snapshot.DefaultMinAge {
		return fmt.Errorf("%s is new and not in the journal, so an untracked run may be starting from any snapshot", untracked)
	}
	return err
}

// findUnusedChecksums returns the checksums of the snapshots in deleted, and of checkpoints that Flink itself has deleted.
func (g *collector) findUnusedChecksums(ctx context.Context, inventory plan.StorageInventory, deleted []string) (unused GarbageSet, _ error) {
	isUnused := map[string]bool{}
	for _, runDirectory := range inventory.Checkpoints {
		for _, entry := range runDirectory.Snapshots {
			isUnused[observe.GetChecksumPath(entry.Path)] = false
		}
	}
	for _, path := range deleted {
		isUnused[observe.GetChecksumPath(path)] = true
	}
	// A run that has not ended may have written a checkpoint since the inventory was listed.
	hasEnded := map[string]bool{}
	for _, run := range inventory.Runs {
		hasEnded[string(run.FlinkJobID)] = run.Phase == journal.PhaseEnded
	}
	dir := observe.GetChecksumDirectory(inventory.Directory)
	files, err := g.listEntries(ctx, dir)
	for _, file := range files {
		path := storage.Join(dir, file.Name)
		flinkJobID, _, _ := strings.Cut(file.Name, ".")
		if isDeleted, isListed := isUnused[path]; isDeleted || !isListed && hasEnded[flinkJobID] {
			unused.addFile(path, file.Size)
		}
	}
	return unused, err
}
