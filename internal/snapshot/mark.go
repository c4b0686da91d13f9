package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"drey/internal/storage"
)

// referencedNames holds what the kept snapshots of all jobs reference.
//
// It holds names, not paths. Flink gives each file a random name, whereas a file has many paths (another scheme or
// NameNode, a link, a mount), and Flink can record a reused file under the wrong directory (FLINK-39964).
type referencedNames struct {
	files       set[string]
	snapshots   set[string]
	mergingDirs set[string]
	// directories holds the ancestors of each kept snapshot and of its files.
	directories set[string]
}

// getSnapshotName returns the shortest suffix of a snapshot's path that is unique.
func getSnapshotName(dir string) string {
	name := storage.Base(dir)
	if _, ok := parseCheckpointID(name); ok {
		return storage.Base(storage.Dir(dir)) + "/" + name
	}
	return name
}

type marker struct {
	listingCache
	referencedNames
	// mutex guards referencedNames while jobs are marked concurrently.
	mutex sync.Mutex
}

func (m *marker) listDirectories(ctx context.Context, s *jobInventory) {
	trees, err := m.listTrees(ctx, s.getDirectories()...)
	if err != nil {
		s.skipCleanup(err)
		return
	}
	for _, root := range trees {
		for directory := range root.allDirectories() {
			s.skipCleanup(directory.err)
		}
	}
	s.inactiveTrees = trees[:len(s.InactiveDirs)]
	if s.RunningDir != "" {
		s.runningTree = trees[len(s.InactiveDirs)]
	}
}

// markJob continues after an error, because the readable snapshots may reference another job's files.
func (m *marker) markJob(ctx context.Context, s *jobInventory) {
	for _, kept := range s.KeptSnapshots {
		// markRunning covers the checkpoints in RunningDir, which Flink may have replaced by now.
		if _, below := storage.SplitRelative(s.RunningDir, kept); s.RunningDir == "" || !below {
			s.skipCleanup(m.markSnapshot(ctx, s, kept, m.readListedSnapshot, true))
		}
	}
	if s.RunningDir != "" {
		s.skipCleanup(m.markRunning(ctx, s))
	}
}

// checkInactive checks each snapshot that would be deleted. It must run after all jobs are marked.
func (m *marker) checkInactive(ctx context.Context, s *jobInventory) {
	for _, root := range s.inactiveTrees {
		for directory := range root.allDirectories() {
			if file, ok := directory.findMetadata(); ok && !m.snapshots.has(getSnapshotName(directory.path)) {
				s.skipCleanup(m.checkReadable(ctx, s, file))
			}
		}
	}
}

// markRunning starts with the checkpoints that were listed. A later one adds only files that are newer than the cutoff time.
func (m *marker) markRunning(ctx context.Context, s *jobInventory) (err error) {
	if listed := m.findListedCheckpoints(ctx, s.RunningDir); len(listed) > 0 && m.markRetained(ctx, s, listed, m.readListedSnapshot) == nil {
		return nil
	}
	for range maxListAttempts {
		var entries []Entry
		if entries, err = ListCheckpoints(ctx, m.store, s.RunningDir); err == nil {
			err = m.markRetained(ctx, s, slices.DeleteFunc(entries, func(e Entry) bool { return !e.Complete }), m.readSnapshot)
		}
		// A missing checkpoint may have been replaced, in which case the next attempt finds its successor.
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// findListedCheckpoints returns the checkpoints that were complete when dir was listed, highest id first.
func (m *marker) findListedCheckpoints(ctx context.Context, dir string) (complete []Entry) {
	for _, entry := range selectCheckpoints(dir, m.listDirectory(ctx, storage.Clean(dir)).entries) {
		if file, ok := m.findListedMetadata(entry.Path); ok {
			entry.Complete, entry.Time = true, file.Modified
			complete = append(complete, entry)
		}
	}
	return complete
}

func (m *marker) markRetained(ctx context.Context, s *jobInventory, retained []Entry, read snapshotReader) (err error) {
	s.retained = retained
	for i, entry := range retained {
		// Only the newest must exist and be restorable, because Flink may be deleting the others.
		if markErr := m.markSnapshot(ctx, s, storage.Join(entry.Path, MetadataName), read, i == 0); i == 0 || !errors.Is(markErr, fs.ErrNotExist) {
			err = cmp.Or(err, markErr)
		}
	}
	return err
}

type snapshotReader func(ctx context.Context, s *jobInventory, path string) (*Metadata, error)

func (m *marker) readSnapshot(ctx context.Context, _ *jobInventory, path string) (*Metadata, error) {
	return Read(ctx, m.store, path)
}

// readListedSnapshot takes the size and the version of the metadata from its directory's listing, if there is one.
func (m *marker) readListedSnapshot(ctx context.Context, s *jobInventory, path string) (*Metadata, error) {
	if file, ok := m.findListedMetadata(GetRestorePath(path)); ok {
		return file.readCachedMetadata(ctx, m.store, s.Cache)
	}
	return Read(ctx, m.store, path)
}

// markSnapshot records the names that the snapshot at kept references. If it is unreadable, its own path is recorded.
func (m *marker) markSnapshot(ctx context.Context, s *jobInventory, kept string, read snapshotReader, mustBeRestorable bool) error {
	metadata, err := read(ctx, s, kept)
	m.mutex.Lock()
	m.snapshots.add(getSnapshotName(GetRestorePath(kept)))
	directories := getDirectoryNames(kept, nil)
	if err == nil {
		directories = getDirectoryNames(kept, metadata.Files)
		maps.Copy(m.mergingDirs, metadata.mergingDirs)
		for _, file := range metadata.Files {
			m.files.add(path.Base(file.Path))
		}
	}
	maps.Copy(m.directories, directories)
	maps.Copy(s.referencedDirs, directories)
	m.mutex.Unlock()
	if err != nil || !mustBeRestorable {
		return err
	}
	return m.checkRestorable(ctx, metadata)
}

// checkRestorable calls Stat for a file that the cached listings lack, because it may be newer than they are.
func (m *marker) checkRestorable(ctx context.Context, kept *Metadata) error {
	problems, err := m.verifyFiles(ctx, kept)
	if err != nil {
		return err
	}
	for _, problem := range problems {
		entry, err := m.store.Stat(ctx, problem.Path)
		if err != nil {
			return fmt.Errorf("%s cannot be restored: %w", kept.Path, err)
		}
		if entry.Size < problem.ExpectedSize {
			return fmt.Errorf("%s cannot be restored: %s", kept.Path, Problem{problem.Path, problem.ExpectedSize, entry.Size})
		}
	}
	return nil
}

// checkReadable fails if drey cannot parse a snapshot that would be deleted.
func (m *marker) checkReadable(ctx context.Context, s *jobInventory, file metadataFile) error {
	metadata, err := file.readMetadata(ctx, m.store)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a run that claimed it has just deleted it
	}
	if err == nil {
		maps.Copy(s.referencedDirs, getDirectoryNames(metadata.Path, metadata.Files))
	}
	return err
}

// getDirectoryNames returns the name of each ancestor directory of snapshot and of files.
func getDirectoryNames(snapshot string, files []File) set[string] {
	dirs, names := getParentDirectories(files), set[string]{}
	dirs.add(snapshot)
	for dir := range dirs {
		for name := range strings.SplitSeq(dir, "/") {
			names.add(name)
		}
	}
	return names
}

func getParentDirectories(files []File) set[string] {
	dirs := set[string]{}
	for _, file := range files {
		dir, _ := path.Split(file.Path)
		dirs.add(dir)
	}
	return dirs
}
