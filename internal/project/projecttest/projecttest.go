// Package projecttest builds the stored state of a project for tests, without a cluster.
package projecttest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/project"
	"drey/internal/redact"
	"drey/internal/release"
	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/spec"
	"drey/internal/storage"
	"drey/internal/storage/file"
)

// Fixture is a project in a temporary directory, with jobs a and b. The test simulates their runs.
type Fixture struct {
	*testing.T
	*project.Project
	TempDirectory string
	// serial replaces Flink's random file names and ids.
	serial int
}

func New(t *testing.T, keep string) *Fixture {
	t.Helper()
	f := &Fixture{T: t, TempDirectory: project.ResolveSymlinks(t.TempDir())}
	f.WriteFile(filepath.Join(f.TempDirectory, "drey.yaml"), fmt.Sprintf("project: shop\nstate: state\ndefaults: {keep: %s}\njobs: {a: {jar: a.jar}, b: {jar: b.jar}}", keep))
	jobFile, err := spec.Load(filepath.Join(f.TempDirectory, "drey.yaml"), os.LookupEnv)
	f.RequireNoError(err)
	f.Project = &project.Project{File: jobFile, Store: HookedStore{Store: file.New(jobFile.State)}, Env: os.LookupEnv, Secrets: &redact.Set{}, Actor: "test"}
	f.Report = func(string, string, bool) {}
	f.ClientPool = &cluster.ClientPool{Transport: func(string) http.RoundTripper { return http.DefaultTransport }}
	f.Provider = func(cluster.Type) (cluster.Provider, error) { return nil, errors.New("no cluster") }
	return f
}

// HookedStore calls Hook before each operation, and writes without syncing.
type HookedStore struct {
	storage.Store
	Hook func(method, path string) error
}

// WithHook returns another command's Project on the same state, whose store calls hook.
func (f *Fixture) WithHook(hook func(method, path string) error) *project.Project {
	return &project.Project{File: f.File, Store: HookedStore{file.New(f.File.State), hook}, Env: f.Env, Secrets: &redact.Set{}, Actor: f.Actor, Provider: f.Provider, ClientPool: f.ClientPool, Report: f.Report}
}

func callWithHook[T any](s HookedStore, method, path string, call func() (T, error)) (result T, err error) {
	if s.Hook != nil {
		if err := s.Hook(method, path); err != nil {
			return result, err
		}
	}
	return call()
}

func (s HookedStore) List(ctx context.Context, dir string) ([]storage.Entry, error) {
	return callWithHook(s, "List", dir, func() ([]storage.Entry, error) { return s.Store.List(ctx, dir) })
}

func (s HookedStore) ListTempFiles(ctx context.Context, dir string) ([]storage.Entry, error) {
	return s.Store.(storage.TempFileLister).ListTempFiles(ctx, dir)
}

func (s HookedStore) Stat(ctx context.Context, path string) (storage.Entry, error) {
	return callWithHook(s, "Stat", path, func() (storage.Entry, error) { return s.Store.Stat(ctx, path) })
}

func (s HookedStore) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	return callWithHook(s, "Open", path, func() (io.ReadCloser, error) { return s.Store.Open(ctx, path) })
}

func (s HookedStore) RemoveAll(ctx context.Context, path string) error {
	_, err := callWithHook(s, "RemoveAll", path, func() (any, error) { return nil, s.Store.RemoveAll(ctx, path) })
	return err
}

func (s HookedStore) Create(_ context.Context, path string, content io.Reader) error {
	_, err := callWithHook(s, "Create", path, func() (any, error) {
		if Exists(path) {
			return nil, fs.ErrExist
		}
		data, err := io.ReadAll(content)
		if err != nil {
			return nil, err
		}
		// A fake runner may poll path, and must not read a partial file.
		tempPath := filepath.Join(filepath.Dir(path), storage.NewTempName())
		defer os.Remove(tempPath)
		return nil, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(tempPath, data, 0o600), os.Link(tempPath, path))
	})
	return err
}

func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (f *Fixture) RequireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *Fixture) WriteFile(path, content string) string {
	f.Helper()
	f.RequireNoError(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
	return path
}

func (f *Fixture) SetAge(path string, age time.Duration) string {
	f.Helper()
	f.RequireNoError(os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	return path
}

func (f *Fixture) ReadHead(job string) journal.Record {
	f.Helper()
	head, err := f.Journal(job).ReadHead(f.Context())
	f.RequireNoError(err)
	return head
}

// UpdateState records a change. change may modify the runs, which are newly read.
func (f *Fixture) UpdateState(job string, change func(*journal.State)) {
	f.Helper()
	state := f.ReadHead(job).State
	change(&state)
	f.RequireNoError(f.Journal(job).Append(f.Context(), f.ReadHead(job).NewSuccessor(state, "test", f.Actor, time.Now())))
}

// NewLocalRelease returns a release whose jar contains version.
func (f *Fixture) NewLocalRelease(version string) *release.LocalRelease {
	jar := release.Artifact{Name: "job.jar", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(version))), Size: int64(len(version))}
	return &release.LocalRelease{Release: release.Release{Jar: &jar}, Sources: map[string]string{jar.SHA256: f.WriteFile(filepath.Join(f.TempDirectory, version), version)}}
}

