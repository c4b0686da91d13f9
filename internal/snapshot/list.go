package snapshot

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"drey/internal/storage"
)

// maxListAttempts limits the retries on a directory that a running job keeps changing.
const maxListAttempts = 10

// Entry is a directory in which Flink began a snapshot.
type Entry struct {
	Path string `json:"path"`
	ID   int64  `json:"id"`
	// Complete is true if the directory has its metadata. Verify checks the data files.
	Complete bool `json:"complete"`
	// Time is when the metadata was written.
	Time time.Time `json:"time,omitzero"`
}

// ListCheckpoints lists the chk-N directories of one Flink job, highest N first. A job without a directory has none.
func ListCheckpoints(ctx context.Context, store storage.Store, jobDir string) ([]Entry, error) {
	// A running job may replace every checkpoint during one listing, so a result without a complete one must repeat.
	var previous []Entry
	for range maxListAttempts {
		entries, err := listCheckpointsOnce(ctx, store, jobDir)
		if err != nil || slices.ContainsFunc(entries, isComplete) || slices.Equal(entries, previous) {
			return entries, err
		}
		previous = entries
	}
	return nil, fmt.Errorf("the checkpoints in %s changed during each of %d listings; try again", jobDir, maxListAttempts)
}

func isComplete(entry Entry) bool { return entry.Complete }

// ListNewestCheckpoints is ListCheckpoints without the entries that are older than the newest complete one.
func ListNewestCheckpoints(ctx context.Context, store storage.Store, cache *storage.Cache, jobDir string) ([]Entry, error) {
	children, err := listIfPresent(ctx, store, jobDir)
	entries := selectCheckpoints(jobDir, children)
	if len(entries) == 0 {
		return nil, err
	}
	for i, entry := range entries {
		directory, _ := findEntry(children, storage.Base(entry.Path))
		if entries[i].Time, err = readCompletionTime(ctx, store, cache, jobDir, directory); !errors.Is(err, fs.ErrNotExist) {
			entries[i].Complete = err == nil
			return entries[:i+1], err
		}
	}
	return ListCheckpoints(ctx, store, jobDir) // Flink may have replaced every checkpoint since the listing.
}

// readCompletionTime returns when the metadata in directory, an entry of jobDir, was written.
func readCompletionTime(ctx context.Context, store storage.Store, cache *storage.Cache, jobDir string, directory storage.Entry) (time.Time, error) {
	if cached, isCached := cache.Get(jobDir, directory.GetVersion()); isCached {
		millis, _ := binary.Varint(cached)
		return time.UnixMilli(millis), nil
	}
	file, err := statMetadata(ctx, store, storage.Join(jobDir, directory.Name))
	// The time of a file that is still empty changes when it is closed.
	if err == nil && file.Size > 0 {
		cache.Put(jobDir, directory.GetVersion(), binary.AppendVarint(nil, file.Modified.UnixMilli()))
	}
	return file.Modified, err
}

// selectCheckpoints returns the checkpoints among the children of jobDir, highest id first, and none of them as complete.
func selectCheckpoints(jobDir string, children []storage.Entry) (entries []Entry) {
	for _, child := range children {
		if id, ok := parseCheckpointID(child.Name); ok && child.IsDir {
			entries = append(entries, Entry{Path: storage.Join(jobDir, child.Name), ID: id})
		}
	}
	slices.SortFunc(entries, compareIDsDescending)
	return entries
}

func listCheckpointsOnce(ctx context.Context, store storage.Store, jobDir string) ([]Entry, error) {
	children, err := listIfPresent(ctx, store, jobDir)
	if err != nil {
		return nil, err
	}
	entries := selectCheckpoints(jobDir, children)
	// Oldest first, because Flink completes a checkpoint before it deletes the one before.
	for i, entry := range slices.Backward(entries) {
		if file, err := statMetadata(ctx, store, entry.Path); err == nil {
			entries[i].Complete, entries[i].Time = true, file.Modified
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return entries, nil
}

// ListSavepoints lists the savepoint-* directories directly in dir, highest id first. The id is -1 if the metadata is
// missing or has no readable header. An absent directory has none.
func ListSavepoints(ctx context.Context, store storage.Store, dir string) ([]Entry, error) {
	children, err := listIfPresent(ctx, store, dir)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, child := range children {
		if !child.IsDir || !strings.HasPrefix(child.Name, savepointPrefix) {
			continue
		}
		entry, err := readSavepointEntry(ctx, store, storage.Join(dir, child.Name))
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	slices.SortStableFunc(entries, compareIDsDescending)
	return entries, nil
}

func readSavepointEntry(ctx context.Context, store storage.Store, path string) (Entry, error) {
	file, err := statMetadata(ctx, store, path)
	entry := Entry{Path: path, Complete: true, Time: file.Modified}
	if err == nil {
		entry.ID, err = file.readID(ctx, store)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Entry{Path: path, ID: -1}, nil
	}
	if isFormatError(err) {
		entry.ID, err = -1, nil
	}
	return entry, err
}

func compareIDsDescending(a, b Entry) int { return cmp.Compare(b.ID, a.ID) }

func listIfPresent(ctx context.Context, store storage.Store, dir string) ([]storage.Entry, error) {
	entries, err := store.List(ctx, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
