package snapshot_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"drey/internal/flink"
	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage"
	"drey/test/tier"
)

const (
	rocksDB     = "state.backend.type=rocksdb"
	forSt       = "state.backend.type=forst"
	incremental = "state.backend.incremental=true"
	inline      = "state.storage.fs.memory-threshold=20kb"
	merging     = "execution.checkpointing.file-merging.enabled=true"
)

// The jobs that write checkpoints. Some file of each checkpoint has fileLike in its path.
var checkpointCases = []struct {
	name                string
	since               flink.Version
	settings            []string
	backend             snapshot.Backend
	fileLike            string
	inFlight, changelog bool
}{
	{name: "heap", settings: []string{inline, "execution.checkpointing.snapshot-compression=true"}, backend: snapshot.HeapBackend},
	{name: "rocksdb full", settings: []string{rocksDB}, backend: snapshot.RocksDBBackend, fileLike: "/chk-"},
	{name: "rocksdb incremental", settings: []string{rocksDB, incremental}, backend: snapshot.RocksDBBackend, fileLike: "/shared/"},
	{name: "unaligned", settings: []string{"execution.checkpointing.unaligned.enabled=true", "test.slow=true"}, backend: snapshot.HeapBackend, inFlight: true},
	{name: "changelog", settings: []string{"state.backend.changelog.enabled=true"}, backend: snapshot.NoBackend, fileLike: "/dstl/", changelog: true},
	{name: "file merging", since: "1.20", settings: []string{rocksDB, incremental, merging}, backend: snapshot.RocksDBBackend, fileLike: "/shared/job_"},
	{name: "forst", since: "2.0", settings: []string{forSt, incremental, "test.async=true"}, backend: snapshot.RocksDBBackend, fileLike: "/shared/op_"},
}

func TestRealFlink(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a JDK and Flink")
	}
	versions := []flink.Version{"2.4.0"} // It writes every kind of state.
	if tier.IsExtended() {
		versions = append(versions, "1.18.1", "1.20.6", flink.DefaultVersion)
	}
	for _, version := range versions {
		t.Run(string(version), func(t *testing.T) {
			root := t.TempDir()
			f := realFlink{version: version, root: root,
				// Flink 1.18 takes the threshold only from the cluster.
				driver: startDriver(t, version, "state.storage.fs.memory-threshold=0",
					"state.backend.changelog.storage=filesystem", "state.changelog.dstl.dfs.base-path=file:"+root+"/changelog",
					"dstl.dfs.base-path=file:"+root+"/changelog")}
			t.Run("checkpoints", f.testCheckpoints)
			t.Run("savepoints", f.testSavepoints)
			t.Run("descent and sweep", f.testLineageAndCleanup)
			if version.AtLeast("2.1") {
				t.Run("loads what tests write", f.testLoadSynthetic)
			}
		})
	}
}

type realFlink struct {
	*driver
	version flink.Version
	root    string
}

// startJob returns the checkpoint directory of a new job.
func (f realFlink) startJob(t *testing.T, dir string, settings ...string) string {
	t.Helper()
	dir = filepath.Join(f.root, dir)
	return filepath.Join(dir, f.sendCommand(t, "start", append([]string{
		"state.checkpoints.dir=file:" + dir, "state.checkpoint-storage=filesystem", "restart-strategy.type=none",
		"execution.checkpointing.interval=10000 h",
		"execution.checkpointing.externalized-checkpoint-retention=RETAIN_ON_CANCELLATION",
	}, settings...)...))
}

// inspectAndCompare reads a snapshot, and checks that it has no missing files and that Flink's own loader agrees.
func (f realFlink) inspectAndCompare(t *testing.T, path string) *snapshot.Metadata {
	t.Helper()
	m := must(snapshot.Inspect(t.Context(), localStore, path))
	if len(m.Problems) > 0 || m.Warning != "" {
		t.Errorf("%s: %v %s", path, m.Problems, m.Warning)
	}
	actual := []string{fmt.Sprint(m.ID)}
	for _, o := range m.Operators {
		actual = append(actual, fmt.Sprint(o.ID, " ", o.Parallelism, o.MaxParallelism, o.HasState, o.Size))
	}
	for _, file := range m.Files {
		actual = append(actual, fmt.Sprint(file.Path, " ", file.Size))
	}
	if diff := cmp.Diff(strings.Split(f.sendCommand(t, "load", m.Path), "\t"), actual); diff != "" {
		t.Errorf("%s (-Flink +drey):\n%s", path, diff)
	}
	return m.Metadata
}

