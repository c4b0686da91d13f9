package journal

import (
	"context"
	"time"

	"drey/internal/storage"
)

// ReadStorageTime returns a time that the storage's clock has reached. A process that may append a record gets it from the
// clock that dates files.
func (j Journal) ReadStorageTime(ctx context.Context) (time.Time, error) {
	return storage.ReadModificationTime(ctx, j.Store, j.Dir)
}

// ReadWriteTime returns when a record was written, by the storage's clock.
func (j Journal) ReadWriteTime(ctx context.Context, number int64) (time.Time, error) {
	entry, err := j.Store.Stat(ctx, j.getRecordPath(number))
	return entry.Modified, err
}
