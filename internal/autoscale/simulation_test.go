package autoscale

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"drey/internal/journal"
	"drey/internal/load"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of each simulation")
	seedCount = flag.Uint64("seeds", 4, "the number of seeds of each simulation")
)

// baseRate is the input in records a second at which a new scenario's busiest vertex is about 70% busy.
const baseRate = 1000

// newScenario returns a random job of two to six vertices that fits baseRate, and has room for six times that.
func newScenario(random *rand.Rand) scenario {
	s := scenario{
		seconds: 900, min: 1, max: 64, sampleInterval: 1, noise: 0.03, getRate: func(float64) float64 { return baseRate },
		cost: []Cost{{time.Second, time.Second}, {2 * time.Second, 2 * time.Second}, {15 * time.Second, time.Second}}[random.IntN(3)],
	}
	vertexCount, parallelism := 2+random.IntN(5), 1+random.IntN(4)
	sourceCount := 1 + random.IntN(min(2, vertexCount-1))
	busiest, maxParallelism := random.IntN(vertexCount), []int{120, 128, 720}[random.IntN(3)]
	rates := make([]float64, vertexCount)
	for i := range vertexCount {
		v := &simulatedVertex{selectivity: []float64{1, 1, 0.2, 3}[random.IntN(4)]}
		v.Node = load.Node{ID: string(rune('a' + i)), Name: fmt.Sprint("vertex ", i), Parallelism: parallelism, MaxParallelism: maxParallelism}
		inputs := []int{i - 1}
		switch {
		case i < sourceCount:
			v.inputShare, v.partitionCount, inputs = 1/float64(sourceCount), []int{0, 48, 60}[random.IntN(3)], nil
		case i == sourceCount && sourceCount == 2:
			inputs = []int{0, 1}
		case i > sourceCount+1 && random.IntN(3) == 0:
			inputs = []int{i - 2}
		}
		rates[i] = baseRate * v.inputShare
		partitioning := []load.Partitioning{load.Hash, load.Rebalance, load.Forward}[random.IntN(4-max(len(inputs), 1))]
		for _, input := range inputs {
			v.Inputs = append(v.Inputs, load.Input{VertexID: s.vertices[input].ID, Partitioning: partitioning})
			rates[i] += rates[input] * s.vertices[input].selectivity
		}
		utilization := 0.02 + 0.5*random.Float64()
		if i == busiest {
			utilization = 0.65 + 0.1*random.Float64()
		}
		v.cost = utilization * float64(parallelism) / rates[i]
		s.vertices = append(s.vertices, v)
	}
	return s
}

// newPipeline returns a source, a keyed vertex that is 70% busy at baseRate, and a sink, all with a parallelism of 2.
func newPipeline(random *rand.Rand) scenario {
	s := newScenario(random)
	s.vertices = []*simulatedVertex{
		{Node: load.Node{ID: "a", Name: "source"}, cost: 0.02e-3, inputShare: 1, partitionCount: 12},
		{Node: load.Node{ID: "b", Name: "count", Inputs: []load.Input{{VertexID: "a", Partitioning: load.Hash}}}, cost: 1.4e-3},
		{Node: load.Node{ID: "c", Name: "sink", Inputs: []load.Input{{VertexID: "b", Partitioning: load.Rebalance}}}, cost: 0.35e-3},
	}
	for _, v := range s.vertices {
		v.Parallelism, v.MaxParallelism, v.selectivity = 2, 120, 1
	}
	return s
}

const stepSeconds = 120

func newStep(before, after float64) func(float64) float64 {
	return func(seconds float64) float64 {
		if seconds < stepSeconds {
			return before
		}
		return after
	}
}

// newCycle rises from baseRate to peakFactor times that and falls again in each period.
func newCycle(period, peakFactor float64) func(float64) float64 {
	return func(seconds float64) float64 {
		return baseRate * (1 + (peakFactor-1)*(1-math.Cos(2*math.Pi*seconds/period))/2)
	}
}

// newPulse returns high for the last duration of each period, and otherwise low.
func newPulse(period, duration, low, high float64) func(float64) float64 {
	return func(seconds float64) float64 {
		if math.Mod(seconds, period) >= period-duration {
			return high
		}
		return low
	}
}

// outcome checks the properties of one simulation.
type outcome struct {
	*simulation
	initialSlots int
	failures     []string
}

