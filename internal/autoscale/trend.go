package autoscale

import (
	"math"
	"slices"
)

// A trend is a line through trendSpanCount consecutive spans that explains minTrendFit of their variance, and whose slope
// is minTrendSignificance standard errors above zero.
const trendSpanCount, minTrendFit, minTrendSignificance = 5, 0.93, 8

// A short trend must be steep, since noise drifts too: its relative rise times its duration is at least minTrendRiseSeconds.
const minTrendRiseSeconds = 8

// trend describes a steady rise of the input.
type trend struct {
	// arrivals are the rates now, and slopes their increases in a second.
	arrivals, slopes []float64
	seconds          float64
}

// line is the result of a least-squares fit.
type line struct {
	valueNow, slope float64
	// fit is the coefficient of determination, or NaN for a constant.
	fit float64
	// timeSpread is the root of the summed squared deviations of the times.
	timeSpread float64
}

func fitLine(spans []span, getValue func(span) float64) line {
	var x, y, xx, xy, yy float64
	for _, s := range spans {
		at, value := -s.endAge-s.seconds/2, getValue(s)
		x, y, xx, xy, yy = x+at, y+value, xx+at*at, xy+at*value, yy+value*value
	}
	count := float64(len(spans))
	xx, xy, yy = xx-x*x/count, xy-x*y/count, yy-y*y/count
	return line{valueNow: (y - xy/xx*x) / count, slope: xy / xx, fit: xy * xy / (xx * yy), timeSpread: math.Sqrt(xx)}
}

func sumArrivals(s span) float64 { return sumAll(s.listArrivals()) }

// findTrend returns false unless the input rises steadily.
func (w Window) findTrend() (trend, bool) {
	for _, seconds := range spanDurations[1:] {
		spans := w.listSpans(trendSpanCount, seconds)
		if spans == nil {
			break
		}
		total, t := fitLine(spans, sumArrivals), trend{seconds: w.joinSpans(spans).seconds}
		isSteady := total.fit >= minTrendFit && total.slope*t.seconds*t.seconds >= minTrendRiseSeconds*total.valueNow
		if isSteady && total.slope*total.timeSpread > minTrendSignificance*w.estimateNoise(spans[0].seconds) {
			for i := range w.latest.Vertices {
				source := fitLine(spans, func(s span) float64 { return s.vertices[i].arrivals })
				t.arrivals, t.slopes = append(t.arrivals, max(source.valueNow, 0)), append(t.slopes, max(source.slope, 0))
			}
			return t, true
		}
	}
	return trend{}, false
}

// estimateNoise returns the standard deviation of the input rate's average over seconds. It takes the median distance of a
// sample from the line between its neighbours, which neither a trend nor a step raises.
func (w Window) estimateNoise(seconds float64) float64 {
	const maxSampleCount, medianToDeviation = 20, 1.2
	var distances []float64
	for end := len(w.samples) - 1; end >= 3 && len(distances) < maxSampleCount; end-- {
		oldest, middle, newest := w.computeSpan(end-3, end-2), w.computeSpan(end-2, end-1), w.computeSpan(end-1, end)
		weight := (oldest.seconds + middle.seconds) / (oldest.seconds + 2*middle.seconds + newest.seconds)
		expected := (1-weight)*sumArrivals(oldest) + weight*sumArrivals(newest)
		distances = append(distances, math.Abs(sumArrivals(middle)-expected)*math.Sqrt(middle.seconds/seconds))
	}
	slices.Sort(distances)
	return medianToDeviation * distances[len(distances)/2]
}
