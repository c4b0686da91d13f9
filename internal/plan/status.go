package plan

import (
	"cmp"
	"time"

	"drey/internal/journal"
)

// JobState is the public state of a job, derived from its Lifecycle and an observation.
type JobState string

// The states of a job.
const (
	StateNew      JobState = "new"
	StateStarting JobState = "starting"
	StateRunning  JobState = "running"
	StateStopped  JobState = "stopped"
	StateFinished JobState = "finished"
	StateFailed   JobState = "failed"
	StateUnknown  JobState = "unknown"
)

// Status is the observed condition of a job, which may be newer than its journal.
type Status struct {
	State JobState
	// Detail explains State.
	Detail string
	// Run is the run that State is about, if any.
	Run *journal.Run
	// Latest is what the job would resume from if it died now.
	Latest *journal.Snapshot

	AllTasksRunning bool
	// Stall explains why the tasks of a submitted job do not run. RunningSince is the time since which they all do.
	Stall        string
	RunningSince time.Time
	// HasPendingWork: the journal holds unfinished work, or lags behind the observation, and a step can be executed now.
	HasPendingWork bool
	// IsTerminationSuspected: the run may have terminated, and waiting may confirm it.
	IsTerminationSuspected bool
	// CanRecover: the job has failed, and VerbRecover would resume it.
	CanRecover bool
	// ShouldFailOver: the run is live, and VerbRecover would terminate it for its standby.
	ShouldFailOver bool
	// CanRollBack: there is a release for VerbRollback to return to.
	CanRollBack bool
}

// DeriveStatus returns the status of a job.
func DeriveStatus(job string, state journal.State, observed Observation) Status {
	d := decision{State: state, observed: observed, request: Request{Job: job}}
	if d.Current.IsLive() {
		if d.liveness = d.evaluateEvidence(); d.termination != nil {
			d.State = d.recordTermination().State
		}
	}
	isTerminationSuspected := d.unresolved != nil && d.unresolved.Action == ActionWait
	latest, lineageErr := d.resolveLatestState()
	status := Status{
		Run: d.Current, Latest: latest.snapshot, IsTerminationSuspected: isTerminationSuspected,
		AllTasksRunning: observed.Current.Job != nil && observed.Current.Job.AreAllTasksRunning() && !observed.Current.Cluster.TaskManagerMissing,
		HasPendingWork:  d.termination != nil || !isTerminationSuspected && !d.advanceJob().IsFinal(),
		CanRecover:      d.canRecover(),
		ShouldFailOver:  d.explainFailover() != "",
		CanRollBack:     d.Current != nil && d.admitRollback().Code != CodeNoRelease,
	}
	switch lifecycle := Classify(d.State); lifecycle {
	case LifecycleStopping, LifecycleReplacing, LifecycleStarting, LifecycleRunning:
		if status.State, status.Detail = d.describeLive(lifecycle); status.State != StateUnknown {
			if status.Stall = d.describeStall(); status.AllTasksRunning {
				status.RunningSince = observed.Current.Job.ChangedAt.Time()
			}
		}
		return status
	case LifecycleStaged:
		status.Run = d.Next
		status.State, status.Detail = d.describeStaged()
	default:
		status.State, status.Detail = d.describeIdle(lifecycle)
	}
	if lineageErr != nil && !d.IsBatch() {
		status.Detail = lineageErr.Error()
	}
	return status
}

func (d decision) describeLive(lifecycle Lifecycle) (JobState, string) {
	job := d.observed.Current.Job
	switch {
	case d.unresolved != nil:
		return StateUnknown, d.unresolved.Reason
	case d.Current.IsBatch() && (job != nil || d.isBetweenJobs()):
		return StateRunning, ""
	case job == nil, !d.Current.StartVerified && (!job.AreAllTasksRunning() || d.findNewestSnapshot() == nil):
		return StateStarting, d.observed.Current.SlotDemand.String()
	case lifecycle == LifecycleStopping:
		return StateRunning, "stopping"
	case lifecycle == LifecycleReplacing:
		return StateRunning, string(d.Next.Purpose) + " in progress"
	}
	return StateRunning, ""
}

func (d decision) describeStaged() (JobState, string) {
	if trace := d.observed.Next.Reports.Failure; trace != "" {
		return StateFailed, d.explainRunnerFailure(d.Next, trace)
	}
	if reason, _ := d.explainNextRunLoss(); reason != "" {
		return StateFailed, reason
	}
	return StateStarting, d.observed.Next.Cluster.Detail
}

func (d decision) describeIdle(lifecycle Lifecycle) (JobState, string) {
	switch run := d.Current; {
	case lifecycle == LifecycleNew && d.LastFailure != nil:
		return StateFailed, d.LastFailure.Cause
	case lifecycle == LifecycleNew && d.Schedule != nil:
		return StateNew, "waits for its schedule"
	case lifecycle == LifecycleNew:
		return StateNew, ""
	case lifecycle == LifecycleDeleted:
		return StateNew, "deleted"
	case d.IsBatch() && d.LastFailure != nil:
		return StateFailed, d.LastFailure.Cause
	case lifecycle == LifecycleFinished:
		return StateFinished, ""
	case lifecycle == LifecycleRollbackPending, lifecycle == LifecycleFailed && hasCrashed(run):
		return StateFailed, cmp.Or(run.Termination.Cause, "an interrupted change has left it stopped")
	case d.Intent == journal.IntentRun && run.Stop != nil && d.LastFailure != nil:
		// It was stopped for a change, and both the change and its rollback failed.
		return StateFailed, d.LastFailure.Cause
	}
	return StateStopped, d.Current.Termination.Cause
}
