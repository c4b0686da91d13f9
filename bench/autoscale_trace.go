package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"drey/test/harness"
)

const (
	integrationStep = 100 * time.Millisecond
	// transitTime covers the buffer timeouts and the operators' costs of a job that has no backlog.
	transitTime = 500 * time.Millisecond
)

// allocation is the parallelism of each vertex, by name, from a point in time.
type allocation struct {
	since       time.Time
	parallelism map[string]int
}

// countSlots assumes one slot sharing group.
func (a allocation) countSlots() int { return slices.Max(slices.Collect(maps.Values(a.parallelism))) }

// trace is what one job did under a load. None of it comes from an autoscaler or from Flink's metrics.
type trace struct {
	load harness.Load
	end  time.Time
	// allocations has the initial parallelism, and one element for each rescale.
	allocations []allocation
	// writeTimes has the time at which each record first reached the sink, in ascending order.
	writeTimes  []time.Time
	repeatCount int
}

func (t *trace) recordParallelism(now time.Time, parallelism map[string]int) {
	if len(t.allocations) == 0 || !maps.Equal(t.getAllocation(now).parallelism, parallelism) {
		t.allocations = append(t.allocations, allocation{now, parallelism})
	}
}

func (t *trace) recordOutput(output harness.WorkloadOutput) {
	for _, record := range output.RemoveRepeats() {
		t.writeTimes = append(t.writeTimes, record.WrittenAt)
	}
	slices.SortFunc(t.writeTimes, time.Time.Compare)
	t.repeatCount = len(output) - len(t.writeTimes)
}

func (t *trace) getStart() time.Time { return t.load[0].Start }

func (t *trace) getAllocation(at time.Time) allocation {
	found := t.allocations[0]
	for _, candidate := range t.allocations {
		if !candidate.since.After(at) {
			found = candidate
		}
	}
	return found
}

func (t *trace) countRescales(since time.Time) (rescaleCount int) {
	for _, rescale := range t.allocations[1:] {
		if rescale.since.After(since) {
			rescaleCount++
		}
	}
	return rescaleCount
}

// countBacklog returns by how many records the output at a time is behind the input of delay earlier.
func (t *trace) countBacklog(at time.Time, delay time.Duration) int {
	writtenCount, _ := slices.BinarySearchFunc(t.writeTimes, at, time.Time.Compare)
	return max(0, t.load.CountArrivals(at.Add(-delay))-writtenCount)
}

func (t *trace) integrateCount(getCount func(time.Time) int) (integral float64) {
	for at := t.getStart(); at.Before(t.end); at = at.Add(integrationStep) {
		integral += float64(getCount(at)) * integrationStep.Seconds()
	}
	return integral
}

// integrateBacklog returns record-seconds.
func (t *trace) integrateBacklog(delay time.Duration) float64 {
	return t.integrateCount(func(at time.Time) int { return t.countBacklog(at, delay) })
}

func (t *trace) integrateSlots() float64 {
	return t.integrateCount(func(at time.Time) int { return t.getAllocation(at).countSlots() })
}

// measureDrainTime returns the time from rise until the output is again less than a second behind the input. If that
// does not happen, it returns the time until the trace's end.
func (t *trace) measureDrainTime(rise time.Time) (elapsed time.Duration, isDrained bool) {
	wasBehind := false
	for at := rise; at.Before(t.end); at = at.Add(integrationStep) {
		isBehind := t.countBacklog(at, time.Second) > 0
		if wasBehind && !isBehind {
			return at.Sub(rise), true
		}
		wasBehind = isBehind
	}
	if !wasBehind {
		return 0, true
	}
	return t.end.Sub(rise), false
}

// formatRescales returns a line for each rescale.
func (t *trace) formatRescales() string {
	var lines strings.Builder
	for _, rescale := range t.allocations[1:] {
		rate := t.load.CountArrivals(rescale.since) - t.load.CountArrivals(rescale.since.Add(-time.Second))
		fmt.Fprintf(&lines, "  %4.0f s: %3d records/s, backlog %5d, parallelism %v\n",
			rescale.since.Sub(t.getStart()).Seconds(), rate, t.countBacklog(rescale.since, transitTime), rescale.parallelism)
	}
	return lines.String()
}
