package gc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project/projecttest"
	"drey/internal/query"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

func collectGarbage(f *projecttest.Fixture, jobs ...string) Collection {
	f.Helper()
	collection, err := Collect(f.Context(), f.Project, jobs, true)
	f.RequireNoError(err)
	return collection
}

func assertSkipped(f *projecttest.Fixture, collection Collection, job, text string) {
	f.Helper()
	result := collection.Jobs[slices.IndexFunc(collection.Jobs, func(s JobGarbage) bool { return s.Job == job })]
	if !strings.Contains(result.SkipReason, text) || len(result.Garbage) > 0 {
		f.Fatalf("expected %s to be skipped with %q, but the result is %+v", job, text, result)
	}
}

func TestGCKeepsTheNewestSnapshotsAndTheRecordedReleases(t *testing.T) {
	f := projecttest.New(t, "2")
	checkpoints := f.CreateRuns("a", "v1", "v2", "v3", "v4", "v5")
	getReportsDirectory := func(i int) string {
		return f.JobDirectory("a").Reports() + "/" + storage.Base(storage.Dir(checkpoints[i]))
	}
	f.WriteFile(getReportsDirectory(0)+"/alerts/down", "sent")

	preview, err := Collect(t.Context(), f.Project, nil, false)
	f.RequireNoError(err)
	f.AssertIntact(checkpoints...)
	f.AssertDeleted(f.Directory() + "/_gc")

	done := collectGarbage(f)
	if preview.Deleted || !done.Deleted || done.Bytes != preview.Bytes || done.Files != 2*2+3+3 {
		t.Fatalf("the preview was %+v and the result %+v", preview, done)
	}
	f.AssertDeleted(storage.Dir(checkpoints[0]), storage.Dir(checkpoints[1]), getReportsDirectory(0), getReportsDirectory(1), f.GetJarPath(f.NewLocalRelease("v3").Release))
	f.AssertIntact(checkpoints[2:]...)
	f.AssertExists(getReportsDirectory(2), getReportsDirectory(4), f.GetJarPath(f.NewLocalRelease("v4").Release), f.GetJarPath(f.NewLocalRelease("v5").Release))
}

func TestGCKeepsYoungSnapshotsBeyondTheCount(t *testing.T) {
	f := projecttest.New(t, "{count: 1, age: 2h}")
	checkpoints := f.CreateRuns("a", "v1", "v1", "v1", "v1")
	f.SetAge(checkpoints[0]+"/_metadata", 3*time.Hour)
	f.SetAge(checkpoints[2]+"/_metadata", 3*time.Hour)
	collectGarbage(f)
	f.AssertDeleted(checkpoints[0])
	f.AssertIntact(checkpoints[1:]...)
}

func TestRetentionAppliesOnlyToAutomaticSavepoints(t *testing.T) {
	f := projecttest.New(t, "1")
	f.CreateRuns("a", "v1")
	manual, throughFlink := f.TakeSavepoint("a", "").Path, f.TakeSavepoint("a", "-flink").Path
	f.TerminateRun("a", true)
	stop := f.FindNewestSnapshot("a").Path
	f.CreateRuns("a", "v1")
	older, newer := f.TakeSavepoint("a", plan.ScheduledSuffix).Path, f.TakeSavepoint("a", plan.ScheduledSuffix).Path
	inProgress := f.WriteFile(f.JobDirectory("a").Savepoints()+"/2-x-scheduled/savepoint-x/part", "data")
	collectGarbage(f)
	f.AssertDeleted(storage.Dir(stop), storage.Dir(older))
	f.AssertIntact(manual, throughFlink, newer)
	f.AssertExists(inProgress)
}

func TestGCKeepsWhatARunMayStillStartFrom(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoints := f.CreateRuns("a", "v1", "v1", "v1", "v1", "v1", "v1")
	f.StartRun("b", "v1", checkpoints[0])
	f.VerifyStart("b")
	link := filepath.Join(f.TempDirectory, "latest")
	f.RequireNoError(os.Symlink(checkpoints[1], link))
	f.RequireNoError(f.StageRun(f.Project, "b", f.NewLocalRelease("v1"), link))
	f.StartRun("a", "v1", checkpoints[2])
	collectGarbage(f)
	f.AssertIntact(checkpoints[0], checkpoints[1], checkpoints[2], checkpoints[5])
	f.AssertDeleted(checkpoints[3], checkpoints[4])

	f.VerifyStart("a")
	collectGarbage(f)
	f.AssertDeleted(checkpoints[2])
}

