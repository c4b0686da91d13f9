package snapshot

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"drey/internal/storage"
)

// maxTreeDepth exceeds the depth of any Flink layout, and stops a cycle of symbolic links.
const maxTreeDepth = 12

// directoryTree is the recursive listing of a directory.
type directoryTree struct {
	path string
	// Entry comes from the parent's listing. At the root only Name is set.
	storage.Entry
	files          []storage.Entry
	subdirectories []*directoryTree
	// err is the error of listing the directory.
	err error
}

// listTrees lists dirs recursively, one level at a time.
func (l *listingCache) listTrees(ctx context.Context, dirs ...string) ([]*directoryTree, error) {
	var roots []*directoryTree
	for _, dir := range dirs {
		roots = append(roots, &directoryTree{path: storage.Clean(dir), Name: storage.Base(dir)})
	}
	for level, depth := roots, 0; len(level) > 0; depth++ {
		paths := make([]string, len(level))
		for i, directory := range level {
			paths[i] = directory.path
		}
		if err := l.prefetchDirectories(ctx, paths); err != nil {
			return nil, err
		}
		var next []*directoryTree
		for _, directory := range level {
			if depth > maxTreeDepth {
				directory.err = fmt.Errorf("%s is nested more than %d directories deep; check for a cycle of symbolic links", directory.path, maxTreeDepth)
				continue
			}
			directory.addEntries(l.listDirectory(ctx, directory.path))
			next = append(next, directory.subdirectories...)
		}
		level = next
	}
	return roots, nil
}

func (t *directoryTree) addEntries(found listing) {
	t.err = found.err
	for _, entry := range found.entries {
		if entry.IsDir {
			t.subdirectories = append(t.subdirectories, &directoryTree{path: storage.Join(t.path, entry.Name), Entry: entry})
		} else {
			t.files = append(t.files, entry)
		}
	}
}

// allDirectories yields the directory and every directory below it.
func (t *directoryTree) allDirectories() iter.Seq[*directoryTree] {
	return func(yield func(*directoryTree) bool) { t.visitDirectories(yield) }
}

func (t *directoryTree) visitDirectories(yield func(*directoryTree) bool) bool {
	isStopped := func(child *directoryTree) bool { return !child.visitDirectories(yield) }
	return yield(t) && !slices.ContainsFunc(t.subdirectories, isStopped)
}

// getUsage counts the files in and below the directory, and their bytes.
func (t *directoryTree) getUsage() (files int, bytes int64) {
	for directory := range t.allDirectories() {
		files += len(directory.files)
		for _, file := range directory.files {
			bytes += file.Size
		}
	}
	return files, bytes
}

func (t *directoryTree) findMetadata() (metadataFile, bool) {
	entry, ok := findFile(t.files, MetadataName)
	return metadataFile{storage.Join(t.path, MetadataName), entry}, ok
}
