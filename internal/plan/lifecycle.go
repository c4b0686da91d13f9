package plan

import (
	"slices"

	"drey/internal/journal"
)

// Lifecycle is the state of a job according to its journal alone. docs/states.md lists the transitions.
type Lifecycle string

// The lifecycle states, in the order in which Classify tests them.
const (
	LifecycleStopping        Lifecycle = "Stopping"
	LifecycleReplacing       Lifecycle = "Replacing"
	LifecycleStaged          Lifecycle = "Staged"
	LifecycleStarting        Lifecycle = "Starting"
	LifecycleRunning         Lifecycle = "Running"
	LifecycleRollbackPending Lifecycle = "RollbackPending"
	LifecycleDeleted         Lifecycle = "Deleted"
	LifecycleNew             Lifecycle = "New"
	LifecycleFinished        Lifecycle = "Finished"
	LifecycleFailed          Lifecycle = "Failed"
	LifecycleStopped         Lifecycle = "Stopped"
)

// Classify returns the lifecycle state of a job.
func Classify(state journal.State) Lifecycle {
	switch run := state.Current; {
	case run.IsLive() && run.Phase == journal.PhaseStopping:
		return LifecycleStopping
	case run.IsLive() && state.Next != nil:
		return LifecycleReplacing
	case state.Next != nil:
		return LifecycleStaged
	case run.IsLive() && run.Phase == journal.PhaseStarting:
		return LifecycleStarting
	case run.IsLive():
		return LifecycleRunning
	case state.RollbackPending:
		return LifecycleRollbackPending
	case state.Intent == journal.IntentDeleted:
		return LifecycleDeleted
	case run == nil:
		return LifecycleNew
	case run.HasOutcome(journal.OutcomeFinished):
		return LifecycleFinished
	case state.Intent == journal.IntentRun && (hasCrashed(run) || wasStoppedByDrey(run)):
		return LifecycleFailed
	}
	return LifecycleStopped
}

// IsTransitional reports whether the journal holds unfinished work, which the next command completes.
func (l Lifecycle) IsTransitional() bool {
	return slices.Contains([]Lifecycle{LifecycleStopping, LifecycleReplacing, LifecycleStaged, LifecycleStarting, LifecycleRollbackPending}, l)
}

// IsLaunching reports whether completing the journal's work may launch a run.
func IsLaunching(state journal.State) bool {
	return state.Next != nil || Classify(state) == LifecycleStarting
}

func hasCrashed(run *journal.Run) bool {
	return run.HasOutcome(journal.OutcomeFailed) || run.HasOutcome(journal.OutcomeLost)
}

func wasStopped(run *journal.Run) bool {
	return run.HasOutcome(journal.OutcomeStopped) || run.HasOutcome(journal.OutcomeCancelled)
}

func wasStoppedByDrey(run *journal.Run) bool {
	return wasStopped(run) && run.Stop != nil && !run.Termination.IsExternal
}
