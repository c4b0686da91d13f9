package autoscale

import (
	"fmt"
	"slices"

	"drey/internal/journal"
	"drey/internal/load"
)

const (
	// A figure is stable if stableSpanCount consecutive spans agree within stableTolerance of their mean.
	stableSpanCount = 3
	stableTolerance = 0.25
	// maxDrainSeconds is how long a backlog may take to drain without a scale-up. That of a failover or a scale-down may
	// take maxRestartDrainSeconds.
	maxDrainSeconds, maxRestartDrainSeconds = 60, 300
)

// spanDurations are tried in order, so a clear signal is confirmed in seconds and a noisy one later.
var spanDurations = []float64{1, 2, 4, 8, 16}

// shortage is evidence that a vertex needs more capacity.
type shortage struct {
	model model
	// arrivals are the present input rates.
	arrivals []float64
	// isShort reports whether the evidence holds for a vertex.
	isShort func(index int) bool
	// describe completes "because" for the vertex whose utilization at arrivals is the highest.
	describe func(index int, utilization float64) string
	// minDemand is the lowest input rate to provide for, as a multiple of arrivals.
	minDemand float64
}

// listShortages returns the evidence for a scale-up, the most precise first.
func (p *policy) listShortages() []shortage {
	const minUtilization = 0.8
	newest, recent := p.Window.getSpan(0), p.Window.getSpan(peakSeconds)
	isBusy := func(i int) bool {
		return p.Window.isSaturated(i, newest) || p.Window.measureUtilization(i, recent) > minUtilization
	}
	if findIndex(len(p.vertices), isBusy) < 0 {
		return nil
	}
	m := p.Window.buildLongTermModel()
	return slices.Concat(p.findOverload(m), p.findHiddenBacklog(m), p.findRisingInput(m), p.findSustainedLoad(), p.findSlowDrain(m))
}

func isStable(values []float64) bool {
	return slices.Max(values)-slices.Min(values) <= stableTolerance*sumAll(values)/float64(len(values))
}

func (p *policy) computeUtilization(index int, loads []float64) float64 {
	return loads[index] * p.vertices[index].computeShare(p.current[index])
}

func (p *policy) isAlwaysSaturated(index int, spans []span) bool {
	recordCount := 0.0
	for _, s := range spans {
		if !p.Window.isSaturated(index, s) {
			return false
		}
		recordCount += s.vertices[index].recordsIn * s.seconds
	}
	return recordCount >= minRecordCount
}

func (p *policy) describeUtilization(arrivals []float64) func(int, float64) string {
	return func(index int, utilization float64) string {
		return fmt.Sprintf("the input of %s needs %s of the capacity of %s", formatRate(sumAll(arrivals)), load.FormatShare(utilization), p.vertices[index].QuoteName())
	}
}

// findOverload finds an input rate that is stable and above a vertex's capacity. It takes the long-term cost of a record,
// so that neither a firing window nor a slow checkpoint counts.
func (p *policy) findOverload(m model) []shortage {
	// Noise does not double a load, so one span fewer confirms that.
	const severeUtilization = 2
	return append(p.findStableOverload(m, stableSpanCount, 1), p.findStableOverload(m, stableSpanCount-1, severeUtilization)...)
}

func (p *policy) findStableOverload(m model, spanCount int, minUtilization float64) (shortages []shortage) {
	backlogLoads := m.computeLoads(p.Window.listBacklogs())
	for _, seconds := range spanDurations {
		spans := p.Window.listSpans(spanCount, seconds)
		if spans == nil {
			break
		}
		joined := p.Window.joinSpans(spans)
		var loads [][]float64
		for _, s := range spans {
			loads = append(loads, m.computeLoads(s.listArrivals()))
		}
		isShort := func(index int) bool {
			var utilizations []float64
			for _, spanLoads := range loads {
				utilizations = append(utilizations, p.computeUtilization(index, spanLoads))
			}
			lowest := slices.Min(utilizations)
			// A queue that is shorter than a rescale's pause is not worth one.
			queueSeconds := max((lowest-1)*joined.seconds, p.computeUtilization(index, backlogLoads))
			isOverloaded := lowest > minUtilization && isStable(utilizations) && queueSeconds >= p.Cost.Pause.Seconds()
			return isOverloaded && p.isAlwaysSaturated(index, spans[:1])
		}
		shortages = append(shortages, shortage{model: m, arrivals: joined.listArrivals(), isShort: isShort, describe: p.describeUtilization(joined.listArrivals())})
	}
	return shortages
}

