// Package autoscale decides the parallelism of each vertex of a job from its measurements. It does no I/O.
package autoscale

import (
	"fmt"
	"math"
	"slices"
	"time"

	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/load"
)

const (
	// targetUtilization is the share of time for which the busiest subtask is busy after a rescale.
	targetUtilization = 0.75
	// manualScaleDuration is how long a user's rescale suspends automatic ones.
	manualScaleDuration = time.Hour
	// The delay after a failed rescale doubles for each consecutive one.
	minFailureDelay, maxFailureDelay = 3 * time.Minute, time.Hour
)

// Input is everything that a decision depends on.
type Input struct {
	// Min and Max bound the parallelism of every vertex.
	Min, Max int
	Window   Window
	// Graph is nil for a run whose runner does not report its vertices.
	Graph []runner.Vertex
	// LastRescale is nil for a job that has had none.
	LastRescale *journal.Rescale
	Cost        Cost
	// SlotLimit is the number of slots that the job can have, including its present ones, or 0 if it is unknown.
	SlotLimit int
	Now       time.Time
}

// Decision is a recommendation. Its zero value recommends nothing.
type Decision struct {
	// Reason is one sentence.
	Reason string
	// Rescale is nil if the parallelism should stay.
	Rescale *journal.Autoscaling
	// NotBefore is when Rescale may be applied, if that is later than now. Impediment then gives the cause.
	NotBefore  time.Time
	Impediment string
	// Slots is the number of slots that the job has, or 0 before its first measurement.
	Slots int
	// IsLimited: the job needs more capacity than it can get.
	IsLimited bool
	// IsUrgent: a vertex is saturated, so the next measurements may lead to a rescale.
	IsUrgent bool
}

// policy is an Input with what is derived from it.
type policy struct {
	Input
	vertices []vertex
	current  parallelisms
	// last is the latest automatic rescale, or zero if a user's followed it. sinceLast is its age.
	last      journal.Autoscaling
	sinceLast time.Duration
	// hasLastFailed: the job does not have the parallelism that last requested.
	hasLastFailed bool
}

// Decide is a pure function.
func Decide(input Input) Decision {
	if len(input.Window.samples) < 2 {
		return Decision{Reason: "waiting for measurements"}
	}
	p := &policy{Input: input}
	p.readLastRescale()
	p.buildVertices()
	decision := p.decideRescale()
	decision.Slots = p.countSlots(p.current)
	if decision.Rescale != nil {
		decision.NotBefore, decision.Impediment = p.findImpediment()
	} else if newest := p.Window.getSpan(0); !decision.IsLimited {
		decision.IsUrgent = findIndex(len(p.vertices), func(i int) bool { return p.Window.isSaturated(i, newest) }) >= 0
	}
	return decision
}

func (p *policy) decideRescale() Decision {
	for _, decide := range []func() Decision{p.decideBounds, p.decideRevert, p.decideScaleUp, p.decideScaleDown} {
		if decision := decide(); decision.Reason != "" {
			return decision
		}
	}
	loads := p.Window.samples[len(p.Window.samples)-1].peakLoads
	bottleneck, utilization := p.findBottleneck(loads, func(int) bool { return true })
	if utilization == 0 {
		return Decision{Reason: "the job has no measurable load"}
	}
	return Decision{Reason: fmt.Sprintf("the input needs %s of the capacity of %s, the busiest vertex", load.FormatShare(utilization), p.vertices[bottleneck].QuoteName())}
}

func (p *policy) readLastRescale() {
	if p.LastRescale == nil {
		return
	}
	if p.sinceLast = p.Now.Sub(p.LastRescale.Time); p.LastRescale.Autoscaling == nil {
		return
	}
	p.last = *p.LastRescale.Autoscaling
	vertices := p.Window.latest.Vertices
	p.hasLastFailed = !slices.ContainsFunc(p.last.Vertices, func(change journal.VertexChange) bool {
		index := findVertex(vertices, change.VertexID)
		return index < 0 || vertices[index].Parallelism != change.Before
	})
}

