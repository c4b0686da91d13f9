package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

const (
	missedIntervalsForLoss = 3
	// The runner reports a job's result within this time, unless its JobManager has died.
	resultReportDelay = 5 * time.Second
)

// liveness is what is known of a live run. The zero value means that Flink has the job, or is about to.
type liveness struct {
	// termination is set when the run's termination is confirmed.
	termination *journal.Termination
	// unresolved is the next step when the run is neither observed alive nor confirmed terminated.
	unresolved *Step
}

func newUnresolved(step Step) liveness { return liveness{unresolved: &step} }

// newClusterTermination takes a format with one verb, for the run number.
func (d decision) newClusterTermination(format string) liveness {
	return newUnresolved(newStep(ActionTerminateCluster, format, d.Current.Number).withTarget(d.Current, d.observed.Current))
}

func (d decision) determineLiveness() liveness {
	result := d.evaluateEvidence()
	// --assume-dead refers to the run as it was, not to one that the command has since started or observed alive.
	isAssumedDead := d.request.AssumeDeadRun == d.Current.Number && !d.request.Accepted
	switch {
	case result.unresolved == nil || !isAssumedDead:
		return result
	case d.observed.Current.Cluster.JobManagerPending && d.Current.Instance.Mode == cluster.Application:
		return d.newClusterTermination("YARN is about to restart run %d; terminating its cluster")
	}
	return d.newPresumedLost("assumed dead because of --assume-dead")
}

func (d decision) evaluateEvidence() liveness {
	run, observed := d.Current, d.observed.Current
	canTerminateCluster := run.Instance.Mode == cluster.Application && observed.Cluster.State != "" && observed.Cluster.State != cluster.StateLost
	switch {
	case observed.Job != nil && !observed.Job.State.IsTerminal():
		// If it has terminated since, this observation lacks its savepoints. The next one has them.
		return liveness{}
	case observed.Reports.JobResult != nil:
		return d.evaluateJobResult(*observed.Reports.JobResult, true)
	case observed.Job != nil:
		age := cmp.Or(observed.JobManagerTime, d.observed.Now).Sub(observed.Job.EndedAt.Time())
		isResultMissing := observed.Job.State == flink.Finished && !d.hasStopSavepoint()
		if isResultMissing && age < resultReportDelay {
			return newUnresolved(newStep(ActionWait, "run %d is ending", run.Number))
		}
		// The runner's report, or Flink's deletion of the checkpoints, will show whether drey's stop has finished the job.
		if isResultMissing && run.Stop != nil && observed.Stop == nil && len(d.observed.StopSavepoints) > 0 {
			return d.newUnknown("it has finished with a checkpoint after its stop savepoint, and Flink does not report the stop's result")
		}
		jobResult := runner.JobResult{State: observed.Job.State}
		if len(observed.Failures) > 0 {
			jobResult.Trace = observed.Failures[0].Trace
		}
		return d.evaluateJobResult(jobResult, false)
	case observed.Cluster.State == cluster.StateTerminated:
		return d.newTerminated(journal.OutcomeLost, withDetail("its cluster is gone", observed.Cluster.Detail))
	case observed.Cluster.State == cluster.StateTerminating && run.Instance.Owned:
		return d.newClusterTermination("run %d has lost its JobManager; terminating its TaskManagers")
	case observed.Cluster.State == cluster.StateTerminating:
		return newUnresolved(newStep(ActionWait, "waiting for the TaskManagers of run %d to terminate", run.Number))
	case observed.Cluster.State == cluster.StateLost && errors.Is(observed.QueryError, access.ErrDenied):
		return d.newUnknown(observed.QueryError.Error()) // A process still answers at its address.
	case observed.Cluster.State == cluster.StateLost && (observed.QueryError != nil || observed.JobManagerID != run.Instance.JobManagerID):
		return d.confirmLossByCheckpoints(withDetail("its cluster is lost and does not answer", observed.Cluster.Detail))
	case canTerminateCluster && isCancelRequested(run):
		return d.newClusterTermination("terminating the cluster of run %d")
	case observed.Cluster.JobManagerPending:
		return d.handleJobManagerFailover()
	case observed.QueryError != nil:
		return d.newUnknown(observed.QueryError.Error())
	case run.Instance.Mode == cluster.Application && run.Phase == journal.PhaseStarting, d.isBetweenJobs():
		return liveness{}
	case run.Instance.Mode == cluster.Application:
		// A JobManager that has just taken over lists the job late.
		return d.newUnknown("its cluster runs but does not list the job")
	case observed.JobManagerID != run.Instance.JobManagerID:
		return d.confirmLossByCheckpoints("another JobManager now answers at " + cmp.Or(observed.Cluster.URL, run.Instance.URL))
	case run.StartVerified || observed.Submission.State == SubmissionSettled:
		return d.newTerminated(journal.OutcomeLost, "the JobManager that was given the job does not have it")
	case run.Phase == journal.PhaseStopping:
		// A submission may have passed the gate and not be listed yet. Only the response to another one rules that out.
		return newUnresolved(launchRun(run, observed, "verifying that no submission of run %d is in progress"))
	}
	return liveness{}
}