// findHiddenBacklog finds a vertex that is never idle while a source reports no backlog, so that the input rate is unknown.
// The source may lack the metric, or count what it has prefetched as read.
func (p *policy) findHiddenBacklog(m model) []shortage {
	const spanSeconds, fullUtilization, minBacklogSeconds, growth = 3, 0.97, 0.1, 2
	spans := p.Window.listSpans(stableSpanCount, spanSeconds)
	if spans == nil {
		return nil
	}
	joined := p.Window.joinSpans(spans)
	arrivals := joined.listArrivals()
	unreported := slices.Clone(arrivals)
	for i, backlog := range p.Window.listBacklogs() {
		if backlog > minBacklogSeconds*arrivals[i] {
			unreported[i] = 0
		}
	}
	loads, unreportedLoads := m.computeLoads(arrivals), m.computeLoads(unreported)
	return []shortage{{
		model: m, arrivals: arrivals, minDemand: growth,
		isShort: func(index int) bool {
			isFull := p.Window.measureUtilization(index, joined) >= fullUtilization && p.computeUtilization(index, loads) >= saturatedUtilization
			return isFull && unreportedLoads[index] > loads[index]/2 && p.isAlwaysSaturated(index, spans)
		},
		describe: func(index int, _ float64) string {
			return fmt.Sprintf("%s is saturated at an input of %s, and its source reports no backlog", p.vertices[index].QuoteName(), formatRate(sumAll(arrivals)))
		},
	}}
}

// findRisingInput finds a trend that reaches a vertex's capacity before a later rescale could finish.
func (p *policy) findRisingInput(m model) []shortage {
	const minUtilization, marginSeconds, minPeakRatio = 0.85, 8, 1.1
	t, isRising := p.Window.findTrend()
	if !isRising {
		return nil
	}
	leadSeconds := (p.Cost.Preparation + p.Cost.Pause).Seconds() + marginSeconds
	loads, laterLoads := m.computeLoads(t.arrivals), m.computeLoads(combineLinearly(t.arrivals, leadSeconds, t.slopes))
	// Noise also rises at times, but rarely well above all earlier peaks.
	earlierPeaks := make([]float64, len(loads))
	for _, s := range p.Window.samples {
		if p.Window.getSeconds()-s.seconds >= t.seconds {
			earlierPeaks = computeMaxima(earlierPeaks, s.peakLoads)
		}
	}
	return []shortage{{
		model: m, arrivals: t.arrivals,
		isShort: func(index int) bool {
			isReaching := p.computeUtilization(index, loads) > minUtilization && p.computeUtilization(index, laterLoads) > 1
			return isReaching && loads[index] > minPeakRatio*earlierPeaks[index]
		},
		describe: func(index int, utilization float64) string {
			return p.describeUtilization(t.arrivals)(index, utilization) + " and rises by " + formatRate(60*sumAll(t.slopes)) + " a minute"
		},
	}}
}

// findSustainedLoad finds a vertex that has been saturated for sustainedSeconds, whether by more records or by slower ones.
func (p *policy) findSustainedLoad() []shortage {
	spans := p.Window.listSpans(stableSpanCount, sustainedSeconds/stableSpanCount)
	if spans == nil {
		return nil
	}
	m, arrivals := p.Window.buildModel(sustainedSeconds), p.Window.joinSpans(spans).listArrivals()
	loads := m.computeLoads(arrivals)
	isShort := func(index int) bool {
		return p.computeUtilization(index, loads) > saturatedUtilization && p.isAlwaysSaturated(index, spans)
	}
	return []shortage{{model: m, arrivals: arrivals, isShort: isShort, describe: p.describeUtilization(arrivals)}}
}

// findSlowDrain finds a backlog that the spare capacity takes too long to process.
func (p *policy) findSlowDrain(m model) []shortage {
	const spanSeconds = 3
	spans := p.Window.listSpans(stableSpanCount, spanSeconds)
	if spans == nil {
		return nil
	}
	maxSeconds := float64(maxDrainSeconds)
	followsFailover := p.Window.failoverSeconds > 0 && p.Window.getSeconds()-p.Window.failoverSeconds < maxRestartDrainSeconds
	if followsFailover || p.last.Action == journal.ScaleDown && p.sinceLast.Seconds() < maxRestartDrainSeconds {
		maxSeconds = maxRestartDrainSeconds
	}
	arrivals, backlogs := p.Window.joinSpans(spans).listArrivals(), p.Window.listBacklogs()
	loads, backlogLoads := m.computeLoads(arrivals), m.computeLoads(backlogs)
	return []shortage{{
		model: m, arrivals: arrivals,
		isShort: func(index int) bool {
			// A lower spare capacity is within the error of the measurement.
			const minSpareCapacity = 0.2
			drainSeconds := p.computeUtilization(index, backlogLoads) / max(1-p.computeUtilization(index, loads), minSpareCapacity)
			return drainSeconds > maxSeconds+4*p.getCatchUpSeconds() && p.isAlwaysSaturated(index, spans)
		},
		describe: func(index int, _ float64) string {
			return fmt.Sprintf("%s needs more than %s for the backlog of %s records", p.vertices[index].QuoteName(), load.FormatSeconds(maxSeconds), load.FormatCount(sumAll(backlogs)))
		},
	}}
}
