package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/release"
)

// SelectSavepointFormat returns the most portable savepoint format that a run supports.
func SelectSavepointFormat(run *journal.Run) rest.SavepointFormat {
	if parseBackend(run.Backend) == backendForSt || run.AsyncState {
		return rest.Native // Their tasks fail on a canonical savepoint.
	}
	return rest.Canonical
}

func (d decision) stopWithSavepoint(format rest.SavepointFormat) Step {
	if d.observed.Current.Job == nil {
		return d.cancelRun("run %d has not reached Flink; cancelling it", d.Current.Number)
	}
	run := d.editCurrentRun()
	savepoint := rest.SavepointRequest{TriggerID: d.observed.Nonce, Dir: d.observed.Directory.SavepointDir(run.Number, d.observed.Now), Format: format}
	run.Phase, run.Stop = journal.PhaseStopping, &journal.StopRequest{Savepoint: &savepoint}
	run.StopDirs = append(slices.Clone(run.StopDirs), savepoint.Dir)
	return d.recordState("stopping run %d with a savepoint", run.Number)
}

func (d decision) cancelRun(format string, args ...any) Step {
	run := d.editCurrentRun()
	run.Phase, run.Stop = journal.PhaseStopping, &journal.StopRequest{}
	return d.recordState(format, args...)
}

// exitDelay covers the start of a successor that has its TaskManagers.
const exitDelay = 600 * time.Millisecond

func (s Step) recordsStop() bool {
	return s.Action == ActionRecord && s.State.Current.Phase == journal.PhaseStopping
}

// withExitDelay keeps the shutdown of the stopped run's cluster out of the pause, where it would compete for the node's cores.
func (s Step) withExitDelay() Step {
	if run := s.State.Current; s.recordsStop() && run.Instance.Mode == cluster.Application {
		run.Stop.ExitDelay = exitDelay
	}
	return s
}

func isCancelRequested(run *journal.Run) bool { return run.Stop != nil && run.Stop.Savepoint == nil }

// advanceStop executes a recorded stop. determineLiveness detects its completion.
func (d decision) advanceStop() Step {
	run, observed := d.Current, d.observed.Current
	switch {
	case isCancelRequested(run) && run.IsBatch():
		return d.cancelActiveJob()
	case isCancelRequested(run):
		return newStep(ActionRequestCancel, "cancelling run %d", run.Number).withTarget(run, observed)
	case observed.Stop == nil && d.hasStopSavepoint():
		// A JobManager that drey does not gate has taken the run over from an older checkpoint.
		return d.cancelRun("run %d has restarted although its stop has written a savepoint; cancelling it", run.Number)
	case observed.Stop == nil:
		return newStep(ActionRequestStop, "stopping run %d with a savepoint", run.Number).withTarget(run, observed)
	case observed.Stop.Trace == "":
		return newWaitStep(fmt.Sprintf("stopping run %d with a savepoint", run.Number), d.describeSavepoint())
	}
	return d.handleFailedSavepoint()
}

// handleFailedSavepoint cancels a run whose tasks are failing, and otherwise lets the run continue.
func (d decision) handleFailedSavepoint() Step {
	run, observed := d.editCurrentRun(), d.observed.Current
	failures := observed.listRecentFailures()
	causesRestart := observed.Stop.IsInterrupted() || observed.Stop.IsExpired()
	isStalled := len(failures) == 0 && !observed.Job.AreAllTasksRunning()
	if causesRestart && (len(observed.Failures) == 0 || isStalled) {
		return newStep(ActionWait, "the savepoint of run %d failed; waiting for Flink to report the cause", run.Number)
	}
	// A savepoint that a task cannot write restarts a healthy job too.
	jobFailureIndex := slices.IndexFunc(failures, func(f rest.Failure) bool {
		return !f.IsCausedByStop() && (!f.IsCausedBySnapshot() || len(failures) >= maxStartFailures)
	})
	// Only a run whose checkpoints drey can find may be cancelled instead of stopped.
	if run.CheckpointInterval > 0 && (jobFailureIndex >= 0 || isStalled) {
		reason := flink.FormatRootCause(observed.Stop.Trace)
		if jobFailureIndex >= 0 {
			reason = "it keeps failing with " + flink.FormatRootCause(failures[jobFailureIndex].Trace)
		}
		return d.cancelRun("run %d cannot take a savepoint, so it is cancelled and its last checkpoint is used: %s", run.Number, reason)
	}

	run.Phase, run.Stop, d.Intent = journal.PhaseStarting, nil, journal.IntentRun
	d.PendingScale = release.Scale{}
	if run.StartVerified {
		run.Phase = journal.PhaseRunning
		d.clearRollback()
	}
	d.withdrawNextRun()
	trace := observed.Stop.Trace
	if observed.Stop.IsInterrupted() && len(failures) > 0 {
		trace = failures[0].Trace
	}
	summary, cause := fmt.Sprintf("run %d could not take a savepoint", run.Number), flink.FormatRootCause(trace)
	if causesRestart || len(failures) > 0 {
		cause += "\n" + d.describeRestart()
	}
	advice := fmt.Sprintf("\ndrey cancel %s stops it without one, and keeps its checkpoints.", d.request.Job)
	return d.recordState("%s: %s", summary, cause).withFailure(summary, journal.Failure{Code: CodeSavepointFailed, Run: run.Number, Cause: cause + advice})
}

func (d decision) describeSavepoint() string {
	stats := cmp.Or(d.observed.Current.Stats, &rest.Checkpoints{})
	if pending := findCheckpoint(stats, func(c rest.Checkpoint) bool { return c.IsSavepoint && c.IsInProgress() }); pending != nil {
		return "it " + d.describeProgress(*pending)
	}
	return ""
}
