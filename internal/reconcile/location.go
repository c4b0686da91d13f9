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
	"drey/internal/project"
	"drey/internal/release"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// checkLocation rejects a request that a copied state directory must not execute. After a move, it converts an up that would
// leave a run writing to the old directory into a restart.
func (r *jobReconciler) checkLocation(ctx context.Context) error {
	if r.job.Head.IsCopy() {
		return r.checkCopy(ctx)
	}
	if err := r.checkMoveConfirmed(); err != nil {
		return err
	}
	if r.job.Head.Number == 0 && r.request.Verb == plan.VerbUp {
		return r.inheritCopyFamily(ctx)
	}
	current := r.job.Head.Current
	if r.request.Verb == plan.VerbRestart || r.request.Verb == plan.VerbScale {
		return r.checkOwnRelease(current)
	}
	isPlainUp := r.request.Verb == plan.VerbUp && r.request.Release != nil && !r.request.IsExplicit()
	writesElsewhere := r.job.Head.RunDirectory != "" && current.IsLive()
	if !isPlainUp || !writesElsewhere || len(release.Changes(current.Release, *r.request.Release)) > 0 {
		return nil
	}
	isAlias, err := storage.IsSameDirectory(ctx, r.project.Store, r.job.Head.RunDirectory, string(r.job.Directory))
	if err == nil && !isAlias {
		r.request.Verb = plan.VerbRestart
	}
	return err
}

// isUnconfirmedMove reports whether head has an active run and was written in a directory that no longer holds it. A move
// is then indistinguishable from a copy whose original was moved or unmounted, and whose run belongs to that original.
func isUnconfirmedMove(head journal.Record) bool {
	return head.Origin != nil && (head.Current.IsLive() || head.Next != nil)
}

// checkMoveConfirmed does not accept the --yes of down, delete, --from or --fresh, since those are routine in a copy.
func (r *jobReconciler) checkMoveConfirmed() error {
	canConfirm := slices.Contains([]plan.Verb{plan.VerbUp, plan.VerbStop, plan.VerbCancel}, r.request.Verb) && !r.request.IsExplicit()
	isConfirmed := canConfirm && r.request.IsNamed && r.request.IsConfirmed
	if isConfirmed || !isUnconfirmedMove(r.job.Head) {
		return nil
	}
	return project.NewRejectedError("%s was moved or copied from %s while the job was running, and drey cannot tell which: "+
		"that directory no longer holds the journal. Nothing was changed.\n"+
		"If it was moved, take over the running job: drey up %s --yes (stop and cancel accept --yes too)\n"+
		"If it is a copy, the running job is the original's. Mount the original, or confirm the original's move and copy it again.",
		r.job.Directory, r.job.Head.Origin.Directory, r.job.Name)
}

// checkOwnRelease rejects the release of a run that a copy has inherited, since it has the original's sinks and values.
func (r *jobReconciler) checkOwnRelease(run *journal.Run) error {
	if !r.job.Head.IsInherited(run) {
		return nil
	}
	return project.NewRejectedError("run %d belongs to the state directory that this one was copied from, and a copy never runs the original's releases.\n"+
		"To deploy the job file's release: drey up %s", run.Number, r.job.Name)
}

// getCopyMarkerPath names an empty file that exists once a job has started from a copy of another project directory.
func getCopyMarkerPath(p *project.Project) string { return storage.Join(p.Directory(), "_copy") }

// inheritCopyFamily gives a job that is new in a copy other Flink job ids than the original's job of that name.
func (r *jobReconciler) inheritCopyFamily(ctx context.Context) error {
	_, err := r.project.Store.Stat(ctx, getCopyMarkerPath(r.project))
	if err == nil {
		r.job.Head.Family = r.job.Directory.CopyFamily()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (r *jobReconciler) checkCopy(ctx context.Context) error {
	origin := r.job.Head.Origin
	isConfirmed := origin.Err == nil || r.request.IsConfirmed
	startsIndependentJob := r.request.Verb == plan.VerbUp && r.request.IsExplicit() && isConfirmed
	if r.job.Head.Current == nil || r.request.Verb == plan.VerbDelete || startsIndependentJob {
		return nil
	}
	// A copy's job is stopped already, so this writes no record. If it may be a move, success cannot be reported.
	if r.request.Verb == plan.VerbStop && !r.request.IsNamed && origin.Err == nil {
		r.reportProgress(fmt.Sprintf("is a copy of %s, whose runs are not stopped from here", origin.Directory), false)
		return nil
	}
	return r.job.NewCopyError(ctx)
}

// completeRelocation rewrites the paths in the checkpoints of a moved or copied job. It is idempotent, and precedes the
// first record in the new directory.
func (r *jobReconciler) completeRelocation(ctx context.Context) error {
	if isProjectCopy := r.job.Head.IsCopy() && storage.Dir(r.job.Head.Origin.Directory) != r.project.Directory(); isProjectCopy {
		for _, marker := range []string{getCopyMarkerPath(r.project), r.job.Directory.OriginMarker(r.job.Head.Origin.Directory)} {
			if err := r.project.Store.Create(ctx, marker, strings.NewReader("")); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	checkpoints, err := observe.ListSnapshotsUnder(ctx, r.project.Store, r.job.Directory.Checkpoints())
	if err != nil {
		return err
	}
	mapPath := observe.NewCheckpointPathMapper(r.job.Directory, r.job.Head)
	for _, checkpoint := range checkpoints {
		if !checkpoint.Complete {
			continue
		}
		relocate := func() error { return snapshot.Relocate(ctx, r.project.Store, checkpoint.Path, mapPath) }
		if err := r.rewriteMetadata(ctx, checkpoint.Path, relocate); err != nil {
			return fmt.Errorf("cannot update the paths in a checkpoint that came from %s: %w", r.job.Head.Origin.Directory, err)
		}
	}
	return nil
}
