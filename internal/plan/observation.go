package plan

import (
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/snapshot"
)

// Observation is what storage and clusters report about a job at one time.
type Observation struct {
	// Now is by drey's clock, which may differ from the storage's and Flink's by minutes.
	Now time.Time
	// StorageClock, or the error in reading it, is set if NeedsStorageClock.
	StorageClock      StorageClock
	StorageClockError error
	// Nonce is 32 fresh hex digits, for a step that needs an id.
	Nonce     string
	Directory journal.JobDirectory

	Current, Next, Standby RunObservation
	// Checkpoints and StopSavepoints are Current's, listed after Current was observed, and so after any confirmation of its termination.
	Checkpoints, StopSavepoints []snapshot.Entry

	// RollbackBlocker is why this process cannot execute the pending rollback.
	RollbackBlocker error

	// Inspections, by path, Conflicts and LocalBuild are set only after a step has requested them.
	Inspections map[string]Inspection
	Conflicts   *StartConflicts
	LocalBuild  *LocalBuild
}

// toFlinkTime converts a time by drey's clock to the clock of the current run's JobManager.
func (o Observation) toFlinkTime(t time.Time) time.Time { return t.Add(o.Current.ClockOffset) }

// getAge returns the time since an event that the current run's JobManager has dated.
func (o Observation) getAge(event rest.Millis) time.Duration {
	return o.toFlinkTime(o.Now).Sub(event.Time())
}

// StorageClock holds times by the storage's clock, which also dates the checkpoints.
type StorageClock struct {
	// HeadWrittenAt is the time of the newest record, which is no earlier than the start of the current run.
	Now, HeadWrittenAt time.Time
}

// LocalBuild is the result of the staged run's main() on drey's machine.
type LocalBuild struct {
	Reports runner.Reports
	// Unavailable is why the job cannot be checked on this machine.
	Unavailable string
}

// RunObservation is the part of an Observation about one run. Its fields are collected in order.
type RunObservation struct {
	// HasTerminatedJob: a batch run has no active job, and Flink lists one that has terminated. Job is then nil.
	HasTerminatedJob bool
	Submission       Submission
	// Cluster has no State if its provider is unreachable.
	Cluster cluster.Status
	// QueryError is why the provider or Flink did not answer. If it is nil, a nil Job means that Flink does not have the job.
	QueryError error
	Job        *rest.Job
	// ClockOffset is how far the JobManager's clock is ahead of drey's. It is 0 if unknown.
	ClockOffset time.Duration
	// JobManagerID is the JobManager that reported the job as absent.
	JobManagerID string
	// JobManagerTime is gathered for a job that has finished without a stop, until its runner has reported the result.
	JobManagerTime time.Time

	// Stats and Failures are gathered while a run starts and after a stop has failed, and Stats for a probe or a slow stop too.
	Stats    *rest.Checkpoints
	Failures []rest.Failure
	// SlotDemand is gathered while a task of the current run waits for a slot, while the job has a full standby, and
	// while a rescale needs more slots.
	SlotDemand *Slots
	// Stop is nil while Flink does not know the run's stop.
	Stop *rest.Operation
	// PreCopy is gathered while the staged run has requested one, and is nil while Flink does not know it.
	PreCopy *rest.Operation
	// Slots is the size of a staged run's own cluster.
	Slots   int
	Reports runner.Reports
}

// HasCompletedStop reports whether Flink has finished the job with the savepoint of drey's stop.
func (o RunObservation) HasCompletedStop() bool {
	isFinished := o.Job != nil && o.Job.State == flink.Finished
	return isFinished && o.Stop != nil && o.Stop.Location != ""
}

// Submission is the result of this command's own launch of a run.
type Submission struct {
	State SubmissionState
	Err   error
}

// SubmissionState is the progress of a launch.
type SubmissionState int

// The states of a launch.
const (
	// SubmissionDue: not sent, or not answered, and so to be repeated with the same id.
	SubmissionDue SubmissionState = iota
	SubmissionInProgress
	// SubmissionSettled: the JobManager has the job, or will never accept a submission of it.
	SubmissionSettled
	// SubmissionRejected: Flink answered with Submission.Err. Another command's submission may still succeed.
	SubmissionRejected
)

// Inspection is a snapshot, read and verified.
type Inspection struct {
	Metadata *snapshot.Metadata
	Problems []snapshot.Problem
	// Err is set if the metadata is absent or unreadable, and never for a storage failure.
	Err error
	// Writer is nil unless one of drey's runs wrote the snapshot.
	Writer *SnapshotWriter
}

// SnapshotWriter is the run that wrote a snapshot.
type SnapshotWriter struct {
	Run journal.Run
	// Graph is nil if the run has no report.
	Graph *runner.Graph
}

// StartConflicts is what could make a start unsafe, outside the job's own journal.
type StartConflicts struct {
	// UntrackedJobs are copies of this job that the journal does not know.
	UntrackedJobs []ExternalJob
	// Owner is the other job whose directory contains the request's From.
	Owner *SnapshotOwner

	// The rest is gathered only for a job's first start.

	// SameNameJobs have the job's name and were started by something else.
	SameNameJobs []ExternalJob
	// Orphans are jobs with state that the job file no longer names.
	Orphans []string
	// RenamedTo is the present name of a job that had this one's.
	RenamedTo string
	// OldSnapshot is the newest snapshot in the job's directory, or in the directories that its configuration used to name.
	OldSnapshot string
}

// ExternalJob is a Flink job or a YARN application.
type ExternalJob struct {
	ID      string
	Cluster string
	URL     string
}

// SnapshotOwner is the other job that wrote a snapshot.
type SnapshotOwner struct {
	Job string
	// IsOrphan: it is of this project, and the job file no longer names it.
	IsOrphan bool
	IsLive   bool
}