func TestGCKeepsFilesUsedByUnselectedJobsAndUntrackedRuns(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoints := f.CreateRuns("a", "v1", "v2", "v3", "v4")
	f.StartRun("b", "v1", "")
	expired := f.VerifyStart("b", f.ListFiles(checkpoints[0])...)
	f.CreateRuns("b", "v1", "v1")
	untracked := f.WriteSnapshot(f.JobDirectory("a").CheckpointsOf("0123")+"/chk-9", 9, snapshot.Checkpoint, f.ListFiles(checkpoints[1])...)
	collectGarbage(f, "a")
	f.AssertDeleted(checkpoints[0], checkpoints[1])
	f.AssertIntact(expired, untracked)
	f.AssertExists(f.GetJarPath(f.NewLocalRelease("v2").Release))
}

func TestAJobRemovedFromTheFileKeepsItsSnapshotsUnlessSelected(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoints := f.CreateRuns("old", "v1", "v1", "v1", "v1", "v1")
	orphan := f.WriteFile(storage.Dir(checkpoints[0])+"/shared/orphan", "data")
	collectGarbage(f)
	f.AssertIntact(checkpoints...)
	f.AssertDeleted(orphan)
	collectGarbage(f, "old")
	f.AssertDeleted(checkpoints[0])
	f.AssertIntact(checkpoints[1:]...)
}

func TestGCSkipsAJobThatFailsASafetyCheck(t *testing.T) {
	testCases := map[string]func(f *projecttest.Fixture, checkpoints []string){
		"handle 99": func(f *projecttest.Fixture, checkpoints []string) {
			content, err := os.ReadFile(checkpoints[1] + "/_metadata")
			f.RequireNoError(err)
			// The code of the keyed handle comes before its checkpoint id.
			f.WriteFile(checkpoints[1]+"/_metadata", strings.Replace(string(content), "\x0b\x00\x00\x00\x00\x00\x00\x00\x01", "\x63\x00\x00\x00\x00\x00\x00\x00\x01", 1))
		},
		"cannot be restored": func(f *projecttest.Fixture, checkpoints []string) {
			f.RequireNoError(os.Remove(f.ListFiles(checkpoints[3])[0].Path))
		},
		"nothing as new": func(f *projecttest.Fixture, checkpoints []string) { f.RequireNoError(os.RemoveAll(checkpoints[3])) },
		"may be starting": func(f *projecttest.Fixture, _ []string) {
			f.RequireNoError(os.Mkdir(f.JobDirectory("a").CheckpointsOf("0123"), 0o700))
		},
		"does not follow symlinks": func(f *projecttest.Fixture, checkpoints []string) { replaceWithSymlink(f, storage.Dir(checkpoints[1])) },
	}
	for expectedReason, setUp := range testCases {
		t.Run(expectedReason, func(t *testing.T) {
			f := projecttest.New(t, "1")
			checkpoints, others := f.CreateRuns("a", "v1", "v1", "v1", "v1"), f.CreateRuns("b", "v1", "v1", "v1")
			setUp(f, checkpoints)
			assertSkipped(f, collectGarbage(f), "a", expectedReason)
			f.AssertIntact(checkpoints[0], checkpoints[2])
			f.AssertExists(checkpoints[1] + "/_metadata")
			f.AssertDeleted(others[0])
		})
	}
}

func TestALostJournalKeepsEverythingAndAnUnreadableOneStopsGC(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoints, others := f.CreateRuns("a", "v1", "v1", "v1"), f.CreateRuns("b", "v1", "v1", "v1")
	number := f.ReadHead("a").Number
	f.WriteFile(f.GetRecordPath(number), "{")
	record := f.WriteFile(f.GetRecordPath(number-1), "{")
	if _, err := Collect(t.Context(), f.Project, []string{"b"}, true); err == nil || !strings.Contains(err.Error(), record) {
		t.Fatalf("the error is %v, expected one that names %s", err, record)
	}
	f.AssertIntact(others...)
	f.RequireNoError(os.RemoveAll(f.JobDirectory("a").Journal()))
	collectGarbage(f)
	f.AssertIntact(checkpoints...)
}

