package autoscale

import (
	"fmt"
	"slices"
	"time"

	"drey/internal/journal"
	"drey/internal/load"
)

const (
	// minSlotSaving is the share of its slots that a scale-down must free.
	minSlotSaving = 0.2
	// maxScaleDownDelay exceeds the period of an hourly load. It is also the time within which a scale-up counts as a reversal.
	minScaleDownDelay, maxScaleDownDelay = 10 * time.Second, 90 * time.Minute
	// Each reversal beyond freeReversalCount multiplies the delay by reversalFactor.
	freeReversalCount, reversalFactor = 2, 4
)

// decideScaleDown finds the shortest period whose peak load fits so few slots that it has been long enough to trust.
func (p *policy) decideScaleDown() Decision {
	w := p.Window
	recent := w.getSpan(peakSeconds)
	isCatchingUp := findIndex(len(p.vertices), func(i int) bool { return w.isSaturated(i, recent) }) >= 0
	if isCatchingUp || w.getSeconds() < costSeconds && p.hasUnmeasuredVertex() {
		return Decision{}
	}
	if w.isStalled() {
		return Decision{Reason: "the job does not keep up with its input, but no vertex shows that more subtasks would help"}
	}
	m, arrivals := w.buildLongTermModel(), recent.listArrivals()
	// The backlog, including that of the pause, must drain without another scale-up.
	backlogs := combineLinearly(w.listBacklogs(), p.Cost.Pause.Seconds(), arrivals)
	required := m.computeLoads(combineLinearly(arrivals, 1/max(p.getCatchUpSeconds(), sustainedSeconds), backlogs))
	slotCount, peaks := p.countSlots(p.current), make([]float64, len(p.vertices))
	fitPeaks := func(peaks []float64) parallelisms {
		// A vertex that is narrower than its slot sharing group keeps its subtasks, since they cost no slot.
		return p.limitToWidths(p.current, p.fitLoads(computeMaxima(required, multiplyAll(peaks, 1/targetUtilization))))
	}
	for i := len(w.samples) - 1; i > 0; i-- {
		peaks = computeMaxima(peaks, w.samples[i].peakLoads)
		target := fitPeaks(w.includeNoise(peaks))
		saving := 1 - float64(p.countSlots(target))/float64(slotCount)
		if saving < minSlotSaving-1e-9 {
			break
		}
		if seconds := w.getSeconds() - w.samples[i-1].seconds; seconds >= p.computeScaleDownDelay(saving).Seconds() {
			cause := fmt.Sprintf("the input of %s has needed only %d of %d slots for %s", formatRate(sumAll(arrivals)), p.countSlots(target), slotCount, load.FormatSeconds(seconds))
			return p.buildDecision(journal.ScaleDown, target, m, arrivals, cause)
		}
	}
	return Decision{}
}

// isStalled reports whether something blocks the job, so that its low throughput does not mean a low load.
func (w Window) isStalled() bool {
	const maxBackPressure = 0.5
	recent := w.getSpan(minScaleDownDelay.Seconds())
	for i, average := range recent.vertices {
		isBlocked := w.measureUtilization(i, recent) >= saturatedUtilization
		isFallingBehind := average.arrivals > 2*average.recordsIn
		if isBlocked || isFallingBehind || average.backPressured > maxBackPressure {
			return true
		}
	}
	return false
}

// includeNoise returns the peaks of the entire window if they are barely above peaks. A steady load is thus scaled down
// early or never, and not whenever its noise happens to be low.
func (w Window) includeNoise(peaks []float64) []float64 {
	const maxNoise = 1.15
	highest := slices.Clone(peaks)
	for _, s := range w.samples {
		for i := 0; i < len(highest) && s.seconds > sustainedSeconds; i++ {
			highest[i] = max(highest[i], s.peakLoads[i])
		}
	}
	if sumAll(highest) > maxNoise*sumAll(peaks) {
		return peaks
	}
	return highest
}

// hasUnmeasuredVertex reports whether a vertex has had no input, as before a window first fires.
func (p *policy) hasUnmeasuredVertex() bool {
	totals := p.Window.samples[len(p.Window.samples)-1].vertices
	return findIndex(len(totals), func(i int) bool { return totals[i].recordsIn == 0 && len(p.vertices[i].Subtasks) > 0 }) >= 0
}

// computeScaleDownDelay is short if the saving is large and a rescale cheap. A small saving may be noise.
func (p *policy) computeScaleDownDelay(saving float64) time.Duration {
	const minCost = 4 * time.Second
	cost := max(minCost, p.Cost.Pause+p.Cost.Preparation/4)
	delay := max(minScaleDownDelay, time.Duration(float64(cost)/(saving*saving)))
	return computeBackoff(delay, reversalFactor, p.last.ReversalCount-freeReversalCount, maxScaleDownDelay)
}

// countReversals returns the ReversalCount of a rescale that follows the last one.
func (p *policy) countReversals(action journal.ScalingAction) int {
	switch {
	case p.last.Action != journal.ScaleDown || p.hasLastFailed:
		return p.last.ReversalCount
	case p.sinceLast > maxScaleDownDelay:
		return 0
	case action == journal.ScaleUp:
		return p.last.ReversalCount + 1
	}
	return p.last.ReversalCount
}
