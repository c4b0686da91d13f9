package autoscale

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"drey/internal/journal"
)

// newRandomWalk returns a rate whose logarithm has the given standard deviation and correlation time.
func newRandomWalk(random *rand.Rand, seconds int, deviation, correlationSeconds float64) func(float64) float64 {
	exponents := make([]float64, seconds)
	for i := 1; i < seconds; i++ {
		exponents[i] = exponents[i-1]*(1-1/correlationSeconds) + deviation*math.Sqrt(2/correlationSeconds)*random.NormFloat64()
	}
	return func(at float64) float64 { return baseRate * math.Exp(exponents[int(at)]) }
}

func TestCorrelatedNoiseCausesNoRescale(t *testing.T) {
	simulateSeeds(t, newScenario, func(s *scenario, random *rand.Rand) {
		s.seconds = 1800
		s.getRate = newRandomWalk(random, s.seconds, 0.08, 2+20*random.Float64())
	}, func(o *outcome) { o.expectRescales(0, 0) })
}

func TestARandomWalkIsFollowedWithFewRescales(t *testing.T) {
	simulateSeeds(t, newScenario, func(s *scenario, random *rand.Rand) {
		s.seconds, s.sampleInterval = 3600, 2
		s.getRate = newRandomWalk(random, s.seconds, 0.7, 900)
	}, func(o *outcome) {
		o.expectRescales(0, 20)
		o.expectAtMost("the mean lag", sumAll(o.lags)/float64(o.seconds), 2)
	})
}

func TestAStalledJobIsNotRescaled(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, random *rand.Rand) {
		s.vertices[2].getLimit, s.vertices[0].omitsBacklog, s.restartInterval = newStep(100*baseRate, 1e-9), random.IntN(2) == 0, 400
	}, func(o *outcome) { o.expectRescales(0, 0) })
}

func TestABacklogInTheSourcesBuffersIsScaledFor(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, random *rand.Rand) {
		s.getRate, s.vertices[0].prefetchCount = newStep(baseRate, 2*baseRate), baseRate*(5+30*random.Float64())
	}, func(o *outcome) {
		o.expectAtMost("the time of the scale-up", float64(o.findRescale(journal.ScaleUp).seconds), stepSeconds+15)
		o.expectDrained(stepSeconds, 90+3*o.getRescaleSeconds())
		o.expectRescales(0, 4)
	})
}

func TestASublinearScaleUpIsKept(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, random *rand.Rand) {
		s.getRate, s.vertices[1].contention = newStep(baseRate, 4*baseRate), 0.35*random.Float64()
		s.vertices[1].cost /= math.Pow(2, s.vertices[1].contention)
	}, func(o *outcome) {
		o.expectDrained(stepSeconds, 300)
		o.expectRescales(0, 4)
	})
}

func TestAWarmUpIsNotTakenForACeiling(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, random *rand.Rand) {
		s.getRate, s.warmUpSeconds = newStep(baseRate, 2*baseRate), 5+random.IntN(55)
	}, func(o *outcome) {
		o.expectAtMost("the time of a revert", float64(o.findRescale(journal.ScaleRevert).seconds), 0)
		o.expectRescales(0, 4)
		o.expectAtMost("the lag in the last minutes", slices.Max(o.lags[600:]), 0.1)
	})
}

// The wait for the first record is counted as busy time, and corrected once records flow.
func TestAStepFromNoInputIsMeasuredAtItsTrueCost(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, random *rand.Rand) {
		idleSeconds := float64(3 + random.IntN(13))
		s.seconds, s.min, s.getRate = 60, 2, newPulse(100, 100-idleSeconds, 0, 5*baseRate)
	}, func(o *outcome) {
		count := o.vertices[1]
		changes := o.findRescale(journal.ScaleUp).Rescale.Vertices
		change := changes[slices.IndexFunc(changes, func(c journal.VertexChange) bool { return c.VertexID == count.ID })]
		o.expectAtMost("the error of the recorded capacity", math.Abs(change.Capacity*count.cost/float64(change.Before)-1), 0.1)
		o.expectAtMost("the utilization after the scale-up", 5*baseRate*count.cost/float64(change.After), saturatedUtilization)
	})
}

func TestSlowRecordsAreScaledFor(t *testing.T) {
	const slowdown = 500
	simulateSeeds(t, newPipeline, func(s *scenario, _ *rand.Rand) {
		s.getRate = newStep(baseRate/slowdown, 4*baseRate/slowdown)
		for _, v := range s.vertices {
			v.cost *= slowdown
		}
	}, func(o *outcome) {
		o.expectDrained(stepSeconds, 60+3*o.getRescaleSeconds())
		o.expectRescales(0, 3)
		o.expectSlots(10)
	})
}

func TestEachSlotSharingGroupIsSizedForItself(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, _ *rand.Rand) {
		s.getRate, s.vertices[2].SlotSharingGroup = newStep(baseRate, 4*baseRate), "sinks"
	}, func(o *outcome) {
		o.expectDrained(stepSeconds, 15+3*o.getRescaleSeconds())
		o.expectAtMost("the sink's parallelism", float64(o.vertices[2].Parallelism), 3)
		o.expectAtMost("the error in the reported slots", math.Abs(float64(o.lastDecision.Slots-o.countSlots())), 0)
	})
}

func TestASingletonLimitsTheOtherVertices(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, _ *rand.Rand) {
		s.getRate, s.min, s.vertices[2].Parallelism, s.vertices[2].isSingleton = newStep(baseRate, 8*baseRate), 1, 1, true
	}, func(o *outcome) {
		o.expectRescales(0, 1)
		o.expectAtMost("the sink's parallelism", float64(o.vertices[2].Parallelism), 1)
		o.expectSlots(6)
		o.expectReason(o.lastDecision.Reason, `"sink"`, "it cannot be parallel")
	})
}

func TestTheWindowStaysSmall(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, _ *rand.Rand) { s.seconds, s.sampleInterval = 4*3600, 10 }, func(o *outcome) {
		o.expectAtMost("the number of samples", float64(len(o.window.samples)), 80)
	})
}
