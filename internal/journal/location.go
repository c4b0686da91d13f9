package journal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/storage"
)

// Location ties a record to the job directory that it was written in, so that a copied or moved journal is recognised.
type Location struct {
	// Directory is the job directory in the notation of the record's writer. The first release did not store it.
	Directory string `json:"directory,omitempty"`
	// RunDirectory is the job directory that Current's Flink job writes to, if that is not Directory.
	RunDirectory string `json:"runDirectory,omitempty"`
	// Family replaces the default family of Flink job ids in a copy, whose runs must not be mistaken for the original's.
	Family flink.JobIDPrefix `json:"family,omitempty"`
}

// Origin is another directory in which a journal's newest record was written.
type Origin struct {
	Directory string
	// IsCopy: the journal is still there, may be, or was when the project was first used here. Otherwise it was moved.
	IsCopy bool
	// Err is why a copy cannot be distinguished from a move or from a second path to the same directory.
	Err error
}

// IsCopy reports whether the record describes the runs and clusters of another state directory.
func (r Record) IsCopy() bool { return r.Origin != nil && r.Origin.IsCopy }

// IsInherited reports whether run was started from another state directory, of which the journal is a copy.
func (r Record) IsInherited(run *Run) bool {
	isStartedByDrey := run != nil && run.Purpose != PurposeAdopted
	return isStartedByDrey && r.Family != "" && !r.Family.Matches(run.FlinkJobID)
}

// OriginMarker names a file that exists once d's project is known to be a copy of the project of the job directory
// originDirectory. It keeps the project's other jobs copies when the original is moved or deleted.
func (d JobDirectory) OriginMarker(originDirectory string) string {
	return storage.Join(storage.Dir(string(d)), "_origins", fmt.Sprintf("%x", sha256.Sum256([]byte(storage.Dir(originDirectory)))))
}

// CopyFamily returns the family of the runs that start from a copied job directory.
func (d JobDirectory) CopyFamily() flink.JobIDPrefix {
	return flink.DeriveJobIDPrefix(storage.Dir(string(d)), storage.Base(string(d)))
}

// RebasePath returns the path that corresponds to one in the job directory oldDirectory, or in that job's project.
func (d JobDirectory) RebasePath(oldDirectory, path string) string {
	from, to := oldDirectory, string(d)
	if storage.Base(from) == storage.Base(to) {
		from, to = storage.Dir(from), storage.Dir(to)
	}
	if names, isBelow := storage.SplitRelative(from, path); isBelow {
		return storage.Join(to, names...)
	}
	return path
}

func (j Journal) getJobDirectory() JobDirectory { return JobDirectory(storage.Dir(j.Dir)) }

// rebaseRecord rewrites the paths of a freshly read record for the directory that it was read from.
func (j Journal) rebaseRecord(record *Record) {
	record.Directory = cmp.Or(record.Directory, inferDirectory(storage.Base(string(j.getJobDirectory())), record.State))
	if record.Directory == "" || record.Directory == string(j.getJobDirectory()) {
		return
	}
	runs := []*Run{record.Current, record.Next}
	for i := range record.Retired {
		runs = append(runs, &record.Retired[i])
	}
	for _, run := range runs {
		for _, path := range run.listPaths() {
			*path = j.getJobDirectory().RebasePath(record.Directory, *path)
		}
	}
	if record.Current.IsLive() {
		record.RunDirectory = cmp.Or(record.RunDirectory, record.Directory)
	}
	if record.RunDirectory == string(j.getJobDirectory()) {
		record.RunDirectory = ""
	}
}

func (r *Run) listPaths() []*string {
	if r == nil {
		return nil
	}
	paths := []*string{&r.From}
	if r.InheritedOptions != nil {
		paths = append(paths, &r.InheritedOptions.From)
	}
	for _, snapshot := range []*Snapshot{r.Restored, r.Replaced, r.Sample, r.LastKnownSnapshot} {
		if snapshot != nil {
			paths = append(paths, &snapshot.Path)
		}
	}
	for i := range r.StopDirs {
		paths = append(paths, &r.StopDirs[i])
	}
	if r.Stop != nil && r.Stop.Savepoint != nil {
		paths = append(paths, &r.Stop.Savepoint.Dir)
	}
	return paths
}

// inferDirectory finds the job directory of a record without one in the paths of its current run, newest first.
func inferDirectory(job string, state State) string {
	run := state.Current
	if run == nil {
		return ""
	}
	var snapshotParents []string
	for _, dir := range slices.Backward(run.StopDirs) {
		snapshotParents = append(snapshotParents, dir)
	}
	for _, snapshot := range []*Snapshot{run.LastKnownSnapshot, run.Sample, run.Restored} {
		// A restored snapshot without a run is one that the user chose, and may be anywhere.
		if snapshot != nil && (snapshot != run.Restored || snapshot.Run > 0) {
			snapshotParents = append(snapshotParents, storage.Dir(snapshot.Path))
		}
	}
	for _, parent := range snapshotParents {
		root := storage.Dir(parent)
		directory := JobDirectory(storage.Dir(root))
		if storage.Base(string(directory)) == job && (root == directory.Checkpoints() || root == directory.Savepoints()) {
			return string(directory)
		}
	}
	return ""
}