func (f realFlink) testCheckpoints(t *testing.T) {
	for _, job := range checkpointCases {
		if !f.version.AtLeast(job.since) {
			continue
		}
		t.Run(job.name, func(t *testing.T) {
			dir := f.startJob(t, job.name, job.settings...)
			f.sendCommand(t, "checkpoint")
			path := f.sendCommand(t, "checkpoint")
			f.sendCommand(t, "cancel")
			m := f.inspectAndCompare(t, path)
			assertEqual(t, []any{m.Kind, m.Backend, m.InFlight, m.Changelog}, []any{snapshot.Checkpoint, job.backend, job.inFlight, job.changelog})
			assertEqual(t, must(snapshot.ListCheckpoints(t.Context(), localStore, dir))[0].Path, m.Path)
			if job.fileLike != "" && !slices.ContainsFunc(m.Files, func(file snapshot.File) bool { return strings.Contains(file.Path, job.fileLike) }) {
				t.Errorf("no file is like %s: %v", job.fileLike, m.Files)
			}
			counter := findOperator(t, m, "zähler")
			if !job.changelog {
				assertEqual(t, counter.KeyedStates, []string{"count"})
			}
			if f.version.AtLeast("2.0") {
				assertEqual(t, []string{counter.UID, counter.Name}, []string{"zähler", "count"})
			}
			assertEqual(t, len(findOperator(t, m, "numbers").Offsets), 0)
		})
	}
}

func (f realFlink) testSavepoints(t *testing.T) {
	dir := filepath.Join(f.root, "savepoints")
	var takenIDs, listedIDs []int64
	take := func(command string, format snapshot.Label, kind snapshot.Kind, backend snapshot.Backend) {
		m := f.inspectAndCompare(t, f.sendCommand(t, command, "file:"+dir, string(format)))
		assertEqual(t, []any{m.Kind, m.Format, m.Backend}, []any{kind, format, backend})
		takenIDs = append(takenIDs, m.ID)
	}
	f.startJob(t, "saved", rocksDB, incremental)
	take("savepoint", snapshot.Canonical, snapshot.Savepoint, snapshot.CanonicalBackend)
	take("stop", snapshot.Native, snapshot.StopSavepoint, snapshot.RocksDBBackend)
	f.startJob(t, "saved")
	take("savepoint", snapshot.Native, snapshot.Savepoint, snapshot.HeapBackend)
	take("drain", snapshot.Canonical, snapshot.DrainedSavepoint, snapshot.CanonicalBackend)

	slices.Sort(takenIDs)
	slices.Reverse(takenIDs)
	for _, entry := range must(snapshot.ListSavepoints(t.Context(), localStore, dir)) {
		listedIDs = append(listedIDs, entry.ID)
	}
	assertEqual(t, listedIDs, takenIDs)
}

// testLineageAndCleanup cleans up while a run that claimed an older run's files is active, then restores in Flink.
func (f realFlink) testLineageAndCleanup(t *testing.T) {
	resume := func(from, mode string) string {
		return f.startJob(t, "line", rocksDB, incremental, "execution.savepoint.path="+from, "execution.savepoint-restore-mode="+mode)
	}
	first := f.startJob(t, "line", rocksDB, incremental)
	claimed := f.sendCommand(t, "checkpoint")
	f.sendCommand(t, "cancel")
	second := resume(claimed, "CLAIM")
	orphans := []string{filepath.Join(first, "shared", "orphan-1"), filepath.Join(second, "shared", "orphan-2")}
	for _, orphan := range orphans {
		writeFile(t, orphan, 1, time.Now().Add(-2*snapshot.DefaultMinAge))
	}
	newest := f.inspectAndCompare(t, f.sendCommand(t, "checkpoint"))
	if !slices.ContainsFunc(newest.Files, func(file snapshot.File) bool { return strings.HasPrefix(file.Path, first) }) {
		t.Fatalf("the second run reuses no file of the first: %v", newest.Files)
	}
	runCleanup(t, localStore, snapshot.JobStorage{InactiveDirs: []string{first}, RunningDir: second})
	for _, orphan := range orphans {
		if _, err := os.Stat(orphan); err == nil {
			t.Errorf("%s was not deleted", orphan)
		}
	}
	f.sendCommand(t, "cancel")
	third := resume(storage.URI(newest.Path), "NO_CLAIM")
	newest = f.inspectAndCompare(t, f.sendCommand(t, "checkpoint"))
	f.sendCommand(t, "cancel")

	lineages := must(snapshot.Scan(t.Context(), localStore, filepath.Join(f.root, "line")))
	assertEqual(t, getDirectoryNames(lineages), [][]string{{filepath.Base(first), filepath.Base(second), filepath.Base(third)}})
	assertEqual(t, []any{lineages[0].Newest.Path, lineages[0].IsInferred}, []any{newest.Path, false})
}

func (f realFlink) testLoadSynthetic(t *testing.T) {
	operator := snapshottest.Operator{UID: "zähler-😀", Files: []snapshot.File{{Path: "data", Size: 3}}, InFlight: true}
	for i, s := range []snapshottest.Snapshot{
		{Kind: snapshot.Checkpoint},
		{Kind: snapshot.StopSavepoint, Backend: snapshot.CanonicalBackend},
		{Kind: snapshot.UnknownKind, Backend: snapshot.HeapBackend},
	} {
		s.Operators = []snapshottest.Operator{operator, {UID: "stateless", Stateless: true}}
		assertEqual(t, f.inspectAndCompare(t, writeSnapshot(t, filepath.Join(f.root, fmt.Sprint("synthetic-", i)), s)).Kind, s.Kind)
	}
}
