package autoscale

import (
	"fmt"
	"slices"
	"time"

	"drey/internal/journal"
)

const (
	// A scale-up is reverted if it yields less than minEfficiency of the expected gain in throughput.
	minEfficiency = 0.3
	// Throughputs differ if their ratio exceeds throughputTolerance.
	throughputTolerance = 1.15
	// ceilingTolerance is lower, because a partial revert leaves only throughputTolerance of spare capacity.
	ceilingTolerance = 1.08
	// A scale-up is verified for verificationPeriod after its pause. Later, the records themselves may have changed.
	verificationPeriod = maxWarmUp + 5*time.Minute
	// A ceiling holds for at least minCeilingAge, and without evidence that it has moved for maxCeilingAge. Each
	// consecutive revert multiplies both by ceilingFactor.
	minCeilingAge, maxCeilingAge, ceilingFactor, ceilingAgeLimit = time.Minute, 30 * time.Minute, 4, 24 * time.Hour
)

// decideRevert verifies the last scale-up. While its result is in doubt, it returns a decision that prevents another.
func (p *policy) decideRevert() Decision {
	if p.last.Action == journal.ScaleRevert && p.hasLastFailed {
		return p.repeatRevert()
	}
	if p.last.Action != journal.ScaleUp || p.sinceLast > verificationPeriod+p.Cost.Pause {
		return Decision{}
	}
	var inDoubt Decision
	// Back pressure can be counted as busy time, so the most downstream vertex is the most likely cause.
	for index := range slices.Backward(p.vertices) {
		change := p.findLastChange(index)
		if change == nil || p.current[index] != change.After || !p.isIneffective(index, *change, p.Window.getSpan(peakSeconds)) {
			continue
		}
		for _, seconds := range spanDurations[2:] {
			if spans := p.Window.listSpans(stableSpanCount, seconds); spans != nil && p.isStablyIneffective(index, *change, spans) {
				return p.buildRevert(index, *change, p.Window.joinSpans(spans))
			}
		}
		inDoubt.Reason = fmt.Sprintf("measuring whether the scale-up of %s has raised its throughput", p.vertices[index].QuoteName())
	}
	return inDoubt
}

// computeCapacity returns a vertex's throughput at a parallelism, if a record costs what it did before change.
func (p *policy) computeCapacity(index int, change journal.VertexChange, parallelism int) float64 {
	v := p.vertices[index]
	return change.Capacity * v.computeShare(change.Before) / v.computeShare(parallelism)
}

func (p *policy) isIneffective(index int, change journal.VertexChange, s span) bool {
	even := distribution{unitCount: p.vertices[index].unitCount, imbalance: 1}
	expectedGain := change.Capacity * (even.computeShare(change.Before)/even.computeShare(change.After) - 1)
	gain := s.vertices[index].recordsIn/min(p.Window.measureUtilization(index, s), 1) - change.Capacity
	return expectedGain > 0 && gain < minEfficiency*expectedGain && p.Window.isSaturated(index, s)
}

func (p *policy) isStablyIneffective(index int, change journal.VertexChange, spans []span) bool {
	var throughputs []float64
	for _, s := range spans {
		if !p.isIneffective(index, change, s) {
			return false
		}
		throughputs = append(throughputs, s.vertices[index].recordsIn)
	}
	return isStable(throughputs) && !p.isWarmingUp(index)
}

