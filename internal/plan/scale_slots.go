package plan

import (
	"cmp"
	"fmt"

	"drey/internal/cluster"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/release"
)

// CountExtraSlots returns how many more slots a staged rescale needs than the live run has, or zero.
func CountExtraSlots(state journal.State, observed Observation) int {
	next, current := state.Next, state.Current
	if next == nil || next.Purpose != journal.PurposeRescale || !current.IsLive() {
		return 0
	}
	vertices := decision{observed: observed}.listVertices()
	if len(vertices) == 0 {
		return max(next.Release.CountSlots()-cmp.Or(current.Parallelism, current.Release.CountSlots()), 0)
	}
	return max(countSlots(vertices, next.Release.Scale)-countSlots(vertices, release.Scale{}), 0)
}

// countSlots returns the sum of the highest parallelism in each slot sharing group, after scale is applied to vertices.
func countSlots(vertices []runner.Vertex, scale release.Scale) (count int) {
	byGroup := map[string]int{}
	for _, vertex := range vertices {
		byGroup[vertex.SlotSharingGroup] = max(byGroup[vertex.SlotSharingGroup], cmp.Or(getOverride(scale, vertex), vertex.Parallelism))
	}
	for _, parallelism := range byGroup {
		count += parallelism
	}
	return count
}

// awaitExtraSlots returns nil unless the staged rescale would lack slots even after the old run has freed its own. It must
// then leave that run alone: the job would be down until the start has failed and is rolled back.
func (d decision) awaitExtraSlots() *Step {
	next, slots, extraCount := d.Next, d.observed.Current.SlotDemand, CountExtraSlots(d.State, d.observed)
	if extraCount == 0 || slots == nil {
		return nil
	}
	var shortage string
	if next.Instance.Mode == cluster.Session {
		if next.Instance.ID != d.Current.Instance.ID || d.observed.Next.Reports.HasReservedSlots || slots.Free >= extraCount {
			return nil
		}
		shortage = fmt.Sprintf("it needs %d more slots, and cluster %s has %d free", extraCount, next.Instance.Cluster, slots.Free)
	} else {
		observed := d.observed.Next
		isCountFinal := startsTaskManagersEarly(next) || observed.Cluster.IsQueueFull
		availableCount, requiredCount := slots.Total+observed.Slots, next.Release.CountSlots()
		if !isCountFinal || availableCount >= requiredCount {
			return nil
		}
		shortage = withDetail(fmt.Sprintf("it needs %d slots, and cluster %s provides %d", requiredCount, next.Instance.Cluster, availableCount), observed.Cluster.Detail)
		if d.mayWaitForTaskManagers() {
			return new(newWaitStep(fmt.Sprintf("run %d waits for capacity while run %d keeps running", next.Number, d.Current.Number), shortage))
		}
	}
	return new(d.rejectNextRun(CodeInsufficientResources, shortage+"; free some capacity, or request a lower parallelism"))
}
