package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// lockedFile is a small file that is read and written only under its own lock, until Close.
type lockedFile struct{ *flock.Flock }

func lockFile(ctx context.Context, path string) (lockedFile, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return lockedFile{}, err
	}
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return lockedFile{}, fmt.Errorf("waiting for another drey process to release the lock %s: %w", path, err)
	}
	return lockedFile{lock}, nil
}

func (f lockedFile) readText() (string, error) {
	text, err := os.ReadFile(f.Path())
	return string(text), err
}

// writeText overwrites the file directly, since a renamed file would not be the one that other processes lock.
func (f lockedFile) writeText(text string) error { return os.WriteFile(f.Path(), []byte(text), 0o600) }
