package autoscale

import (
	"errors"
	"slices"
	"time"

	"drey/internal/load"
)

const (
	// Old samples are merged until each covers about 1/sampleResolution of its age.
	sampleResolution = 6
	// costSeconds is long enough to average over checkpoints and the firing of windows.
	costSeconds = 300
	// A peak of the input counts once it has lasted for peakSeconds.
	peakSeconds = 5
	// sustainedSeconds is how long a change in the cost of a record must last to count.
	sustainedSeconds = 30
	skewPeriod       = time.Minute
)

// Window summarises the measurements of one run, in a size that is logarithmic in its duration. It continues across
// failovers. Its durations are in seconds of measured time. The zero Window is empty.
type Window struct {
	latest load.Measurement
	// samples are ordered, the oldest first.
	samples []sample
	// The busiest subtasks are found since skewStart, which nextSkewStart replaces after each skewPeriod.
	skewStart, nextSkewStart load.Measurement
	distributions            []distribution
	// failoverSeconds is the time of the last failover, or 0.
	failoverSeconds float64
}

// sample holds totals since the window's start.
type sample struct {
	seconds  float64
	vertices []counters
	// peakLoads holds each vertex's highest load since the previous sample.
	peakLoads []float64
}

type counters struct {
	recordsIn, recordsOut float64
	// busy is summed over the subtasks, and backPressured is their mean.
	busy, backPressured float64
	// arrivals counts the records that a source has read or added to its backlog.
	arrivals float64
	// isFlowing: the vertex has read records since the previous measurement. Only a sample sets it.
	isFlowing bool
}

// span holds the averages per second between two samples.
type span struct {
	seconds float64
	// endAge is the time from its end to the latest sample.
	endAge   float64
	vertices []counters
}

// AddMeasurement returns the window with m added, and leaves w unchanged. It ignores a repeated measurement.
func (w Window) AddMeasurement(m load.Measurement) Window {
	if m.Attempt.FlinkJobID != w.latest.Attempt.FlinkJobID || len(m.Vertices) != len(w.latest.Vertices) {
		first := sample{vertices: make([]counters, len(m.Vertices)), peakLoads: make([]float64, len(m.Vertices))}
		return Window{latest: m, samples: []sample{first}, skewStart: m, nextSkewStart: m}
	}
	rates, err := load.ComputeRates(w.latest, m)
	if errors.Is(err, load.ErrRestarted) {
		w.latest, w.skewStart, w.nextSkewStart, w.failoverSeconds = m, m, m, w.getSeconds()
	}
	if err != nil || rates.Window <= 0 {
		return w
	}
	w.samples = append(mergeOldSamples(w.samples), w.buildSample(m, rates))
	w.latest = m
	w.updateDistributions()
	w.samples[len(w.samples)-1].peakLoads = w.computeCurrentLoads()
	return w
}

func (w Window) buildSample(m load.Measurement, rates load.Rates) sample {
	previous, seconds := w.samples[len(w.samples)-1], rates.Window.Seconds()
	next := sample{seconds: previous.seconds + seconds, vertices: slices.Clone(previous.vertices)}
	for i, vertex := range rates.Vertices {
		total := &next.vertices[i]
		total.recordsIn += vertex.RecordsIn * seconds
		total.isFlowing = vertex.RecordsIn > 0
		total.recordsOut += vertex.RecordsOut * seconds
		total.busy += sumBusySeconds(w.latest.Vertices[i], m.Vertices[i])
		total.backPressured += vertex.BackPressured * seconds
		if vertex.Source != nil {
			total.arrivals += vertex.RecordsIn * seconds
			if growth := vertex.Source.BacklogGrowth; growth != nil {
				total.arrivals += *growth * seconds
			}
		}
	}
	return next
}

// sumBusySeconds may be negative: Flink counts a wait as busy time at first, and corrects that within 5 s.
func sumBusySeconds(earlier, later load.Vertex) (seconds float64) {
	if !later.HasBusyTime {
		return 0
	}
	hasRecords := func(s load.Subtask) bool { return s.RecordsIn+s.RecordsOut > 0 }
	// A source that is chained to its sink counts no records for a subtask.
	countsRecords := later.Source == nil || slices.ContainsFunc(later.Subtasks, hasRecords)
	for i, subtask := range later.Subtasks {
		if hasRecords(subtask) || !countsRecords {
			seconds += (subtask.Busy - earlier.Subtasks[i].Busy).Seconds()
		}
	}
	return seconds
}