func (f *Fixture) GetJarPath(r release.Release) string {
	return r.Jar.Path(storage.Join(f.JobDirectory("a").Artifacts(), r.ArtifactSubdirectory))
}

func (f *Fixture) newStateFile(dir string) snapshot.File {
	f.serial++
	return snapshot.File{Path: storage.Join(dir, fmt.Sprintf("file-%d", f.serial)), Size: 10}
}

func NewCheckpoint(id int64, files []snapshot.File) snapshottest.Snapshot {
	return snapshottest.Snapshot{ID: id, Operators: []snapshottest.Operator{{UID: "count", Files: files}}}
}

func (f *Fixture) WriteSnapshot(dir string, id int64, kind snapshot.Kind, files ...snapshot.File) string {
	f.Helper()
	written := NewCheckpoint(id, files)
	written.Kind = kind
	f.RequireNoError(snapshottest.Write(f.Context(), f.Store, dir, written))
	return dir
}

func (f *Fixture) ListFiles(path string) []snapshot.File {
	f.Helper()
	metadata, err := snapshot.Read(f.Context(), f.Store, path)
	f.RequireNoError(err)
	return metadata.Files
}

// TakeCheckpoint completes a checkpoint of a job's current run with one new file and those given, and drops the one before.
func (f *Fixture) TakeCheckpoint(job string, reused ...snapshot.File) *journal.Snapshot {
	f.Helper()
	dir := f.JobDirectory(job).CheckpointsOf(f.ReadHead(job).Current.FlinkJobID)
	before, err := snapshot.ListCheckpoints(f.Context(), f.Store, dir)
	f.RequireNoError(err)
	files := append(slices.Clone(reused), f.newStateFile(dir+"/shared"))
	id := int64(f.serial)
	path := f.WriteSnapshot(fmt.Sprintf("%s/chk-%d", dir, id), id, snapshot.Checkpoint, files...)
	for _, old := range before {
		f.RequireNoError(os.RemoveAll(old.Path))
	}
	return &journal.Snapshot{Path: path, ID: id}
}

// TakeSavepoint takes a savepoint of a job's current run, into a directory whose name ends in suffix.
func (f *Fixture) TakeSavepoint(job, suffix string) *journal.Snapshot {
	f.Helper()
	f.serial++
	id := int64(f.serial)
	path := fmt.Sprintf("%s/%d-%d%s/savepoint-%[3]d", f.JobDirectory(job).Savepoints(), f.ReadHead(job).Current.Number, id, suffix)
	return &journal.Snapshot{Path: f.WriteSnapshot(path, id, snapshot.Savepoint, f.newStateFile(path)), ID: id}
}

// FindNewestSnapshot returns the state that a job would resume from.
func (f *Fixture) FindNewestSnapshot(job string) *journal.Snapshot {
	f.Helper()
	run := f.ReadHead(job).Current
	if run == nil {
		return nil
	}
	checkpoints, err := snapshot.ListCheckpoints(f.Context(), f.Store, f.JobDirectory(job).CheckpointsOf(run.FlinkJobID))
	f.RequireNoError(err)
	switch {
	case len(checkpoints) > 0:
		return &journal.Snapshot{Path: checkpoints[0].Path, ID: checkpoints[0].ID}
	case run.LastKnownSnapshot != nil:
		return run.LastKnownSnapshot
	}
	return run.Restored
}

// TerminateRun terminates a job's live run, with a stop savepoint or as a crash does.
func (f *Fixture) TerminateRun(job string, withSavepoint bool) {
	f.Helper()
	if !f.ReadHead(job).Current.IsLive() {
		return
	}
	f.UpdateState(job, func(state *journal.State) {
		run := state.Current
		run.Phase, run.Termination = journal.PhaseEnded, &journal.Termination{Outcome: journal.OutcomeLost}
		if withSavepoint {
			run.LastKnownSnapshot = f.TakeSavepoint(job, "")
			run.StopDirs = []string{storage.Dir(run.LastKnownSnapshot.Path)}
			checkpointPaths, _ := filepath.Glob(f.JobDirectory(job).CheckpointsOf(run.FlinkJobID) + "/chk-*")
			for _, path := range checkpointPaths {
				f.RequireNoError(os.RemoveAll(path))
			}
		} else if newest := f.FindNewestSnapshot(job); run.StartVerified {
			run.LastKnownSnapshot = newest
		}
	})
}

