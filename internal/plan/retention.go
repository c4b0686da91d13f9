package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// ScheduledSuffix ends the name of a savepoint directory that the schedule created. Retention applies to it.
const ScheduledSuffix = "-scheduled"

// SnapshotDirectory is a directory directly in a job's checkpoints or savepoints.
type SnapshotDirectory struct {
	Path      string
	Snapshots []snapshot.Entry
}

// StorageInventory is what one job has in storage.
type StorageInventory struct {
	Directory journal.JobDirectory
	State     journal.State
	// Runs are all that the job has had.
	Runs                    []journal.Run
	Checkpoints, Savepoints []SnapshotDirectory
}

// RetentionPolicy keeps, of the snapshots that no run needs, the Count newest, and those written after Since.
type RetentionPolicy struct {
	Count int
	// Since is zero for no such rule.
	Since time.Time
}

// RetentionResult classifies a StorageInventory. The checkpoints of Current all stay, whether Keep names them or not.
type RetentionResult struct {
	Keep, Expired []string
	// InactiveDirectories were created by drey, and no run writes to them any more.
	InactiveDirectories []string
	// UntrackedDirectories are checkpoint directories that the journal does not list. They may belong to a running job.
	UntrackedDirectories []string
	// LineageError is set if the job's latest state is lost. Nothing may be deleted then.
	LineageError error
}

// ListPinnedSnapshots returns the snapshots that a job may yet start from, apart from those in its current run's own directories.
func ListPinnedSnapshots(directory journal.JobDirectory, state journal.State) []string {
	var paths []string
	if state.Next != nil && state.Next.From != "" {
		paths = append(paths, state.Next.From)
	}
	return append(paths, listPinnedByRun(directory, state.Current)...)
}

// ListNewlyPinnedSnapshots returns the snapshots that a job has pinned or started from between two states.
func ListNewlyPinnedSnapshots(directory journal.JobDirectory, before, after journal.State) []string {
	paths := ListPinnedSnapshots(directory, after)
	isNewRun := after.Current != nil && (before.Current == nil || before.Current.Number != after.Current.Number)
	if isNewRun && after.Current.Restored != nil {
		paths = append(paths, after.Current.Restored.Path)
	}
	known := ListPinnedSnapshots(directory, before)
	return slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(known, path) })
}

func listPinnedByRun(directory journal.JobDirectory, run *journal.Run) (paths []string) {
	if run == nil {
		return nil
	}
	pinned := []*journal.Snapshot{run.LastKnownSnapshot, run.Replaced, run.Sample}
	if restored := run.Restored; restored != nil {
		hasOwnSnapshot := run.StartVerified && run.LastKnownSnapshot != nil
		// Another job's retention must never delete the source of a run.
		isOtherJobs := isInside(storage.Dir(string(directory)), restored.Path) && !isInside(string(directory), restored.Path)
		if !hasOwnSnapshot || isOtherJobs {
			pinned = append(pinned, restored)
		}
	}
	for _, s := range pinned {
		if s != nil {
			paths = append(paths, s.Path)
		}
	}
	return paths
}

// BelongsToCurrentRun reports whether a snapshot is part of the current run's state, which gc never deletes.
func BelongsToCurrentRun(directory journal.JobDirectory, current *journal.Run, path string) bool {
	if current == nil {
		return false
	}
	return isInside(directory.CheckpointsOf(current.FlinkJobID), path) ||
		slices.Contains(current.StopDirs, storage.Dir(path)) || slices.Contains(listPinnedByRun(directory, current), path)
}

func isInside(dir, path string) bool {
	_, below := storage.SplitRelative(dir, path)
	return below
}

// retentionCandidate is a snapshot that retention decides on.
type retentionCandidate struct {
	snapshot.Entry
	run *journal.Run
}

