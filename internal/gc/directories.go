package gc

import (
	"context"
	"fmt"
	"slices"

	"drey/internal/concurrent"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

func (g *collector) listEntries(ctx context.Context, dir string) ([]storage.Entry, error) {
	return project.IgnoreNotExist(g.project.Store.List(ctx, dir))
}

func (g *collector) listDirectories(ctx context.Context, dir string) ([]storage.Entry, error) {
	entries, err := g.listEntries(ctx, dir)
	return slices.DeleteFunc(entries, func(entry storage.Entry) bool { return !entry.IsDir }), err
}

// measureDirectory returns dir as garbage, with its size.
func (g *collector) measureDirectory(ctx context.Context, dir string) (GarbageSet, error) {
	// drey creates no deeper directories, and the limit stops at symlink cycles.
	const depth = 3
	files, bytes, err := g.getDiskUsage(ctx, dir, depth)
	return GarbageSet{Garbage: []snapshot.Garbage{{Path: dir, Bytes: bytes}}, Files: files, Bytes: bytes}, err
}

func (g *collector) getDiskUsage(ctx context.Context, dir string, depth int) (files int, bytes int64, err error) {
	entries, err := g.listEntries(ctx, dir)
	for _, entry := range entries {
		switch {
		case !entry.IsDir:
			files, bytes = files+1, bytes+entry.Size
		case depth > 1:
			innerFiles, innerBytes, err := g.getDiskUsage(ctx, storage.Join(dir, entry.Name), depth-1)
			if err != nil {
				return 0, 0, err
			}
			files, bytes = files+innerFiles, bytes+innerBytes
		}
	}
	return files, bytes, err
}

// measureDirectories returns the subdirectories of root for which isGarbage is true.
func (g *collector) measureDirectories(ctx context.Context, root string, isGarbage func(path string, directory storage.Entry) bool) (all GarbageSet, err error) {
	directories, err := g.listDirectories(ctx, root)
	if err != nil {
		return all, err
	}
	var dirs []string
	for _, directory := range directories {
		if dir := storage.Join(root, directory.Name); isGarbage(dir, directory) {
			dirs = append(dirs, dir)
		}
	}
	parts, err := concurrent.Map(ctx, project.MaxConcurrentCalls, dirs, func(dir string) (GarbageSet, error) { return g.measureDirectory(ctx, dir) })
	all.addAll(parts...)
	return all, err
}

// checkNoLinks fails if a deletion would traverse a symlink below the project's directory. Garbage that is itself a
// symlink is deleted without its target.
func (g *collector) checkNoLinks(garbage []snapshot.Garbage, snapshots ...string) error {
	dirs := slices.Clone(snapshots)
	for _, item := range garbage {
		dirs = append(dirs, storage.Dir(item.Path))
	}
	root := project.ResolveSymlinks(g.project.Directory())
	for _, dir := range slices.Compact(dirs) {
		if target := project.ResolveSymlinks(dir); target != dir && target != storage.Join(root, g.getRelativePath(dir)) {
			return fmt.Errorf("%s resolves through a symlink to %s, and gc does not follow symlinks", dir, target)
		}
	}
	return nil
}