// StageRun uploads a release and records a staged run of it, through p. It does not claim the artifacts.
func (f *Fixture) StageRun(p *project.Project, job string, localRelease *release.LocalRelease, from string) error {
	head, err := p.Journal(job).ReadHead(f.Context())
	if err == nil {
		err = localRelease.Upload(f.Context(), p.Store, p.JobDirectory(job).Artifacts())
	}
	if err != nil {
		return err
	}
	state := head.State
	state.RunCount++
	id := flink.JobID(fmt.Sprintf("%s%016x", flink.DeriveJobIDPrefix(f.File.Project, job), state.RunCount))
	state.Next = &journal.Run{Number: state.RunCount, FlinkJobID: id, Phase: journal.PhaseStaged, Release: localRelease.Release, From: from}
	f.WriteFile(p.JobDirectory(job).ReportsOf(id)+"/graph.json", "{}")
	return p.Journal(job).Append(f.Context(), head.NewSuccessor(state, "staged", p.Actor, time.Now()))
}

// OpenGate starts a job's staged run. Its current run must have terminated.
func (f *Fixture) OpenGate(job string) {
	f.Helper()
	own := f.FindNewestSnapshot(job)
	f.UpdateState(job, func(state *journal.State) {
		run := state.Next
		if run.Phase, run.Restored = journal.PhaseStarting, own; run.From != "" {
			run.Restored, run.Replaced = &journal.Snapshot{Path: run.From}, own
		}
		state.Current, state.Next = run, nil
	})
}

// VerifyStart takes the first checkpoint of a job's run.
func (f *Fixture) VerifyStart(job string, reused ...snapshot.File) string {
	f.Helper()
	first := f.TakeCheckpoint(job, reused...)
	f.UpdateState(job, func(state *journal.State) {
		run := state.Current
		run.Phase, run.StartVerified, run.LastKnownSnapshot = journal.PhaseRunning, true, first
		state.PreviousGoodRelease, state.LastGoodRelease = state.LastGoodRelease, &run.Release
	})
	return first.Path
}

// StartRun terminates the current run as a crash does, and stages a new run and opens its gate.
func (f *Fixture) StartRun(job, version, from string) {
	f.Helper()
	f.RequireNoError(f.StageRun(f.Project, job, f.NewLocalRelease(version), from))
	f.TerminateRun(job, false)
	f.OpenGate(job)
}

// CreateRuns gives a job a run of each version, and returns the checkpoint of each.
func (f *Fixture) CreateRuns(job string, versions ...string) (checkpoints []string) {
	f.Helper()
	for _, version := range versions {
		f.StartRun(job, version, "")
		checkpoints = append(checkpoints, f.VerifyStart(job))
	}
	return checkpoints
}

func (f *Fixture) AssertIntact(paths ...string) {
	f.Helper()
	for _, path := range paths {
		metadata, err := snapshot.Read(f.Context(), f.Store, path)
		f.RequireNoError(err)
		if problems, err := snapshot.Verify(f.Context(), f.Store, metadata); err != nil || len(problems) > 0 {
			f.Fatalf("snapshot %s is damaged: %v %v", path, err, problems)
		}
	}
}

func (f *Fixture) AssertExists(paths ...string) {
	f.Helper()
	if index := slices.IndexFunc(paths, func(path string) bool { return !Exists(path) }); index >= 0 {
		f.Fatalf("%s does not exist", paths[index])
	}
}

func (f *Fixture) AssertDeleted(paths ...string) {
	f.Helper()
	if index := slices.IndexFunc(paths, Exists); index >= 0 {
		f.Fatalf("%s still exists", paths[index])
	}
}

// ListSnapshots returns every complete snapshot in the project.
func (f *Fixture) ListSnapshots() []string {
	paths, err := filepath.Glob(f.Directory() + "/*/*points/*/*/" + snapshot.MetadataName)
	f.RequireNoError(err)
	for i, path := range paths {
		paths[i] = filepath.Dir(path)
	}
	return paths
}

// CountCalls returns the number of command's storage calls, and the length of the longest sequential chain among them. Every
// call takes one second of a simulated clock.
func (f *Fixture) CountCalls(command func(*project.Project) error) (calls, chain int) {
	var count atomic.Int64
	var err error
	synctest.Test(f.T, func(*testing.T) {
		start := time.Now()
		err = command(f.WithHook(func(string, string) error {
			count.Add(1)
			time.Sleep(time.Second)
			return nil
		}))
		chain = int(time.Since(start) / time.Second)
	})
	f.RequireNoError(err)
	return int(count.Load()), chain
}

func (f *Fixture) GetRecordPath(number int64) string {
	return fmt.Sprintf("%s/000000/%08d.json", f.JobDirectory("a").Journal(), number)
}
