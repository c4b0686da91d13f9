package plan

import (
	"cmp"
	"fmt"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/release"
	"drey/internal/storage"
)

// Flink restarts a job indefinitely. A start has failed after maxStartFailures, or when the tasks still do not run
// startTimeout after a failure.
const (
	maxStartFailures = 3
	startTimeout     = 2 * time.Minute
)

// advanceStart takes a run from its open gate to its first checkpoint.
func (d decision) advanceStart() Step {
	run, observed := d.Current, d.observed.Current
	// A batch run may take no checkpoint, and its result reports any failure.
	if isSubmitted := observed.Job != nil && run.Restored == nil || observed.HasTerminatedJob; run.IsBatch() && isSubmitted {
		return d.markStartVerified(nil)
	}
	// The previous run's cluster may outlive its job, as when its main() continues.
	if observed.Cluster.IsTaskManagerBlocked && len(d.ClustersToDelete) > 0 {
		return d.deleteIdleCluster()
	}
	if observed.Job == nil {
		switch {
		case observed.Reports.Failure != "":
			return d.abortCurrentRun(d.explainRunnerFailure(run, observed.Reports.Failure))
		case observed.Submission.State == SubmissionRejected:
			return d.abortCurrentRun(observed.Submission.Err.Error())
		case run.Instance.Mode == cluster.Application:
			return newStep(ActionWait, "submitting run %d", run.Number)
		}
		return launchRun(run, observed, "submitting run %d")
	}

	if misplaced := d.findMisplacedCheckpoint(); misplaced != nil {
		d.editCurrentRun().LastKnownSnapshot = misplaced
		return d.abortCurrentRun(fmt.Sprintf("Flink wrote its checkpoint to %s, outside %s", misplaced.Path, d.observed.Directory.Checkpoints()))
	}
	first, job := d.findNewestSnapshot(), observed.Job
	isRestored := observed.Stats != nil && (run.Restored == nil || observed.Stats.Latest.Restored != nil)
	isReady := job.AreAllTasksRunning() && isRestored
	isBatchRunning := run.CheckpointInterval == 0 && job.State == flink.Running && job.Tasks.Running+job.Tasks.Finished > 0
	if isBatchRunning || isReady && first != nil {
		return d.markStartVerified(first)
	}
	failures := observed.listRecentFailures()
	// The offset of Flink's clock may be unknown, so the run's own age must exceed the timeout too.
	isLate := !isReady && d.observed.Now.Sub(run.StartedAt) > startTimeout
	hasTimedOut := isLate && len(failures) > 0 && d.observed.getAge(failures[len(failures)-1].Time) > startTimeout
	if len(failures) >= maxStartFailures || hasTimedOut {
		cause := withDetail(flink.FormatRootCause(failures[0].Trace), observed.SlotDemand.String())
		return d.abortCurrentRun(fmt.Sprintf("%s\nThe full trace is in drey logs %s --run %d.", cause, d.request.Job, run.Number))
	}
	if isReady {
		return newStep(ActionTriggerCheckpoint, "run %d runs; taking its first checkpoint", run.Number).withTarget(run, observed)
	}
	return newWaitStep(fmt.Sprintf("waiting for the tasks of run %d", run.Number), observed.Cluster.Detail, observed.SlotDemand.String())
}

// listRecentFailures returns the failures since the job last completed a checkpoint.
func (o RunObservation) listRecentFailures() []rest.Failure {
	for i, failure := range o.Failures {
		if o.Stats != nil && o.Stats.Latest.Completed != nil && failure.Time < o.Stats.Latest.Completed.TriggeredAt {
			return o.Failures[:i]
		}
	}
	return o.Failures
}

// describeRestoreMismatch compares the snapshot that Flink has restored with the recorded one. It returns "" if they match.
func (d decision) describeRestoreMismatch() string {
	run, stats := d.Current, d.observed.Current.Stats
	if stats == nil || run.StartVerified || run.RestoreMismatch {
		return ""
	}
	expected, actual := "", ""
	if run.Restored != nil {
		expected = run.Restored.Path
	}
	if len(run.StateEdits) > 0 {
		expected = d.observed.Directory.DerivedSnapshotOf(run.FlinkJobID)
	}
	if restored := stats.Latest.Restored; restored != nil {
		actual = storage.Clean(restored.Path)
		// After a failover Flink names the run's own checkpoint.
		if d.isCurrentCheckpoint(actual) {
			return ""
		}
	} else if stats.Counts.Total == 0 {
		return "" // The statistics may predate the restore.
	}
	if actual == expected {
		return ""
	}
	return fmt.Sprintf("Flink restored %s instead of %s", cmp.Or(actual, "nothing"), cmp.Or(expected, "nothing"))
}

func (d decision) findMisplacedCheckpoint() *journal.Snapshot {
	stats := d.observed.Current.Stats
	if stats == nil || stats.Latest.Completed == nil {
		return nil
	}
	latest := stats.Latest.Completed
	path := storage.Clean(latest.Path)
	if d.isCurrentCheckpoint(path) || d.Current.Restored != nil && latest.ID <= d.Current.Restored.ID {
		return nil
	}
	return &journal.Snapshot{Path: path, ID: latest.ID}
}

func (d decision) markStartVerified(first *journal.Snapshot) Step {
	run := d.editCurrentRun()
	if run.Phase, run.StartVerified, run.LastKnownSnapshot = journal.PhaseRunning, true, first; run.IsBatch() {
		return d.recordState("run %d runs", run.Number)
	}
	if d.LastGoodRelease == nil || !release.EqualExceptParallelism(*d.LastGoodRelease, run.Release) {
		d.PreviousGoodRelease = d.LastGoodRelease
	}
	d.LastGoodRelease = &run.Release
	d.clearRollback()
	if isSameRelease(d.RejectedRelease, d.LastGoodRelease) {
		d.RejectedRelease = nil
	}
	if isSameRelease(d.RejectedRelease, d.PreviousGoodRelease) {
		d.PreviousGoodRelease = nil
	}
	if first == nil {
		return d.recordState("run %d runs as a batch job, without checkpoints", run.Number)
	}
	return d.recordState("run %d has its first checkpoint, %s", run.Number, storage.Base(first.Path))
}

func (d decision) abortCurrentRun(cause string) Step {
	step := d.cancelRun("run %d does not work; cancelling it", d.Current.Number)
	step.State.Current.Stop.Failure = cause
	return step
}
