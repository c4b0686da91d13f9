package plan

import (
	"cmp"
	"strconv"

	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/storage"
)

// PredictRestoreSource returns the snapshot that state.Next is expected to restore, or "" if there is none yet.
// isFromCurrent: state.Current wrote it, or is live and has yet to.
func PredictRestoreSource(state journal.State, observed Observation) (path string, isFromCurrent bool) {
	if state.Next.IsExplicit() {
		return state.Next.From, false
	}
	if state.Current.IsLive() {
		return "", true
	}
	// If the latest state is lost, the run is rejected later.
	latest, _ := decision{State: state, observed: observed}.resolveLatestState()
	if latest.snapshot == nil {
		return "", false
	}
	return latest.snapshot.Path, latest.snapshot.Run == state.Current.Number
}

// SelectBaseline returns the locations, in order of preference, of the snapshot whose headers the runner of state.Next
// compares with its job. It returns none if no comparison may reject the run.
func SelectBaseline(state journal.State, observed Observation) (locations []runner.SnapshotLocation) {
	next, current := state.Next, state.Current
	add := func(path, prefix string) {
		locations = append(locations, runner.SnapshotLocation{Path: storage.URI(path), Prefix: prefix})
	}
	switch {
	case next == nil || next.Fresh:
	case next.From == "" && (current == nil || isSameRelease(&current.Release, &next.Release)):
		// An unchanged job always resumes.
	case next.From == "" && next.Purpose == journal.PurposeRollback && !current.StartVerified:
		// A rejection would leave the job down, and Flink retains the states that the failed release added.
	case next.From == "" && current.IsLive():
		add(observed.Directory.CheckpointsOf(current.FlinkJobID), "chk-")
		// If the cluster has no capacity for both runs, the stop precedes the check and deletes the checkpoints.
		add(observed.Directory.Savepoints(), strconv.Itoa(current.Number)+"-")
		if fallback := cmp.Or(current.Restored, current.Sample); fallback != nil {
			add(fallback.Path, "")
		}
	default:
		if path, _ := PredictRestoreSource(state, observed); path != "" {
			add(path, "")
		}
	}
	return locations
}
