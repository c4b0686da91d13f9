package plan

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

const maxListedProblems = 5

// restoreSource is the state that a run starts from. A nil snapshot is an empty start.
type restoreSource struct {
	snapshot *journal.Snapshot
	// metadata is nil if drey cannot read the snapshot's format.
	metadata *snapshot.Metadata
	writer   *SnapshotWriter
	note     string
}

func (d decision) isCurrentCheckpoint(path string) bool {
	return isInside(d.observed.Directory.CheckpointsOf(d.Current.FlinkJobID), path)
}

// hasHigherID treats an unreadable id, which is negative, as the highest, so that its snapshot is rejected and not skipped.
func hasHigherID(entry snapshot.Entry, other *journal.Snapshot) bool {
	return other.ID >= 0 && (entry.ID > other.ID || entry.ID < 0)
}

// findNewestSnapshot returns the complete checkpoint or stop savepoint of Current with the highest id.
func (d decision) findNewestSnapshot() *journal.Snapshot {
	var newest *journal.Snapshot
	for _, entry := range slices.Concat(d.selectRetainedCheckpoints(), d.observed.StopSavepoints) {
		if entry.Complete && (newest == nil || hasHigherID(entry, newest)) {
			newest = &journal.Snapshot{Path: entry.Path, ID: entry.ID, Time: entry.Time, Run: d.Current.Number, Flink: d.Current.Flink}
		}
	}
	return newest
}

// resolveLatestState returns the job's own newest state, given that Current has terminated, or an error if it is lost.
func (d decision) resolveLatestState() (restoreSource, error) {
	run := d.Current
	if run == nil || run.HasOutcome(journal.OutcomeFinished) {
		return restoreSource{}, nil
	}
	if run.Termination != nil && run.Termination.IsExternal {
		return restoreSource{}, fmt.Errorf("run %d was %s, and Flink deleted its checkpoints", run.Number, run.Termination.Cause)
	}
	newest := d.findNewestSnapshot()
	if run.RestoreMismatch {
		newest = nil
	}
	isOlderThanKnown := func(id int64) bool { return run.LastKnownSnapshot != nil && id >= 0 && id < run.LastKnownSnapshot.ID }
	// The known snapshot may be a checkpoint after the stop savepoint, which has the same state and which Flink deletes.
	jobResult := d.observed.Current.Reports.JobResult
	isReportedStop := jobResult != nil && jobResult.State == flink.Finished && jobResult.StopSavepoint != "" && d.hasStopSavepoint()
	if newest != nil && (isReportedStop || !isOlderThanKnown(newest.ID)) {
		return restoreSource{snapshot: newest, note: d.describeIncompleteCheckpoints(newest)}, nil
	}
	if run.Purpose == journal.PurposeAdopted {
		return restoreSource{}, fmt.Errorf("run %d was adopted, and its checkpoints are where its own configuration put them (drey scan finds them)", run.Number)
	}
	if run.LastKnownSnapshot != nil {
		return restoreSource{}, fmt.Errorf("run %d had completed %s, but nothing as new is in its directories now%s",
			run.Number, run.LastKnownSnapshot.Path, d.describeOlderSnapshots(run.LastKnownSnapshot))
	}
	if run.Replaced != nil && (run.HasOutcome(journal.OutcomeFailed) || d.isRollingBack()) {
		return restoreSource{snapshot: run.Replaced}, nil
	}
	return restoreSource{snapshot: run.Restored}, nil
}

// selectFallbackSnapshot returns the state to roll back to if the next run, which starts from source, fails. The state
// that --from or --fresh replaced remains the fallback until a run completes a snapshot of its own.
func (d decision) selectFallbackSnapshot(source restoreSource) *journal.Snapshot {
	old := d.Current
	latest, err := d.resolveLatestState()
	switch {
	case d.Next.IsBatch():
		return nil // It is never rolled back.
	case old == nil || d.isCurrentFinished() || err != nil:
		return nil // State that is lost already is no reason to reject --from or --fresh.
	case old.LastKnownSnapshot == nil && old.Replaced != nil && source.snapshot != old.Replaced:
		return old.Replaced
	case d.Next.IsExplicit():
		return latest.snapshot
	}
	return nil
}

