package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"drey/internal/storage"
)

// jobInventory holds what PlanCleanup has observed about one job.
type jobInventory struct {
	JobStorage
	inactiveTrees []*directoryTree
	runningTree   *directoryTree
	// retained are the complete checkpoints of the running run, newest first.
	retained []Entry
	// referencedDirs has the names of the directories that any of the job's snapshots refer to.
	referencedDirs set[string]
	skipReason     error
}

func (i *jobInventory) skipCleanup(err error) { i.skipReason = cmp.Or(i.skipReason, err) }

// getCutoffTime returns the time before which an unreferenced file in RunningDir is garbage.
//
// A file is uploaded for a pending checkpoint, so it is garbage once a checkpoint that was triggered later has completed
// without it. The trigger time is not stored, but it is at most one timeout before completion and, without concurrent
// checkpoints, after the previous completion. Both times come from the store's clock.
func (i *jobInventory) getCutoffTime() time.Time {
	anchor := i.retained[min(1, len(i.retained)-1)]
	return anchor.Time.Add(-cmp.Or(i.MinAge, DefaultMinAge))
}

// propagateSkips skips each job whose directories a skipped job references, because those references may be incomplete.
func propagateSkips(inventories []*jobInventory) {
	pending := slices.DeleteFunc(slices.Clone(inventories), func(s *jobInventory) bool { return s.skipReason == nil })
	for i := 0; i < len(pending); i++ {
		cause := pending[i]
		isReferenced := func(root string) bool { return cause.referencedDirs.has(storage.Base(root)) }
		for _, other := range inventories {
			if other.skipReason == nil && slices.ContainsFunc(other.getDirectories(), isReferenced) {
				other.skipCleanup(fmt.Errorf("job %s references its files, and was skipped: %w", cause.Job, cause.skipReason))
				pending = append(pending, other)
			}
		}
	}
}
