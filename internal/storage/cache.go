package storage

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A Cache has 256 subdirectories, so it holds at most 128 MiB.
const (
	// MaxCacheEntrySize is the size of the largest content that a Cache stores.
	MaxCacheEntrySize    = 64 << 10
	maxCacheSubdirectory = 512 << 10
	maxCacheEntryAge     = 7 * 24 * time.Hour
	// diskBlockSize is the space that even an empty entry counts as.
	diskBlockSize = 4 << 10
)

// Cache keeps what was read from a remote store on the local disk, for later commands. A nil Cache holds nothing.
//
// It holds one version of each key. A failure to read or write it is a miss, and so is a damaged entry.
type Cache struct{ dir string }

// NewCache returns the Cache in the local directory dir, which it creates at first use.
func NewCache(dir string) *Cache { return &Cache{dir} }

// Get returns the content that Put stored for key and version. The empty version matches nothing.
func (c *Cache) Get(key, version string) (content []byte, isCached bool) {
	if c == nil || version == "" {
		return nil, false
	}
	entry, err := os.ReadFile(c.getEntryPath(key))
	if err != nil || len(entry) < sha256.Size {
		return nil, false
	}
	content = entry[sha256.Size:]
	return content, bytes.Equal(entry[:sha256.Size], hashCacheEntry(key, version, content))
}

// Put replaces the entry of key. version must have been read from the store before content.
func (c *Cache) Put(key, version string, content []byte) {
	if isStorable := version != "" && len(content) <= MaxCacheEntrySize; c == nil || !isStorable {
		return
	}
	path := c.getEntryPath(key)
	if os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.WriteFile(path, append(hashCacheEntry(key, version, content), content...), 0o600) // Get detects a partial entry.
		evictCacheEntries(filepath.Dir(path))
	}
}

func (c *Cache) getEntryPath(key string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(c.dir, fmt.Sprintf("%x/%x", sum[:1], sum[1:]))
}

func hashCacheEntry(key, version string, content []byte) []byte {
	sum := sha256.Sum256(append(fmt.Appendf(nil, "%q %q ", key, version), content...))
	return sum[:]
}

// evictCacheEntries deletes the oldest entries of one subdirectory, until the rest is within the limits.
func evictCacheEntries(dir string) {
	entries, _ := os.ReadDir(dir) // The next Put tries again.
	var files []fs.FileInfo
	for _, entry := range entries {
		if file, err := entry.Info(); err == nil {
			files = append(files, file)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var totalSize int64
	for _, file := range files {
		if totalSize += max(file.Size(), diskBlockSize); totalSize > maxCacheSubdirectory || time.Since(file.ModTime()) > maxCacheEntryAge {
			_ = os.Remove(filepath.Join(dir, file.Name())) // Another process may have removed it.
		}
	}
}
