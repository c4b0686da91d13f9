package snapshot_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage"
	"drey/internal/storage/file"
)

var localStore = file.New(os.TempDir())

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func assertEqual[T any](t testing.TB, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-expected +actual):\n%s", diff)
	}
}

func writeSnapshot(t *testing.T, dir string, s snapshottest.Snapshot) string {
	panicOnError(snapshottest.Write(t.Context(), localStore, dir, s))
	return dir
}

func writeFile(t *testing.T, path string, size int, modified time.Time) {
	t.Helper()
	panicOnError(os.WriteFile(path, make([]byte, size), 0o600))
	panicOnError(os.Chtimes(path, modified, modified))
}

func findOperator(t *testing.T, m *snapshot.Metadata, uid string) snapshot.Operator {
	t.Helper()
	i := slices.IndexFunc(m.Operators, func(o snapshot.Operator) bool { return o.ID == snapshot.OperatorID(uid) })
	if i < 0 {
		t.Fatalf("no operator has the uid %q", uid)
	}
	return m.Operators[i]
}

// getDirectoryNames returns the names of each lineage's directories.
func getDirectoryNames(lineages []snapshot.Lineage) [][]string {
	names := make([][]string, len(lineages))
	for i, lineage := range lineages {
		for _, directory := range lineage.Directories {
			names[i] = append(names[i], filepath.Base(directory.Path))
		}
	}
	return names
}

// runCleanup plans and deletes, and fails if a job is skipped.
func runCleanup(t *testing.T, store storage.Store, jobs ...snapshot.JobStorage) []snapshot.CleanupPlan {
	t.Helper()
	plans := must(snapshot.PlanCleanup(t.Context(), store, jobs))
	for _, plan := range plans {
		if plan.SkipReason != nil {
			t.Fatal(plan.SkipReason)
		}
		panicOnError(plan.Delete(t.Context(), store))
	}
	return plans
}

func assertErrorContains(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, expected one with %q", err, text)
	}
}
