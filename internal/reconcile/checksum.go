package reconcile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// storeChecksum records the checksum of one of the job's snapshots, unless it has one. A failure is only a warning, since a
// stop must work on a full disk.
func (r *jobReconciler) storeChecksum(ctx context.Context, path string) {
	checksumPath := observe.GetChecksumPath(path)
	if storage.Dir(checksumPath) != observe.GetChecksumDirectory(r.job.Directory) {
		return
	}
	checksum, err := observe.ComputeChecksum(ctx, r.job.Cache, path)
	if _, malformed := errors.AsType[*snapshot.FormatError](err); malformed || errors.Is(err, fs.ErrNotExist) {
		return // Flink has replaced it, or its next use reports the damage.
	}
	if err == nil {
		err = r.project.Store.Create(ctx, checksumPath, strings.NewReader(checksum))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		r.reportProgress(fmt.Sprintf("warning: cannot store the checksum of %s: %v", path, err), false)
	}
}

// rewriteMetadata calls rewrite and renews the snapshot's checksum. It skips a damaged snapshot, so that it is still
// rejected.
func (r *jobReconciler) rewriteMetadata(ctx context.Context, path string, rewrite func() error) error {
	if damage, _ := observe.FindDamage(ctx, r.project.Store, path); damage != "" { // rewrite reports a failure to read the metadata.
		return nil
	}
	if checksumPath := observe.GetChecksumPath(path); checksumPath != "" {
		if err := r.project.Store.RemoveAll(ctx, checksumPath); err != nil {
			return err
		}
	}
	err := rewrite()
	r.storeChecksum(ctx, path)
	return err
}

// storeChecksums stores the checksums of the snapshots that state adds to the journal.
func (r *jobReconciler) storeChecksums(ctx context.Context, state journal.State) {
	covered := listSnapshotsToChecksum(r.job.Head.State)
	for _, path := range listSnapshotsToChecksum(state) {
		if !slices.Contains(covered, path) {
			r.storeChecksum(ctx, path)
			covered = append(covered, path)
		}
	}
}

// listSnapshotsToChecksum is empty during a handover, whose savepoint gets its checksum once the new run has started.
func listSnapshotsToChecksum(state journal.State) (paths []string) {
	run := state.Current
	awaitsPromotion := state.Standby != nil && !run.IsLive()
	if run == nil || plan.IsLaunching(state) || awaitsPromotion {
		return nil
	}
	for _, recorded := range []*journal.Snapshot{run.Restored, run.Replaced, run.LastKnownSnapshot} {
		if recorded != nil {
			paths = append(paths, recorded.Path)
		}
	}
	return paths
}
