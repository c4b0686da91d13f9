package main

import (
	"fmt"
	"time"
)

// comparison is drey's trial and a peer's under one curve.
type comparison struct {
	curve loadCurve
	// peer is nil if only drey is measured.
	drey, peer *trial
}

func newCountFormatter(unit string) formatter {
	return func(count float64) string { return fmt.Sprintf("%.0f%s", count, unit) }
}

func (c comparison) buildRow(label string, format formatter, target float64, measure func(*trace) float64) row {
	r := row{label: label, format: format, target: target, drey: samples{measure(&c.drey.trace)}}
	if c.peer != nil {
		r.baselineLabel, r.baseline = c.peer.contestant.label, samples{measure(&c.peer.trace)}
	}
	return r
}

func (c comparison) buildZeroTargetRow(label string, count func(*trace) int) row {
	r := c.buildRow(label, newCountFormatter(""), 0, func(t *trace) float64 { return float64(count(t)) })
	r.expectsZero = true
	return r
}

func (c comparison) buildRepeatRow(labelPrefix string) row {
	return c.buildZeroTargetRow(labelPrefix+"records repeated", func(t *trace) int { return t.repeatCount })
}

func buildStepRows(c comparison) []row {
	const prefix = "Load rises 4x: "
	measureDrainTime := func(t *trace) (time.Duration, bool) { return t.measureDrainTime(t.getStart().Add(c.curve.riseOffset)) }
	if elapsed, isDrained := measureDrainTime(&c.drey.trace); !isDrained {
		abortOnError(fmt.Errorf("drey's job still has a backlog %s after the load rose", elapsed))
	}
	drain := c.buildRow(prefix+"time until the backlog is gone", formatSeconds, 2, func(t *trace) float64 {
		elapsed, _ := measureDrainTime(t)
		return elapsed.Seconds()
	})
	if c.peer != nil {
		_, isDrained := measureDrainTime(&c.peer.trace)
		drain.hasBaselineTimedOut = !isDrained
		if c.peer.contestant == defaultPeer {
			drain.target = 10
			return []row{drain}
		}
	}
	return []row{
		drain,
		c.buildRow(prefix+"slot-seconds", newCountFormatter(""), 0, (*trace).integrateSlots),
		c.buildRepeatRow(prefix),
		c.buildZeroTargetRow(prefix+"rescales in the last third, under steady load", func(t *trace) int {
			return t.countRescales(t.end.Add(-t.end.Sub(t.getStart()) / 3))
		}),
	}
}

func buildCycleRows(c comparison) []row {
	const prefix = "Daily cycle: "
	return []row{
		c.buildRow(prefix+"backlog, in record-seconds", newCountFormatter(""), 2, func(t *trace) float64 { return t.integrateBacklog(transitTime) }),
		c.buildRow(prefix+"mean time from arrival to sink", formatSeconds, 0, func(t *trace) float64 {
			return t.integrateBacklog(0) / float64(t.load.CountArrivals(t.end))
		}),
		c.buildRow(prefix+"slot-seconds", newCountFormatter(""), 1, (*trace).integrateSlots),
		c.buildRepeatRow(prefix),
	}
}

func buildSinkRows(c comparison) []row {
	const prefix = "Saturated sink: "
	return []row{
		c.buildRow(prefix+"slots held at the end", newCountFormatter(""), 2, func(t *trace) float64 { return float64(t.getAllocation(t.end).countSlots()) }),
		c.buildRow(prefix+"backlog at the end", newCountFormatter(" records"), 0, func(t *trace) float64 { return float64(t.countBacklog(t.end, transitTime)) }),
		c.buildRepeatRow(prefix),
	}
}
