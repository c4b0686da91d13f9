package autoscale

import (
	"fmt"
	"slices"

	"drey/internal/flink/runner"
	"drey/internal/load"
)

// vertex is a vertex with the constraints on its parallelism.
type vertex struct {
	load.Vertex
	distribution
	// group is the index of the first vertex that must have the same parallelism.
	group int
	// The job file and Flink allow a parallelism from lowerBound to upperBound.
	lowerBound, upperBound int
	// limit is the highest useful parallelism, and limitCause completes "cannot scale further, because".
	limit      int
	limitCause string
}

// parallelisms is indexed by vertex.
type parallelisms []int

func (p *policy) buildVertices() {
	measured := p.Window.latest.Vertices
	groups := findGroups(measured, p.Graph)
	p.vertices = make([]vertex, 0, len(measured))
	for i, m := range measured {
		v := vertex{Vertex: m, distribution: p.Window.distributions[i], group: groups[i]}
		v.upperBound = min(p.Max, max(m.MaxParallelism, m.Parallelism))
		v.limit, v.limitCause = p.Max, fmt.Sprintf("autoscale.max is %d", p.Max)
		v.lowerLimit(v.upperBound, fmt.Sprintf("its max parallelism is %d", m.MaxParallelism))
		if v.unitCount > 0 {
			v.lowerLimit(v.unitCount, fmt.Sprintf("its input has %d partitions", v.unitCount))
		}
		v.lowerBound = min(p.Min, v.limit)
		v.lowerLimit(v.findHotKeyLimit(), fmt.Sprintf("a hot key or partition causes about %.0f%% of its work", 100*v.hotShare))
		if ceiling := p.findCeiling(i); ceiling != nil {
			v.lowerLimit(ceiling.Parallelism, "more subtasks did not raise its throughput")
		}
		if slices.ContainsFunc(p.Graph, func(built runner.Vertex) bool { return built.ID == m.ID && built.IsSingleton }) {
			v.fixParallelism(m.Parallelism, "it cannot be parallel")
		} else if !m.HasBusyTime && len(m.Subtasks) > 0 {
			v.fixParallelism(min(max(m.Parallelism, v.lowerBound), v.upperBound), "Flink does not measure its busy time")
		}
		p.vertices, p.current = append(p.vertices, v), append(p.current, m.Parallelism)
	}
	for i := range p.vertices {
		v := &p.vertices[i]
		for _, member := range p.vertices {
			if member.group == v.group {
				v.upperBound = min(v.upperBound, member.upperBound)
				v.lowerBound = min(max(v.lowerBound, member.lowerBound), v.upperBound)
			}
		}
		v.lowerLimit(v.upperBound, "it must have the parallelism of a neighbouring vertex")
		v.limit = max(v.limit, v.lowerBound, min(v.Parallelism, v.upperBound))
	}
}

func (v *vertex) lowerLimit(limit int, cause string) {
	if limit < v.limit {
		v.limit, v.limitCause = limit, cause
	}
}

func (v *vertex) fixParallelism(parallelism int, cause string) {
	v.lowerBound, v.upperBound, v.limit, v.limitCause = parallelism, parallelism, parallelism, cause
}

// findGroups returns, for each vertex, the index of the first one that must have the same parallelism.
func findGroups(vertices []load.Vertex, graph []runner.Vertex) []int {
	groups := make([]int, len(vertices))
	for i := range groups {
		groups[i] = i
	}
	joinGroups := func(a, b int) {
		if a < 0 || b < 0 {
			return
		}
		first, second := min(groups[a], groups[b]), max(groups[a], groups[b])
		for i := range groups {
			if groups[i] == second {
				groups[i] = first
			}
		}
	}
	for i, vertex := range vertices {
		for _, input := range vertex.Inputs {
			if input.Partitioning == load.Forward {
				joinGroups(i, findVertex(vertices, input.VertexID))
			}
		}
	}
	memberByGroup := map[string]int{}
	for _, built := range graph {
		index := findVertex(vertices, built.ID)
		if member, exists := memberByGroup[built.Group]; exists {
			joinGroups(member, index)
		}
		memberByGroup[built.Group] = index
	}
	return groups
}

// fitLoads returns the lowest parallelisms within the bounds and limits whose capacity is at least loads.
func (p *policy) fitLoads(loads []float64) parallelisms {
	fitted := make(parallelisms, len(loads))
	for i, v := range p.vertices {
		fitted[i] = max(v.findParallelism(loads[i], v.limit), v.lowerBound)
	}
	return p.equalizeGroups(fitted)
}

// equalizeGroups gives each vertex the highest parallelism in its group.
func (p *policy) equalizeGroups(values parallelisms) parallelisms {
	for i, v := range p.vertices {
		values[v.group] = max(values[v.group], values[i])
	}
	for i, v := range p.vertices {
		values[i] = values[v.group]
	}
	return values
}

// computeWidths returns the highest parallelism in each slot sharing group.
func (p *policy) computeWidths(values parallelisms) map[string]int {
	widths := map[string]int{}
	for i, v := range p.vertices {
		widths[v.SlotSharingGroup] = max(widths[v.SlotSharingGroup], values[i])
	}
	return widths
}

func (p *policy) countSlots(values parallelisms) (slotCount int) {
	for _, width := range p.computeWidths(values) {
		slotCount += width
	}
	return slotCount
}

// limitToWidths returns values without any that needs a slot beyond those of other.
func (p *policy) limitToWidths(values, other parallelisms) parallelisms {
	widths, limited := p.computeWidths(other), slices.Clone(values)
	for i, v := range p.vertices {
		for _, member := range p.vertices {
			if member.group == v.group {
				limited[i] = min(limited[i], widths[member.SlotSharingGroup])
			}
		}
	}
	return limited
}

// throttleArrivals lowers each source's rate to headroom times the most that the vertices downstream of it can process at
// their limits. More capacity than that would be unused.
func (p *policy) throttleArrivals(m model, arrivals []float64, headroom float64) []float64 {
	loads, throttled := m.computeLoads(arrivals), slices.Clone(arrivals)
	overloads := make([]float64, len(loads))
	for i, v := range slices.Backward(p.vertices) {
		overloads[i] = max(overloads[i], loads[i]*v.computeShare(v.limit))
		for _, input := range m[i].inputs {
			overloads[input] = max(overloads[input], overloads[i])
		}
		throttled[i] /= max(overloads[i]/headroom, 1)
	}
	return throttled
}

// findBottleneck returns the vertex whose busiest subtask gets the most of loads now, and that subtask's utilization. The
// vertex is -1 if there is no candidate.
func (p *policy) findBottleneck(loads []float64, isCandidate func(index int) bool) (bottleneck int, utilization float64) {
	bottleneck = -1
	for i := range p.vertices {
		if u := p.computeUtilization(i, loads); (bottleneck < 0 || u > utilization) && isCandidate(i) {
			bottleneck, utilization = i, u
		}
	}
	return bottleneck, utilization
}