func (p *policy) findImpediment() (notBefore time.Time, impediment string) {
	var delay time.Duration
	switch {
	case p.hasLastFailed:
		delay, impediment = computeBackoff(minFailureDelay, 2, p.last.FailureCount, maxFailureDelay), "the last rescale failed"
	case p.LastRescale != nil && p.LastRescale.Autoscaling == nil:
		delay, impediment = manualScaleDuration, "the job was scaled manually"
	}
	if delay == 0 || p.sinceLast >= delay {
		return time.Time{}, ""
	}
	return p.LastRescale.Time.Add(delay), impediment
}

// computeBackoff returns initial × factor^count, at most limit.
func computeBackoff(initial time.Duration, factor float64, count int, limit time.Duration) time.Duration {
	return time.Duration(min(float64(initial)*math.Pow(factor, float64(max(count, 0))), float64(limit)))
}

func (p *policy) decideBounds() Decision {
	target, outside := slices.Clone(p.current), -1
	for i, v := range p.vertices {
		if target[i] = min(max(v.Parallelism, v.lowerBound), v.upperBound); target[i] != v.Parallelism {
			outside = i
		}
	}
	if outside < 0 {
		return Decision{}
	}
	cause := fmt.Sprintf("the parallelism of %s is %d, outside the bounds of %d to %d", p.vertices[outside].QuoteName(), p.current[outside], p.Min, p.Max)
	return p.buildDecision(journal.ScaleToBounds, target, p.Window.buildLongTermModel(), p.Window.getSpan(peakSeconds).listArrivals(), cause)
}

// buildDecision records the figures of a rescale to target, and carries over what the policy keeps of earlier ones.
func (p *policy) buildDecision(action journal.ScalingAction, target parallelisms, m model, arrivals []float64, cause string) Decision {
	rescale := &journal.Autoscaling{
		Action: action, InputRate: roundRate(sumAll(arrivals)), SlotsBefore: p.countSlots(p.current), SlotsAfter: p.countSlots(target),
		ReversalCount: p.countReversals(action), RevertCount: p.countReverts(),
	}
	if p.hasLastFailed {
		rescale.FailureCount = p.last.FailureCount + 1
	}
	if slices.ContainsFunc(p.Window.latest.Vertices, reportsBacklog) {
		rescale.Backlog = new(int64(sumAll(p.Window.listBacklogs())))
	}
	demands, widest := m.computeDemands(arrivals), -1
	for i, v := range p.vertices {
		if ceiling := p.findCeiling(i); ceiling != nil {
			rescale.Ceilings = append(rescale.Ceilings, *ceiling)
		}
		if target[i] == v.Parallelism {
			continue
		}
		rescale.Vertices = append(rescale.Vertices, journal.VertexChange{
			VertexID: v.ID, Before: v.Parallelism, After: target[i], Capacity: roundRate(p.measureCapacity(i, m)), Demand: roundRate(demands[i]),
		})
		if widest < 0 || max(target[i], p.current[i]) > max(target[widest], p.current[widest]) {
			widest = i
		}
	}
	change := fmt.Sprintf("scale %s from %d to %d", p.vertices[widest].QuoteName(), p.current[widest], target[widest])
	if otherCount := len(rescale.Vertices) - 1; otherCount > 0 {
		change += fmt.Sprintf(" (and %d more)", otherCount)
	}
	return Decision{Reason: change + ", because " + cause, Rescale: rescale}
}

// measureCapacity returns the records that a vertex can process in a second, or 0 if that is unknown.
func (p *policy) measureCapacity(index int, m model) float64 {
	v, newest := p.vertices[index], p.Window.getSpan(peakSeconds)
	if p.Window.isSaturated(index, newest) {
		return newest.vertices[index].recordsIn / min(p.Window.measureUtilization(index, newest), 1)
	}
	if m[index].cost == 0 {
		return 0
	}
	return 1 / (m[index].cost * v.computeShare(v.Parallelism))
}

func roundRate(rate float64) float64 { return math.Round(rate*1000) / 1000 }

func formatRate(rate float64) string { return load.FormatCount(rate) + " records/s" }
