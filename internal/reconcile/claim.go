package reconcile

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
	"drey/internal/storage"
)

// claimArtifacts ensures that a staged run's artifacts exist and that no gc deletes them. If they are marked for deletion,
// it uploads them to a new subdirectory, and returns journal.ErrWriteConflict so that the loop decides again.
func (r *jobReconciler) claimArtifacts(ctx context.Context, run *journal.Run) error {
	withoutNext := r.job.Head.State
	withoutNext.Next = nil
	claimed := r.listArtifactPaths(withoutNext.ListReleases()...)
	unclaimed := slices.DeleteFunc(r.listArtifactPaths(run.Release), func(path string) bool { return slices.Contains(claimed, path) })
	if len(unclaimed) == 0 {
		return nil
	}
	intent, err := r.findDeletionIntent(ctx, unclaimed)
	if err != nil {
		return err
	}
	if intent == nil {
		return r.uploadMissingArtifacts(ctx, run)
	}

	moved, state := *run, r.job.Head.State
	moved.Release.ArtifactSubdirectory, state.Next = project.ArtifactSubdirectoryPrefix+rand.Text(), &moved
	if err := r.uploadMissingArtifacts(ctx, &moved); err != nil {
		return err
	}
	note := fmt.Sprintf("run %d uses its own copy of its artifacts, which %s has marked for deletion", run.Number, describeGC(*intent))
	if err := r.appendRecord(ctx, state, note); err != nil {
		return err
	}
	return journal.ErrWriteConflict
}

// findDeletionIntent returns nil unless a gc has marked one of the artifacts at paths.
func (r *jobReconciler) findDeletionIntent(ctx context.Context, paths []string) (*journal.DeletionIntent, error) {
	intents, err := r.project.GetArtifactDeletionLog().ListIntents(ctx)
	for _, intent := range intents {
		if slices.ContainsFunc(paths, project.NewMarkedPaths(intent).ContainsPath) {
			return &intent, err
		}
	}
	return nil, err
}

// uploadMissingArtifacts rejects the submission of run if an artifact is missing and this command has no local copy.
func (r *jobReconciler) uploadMissingArtifacts(ctx context.Context, run *journal.Run) error {
	localRelease := release.LocalRelease{Release: run.Release}
	if r.request.LocalRelease != nil {
		localRelease.Sources = r.request.LocalRelease.Sources
	}
	err := localRelease.Upload(ctx, r.project.Store, r.job.GetArtifactDirectory(run.Release))
	if errors.Is(err, fs.ErrNotExist) {
		cause := fmt.Errorf("gc deleted its artifacts before it started; drey up %s uploads them again", r.job.Name)
		r.job.Submissions.SetResult(run.FlinkJobID, plan.Submission{State: plan.SubmissionRejected, Err: cause})
		return journal.ErrWriteConflict
	}
	return err
}

func (r *jobReconciler) listArtifactPaths(releases ...release.Release) (paths []string) {
	for _, stored := range releases {
		for _, artifact := range stored.Artifacts() {
			paths = append(paths, artifact.Path(r.job.GetArtifactDirectory(stored)))
		}
	}
	return paths
}

// claimAndInspectSnapshot inspects a snapshot, and reports it as damaged if any of its files is marked for deletion.
func (r *jobReconciler) claimAndInspectSnapshot(ctx context.Context, path string) error {
	if plan.BelongsToCurrentRun(r.job.Directory, r.job.Head.Current, path) {
		return r.loadInspection(ctx, path)
	}
	// The intents are read first: a gc without one has either finished deleting, or has yet to read this job's journal.
	intents, err := r.claimSnapshot(ctx, path)
	if err == nil {
		err = r.loadInspection(ctx, path)
	}
	found := r.inspections[path]
	if err != nil || errors.Is(found.Err, fs.ErrNotExist) {
		return err
	}
	for _, intent := range intents {
		if project.NewMarkedPaths(intent).OverlapsSnapshot(path, found.Metadata) {
			r.inspections[path] = plan.Inspection{Err: fmt.Errorf("%s is deleting files of %s\n"+
				"If you are certain that this gc has terminated, delete %s and try again.", describeGC(intent), path, intent.File)}
		}
	}
	return nil
}

func describeGC(intent journal.DeletionIntent) string {
	return fmt.Sprintf("the gc that %s began at %s", intent.Actor, intent.Time.Format(time.RFC3339))
}

// claimSnapshot returns the deletion intents of the project that contains the snapshot at path. If that is another project
// and the staged run starts from path, it first writes a reference there.
func (r *jobReconciler) claimSnapshot(ctx context.Context, path string) ([]journal.DeletionIntent, error) {
	realPath := project.ResolveSymlinks(path)
	owner, isInJobDirectory := observe.FindJobDirectory(realPath)
	ownerProject := storage.Dir(string(owner))
	if !isInJobDirectory || ownerProject == r.project.Directory() || ownerProject == project.ResolveSymlinks(r.project.Directory()) {
		return r.project.GetStateDeletionLog().ListIntents(ctx)
	}

	_, err := r.project.Store.Stat(ctx, owner.Journal())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if next := r.job.Head.Next; err == nil && next != nil && next.From == path {
		names, _ := storage.SplitRelative(string(owner), realPath)
		err = r.createReference(ctx, storage.Join(string(owner), project.ReferencePrefix+string(next.FlinkJobID)+".json"),
			project.SnapshotReference{Journal: r.job.Directory.Journal(), Record: r.job.Head.Number, From: path, Snapshot: strings.Join(names, "/")})
	}
	var intents []journal.DeletionIntent
	if err == nil {
		intents, err = r.project.GetDeletionLog(ownerProject, project.StateDeletionLogName).ListIntents(ctx)
	}
	if err != nil && !project.IsUnreachable(err) {
		// If the snapshot is deleted, the start fails and is rolled back, so read access is sufficient.
		r.reportProgress(fmt.Sprintf("cannot protect %[2]s from the gc of %[1]s; do not run drey gc there until this run has a checkpoint (%[3]v)", ownerProject, path, err), false)
		return nil, nil
	}
	return intents, err
}

func (r *jobReconciler) createReference(ctx context.Context, path string, content project.SnapshotReference) error {
	if _, err := r.project.Store.Stat(ctx, path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	encoded, err := json.Marshal(content)
	if err != nil {
		return err
	}
	if err := r.project.Store.Create(ctx, path, bytes.NewReader(encoded)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (r *jobReconciler) loadInspection(ctx context.Context, path string) error {
	found, err := r.job.InspectSnapshot(ctx, path)
	if err == nil {
		r.inspections[path] = found
	}
	return err
}
