package query

import (
	"errors"
	"os"
	"testing"

	"drey/internal/cluster"
	"drey/internal/project/projecttest"
)

func TestVerifyRetriesWhenARunningJobReplacesItsCheckpoint(t *testing.T) {
	f := projecttest.New(t, "1")
	first := f.CreateRuns("a", "v1")[0]
	f.Provider = func(cluster.Type) (cluster.Provider, error) { return nil, errors.New("no cluster") }
	var second string
	found, err := VerifyJob(t.Context(), f.WithHook(func(method, path string) error {
		if method == "Open" && path == first+"/_metadata" {
			second = f.TakeCheckpoint("a").Path
		}
		return nil
	}), "a")
	if err != nil || !found.IsIntact || found.Path != second {
		t.Fatalf("actual %+v, %v", found, err)
	}

	f.RequireNoError(os.Remove(f.ListFiles(second)[0].Path))
	if found, err = VerifyJob(t.Context(), f.Project, "a"); err != nil || found.IsIntact || len(found.Problems) != 1 {
		t.Fatalf("actual %+v, %v", found, err)
	}
}
