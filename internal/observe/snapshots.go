package observe

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"

	"drey/internal/concurrent"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// FindJobDirectory returns JOB for a path of the form JOB/checkpoints/FLINK_JOB_ID/chk-N or JOB/savepoints/RUN-TIME/NAME.
func FindJobDirectory(snapshotPath string) (_ journal.JobDirectory, ok bool) {
	root := storage.Dir(storage.Dir(snapshotPath))
	directory := journal.JobDirectory(storage.Dir(root))
	return directory, root == directory.Checkpoints() || root == directory.Savepoints()
}

// ListRunSnapshots lists a run's complete snapshots.
func ListRunSnapshots(ctx context.Context, p *project.Project, directory journal.JobDirectory, run journal.Run, savepointDirs []storage.Entry) ([]snapshot.Entry, error) {
	checkpoints, err := snapshot.ListCheckpoints(ctx, p.Store, directory.CheckpointsOf(run.FlinkJobID))
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(slices.Clone(savepointDirs), func(dir storage.Entry) bool {
		return !dir.IsDir || plan.ParseSavepointRunNumber(dir.Name) != run.Number
	})
	savepoints, err := concurrent.Map(ctx, project.MaxConcurrentCalls, own, func(dir storage.Entry) ([]snapshot.Entry, error) {
		return snapshot.ListSavepoints(ctx, p.Store, storage.Join(directory.Savepoints(), dir.Name))
	})
	return slices.DeleteFunc(append(checkpoints, slices.Concat(savepoints...)...), func(entry snapshot.Entry) bool { return !entry.Complete }), err
}

// ListSnapshotsUnder lists the snapshots in root and in its direct subdirectories.
func ListSnapshotsUnder(ctx context.Context, store storage.Store, root string) ([]snapshot.Entry, error) {
	children, err := project.IgnoreNotExist(store.List(ctx, root))
	if err != nil || len(children) == 0 {
		return nil, err
	}
	dirs := []string{root}
	for _, child := range children {
		if child.IsDir {
			dirs = append(dirs, storage.Join(root, child.Name))
		}
	}
	var all []snapshot.Entry
	for _, dir := range dirs {
		checkpoints, err := snapshot.ListCheckpoints(ctx, store, dir)
		if err != nil {
			return nil, err
		}
		savepoints, err := snapshot.ListSavepoints(ctx, store, dir)
		if err != nil {
			return nil, err
		}
		all = append(append(all, checkpoints...), savepoints...)
	}
	return all, nil
}

// TraceLineage maps the number of each ancestor of current to the highest snapshot id that current inherits from it.
func TraceLineage(directory journal.JobDirectory, newestFirst []journal.Run, current *journal.Run) map[int]int64 {
	lineage := map[int]int64{}
	if current == nil {
		return lineage
	}
	if !current.RestoreMismatch {
		lineage[current.Number] = math.MaxInt64
	}
	restored := current.Restored
	for _, run := range newestFirst {
		if restored == nil {
			break
		}
		_, isCheckpoint := storage.SplitRelative(directory.CheckpointsOf(run.FlinkJobID), restored.Path)
		names, isSavepoint := storage.SplitRelative(directory.Savepoints(), restored.Path)
		if isCheckpoint || isSavepoint && plan.ParseSavepointRunNumber(names[0]) == run.Number {
			lineage[run.Number], restored = restored.ID, run.Restored
		}
	}
	return lineage
}

// InspectSnapshot reads and verifies the snapshot at path, and finds the run that wrote it.
func (j *Job) InspectSnapshot(ctx context.Context, path string) (plan.Inspection, error) {
	// This comes first, so that the snapshot is verified as late as possible.
	writer, err := j.FindWriter(ctx, path)
	if err != nil {
		return plan.Inspection{}, err
	}
	found, err := ReadAndVerifySnapshot(ctx, j.Cache, path, snapshot.NewVerifier(WithRelocation(j.Project.Store, j.Directory, j.Head, path)))
	found.Writer = writer
	if err == nil {
		err = j.readOffsets(ctx, &found)
	}
	return found, err
}

// ReadAndVerifySnapshot returns an error only if the storage fails. A missing or damaged snapshot is reported in found.
func ReadAndVerifySnapshot(ctx context.Context, store storage.Store, path string, verify snapshot.VerifyFunc) (found plan.Inspection, err error) {
	found.Metadata, found.Err = ReadCheckedMetadata(ctx, store, path)
	_, isChanged := errors.AsType[*ChecksumError](found.Err)
	switch _, isMalformed := errors.AsType[*snapshot.FormatError](found.Err); {
	case found.Err == nil:
		found.Problems, err = verify(ctx, found.Metadata)
	case !isMalformed && !isChanged && !errors.Is(found.Err, fs.ErrNotExist):
		err = found.Err
	}
	return found, err
}

// readOffsets adds the Kafka offsets to found, for the check of the job's topics.
func (j *Job) readOffsets(ctx context.Context, found *plan.Inspection) error {
	isLive := j.Head.Current.IsLive()
	// The topics were checked before the stop, so reading them again would only extend the pause.
	isChecked := j.hasReadOffsets && !isLive
	if isChecked || found.Metadata == nil || len(found.Problems) > 0 {
		return nil
	}
	err := found.Metadata.ReadOffsets(ctx, j.Project.Store)
	if errors.Is(err, fs.ErrNotExist) {
		*found = plan.Inspection{Err: err}
		return nil
	}
	j.hasReadOffsets = err == nil && isLive && j.Head.Next != nil
	return err
}

// FindWriter returns the run, of any job, whose directories contain the snapshot at path. It omits the current run's graph,
// which every observation has.
func (j *Job) FindWriter(ctx context.Context, path string) (*plan.SnapshotWriter, error) {
	directory, isInJobDirectory := FindJobDirectory(path)
	if !isInJobDirectory {
		return nil, nil
	}
	parent := storage.Dir(path)
	isSavepoint := storage.Dir(parent) == directory.Savepoints()
	isWriter := func(run journal.Run) bool {
		return parent == directory.CheckpointsOf(run.FlinkJobID) || isSavepoint && plan.ParseSavepointRunNumber(storage.Base(parent)) == run.Number
	}
	if current := j.Head.Current; current != nil && directory == j.Directory && isWriter(*current) {
		return &plan.SnapshotWriter{Run: *current}, nil
	}
	run, err := searchRuns(ctx, journal.Journal{Store: j.Project.Store, Dir: directory.Journal()}, isWriter)
	var writer *plan.SnapshotWriter
	if run != nil {
		var reports runner.Reports
		reports, err = runner.ReadReports(ctx, j.Cache, directory.ReportsOf(run.FlinkJobID))
		writer = &plan.SnapshotWriter{Run: *run, Graph: reports.Graph}
	}
	if errors.Is(err, fs.ErrPermission) {
		return writer, nil // A job may start from another team's snapshot without read access to that team's journal.
	}
	return writer, err
}

// searchRuns reads older records only if the latest runs do not match.
func searchRuns(ctx context.Context, history journal.Journal, matches func(journal.Run) bool) (*journal.Run, error) {
	head, err := history.ReadHead(ctx)
	for limit := 4; err == nil; limit *= 8 {
		var runs []journal.Run
		runs, err = history.ListRuns(ctx, head, limit)
		if index := slices.IndexFunc(runs, matches); index >= 0 {
			return &runs[index], nil
		}
		if limit >= head.RunCount {
			break
		}
	}
	return nil, err
}
