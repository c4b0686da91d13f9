package autoscale

import (
	"math"
	"slices"

	"drey/internal/load"
)

// Up to maxImbalance, a subtask's excess over its even share is random, and shrinks with that share. The rest is a hot key.
const maxImbalance = 1.15

// distribution describes how a vertex's work divides among its subtasks.
type distribution struct {
	// unitCount is the number of key groups or partitions, each of which goes to one subtask. It is 0 if records divide freely.
	unitCount int
	imbalance float64
	// hotShare is the share of the work that no parallelism divides.
	hotShare float64
}

func (w *Window) updateDistributions() {
	if w.latest.Time.Sub(w.nextSkewStart.Time) > skewPeriod {
		w.skewStart, w.nextSkewStart = w.nextSkewStart, w.latest
	}
	rates, err := load.ComputeRates(w.skewStart, w.latest)
	w.distributions = make([]distribution, len(w.latest.Vertices))
	for i, vertex := range w.latest.Vertices {
		d := distribution{unitCount: countUnits(w.latest.Vertices, i), imbalance: 1}
		even, busiest := d.computeShare(vertex.Parallelism), 0.0
		if err == nil {
			busiest = measureBusiestShare(rates.Vertices[i], rates.Window.Seconds())
		}
		if d.imbalance = min(max(busiest/even, 1), maxImbalance); busiest > maxImbalance*even {
			d.hotShare = (busiest - maxImbalance*even) / (1 - maxImbalance*even)
		}
		w.distributions[i] = d
	}
}

// measureBusiestShare returns the share of a vertex's work that its busiest subtask does, or 0 if it is unknown.
func measureBusiestShare(vertex load.VertexRates, seconds float64) float64 {
	if vertex.RecordsIn*seconds < minRecordCount*float64(vertex.Parallelism) {
		return 0
	}
	// A count of n random records varies by about its square root.
	recordCount := vertex.MaxRecordsIn * seconds
	share := (recordCount - math.Sqrt(recordCount)) / (vertex.RecordsIn * seconds)
	// The busy time of a subtask that mostly waits is imprecise.
	if vertex.MaxBusy > 0.5 && vertex.BackPressured < 0.1 {
		share = max(share, vertex.MaxBusy/(vertex.Busy*float64(vertex.Parallelism)))
	}
	return min(share, 1)
}

func countUnits(vertices []load.Vertex, index int) int {
	vertex := vertices[index]
	hasInput := func(partitioning load.Partitioning) bool {
		return slices.ContainsFunc(vertex.Inputs, func(input load.Input) bool { return input.Partitioning == partitioning })
	}
	switch inputs := listInputs(vertices, vertex); {
	case vertex.Source != nil:
		return vertex.Source.PartitionCount
	case hasInput(load.Hash):
		return vertex.MaxParallelism
	case len(inputs) == 1 && hasInput(load.Global):
		return 1
	case len(inputs) == 1 && hasInput(load.Forward):
		return countUnits(vertices, inputs[0])
	}
	return 0
}

// computeShare returns the share of the work that the busiest subtask does.
func (d distribution) computeShare(parallelism int) float64 {
	even := 1 / float64(parallelism)
	if d.unitCount > 0 {
		even = math.Ceil(float64(d.unitCount)/float64(parallelism)) / float64(d.unitCount)
	}
	return min(d.hotShare+(1-d.hotShare)*d.imbalance*even, 1)
}

// findParallelism returns the lowest parallelism at which no subtask has more work than it can do. If there is none up to
// limit, it returns the lowest that does as much as limit.
func (d distribution) findParallelism(subtaskLoad float64, limit int) int {
	maxShare := max(1/subtaskLoad, d.computeShare(limit))
	parallelism := 1
	for d.computeShare(parallelism) > maxShare {
		parallelism++
	}
	return parallelism
}

// findHotKeyLimit returns the parallelism from which the hot key is two thirds of the busiest subtask's work.
func (d distribution) findHotKeyLimit() int {
	if d.hotShare == 0 {
		return math.MaxInt
	}
	return int(min(max(math.Ceil(2*(1-d.hotShare)/d.hotShare), 1), math.MaxInt32))
}
