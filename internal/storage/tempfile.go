package storage

import (
	"context"
	"crypto/rand"
	"strings"
)

const tempFilePrefix = ".drey-draft-"

// NewTempName returns a random name for a file that is still being written.
func NewTempName() string { return tempFilePrefix + rand.Text() }

// IsTempName reports whether name came from NewTempName. Store.List omits such files.
func IsTempName(name string) bool { return strings.HasPrefix(name, tempFilePrefix) }

// TempFileLister is a Store that writes temporary files, which remain if the writer is killed.
type TempFileLister interface {
	// ListTempFiles returns the entries that List omits.
	ListTempFiles(ctx context.Context, dir string) ([]Entry, error)
}
