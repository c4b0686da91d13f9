package plan

import (
	"drey/internal/cluster"
	"drey/internal/journal"
)

// lacksSlotsInLostCluster reports whether the current run can never process again, although its JobManager responds:
// YARN allocates no container to an application that it has ended or does not know.
func (d decision) lacksSlotsInLostCluster() bool {
	run, observed := d.Current, d.observed.Current
	if !run.IsLive() || observed.Cluster.State != cluster.StateLost {
		return false
	}
	// drey cannot resume an adopted run, and a stop already ends the run.
	canReplace := run.Purpose != journal.PurposeAdopted && run.Phase != journal.PhaseStopping
	slots := observed.SlotDemand
	lacksSlots := slots != nil && slots.Free == 0 && slots.Total < slots.Required
	isStalled := lacksSlots && observed.Job.IsWaitingForSlots() && d.describeStall() != ""
	return canReplace && isStalled
}

// cancelRunInLostCluster makes Flink's final state the evidence of the run's termination.
func (d decision) cancelRunInLostCluster() Step {
	cause := withDetail("its cluster is lost and cannot replace its TaskManagers", d.observed.Current.Cluster.Detail)
	step := d.cancelRun("run %d waits for slots in a cluster that YARN has lost; cancelling it", d.Current.Number)
	step.State.Current.Stop = &journal.StopRequest{Failure: cause, IsClusterLost: true}
	return step
}