func (d decision) newUnknown(reason string) liveness {
	return newUnresolved(newFinalStep(ActionUnknown, CodeUnreachable,
		"cannot tell whether run %d is alive: %s\nIf you are certain that it is dead, repeat with --assume-dead %[1]d.", d.Current.Number, reason))
}

// NeedsStorageClock reports whether only the age of its checkpoints can show that the current run has terminated.
func NeedsStorageClock(state journal.State, observed Observation) bool {
	run, current := state.Current, observed.Current
	if !run.IsLive() || current.Job != nil {
		return false
	}
	isOtherJobManager := current.QueryError == nil && current.JobManagerID != run.Instance.JobManagerID
	return current.Cluster.State == cluster.StateLost || isOtherJobManager && run.Instance.Mode != cluster.Application
}

// confirmLossByCheckpoints treats a run whose JobManager no longer answers as lost once it also stops checkpointing.
func (d decision) confirmLossByCheckpoints(evidence string) liveness {
	run := d.Current
	if run.Purpose == journal.PurposeAdopted {
		return d.newUnknown(evidence + ", and drey does not see its checkpoints")
	}
	clock := d.observed.StorageClock
	if err := d.observed.StorageClockError; err != nil {
		return d.newUnknown(evidence + ", and " + err.Error())
	}
	var last time.Time
	for _, checkpoint := range d.observed.Checkpoints {
		if checkpoint.Time.After(last) {
			last = checkpoint.Time
		}
	}
	if last.IsZero() {
		last = clock.HeadWrittenAt
	}
	timeout := missedIntervalsForLoss * cmp.Or(run.CheckpointInterval, run.Release.CheckpointInterval)
	if clock.Now.Sub(last) <= timeout {
		return newUnresolved(newStep(ActionWait, "%s, which does not prove run %d dead; waiting for %s without a checkpoint (or use --assume-dead %d)",
			evidence, run.Number, timeout, run.Number))
	}
	return d.newPresumedLost(fmt.Sprintf("%s, and no checkpoint has appeared for %s", evidence, timeout))
}

// newPresumedLost keeps cause even if the run has a stop savepoint, since it may complete a checkpoint until the record fences it.
func (d decision) newPresumedLost(cause string) liveness {
	result := d.newTerminated(journal.OutcomeLost, cause)
	if result.termination.Outcome == journal.OutcomeStopped {
		result.termination.Cause = cause
	}
	return result
}

func (d decision) evaluateJobResult(jobResult runner.JobResult, isReported bool) liveness {
	switch {
	case d.hasStopSavepoint() && (d.Current.Stop != nil || jobResult.State == flink.Finished):
		return d.newTerminated(journal.OutcomeStopped, "")
	case jobResult.State == flink.Failed:
		return d.newTerminated(journal.OutcomeFailed, cmp.Or(flink.FormatRootCause(cmp.Or(jobResult.Trace, d.observed.Current.Reports.Failure)), "Flink reports FAILED"))
	case jobResult.State == flink.Canceled && d.Current.Stop == nil:
		return d.newTerminated(journal.OutcomeCancelled, "cancelled outside drey")
	case jobResult.State == flink.Canceled:
		return d.newTerminated(journal.OutcomeCancelled, "")
	case isReported && jobResult.StopSavepoint == "":
		return d.newTerminated(journal.OutcomeFinished, "")
	}
	termination := journal.Termination{Outcome: journal.OutcomeStopped, Time: d.observed.Now, Cause: "stopped outside drey", IsExternal: true}
	if jobResult.StopSavepoint != "" {
		termination.Cause += ", with savepoint " + storage.Clean(jobResult.StopSavepoint)
	}
	return liveness{termination: &termination}
}

func (d decision) newTerminated(outcome journal.Outcome, cause string) liveness {
	switch failure := d.observed.Current.Reports.Failure; {
	case outcome == journal.OutcomeFinished && !d.Current.RestoreMismatch:
		// Its output is complete, even if drey had just decided to abort it.
	case isAborted(d.Current):
		outcome, cause = journal.OutcomeFailed, d.Current.Stop.Failure
	case d.Current.Stop != nil && d.Current.Stop.IsClusterLost:
		outcome, cause = journal.OutcomeLost, d.Current.Stop.Failure
	case outcome != journal.OutcomeLost:
	case d.Current.Stop != nil && d.hasStopSavepoint(): // After a failed stop the run has continued, and should be recovered.
		outcome, cause = journal.OutcomeStopped, ""
	case failure != "" && !d.Current.StartVerified:
		outcome, cause = journal.OutcomeFailed, d.explainRunnerFailure(d.Current, failure)
	case isCancelRequested(d.Current):
		outcome = journal.OutcomeCancelled
	}
	return liveness{termination: &journal.Termination{Outcome: outcome, Time: d.observed.Now, Cause: cause}}
}

