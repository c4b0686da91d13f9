package snapshot

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"drey/internal/concurrent"
	"drey/internal/storage"
)

// DefaultMinAge is safe for checkpoint timeouts up to half an hour. Flink's default is ten minutes.
const DefaultMinAge = time.Hour

// JobStorage describes the snapshots and directories of one job.
type JobStorage struct {
	Job string
	// KeptSnapshots must stay restorable, in any directory. They include the one that a run is starting from.
	KeptSnapshots []string
	// InactiveDirs are no longer written to: the checkpoint directories of terminated runs, and expired savepoints.
	// Their content is garbage, except for what any job references and directories that Flink did not name.
	InactiveDirs []string
	// RunningDir is the checkpoint directory of a run whose termination is not confirmed. Its checkpoints are kept.
	RunningDir string
	// MinAge is how much older than the retained checkpoints a file in RunningDir must be to be deleted. It must be at
	// least twice the job's checkpoint timeout. Zero means DefaultMinAge.
	MinAge time.Duration
	// Cache may supply the metadata of the job's snapshots. It must be nil if any of them is to be deleted, since only the
	// store can show that the others are still readable.
	Cache *storage.Cache
}

// CleanupPlan lists what can be deleted from one JobStorage.
type CleanupPlan struct {
	// Job is the job's name.
	Job string `json:"job"`
	// SkipReason is not nil if nothing of the job may be deleted.
	SkipReason error `json:"-"`
	// Snapshots lists the paths of the snapshots to delete.
	Snapshots []string `json:"snapshots"`
	// Garbage lists the files and directories to delete.
	Garbage []Garbage `json:"garbage"`
	// FileCount is the number of files to delete.
	FileCount int `json:"files"`
	// Bytes is the total size of the files to delete.
	Bytes int64 `json:"bytes"`
}

// Garbage is an unreferenced file, or a directory that contains only such files.
type Garbage struct {
	// Path is the path of the file or directory.
	Path string `json:"path"`
	// Bytes is the size of the file, or of all files in the directory.
	Bytes int64 `json:"bytes"`
}

// PlanCleanup returns one CleanupPlan for each job, in order, and deletes nothing. jobs must include every job that may
// reference these directories, even one without garbage.
//
// It skips a job with an unreadable, unsupported or damaged snapshot, and each job whose directories it references.
func PlanCleanup(ctx context.Context, store storage.Store, jobs []JobStorage) ([]CleanupPlan, error) {
	if err := checkDirectories(jobs); err != nil {
		return nil, err
	}
	marker := &marker{store: store, files: set[string]{}, snapshots: set[string]{}, mergingDirs: set[string]{}, directories: set[string]{}}
	inventories := make([]*jobInventory, len(jobs))
	for i, job := range jobs {
		inventories[i] = &jobInventory{JobStorage: job, referencedDirs: set[string]{}}
	}
	// All listing precedes all marking, so a file that is uploaded in between is not a candidate for deletion.
	for _, stage := range []func(context.Context, *jobInventory){marker.listDirectories, marker.markJob, marker.checkInactive} {
		if err := concurrent.ForEach(ctx, maxConcurrentCalls, inventories, func(s *jobInventory) error { stage(ctx, s); return nil }); err != nil {
			return nil, err
		}
	}
	propagateSkips(inventories)

	plans := make([]CleanupPlan, len(jobs))
	for i, inventory := range inventories {
		plans[i] = CleanupPlan{Job: inventory.Job, SkipReason: inventory.skipReason}
		if inventory.skipReason == nil {
			collector{referencedNames: marker.referencedNames, job: inventory, plan: &plans[i]}.collectGarbage()
		}
	}
	return plans, nil
}

// Delete executes the plan. It deletes metadata first, so that an interruption leaves no snapshot with missing files.
func (p CleanupPlan) Delete(ctx context.Context, store storage.Store) error {
	err := concurrent.ForEach(ctx, maxConcurrentCalls, p.Snapshots, func(dir string) error { return store.RemoveAll(ctx, storage.Join(dir, MetadataName)) })
	if err != nil {
		return err
	}
	return concurrent.ForEach(ctx, maxConcurrentCalls, p.Garbage, func(garbage Garbage) error { return store.RemoveAll(ctx, garbage.Path) })
}

func (s JobStorage) getDirectories() []string {
	if s.RunningDir == "" {
		return s.InactiveDirs
	}
	return append(slices.Clip(s.InactiveDirs), s.RunningDir)
}

// checkDirectories rejects relative paths and overlapping directories, such as one that is both inactive and running.
func checkDirectories(jobs []JobStorage) error {
	var directories []string
	for _, job := range jobs {
		if job.MinAge < 0 {
			return fmt.Errorf("the minimum age for job %s is negative: %s", job.Job, job.MinAge)
		}
		for _, root := range job.getDirectories() {
			if _, _, name := storage.Split(root); !path.IsAbs(name) || name == "/" {
				return fmt.Errorf("cannot clean up %q for job %s: it is not the absolute path of a run or savepoint directory", root, job.Job)
			}
			directories = append(directories, storage.Clean(root)+"/")
		}
	}
	slices.Sort(directories)
	for i := 1; i < len(directories); i++ {
		if strings.HasPrefix(directories[i], directories[i-1]) {
			return fmt.Errorf("cannot clean up both %s and %s: they overlap", directories[i-1], directories[i])
		}
	}
	return nil
}
