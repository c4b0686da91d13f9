package snapshot

import (
	"slices"

	"drey/internal/storage"
)

// collector finds the garbage in one job's listed directories. It does no I/O.
type collector struct {
	referencedNames
	job  *jobInventory
	plan *CleanupPlan
	// isLineageKept is true if a kept snapshot may descend from the inactive directory that is being collected.
	isLineageKept bool
}

func (c collector) collectGarbage() {
	for _, root := range c.job.inactiveTrees {
		// An absent directory is listed as empty. Neither is reported as garbage.
		if len(root.files)+len(root.subdirectories) > 0 {
			c.isLineageKept = len(c.job.KeptSnapshots) > 0 || c.job.RunningDir != "" || c.directories.has(root.Name)
			c.collectInactive(root)
		}
	}
	if len(c.job.retained) > 0 {
		c.collectRunning()
	}
}

func (c collector) collectInactive(directory *directoryTree) {
	switch {
	case !c.needsAnyOf(directory):
		files, bytes := directory.getUsage()
		c.addGarbage(directory.path, files, bytes)
		for child := range directory.allDirectories() {
			c.markSnapshotForDeletion(child)
		}
	case !c.needsAllOf(directory):
		c.markSnapshotForDeletion(directory)
		c.addUnmarked(directory, func(storage.Entry) bool { return true })
		for _, child := range directory.subdirectories {
			if isFlinkDirectory(child.Name) {
				c.collectInactive(child)
			}
		}
	}
}

func (c collector) needsAllOf(directory *directoryTree) bool {
	// State can reference files in taskowned that the metadata does not list.
	if directory.Name == taskOwnedDir && c.isLineageKept {
		files, _ := directory.getUsage()
		return files > 0
	}
	return c.snapshots.has(getSnapshotName(directory.path)) || c.mergingDirs.has(directory.Name)
}

func (c collector) needsAnyOf(directory *directoryTree) bool {
	// A directory that Flink did not create belongs to the user, and may be a symbolic link.
	isNeeded := func(child *directoryTree) bool { return !isFlinkDirectory(child.Name) || c.needsAnyOf(child) }
	return c.needsAllOf(directory) || slices.ContainsFunc(directory.files, c.isMarked) || slices.ContainsFunc(directory.subdirectories, isNeeded)
}

func (c collector) isMarked(file storage.Entry) bool { return c.files.has(file.Name) }

// collectRunning collects only files, and only in shared and in abandoned checkpoints. In the other directories ForSt,
// file merging and the changelog keep live files that no checkpoint references yet.
func (c collector) collectRunning() {
	retained, cutoff := c.job.retained, c.job.getCutoffTime()
	for _, directory := range c.job.runningTree.subdirectories {
		id, isCheckpoint := parseCheckpointID(directory.Name)
		_, isComplete := directory.findMetadata()
		isAbandoned := isCheckpoint && !isComplete && id < retained[len(retained)-1].ID
		if isAbandoned || directory.Name == sharedDir {
			c.addUnmarked(directory, func(file storage.Entry) bool { return !file.Modified.IsZero() && file.Modified.Before(cutoff) })
		}
	}
}

func (c collector) addUnmarked(directory *directoryTree, isObsolete func(storage.Entry) bool) {
	for _, file := range directory.files {
		if !c.isMarked(file) && isObsolete(file) {
			c.addGarbage(directory.path+"/"+file.Name, 1, file.Size)
		}
	}
}

func (c collector) addGarbage(path string, files int, bytes int64) {
	c.plan.Garbage = append(c.plan.Garbage, Garbage{path, bytes})
	c.plan.FileCount += files
	c.plan.Bytes += bytes
}

func (c collector) markSnapshotForDeletion(directory *directoryTree) {
	if _, ok := directory.findMetadata(); ok {
		c.plan.Snapshots = append(c.plan.Snapshots, directory.path)
	}
}
