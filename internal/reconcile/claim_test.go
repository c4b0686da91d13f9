package reconcile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"drey/internal/gc"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/project/projecttest"
	"drey/internal/release"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// stageAndLoad stages a run through p, and returns the reconciler of the up that staged it.
func stageAndLoad(f *projecttest.Fixture, p *project.Project, job string, localRelease *release.LocalRelease, from string) (*jobReconciler, error) {
	if err := f.StageRun(p, job, localRelease, from); err != nil {
		return nil, err
	}
	return loadJob(f.Context(), p, JobRequest{Job: job, LocalRelease: localRelease})
}

// claimArtifacts repeats the claim after a write conflict, as the loop does.
func claimArtifacts(f *projecttest.Fixture, r *jobReconciler) error {
	err := r.claimArtifacts(f.Context(), r.job.Head.Next)
	if errors.Is(err, journal.ErrWriteConflict) && r.job.Submissions.GetResult(r.job.Head.Next.FlinkJobID).State != plan.SubmissionRejected {
		return claimArtifacts(f, r)
	}
	return err
}

func collectGarbage(f *projecttest.Fixture) gc.Collection {
	f.Helper()
	collection, err := gc.Collect(f.Context(), f.Project, nil, true)
	f.RequireNoError(err)
	return collection
}

func TestPausedGCNeitherBlocksAnUpNorDeletesItsArtifacts(t *testing.T) {
	f := projecttest.New(t, "1")
	f.CreateRuns("a", "v1", "v2", "v3")
	defaultPath := f.GetJarPath(f.NewLocalRelease("v1").Release)
	startRun := sync.OnceFunc(func() {
		r, err := stageAndLoad(f, f.Project, "b", f.NewLocalRelease("v1"), "")
		f.RequireNoError(err)
		f.RequireNoError(claimArtifacts(f, r))
		f.OpenGate("b")
		f.VerifyStart("b")
	})
	_, err := gc.Collect(t.Context(), f.WithHook(func(method, path string) error {
		if method == "RemoveAll" && strings.Contains(path, storage.Dir(defaultPath)) {
			startRun()
		}
		return nil
	}), nil, true)
	f.RequireNoError(err)
	f.AssertDeleted(defaultPath)
	reuploadedPath := f.GetJarPath(*f.ReadHead("b").LastGoodRelease)
	collectGarbage(f)
	f.AssertExists(reuploadedPath)
	f.CreateRuns("b", "v2", "v3")
	collectGarbage(f)
	f.AssertDeleted(reuploadedPath)
}

func TestUpRejectsSnapshotsMarkedByAKilledGC(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoints := f.CreateRuns("a", "v1", "v1", "v1")
	externalSnapshot := f.WriteSnapshot(f.TempDirectory+"/foreign/chk-1", 1, snapshot.Checkpoint, f.ListFiles(checkpoints[0])...)
	_, err := gc.Collect(t.Context(), f.WithHook(func(method, _ string) error {
		return map[string]error{"RemoveAll": storage.ErrUnreachable}[method]
	}), nil, true)
	if !errors.Is(err, project.ErrUnknown) {
		t.Fatalf("error is %v, expected ErrUnknown", err)
	}

	var calls []string
	var mutex sync.Mutex
	r, err := loadJob(t.Context(), f.WithHook(func(method, path string) error {
		mutex.Lock()
		defer mutex.Unlock()
		calls = append(calls, method+" "+path)
		return nil
	}), JobRequest{Job: "a"})
	f.RequireNoError(err)
	f.RequireNoError(r.claimAndInspectSnapshot(t.Context(), checkpoints[2]))
	if slices.ContainsFunc(calls, func(call string) bool { return strings.Contains(call, "_gc") }) {
		t.Fatalf("the job's own snapshot caused a read of the deletion log: %q", calls)
	}
	for path, isRejected := range map[string]bool{checkpoints[0]: true, externalSnapshot: true, checkpoints[1]: false} {
		f.RequireNoError(r.claimAndInspectSnapshot(t.Context(), path))
		if err := r.inspections[path].Err; isRejected != strings.Contains(fmt.Sprint(err), "the gc that test began") {
			t.Fatalf("%s: %v", path, err)
		}
	}

	collectGarbage(f)
	if intents, err := f.GetStateDeletionLog().ListIntents(t.Context()); err != nil || len(intents) > 0 {
		t.Fatalf("deletion intents remain: %v %v", intents, err)
	}
}

func TestArtifactsDeletedBeforeTheRecordAreUploadedAgain(t *testing.T) {
	f := projecttest.New(t, "1")
	r, err := stageAndLoad(f, f.WithHook(func(method, path string) error {
		if method == "Create" && strings.Contains(path, "/journal/") {
			collectGarbage(f)
		}
		return nil
	}), "a", f.NewLocalRelease("v1"), "")
	f.RequireNoError(err)
	jar := f.GetJarPath(r.job.Head.Next.Release)
	f.AssertDeleted(jar)

	otherCommand, err := loadJob(t.Context(), f.Project, JobRequest{Job: "a"})
	f.RequireNoError(err)
	if err := claimArtifacts(f, otherCommand); !errors.Is(err, journal.ErrWriteConflict) || otherCommand.job.Submissions.GetResult(r.job.Head.Next.FlinkJobID).Err == nil {
		t.Fatalf("a command without the jar did not reject the launch: %v", err)
	}
	f.RequireNoError(claimArtifacts(f, r))
	f.AssertExists(jar)
}