func (o *outcome) expectAtMost(name string, actual, limit float64) {
	if !(actual <= limit) {
		o.failures = append(o.failures, fmt.Sprintf("%s is %.4g, expected at most %.4g", name, actual, limit))
	}
}

func (o *outcome) expectRescales(fromSeconds, limit int) {
	o.expectAtMost(fmt.Sprint("the number of rescales from second ", fromSeconds), float64(o.countRescales(fromSeconds)), float64(limit))
}

func (o *outcome) expectDrained(fromSeconds int, limit float64) {
	o.expectAtMost("the seconds until the backlog is gone", float64(o.measureDrainSeconds(fromSeconds)), limit)
}

func (o *outcome) expectSlots(limit float64) {
	o.expectAtMost("the number of slots at the end", float64(o.countSlots()), limit)
}

func (o *outcome) expectReason(reason string, parts ...string) {
	for _, part := range parts {
		if !strings.Contains(reason, part) {
			o.failures = append(o.failures, fmt.Sprintf("%q is not in the reason %q", part, reason))
		}
	}
}

// findRescale returns the zero value if there is no such rescale.
func (o *outcome) findRescale(action journal.ScalingAction) simulatedRescale {
	if index := slices.IndexFunc(o.rescales, func(r simulatedRescale) bool { return r.Rescale.Action == action }); index >= 0 {
		return o.rescales[index]
	}
	return simulatedRescale{}
}

func (o *outcome) getRescaleSeconds() float64 { return (o.cost.Preparation + o.cost.Pause).Seconds() }

// simulateSeeds runs a scenario from create, as modify changes it, for each seed.
func simulateSeeds(t *testing.T, create func(*rand.Rand) scenario, modify func(*scenario, *rand.Rand), check func(*outcome)) {
	t.Helper()
	t.Parallel()
	var rescaleCount, slotSeconds, lagSeconds, failureCount float64
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		s := create(random)
		modify(&s, random)
		o := &outcome{initialSlots: s.vertices[0].Parallelism}
		o.simulation = runScenario(s, seed)
		check(o)
		if failures := slices.Concat(o.failures, o.violations); len(failures) > 0 {
			if failureCount++; failureCount <= 2 {
				t.Errorf("-seed %d, cost %v: %s\n%s", seed, s.cost, strings.Join(failures, "; "), o.formatHistory())
			}
		} else if *seedCount == 1 {
			t.Log("\n" + o.formatHistory())
		}
		rescaleCount, slotSeconds, lagSeconds = rescaleCount+float64(len(o.rescales)), slotSeconds+float64(o.slotSeconds)/float64(s.seconds), lagSeconds+sumAll(o.lags)/float64(s.seconds)
	}
	count := float64(*seedCount)
	t.Logf("%.0f of %.0f seeds failed; means: %.2f rescales, %.2f slots, a lag of %.2f s", failureCount, count, rescaleCount/count, slotSeconds/count, lagSeconds/count)
}

func TestSteadyLoadIsNotRescaled(t *testing.T) {
	simulateSeeds(t, newScenario, func(s *scenario, random *rand.Rand) {
		s.seconds, s.noise, s.sampleInterval = 1800, 0.2*random.Float64(), []int{1, 2, 10}[random.IntN(3)]
	}, func(o *outcome) { o.expectRescales(0, 0) })
}

func TestFailoversAndRestartsUnderSteadyLoadCauseNoRescale(t *testing.T) {
	simulateSeeds(t, newScenario, func(s *scenario, _ *rand.Rand) {
		s.seconds, s.failoverInterval, s.restartInterval = 1800, 600, 600
	}, func(o *outcome) { o.expectRescales(0, 0) })
}

func TestAFiringWindowCausesNoRescale(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, random *rand.Rand) {
		s.vertices[2].getCostFactor = newPulse(60, 3+7*random.Float64(), 1, 20)
	}, func(o *outcome) { o.expectRescales(0, 0) })
}

func TestAStepUpIsDrainedQuickly(t *testing.T) {
	simulateSeeds(t, newScenario, func(s *scenario, _ *rand.Rand) { s.getRate = newStep(baseRate, 4*baseRate) }, func(o *outcome) {
		o.expectAtMost("the time of the scale-up", float64(o.findRescale(journal.ScaleUp).seconds), stepSeconds+3)
		o.expectDrained(stepSeconds, 6+2*o.getRescaleSeconds())
		o.expectRescales(0, 2)
		o.expectRescales(400, 0)
		o.expectSlots(5.5 * float64(o.initialSlots))
	})
}

