package snapshot

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"drey/internal/storage"
)

// MissingSize is the ActualSize of a file that does not exist.
const MissingSize = -1

// Problem is a referenced file that is missing or truncated.
type Problem struct {
	// Path is the file's path.
	Path string `json:"path"`
	// ExpectedSize is the minimum size that the snapshot requires, in bytes.
	ExpectedSize int64 `json:"wanted"`
	// ActualSize is the file's size in bytes, or -1 if it is missing.
	ActualSize int64 `json:"found"`
}

func (p Problem) String() string {
	if p.ActualSize == MissingSize {
		return p.Path + " is missing"
	}
	return fmt.Sprintf("%s has %d bytes and needs %d", p.Path, p.ActualSize, p.ExpectedSize)
}

// Verify returns the files of a snapshot that are missing or truncated. It lists each directory once. A failure of the
// store is an error, never a Problem.
func Verify(ctx context.Context, store storage.Store, m *Metadata) ([]Problem, error) {
	return NewVerifier(store)(ctx, m)
}

// VerifyFunc is Verify on one store.
type VerifyFunc func(context.Context, *Metadata) ([]Problem, error)

// NewVerifier returns a Verify that caches listings across calls. Use it only for snapshots that were complete before
// the first call.
func NewVerifier(store storage.Store) VerifyFunc {
	return (&listingCache{store: store}).verifyFiles
}

func (l *listingCache) verifyFiles(ctx context.Context, m *Metadata) ([]Problem, error) {
	// Cleaning a path costs more than finding its file, so it is done once per directory.
	dirs := map[string]string{}
	for _, file := range m.Files {
		if dir, _ := path.Split(file.Path); dirs[dir] == "" {
			dirs[dir] = storage.Clean(dir)
		}
	}
	if err := l.prefetchDirectories(ctx, slices.Collect(maps.Values(dirs))); err != nil {
		return nil, err
	}
	var problems []Problem
	for _, file := range m.Files {
		dir, name := path.Split(file.Path)
		listed := l.listDirectory(ctx, dirs[dir])
		if listed.err != nil {
			return nil, listed.err
		}
		if entry, ok := findFile(listed.entries, name); !ok {
			problems = append(problems, Problem{file.Path, file.Size, MissingSize})
		} else if entry.Size < file.Size {
			problems = append(problems, Problem{file.Path, file.Size, entry.Size})
		}
	}
	return problems, nil
}
