package autoscale

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/load"
)

var startTime = time.Date(2027, 1, 8, 3, 0, 0, 0, time.UTC)

// simulatedVertex is a vertex of a fluid model of a job, in which back pressure is immediate.
type simulatedVertex struct {
	load.Node
	// cost is the busy seconds for a record, and selectivity the output for each input.
	cost, selectivity float64
	partitionCount    int
	// inputShare is a source's share of the job's input.
	inputShare float64
	hotShare   float64
	// getLimit returns the records a second that an external system accepts, or is nil.
	getLimit func(seconds float64) float64
	// getCostFactor varies cost over time, or is nil.
	getCostFactor               func(seconds float64) float64
	hasNoBusyTime, omitsBacklog bool

	// contention raises cost by the parallelism to this power.
	contention  float64
	isSingleton bool
	// prefetchCount records of a source's backlog are in its buffers, and so not reported.
	prefetchCount float64

	backlog, recordsRead float64
	subtasks             []simulatedSubtask
}

type simulatedSubtask struct{ recordsIn, recordsOut, busy float64 }

// computeShares returns the share of the records that each subtask gets.
func (v *simulatedVertex) computeShares(vertices []*simulatedVertex) []float64 {
	unitCount := v.partitionCount
	switch {
	case len(v.Inputs) > 0 && v.Inputs[0].Partitioning == load.Forward:
		return vertices[getIndex(v.Inputs[0].VertexID)].computeShares(vertices)
	case len(v.Inputs) > 0 && v.Inputs[0].Partitioning == load.Hash:
		unitCount = v.MaxParallelism
	case unitCount == 0:
		unitCount = v.Parallelism
	}
	shares := make([]float64, v.Parallelism)
	for unit := range unitCount {
		shares[unit%v.Parallelism] += (1 - v.hotShare) / float64(unitCount)
	}
	shares[0] += v.hotShare
	return shares
}

func getIndex(id string) int { return int(id[0] - 'a') }

// scenario is a job with its load and its faults.
type scenario struct {
	vertices []*simulatedVertex
	getRate  func(seconds float64) float64
	seconds  int
	min, max int
	cost     Cost
	// slotCapacity makes larger rescales fail. The policy knows it only if isCapacityKnown.
	slotCapacity    int
	isCapacityKnown bool
	// noise is the relative standard deviation of each second's input and cost.
	noise float64
	// sampleInterval is the seconds between two measurements, and each is as old.
	sampleInterval int
	// A record costs three times as much after a restart, which falls to normal over warmUpSeconds.
	warmUpSeconds int
	// A failover replays up to 30 s. A restart of serve loses the window.
	failoverInterval, restartInterval int
}

type simulatedRescale struct {
	seconds int
	Decision
	hasFailed bool
}

// simulation runs a scenario in steps of one second.
type simulation struct {
	scenario
	random   *rand.Rand
	now      int
	attempt  load.Attempt
	uptime   float64
	pausedTo int
	shares   [][]float64

	window      Window
	cached      *load.Measurement
	lastRescale *journal.Rescale
	pending     *simulatedRescale

	rescales     []simulatedRescale
	lastDecision Decision
	// lags holds each second's backlog, in seconds of input.
	lags, backlogs []float64
	slotSeconds    int
	violations     []string
}

func runScenario(s scenario, seed uint64) *simulation {
	sim := &simulation{scenario: s, random: rand.New(rand.NewPCG(seed, 1))}
	sim.startAttempt("0")
	for ; sim.now < s.seconds; sim.now++ {
		sim.injectFaults()
		sim.finishRescale()
		sim.processRecords()
		if sim.pending == nil && sim.now >= sim.pausedTo && sim.now%s.sampleInterval == 0 {
			sim.runAutoscaler()
		}
	}
	return sim
}

func (s *simulation) getTime() time.Time { return startTime.Add(time.Duration(s.now) * time.Second) }

func (s *simulation) startAttempt(flinkJobID string) {
	s.attempt, s.uptime, s.cached, s.shares = load.Attempt{FlinkJobID: flinkJobID, RunningSinceMillis: s.getTime().UnixMilli()}, 0, nil, nil
	for _, v := range s.vertices {
		v.subtasks, v.recordsRead = make([]simulatedSubtask, v.Parallelism), 0
		s.shares = append(s.shares, v.computeShares(s.vertices))
	}
}