// ApplyRetention decides which of a job's snapshots stay. Those of ListPinnedSnapshots stay regardless.
func (s StorageInventory) ApplyRetention(policy RetentionPolicy) RetentionResult {
	if s.State.Intent == journal.IntentDeleted {
		return s.expireDeletedJob()
	}
	var result RetentionResult
	var candidates []retentionCandidate
	consider := func(parent SnapshotDirectory, run *journal.Run) {
		for _, entry := range parent.Snapshots {
			if entry.Complete {
				candidates = append(candidates, retentionCandidate{entry, run})
			}
		}
	}
	writers, runsByNumber := s.indexRuns()
	current := s.State.Current
	var observed Observation

	for _, parent := range s.Checkpoints {
		switch run := writers[parent.Path]; {
		case run == nil:
			result.UntrackedDirectories = append(result.UntrackedDirectories, parent.Path)
		case current != nil && run.Number == current.Number:
			if observed.Checkpoints = parent.Snapshots; !current.IsLive() {
				consider(parent, run)
			}
		case s.isRetired(run):
			consider(parent, run)
			result.InactiveDirectories = append(result.InactiveDirectories, parent.Path)
		}
	}
	for _, parent := range s.Savepoints {
		run, isScheduled := writers[parent.Path], strings.HasSuffix(parent.Path, ScheduledSuffix)
		if isScheduled {
			run = runsByNumber[ParseSavepointRunNumber(storage.Base(parent.Path))]
		}
		for _, entry := range parent.Snapshots {
			isLastKnown := current != nil && current.LastKnownSnapshot != nil && current.LastKnownSnapshot.Path == entry.Path
			if isLastKnown || current != nil && slices.Contains(current.StopDirs, parent.Path) {
				observed.StopSavepoints = append(observed.StopSavepoints, entry)
			}
		}
		if run == nil {
			result.Keep = append(result.Keep, parent.listCompletePaths()...)
			continue
		}
		consider(parent, run)
		// A savepoint of the current run that has no metadata may still be being written.
		isComplete := len(parent.Snapshots) > 0 && len(parent.listCompletePaths()) == len(parent.Snapshots)
		if s.isRetired(run) || isScheduled && isComplete {
			result.InactiveDirectories = append(result.InactiveDirectories, parent.Path)
		}
	}

	s.applyQuota(candidates, policy, &result)
	latest, err := decision{State: s.State, observed: observed}.resolveLatestState()
	if result.LineageError = err; latest.snapshot != nil {
		result.Keep = append(result.Keep, latest.snapshot.Path)
	}
	return result
}

func (s StorageInventory) applyQuota(candidates []retentionCandidate, policy RetentionPolicy, result *RetentionResult) {
	slices.SortStableFunc(candidates, func(a, b retentionCandidate) int { return cmp.Or(b.run.Number-a.run.Number, cmp.Compare(b.ID, a.ID)) })
	for _, candidate := range candidates {
		isRecent := !policy.Since.IsZero() && candidate.Time.After(policy.Since)
		if policy.Count <= 0 && !isRecent && !BelongsToCurrentRun(s.Directory, s.State.Current, candidate.Path) {
			result.Expired = append(result.Expired, candidate.Path)
			continue
		}
		result.Keep = append(result.Keep, candidate.Path)
		// The snapshots of a run that restored the wrong state must not displace valid ones.
		if !candidate.run.RestoreMismatch {
			policy.Count--
		}
	}
}

// indexRuns returns the run of each directory that the journal names, and the runs by number.
func (s StorageInventory) indexRuns() (byDirectory map[string]*journal.Run, byNumber map[int]*journal.Run) {
	byDirectory, byNumber = map[string]*journal.Run{}, map[int]*journal.Run{}
	for i := range s.Runs {
		run := &s.Runs[i]
		byNumber[run.Number], byDirectory[s.Directory.CheckpointsOf(run.FlinkJobID)] = run, run
		for _, dir := range run.StopDirs {
			byDirectory[dir] = run
		}
		if run.Sample != nil {
			byDirectory[storage.Dir(run.Sample.Path)] = run
		}
	}
	// The later jobs of a batch run have their own checkpoint directories.
	for _, parent := range s.Checkpoints {
		if byDirectory[parent.Path] == nil {
			s.indexBatchDirectory(parent.Path, byDirectory)
		}
	}
	return byDirectory, byNumber
}