func TestAStepUpIsDrainedDespiteFaultsAndStaleMetrics(t *testing.T) {
	simulateSeeds(t, newScenario, func(s *scenario, random *rand.Rand) {
		s.getRate, s.noise, s.sampleInterval = newStep(baseRate, 4*baseRate), 0.3*random.Float64(), []int{1, 10, 30}[random.IntN(3)]
		s.seconds, s.failoverInterval, s.restartInterval = 1800, 500, 500
	}, func(o *outcome) {
		o.expectAtMost("the lowest lag after 10 minutes", slices.Min(o.lags[stepSeconds+600:]), 0)
		o.expectRescales(0, 5)
	})
}

func TestAStepDownFreesSlots(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, random *rand.Rand) {
		s.getRate = newStep(6*baseRate, baseRate*float64(random.IntN(2)))
		for _, v := range s.vertices {
			v.Parallelism = 12
		}
	}, func(o *outcome) {
		o.expectSlots(2)
		o.expectRescales(0, 2)
		o.expectAtMost("the time of the scale-down", float64(o.findRescale(journal.ScaleDown).seconds), stepSeconds+30)
	})
}

func TestARampIsFollowedWithLittleLag(t *testing.T) {
	simulateSeeds(t, newScenario, func(s *scenario, _ *rand.Rand) {
		s.getRate = func(seconds float64) float64 { return baseRate * (1 + min(seconds/120, 5)) }
	}, func(o *outcome) {
		o.expectAtMost("the highest lag", slices.Max(o.lags), 8)
		o.expectRescales(0, 8)
		o.expectRescales(660, 1)
	})
}

func TestADailyCycleIsFollowed(t *testing.T) {
	simulateSeeds(t, newScenario, func(s *scenario, random *rand.Rand) {
		s.seconds, s.sampleInterval = 600, 1
		if random.IntN(3) == 0 {
			s.seconds, s.sampleInterval = 6*3600, 10
		}
		s.getRate = newCycle(float64(s.seconds), 6)
	}, func(o *outcome) {
		o.expectAtMost("the mean lag", sumAll(o.lags)/float64(o.seconds), 1)
		// The mean input is 3.5 times baseRate, and the peak 6 times.
		o.expectAtMost("the mean number of slots", float64(o.slotSeconds)/float64(o.seconds), 4.5*float64(o.initialSlots))
		o.expectRescales(0, 16)
	})
}

func TestPeriodicBurstsStopCausingRescales(t *testing.T) {
	simulateSeeds(t, newScenario, func(s *scenario, random *rand.Rand) {
		period := float64(60 + random.IntN(240))
		s.seconds, s.sampleInterval, s.restartInterval = 5400, 2, 1800
		s.getRate = newPulse(period, period*(0.1+0.4*random.Float64()), baseRate, 4*baseRate)
	}, func(o *outcome) {
		o.expectRescales(0, 16)
		o.expectRescales(3600, 1)
	})
}

func TestInputThatArrivesInTransactionsStopsCausingRescales(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, random *rand.Rand) {
		period := float64(5 + random.IntN(56))
		s.seconds, s.getRate = 1800, newPulse(period, 1, 0, period*baseRate)
	}, func(o *outcome) {
		o.expectRescales(0, 12)
		o.expectRescales(1200, 1)
		o.expectSlots(16)
	})
}

func TestSlowerRecordsAreScaledFor(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, _ *rand.Rand) { s.vertices[1].getCostFactor = newStep(1, 3) }, func(o *outcome) {
		o.expectDrained(stepSeconds, 60+3*o.getRescaleSeconds())
		o.expectRescales(0, 3)
		o.expectSlots(8)
	})
}

func TestAnInitialBacklogIsDrained(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, _ *rand.Rand) { s.vertices[0].backlog = 1800 * baseRate }, func(o *outcome) {
		o.expectDrained(0, 150)
		o.expectRescales(0, 3)
		o.expectSlots(2)
	})
}

func TestASourceWithoutBacklogMetricIsScaledFor(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, _ *rand.Rand) {
		s.getRate, s.vertices[0].omitsBacklog = newStep(baseRate, 4*baseRate), true
	}, func(o *outcome) {
		o.expectDrained(stepSeconds, 90+6*o.getRescaleSeconds())
		o.expectRescales(0, 6)
		o.expectSlots(10)
	})
}

