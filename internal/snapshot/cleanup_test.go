package snapshot_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage"
)

func (m *memoryStore) putFiles(dir string, names ...string) {
	for _, name := range names {
		m.putFile(dir+"/"+name, make([]byte, 1))
	}
}

func TestCleanupOfTerminatedRuns(t *testing.T) {
	store := newMemoryStore()
	store.writeSnapshot("/a/run1/chk-1", 1, "own1", "/a/run1/shared/inherited", "/a/run1/shared/lent", "/a/run1/shared/stale")
	store.putFiles("/a/run1", "shared/op_1/db/live", "taskowned/log", "chk-2/half")
	store.writeSnapshot("/a/run2/chk-3", 3, "own3")
	panicOnError(store.MkdirAll(t.Context(), "/a/run2/taskowned"))
	store.writeSnapshot("/a/run3/chk-4", 4, "own4")
	store.writeSnapshot("/a/expired/savepoint-1", 5, "own5")
	// Both are referenced with a different scheme than the one that is cleaned up.
	kept := store.writeSnapshot("hdfs://nn/a/run3/chk-6", 6, "own6", "hdfs://nn/a/run1/shared/inherited")
	referencing := store.writeSnapshot("/b/run4/chk-1", 1, "s3a://bucket/a/run1/shared/lent")
	store.putFiles("/a", "outside")
	before := len(store.listFiles("/a"))

	plans := runCleanup(t, store,
		snapshot.JobStorage{Job: "a", KeptSnapshots: []string{kept + "/_metadata"}, InactiveDirs: []string{"/a/run1", "/a/run2", "/a/run3", "/a/expired", "/a/absent"}},
		snapshot.JobStorage{Job: "b", KeptSnapshots: []string{referencing}})
	assertEqual(t, store.listFiles("/a"), []string{
		"/a/outside", "/a/run1/shared/inherited", "/a/run1/shared/lent", "/a/run1/taskowned/log", "/a/run3/chk-6/_metadata", "/a/run3/chk-6/own6",
	})
	assertEqual(t, store.hasPath("/a/run2"), false)
	assertEqual(t, plans[0].Snapshots, []string{"/a/run1/chk-1", "/a/run2/chk-3", "/a/run3/chk-4", "/a/expired/savepoint-1"})
	assertEqual(t, plans[0].FileCount, before-6)

	last := runCleanup(t, store, snapshot.JobStorage{InactiveDirs: []string{"/a/run1"}})[0]
	assertEqual(t, last, snapshot.CleanupPlan{Garbage: []snapshot.Garbage{{Path: "/a/run1", Bytes: 3}}, FileCount: 3, Bytes: 3})
}

func TestCleanupKeepsFileMergingDirectories(t *testing.T) {
	store := newMemoryStore()
	store.putFile("/run/chk-1/_metadata", encodeVersion3(1, byte(17), 0, "/run/taskowned/job_1", "/run/shared/job_2", true, byte(16), 0, byte(0), byte(0), 0, 0))
	store.putFiles("/run/shared", "job_2/open", "job_3/closed")
	runCleanup(t, store, snapshot.JobStorage{KeptSnapshots: []string{"/run/chk-1"}, InactiveDirs: []string{"/run"}})
	assertEqual(t, store.listFiles("/run/shared"), []string{"/run/shared/job_2/open"})
}

func TestDanglingNameProtectsItsFile(t *testing.T) {
	store := newMemoryStore()
	store.writeSnapshot("/a/savepoint-1", 1, "reused", "unused")
	store.removePath(store.writeSnapshot("/b/run/chk-2", 2, "reused") + "/reused")
	plans := must(snapshot.PlanCleanup(t.Context(), store, []snapshot.JobStorage{{InactiveDirs: []string{"/a/savepoint-1"}}, {KeptSnapshots: []string{"/b/run/chk-2"}}}))
	assertErrorContains(t, plans[1].SkipReason, "/b/run/chk-2 cannot be restored")
	panicOnError(plans[0].Delete(t.Context(), store))
	assertEqual(t, store.listFiles("/a"), []string{"/a/savepoint-1/reused"})
}