func (s *simulation) injectFaults() {
	if s.restartInterval > 0 && s.random.IntN(s.restartInterval) == 0 {
		s.window = Window{}
	}
	if s.failoverInterval > 0 && s.random.IntN(s.failoverInterval) == 0 {
		replayedShare := min(30*s.random.Float64()/max(s.uptime, 1), 1)
		for _, v := range s.vertices {
			v.backlog += v.recordsRead * replayedShare
		}
		s.pausedTo = s.now + 3
		s.startAttempt(s.attempt.FlinkJobID)
	}
}

func (s *simulation) finishRescale() {
	if s.pending == nil || s.now <= s.pending.seconds+int(s.cost.Preparation.Seconds()) {
		return
	}
	rescale := s.pending
	if rescale.hasFailed = s.slotCapacity > 0 && rescale.Rescale.SlotsAfter > s.slotCapacity; !rescale.hasFailed {
		for _, change := range rescale.Rescale.Vertices {
			s.vertices[getIndex(change.VertexID)].Parallelism = change.After
		}
		s.pausedTo = s.now + int(s.cost.Pause.Seconds())
		s.startAttempt(fmt.Sprint(s.now))
		s.checkParallelism()
	}
	s.rescales, s.pending = append(s.rescales, *rescale), nil
}

func (s *simulation) checkParallelism() {
	for _, v := range s.vertices {
		lowest := min(s.min, v.MaxParallelism)
		if v.partitionCount > 0 {
			lowest = min(lowest, v.partitionCount)
		}
		if v.Parallelism < lowest || v.Parallelism > min(s.max, v.MaxParallelism) {
			s.violations = append(s.violations, fmt.Sprintf("%s has the parallelism %d", v.Name, v.Parallelism))
		}
		for _, input := range v.Inputs {
			if input.Partitioning == load.Forward && s.vertices[getIndex(input.VertexID)].Parallelism != v.Parallelism {
				s.violations = append(s.violations, v.Name+" has another parallelism than its forward input")
			}
		}
	}
}

func (s *simulation) addNoise(value float64) float64 {
	return value * max(1+s.noise*s.random.NormFloat64(), 0.1)
}

func (s *simulation) processRecords() {
	seconds := float64(s.now)
	rate, backlog := s.getRate(seconds), 0.0
	// offered is what each vertex would process with unlimited capacity, and progress the share of that which is possible.
	offered, costs, progress := make([]float64, len(s.vertices)), make([]float64, len(s.vertices)), 1.0
	for i, v := range s.vertices {
		v.backlog += s.addNoise(rate) * v.inputShare
		offered[i], costs[i] = v.backlog, s.addNoise(v.cost)
		for _, input := range v.Inputs {
			offered[i] += offered[getIndex(input.VertexID)] * s.vertices[getIndex(input.VertexID)].selectivity
		}
		costs[i] *= math.Pow(float64(v.Parallelism), v.contention)
		if s.warmUpSeconds > 0 && len(s.rescales) > 0 {
			costs[i] *= 1 + 2*max(1-s.uptime/float64(s.warmUpSeconds), 0)
		}
		if v.getCostFactor != nil {
			costs[i] *= v.getCostFactor(seconds)
		}
		progress = min(progress, 1/(offered[i]*costs[i]*slices.Max(s.shares[i])))
		if v.getLimit != nil {
			progress = min(progress, v.getLimit(seconds)/offered[i])
		}
	}
	if s.now < s.pausedTo {
		progress = 0
	} else {
		s.uptime++
	}
	for i, v := range s.vertices {
		records := offered[i] * progress
		if v.getLimit != nil && records >= 0.999*v.getLimit(seconds) {
			costs[i] = 1 / (records * slices.Max(s.shares[i])) // Waiting for an external system is busy time.
		}
		for j, share := range s.shares[i] {
			v.subtasks[j].recordsIn += records * share
			v.subtasks[j].recordsOut += records * share * v.selectivity
			v.subtasks[j].busy += records * share * costs[i]
		}
		v.recordsRead += v.backlog * progress
		v.backlog -= v.backlog * progress
		backlog += v.backlog
	}
	s.backlogs, s.lags = append(s.backlogs, backlog), append(s.lags, backlog/max(rate, 1))
	s.slotSeconds += s.countSlots()
}

