package storage_test

import (
	"context"
	"io"
	"io/fs"
	"testing"
	"time"

	"drey/internal/storage"
)

// readOnlyStore denies writes, and has a clock that shows now.
type readOnlyStore struct {
	storage.Store
	now time.Time
}

func (readOnlyStore) Create(context.Context, string, io.Reader) error { return fs.ErrPermission }

func (s readOnlyStore) ReadClock(context.Context, string) (time.Time, error) { return s.now, nil }

func TestAReadOnlyUserGetsTheServersTime(t *testing.T) {
	expected := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	store := storage.NewMux(func(string, string) (storage.Store, error) { return readOnlyStore{now: expected}, nil })
	if actual, err := storage.ReadModificationTime(t.Context(), store, "hdfs:///state"); err != nil || !actual.Equal(expected) {
		t.Errorf("the time is %v, %v, expected %v", actual, err, expected)
	}
}