// replaceWithSymlink moves dir, leaves a symlink to it, and returns its new path.
func replaceWithSymlink(f *projecttest.Fixture, dir string) string {
	outside := filepath.Join(f.TempDirectory, "outside")
	f.RequireNoError(errors.Join(os.Rename(dir, outside), os.Symlink(outside, dir)))
	return outside
}

func TestGCDeletesNothingThroughASymlink(t *testing.T) {
	testCases := map[string]func(f *projecttest.Fixture, oldest string) string{
		"a checkpoint":    func(_ *projecttest.Fixture, oldest string) string { return oldest },
		"shared":          func(_ *projecttest.Fixture, oldest string) string { return storage.Dir(oldest) + "/shared" },
		"a run":           func(_ *projecttest.Fixture, oldest string) string { return storage.Dir(oldest) },
		"all checkpoints": func(f *projecttest.Fixture, _ string) string { return f.JobDirectory("a").Checkpoints() },
		"reports":         func(f *projecttest.Fixture, _ string) string { return f.JobDirectory("a").Reports() },
		"the job":         func(f *projecttest.Fixture, _ string) string { return string(f.JobDirectory("a")) },
		"an artifact": func(f *projecttest.Fixture, _ string) string {
			return storage.Dir(f.GetJarPath(f.NewLocalRelease("v1").Release))
		},
		"all artifacts": func(f *projecttest.Fixture, _ string) string { return f.JobDirectory("a").Artifacts() },
	}
	for name, getPath := range testCases {
		t.Run(name, func(t *testing.T) {
			f := projecttest.New(t, "1")
			outside := replaceWithSymlink(f, getPath(f, f.CreateRuns("a", "v1", "v2", "v3")[0]))
			var before []string
			f.RequireNoError(filepath.WalkDir(outside, func(path string, _ os.DirEntry, err error) error {
				before = append(before, path)
				return err
			}))
			collectGarbage(f)
			f.AssertExists(before...)
		})
	}
}

func TestTheStateDirectoryMayBeASymlink(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoints := f.CreateRuns("a", "v1", "v2", "v3")
	replaceWithSymlink(f, f.File.State)
	collectGarbage(f)
	f.AssertDeleted(checkpoints[0])
}

// collectWithInterruption runs gc, and calls interrupt before the first call of expectedMethod on a path that contains text.
func collectWithInterruption(f *projecttest.Fixture, expectedMethod, text string, interrupt func()) {
	f.Helper()
	var once sync.Once
	_, err := Collect(f.Context(), f.WithHook(func(method, path string) error {
		if method == expectedMethod && strings.Contains(path, text) {
			once.Do(interrupt)
		}
		return nil
	}), nil, true)
	f.RequireNoError(err)
}

func TestGCYieldsToAnUpThatPrecedesItsDeletionIntent(t *testing.T) {
	for _, version := range []string{"v1", "v4"} {
		f := projecttest.New(t, "1")
		checkpoints := f.CreateRuns("a", "v1", "v2", "v3", "v4")
		from := map[string]string{"v4": checkpoints[0]}[version]
		collectWithInterruption(f, "Create", "_gc", func() { f.StartRun("b", version, from) })
		f.AssertExists(f.GetJarPath(f.NewLocalRelease(version).Release), f.JobDirectory("b").Journal(), checkpoints[2])
		f.AssertDeleted(checkpoints[1], f.GetJarPath(f.NewLocalRelease("v2").Release))
		if from != "" {
			f.AssertIntact(from)
		}
	}
}

func TestARunThatStartsDuringPlanningIsNotUntracked(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoints := f.CreateRuns("a", "v1", "v1", "v1")
	collectWithInterruption(f, "List", f.JobDirectory("a").Checkpoints(), func() {
		f.StartRun("a", "v1", "")
		f.RequireNoError(os.Mkdir(f.JobDirectory("a").CheckpointsOf(f.ReadHead("a").Current.FlinkJobID), 0o700))
	})
	f.AssertDeleted(checkpoints[0])
}

// fakeYARN takes each application's state from its id.
type fakeYARN struct{ cluster.Provider }

func (fakeYARN) GetStatus(_ context.Context, instance cluster.Instance) (cluster.Status, error) {
	return cluster.Status{State: cluster.State(strings.Split(instance.ID, "_")[1])}, nil
}