// hasStopSavepoint reports whether the run ended at a savepoint in the job's directory.
func (d decision) hasStopSavepoint() bool {
	newest, jobResult := d.findNewestSnapshot(), d.observed.Current.Reports.JobResult
	switch {
	case !d.isStopSavepoint(newest):
		return false
	case jobResult == nil || jobResult.State != flink.Finished:
		return true
	case jobResult.StopSavepoint == "":
		return d.Current.Stop != nil
	}
	// The savepoint of a stop that failed is the newest snapshot again once Flink has deleted the checkpoints after it.
	return storage.Base(jobResult.StopSavepoint) == storage.Base(newest.Path)
}

func (d decision) isStopSavepoint(candidate *journal.Snapshot) bool {
	return candidate != nil && slices.ContainsFunc(d.observed.StopSavepoints, func(entry snapshot.Entry) bool { return entry.Path == candidate.Path })
}

// selectRetainedCheckpoints omits the checkpoints of a run that a stop has finished. Flink is deleting them, and
// one that completed after the stop savepoint holds no more input than that.
func (d decision) selectRetainedCheckpoints() []snapshot.Entry {
	run, observed := d.Current, d.observed.Current
	isReported := observed.Reports.JobResult != nil && observed.Reports.JobResult.State == flink.Finished
	hasStopSucceeded := observed.Stop != nil && observed.Stop.IsDone && observed.Stop.Trace == ""
	isConfirmed := hasStopSucceeded && observed.Job != nil && observed.Job.State == flink.Finished
	// A stop that is only presumed has a cause.
	isRecorded := run.HasOutcome(journal.OutcomeStopped) && run.Termination.Cause == "" && d.isStopSavepoint(run.LastKnownSnapshot)
	isStopComplete := isReported || isConfirmed || isRecorded
	if len(d.observed.StopSavepoints) > 0 && isStopComplete {
		return nil
	}
	return d.observed.Checkpoints
}

// explainRunnerFailure returns the root cause of a runner's failure and the path of its trace.
func (d decision) explainRunnerFailure(run *journal.Run, trace string) string {
	return fmt.Sprintf("%s\nThe full trace is in %s.", flink.ExplainBuildFailure(trace, run.Flink),
		storage.Join(d.observed.Directory.ReportsOf(run.FlinkJobID), runner.FailureFile))
}

// recordTermination records d.termination on the current run.
func (d decision) recordTermination() Step {
	run := d.editCurrentRun()
	run.Phase, run.Termination = journal.PhaseEnded, d.termination
	d.settleStandby()
	d.settleSchedule()
	newest, known := d.findNewestSnapshot(), run.LastKnownSnapshot
	if isValid := newest != nil && !run.RestoreMismatch; isValid && (known == nil || newest.ID >= known.ID) {
		run.LastKnownSnapshot = newest
	}
	d.scheduleClusterDeletion(run.Instance, cluster.Application)
	if run.Instance.Type == cluster.YARN && d.observed.Current.Cluster.State == cluster.StateTerminated {
		d.scheduleClusterDeletion(run.Instance, cluster.Session) // Its staged files remain.
	}
	var failure journal.Failure
	switch {
	case d.isCurrentFinished():
		// Its input is consumed, so there is no release to roll back to.
		d.LastGoodRelease, d.PreviousGoodRelease = nil, nil
		d.clearRollback()
		if d.Next != nil && !d.Next.IsExplicit() {
			// The staged run was to restore the job's state, which Flink has deleted.
			failure = journal.Failure{Code: CodeJobFinished, Run: d.Next.Number, Cause: d.describeRepeatedOutput(), IsRejection: true}
			d.withdrawNextRun()
		}
	case wasStopped(run) && run.Stop == nil:
		d.clearRollback() // A user stopped it outside drey.
	case hasCrashed(run) && !run.StartVerified && d.Next == nil:
		failure = journal.Failure{Code: CodeStartFailed, Run: run.Number, Cause: run.Termination.Cause}
	}
	summary := fmt.Sprintf("run %d %s", run.Number, run.Termination.Outcome)
	step := d.recordState("%s", withDetail(summary, run.Termination.Cause))
	if failure.Code != "" {
		step = step.withFailure(summarizeStartFailure(failure), failure)
		step.Summary = summary
	}
	return step
}
