package gc

import (
	"context"
	"slices"
	"strings"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/lazyregexp"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// abandonedAge is how long a file that may be in progress must stay unmodified before it is garbage.
const abandonedAge = 24 * time.Hour

var digestPattern = lazyregexp.New(`^[0-9a-f]{64}$`)

func isAbandoned(entry storage.Entry) bool {
	return !entry.Modified.IsZero() && time.Since(entry.Modified) > abandonedAge
}

// planProject finds the garbage that belongs to no single job.
func (g *collector) planProject(ctx context.Context) error {
	for _, find := range []func(context.Context) (GarbageSet, error){g.findUnusedArtifacts, g.findUnusedStaging, g.findAbandonedFlinkFiles} {
		found, err := find(ctx)
		if err != nil {
			return err
		}
		g.Project.addAll(found)
	}
	if err := g.checkNoLinks(g.Project.Garbage); err != nil {
		g.Project, g.artifacts = newGarbageSet(), nil
		g.Project.addNote("the project's shared files are kept: %v", err)
		return nil // The note reports it, and the jobs' own garbage is still collected.
	}
	g.sharedGarbage = slices.Clone(g.Project.Garbage)
	g.delegations = []delegation{g.findYARNGarbage(ctx), g.findAbandonedUploads(ctx)}
	for _, found := range g.delegations {
		g.Project.addAll(found.GarbageSet)
	}
	return nil
}

// listUsedDigests protects every copy of an artifact, since a runner may use a copy that its release no longer refers to.
func listUsedDigests(heads map[string]journal.Record) map[string]bool {
	used := map[string]bool{}
	for _, head := range heads {
		for _, release := range head.ListReleases() {
			for _, artifact := range release.Artifacts() {
				used[artifact.SHA256] = true
			}
		}
	}
	return used
}

func (g *collector) findUnusedArtifacts(ctx context.Context) (GarbageSet, error) {
	dirs, err := g.listArtifactDirectories(ctx, g.project.JobDirectory("any").Artifacts())
	if err != nil {
		return GarbageSet{}, err
	}
	used := listUsedDigests(g.heads)
	parts, err := concurrent.Map(ctx, project.MaxConcurrentCalls, dirs, func(dir string) (GarbageSet, error) {
		if !used[storage.Base(dir)] {
			// An empty directory has an upload in progress.
			if unused, err := g.measureDirectory(ctx, dir); err != nil || unused.Files > 0 {
				return unused, err
			}
		}
		return g.findAbandonedTempFiles(ctx, dir)
	})
	var all GarbageSet
	all.addAll(parts...)
	g.artifacts = slices.DeleteFunc(slices.Clone(all.Garbage), func(garbage snapshot.Garbage) bool { return storage.IsTempName(storage.Base(garbage.Path)) })
	return all, err
}

// listArtifactDirectories returns each artifact's directory, including those of repeated uploads.
func (g *collector) listArtifactDirectories(ctx context.Context, root string) ([]string, error) {
	directories, err := g.listDirectories(ctx, root)
	var dirs []string
	for _, directory := range directories {
		switch dir := storage.Join(root, directory.Name); {
		case digestPattern().MatchString(directory.Name):
			dirs = append(dirs, dir)
		case strings.HasPrefix(directory.Name, project.ArtifactSubdirectoryPrefix):
			nested, err := g.listArtifactDirectories(ctx, dir)
			if err != nil {
				return nil, err
			}
			dirs = append(dirs, nested...)
		}
	}
	return dirs, err
}

func (g *collector) findAbandonedFlinkFiles(ctx context.Context) (GarbageSet, error) {
	return g.findAbandonedTempFiles(ctx, storage.Join(g.project.Directory(), "_flink"))
}

// findAbandonedTempFiles is safe only for directories of content-addressed files. Elsewhere, as in a journal, a paused
// writer could interpret its missing temporary file as a successful write.
func (g *collector) findAbandonedTempFiles(ctx context.Context, dir string) (found GarbageSet, err error) {
	lister, hasTempFiles := g.project.Store.(storage.TempFileLister)
	if !hasTempFiles {
		return found, nil
	}
	tempFiles, err := project.IgnoreNotExist(lister.ListTempFiles(ctx, dir))
	for _, tempFile := range tempFiles {
		if isAbandoned(tempFile) {
			found.addFile(storage.Join(dir, tempFile.Name), tempFile.Size)
		}
	}
	return found, err
}

func (g *collector) listLiveClusterIDs() map[string]bool {
	liveIDs := map[string]bool{}
	for _, head := range g.heads {
		if head.Current.IsLive() {
			liveIDs[head.Current.Instance.ID] = true
		}
		if head.Next != nil {
			liveIDs[head.Next.Instance.ID] = true
		}
		if head.Standby != nil {
			liveIDs[head.Standby.Instance.ID] = true
		}
	}
	return liveIDs
}

// findUnusedStaging finds the staging directories of YARN applications that have terminated or were never submitted.
func (g *collector) findUnusedStaging(ctx context.Context) (GarbageSet, error) {
	liveIDs := g.listLiveClusterIDs()
	var queryErr error
	found, err := g.measureDirectories(ctx, storage.Join(g.project.Directory(), "_staging"), func(path string, directory storage.Entry) bool {
		if queryErr != nil || liveIDs[directory.Name] || !strings.HasPrefix(directory.Name, "application_") {
			return false
		}
		var clusterStatus cluster.Status
		clusterStatus, queryErr = g.project.GetClusterStatus(ctx, cluster.Instance{Type: cluster.YARN, Owned: true, ID: directory.Name, Dir: path})
		// An application that is about to be submitted is also unknown to YARN.
		isLongLost := clusterStatus.State == cluster.StateLost && isAbandoned(directory)
		return queryErr == nil && (clusterStatus.State == cluster.StateTerminated || isLongLost)
	})
	if queryErr != nil {
		found.addNote("staging directories are kept, because the query to YARN failed: %v", queryErr)
	}
	return found, err
}