func TestGCDeletesUnusedStagingDirectoriesAndAbandonedUploads(t *testing.T) {
	f := projecttest.New(t, "1")
	f.CreateRuns("a", "v1")
	f.UpdateState("a", func(state *journal.State) { state.Current.Instance.ID = "application_lost_current" })
	writeStaging := func(id string, age time.Duration) string {
		return f.SetAge(storage.Dir(f.WriteFile(f.Directory()+"/_staging/application_"+id+"/config", "secret")), age)
	}
	writeTempFile := func(dir string, age time.Duration) string {
		return f.SetAge(f.WriteFile(dir+"/"+storage.NewTempName(), "half"), age)
	}
	const oldAge = 2 * abandonedAge
	used, unused := storage.Dir(f.GetJarPath(f.NewLocalRelease("v1").Release)), storage.Dir(f.GetJarPath(f.NewLocalRelease("v2").Release))
	kept := []string{
		writeStaging("up_1", oldAge), writeStaging("ending_1", oldAge), writeStaging("lost_1", time.Minute), writeStaging("lost_current", oldAge),
		writeTempFile(unused, time.Minute), writeTempFile(f.JobDirectory("a").Journal()+"/000000", oldAge), f.SetAge(f.WriteFile(f.Directory()+"/_flink/dist.jar", "Flink"), oldAge),
	}
	unusedStaging := []string{writeStaging("gone_1", time.Minute), writeStaging("lost_2", oldAge)}
	tempFiles := []string{writeTempFile(used, oldAge), writeTempFile(unused, oldAge), writeTempFile(f.Directory()+"/_flink", oldAge)}

	f.Provider = func(cluster.Type) (cluster.Provider, error) { return nil, errors.New("no YARN") }
	if notes := collectGarbage(f).Project.Notes; len(notes) != 1 {
		t.Fatalf("the notes are %q", notes)
	}
	f.AssertExists(unusedStaging...)
	f.Provider = func(cluster.Type) (cluster.Provider, error) { return fakeYARN{}, nil }
	collectGarbage(f)
	f.AssertExists(kept...)
	f.AssertDeleted(append(unusedStaging, tempFiles...)...)
}

// largeDirectoryStore lists entries as the content of dir.
type largeDirectoryStore struct {
	storage.Store
	dir     string
	entries []storage.Entry
}

func (s largeDirectoryStore) List(ctx context.Context, dir string) ([]storage.Entry, error) {
	entries, err := s.Store.List(ctx, dir)
	if dir == s.dir {
		return s.entries, nil
	}
	return entries, err
}

func TestGCAndVerifyListEachDirectoryOnce(t *testing.T) {
	var reads []int
	for _, files := range []int{10_000, 100_000} {
		f := projecttest.New(t, "1")
		checkpoints := f.CreateRuns("a", "v1", "v1", "v1")
		largeStore := largeDirectoryStore{dir: storage.Dir(checkpoints[0]) + "/shared"}
		var used []snapshot.File
		for i := range files {
			largeStore.entries = append(largeStore.entries, storage.Entry{Name: fmt.Sprintf("%06d", i), Size: 1})
			if i%2 == 0 {
				used = append(used, snapshot.File{Path: fmt.Sprintf("%s/%06d", largeStore.dir, i), Size: 1})
			}
		}
		f.WriteFile(checkpoints[2]+"/_metadata", string(projecttest.NewCheckpoint(1000, used).Metadata()))

		var mutex sync.Mutex
		calls := map[string]int{}
		p := f.WithHook(func(method, path string) error {
			mutex.Lock()
			defer mutex.Unlock()
			if calls[method]++; method == "List" && path == largeStore.dir {
				calls["List of the large directory"]++
			}
			return nil
		})
		largeStore.Store, p.Store = p.Store, &largeStore
		collection, err := Collect(t.Context(), p, nil, true)
		f.RequireNoError(err)
		found, err := query.Verify(t.Context(), p.Store, checkpoints[2])
		f.RequireNoError(err)
		if calls["List of the large directory"] != 2 || collection.Files != files/2+2 || !found.IsIntact {
			t.Fatalf("%d files: %d were deleted, with calls %v", files, collection.Files, calls)
		}
		reads = append(reads, calls["List"]+calls["Stat"]+calls["Open"])
	}
	if reads[0] != reads[1] {
		t.Fatalf("the call count grows with the file count: %v", reads)
	}
}
