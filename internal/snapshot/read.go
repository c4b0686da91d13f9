package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"drey/internal/storage"
)

// Read parses the snapshot at a path: its directory, its _metadata, or a flat file of Flink 1.3. It opens no other file.
//
// The error matches fs.ErrNotExist when there is no metadata, and is a *FormatError when its content is invalid.
func Read(ctx context.Context, store storage.Store, path string) (*Metadata, error) {
	file, err := locateMetadata(ctx, store, path)
	if err != nil {
		return nil, err
	}
	return file.readMetadata(ctx, store)
}

// ReadID returns a snapshot's id, and reads no further than that.
func ReadID(ctx context.Context, store storage.Store, path string) (int64, error) {
	file, err := locateMetadata(ctx, store, path)
	if err != nil {
		return 0, err
	}
	return file.readID(ctx, store)
}

// metadataFile is a file that should hold metadata, whatever its name.
type metadataFile struct {
	path string
	storage.Entry
}

func locateMetadata(ctx context.Context, store storage.Store, path string) (metadataFile, error) {
	path = storage.Clean(path)
	entry, err := store.Stat(ctx, path)
	if err != nil || !entry.IsDir {
		return metadataFile{path, entry}, err
	}
	file, err := statMetadata(ctx, store, path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is not a complete snapshot, as it has no %s: %w", path, MetadataName, fs.ErrNotExist)
	}
	return file, err
}

func statMetadata(ctx context.Context, store storage.Store, dir string) (metadataFile, error) {
	path := storage.Join(dir, MetadataName)
	entry, err := store.Stat(ctx, path)
	return metadataFile{path, entry}, err
}

// GetRestorePath returns the path that Flink restores from, given a snapshot's directory or metadata file.
func GetRestorePath(path string) string {
	if storage.Base(path) == MetadataName {
		return storage.Dir(path)
	}
	return storage.Clean(path)
}

// readMetadata parses f. If no layout fits, it returns the error of the current one.
func (f metadataFile) readMetadata(ctx context.Context, store storage.Store) (*Metadata, error) {
	var formatErr error
	for _, layout := range []layout{currentLayout, flink111Layout, flink114Layout} {
		metadata := &Metadata{Path: GetRestorePath(f.path), Time: f.Modified, metadataPath: f.path}
		err := decodeFile(ctx, store, f.path, f.Size, func(d *decoder) { newParser(d, metadata, layout).readMetadata() })
		if err == nil {
			return metadata, nil
		}
		if !isFormatError(err) {
			return nil, err
		}
		if formatErr = cmp.Or(formatErr, err); metadata.Version != versionCoordinators {
			break
		}
	}
	return nil, formatErr
}

// readCachedMetadata is readMetadata that does not download a small file if cache has its version.
func (f metadataFile) readCachedMetadata(ctx context.Context, store storage.Store, cache *storage.Cache) (*Metadata, error) {
	version := f.GetVersion()
	if isCacheable := version != "" && f.Size <= storage.MaxCacheEntrySize; cache == nil || !isCacheable {
		return f.readMetadata(ctx, store)
	}
	if content, isCached := cache.Get(f.path, version); isCached {
		return f.readMetadata(ctx, downloadedFile{store, content})
	}
	content, err := storage.ReadFile(ctx, store, f.path)
	if err != nil {
		return nil, err
	}
	metadata, err := f.readMetadata(ctx, downloadedFile{store, content})
	if err == nil {
		cache.Put(f.path, version, content)
	}
	return metadata, err
}

// downloadedFile is a store whose Open returns content.
type downloadedFile struct {
	storage.Store
	content []byte
}

func (f downloadedFile) Open(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(f.content)), nil
}

func isFormatError(err error) bool {
	_, ok := errors.AsType[*FormatError](err)
	return ok
}

func (f metadataFile) readID(ctx context.Context, store storage.Store) (id int64, err error) {
	err = decodeFile(ctx, store, f.path, f.Size, func(d *decoder) { _, id = readHeader(d) })
	return id, err
}

// decodeFile calls parse with a decoder for the first size bytes of a file.
func decodeFile(ctx context.Context, store storage.Store, path string, size int64, parse func(*decoder)) error {
	reader, err := store.Open(ctx, path)
	if err != nil {
		return err
	}
	defer reader.Close()
	d := newDecoder(reader, path, size)
	parse(d)
	return d.err
}
