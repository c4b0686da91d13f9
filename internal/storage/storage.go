// Package storage defines one interface to the file systems and object stores that hold state.
//
// A path is a plain string in the form that Clean returns. As in Flink, nothing in it is percent-encoded.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"
)

// Entry describes a file or a directory.
type Entry struct {
	Name     string
	Size     int64
	Modified time.Time
	IsDir    bool
	// ID is equal for all paths that lead to one directory. Stat sets it for directories, if the store provides one.
	ID string
	// IsGroupWritable is set by Stat for a directory on HDFS.
	IsGroupWritable bool
	// Inode and ChildCount are set only on HDFS, which never reuses an inode number. ChildCount includes temporary files.
	Inode      int64
	ChildCount int
}

// GetVersion returns a value that changes with a file's content, or when a directory gains or loses an entry. It is ""
// if the store cannot guarantee that.
func (e Entry) GetVersion() string {
	if e.Inode == 0 || e.IsDir && e.ChildCount == 0 {
		return ""
	}
	return fmt.Sprintf("%q %d %d %d %d", e.Name, e.Inode, e.Modified.UnixMilli(), e.Size, e.ChildCount)
}

// Store is safe for concurrent use. An error matches fs.ErrNotExist only if the store itself reported the path as
// absent, never if it denied access or was unreachable.
//
// What a store creates is accessible only to its owner, and to a group that may write to the state directory.
type Store interface {
	// List returns a directory's entries, sorted by name.
	List(ctx context.Context, dir string) ([]Entry, error)
	Stat(ctx context.Context, path string) (Entry, error)
	Open(ctx context.Context, path string) (io.ReadCloser, error)
	// Create writes a file durably and atomically, and creates its parent directories. Exactly one of several concurrent
	// writers succeeds; the others get fs.ErrExist and leave the file unchanged.
	Create(ctx context.Context, path string, content io.Reader) error
	MkdirAll(ctx context.Context, dir string) error
	// RemoveAll deletes a file or a tree. An absent path is not an error.
	RemoveAll(ctx context.Context, path string) error
}

// ReadFile returns the content of a small file.
func ReadFile(ctx context.Context, store Store, path string) ([]byte, error) {
	file, err := store.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// Secret marks content for Create that only its writer may read, even in a shared state directory.
type Secret struct{ io.Reader }

// Overwrite marks content for Create that atomically replaces an existing file.
type Overwrite struct{ io.Reader }

// Conditional is content for Create whose file appears only after Wait has returned nil. Otherwise Create returns the error of
// Wait, which may be called repeatedly. A store may upload Content before it waits.
type Conditional struct {
	Content io.Reader
	Wait    func() error
}

// Read serves a store that does not upload ahead.
func (c Conditional) Read(p []byte) (int, error) {
	if err := c.Wait(); err != nil {
		return 0, err
	}
	return c.Content.Read(p)
}

// ToConditional returns content itself if it is a Conditional, and otherwise one that waits for nothing.
func ToConditional(content io.Reader) Conditional {
	if conditional, ok := content.(Conditional); ok {
		return conditional
	}
	return Conditional{content, func() error { return nil }}
}

// IsSameDirectory reports whether two paths lead to one directory, as through a symbolic link or another scheme.
func IsSameDirectory(ctx context.Context, store Store, first, second string) (bool, error) {
	var ids [2]string
	for i, path := range []string{first, second} {
		entry, err := store.Stat(ctx, path)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		ids[i] = entry.ID
	}
	return ids[0] != "" && ids[0] == ids[1], nil
}
