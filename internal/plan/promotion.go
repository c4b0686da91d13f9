package plan

import (
	"fmt"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/release"
)

// promoteStandby stages the standby and opens its gate in one record. It returns nil unless the standby is the run that the
// request would stage, and passes every check of the gate now.
func (d decision) promoteStandby(desired release.Release, purpose journal.Purpose) *Step {
	options := d.request.RestoreOptions
	editsState := options.IsExplicit() || len(options.DropState)+len(options.KeepState) > 0
	if d.Standby == nil || d.Current.IsLive() {
		return nil
	}
	if editsState || purpose == journal.PurposeRescale || !isSameDeployment(&d.Current.Release, &desired) {
		return nil
	}
	d = d.withStandbyAsNext()
	d.Next.Purpose, d.Next.RestoreOptions, d.Next.StagedAt = purpose, options, d.observed.Now
	d.Next.InheritedOptions, d.Next.InheritedDropState = d.inheritRestoreOptions(desired, options), d.listAppliedDrops(&desired)
	d.LastFailure = nil
	switch step := d.advanceNext(); {
	case step.Action == ActionInspectSnapshot:
		return &step
	case step.Action == ActionRecord && step.State.Current.Number == d.Next.Number:
		step.Reason = "the standby takes over: " + step.Reason
		return new(step.withAcceptance())
	}
	return nil
}

// explainFailover returns why the live run should be terminated for its standby, which resumes sooner, or "".
func (d decision) explainFailover() string {
	if d.Standby == nil || Classify(d.State) != LifecycleRunning {
		return ""
	}
	if standbyState, _ := d.classifyStandby(d.Standby.Mode); standbyState != StandbyReady {
		return ""
	}
	observed := d.observed.Current
	switch {
	case observed.Cluster.State == cluster.StateLost:
		return "" // Its provider cannot terminate it.
	case observed.Cluster.IsReplacingJobManager():
		return "its JobManager was lost"
	case d.Standby.Mode != cluster.StandbyFull || observed.Job == nil:
		return ""
	// A user's cancel must not become a failure, which would be recovered.
	case observed.Job.State.IsTerminal() || observed.Job.State == "CANCELLING":
		return ""
	// A bounded job releases TaskManagers, and would repeat its finished tasks.
	case d.Current.CheckpointInterval == 0 || observed.Job.Tasks.Finished > 0:
		return ""
	case observed.Cluster.TaskManagerMissing:
		return withDetail("a TaskManager was lost", observed.Cluster.Detail)
	}
	if slots := observed.SlotDemand; slots != nil && slots.Total < slots.Required && slots.Required <= d.observed.Standby.Slots {
		return "a TaskManager was lost; " + slots.String()
	}
	return ""
}

// terminateForStandby needs no record: afterwards the run is lost like any other, on the usual evidence.
func (d decision) terminateForStandby(cause string) Step {
	step := newStep(ActionTerminateCluster, "terminating the cluster of run %d for its standby, since %s", d.Current.Number, cause)
	step.Notice, step.Cause = step.Reason, fmt.Sprintf("%s, so drey terminated its cluster for the standby", cause)
	return step.withTarget(d.Current, d.observed.Current)
}

// FindBlockedQueue returns the YARN queue in which the job's staged or current run waits for containers, or "". isConfirmed
// is false for a wait that may be only the scheduler's delay.
func FindBlockedQueue(state journal.State, observed Observation) (queue string, isConfirmed bool) {
	next, current := observed.Next, observed.Current
	switch {
	case state.Next != nil && (next.Cluster.InsufficientResources || next.Cluster.IsTaskManagerBlocked):
		return next.Cluster.Queue, true
	case current.Cluster.InsufficientResources:
		return current.Cluster.Queue, true
	case state.Next != nil && next.Cluster.AwaitsTaskManagers:
		return next.Cluster.Queue, false
	case current.Cluster.AwaitsTaskManagers:
		return current.Cluster.Queue, false
	}
	return "", false
}

// settleStandby keeps the standby of the run that has just terminated only if that run is to be recovered.
func (d *decision) settleStandby() {
	if !hasCrashed(d.Current) {
		d.WithdrawStandby()
	} else if d.request.FailoverRun == d.Current.Number {
		d.Current.Termination.Cause = d.request.FailoverCause
	}
}