func (s *simulation) countSlots() (slotCount int) {
	widths := map[string]int{}
	for _, v := range s.vertices {
		slotCount += max(v.Parallelism-widths[v.SlotSharingGroup], 0)
		widths[v.SlotSharingGroup] = max(widths[v.SlotSharingGroup], v.Parallelism)
	}
	return slotCount
}

func toDuration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func (s *simulation) measureLoad() *load.Measurement {
	m := &load.Measurement{Time: s.getTime(), Attempt: s.attempt}
	for _, v := range s.vertices {
		measured := load.Vertex{Node: v.Node, SampledAt: m.Time, HasBusyTime: !v.hasNoBusyTime}
		for _, subtask := range v.subtasks {
			// The wait for the next record counts as busy time, for up to 5 s.
			waitSeconds := min((s.uptime-subtask.busy)/max(subtask.recordsIn, 1), 5, s.uptime-subtask.busy) * s.random.Float64()
			if s.getRate(float64(s.now)) == 0 {
				waitSeconds = min(float64(s.now%5), s.uptime-subtask.busy)
			}
			busy := subtask.busy + waitSeconds
			counted := load.Subtask{RecordsOut: int64(subtask.recordsOut), Busy: toDuration(busy), Idle: toDuration(s.uptime - busy)}
			if len(v.Inputs) > 0 {
				counted.RecordsIn = int64(subtask.recordsIn)
			}
			measured.Subtasks = append(measured.Subtasks, counted)
		}
		if len(v.Inputs) == 0 {
			measured.Source = &load.Source{SampledAt: m.Time, RecordsRead: int64(v.recordsRead), PartitionCount: v.partitionCount}
			if !v.omitsBacklog {
				measured.Source.Backlog = new(int64(max(v.backlog-v.prefetchCount, 0)))
			}
		}
		m.Vertices = append(m.Vertices, measured)
	}
	return m
}

func (s *simulation) runAutoscaler() {
	// Flink answers with the metrics that the previous request made it collect.
	measurement := s.cached
	if s.cached = s.measureLoad(); measurement == nil {
		return
	}
	s.window = s.window.AddMeasurement(*measurement)
	input := Input{Min: s.min, Max: s.max, Window: s.window, LastRescale: s.lastRescale, Cost: s.cost, Now: s.getTime()}
	for _, v := range s.vertices {
		input.Graph = append(input.Graph, runner.Vertex{ID: v.ID, Group: v.ID, IsSingleton: v.isSingleton})
	}
	if s.isCapacityKnown {
		input.SlotLimit = s.slotCapacity
	}
	decision := Decide(input)
	if s.lastDecision = decision; decision.Rescale != nil && decision.NotBefore.IsZero() {
		s.pending = &simulatedRescale{seconds: s.now, Decision: decision}
		s.lastRescale = &journal.Rescale{Time: input.Now, Reason: decision.Reason, Autoscaling: decision.Rescale}
	}
}

// countRescales counts those that were decided at or after fromSeconds.
func (s *simulation) countRescales(fromSeconds int) (count int) {
	for _, rescale := range s.rescales {
		if rescale.seconds >= fromSeconds {
			count++
		}
	}
	return count
}

// measureDrainSeconds returns the time from fromSeconds until the lag stays within what a later rescale's pause causes.
func (s *simulation) measureDrainSeconds(fromSeconds int) int {
	for i, lag := range slices.Backward(s.lags) {
		if lag > s.cost.Pause.Seconds()+0.5 {
			return max(i+1-fromSeconds, 0)
		}
	}
	return 0
}

func (s *simulation) formatHistory() string {
	var history strings.Builder
	for _, r := range s.rescales {
		fmt.Fprintf(&history, "%6d s  %-6s %2d -> %2d slots, failed: %t, %s\n", r.seconds, r.Rescale.Action, r.Rescale.SlotsBefore, r.Rescale.SlotsAfter, r.hasFailed, r.Reason)
	}
	fmt.Fprintf(&history, "at the end: %d slots, a lag of %.0f s, %s", s.countSlots(), math.Round(s.lags[len(s.lags)-1]), s.lastDecision.Reason)
	return history.String()
}
