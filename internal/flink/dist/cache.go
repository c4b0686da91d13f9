package dist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"drey/internal/flink"
)

// FindOrInstall returns the distribution of a runtime from ResolveRuntime, which may have run on another machine: the
// one in Home if that has the version, else the one in the cache, which it installs through pip if it is missing.
func FindOrInstall(ctx context.Context, runtime flink.Runtime, progress func(string)) (Distribution, error) {
	if err := checkVersion(runtime.Version); err != nil {
		return Distribution{}, err
	}
	found, err := FindInstalled(runtime)
	if runtime.Home != "" && found.Home != runtime.Home {
		progress(fmt.Sprintf("%s does not contain Flink %s; using the copy in drey's cache", runtime.Home, runtime.Version))
	}
	if !errors.Is(err, ErrNotInstalled) {
		return found, err
	}
	return installAtomically(ctx, progress, func(tempDir string) (Distribution, error) {
		// Another process may have installed it while this one waited for the lock.
		if found, err := FindInstalled(runtime); err == nil {
			return found, nil
		}
		return installWithPip(ctx, runtime.Version, tempDir, progress)
	})
}

// ListInstalled lists the distributions in the cache, oldest release first.
func ListInstalled() ([]Distribution, error) {
	cache, err := getCacheDir()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(cache)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []Distribution
	for _, entry := range entries {
		if found, err := Open(filepath.Join(cache, entry.Name())); err == nil && string(found.Version) == entry.Name() {
			all = append(all, found)
		}
	}
	slices.SortFunc(all, func(a, b Distribution) int {
		return cmp.Or(a.Version.Compare(b.Version), cmp.Compare(len(a.Version), len(b.Version)), cmp.Compare(a.Version, b.Version))
	})
	return all, nil
}

func getCacheDir() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("cannot determine the cache directory for Flink: %w", err)
	}
	return filepath.Join(cache, "drey", "flink"), nil
}

// lockCache acquires the lock for writing to the cache.
func lockCache(ctx context.Context, progress func(string)) (*flock.Flock, error) {
	cache, err := getCacheDir()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(cache, ".lock"))
	if isLocked, _ := lock.TryLock(); !isLocked {
		progress("waiting for another install of Flink")
		if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
			return nil, fmt.Errorf("waiting for %s: %w", lock.Path(), err)
		}
	}
	return lock, nil
}

// installAtomically lets fetch build a distribution in a temporary directory and renames that into the cache. It never
// replaces an installed version, since clusters may be running from it.
func installAtomically(ctx context.Context, progress func(string), fetch func(tempDir string) (Distribution, error)) (Distribution, error) {
	lock, err := lockCache(ctx, progress)
	if err != nil {
		return Distribution{}, err
	}
	defer lock.Close()
	cache := filepath.Dir(lock.Path())

	// This also deletes the files of killed installs. Their pip may still be writing, so each install has its own directory.
	unfinished := filepath.Join(cache, ".unfinished")
	defer os.RemoveAll(unfinished)
	if err := os.MkdirAll(unfinished, 0o700); err != nil {
		return Distribution{}, err
	}
	tempDir, err := os.MkdirTemp(unfinished, "")
	if err != nil {
		return Distribution{}, err
	}
	fetched, err := fetch(tempDir)
	if err != nil {
		return Distribution{}, err
	}
	home := filepath.Join(cache, string(fetched.Version))
	if found, err := Open(home); err == nil {
		return found, nil
	}
	if err := os.RemoveAll(home); err != nil {
		return Distribution{}, err
	}
	if err := os.Rename(fetched.Home, home); err != nil {
		return Distribution{}, err
	}
	progress(fmt.Sprintf("installed Flink %s in %s", fetched.Version, home))
	return Open(home)
}