// buildRevert keeps as much of the scale-up as the measured throughput needs.
func (p *policy) buildRevert(index int, change journal.VertexChange, measured span) Decision {
	v, throughput := p.vertices[index], measured.vertices[index].recordsIn
	ceiling := journal.Ceiling{VertexID: v.ID, Parallelism: change.Before, Throughput: roundRate(throughput), Time: p.Now}
	if ceiling.IsPartial = throughput > throughputTolerance*change.Capacity; ceiling.IsPartial {
		for ceiling.Parallelism < min(change.After, v.findHotKeyLimit()) && p.computeCapacity(index, change, ceiling.Parallelism) < throughputTolerance*throughput {
			ceiling.Parallelism++
		}
		ceiling.Throughput = roundRate(min(throughput, p.computeCapacity(index, change, ceiling.Parallelism)))
	}

	m, arrivals := p.Window.buildModel(measured.seconds), measured.listArrivals()
	loads := make([]float64, len(p.vertices))
	for i, average := range measured.vertices {
		loads[i] = average.busy / targetUtilization
	}
	loads[index] = 0
	target := p.fitLoads(loads)
	for i := range target {
		before := p.current[i]
		if other := p.findLastChange(i); other != nil {
			before = other.Before
		}
		target[i] = min(max(target[i], before), p.current[i])
	}
	target[index] = max(target[index], ceiling.Parallelism)
	if target = p.equalizeGroups(target); target[index] >= change.After {
		return Decision{}
	}
	ceiling.Parallelism = target[index]

	suspect := "an external system or a shared resource limits it"
	if v.findHotKeyLimit() < change.After {
		suspect = "a hot key or partition limits it"
	}
	decision := p.buildDecision(journal.ScaleRevert, target, m, arrivals, fmt.Sprintf("%s processes %s with %d subtasks and could process %s with %d: %s",
		p.vertices[index].QuoteName(), formatRate(throughput), change.After, formatRate(change.Capacity), change.Before, suspect))
	decision.Rescale.RevertCount, decision.Rescale.Ceilings = p.last.RevertCount+1, append(decision.Rescale.Ceilings, ceiling)
	return decision
}

// repeatRevert requests a failed revert again, since the throughput before the scale-up can no longer be measured.
func (p *policy) repeatRevert() Decision {
	rescale := p.last
	rescale.FailureCount++
	return Decision{Reason: p.LastRescale.Reason, Rescale: &rescale}
}

// countReverts is reset by a scale-up that has lasted, unless a ceiling remains.
func (p *policy) countReverts() int {
	if p.last.Action == journal.ScaleUp && !p.hasLastFailed && len(p.last.Ceilings) == 0 {
		return 0
	}
	return p.last.RevertCount
}

// findCeiling returns the ceiling of a vertex, or nil if it has none that still holds.
func (p *policy) findCeiling(index int) *journal.Ceiling {
	v := p.Window.latest.Vertices[index]
	position := slices.IndexFunc(p.last.Ceilings, func(c journal.Ceiling) bool { return c.VertexID == v.ID && v.Parallelism <= c.Parallelism })
	if position < 0 {
		return nil
	}
	ceiling := &p.last.Ceilings[position]
	isOlderThan := func(age time.Duration) bool {
		return p.Now.Sub(ceiling.Time) > computeBackoff(age, ceilingFactor, p.last.RevertCount-1, ceilingAgeLimit)
	}
	if isOlderThan(maxCeilingAge) || isOlderThan(minCeilingAge) && p.hasCeilingMoved(index, *ceiling) {
		return nil
	}
	return ceiling
}

// hasCeilingMoved reports whether a vertex is steadily faster than its ceiling, or slower than a partial revert assumed.
func (p *policy) hasCeilingMoved(index int, ceiling journal.Ceiling) bool {
	spans := p.Window.listSpans(stableSpanCount, sustainedSeconds/stableSpanCount)
	isFaster, isSlower := spans != nil, spans != nil && ceiling.IsPartial && p.Window.latest.Vertices[index].Parallelism == ceiling.Parallelism
	for _, s := range spans {
		throughput := s.vertices[index].recordsIn
		isFaster = isFaster && throughput > ceilingTolerance*ceiling.Throughput
		isSlower = isSlower && throughput*throughputTolerance < ceiling.Throughput && p.Window.isSaturated(index, s)
	}
	return isFaster || isSlower
}