// mergeOldSamples returns a new slice with capacity for one more sample.
func mergeOldSamples(samples []sample) []sample {
	now := samples[len(samples)-1].seconds
	for len(samples) > 2 && now-samples[1].seconds > maxScaleDownDelay.Seconds() {
		samples = samples[1:]
	}
	merged := make([]sample, 0, len(samples)+1)
	for _, s := range samples {
		last := len(merged) - 1
		if last < 1 || s.seconds-merged[last-1].seconds > (now-s.seconds)/sampleResolution {
			merged = append(merged, s)
			continue
		}
		s.peakLoads = computeMaxima(s.peakLoads, merged[last].peakLoads)
		merged[last] = s
	}
	return merged
}

func computeMaxima(a, b []float64) []float64 {
	maxima := make([]float64, len(a))
	for i := range maxima {
		maxima[i] = max(a[i], b[i])
	}
	return maxima
}

// computeCurrentLoads takes the higher of the long-term and the recent cost of a record.
func (w Window) computeCurrentLoads() []float64 {
	arrivals, sustained := w.getSpan(peakSeconds).listArrivals(), w.getSpan(sustainedSeconds)
	// Records that arrive all at once, as when a producer commits, count as spread over sustainedSeconds.
	spans := w.listSpans(stableSpanCount, spanDurations[0])
	for _, s := range spans {
		for i := range arrivals {
			arrivals[i] = min(arrivals[i], (1+stableTolerance)*max(s.vertices[i].arrivals, sustained.vertices[i].arrivals))
		}
	}
	return computeMaxima(w.buildLongTermModel().computeLoads(arrivals), w.buildModel(sustainedSeconds).computeLoads(arrivals))
}

func (w Window) getSeconds() float64 {
	if len(w.samples) == 0 {
		return 0
	}
	return w.samples[len(w.samples)-1].seconds
}

func (w Window) getUptime() time.Duration {
	return w.latest.Time.Sub(time.UnixMilli(w.latest.Attempt.RunningSinceMillis))
}

// findStart returns the index of the newest sample that is about seconds or more before the one at end, or -1.
func (w Window) findStart(end int, seconds float64) int {
	const tolerance = 0.85
	start := end - 1
	for start >= 0 && w.samples[end].seconds-w.samples[start].seconds < tolerance*seconds {
		start--
	}
	return start
}

func (w Window) computeSpan(start, end int) span {
	first, last := w.samples[start], w.samples[end]
	s := span{seconds: last.seconds - first.seconds, endAge: w.getSeconds() - last.seconds, vertices: make([]counters, len(last.vertices))}
	for i, later := range last.vertices {
		earlier := first.vertices[i]
		s.vertices[i] = counters{
			recordsIn:     (later.recordsIn - earlier.recordsIn) / s.seconds,
			recordsOut:    (later.recordsOut - earlier.recordsOut) / s.seconds,
			busy:          max(later.busy-earlier.busy, 0) / s.seconds,
			backPressured: (later.backPressured - earlier.backPressured) / s.seconds,
			arrivals:      max(later.arrivals-earlier.arrivals, 0) / s.seconds,
		}
	}
	return s
}

// getSpan returns the latest seconds, or the entire window if it is shorter. The window must have two samples.
func (w Window) getSpan(seconds float64) span {
	end := len(w.samples) - 1
	return w.computeSpan(max(w.findStart(end, seconds), 0), end)
}

// listSpans returns the latest count consecutive spans of about seconds each, the newest first, or nil if the window is shorter.
func (w Window) listSpans(count int, seconds float64) []span {
	var spans []span
	for end := len(w.samples) - 1; len(spans) < count; {
		start := w.findStart(end, seconds)
		if start < 0 {
			return nil
		}
		spans, end = append(spans, w.computeSpan(start, end)), start
	}
	return spans
}

// joinSpans returns the span that covers a result of listSpans.
func (w Window) joinSpans(spans []span) span {
	oldest := spans[len(spans)-1]
	start := slices.IndexFunc(w.samples, func(s sample) bool { return w.getSeconds()-s.seconds < oldest.endAge+oldest.seconds+1e-3 })
	return w.computeSpan(start, len(w.samples)-1)
}

func (s span) listArrivals() []float64 {
	arrivals := make([]float64, len(s.vertices))
	for i, vertex := range s.vertices {
		arrivals[i] = vertex.arrivals
	}
	return arrivals
}

// listBacklogs returns the backlog of each vertex, which is 0 unless it is a source that reports one.
func (w Window) listBacklogs() []float64 {
	backlogs := make([]float64, len(w.latest.Vertices))
	for i, vertex := range w.latest.Vertices {
		if reportsBacklog(vertex) {
			backlogs[i] = max(float64(*vertex.Source.Backlog), 0)
		}
	}
	return backlogs
}

func reportsBacklog(vertex load.Vertex) bool {
	return vertex.Source != nil && vertex.Source.Backlog != nil
}
