package gc

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/cluster/remote"
	"drey/internal/journal"
	"drey/internal/project/projecttest"
	"drey/internal/query"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

func TestGCSkipsADamagedRecord(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoints, others := f.CreateRuns("a", "v1", "v1", "v1", "v1"), f.CreateRuns("b", "v1", "v1", "v1", "v1")
	f.StartRun("a", "v2", others[0])
	f.WriteFile(f.GetRecordPath(f.ReadHead("a").Number), "{") // The record that opened the gate.
	collectGarbage(f)
	f.AssertDeleted(checkpoints[0], others[1])
	f.AssertIntact(checkpoints[3], others[0], others[3])
	f.AssertExists(f.GetJarPath(f.NewLocalRelease("v2").Release))

	f = projecttest.New(t, "1")
	checkpoints, others = f.CreateRuns("a", "v1", "v1", "v1"), f.CreateRuns("b", "v1", "v1", "v1")
	f.WriteFile(f.GetRecordPath(f.ReadHead("a").PreviousRetirement), "{")
	collectGarbage(f)
	f.AssertIntact(checkpoints...)
	f.AssertDeleted(others[0])
}

func TestGCKeepsTheFilesOfACheckpointWithinFlinksTimeout(t *testing.T) {
	for response, isKept := range map[string]bool{
		`{"timeout": 600000}`: false, `{"timeout": 14400000}`: true, `{"timeout": 9223372036854775807}`: true, `<html>`: true,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, response) }))
		t.Cleanup(server.Close)
		f := projecttest.New(t, "1")
		f.Transport = func(string) http.RoundTripper { return http.DefaultTransport }
		f.Provider = func(cluster.Type) (cluster.Provider, error) { return remote.Provider{Connect: f.Connect}, nil }
		checkpoint := f.CreateRuns("a", "v1")[0]
		f.UpdateState("a", func(state *journal.State) {
			state.Current.Instance = cluster.Instance{Type: cluster.Remote, URL: server.URL}
		})
		inProgress := f.SetAge(f.WriteFile(storage.Dir(checkpoint)+"/shared/in-progress", "data"), 3*time.Hour)
		collectGarbage(f)
		if projecttest.Exists(inProgress) != isKept {
			t.Errorf("with the response %s, a 3-hour-old file is kept: %t", response, !isKept)
		}
	}
}

func TestGCKeepsASnapshotInTheReportsOfALiveRun(t *testing.T) {
	f := projecttest.New(t, "1")
	source := f.CreateRuns("a", "v1", "v1", "v1")[0]
	f.StartRun("a", "v1", source)
	derived := f.WriteSnapshot(f.JobDirectory("a").ReportsOf(f.ReadHead("a").Current.FlinkJobID)+"/state", 1, snapshot.Savepoint, f.ListFiles(source)...)
	collectGarbage(f)
	f.AssertIntact(derived)
	f.VerifyStart("a")
	collectGarbage(f)
	f.AssertExists(derived + "/_metadata")
}

// uploadStore has unfinished uploads.
type uploadStore struct {
	storage.Store
	uploads []storage.Upload
}

func (s *uploadStore) ListUploads(context.Context, string) ([]storage.Upload, error) {
	return slices.Clone(s.uploads), nil
}

func (s *uploadStore) AbortUpload(_ context.Context, upload storage.Upload) error {
	s.uploads = slices.DeleteFunc(s.uploads, func(other storage.Upload) bool { return other == upload })
	return nil
}

func TestGCAbortsOnlyItsOwnAbandonedUploads(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoint := f.CreateRuns("a", "v1")[0]
	jar, longAgo := f.GetJarPath(f.NewLocalRelease("v1").Release), time.Now().Add(-2*abandonedAge)
	kept := []storage.Upload{{Path: jar, Started: time.Now()}, {Path: jar}, {Path: f.Directory() + "/output/2027/part-0", Started: longAgo}}
	store := &uploadStore{f.Store, append([]storage.Upload{{Path: jar, Started: longAgo}, {Path: checkpoint + "/file", Started: longAgo}}, kept...)}
	f.Store = store
	if collection := collectGarbage(f); collection.Files != 2 || !slices.Equal(store.uploads, kept) {
		t.Fatalf("%d files were deleted, and the uploads %v are left", collection.Files, store.uploads)
	}
	f.AssertExists(jar)
}

func TestGCOfAMovedStateFindsTheFilesOfItsCheckpoints(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoints := f.CreateRuns("a", "v1", "v1", "v1")
	shared := f.ListFiles(checkpoints[0])
	f.TakeCheckpoint("a", shared...)
	f.TerminateRun("a", false)
	oldState := f.File.State
	f.File.State += "-moved"
	f.RequireNoError(os.Rename(oldState, f.File.State))
	listed, _, err := query.ListSnapshots(t.Context(), f.Project, "a", 1)
	if err != nil || len(listed) != 1 || !listed[0].IsIntact {
		t.Fatalf("the snapshots are %+v, %v", listed, err)
	}
	collectGarbage(f)
	f.AssertDeleted(strings.Replace(checkpoints[1], oldState, f.File.State, 1))
	f.AssertExists(strings.Replace(shared[0].Path, oldState, f.File.State, 1))
}