func (d decision) describeIncompleteCheckpoints(newest *journal.Snapshot) string {
	var names []string
	for _, entry := range d.observed.Checkpoints {
		if entry.ID > newest.ID && newest.ID >= 0 {
			names = append(names, storage.Base(entry.Path))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return strings.Join(names, ", ") + " has no _metadata, so it never completed"
}

// describeOlderSnapshots lists the snapshots that the user could pass to --from.
func (d decision) describeOlderSnapshots(s *journal.Snapshot) string {
	var older []string
	for _, entry := range slices.Concat(d.observed.StopSavepoints, d.observed.Checkpoints) {
		if entry.Complete && entry.Path != s.Path {
			older = append(older, entry.Path)
		}
	}
	if d.Current != nil && d.Current.Restored != nil && d.Current.Restored.Path != s.Path {
		older = append(older, d.Current.Restored.Path)
	}
	if len(older) == 0 {
		return ""
	}
	return "\nOlder snapshots, which would repeat the output since:\n  " + strings.Join(older, "\n  ")
}

// selectRestoreSource returns the verified state for a run, or else a step with ActionInspectSnapshot or ActionReject.
func (d decision) selectRestoreSource(options journal.RestoreOptions) (restoreSource, *Step) {
	reject := func(code Code, cause string) (restoreSource, *Step) {
		return restoreSource{}, new(newFinalStep(ActionReject, code,
			"%s\nChoose the state to start from: drey up %s --from PATH, or --fresh to start empty.", cause, d.request.Job))
	}
	var source restoreSource
	switch {
	case options.Fresh:
	case options.From != "":
		source.snapshot = &journal.Snapshot{Path: options.From}
	default:
		var err error
		if source, err = d.resolveLatestState(); err != nil {
			return reject(CodeLatestStateLost, err.Error())
		}
	}
	if source.snapshot == nil {
		return source, nil
	}

	inspection, isInspected := d.observed.Inspections[source.snapshot.Path]
	if !isInspected {
		return restoreSource{}, &Step{Action: ActionInspectSnapshot, Path: source.snapshot.Path}
	}
	if code, problem := inspection.findProblem(source.snapshot.Path, options.From != ""); code != "" {
		return reject(code, problem+d.describeOlderSnapshots(source.snapshot))
	}
	if source.metadata, source.writer = inspection.Metadata, inspection.Writer; source.metadata == nil {
		source.note = "not verified: " + inspection.Err.Error()
	} else if options.From != "" {
		source.snapshot = &journal.Snapshot{Path: inspection.Metadata.Path, ID: inspection.Metadata.ID, Time: inspection.Metadata.Time}
	}
	return source, nil
}

// findProblem returns why the snapshot must not be restored, or "".
func (i Inspection) findProblem(path string, isSelectedByUser bool) (Code, string) {
	switch {
	case errors.Is(i.Err, snapshot.ErrUnsupportedFormat):
	case errors.Is(i.Err, fs.ErrNotExist):
		return CodeSnapshotMissing, fmt.Sprintf("there is no snapshot at %s: it has no _metadata", path)
	case i.Err != nil:
		return CodeSnapshotDamaged, "the snapshot is damaged: " + i.Err.Error()
	case len(i.Problems) > 0:
		lines := []string{path + " is incomplete:"}
		for _, problem := range i.Problems[:min(len(i.Problems), maxListedProblems)] {
			lines = append(lines, problem.String())
		}
		if omittedCount := len(i.Problems) - maxListedProblems; omittedCount > 0 {
			lines = append(lines, fmt.Sprintf("and %d more", omittedCount))
		}
		return CodeSnapshotDamaged, strings.Join(lines, "\n  ")
	case i.Metadata.Kind == snapshot.DrainedSavepoint && !isSelectedByUser:
		return CodeSnapshotDrained, path + " was taken with --drain, which ends event time"
	}
	return "", ""
}

func (d decision) describeSource(s restoreSource) string {
	if s.snapshot == nil {
		return "with no state"
	}
	text := "from " + s.snapshot.Path
	if !s.snapshot.Time.IsZero() {
		text += fmt.Sprintf(" (%s old)", FormatAge(d.observed.Now, s.snapshot.Time))
	}
	if s.note != "" {
		text += "; " + s.note
	}
	return text
}
