package autoscale

import (
	"slices"

	"drey/internal/load"
)

const (
	// A subtask is saturated if it is busy for this share of the time.
	saturatedUtilization = 0.9
	// Fewer records than minRecordCount for each subtask show neither skew nor saturation.
	minRecordCount = 3
)

// model predicts each vertex's work from the input rates of the sources. Its slices, arguments and results are indexed by
// vertex. A load is the number of subtasks that the work keeps fully busy.
type model []vertexModel

type vertexModel struct {
	inputs []int
	// cost is the busy seconds for each input record, or 0 if it is unknown.
	cost float64
	// selectivity is the output records for each input record.
	selectivity float64
	// inputRatio is the input records for each output record of the upstream vertices.
	inputRatio float64
}

// buildLongTermModel omits the first third of a young run, in which it may have been warming up.
func (w Window) buildLongTermModel() model {
	return w.buildModel(min(max(w.getUptime().Seconds()*2/3, peakSeconds), costSeconds))
}

// buildModel measures the latest seconds.
func (w Window) buildModel(seconds float64) model {
	vertices, averages, newest := w.latest.Vertices, w.getSpan(seconds).vertices, w.getSpan(peakSeconds)
	m, outputCounts := make(model, len(vertices)), make([]int, len(vertices))
	for i, vertex := range vertices {
		m[i].inputs = listInputs(vertices, vertex)
		for _, input := range m[i].inputs {
			outputCounts[input]++
		}
	}
	for i, average := range averages {
		if average.recordsIn == 0 {
			continue
		}
		m[i].cost, m[i].selectivity = w.measureCost(i, seconds), average.recordsOut/average.recordsIn
		sent, receivesAll := 0.0, true
		for _, input := range m[i].inputs {
			sent, receivesAll = sent+averages[input].recordsOut, receivesAll && outputCounts[input] == 1
		}
		if sent > 0 {
			m[i].inputRatio = average.recordsIn / sent
		}
		if !w.isSaturated(i, newest) {
			continue
		}
		// Saturation shows the true capacity, without the overhead of small batches or of a warm-up.
		m[i].cost = min(m[i].cost, newest.vertices[i].busy/newest.vertices[i].recordsIn)
		// What a saturated vertex has not read waits in the network buffers, where no backlog shows it.
		if receivesAll {
			m[i].inputRatio = max(m[i].inputRatio, 1)
		}
	}
	return m
}

// measureCost returns the busy seconds for each record of the latest seconds, in which the vertex must have read some. It
// starts where records flowed: a wait in progress counts as busy time, which Flink later subtracts from that of the records.
func (w Window) measureCost(vertex int, seconds float64) float64 {
	end := len(w.samples) - 1
	samples, last := w.samples[max(w.findStart(end, seconds), 0):end], w.samples[end].vertices[vertex]
	start := slices.IndexFunc(samples, func(s sample) bool {
		return s.vertices[vertex].isFlowing && s.vertices[vertex].recordsIn < last.recordsIn
	})
	first := samples[max(start, 0)].vertices[vertex]
	return max(last.busy-first.busy, 0) / (last.recordsIn - first.recordsIn)
}

func listInputs(vertices []load.Vertex, vertex load.Vertex) []int {
	var inputs []int
	for _, input := range vertex.Inputs {
		if index := findVertex(vertices, input.VertexID); index >= 0 {
			inputs = append(inputs, index)
		}
	}
	return inputs
}

// findVertex returns -1 for an unknown id.
func findVertex(vertices []load.Vertex, id string) int {
	return slices.IndexFunc(vertices, func(vertex load.Vertex) bool { return vertex.ID == id })
}

// computeDemands returns the records that each vertex must process in a second.
func (m model) computeDemands(arrivals []float64) []float64 {
	demands := slices.Clone(arrivals)
	for i, vertex := range m {
		for _, input := range vertex.inputs {
			demands[i] += demands[input] * m[input].selectivity * vertex.inputRatio
		}
	}
	return demands
}

func (m model) computeLoads(arrivals []float64) []float64 {
	loads := m.computeDemands(arrivals)
	for i, vertex := range m {
		loads[i] *= vertex.cost
	}
	return loads
}

// measureUtilization returns the share of s in which the busiest subtask of a vertex was busy.
func (w Window) measureUtilization(vertex int, s span) float64 {
	return s.vertices[vertex].busy * w.distributions[vertex].computeShare(w.latest.Vertices[vertex].Parallelism)
}

// isSaturated is false for a vertex that is stalled, which no parallelism helps.
func (w Window) isSaturated(vertex int, s span) bool {
	return s.vertices[vertex].recordsIn > 0 && w.measureUtilization(vertex, s) >= saturatedUtilization
}

// combineLinearly returns a + factor × b.
func combineLinearly(a []float64, factor float64, b []float64) []float64 {
	combined := slices.Clone(a)
	for i := range combined {
		combined[i] += factor * b[i]
	}
	return combined
}

func multiplyAll(values []float64, factor float64) []float64 {
	return combineLinearly(make([]float64, len(values)), factor, values)
}

func sumAll(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum
}