func TestCleanupOfARunningJob(t *testing.T) {
	store := newMemoryStore()
	keptFiles := []string{"chk-9/pending", "dstl/log", "shared/job_1/open", "shared/op_1/db/live", "shared/used", "taskowned/wal"}
	store.putFiles("/run", append(keptFiles, "shared/orphan", "chk-1/failed")...)
	job := snapshot.JobStorage{RunningDir: "/run", KeptSnapshots: []string{"/run/chk-2"}}
	garbage := func() (paths []string) {
		for _, garbage := range runCleanup(t, store, job)[0].Garbage {
			paths = append(paths, garbage.Path)
		}
		return paths
	}
	assertEqual(t, garbage(), nil)

	store.advanceClock(time.Minute)
	store.writeSnapshot("/run/chk-3", 3, "/run/shared/used")
	store.advanceClock(24 * time.Hour)
	store.putFiles("/run", "shared/recent")
	store.writeSnapshot("/run/chk-4", 4)
	assertEqual(t, garbage(), nil)

	store.advanceClock(time.Minute)
	store.writeSnapshot("/run/chk-5", 5, "/run/shared/used")
	store.removePath("/run/chk-3")
	assertEqual(t, garbage(), []string{"/run/chk-1/failed", "/run/shared/orphan"})
}

func TestCleanupHandlesAReplacedCheckpoint(t *testing.T) {
	for _, call := range []string{"List /run/shared", "List /run/chk-1", "Open /run/chk-1/_metadata"} {
		store := newMemoryStore()
		store.putFiles("/run/shared", "orphan", "used")
		store.advanceClock(24 * time.Hour)
		store.writeSnapshot("/run/chk-1", 1, "/run/shared/used", "/run/shared/compacted")
		store.runBeforeFirstCall(call, func() {
			store.writeSnapshot("/run/chk-2", 2, "/run/shared/used", "/run/shared/new")
			store.removePath("/run/chk-1")
			store.removePath("/run/shared/compacted")
		})
		runCleanup(t, store, snapshot.JobStorage{RunningDir: "/run"})
		assertEqual(t, store.listFiles("/run/shared"), []string{"/run/shared/new", "/run/shared/used"})
	}
}

func TestCleanupOfAJobThatReplacesItsOldestCheckpointDuringEachRead(t *testing.T) {
	store := newMemoryStore()
	store.putFiles("/run/shared", "orphan", "used")
	store.advanceClock(24 * time.Hour)
	oldest := 1
	store.writeSnapshot("/run/chk-1", 1, "/run/shared/used")
	store.writeSnapshot("/run/chk-2", 2, "/run/shared/used")
	store.beforeCall = func(call string) error {
		if call == fmt.Sprintf("Open /run/chk-%d/_metadata", oldest) {
			store.writeSnapshot(fmt.Sprint("/run/chk-", oldest+2), int64(oldest+2), "/run/shared/used")
			store.removePath(fmt.Sprint("/run/chk-", oldest))
			oldest++
		}
		return nil
	}
	runCleanup(t, store, snapshot.JobStorage{RunningDir: "/run"})
	assertEqual(t, store.listFiles("/run/shared"), []string{"/run/shared/used"})
}

func TestCleanupToleratesAConcurrentDeletion(t *testing.T) {
	store := newMemoryStore()
	store.writeSnapshot("/run/chk-1", 1, "/run/shared/sst")
	store.runBeforeFirstCall("Open /run/chk-1/_metadata", func() { store.removePath("/run/chk-1") })
	runCleanup(t, store, snapshot.JobStorage{InactiveDirs: []string{"/run"}})
	assertEqual(t, store.hasPath("/run"), false)
}

func TestAnErrorSkipsAJobAndTheJobsItReferences(t *testing.T) {
	unknown := encodeKeyedHandle(byte(99))
	for name, damage := range map[string]func(*memoryStore){
		"kept is unknown":           func(m *memoryStore) { m.putFile("/a/run1/chk-2/_metadata", unknown) },
		"kept is truncated":         func(m *memoryStore) { m.putFile("/a/run1/chk-2/_metadata", unknown[:20]) },
		"kept is missing":           func(m *memoryStore) { m.removePath("/a/run1/chk-2") },
		"kept lacks a file":         func(m *memoryStore) { m.removePath("/a/run1/chk-2/own") },
		"a kept file is truncated":  func(m *memoryStore) { m.putFile("/a/run1/chk-2/own", nil) },
		"inactive is unknown":       func(m *memoryStore) { m.putFile("/a/run1/chk-0/_metadata", unknown) },
		"running is unknown":        func(m *memoryStore) { m.putFile("/a/run4/chk-3/_metadata", unknown) },
		"a directory is unreadable": func(m *memoryStore) { m.failCalls("List /a/run1/chk-2", fs.ErrPermission) },
		"the store is unreachable":  func(m *memoryStore) { m.failCalls("Open /a/run1/chk-2", storage.ErrUnreachable) },
	} {
		t.Run(name, func(t *testing.T) {
			store := newMemoryStore()
			store.writeSnapshot("/a/run1/chk-1", 1, "/b/run2/shared/lent")
			store.writeSnapshot("/a/run1/chk-2", 2, "own")
			store.writeSnapshot("/c/run3/chk-1", 1)
			damage(store)
			plans := must(snapshot.PlanCleanup(t.Context(), store, []snapshot.JobStorage{
				{Job: "b", InactiveDirs: []string{"/b/run2"}},
				{Job: "a", KeptSnapshots: []string{"/a/run1/chk-2"}, InactiveDirs: []string{"/a/run1"}, RunningDir: "/a/run4"},
				{Job: "c", InactiveDirs: []string{"/c/run3"}},
			}))
			for _, plan := range plans {
				assertEqual(t, []bool{plan.SkipReason != nil, len(plan.Garbage)+len(plan.Snapshots) == 0}, []bool{plan.Job != "c", plan.Job != "c"})
			}
		})
	}
}

