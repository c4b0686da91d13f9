package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
)

func (r *jobReconciler) setHead(head journal.Record) error {
	r.job.SetHead(head)
	r.inspections, r.conflicts = map[string]plan.Inspection{}, nil
	if r.request.LocalRelease == nil {
		return nil
	}
	r.job.Head.State = head.MapReleases(func(stored release.Release) release.Release { return stored.WithEntryDigests(r.entryDigests) })
	// Fingerprints are comparable only with the same salt, which another command may have just chosen.
	desired, err := r.request.LocalRelease.Release.WithFingerprints(r.project.Env, head.ListReleases()...)
	r.request.Release = &desired
	r.project.AddSecrets(desired)
	return err
}

// refreshHead reports whether another process has appended to the journal.
func (r *jobReconciler) refreshHead(ctx context.Context) (bool, error) {
	head, err := r.job.Journal.Refresh(ctx, r.job.Head)
	if err != nil || head.Number == r.job.Head.Number {
		return false, err
	}
	return true, r.setHead(head)
}

// appendRecord returns journal.ErrWriteConflict if another process has appended first.
func (r *jobReconciler) appendRecord(ctx context.Context, state journal.State, note string) error {
	return r.appendRecordAfter(ctx, nil, state, note)
}

// appendRecordAfter is appendRecord for a head that may still be being written. See journal.Journal.AppendAfter.
func (r *jobReconciler) appendRecordAfter(ctx context.Context, waitForHead func() error, state journal.State, note string) error {
	record, err := r.prepareRecord(ctx, state, note)
	if err != nil {
		return err
	}
	if err := r.job.Journal.AppendAfter(ctx, waitForHead, record); err != nil {
		return err
	}
	if preCopy := plan.FindUnusedPreCopy(r.job.Directory, r.job.Head.State, state); preCopy != "" {
		_ = r.project.Store.RemoveAll(ctx, preCopy) // gc deletes it with the run's reports otherwise.
	}
	return r.setHead(record)
}

// prepareRecord returns the successor of the head, and writes the files that must precede it.
func (r *jobReconciler) prepareRecord(ctx context.Context, state journal.State, note string) (journal.Record, error) {
	if r.job.Head.Origin != nil {
		if err := r.completeRelocation(ctx); err != nil {
			return journal.Record{}, err
		}
	}
	r.storeChecksums(ctx, state)
	author, command := project.GetAuthor(ctx), r.command
	command.User, command.Reason = author.User, author.Reason
	// A termination is recorded before the request is admitted, which may then be rejected.
	if !r.request.Accepted && r.job.Head.Current.IsLive() && !state.Current.IsLive() {
		command = journal.Command{ID: newCommandID(), Verb: journal.VerbTrack}
	}
	for _, run := range []**journal.Run{&state.Next, &state.Current} {
		if *run != nil && (*run).Number > r.job.Head.RunCount {
			*run = new(**run)
			(*run).RequestedBy, (*run).Reason = cmp.Or(author.User, r.project.Actor), author.Reason
		}
	}
	record := r.job.Head.NewSuccessor(state, note, r.project.Actor, time.Now())
	record.Source, record.Command = r.project.GetSource(ctx), &command
	return record, nil
}

func newCommandID() string { return project.NewNonce()[:12] }

// appendNote records a step that changes no state, and can therefore be retried after a write conflict.
func (r *jobReconciler) appendNote(ctx context.Context, note string) error {
	for {
		if err := r.appendRecord(ctx, r.job.Head.State, note); !errors.Is(err, journal.ErrWriteConflict) {
			return err
		}
		if _, err := r.refreshHead(ctx); err != nil {
			return err
		}
	}
}

// storeValues records the encrypted values of releases that lack them, or that have them under a replaced key.
func (r *jobReconciler) storeValues(ctx context.Context) error {
	state, changed, err := r.project.EncryptValues(ctx, r.job.Head.State)
	if err == nil && changed {
		err = r.appendRecord(ctx, state, "encrypted the values of the job's variables")
	}
	if errors.Is(err, journal.ErrWriteConflict) {
		return nil // The next up stores them.
	}
	return err
}

// loadEntryDigests computes the EntriesSHA256 that journal format 1 lacks, so that a rebuilt jar can be compared with
// a recorded one. The job's next record stores them.
func (r *jobReconciler) loadEntryDigests(ctx context.Context) error {
	if r.request.LocalRelease == nil {
		return nil
	}
	digests := map[string]string{}
	for _, artifact := range r.request.LocalRelease.Release.Artifacts() {
		if artifact.EntriesSHA256 != "" {
			digests[artifact.SHA256] = artifact.EntriesSHA256
		}
	}
	if len(digests) == 0 {
		return nil
	}
	compared := r.job.Head.State
	compared.PreviousGoodRelease = nil
	for _, stored := range compared.ListReleases() {
		for _, artifact := range stored.Artifacts() {
			if _, known := digests[artifact.SHA256]; known || !artifact.IsJar() || artifact.EntriesSHA256 != "" {
				continue
			}
			digest, err := artifact.HashStoredEntries(ctx, r.project.Store, r.job.GetArtifactDirectory(stored))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("cannot compare with the stored copy of %s: %w", artifact.Name, err)
			}
			digests[artifact.SHA256] = digest
		}
	}
	r.entryDigests = digests
	return nil
}
