package snapshot

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"drey/internal/concurrent"
	"drey/internal/storage"
)

// maxConcurrentCalls overlaps the latency of a remote store without overloading it.
const maxConcurrentCalls = 16

// listingCache lists each directory once. An absent directory is listed as empty.
type listingCache struct {
	store  storage.Store
	byPath sync.Map // path to listing
}

type listing struct {
	entries []storage.Entry
	err     error
}

func (l *listingCache) listDirectory(ctx context.Context, dir string) listing {
	if cached, ok := l.byPath.Load(dir); ok {
		return cached.(listing)
	}
	entries, err := listIfPresent(ctx, l.store, dir)
	l.byPath.Store(dir, listing{entries, err})
	return listing{entries, err}
}

// prefetchDirectories lists dirs concurrently. It fails only if the store is unreachable; other errors are cached.
func (l *listingCache) prefetchDirectories(ctx context.Context, dirs []string) error {
	return concurrent.ForEach(ctx, maxConcurrentCalls, dirs, func(dir string) error { return filterUnreachable(l.listDirectory(ctx, dir).err) })
}

func filterUnreachable(err error) error {
	if errors.Is(err, storage.ErrUnreachable) {
		return err
	}
	return nil
}

// findListedMetadata returns the metadata file in dir, if dir has been listed and had one.
func (l *listingCache) findListedMetadata(dir string) (metadataFile, bool) {
	cached, _ := l.byPath.Load(dir)
	listed, _ := cached.(listing)
	entry, ok := findFile(listed.entries, MetadataName)
	return metadataFile{storage.Join(dir, MetadataName), entry}, ok
}

func findFile(entries []storage.Entry, name string) (storage.Entry, bool) {
	entry, ok := findEntry(entries, name)
	return entry, ok && !entry.IsDir
}

// findEntry searches a listing, which is sorted by name.
func findEntry(entries []storage.Entry, name string) (storage.Entry, bool) {
	i, ok := slices.BinarySearchFunc(entries, name, func(e storage.Entry, name string) int { return strings.Compare(e.Name, name) })
	if !ok {
		return storage.Entry{}, false
	}
	return entries[i], true
}
