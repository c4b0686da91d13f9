// Package fetch downloads the files that a job file names by URL or by Maven coordinates, into the user's cache.
package fetch

import (
	"archive/zip"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/renameio/v2"

	"drey/internal/release"
	"drey/internal/storage"
)

// File is a downloaded file.
type File struct {
	release.Artifact
	// Path is in the cache.
	Path string `json:"-"`
}

// Fetcher fetches each source once in its lifetime, which is one command. It is safe for concurrent use.
type Fetcher struct {
	// Store reads the URLs whose scheme is not HTTP's.
	Store storage.Store
	// Report receives progress.
	Report func(line string)

	results sync.Map
	// mavenMutex keeps many jobs from starting a JVM each.
	mavenMutex sync.Mutex
}

// cacheEntry is the result of an earlier fetch.
type cacheEntry struct {
	// Version is the server's identifier of the content, and is empty if the content may have changed unnoticed.
	Version string `json:"version"`
	Files   []File `json:"files"`
}

// fetchOnce returns the result of refresh, which gets the entry that the cache holds for key, or an empty one.
func (f *Fetcher) fetchOnce(key string, refresh func(cache, cacheEntry) (cacheEntry, error)) ([]File, error) {
	result, _ := f.results.LoadOrStore(key, sync.OnceValues(func() ([]File, error) {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("cannot determine the cache directory for downloads: %w", err)
		}
		directory := cache(filepath.Join(userCache, "drey", "artifacts"))
		cached := directory.readEntry(key)
		entry, err := refresh(directory, cached)
		if err != nil || entry.Version == cached.Version && slices.Equal(entry.Files, cached.Files) {
			return entry.Files, err
		}
		return entry.Files, directory.writeEntry(key, entry)
	}))
	return result.(func() ([]File, error))()
}

// cache is a directory with SHA256/NAME for each file, and HASH.json for each source.
type cache string

// getEntryPath hashes key, since a URL may hold a password.
func (c cache) getEntryPath(key string) string {
	return filepath.Join(string(c), fmt.Sprintf("%x.json", sha256.Sum256([]byte(key))))
}

// readEntry returns an empty entry unless every file of the stored one is intact.
func (c cache) readEntry(key string) (entry cacheEntry) {
	content, _ := os.ReadFile(c.getEntryPath(key))
	if json.Unmarshal(content, &entry) != nil {
		return cacheEntry{}
	}
	for i, file := range entry.Files {
		entry.Files[i].Path = file.Artifact.Path(string(c))
		if actual, err := release.HashArtifact(entry.Files[i].Path); err != nil || actual.SHA256 != file.SHA256 {
			return cacheEntry{}
		}
	}
	return entry
}

func (c cache) writeEntry(key string, entry cacheEntry) error {
	content, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	return renameio.WriteFile(c.getEntryPath(key), content, 0o600)
}

// addFile stores content under name. It rejects a jar that is not a zip archive, such as a login page.
func (c cache) addFile(name string, content io.Reader) (File, error) {
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return File{}, err
	}
	temporary, err := os.CreateTemp(string(c), "download-")
	if err != nil {
		return File{}, err
	}
	defer os.Remove(temporary.Name())
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(temporary, hash), content)
	if err := cmp.Or(err, temporary.Close()); err != nil {
		return File{}, err
	}
	file := File{Path: filepath.Join(string(c), fmt.Sprintf("%x", hash.Sum(nil)), name)}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(file.Path), 0o700), os.Rename(temporary.Name(), file.Path)); err != nil {
		return File{}, err
	}
	if file.Artifact, err = release.HashArtifact(file.Path); err == nil && file.IsJar() {
		err = checkJar(file)
	}
	return file, err
}

func checkJar(file File) error {
	archive, err := zip.OpenReader(file.Path)
	if errors.Is(err, zip.ErrFormat) {
		return fmt.Errorf("%s is not a jar: its %d bytes are no zip archive; check the source and its credentials", file.Name, file.Size)
	} else if err != nil {
		return err
	}
	return archive.Close()
}
