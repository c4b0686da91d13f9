package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"

	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// NewCopyError returns the rejection of a command on a copied job that has run, with the commands that are allowed.
func (j *Job) NewCopyError(ctx context.Context) error {
	origin := j.Head.Origin
	observed, err := j.Observe(ctx, false)
	if err != nil {
		return err
	}
	newest := "PATH"
	if latest := plan.DeriveStatus(j.Name, j.Head.State, observed).Latest; latest != nil {
		newest = latest.Path
	}
	finding, confirmation := fmt.Sprintf("%s is a copy of %s", j.Directory, origin.Directory), ""
	if origin.Err != nil {
		finding = fmt.Sprintf("%s may be a copy of %s, which drey cannot check (%v)", j.Directory, origin.Directory, origin.Err)
		confirmation = " --yes"
	}
	return project.NewRejectedError("%s, and a copy never acts on the original's runs or clusters.\n"+
		"To start a second, independent job from the copy: drey up %s --from %s%s\n"+
		"To start it empty: drey up %[2]s --fresh%[4]s\n"+
		"To retire it in the copy: drey delete %[2]s\n%[5]s",
		finding, j.Name, newest, confirmation, j.describeOriginal(ctx))
}

// describeOriginal recommends finishing a move only if the copy is known to hold the original's newest state.
func (j *Job) describeOriginal(ctx context.Context) string {
	const manageAdvice = "To manage the original, point state: at it."
	original, err := journal.Journal{Store: j.Project.Store, Dir: journal.JobDirectory(j.Head.Origin.Directory).Journal()}.ReadHead(ctx)
	switch {
	case err != nil || original.Number < j.Head.Number:
		return manageAdvice
	case !original.Time.Equal(j.Head.Time) || original.Current.IsLive() || original.Next != nil:
		return manageAdvice + " The copy is outdated, since the original still runs or has changed: " +
			"to move the state, run drey down on the original and copy it again."
	}
	if _, err := j.Project.Store.Stat(ctx, j.Directory.OriginMarker(j.Head.Origin.Directory)); !errors.Is(err, fs.ErrNotExist) {
		return manageAdvice
	}
	return manageAdvice + " To finish a move, rename or delete the old directory."
}

// NewCheckpointPathMapper returns a function that maps a path below the checkpoints of head's origin, under any alias, to
// the same path in directory. Flink stores absolute paths for the files that checkpoints share.
func NewCheckpointPathMapper(directory journal.JobDirectory, head journal.Record) func(string) string {
	pattern := regexp.MustCompile(`^.*/` + regexp.QuoteMeta(storage.Base(head.Origin.Directory)) + `/checkpoints/([0-9a-f]{32}(?:/.*)?)$`)
	return func(path string) string {
		if match := pattern.FindStringSubmatch(path); match != nil {
			return storage.Join(directory.Checkpoints(), match[1])
		}
		return path
	}
}

// relocatedStore lists the files of checkpoints in the job's new directory, before their metadata is rewritten.
type relocatedStore struct {
	storage.Store
	mapPath func(string) string
}

// WithRelocation returns the store in which to verify the snapshot at snapshotPath, given its job's newest record.
func WithRelocation(store storage.Store, directory journal.JobDirectory, head journal.Record, snapshotPath string) storage.Store {
	if _, isOwn := storage.SplitRelative(string(directory), snapshotPath); head.Origin == nil || !isOwn {
		return store
	}
	return relocatedStore{store, NewCheckpointPathMapper(directory, head)}
}

func (s relocatedStore) List(ctx context.Context, dir string) ([]storage.Entry, error) {
	return s.Store.List(ctx, s.mapPath(dir))
}

// readRunDirectory returns what the current run has written to the job's former directory since a move.
func (j *Job) readRunDirectory(ctx context.Context) ([]snapshot.Entry, *runner.JobResult, error) {
	if j.Head.RunDirectory == "" {
		return nil, nil, nil
	}
	directory, id := journal.JobDirectory(j.Head.RunDirectory), j.Head.Current.FlinkJobID
	reports, err := runner.ReadReports(ctx, j.Cache, directory.ReportsOf(id))
	if err != nil {
		return nil, nil, err
	}
	checkpoints, err := snapshot.ListCheckpoints(ctx, j.Project.Store, directory.CheckpointsOf(id))
	return checkpoints, reports.JobResult, err
}

// mergeCheckpoints prefers the entries in own, since an alias of the job directory lists the same checkpoints.
func mergeCheckpoints(own, displaced []snapshot.Entry) []snapshot.Entry {
	newer := slices.DeleteFunc(displaced, func(entry snapshot.Entry) bool {
		return slices.ContainsFunc(own, func(other snapshot.Entry) bool { return other.Complete && other.ID >= entry.ID })
	})
	return append(newer, own...)
}

// rebaseReportedPaths converts the paths that Flink reports for the current run to the job's new directory.
func (j *Job) rebaseReportedPaths(observed *plan.RunObservation) {
	if j.Head.RunDirectory == "" || observed.Stats == nil {
		return
	}
	if restored := observed.Stats.Latest.Restored; restored != nil {
		restored.Path = j.Directory.RebasePath(j.Head.RunDirectory, restored.Path)
	}
	if completed := observed.Stats.Latest.Completed; completed != nil {
		completed.Path = j.Directory.RebasePath(j.Head.RunDirectory, completed.Path)
	}
}