func TestAScaleUpBehindASaturatedSinkIsReverted(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, random *rand.Rand) {
		limit := baseRate * (1.1 + 1.5*random.Float64())
		s.getRate, s.vertices[2].getLimit, s.seconds = newStep(baseRate, 4*baseRate), func(float64) float64 { return limit }, 1500
		s.restartInterval = 500
	}, func(o *outcome) {
		o.expectReason(o.findRescale(journal.ScaleRevert).Reason, `"sink"`, "an external system")
		o.expectSlots(math.Ceil(o.vertices[2].getLimit(0) * o.vertices[1].cost / 0.6))
		o.expectRescales(0, 4)
		o.expectRescales(400, 0)
		o.expectReason(o.lastDecision.Reason, "more subtasks did not raise its throughput")
	})
}

func TestACeilingIsLiftedWhenTheSinkRecovers(t *testing.T) {
	const recoverySeconds = 600
	simulateSeeds(t, newPipeline, func(s *scenario, _ *rand.Rand) {
		s.getRate, s.seconds = newStep(baseRate, 4*baseRate), 1500
		s.vertices[2].getLimit = newPulse(1500, 1500-recoverySeconds, 1.25*baseRate, 100*baseRate)
	}, func(o *outcome) {
		o.expectDrained(recoverySeconds, 240)
		o.expectRescales(0, 7)
		o.expectSlots(10)
	})
}

func TestAHotKeyIsNotScaledFor(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, random *rand.Rand) {
		s.getRate, s.vertices[1].hotShare = newStep(baseRate/2, 4*baseRate), 0.7+0.3*random.Float64()
		s.min = 2
	}, func(o *outcome) {
		o.expectRescales(0, 0)
		o.expectReason(o.lastDecision.Reason, `"count"`, "a hot key")
	})
}

func TestAHotKeyAtParallelismOneIsReverted(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, random *rand.Rand) {
		s.getRate, s.vertices[1].hotShare = newStep(baseRate/2, 4*baseRate), 0.6+0.4*random.Float64()
		for _, v := range s.vertices {
			v.Parallelism = 1
		}
	}, func(o *outcome) {
		o.expectReason(o.findRescale(journal.ScaleRevert).Reason, `"count"`, "a hot key")
		o.expectRescales(0, 2)
		o.expectSlots(3)
	})
}

func TestLimitsAreRespectedAndExplained(t *testing.T) {
	for reason, modify := range map[string]func(*scenario){
		"autoscale.max is 4":       func(s *scenario) { s.max = 4 },
		"its max parallelism is 4": func(s *scenario) { s.vertices[1].MaxParallelism = 4 },
		"has no free slots":        func(s *scenario) { s.slotCapacity, s.isCapacityKnown = 4, true },
		"has 4 partitions": func(s *scenario) {
			s.vertices[0].cost, s.vertices[1].cost, s.vertices[0].partitionCount = s.vertices[1].cost, s.vertices[0].cost, 4
		},
	} {
		t.Run(reason, func(t *testing.T) {
			simulateSeeds(t, newPipeline, func(s *scenario, _ *rand.Rand) {
				s.getRate, s.seconds = newStep(baseRate, 6*baseRate), 400
				modify(s)
			}, func(o *outcome) {
				o.expectRescales(0, 1)
				o.expectAtMost("the distance from 4 slots", math.Abs(float64(o.countSlots()-4)), 0)
				o.expectReason(o.lastDecision.Reason, reason)
			})
		})
	}
}

func TestAVertexWithoutBusyTimeOnlyMovesIntoTheBounds(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, _ *rand.Rand) {
		s.getRate, s.vertices[0].hasNoBusyTime, s.min = newStep(baseRate, 4*baseRate), true, 3
	}, func(o *outcome) {
		o.expectDrained(stepSeconds, 15+3*o.getRescaleSeconds())
		o.expectAtMost("the source's parallelism", float64(o.vertices[0].Parallelism), 3)
	})
}

func TestFailedRescalesBackOffAndAskForLess(t *testing.T) {
	simulateSeeds(t, newPipeline, func(s *scenario, _ *rand.Rand) {
		s.getRate, s.slotCapacity, s.seconds, s.sampleInterval, s.restartInterval = newStep(baseRate, 3*baseRate), 7, 7200, 5, 1000
	}, func(o *outcome) {
		o.expectRescales(0, 12)
		o.expectAtMost("the lag at the end", o.lags[len(o.lags)-1], 1)
	})
}
