package storage

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func assertCached(t *testing.T, cache *Cache, key, version string, expected bool) {
	t.Helper()
	if _, isCached := cache.Get(key, version); isCached != expected {
		t.Errorf("Get(%q, %q) reports %t, expected %t", key, version, isCached, expected)
	}
}

func TestCacheHoldsOneVersionOfAKey(t *testing.T) {
	cache := NewCache(t.TempDir())
	cache.Put("key", "1", []byte("old"))
	cache.Put("key", "2", []byte("new"))
	if content, isCached := cache.Get("key", "2"); string(content) != "new" || !isCached {
		t.Errorf("Get = %q, %t, expected the new content", content, isCached)
	}
	assertCached(t, cache, "key", "1", false)
	assertCached(t, cache, "other", "2", false)
}

func TestCacheMisses(t *testing.T) {
	cache := NewCache(t.TempDir())
	cache.Put("unversioned", "", nil)
	assertCached(t, cache, "unversioned", "", false)
	cache.Put("large", "1", make([]byte, MaxCacheEntrySize+1))
	assertCached(t, cache, "large", "1", false)
	for _, size := range []int64{0, 35} {
		cache.Put("truncated", "1", []byte("content"))
		if err := os.Truncate(cache.getEntryPath("truncated"), size); err != nil {
			t.Fatal(err)
		}
		assertCached(t, cache, "truncated", "1", false)
	}
	for _, unusable := range []*Cache{nil, NewCache(cache.getEntryPath("truncated"))} {
		unusable.Put("key", "1", nil)
		assertCached(t, unusable, "key", "1", false)
	}
}

func TestCacheIsPrivate(t *testing.T) {
	cache := NewCache(filepath.Join(t.TempDir(), "cache"))
	cache.Put("key", "1", nil)
	entry := cache.getEntryPath("key")
	for path, expected := range map[string]fs.FileMode{cache.dir: 0o700, filepath.Dir(entry): 0o700, entry: 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != expected {
			t.Errorf("Stat(%s) = %v, %v, expected the mode %o", path, info, err, expected)
		}
	}
}

// findNeighborKeys returns count keys whose entries share a subdirectory.
func findNeighborKeys(cache *Cache, count int) (keys []string) {
	for i := 0; len(keys) < count; i++ {
		if key := fmt.Sprint(i); filepath.Dir(cache.getEntryPath(key)) == filepath.Dir(cache.getEntryPath("0")) {
			keys = append(keys, key)
		}
	}
	return keys
}

func putWithAge(t *testing.T, cache *Cache, key string, content []byte, age time.Duration) {
	t.Helper()
	cache.Put(key, "1", content)
	if err := os.Chtimes(cache.getEntryPath(key), time.Time{}, time.Now().Add(-age)); err != nil {
		t.Fatal(err)
	}
}

func TestCacheEvictsTheOldestEntriesBeyondItsSize(t *testing.T) {
	const capacity = maxCacheSubdirectory/MaxCacheEntrySize - 1 // Each entry has a header.
	cache := NewCache(t.TempDir())
	keys := findNeighborKeys(cache, capacity+2)
	for i, key := range keys {
		putWithAge(t, cache, key, bytes.Repeat([]byte("x"), MaxCacheEntrySize), time.Duration(len(keys)-i)*time.Minute)
	}
	for i, key := range keys {
		assertCached(t, cache, key, "1", i >= 2)
	}
}

func TestCacheEvictsAnExpiredEntry(t *testing.T) {
	cache := NewCache(t.TempDir())
	keys := findNeighborKeys(cache, 2)
	putWithAge(t, cache, keys[0], nil, maxCacheEntryAge+time.Hour)
	cache.Put(keys[1], "1", nil)
	assertCached(t, cache, keys[0], "1", false)
	assertCached(t, cache, keys[1], "1", true)
}
