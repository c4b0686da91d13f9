package observe

import (
	"bytes"
	"context"
	"io"
	"sync"

	"drey/internal/storage"
)

const maxCachedFileSize = 256 << 10

// cachingStore caches reports and snapshot metadata, which are written once and polled often. It downloads a small file only
// if the preceding List or Stat shows it to be new or changed.
type cachingStore struct {
	storage.Store
	// Both are keyed by path. listedEntries holds a storage.Entry until the path is opened, and cachedFiles a cachedFile.
	listedEntries, cachedFiles sync.Map
}

type cachedFile struct {
	storage.Entry
	content []byte
}

func (s *cachingStore) List(ctx context.Context, dir string) ([]storage.Entry, error) {
	entries, err := s.Store.List(ctx, dir)
	for _, entry := range entries {
		s.listedEntries.Store(storage.Join(dir, entry.Name), entry)
	}
	return entries, err
}

func (s *cachingStore) Stat(ctx context.Context, path string) (storage.Entry, error) {
	entry, err := s.Store.Stat(ctx, path)
	if err == nil {
		s.listedEntries.Store(path, entry)
	}
	return entry, err
}

func (s *cachingStore) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	listed, _ := s.listedEntries.LoadAndDelete(path)
	entry, ok := listed.(storage.Entry)
	if !ok || entry.Size > maxCachedFileSize {
		return s.Store.Open(ctx, path)
	}
	cached, _ := s.cachedFiles.Load(path)
	file, ok := cached.(cachedFile)
	if !ok || file.Size != entry.Size || !file.Modified.Equal(entry.Modified) {
		content, err := storage.ReadFile(ctx, s.Store, path)
		if err != nil {
			return nil, err
		}
		if file = (cachedFile{entry, content}); int64(len(content)) == entry.Size {
			s.cachedFiles.Store(path, file)
		}
	}
	return io.NopCloser(bytes.NewReader(file.content)), nil
}
