package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"drey/internal/concurrent"
	"drey/internal/storage"
)

// Directory is the checkpoint directory of one Flink job, a savepoint, or a flat metadata file of Flink 1.3.
type Directory struct {
	// Path is the directory's path.
	Path string `json:"path"`
	// Size is the total size of its files in bytes.
	Size int64 `json:"size"`
	// Newest is the complete snapshot with the highest id, or null if there is none.
	Newest *Summary `json:"newest"`
	// Problem is the reason why the directory could not be listed.
	Problem string `json:"problem,omitempty"`
}

// Summary describes a snapshot that has a metadata file.
type Summary struct {
	// Path is the path to restore from.
	Path string `json:"path"`
	// ID is Flink's checkpoint id, or -1 if it is unknown.
	ID int64 `json:"id"`
	// Kind is checkpoint, savepoint, stop-savepoint, drained-savepoint or unknown.
	Kind Kind `json:"kind"`
	// Time is when the metadata file was written.
	Time time.Time `json:"time"`
	// Size is the total size of the metadata and the referenced files in bytes.
	Size int64 `json:"size"`
	// Problem is the reason why a restore may fail: unreadable metadata or missing files.
	Problem string `json:"problem,omitempty"`
}

// Scan finds the snapshots under root and groups them into lineages, newest first. It reports an unreadable directory or
// snapshot in its Problem field.
func Scan(ctx context.Context, store storage.Store, root string) ([]Lineage, error) {
	if _, err := store.Stat(ctx, root); err != nil {
		return nil, err
	}
	cache := &listingCache{store: store}
	trees, err := cache.listTrees(ctx, root)
	if err != nil {
		return nil, err
	}
	if trees[0].err != nil {
		return nil, trees[0].err
	}
	directories := findDirectories(trees[0])
	if err := concurrent.ForEach(ctx, maxConcurrentCalls, directories, func(s *scannedDirectory) error { return s.readNewest(ctx, cache) }); err != nil {
		return nil, err
	}
	return groupLineages(directories), nil
}

// scannedDirectory is a Directory with the evidence for its lineage.
type scannedDirectory struct {
	Directory
	// snapshots are its metadata files, newest first.
	snapshots []metadataFile
	// oldestTime is the earliest modification time of its entries.
	oldestTime time.Time
	lowestID   int64
	operators  []Operator
	// writerJobIDs are the Flink jobs that wrote its state. lineageKeys are directories and database ids that only
	// related runs share.
	writerJobIDs set[string]
	lineageKeys  []string
}

func findDirectories(directory *directoryTree) (directories []*scannedDirectory) {
	if directory.err != nil {
		return []*scannedDirectory{{Path: directory.path, Problem: directory.err.Error()}}
	}
	if file, ok := directory.findMetadata(); ok {
		_, size := directory.getUsage()
		return []*scannedDirectory{newSnapshotDirectory(file, size)}
	}
	for _, entry := range directory.files {
		if strings.HasPrefix(entry.Name, flatPrefix) || strings.HasPrefix(entry.Name, savepointPrefix) {
			directories = append(directories, newSnapshotDirectory(metadataFile{storage.Join(directory.path, entry.Name), entry}, entry.Size))
		}
	}
	var parts []*directoryTree
	isRun := isRunDirectory(directory)
	for _, child := range directory.subdirectories {
		if isRun && isRunSubdirectory(child.Name) {
			parts = append(parts, child)
		} else {
			directories = append(directories, findDirectories(child)...)
		}
	}
	if isRun {
		directories = append(directories, newRunDirectory(directory.path, parts))
	}
	return directories
}

// isRunDirectory does not require a job id as the name, because Flink can be configured to omit that level.
func isRunDirectory(directory *directoryTree) bool {
	return isJobID(directory.Name) || slices.ContainsFunc(directory.subdirectories, func(child *directoryTree) bool {
		return isRunSubdirectory(child.Name) && child.Name != sharedDir
	})
}

