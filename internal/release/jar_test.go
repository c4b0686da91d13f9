package release_test

import (
	"archive/zip"
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"drey/internal/release"
)

func TestJarsDifferExactlyWhenTheirEntriesDo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "job.jar")
	entries := rapid.MapOfN(rapid.SampledFrom([]string{"A.class", "B.class", "nested.jar"}), rapid.SampledFrom([]string{"", "x", "#y\n"}), 1, 2)
	rapid.Check(t, func(t *rapid.T) {
		requireSuccess := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		build := func(contents map[string]string) release.Release {
			var jar bytes.Buffer
			archive := zip.NewWriter(&jar)
			for _, name := range rapid.Permutation(slices.Sorted(maps.Keys(contents))).Draw(t, "order") {
				entry, err := archive.CreateHeader(&zip.FileHeader{
					Name: name, Modified: time.Unix(rapid.Int64Range(1e9, 2e9).Draw(t, "time"), 0),
					Method: rapid.SampledFrom([]uint16{zip.Store, zip.Deflate}).Draw(t, "method"),
				})
				requireSuccess(err)
				_, err = entry.Write([]byte(contents[name]))
				requireSuccess(err)
			}
			requireSuccess(archive.Close())
			requireSuccess(os.WriteFile(path, jar.Bytes(), 0o600))
			artifact, err := release.HashArtifact(path)
			requireSuccess(err)
			return release.Release{Jar: &artifact}
		}
		first, second := entries.Draw(t, "first"), entries.Draw(t, "second")
		for _, other := range []map[string]string{first, second} {
			if changes := release.Changes(build(first), build(other)); (len(changes) == 0) != maps.Equal(first, other) {
				t.Fatalf("%q and %q give the changes %q", first, other, changes)
			}
		}
	})
}