// fullStore has space only for empty files in directories that exist.
type fullStore struct{ storage.Store }

func (s fullStore) Create(ctx context.Context, path string, content io.Reader) error {
	if data, _ := io.ReadAll(content); len(data) > 0 || !projecttest.Exists(filepath.Dir(path)) {
		return syscall.ENOSPC
	}
	return s.Store.Create(ctx, path, strings.NewReader(""))
}

func TestGCFreesSpaceOnAFullDiskAndStillExcludesAnUp(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoints := f.CreateRuns("a", "v1", "v2", "v3", "v4", "v5")
	var inspectionErr error
	p := f.WithHook(func(method, path string) error {
		if method == "RemoveAll" && path == checkpoints[0]+"/_metadata" {
			r := newJobReconciler(f.Project, JobRequest{})
			f.RequireNoError(r.setHead(journal.Record{}))
			f.RequireNoError(r.claimAndInspectSnapshot(t.Context(), checkpoints[0]))
			inspectionErr = r.inspections[checkpoints[0]].Err
		}
		return nil
	})
	p.Store = fullStore{p.Store}
	_, err := gc.Collect(t.Context(), p, nil, true)
	f.RequireNoError(err)
	f.AssertDeleted(checkpoints[0], checkpoints[2], f.GetJarPath(f.NewLocalRelease("v1").Release), f.GetJarPath(f.NewLocalRelease("v2").Release), f.GetJarPath(f.NewLocalRelease("v3").Release))
	f.AssertIntact(checkpoints[3:]...)
	if intents, _ := filepath.Glob(f.Directory() + "/_gc*"); len(intents) > 0 || inspectionErr == nil || !strings.Contains(inspectionErr.Error(), "is deleting") {
		t.Fatalf("the deletion intents %q remain, and an up during the deletion returned %v", intents, inspectionErr)
	}
}

// startFromOtherProject starts a job of a new project from a snapshot, as far as its open gate.
func startFromOtherProject(f *projecttest.Fixture, job, path string) (*projecttest.Fixture, error) {
	user := projecttest.New(f.T, "1")
	r, err := stageAndLoad(user, user.Project, job, user.NewLocalRelease("v1"), path)
	f.RequireNoError(err)
	f.RequireNoError(r.claimAndInspectSnapshot(f.Context(), path))
	user.OpenGate(job)
	return user, r.inspections[path].Err
}

func TestGCKeepsWhatAnotherProjectStartedFrom(t *testing.T) {
	f := projecttest.New(t, "1")
	checkpoints := f.CreateRuns("a", "v1", "v1", "v1", "v1", "v1")
	user, err := startFromOtherProject(f, "b", checkpoints[0])
	f.RequireNoError(err)
	invisibleUser, err := startFromOtherProject(f, "a", checkpoints[1])
	f.RequireNoError(err)
	f.RequireNoError(os.RemoveAll(invisibleUser.Directory()))
	collectGarbage(f)
	f.AssertIntact(checkpoints[0], checkpoints[1])
	f.AssertDeleted(checkpoints[2])

	user.VerifyStart("b")
	user.CreateRuns("b", "v1")
	collectGarbage(f)
	f.AssertDeleted(checkpoints[0])
	f.AssertIntact(checkpoints[1])
	if references, _ := filepath.Glob(string(f.JobDirectory("a")) + "/" + project.ReferencePrefix + "*"); len(references) != 1 {
		t.Fatalf("the references are %q, expected only the invisible project's", references)
	}
}

func TestGCAndAnotherProjectsUpNeverBothProceed(t *testing.T) {
	for trigger, isUpFirst := range map[string]bool{"Create": true, "RemoveAll": false} {
		f := projecttest.New(t, "1")
		checkpoints := f.CreateRuns("a", "v1", "v1", "v1")
		var upErr error
		hasStarted := false
		_, err := gc.Collect(t.Context(), f.WithHook(func(method, path string) error {
			isFirstDeletion := path == checkpoints[0]+"/_metadata"
			if method == trigger && (isUpFirst || isFirstDeletion) && !hasStarted {
				hasStarted = true
				_, upErr = startFromOtherProject(f, "b", checkpoints[0])
			}
			return nil
		}), nil, true)
		f.RequireNoError(err)
		if isKept := projecttest.Exists(checkpoints[0]); isKept != isUpFirst || (upErr == nil) != isUpFirst {
			t.Errorf("an up at the gc's first %s returned %v, and its snapshot is kept: %t", trigger, upErr, isKept)
		}
	}
}
