package main

import (
	"math"
	"math/rand/v2"
	"time"

	"drey/test/harness"
)

const (
	loadStepInterval = 5 * time.Second
	loadNoiseShare   = 0.03
	loadRiseFactor   = 4
)

// loadCurve is the input of one scenario, as a function of the time since its start.
type loadCurve struct {
	// getRate returns records a second.
	getRate func(elapsed time.Duration) float64
	// riseOffset is the time at which the rate rises, or 0 if it changes gradually.
	riseOffset time.Duration
	// sinkLimit is in records a second, or 0 for none.
	sinkLimit int
}

func drawUniform(random *rand.Rand, low, high float64) float64 {
	return low + random.Float64()*(high-low)
}

// drawStepCurve starts at 60 to 72% of the job's initial capacity, and rises after 50 to 65 seconds.
func drawStepCurve(random *rand.Rand, _ time.Duration) loadCurve {
	initialRate := drawUniform(random, 60, 72)
	riseOffset := time.Duration(10+random.IntN(4)) * loadStepInterval
	return loadCurve{riseOffset: riseOffset, getRate: func(elapsed time.Duration) float64 {
		if elapsed < riseOffset {
			return initialRate
		}
		return loadRiseFactor * initialRate
	}}
}

// drawSaturatedSinkCurve is a step curve whose sink accepts only a quarter more than the initial rate.
func drawSaturatedSinkCurve(random *rand.Rand, duration time.Duration) loadCurve {
	curve := drawStepCurve(random, duration)
	curve.sinkLimit = int(1.25 * curve.getRate(0))
	return curve
}

// drawDailyCurve is one period from trough to trough. A second harmonic shifts and skews its peak.
func drawDailyCurve(random *rand.Rand, duration time.Duration) loadCurve {
	troughRate, amplitude := drawUniform(random, 45, 60), drawUniform(random, 240, 300)
	harmonicShare, harmonicPhase := drawUniform(random, 0.1, 0.3), drawUniform(random, 0, 2*math.Pi)
	return loadCurve{getRate: func(elapsed time.Duration) float64 {
		angle := 2 * math.Pi * elapsed.Seconds() / duration.Seconds()
		return troughRate + amplitude*(1-math.Cos(angle))/2*(1+harmonicShare*math.Sin(2*angle+harmonicPhase))
	}}
}

// sampleLoad returns the curve with noise, from start until duration has elapsed.
func (c loadCurve) sampleLoad(random *rand.Rand, start time.Time, duration time.Duration) (load harness.Load) {
	for elapsed := time.Duration(0); elapsed < duration; elapsed += loadStepInterval {
		rate := c.getRate(elapsed) * drawUniform(random, 1-loadNoiseShare, 1+loadNoiseShare)
		load = append(load, harness.LoadStep{Start: start.Add(elapsed), Rate: int(math.Round(rate)), SinkLimit: c.sinkLimit})
	}
	return load
}
