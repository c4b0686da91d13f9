package release

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"drey/internal/lazyregexp"
	"drey/internal/storage"
)

// A nested jar is unpacked in memory, so a larger or more deeply nested one is hashed as plain bytes.
const (
	maxNestedJarSize = 64 << 20
	maxNestingDepth  = 2
)

var (
	// Maven writes the build time into a comment in this file.
	mavenProperties = lazyregexp.New(`^META-INF/maven/.*/pom\.properties$`)
	commentLine     = lazyregexp.New(`(?m)^#.*\n`)
)

// IsJar reports whether the artifact is compared by its entries instead of its bytes.
func (a Artifact) IsJar() bool { return strings.HasSuffix(a.Name, ".jar") }

func (a Artifact) hasSameContent(other Artifact) bool {
	return a.SHA256 == other.SHA256 || a.EntriesSHA256 != "" && a.EntriesSHA256 == other.EntriesSHA256
}

// WithEntryDigests returns r with the EntriesSHA256 that digests holds under each jar's SHA256.
func (r Release) WithEntryDigests(digests map[string]string) Release {
	fill := func(artifacts ...Artifact) []Artifact {
		artifacts = slices.Clone(artifacts)
		for i, artifact := range artifacts {
			if digest, found := digests[artifact.SHA256]; found {
				artifacts[i].EntriesSHA256 = digest
			}
		}
		return artifacts
	}
	if r.Jar != nil {
		r.Jar = &fill(*r.Jar)[0]
	}
	r.Libs, r.Files = fill(r.Libs...), fill(r.Files...)
	return r
}

// HashStoredEntries computes the EntriesSHA256 of a jar that was stored without one.
func (a Artifact) HashStoredEntries(ctx context.Context, store storage.Store, artifactsDir string) (string, error) {
	return a.cacheEntryDigest(a.Path(artifactsDir), func() (string, error) {
		stored, err := a.Open(ctx, store, artifactsDir)
		if err != nil {
			return "", err
		}
		defer stored.Close()
		file, err := os.CreateTemp("", "drey-jar-")
		if err != nil {
			return "", err
		}
		defer file.Close()
		if err := os.Remove(file.Name()); err != nil {
			return "", err
		}
		if _, err := io.Copy(file, stored); err != nil {
			return "", err
		}
		return hashEntries(file, a.Size, 0), nil
	})
}

func (a Artifact) hashLocalEntries(before fileVersion) (string, error) {
	return a.cacheEntryDigest(before.path, func() (string, error) {
		return before.hashIfUnchanged(func(file *os.File) (string, error) { return hashEntries(file, before.size, 0), nil })
	})
}

func (a Artifact) cacheEntryDigest(path string, compute func() (string, error)) (string, error) {
	if a.Size < minCachedFileSize {
		return compute()
	}
	return cacheDigest("entries of "+path, a.SHA256, compute)
}

// hashEntries hashes the names and contents of a jar's entries, ignoring their times, order and compression. It
// returns "" unless the jar is a readable zip archive.
func hashEntries(jar io.ReaderAt, size int64, depth int) string {
	archive, err := zip.NewReader(jar, size)
	if err != nil {
		return ""
	}
	// The sort is stable because the order of entries with one name decides which is loaded.
	slices.SortStableFunc(archive.File, func(a, b *zip.File) int { return strings.Compare(a.Name, b.Name) })
	digests, goroutineCount := make([]string, len(archive.File)), runtime.GOMAXPROCS(0)
	var group errgroup.Group
	for goroutineIndex := range goroutineCount {
		group.Go(func() (err error) {
			buffer := make([]byte, 32<<10)
			for i := goroutineIndex; i < len(digests) && err == nil; i += goroutineCount {
				digests[i], err = hashEntry(archive.File[i], depth, buffer)
			}
			return err
		})
	}
	if group.Wait() != nil {
		return ""
	}
	sum := sha256.New()
	for i, entry := range archive.File {
		fmt.Fprintf(sum, "%q %s\n", entry.Name, digests[i])
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func hashEntry(entry *zip.File, depth int, buffer []byte) (string, error) {
	file, err := entry.Open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	var content io.Reader = file
	isNestedJar := strings.HasSuffix(entry.Name, ".jar") && depth < maxNestingDepth
	if (isNestedJar || mavenProperties().MatchString(entry.Name)) && entry.UncompressedSize64 <= maxNestedJarSize {
		data, err := io.ReadAll(file)
		if err != nil {
			return "", err
		}
		if !isNestedJar {
			data = commentLine().ReplaceAll(data, nil)
		} else if digest := hashEntries(bytes.NewReader(data), int64(len(data)), depth+1); digest != "" {
			return "jar " + digest, nil
		}
		content = bytes.NewReader(data)
	}
	sum := sha256.New()
	_, err = io.CopyBuffer(sum, content, buffer)
	return hex.EncodeToString(sum.Sum(nil)), err
}