func newSnapshotDirectory(file metadataFile, size int64) *scannedDirectory {
	return &scannedDirectory{Path: GetRestorePath(file.path), Size: size, snapshots: []metadataFile{file}, oldestTime: file.Modified}
}

func newRunDirectory(dir string, parts []*directoryTree) *scannedDirectory {
	s := &scannedDirectory{Path: dir}
	for _, part := range parts {
		if file, ok := part.findMetadata(); ok {
			s.snapshots = append(s.snapshots, file)
		}
		for directory := range part.allDirectories() {
			if directory.err != nil {
				s.Problem = directory.err.Error()
			}
			s.addEntry(directory.Entry)
			for _, file := range directory.files {
				s.addEntry(file)
			}
		}
	}
	slices.SortFunc(s.snapshots, func(a, b metadataFile) int { return cmp.Compare(b.getDirectoryID(), a.getDirectoryID()) })
	return s
}

func (s *scannedDirectory) addEntry(entry storage.Entry) {
	s.Size += entry.Size
	if !entry.Modified.IsZero() && (s.oldestTime.IsZero() || entry.Modified.Before(s.oldestTime)) {
		s.oldestTime = entry.Modified
	}
}

// getDirectoryID returns the N of the chk-N directory that contains f, or -1.
func (f metadataFile) getDirectoryID() int64 {
	if id, ok := parseCheckpointID(storage.Base(storage.Dir(f.path))); ok {
		return id
	}
	return -1
}

// readNewest sets Newest, even if that snapshot is unreadable. The newest readable one supplies the evidence.
func (s *scannedDirectory) readNewest(ctx context.Context, cache *listingCache) error {
	s.lineageKeys = []string{getOwnerDirectory(s.Path)}
	for _, file := range s.snapshots {
		summary := &Summary{Path: GetRestorePath(file.path), ID: file.getDirectoryID(), Kind: UnknownKind, Time: file.Modified}
		s.Newest = cmp.Or(s.Newest, summary)
		m, err := file.readMetadata(ctx, cache.store)
		if err != nil {
			if summary.Problem = err.Error(); filterUnreachable(err) != nil {
				return err
			}
			continue
		}
		summary.ID, summary.Kind, summary.Size = m.ID, m.Kind, m.Size
		if problems, err := cache.verifyFiles(ctx, m); err != nil {
			summary.Problem = "its files could not be checked: " + err.Error()
		} else if len(problems) > 0 {
			summary.Problem = fmt.Sprintf("%d of its %d files are missing or truncated: %s", len(problems), m.FileCount, problems[0])
		}
		s.recordEvidence(m)
		break
	}
	return nil
}

func (s *scannedDirectory) recordEvidence(m *Metadata) {
	s.operators, s.writerJobIDs, s.lowestID = m.Operators, m.writerJobIDs, m.ID
	if oldest := s.snapshots[len(s.snapshots)-1].getDirectoryID(); oldest >= 0 {
		s.lowestID = oldest
	}
	s.lineageKeys = slices.AppendSeq(s.lineageKeys, maps.Keys(m.databaseIDs))
	for dir := range getParentDirectories(m.Files) {
		s.lineageKeys = append(s.lineageKeys, getOwnerDirectory(dir))
	}
}

// getOwnerDirectory returns the run or savepoint directory that contains dir, without scheme and authority.
func getOwnerDirectory(dir string) string {
	const maxOwnerDepth = 3 // shared/op_*/db
	_, _, name := storage.Split(dir)
	for part, depth := name, 0; depth < maxOwnerDepth; part, depth = path.Dir(part), depth+1 {
		if base := path.Base(part); isRunSubdirectory(base) {
			return path.Dir(part)
		} else if !isFlinkDirectory(base) || strings.HasPrefix(base, savepointPrefix) {
			break
		}
	}
	return name
}
