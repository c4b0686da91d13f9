package observe

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sync/errgroup"

	"drey/internal/journal"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// A snapshot's checksum is a file in its job's directory, so its path derives from the snapshot's path alone.

// ChecksumError reports that a snapshot's metadata has changed since drey recorded the snapshot.
type ChecksumError struct{ Snapshot, ChecksumFile string }

func (e *ChecksumError) Error() string {
	return fmt.Sprintf("%s does not match the checksum in %s; restore it from a backup, or delete that file if you changed it on purpose",
		storage.Join(e.Snapshot, snapshot.MetadataName), e.ChecksumFile)
}

func GetChecksumDirectory(directory journal.JobDirectory) string {
	return storage.Join(string(directory), "checksums")
}

// GetChecksumPath returns "" for a snapshot that is not in a job's directory.
func GetChecksumPath(snapshotPath string) string {
	directory, isInJobDirectory := FindJobDirectory(snapshotPath)
	if !isInJobDirectory {
		return ""
	}
	return storage.Join(GetChecksumDirectory(directory), storage.Base(storage.Dir(snapshotPath))+"."+storage.Base(snapshotPath))
}

// ReadCheckedMetadata is snapshot.Read that returns a *ChecksumError, with any metadata that it could parse, if the recorded
// checksum differs. It fetches both files concurrently.
func ReadCheckedMetadata(ctx context.Context, store storage.Store, path string) (*snapshot.Metadata, error) {
	snapshotPath := strings.TrimSuffix(project.ResolveSymlinks(path), "/"+snapshot.MetadataName)
	checksumPath := GetChecksumPath(snapshotPath)
	if checksumPath == "" {
		return snapshot.Read(ctx, store, path)
	}
	var expected []byte
	var group errgroup.Group
	group.Go(func() error {
		// Another tool's directory has no checksums, and may return a permission error instead of fs.ErrNotExist.
		if content, err := storage.ReadFile(ctx, store, checksumPath); err == nil {
			expected = content
		} else if errors.Is(err, storage.ErrUnreachable) {
			return err
		}
		return ctx.Err()
	})
	hashing := &hashingStore{Store: store}
	metadata, err := snapshot.Read(ctx, hashing, path)
	if checksumErr := group.Wait(); checksumErr != nil {
		return nil, checksumErr
	}
	if len(expected) > 0 && hashing.err != nil {
		return nil, hashing.err
	}
	if len(expected) > 0 && hashing.checksum != "" && string(expected) != hashing.checksum {
		return metadata, &ChecksumError{snapshotPath, checksumPath}
	}
	return metadata, err
}

// FindDamage returns the message of a snapshot's *ChecksumError, or "" if it has none.
func FindDamage(ctx context.Context, store storage.Store, path string) (string, error) {
	_, err := ReadCheckedMetadata(ctx, store, path)
	if mismatch, ok := errors.AsType[*ChecksumError](err); ok {
		return mismatch.Error(), nil
	}
	return "", err
}

// ComputeChecksum returns the content of the checksum file of the snapshot at path.
func ComputeChecksum(ctx context.Context, store storage.Store, path string) (string, error) {
	hashing := &hashingStore{Store: store}
	_, err := snapshot.Read(ctx, hashing, path)
	return hashing.checksum, errors.Join(err, hashing.err)
}

// hashingStore computes the checksum of the file that was last opened through it, even if that is not read to its end.
type hashingStore struct {
	storage.Store
	checksum string
	err      error
}

func (s *hashingStore) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	file, err := s.Store.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	reader := io.TeeReader(file, sum)
	return hashingFile{reader, func() error {
		_, s.err = io.Copy(io.Discard, reader)
		s.checksum = fmt.Sprintf("%x\n", sum.Sum(nil))
		return file.Close()
	}}, nil
}

type hashingFile struct {
	io.Reader
	onClose func() error
}

func (f hashingFile) Close() error { return f.onClose() }
