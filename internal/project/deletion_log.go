package project

import (
	"slices"
	"strings"

	"drey/internal/journal"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// A command records its run and then reads gc's deletion intents; gc writes an intent and then reads the journals. So at
// least one of them detects the other and backs off. Files that a job has used continuously since that check need no further
// check.

const (
	ArtifactSubdirectoryPrefix = "shelf-"
	StateDeletionLogName       = "state"
)

// GetArtifactDeletionLog is separate from the state's log because its intents are small and may remain indefinitely.
func (p *Project) GetArtifactDeletionLog() journal.DeletionLog {
	return p.GetDeletionLog(p.Directory(), "artifacts")
}

func (p *Project) GetStateDeletionLog() journal.DeletionLog {
	return p.GetDeletionLog(p.Directory(), StateDeletionLogName)
}

func (p *Project) GetDeletionLog(projectDirectory, name string) journal.DeletionLog {
	return journal.DeletionLog{Store: p.Store, Dir: storage.Join(projectDirectory, "_gc", name), ProjectDirectory: projectDirectory}
}

// MarkedPaths is a set of paths that are marked for deletion. They are relative to the project directory, which several
// absolute paths may refer to.
type MarkedPaths map[string]bool

func NewMarkedPaths(intent journal.DeletionIntent) MarkedPaths {
	paths := MarkedPaths{}
	for _, path := range intent.Paths {
		paths[path] = true
	}
	return paths
}

// ContainsPath reports whether path or one of its parent directories is marked.
func (m MarkedPaths) ContainsPath(path string) bool {
	for more := true; more; _, path, more = strings.Cut(path, "/") {
		for end := len(path); end > 0; end = strings.LastIndexByte(path[:end], '/') {
			if m[path[:end]] {
				return true
			}
		}
	}
	return false
}

// OverlapsSnapshot reports whether any file of the snapshot at path is marked. metadata is nil if it is unreadable.
func (m MarkedPaths) OverlapsSnapshot(path string, metadata *snapshot.Metadata) bool {
	file := storage.Join(path, snapshot.MetadataName)
	isFileMarked := func(used snapshot.File) bool { return m.ContainsPath(used.Path) }
	hasMarkedFile := metadata != nil && slices.ContainsFunc(metadata.Files, isFileMarked)
	return hasMarkedFile || m.ContainsPath(file) || m.ContainsPath(ResolveSymlinks(file))
}

// A gc reads only its own project's journals. So a job that starts from another project's snapshot writes a reference to its
// journal into the directory of the snapshot's job, and then reads that project's deletion intents.

const ReferencePrefix = "_reference-"

// SnapshotReference records that a job of another project uses a snapshot.
type SnapshotReference struct {
	// Journal is the journal of the job that uses the snapshot. It has named From since record number Record.
	Journal string `json:"journal"`
	Record  int64  `json:"record"`
	From    string `json:"from"`
	// Snapshot is From, relative to the directory that holds the reference.
	Snapshot string `json:"snapshot"`
}