func (s StorageInventory) indexBatchDirectory(path string, byDirectory map[string]*journal.Run) {
	for i := range s.Runs {
		if run := &s.Runs[i]; run.IsBatch() && s.isRetired(run) && flink.JobID(storage.Base(path)).IsInSequenceOf(run.FlinkJobID) {
			byDirectory[path] = run
		}
	}
}

func (s StorageInventory) isRetired(run *journal.Run) bool {
	return run.Phase == journal.PhaseEnded && (s.State.Current == nil || s.State.Current.Number != run.Number)
}

// FindUnusedReports maps each run's report directory to whether it can be deleted together with deletedPaths.
func (s StorageInventory) FindUnusedReports(deletedPaths []string) map[string]bool {
	isDeleted := map[string]bool{}
	for _, path := range deletedPaths {
		isDeleted[path] = true
	}
	remains := func(parent SnapshotDirectory) bool {
		return slices.ContainsFunc(parent.listCompletePaths(), func(path string) bool { return !isDeleted[path] })
	}
	writers, _ := s.indexRuns()
	hasSnapshot := map[int]bool{}
	for _, parent := range s.Checkpoints {
		if run := writers[parent.Path]; run != nil && remains(parent) {
			hasSnapshot[run.Number] = true
		}
	}
	for _, parent := range s.Savepoints {
		if remains(parent) {
			hasSnapshot[ParseSavepointRunNumber(storage.Base(parent.Path))] = true
		}
	}
	isUnused := map[string]bool{}
	for i, id := range s.State.FormerStandbys {
		// The cause of a loss may name a trace in the reports of the latest one.
		isUnused[s.Directory.ReportsOf(id)] = s.State.StandbyLoss == nil || i < len(s.State.FormerStandbys)-1
	}
	for _, run := range s.Runs {
		isNeeded := hasSnapshot[run.Number] || mayReferTo(s.State.LastFailure, run) || mayWritePreCopy(s.State.Current, run)
		isUnused[s.Directory.ReportsOf(run.FlinkJobID)] = s.isRetired(&run) && !isNeeded
	}
	return isUnused
}

// mayReferTo reports whether the failure's cause may direct the user to a trace in the run's reports.
func mayReferTo(failure *journal.Failure, run journal.Run) bool {
	if failure != nil && failure.Run == 0 { // An earlier drey stored only the text.
		return strings.Contains(failure.Cause, string(run.FlinkJobID))
	}
	return failure != nil && run.Number >= failure.Run
}

// ParseSavepointRunNumber returns the run that a savepoint directory is named for, or zero.
func ParseSavepointRunNumber(name string) int {
	prefix, _, _ := strings.Cut(name, "-")
	run, _ := strconv.Atoi(prefix)
	return run
}

func (d SnapshotDirectory) listCompletePaths() (paths []string) {
	for _, entry := range d.Snapshots {
		if entry.Complete {
			paths = append(paths, entry.Path)
		}
	}
	return paths
}

// expireDeletedJob expires everything that the job's runs wrote. A run that has started since the journal was read is
// untracked, so its files stay.
func (s StorageInventory) expireDeletedJob() (result RetentionResult) {
	writers, runsByNumber := s.indexRuns()
	expire := func(parent SnapshotDirectory) {
		result.InactiveDirectories = append(result.InactiveDirectories, parent.Path)
		result.Expired = append(result.Expired, parent.listCompletePaths()...)
	}
	for _, parent := range s.Checkpoints {
		if writers[parent.Path] == nil {
			result.UntrackedDirectories = append(result.UntrackedDirectories, parent.Path)
		} else {
			expire(parent)
		}
	}
	for _, parent := range s.Savepoints {
		if runsByNumber[ParseSavepointRunNumber(storage.Base(parent.Path))] != nil {
			expire(parent)
		} else {
			result.Keep = append(result.Keep, parent.listCompletePaths()...)
		}
	}
	return result
}
