package autoscale

import (
	"fmt"
	"slices"

	"drey/internal/journal"
)

const (
	minCatchUpSeconds = 2
	// A rising input is provided for forecastSeconds ahead, up to maxForecastGrowth times its present rate.
	forecastSeconds, maxForecastGrowth = 90, 2
	// A scale-up must raise its vertex's capacity by minCapacityGain.
	minCapacityGain = 1.05
)

// getCatchUpSeconds returns the time in which a scale-up should drain the backlog: as long as the rescale takes.
func (p *policy) getCatchUpSeconds() float64 {
	seconds := max(minCatchUpSeconds, (p.Cost.Preparation + p.Cost.Pause).Seconds())
	// The extra capacity costs a scale-down, which adds up for a job with regular bursts.
	if p.countReversals(journal.ScaleUp) > 0 {
		return 2 * seconds
	}
	return seconds
}

func (p *policy) decideScaleUp() Decision {
	var first Decision
	for _, s := range p.listShortages() {
		decision := p.relieveShortage(s)
		if decision.Rescale != nil {
			return decision
		}
		if first.Reason == "" {
			first = decision
		}
	}
	return first
}

// relieveShortage returns a scale-up, or why there can be none, or zero if the shortage applies to no vertex.
func (p *policy) relieveShortage(s shortage) Decision {
	loads := s.model.computeLoads(s.arrivals)
	isShort := func(i int) bool { return s.isShort(i) && !p.isBackPressured(i, s.model) }
	bottleneck, utilization := p.findBottleneck(loads, isShort)
	if bottleneck < 0 {
		return Decision{}
	}
	if p.mayBeWarmUp(bottleneck, s) {
		return Decision{Reason: s.describe(bottleneck, utilization) + ", but the run is still warming up"}
	}
	unlimited := p.sizeForShortage(s, utilization)
	target := p.limitToSlots(unlimited)
	if index, utilization := p.findBottleneck(loads, func(i int) bool { return p.gainsCapacity(i, target[i]) && isShort(i) }); index >= 0 {
		return p.buildDecision(journal.ScaleUp, target, s.model, s.arrivals, s.describe(index, utilization))
	}
	v := p.vertices[bottleneck]
	cause := v.limitCause
	if p.gainsCapacity(bottleneck, unlimited[bottleneck]) {
		cause = "the cluster has no free slots"
	} else if p.gainsCapacity(bottleneck, v.limit) {
		cause = "another vertex limits the job"
	}
	return Decision{IsLimited: true, Reason: fmt.Sprintf("%s, but it stays at a parallelism of %d, because %s", s.describe(bottleneck, utilization), v.Parallelism, cause)}
}

func (p *policy) gainsCapacity(index, parallelism int) bool {
	v := p.vertices[index]
	return v.computeShare(v.Parallelism) >= minCapacityGain*v.computeShare(parallelism)
}

// isBackPressured reports whether a vertex downstream of index is saturated. Flink counts a wait for it as busy time at first.
func (p *policy) isBackPressured(index int, m model) bool {
	recent, isReached := p.Window.getSpan(peakSeconds), make([]bool, len(m))
	isReached[index] = true
	for i := index + 1; i < len(m); i++ {
		isReached[i] = slices.ContainsFunc(m[i].inputs, func(input int) bool { return isReached[input] })
		if isReached[i] && p.Window.isSaturated(i, recent) {
			return true
		}
	}
	return false
}

// findIndex returns the lowest index below count that matches, or -1.
func findIndex(count int, matches func(int) bool) int {
	for i := range count {
		if matches(i) {
			return i
		}
	}
	return -1
}

// sizeForShortage sizes every vertex for the input, its trend and the backlog that the job will have after the rescale.
func (p *policy) sizeForShortage(s shortage, utilization float64) parallelisms {
	delaySeconds := p.Cost.Pause.Seconds() + p.Cost.Preparation.Seconds()*(1-1/max(utilization, 1))
	backlogs := combineLinearly(p.Window.listBacklogs(), delaySeconds, s.arrivals)
	required := computeMaxima(
		multiplyAll(s.arrivals, max(1/targetUtilization, s.minDemand)), combineLinearly(s.arrivals, 1/p.getCatchUpSeconds(), backlogs))
	if t, isRising := p.Window.findTrend(); isRising {
		for i, rate := range combineLinearly(t.arrivals, forecastSeconds+p.Cost.Preparation.Seconds(), t.slopes) {
			required[i] = max(required[i], min(rate, maxForecastGrowth*t.arrivals[i])/saturatedUtilization)
		}
	}
	loads := s.model.computeLoads(p.throttleArrivals(s.model, required, 1/targetUtilization))
	target := p.fitLoads(loads)
	for i := range target {
		target[i] = max(target[i], p.current[i])
	}
	// Within the same slots, spare capacity is free and saves a later rescale.
	for i, parallelism := range p.limitToWidths(p.fitLoads(multiplyAll(loads, 2)), target) {
		target[i] = max(target[i], parallelism)
	}
	return target
}

// limitToSlots lowers the highest increases until the cluster has the slots for target.
func (p *policy) limitToSlots(target parallelisms) parallelisms {
	slotLimit := p.SlotLimit
	// The last scale-up may have failed for lack of slots that no API reports.
	if p.hasLastFailed && p.last.Action == journal.ScaleUp && p.sinceLast < 2*maxFailureDelay {
		if halfway := (p.last.SlotsBefore + p.last.SlotsAfter + 1) / 2; slotLimit == 0 || halfway < slotLimit {
			slotLimit = halfway
		}
	}
	limited := slices.Clone(target)
	for width := slices.Max(target); slotLimit > 0 && width > 0; width-- {
		for i := range limited {
			limited[i] = max(min(target[i], width), p.current[i])
		}
		if p.countSlots(limited) <= slotLimit {
			break
		}
	}
	return limited
}
