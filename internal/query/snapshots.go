package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// Snapshot is a checkpoint or savepoint in a job's directory.
type Snapshot struct {
	// Path is the snapshot's directory.
	Path string `json:"path"`
	// ID is Flink's checkpoint id.
	ID int64 `json:"id"`
	// Kind is checkpoint, savepoint, stop-savepoint, drained-savepoint or unknown.
	Kind snapshot.Kind `json:"kind"`
	// Run is the number of the run that wrote the snapshot.
	Run int `json:"run"`
	// Time is when the snapshot's metadata was written.
	Time time.Time `json:"time"`
	// Size is the total size in bytes.
	Size int64 `json:"size"`
	// IsIntact is true if the metadata is valid and no file is missing or truncated.
	IsIntact bool `json:"whole"`
	// Problem is the first defect of a snapshot that is not intact.
	Problem string `json:"problem"`
	// IsAncestor is true if the job's current state descends from the snapshot.
	IsAncestor bool `json:"inLine"`
	// IsLatest is true if the job would resume from the snapshot.
	IsLatest bool `json:"latest"`
}

// ListSnapshots lists and verifies the snapshots of a job's latest runs, the newest first.
func ListSnapshots(ctx context.Context, p *project.Project, job string, limit int) ([]Snapshot, observe.Status, error) {
	runs, status, err := ListRuns(ctx, p, job, limit)
	if err != nil {
		return nil, status, err
	}
	directory := p.JobDirectory(job)
	savepointDirs, err := project.IgnoreNotExist(p.Store.List(ctx, directory.Savepoints()))
	if err != nil {
		return nil, status, err
	}
	byRun, err := concurrent.Map(ctx, project.MaxConcurrentCalls, runs, func(run journal.Run) ([]Snapshot, error) {
		entries, err := observe.ListRunSnapshots(ctx, p, directory, run, savepointDirs)
		if err != nil {
			return nil, err
		}
		return verifySnapshots(ctx, p, observe.WithRelocation(p.Store, directory, status.Head, directory.Checkpoints()), run, entries)
	})
	if err != nil {
		return nil, status, err
	}
	all, lineage := append([]Snapshot{}, slices.Concat(byRun...)...), observe.TraceLineage(directory, runs, status.Head.Current)
	for i, listed := range all {
		maxID, isAncestor := lineage[listed.Run]
		all[i].IsAncestor, all[i].IsLatest = isAncestor && listed.ID <= maxID, listed.Path == status.LatestSnapshot
	}
	slices.SortFunc(all, func(a, b Snapshot) int { return cmp.Or(b.Run-a.Run, cmp.Compare(b.ID, a.ID)) })
	return all, status, nil
}

// verifySnapshots lists each directory that a run's checkpoints share only once.
func verifySnapshots(ctx context.Context, p *project.Project, store storage.Store, run journal.Run, entries []snapshot.Entry) (all []Snapshot, _ error) {
	verify := snapshot.NewVerifier(store)
	for _, entry := range entries {
		listed := Snapshot{Path: entry.Path, ID: entry.ID, Run: run.Number, Time: entry.Time, Kind: snapshot.UnknownKind}
		switch found, err := observe.ReadAndVerifySnapshot(ctx, p.Store, storage.Join(entry.Path, snapshot.MetadataName), verify); {
		case err != nil:
			return nil, err
		case errors.Is(found.Err, fs.ErrNotExist):
			continue // Flink has just replaced it.
		case found.Err != nil:
			listed.Problem = found.Err.Error()
		default:
			if listed.Kind, listed.Size, listed.IsIntact = found.Metadata.Kind, found.Metadata.Size, len(found.Problems) == 0; !listed.IsIntact {
				listed.Problem = found.Problems[0].String()
			}
		}
		all = append(all, listed)
	}
	return all, nil
}

// maxVerifyAttempts limits the retries when a running job replaces the checkpoint that is being verified.
const maxVerifyAttempts = 20

// Verification is the result of the verify command.
type Verification struct {
	// Job is the job's name, or empty if the argument was a path.
	Job string `json:"job"`
	// Path is the snapshot's directory.
	Path string `json:"path"`
	// ID is Flink's checkpoint id.
	ID int64 `json:"id"`
	// Kind is checkpoint, savepoint, stop-savepoint, drained-savepoint or unknown.
	Kind snapshot.Kind `json:"kind"`
	// Files is the number of state files, without the metadata.
	Files int `json:"files"`
	// Size is the total size in bytes.
	Size int64 `json:"size"`
	// IsIntact is true if Problems and Damage are empty.
	IsIntact bool `json:"whole"`
	// Problems are the missing and truncated files.
	Problems []snapshot.Problem `json:"problems"`
	// Damage describes how the metadata differs from its recorded checksum, if it does.
	Damage string `json:"damage"`
}

// Verify checks the snapshot at path. A missing or truncated file is an element of Problems, not an error.
func Verify(ctx context.Context, store storage.Store, path string) (Verification, error) {
	metadata, err := observe.ReadCheckedMetadata(ctx, store, path)
	if mismatch, ok := errors.AsType[*observe.ChecksumError](err); ok {
		return Verification{Path: mismatch.Snapshot, Kind: snapshot.UnknownKind, Problems: []snapshot.Problem{}, Damage: mismatch.Error()}, nil
	}
	if err != nil {
		return Verification{}, err
	}
	problems, err := snapshot.Verify(ctx, store, metadata)
	return Verification{
		Path: metadata.Path, ID: metadata.ID, Kind: metadata.Kind, Files: metadata.FileCount, Size: metadata.Size,
		IsIntact: err == nil && len(problems) == 0, Problems: append([]snapshot.Problem{}, problems...),
	}, err
}

// VerifyJob checks the snapshot that a job would resume from.
func VerifyJob(ctx context.Context, p *project.Project, job string) (Verification, error) {
	var last Verification
	var lastErr error
	var lastPath string
	for range maxVerifyAttempts {
		status, err := observe.GetStatus(ctx, p, job)
		switch {
		case err != nil:
			return Verification{}, err
		case status.LatestSnapshot == "":
			return Verification{}, fmt.Errorf("%s has no snapshot to resume from: %s", job, cmp.Or(status.Detail, "it is "+string(status.State)))
		case status.LatestSnapshot == lastPath:
			return last, lastErr // It was not replaced, so the damage is real.
		}
		lastPath = status.LatestSnapshot
		last, lastErr = Verify(ctx, observe.WithRelocation(p.Store, p.JobDirectory(job), status.Head, lastPath), lastPath)
		if last.Job = job; last.IsIntact {
			return last, nil
		}
	}
	return Verification{}, project.NewUnknownError("%s replaced its checkpoint during each of %d attempts to verify it; run the command again", job, maxVerifyAttempts)
}
