package autoscale

import (
	"slices"
	"time"

	"drey/internal/journal"
)

// After a start, records are slow until the JVM has compiled the code and the state's caches are full. That is assumed to
// take at least minWarmUp, or more after a long restore, and at most maxWarmUp.
const minWarmUp, maxWarmUp = 20 * time.Second, 10 * time.Minute

// isWarmingUp reports whether the cost of a vertex's records may still be falling.
func (p *policy) isWarmingUp(index int) bool {
	const maxFall = 1.04
	w := p.Window
	uptime := w.getUptime()
	if uptime > maxWarmUp {
		return false
	}
	seconds := min(uptime.Seconds(), w.getSeconds())
	spans := w.listSpans(2, seconds/3)
	if spans == nil || seconds < max(minWarmUp, 5*p.Cost.Pause).Seconds() {
		return true
	}
	later, earlier := spans[0].vertices[index], spans[1].vertices[index]
	return earlier.busy*later.recordsIn > maxFall*later.busy*earlier.recordsIn
}

// mayBeWarmUp reports whether the warm-up, and not the input, may explain a shortage.
func (p *policy) mayBeWarmUp(index int, s shortage) bool {
	earlierRate := sumArrivals(p.Window.getSpan(costSeconds))
	if p.last.InputRate > 0 {
		earlierRate = min(earlierRate, p.last.InputRate)
	}
	if sumAll(s.arrivals) > throughputTolerance*earlierRate {
		return false
	}
	if change := p.findLastChange(index); change != nil && change.Capacity > 0 {
		if throughputTolerance*p.measureCapacity(index, s.model) > p.computeCapacity(index, *change, p.current[index]) {
			return false
		}
	}
	return p.isWarmingUp(index)
}

// findLastChange returns nil unless the last rescale was to change the vertex.
func (p *policy) findLastChange(index int) *journal.VertexChange {
	position := slices.IndexFunc(p.last.Vertices, func(change journal.VertexChange) bool { return change.VertexID == p.vertices[index].ID })
	if position < 0 {
		return nil
	}
	return &p.last.Vertices[position]
}