// inferDirectoryFromLaunch finds the job directory of a record that names no snapshot in what its runs were launched
// with. It returns "" if nothing names one.
func (j Journal) inferDirectoryFromLaunch(ctx context.Context, state State) (string, error) {
	job := storage.Base(string(j.getJobDirectory()))
	for _, run := range state.ListRuns() {
		// YARN's files may be outside the state directory, so only a journal beside them counts.
		if staging := storage.Dir(run.Instance.Dir); run.Instance.Owned && storage.Base(staging) == "_staging" {
			candidate := JobDirectory(storage.Join(storage.Dir(staging), job))
			if _, err := j.Store.Stat(ctx, candidate.Journal()); err == nil {
				return string(candidate), nil
			}
		}
		content, err := storage.ReadFile(ctx, j.Store, storage.Join(j.getJobDirectory().ReportsOf(run.FlinkJobID), "graph.json"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		var graph runner.Graph
		// The gate rejects any other checkpoint directory than the job's, but has yet to check a staged run's.
		if json.Unmarshal(content, &graph) != nil || run.Phase == PhaseStaged {
			continue
		}
		if directory := storage.Dir(storage.Clean(graph.CheckpointDir)); storage.Base(directory) == job {
			return directory, nil
		}
	}
	return "", nil
}

// resolveOrigin sets the Origin of a journal's newest record. A second path to the same directory is no origin.
func (j Journal) resolveOrigin(ctx context.Context, head Record) (Record, error) {
	if head.Directory == "" {
		directory, err := j.inferDirectoryFromLaunch(ctx, head.State)
		if err != nil {
			return Record{}, err
		}
		head.Directory = directory
		j.rebaseRecord(&head)
	}
	if head.Directory == "" || head.Directory == string(j.getJobDirectory()) {
		return head, nil
	}
	isAlias, err := storage.IsSameDirectory(ctx, j.Store, head.Directory, string(j.getJobDirectory()))
	if isAlias {
		return head, nil
	}
	head.Origin = &Origin{Directory: head.Directory}
	if err == nil {
		head.Origin.IsCopy, err = j.isCopied(ctx, head)
	}
	if err != nil {
		head.Origin.IsCopy, head.Origin.Err = true, err
	}
	if head.IsCopy() {
		head.detachFromOrigin(j.getJobDirectory())
	}
	head.WithdrawStandby() // Its runner reads the journal in the old directory.
	return head, ctx.Err()
}

// isCopied reports whether head came from head.Directory by a copy rather than by a move.
func (j Journal) isCopied(ctx context.Context, head Record) (bool, error) {
	if _, err := j.Store.Stat(ctx, j.getJobDirectory().OriginMarker(head.Directory)); !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	return j.isStillAtOrigin(ctx, head)
}

// isStillAtOrigin reports whether head.Directory holds the same record. Another journal may have begun there since.
func (j Journal) isStillAtOrigin(ctx context.Context, head Record) (bool, error) {
	original, err := Journal{Store: j.Store, Dir: JobDirectory(head.Directory).Journal()}.readRecord(ctx, head.Number)
	if !errors.Is(err, fs.ErrNotExist) {
		return err == nil && original.Time.Equal(head.Time), err
	}
	scheme, _, _ := storage.Split(head.Directory)
	host, _ := os.Hostname()
	isOtherHostsPath := scheme == "" && !strings.Contains(head.Actor+" ", "@"+host+" ")
	// A local cluster's provider rejects another host's run by itself.
	if isOtherHostsPath && head.Current.IsLive() && head.Current.Instance.Host == "" {
		return false, errors.New("it is not on this machine, and " + head.Actor + " left a run that writes there")
	}
	return false, nil
}

// detachFromOrigin keeps the history and the snapshots of a copied record, and drops every claim on runs, clusters and releases.
func (r *Record) detachFromOrigin(directory JobDirectory) {
	intent := IntentStopped
	if r.Intent == IntentDeleted {
		intent = IntentDeleted
	}
	r.State = State{RunCount: r.RunCount, Intent: intent, Current: r.Current}
	r.RunDirectory, r.Family = "", directory.CopyFamily()
	run := r.Current
	if run == nil {
		return
	}
	run.Phase, run.Stop, run.Instance.Owned = PhaseEnded, nil, false
	run.RestoreOptions, run.InheritedOptions = RestoreOptions{}, nil
	if run.Termination == nil || !run.Termination.IsExternal && run.Termination.Outcome != OutcomeFinished {
		run.Termination = &Termination{Outcome: OutcomeStopped, Time: r.Time, Cause: "copied from " + r.Origin.Directory + ", which keeps this run"}
	}
}
