package journal

import (
	"fmt"
	"time"

	"drey/internal/flink"
	"drey/internal/storage"
)

// JobDirectory is a job's directory, <state>/<project>/<job>.
type JobDirectory string

// Journal holds the job's records.
func (d JobDirectory) Journal() string { return storage.Join(string(d), "journal") }

// Checkpoints holds a directory for each run, which Flink names.
func (d JobDirectory) Checkpoints() string { return storage.Join(string(d), "checkpoints") }

// CheckpointsOf holds one run's chk-N directories.
func (d JobDirectory) CheckpointsOf(id flink.JobID) string {
	return storage.Join(d.Checkpoints(), string(id))
}

// Savepoints holds a directory for each savepoint that was requested.
func (d JobDirectory) Savepoints() string { return storage.Join(string(d), "savepoints") }

// SavepointDir is the target of one savepoint, so that it can be found when Flink's response is lost.
func (d JobDirectory) SavepointDir(run int, now time.Time) string {
	return storage.Join(d.Savepoints(), fmt.Sprintf("%d-%s", run, now.UTC().Format("20060102T150405.000Z")))
}

// DefaultSavepointDir takes the savepoints that other clients request of a run without naming a directory.
func (d JobDirectory) DefaultSavepointDir(run int) string {
	return storage.Join(d.Savepoints(), fmt.Sprintf("%d-flink", run))
}

// Reports holds a directory for each run, which its runner writes to.
func (d JobDirectory) Reports() string { return storage.Join(string(d), "reports") }

// ReportsOf holds the reports of one run's runner.
func (d JobDirectory) ReportsOf(id flink.JobID) string { return storage.Join(d.Reports(), string(id)) }

// DerivedSnapshotOf is where the runner writes the snapshot that a run with StateEdits restores.
func (d JobDirectory) DerivedSnapshotOf(id flink.JobID) string {
	return storage.Join(d.ReportsOf(id), "state")
}

// PreCopyOf is the target of the savepoint that precedes the stop for the staged run id. Nothing restores it.
func (d JobDirectory) PreCopyOf(id flink.JobID) string {
	return storage.Join(d.ReportsOf(id), "pre-copy")
}

// Artifacts is shared by the project's jobs.
func (d JobDirectory) Artifacts() string { return storage.Join(storage.Dir(string(d)), "_artifacts") }
