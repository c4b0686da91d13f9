package release

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"

	"drey/internal/storage"
)

// Artifact is a file that is stored under the hash of its content.
type Artifact struct {
	// Name is the file's base name.
	Name string `json:"name"`
	// SHA256 is the hash of the file's content, in hexadecimal.
	SHA256 string `json:"sha256"`
	// Size is the file's size in bytes.
	Size int64 `json:"size"`
	// EntriesSHA256 is the hash of a jar's entries, which stays the same if a rebuild changes only timestamps.
	EntriesSHA256 string `json:"entriesSha256,omitempty"`
	// Coordinates is mvn:GROUP:ARTIFACT:VERSION if the file is a released version from a Maven repository.
	Coordinates string `json:"coordinates,omitempty"`
}

// Path returns where the artifact is stored.
func (a Artifact) Path(artifactsDir string) string {
	return storage.Join(artifactsDir, a.SHA256, a.Name)
}

// Open opens the stored copy. Read returns an error instead of io.EOF if the content does not match SHA256.
func (a Artifact) Open(ctx context.Context, store storage.Store, artifactsDir string) (io.ReadCloser, error) {
	path := a.Path(artifactsDir)
	file, err := store.Open(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("reading the stored copy of %s: %w", a.Name, err)
	}
	return a.newChecksumReader(file, fmt.Errorf("%s is damaged: its SHA-256 is not %s; delete it and run drey up", path, a.SHA256)), nil
}

func (a Artifact) readContent(ctx context.Context, store storage.Store, artifactsDir string) ([]byte, error) {
	file, err := a.Open(ctx, store, artifactsDir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// checksumReader returns mismatchErr instead of io.EOF if the content does not match expectedSHA256.
type checksumReader struct {
	io.Closer
	content        io.Reader
	sum            hash.Hash
	expectedSHA256 string
	mismatchErr    error
}

func (a Artifact) newChecksumReader(file io.ReadCloser, mismatchErr error) io.ReadCloser {
	sum := sha256.New()
	return checksumReader{file, io.TeeReader(io.LimitReader(file, a.Size+1), sum), sum, a.SHA256, mismatchErr}
}

func (r checksumReader) Read(buffer []byte) (int, error) {
	n, err := r.content.Read(buffer)
	if errors.Is(err, io.EOF) && hex.EncodeToString(r.sum.Sum(nil)) != r.expectedSHA256 {
		return n, r.mismatchErr
	}
	return n, err
}
