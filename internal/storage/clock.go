package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"strings"
	"syscall"
	"time"
)

// Clock is a Store whose server has its own clock.
type Clock interface {
	// ReadClock returns the Date header of a response about the existing directory dir.
	ReadClock(ctx context.Context, dir string) (time.Time, error)
}

// ReadClock returns the time of the server that holds dir, to the second and without a write. A proxy may substitute its own.
func ReadClock(ctx context.Context, store Store, dir string) (time.Time, error) {
	if clock, ok := store.(Clock); ok {
		return clock.ReadClock(ctx, dir)
	}
	return time.Now(), nil
}

// ReadModificationTime returns the time that a file written to dir gets now, from a temporary file. For a process that may
// not write to dir, and so cannot act on the result there, it returns ReadClock.
func ReadModificationTime(ctx context.Context, store Store, dir string) (time.Time, error) {
	path := Join(dir, "_clock-"+rand.Text())
	switch err := store.Create(ctx, path, strings.NewReader("")); {
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS):
		return ReadClock(ctx, store, dir)
	case err != nil:
		return time.Time{}, err
	}
	entry, err := store.Stat(ctx, path)
	_ = store.RemoveAll(ctx, path) // Every reader ignores a file that remains.
	return entry.Modified, err
}
