package journal

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"drey/internal/lazyregexp"
	"drey/internal/storage"
)

var (
	directoryNamePattern = lazyregexp.New(`^\d{6}$`)
	recordNamePattern    = lazyregexp.New(`^(\d{8})\.json$`)
)

// ReadHead returns the newest record.
func (j Journal) ReadHead(ctx context.Context) (Record, error) {
	directories, err := j.listEntries(ctx, j.Dir)
	if err != nil {
		return Record{}, err
	}
	// A writer that was killed may have left the newest directory empty.
	for _, directory := range slices.Backward(directories) {
		if !directoryNamePattern().MatchString(directory.Name) {
			continue
		}
		head, err := j.readNewestRecord(ctx, directory)
		if err != nil {
			return Record{}, err
		}
		if head.Number > 0 {
			return j.resolveOrigin(ctx, head)
		}
	}
	return Record{}, nil
}

// readNewestRecord returns the zero Record if directory has none. A cache entry is a record's number, then its content.
func (j Journal) readNewestRecord(ctx context.Context, directory storage.Entry) (Record, error) {
	if cached, isCached := j.Cache.Get(j.Dir, directory.GetVersion()); isCached {
		number, length := binary.Varint(cached)
		return j.parseRecord(number, cached[length:])
	}
	entries, err := j.listEntries(ctx, storage.Join(j.Dir, directory.Name))
	for _, entry := range slices.Backward(entries) {
		match := recordNamePattern().FindStringSubmatch(entry.Name)
		if match == nil {
			continue
		}
		number, _ := strconv.ParseInt(match[1], 10, 64)
		content, err := j.readContent(ctx, number)
		if err != nil {
			return Record{}, err
		}
		record, err := j.parseRecord(number, content)
		// The rename of a temporary file would change only the directory's time, and not even that behind a clock that is set back.
		if hasTempFile := len(entries) != directory.ChildCount; err == nil && !hasTempFile {
			j.Cache.Put(j.Dir, directory.GetVersion(), append(binary.AppendVarint(nil, number), content...))
		}
		return record, err
	}
	return Record{}, err
}

// Refresh returns the newest record, cheaply if that is still the one given.
func (j Journal) Refresh(ctx context.Context, known Record) (Record, error) {
	if known.Number > 0 {
		if _, err := j.Store.Stat(ctx, j.getRecordPath(known.Number+1)); errors.Is(err, fs.ErrNotExist) {
			return known, nil
		}
	}
	return j.ReadHead(ctx)
}

func (j Journal) listEntries(ctx context.Context, dir string) ([]storage.Entry, error) {
	entries, err := j.Store.List(ctx, dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the journal: %w", err)
	}
	return entries, nil
}

func (j Journal) readRecord(ctx context.Context, number int64) (Record, error) {
	content, err := j.readContent(ctx, number)
	if err != nil {
		return Record{}, err
	}
	return j.parseRecord(number, content)
}

func (j Journal) readContent(ctx context.Context, number int64) ([]byte, error) {
	content, err := storage.ReadFile(ctx, j.Store, j.getRecordPath(number))
	if err != nil {
		return nil, fmt.Errorf("cannot read the journal: %w", err)
	}
	return content, nil
}

func (j Journal) parseRecord(number int64, content []byte) (Record, error) {
	var record Record
	err := json.Unmarshal(content, &record)
	if err == nil {
		err = record.Validate()
	}
	switch path := j.getRecordPath(number); {
	case record.Format > Format:
		return Record{}, fmt.Errorf("%s has journal format %d and this drey reads up to %d; use a newer drey", path, record.Format, Format)
	case err != nil:
		return Record{}, &DamageError{Path: path, Number: number, Problem: fmt.Sprintf("is damaged (%v)", err)}
	case record.Format < 1 || record.Number != number:
		return Record{}, &DamageError{Path: path, Number: number, Problem: fmt.Sprintf("is not record %d of a journal", number)}
	}
	j.rebaseRecord(&record)
	return record, nil
}
