package observe

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"drey/internal/project/projecttest"
	"drey/internal/storage"
	"drey/internal/storage/file"
)

func TestCachingStoreReturnsCurrentContentAndReadsOncePerChange(t *testing.T) {
	f := &projecttest.Fixture{T: t, TempDirectory: t.TempDir()}
	path := filepath.Join(f.TempDirectory, "report")
	rapid.Check(t, func(t *rapid.T) {
		openCount, changeCount := 0, 0
		store := &cachingStore{Store: projecttest.HookedStore{Store: file.New(f.TempDirectory), Hook: func(method, _ string) error {
			openCount += strings.Count(method, "Open")
			return nil
		}}}
		var content string
		change := func(t *rapid.T) {
			content, changeCount = rapid.StringMatching("[ab]{0,2}").Draw(t, "content"), changeCount+1
			f.RequireNoError(os.Chtimes(f.WriteFile(path, content), time.Time{}, time.Unix(int64(changeCount), 0)))
		}
		read := func(t *rapid.T, listErr error) {
			if actual, err := storage.ReadFile(t.Context(), store, path); string(actual) != content || err != nil || listErr != nil {
				t.Fatalf("read %q (%v, %v), expected %q", actual, err, listErr, content)
			}
		}
		change(t)
		uncachedReadCount := 0
		t.Repeat(map[string]func(*rapid.T){
			"change": change,
			"list":   func(t *rapid.T) { _, err := store.List(t.Context(), f.TempDirectory); read(t, err) },
			"stat":   func(t *rapid.T) { _, err := store.Stat(t.Context(), path); read(t, err) },
			"open":   func(t *rapid.T) { uncachedReadCount++; read(t, nil) },
		})
		if openCount > changeCount+uncachedReadCount {
			t.Fatalf("%d opens for %d versions and %d reads without a preceding List or Stat", openCount, changeCount, uncachedReadCount)
		}
	})
}