func TestCleanupRejectsInvalidDirectories(t *testing.T) {
	for _, testCase := range []struct {
		job     snapshot.JobStorage
		message string
	}{
		{snapshot.JobStorage{InactiveDirs: []string{""}}, "not the absolute path"},
		{snapshot.JobStorage{InactiveDirs: []string{"s3://bucket"}}, "not the absolute path"},
		{snapshot.JobStorage{InactiveDirs: []string{"file:/job/run/"}, RunningDir: "/job/run"}, "overlap"},
		{snapshot.JobStorage{InactiveDirs: []string{"/job", "/job-2"}, RunningDir: "/job/run"}, "overlap"},
		{snapshot.JobStorage{RunningDir: "/job/run", MinAge: -1}, "negative"},
	} {
		_, err := snapshot.PlanCleanup(t.Context(), newMemoryStore(), []snapshot.JobStorage{testCase.job})
		assertErrorContains(t, err, testCase.message)
	}
}

func TestCleanupKeepsDirectoriesThatFlinkDidNotCreate(t *testing.T) {
	run, outside := t.TempDir(), t.TempDir()
	s := snapshottest.Snapshot{Operators: []snapshottest.Operator{{Files: []snapshot.File{{Path: "data"}}}}}
	for _, dir := range []string{outside, run + "/chk-7", run + "/chk-7.copy"} {
		writeSnapshot(t, dir, s)
	}
	panicOnError(os.Symlink(outside, filepath.Join(run, "link")))
	runCleanup(t, localStore, snapshot.JobStorage{InactiveDirs: []string{run}})
	assertEqual(t, must(fs.Glob(os.DirFS(run), "*/*")), []string{"chk-7.copy/_metadata", "chk-7.copy/data", "link/_metadata", "link/data"})
}

func TestInterruptedCleanupLeavesNoIncompleteSnapshot(t *testing.T) {
	store := newMemoryStore()
	store.writeSnapshot("/run/chk-1", 1, "own", "/run/shared/sst")
	job := snapshot.JobStorage{InactiveDirs: []string{"/run"}}
	plan := must(snapshot.PlanCleanup(t.Context(), store, []snapshot.JobStorage{job}))[0]
	store.failCalls("RemoveAll /run/chk-1/_metadata", fs.ErrPermission)
	assertEqual(t, errors.Is(plan.Delete(t.Context(), store), fs.ErrPermission), true)
	assertEqual(t, len(store.listFiles("/run")), 3)
}

// newLargeRun returns a terminated run with a kept checkpoint that uses every other one of many files.
func newLargeRun(files int) (*memoryStore, snapshot.JobStorage) {
	store := newMemoryStore()
	var used []string
	for i := range files / 2 {
		used = append(used, fmt.Sprintf("/run/shared/%08x-used", i))
		store.putFile(fmt.Sprintf("/run/shared/%08x-orphan", i), nil)
	}
	job := snapshot.JobStorage{KeptSnapshots: []string{store.writeSnapshot("/run/chk-1", 1, used...)}, InactiveDirs: []string{"/run"}}
	clear(store.calls)
	return store, job
}

func TestCleanupListsEachDirectoryOnce(t *testing.T) {
	store, job := newLargeRun(10_000)
	assertEqual(t, must(snapshot.PlanCleanup(t.Context(), store, []snapshot.JobStorage{job}))[0].FileCount, 5_000)
	assertEqual(t, slices.Max(slices.Collect(maps.Values(store.calls))), 1)
	assertEqual(t, len(store.calls), 4) // three listings, and the download of the metadata
}

func BenchmarkPlanCleanup(b *testing.B) {
	for _, files := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			store, job := newLargeRun(files)
			for b.Loop() {
				must(snapshot.PlanCleanup(b.Context(), store, []snapshot.JobStorage{job}))
			}
		})
	}
}
