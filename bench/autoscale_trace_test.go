package main

import (
	"math"
	"slices"
	"testing"
	"time"

	"drey/test/harness"
)

var traceStart = time.Unix(1_000_000, 0)

func getTraceTime(seconds float64) time.Time {
	return traceStart.Add(time.Duration(seconds * float64(time.Second)))
}

// newPausedTrace has 100 records a second for a minute. The job pauses from second 10 to 20, and then writes 200 a
// second with twice the slots until second 30.
func newPausedTrace() *trace {
	t := &trace{load: harness.Load{{Start: traceStart, Rate: 100}}, end: getTraceTime(60)}
	var output harness.WorkloadOutput
	for number := range 6000 {
		seconds := float64(number) / 100
		if seconds >= 10 {
			seconds = max(seconds, 20+(seconds-10)/2)
		}
		output = append(output, harness.WorkloadRecord{Number: number, WrittenAt: getTraceTime(seconds)})
	}
	t.recordOutput(append(output, harness.WorkloadRecord{Number: 999, WrittenAt: getTraceTime(20)}))
	for second := range 60 {
		t.recordParallelism(getTraceTime(float64(second)), map[string]int{"input": 1, "count": 2 + 2*min(second/20, 1)})
	}
	return t
}

func TestTraceMeasuresBacklogSlotsAndRepeats(t *testing.T) {
	paused := newPausedTrace()
	drainTime, _ := paused.measureDrainTime(getTraceTime(10))
	for _, measurement := range []struct {
		name             string
		actual, expected float64
	}{
		{"record-seconds", paused.integrateBacklog(0), 1000 * 20 / 2},
		{"slot-seconds", paused.integrateSlots(), 2*20 + 4*40},
		{"drain time", drainTime.Seconds(), 19},
		{"repeats", float64(paused.repeatCount), 1},
		{"rescales", float64(paused.countRescales(traceStart)), 1},
		{"rescales after second 30", float64(paused.countRescales(getTraceTime(30))), 0},
	} {
		if math.Abs(measurement.actual-measurement.expected) > measurement.expected/100 {
			t.Errorf("%s: actual %v, expected %v", measurement.name, measurement.actual, measurement.expected)
		}
	}
}

func TestUndrainedPeerIsReportedAsLowerBound(t *testing.T) {
	undrained := trial{contestant: defaultPeer, trace: *newPausedTrace()}
	undrained.trace.writeTimes = undrained.trace.writeTimes[:1000]
	rows := buildStepRows(comparison{loadCurve{riseOffset: 10 * time.Second}, &trial{trace: *newPausedTrace()}, &undrained})
	expected := []string{"more than 50 s", "more than 2.6x", "10x, not shown"}
	if actual := rows[0].formatCells()[4:]; !slices.Equal(actual, expected) {
		t.Errorf("cells: actual %q, expected %q", actual, expected)
	}
}
