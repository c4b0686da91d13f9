package snapshot_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
)

// assertRelocates checks that Relocate changes every absolute path of some metadata, and nothing else.
func assertRelocates(t *testing.T, metadata []byte) {
	const suffix = "-café-𝄞"
	dir := t.TempDir()
	panicOnError(os.WriteFile(filepath.Join(dir, snapshot.MetadataName), metadata, 0o600))
	before, readErr := snapshot.Read(t.Context(), localStore, dir)
	panicOnError(snapshot.Relocate(t.Context(), localStore, dir, func(path string) string { return path + suffix }))
	if readErr != nil || before.Version < 4 {
		return
	}
	after := must(snapshot.Read(t.Context(), localStore, dir))
	for _, file := range after.Files {
		original, hasSuffix := strings.CutSuffix(file.Path, suffix)
		if isRelative := strings.HasPrefix(file.Path, dir); hasSuffix == isRelative || !slices.Contains(before.Files, snapshot.File{Path: original, Size: file.Size}) {
			t.Errorf("the relocated metadata names %v", file)
		}
	}
	assertEqual(t, []any{after.ID, after.Kind, after.FileCount, len(after.Operators)}, []any{before.ID, before.Kind, before.FileCount, len(before.Operators)})
}

func TestRelocateChangesOnlyAbsolutePaths(t *testing.T) {
	files := []snapshot.File{{Path: "/old/shared/first", Size: 1}, {Path: "relative", Size: 2}, {Path: "hdfs://old/shared/second", Size: 3}}
	assertRelocates(t, snapshottest.Snapshot{ID: 7, Operators: []snapshottest.Operator{{UID: "count", Files: files, InlineHandles: 2}}}.Metadata())
	assertRelocates(t, []byte("not metadata"))
}

func TestRelocateFixtures(t *testing.T) {
	for _, dir := range listFixtures(t) {
		assertRelocates(t, must(os.ReadFile(filepath.Join(dir, snapshot.MetadataName))))
	}
}
