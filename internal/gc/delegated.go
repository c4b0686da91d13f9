package gc

import (
	"context"
	"errors"
	"maps"
	"slices"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/storage"
)

// delegation is garbage that a cluster provider or the store must delete, and the function that does so.
type delegation struct {
	GarbageSet
	deleteAll func(context.Context) error
}

// findYARNGarbage returns Flink's jars, session claims and staging directories that no application needs.
func (g *collector) findYARNGarbage(ctx context.Context) (found delegation) {
	hasYARNSpec := slices.ContainsFunc(g.project.ListClusterSpecs(), func(spec cluster.Spec) bool { return spec.Type == cluster.YARN && spec.IsOwned() })
	hasYARNRelease := slices.ContainsFunc(slices.Collect(maps.Values(g.heads)), func(head journal.Record) bool {
		isCurrentOnYARN := head.Current != nil && head.Current.Instance.Type == cluster.YARN
		return isCurrentOnYARN || head.PreviousGoodRelease != nil && head.PreviousGoodRelease.Cluster.Type == cluster.YARN
	})
	if !hasYARNSpec && !hasYARNRelease {
		return found
	}
	provider, err := g.project.Provider(cluster.YARN)
	if collector := cluster.AsCollector(provider); err == nil && collector != nil {
		var garbage []cluster.Garbage
		garbage, err = collector.FindGarbage(ctx, g.listLiveClusterIDs())
		for _, item := range garbage {
			found.addFile(item.Path, item.Size)
		}
		found.deleteAll = func(ctx context.Context) error { return collector.DeleteGarbage(ctx, garbage) }
	}
	if err != nil {
		found.addNote("some files of YARN applications are kept: %v", err)
	}
	return found
}

// findAbandonedUploads covers only artifacts and snapshots, because a file sink resumes its uploads at any age.
func (g *collector) findAbandonedUploads(ctx context.Context) (found delegation) {
	lister, hasUploads := g.project.Store.(storage.UploadLister)
	if !hasUploads {
		return found
	}
	uploads, err := lister.ListUploads(ctx, g.project.Directory())
	if err != nil {
		found.addNote("unfinished uploads are kept; listing them requires s3:ListBucketMultipartUploads: %v", err)
	}
	uploads = slices.DeleteFunc(uploads, func(upload storage.Upload) bool {
		names, _ := storage.SplitRelative(g.project.Directory(), upload.Path)
		isOwn := len(names) > 2 && (names[0] == "_artifacts" || slices.Contains([]string{"checkpoints", "savepoints"}, names[1]))
		return !isOwn || !isAbandoned(storage.Entry{Modified: upload.Started})
	})
	for _, upload := range uploads {
		found.addFile(upload.Path+"?uploadId="+upload.ID, 0)
	}
	found.deleteAll = func(ctx context.Context) (err error) {
		for _, upload := range uploads {
			err = errors.Join(err, lister.AbortUpload(ctx, upload))
		}
		return err
	}
	return found
}

func (g *collector) deleteDelegated(ctx context.Context) (err error) {
	for _, found := range g.delegations {
		if len(found.Garbage) > 0 {
			err = errors.Join(err, found.deleteAll(ctx))
		}
	}
	return err
}
