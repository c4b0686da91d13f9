package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"drey/internal/cluster"
)

const (
	projectDirectory   = "/state/shop/"
	checkpointInterval = 2 * time.Second
)

// simulation is one history: everything outside drey, and the ground truth that drey is checked against.
type simulation struct {
	*projectFixture
	faultProfile
	// schedulerLock is held by the scheduler, except in yieldScheduler.
	schedulerLock sync.Mutex
	random        *rand.Rand
	startedAt     time.Time
	// trace is nil unless the history is being shown.
	trace *strings.Builder
	// violation is the first guarantee that was violated.
	violation string

	// truths has one entry for each job of the project.
	truths    []*groundTruth
	snapshots map[string]*jobSnapshot
	// deletedPaths is all that gc has deleted.
	deletedPaths []string

	store             *memoryStore
	hosts             []*host
	addresses         map[string]*host
	jobs              []*job
	isYARNUnreachable bool
	hasStandbys       bool
	hasRescales       bool
	// spareCapacity is how many more applications than jobs a limited queue holds.
	spareCapacity int

	processes    []*process
	spawnCount   int
	delayedCalls []*call
	// lastServed had the latest call served, and gcProcess is the latest gc.
	lastServed, gcProcess *process

	readyCalls []*call
	events     []func()
}

func newSimulation(project *projectFixture, seed uint64, trace *strings.Builder) *simulation {
	sim := &simulation{
		projectFixture: project, random: rand.New(rand.NewPCG(seed, 0)), startedAt: time.Now(), trace: trace,
		store: newMemoryStore(), addresses: map[string]*host{},
		snapshots: map[string]*jobSnapshot{},
	}
	sim.faultProfile = sim.drawFaultProfile()
	if sim.hasRescales = seed%3 == 0; sim.hasRescales {
		sim.rescaleRate, sim.failingParallelism = pickRandom(sim, []float64{0.2, 0.5}), pickRandom(sim, []int{0, maxParallelism})
		sim.lacksFreeSlots = sim.drawChance(0.15)
	}
	sim.store.clockOffset = pickRandom(sim, []time.Duration{0, -5 * time.Minute, 5 * time.Minute})
	sharedCluster := pickRandom(sim, clusterNames)
	if sim.hasStandbys = sim.drawChance(0.2); sim.hasStandbys {
		sharedCluster, sim.faults = pickRandom(sim, applicationClusters), append(sim.faults, (*simulation).killCluster, (*simulation).replaceJobManager)
		sim.spareCapacity = sim.random.IntN(2)
	}
	for _, name := range jobNames[:pickRandom(sim, []int{1, 1, 1, 1, 1, 2, 2, 3})] {
		sim.truths = append(sim.truths, sim.newGroundTruth(name, sharedCluster))
	}
	sim.startExternalSession(remoteURL)
	return sim
}

func (sim *simulation) drawChance(p float64) bool { return p > 0 && sim.random.Float64() < p }

func pickRandom[T any](sim *simulation, candidates []T) T {
	return candidates[sim.random.IntN(len(candidates))]
}

func (sim *simulation) logf(format string, args ...any) {
	if sim.trace != nil {
		line := strings.NewReplacer(projectDirectory, "", "\n", "\n\t\t").Replace(fmt.Sprintf(format, args...))
		fmt.Fprintf(sim.trace, "%9.3f  %s\n", time.Since(sim.startedAt).Seconds(), line)
	}
}

func (sim *simulation) reportViolation(format string, args ...any) {
	if sim.violation == "" {
		sim.violation = fmt.Sprintf(format, args...)
		sim.logf("VIOLATION: %s", sim.violation)
	}
}

// runStep lets one thing happen: a call is served, a Flink event occurs, or time passes.
func (sim *simulation) runStep() {
	sim.collectReadyWork()
	switch {
	case len(sim.delayedCalls) > 0 && sim.drawChance(sim.lateDeliveryRate):
		i := sim.random.IntN(len(sim.delayedCalls))
		late := sim.delayedCalls[i]
		sim.delayedCalls = slices.Delete(sim.delayedCalls, i, i+1)
		late.applyEffect(" (arrives late)")
	case len(sim.readyCalls) > 0 && sim.drawChance(sim.clockFirstRate/10):
		sim.advanceTime(checkpointInterval / 2)
	case len(sim.readyCalls) > 0 && (len(sim.events) == 0 || !sim.drawChance(sim.flinkFirstRate)):
		sim.serveCall(sim.selectNextCall())
	case len(sim.events) > 0 && !sim.drawChance(sim.clockFirstRate):
		pickRandom(sim, sim.events)()
	default:
		sim.advanceTime(checkpointInterval)
	}
	sim.checkInvariants()
}

func (sim *simulation) collectReadyWork() {
	sim.readyCalls, sim.events = sim.readyCalls[:0], sim.events[:0]
	for _, p := range sim.processes {
		for _, c := range p.calls {
			if p.pausedFor == 0 && (c.isReady == nil || c.isReady()) {
				sim.readyCalls = append(sim.readyCalls, c)
			}
		}
	}
	for _, h := range sim.hosts {
		sim.events = h.appendEvents(sim.events)
	}
}

// selectNextCall favours the process that ran last, so that one may get far ahead of another.
func (sim *simulation) selectNextCall() *call {
	next := pickRandom(sim, sim.readyCalls)
	for range sim.schedulerAffinity {
		if next.caller != sim.lastServed {
			next = pickRandom(sim, sim.readyCalls)
		}
	}
	sim.lastServed = next.caller
	return next
}

func (sim *simulation) serveCall(c *call) {
	switch {
	case c.isApplied:
		c.sendReply(nil)
	case c.isWrite && sim.drawChance(sim.pauseRate), c.verb == "remove" && sim.drawChance(10*sim.pauseRate):
		c.caller.pauseProcess()
	case sim.drawChance(sim.lossRate):
		sim.logf("%s   %s %s (gets no answer)", c.caller.name, c.verb, c.target)
		if sim.drawChance(0.5) {
			sim.delayCall(c)
		}
		c.sendReply(errNoResponse)
	case c.isWrite && sim.drawChance(4*sim.lossRate):
		c.applyEffect(" (its reply is lost)")
		c.sendReply(errNoResponse)
	case c.isWrite && c.verb != "remove" && sim.drawChance(4*sim.lossRate):
		c.applyEffect(" (will be repeated)")
		sim.delayedCalls = append(sim.delayedCalls, c)
		c.sendReply(nil)
	case sim.drawChance(sim.delayRate):
		c.applyEffect("")
	default:
		c.applyEffect("")
		c.sendReply(nil)
	}
}

// advanceTime lets up to the given time go by. Its length is never round, so no two timers fire at once.
func (sim *simulation) advanceTime(maxDuration time.Duration) {
	sim.yieldScheduler(maxDuration/4 + time.Duration(sim.random.Int64N(int64(maxDuration*3/4))))
	for _, h := range sim.hosts {
		h.advanceClock()
	}
}

// yieldScheduler lets the processes run for a time, and then until every goroutine has stopped again.
func (sim *simulation) yieldScheduler(length time.Duration) {
	sim.schedulerLock.Unlock()
	defer sim.schedulerLock.Lock()
	time.Sleep(length)
	synctest.Wait()
}

// checkInvariants checks what must always hold, once the processes have reacted to the last step.
func (sim *simulation) checkInvariants() {
	sim.yieldScheduler(0)
	for _, g := range sim.truths {
		g.terminateUnreachableRun()
		g.checkOneCopy()
	}
	for _, p := range sim.processes {
		p.sortCalls()
	}
	for {
		at := slices.IndexFunc(sim.processes, func(p *process) bool { return p.hasExited })
		if at < 0 {
			return
		}
		p := sim.processes[at]
		sim.processes = slices.Delete(sim.processes, at, at+1)
		sim.reapProcess(p)
		sim.yieldScheduler(0)
	}
}

func (sim *simulation) reapProcess(p *process) {
	if p.panicMessage != "" {
		sim.reportViolation("%s panicked: %s", p.name, p.panicMessage)
	} else if !p.isKilled {
		sim.logf("%s ends: %s", p.name, describeResult(p.summary, p.err))
		p.checkResult(p.summary, p.err)
	}
	p.killProcess()
	for _, other := range sim.processes {
		other.pausedFor = max(other.pausedFor-1, 0)
	}
}

// terminateUnreachableRun implements drey's assumption that an undiscoverable run without checkpoints has terminated.
func (g *groundTruth) terminateUnreachableRun() {
	run := g.head.Current
	if !run.IsLive() {
		return
	}
	h := g.findHostByInstance(run.Instance)
	if run.Instance.Type == cluster.Remote {
		h = g.findHost(func(h *host) bool { return h.jobManagerID == run.Instance.JobManagerID })
	}
	if h == nil || !h.isAlive() || !h.isUndiscoverable() {
		return
	}
	j := g.findJob(run.FlinkJobID)
	if j != nil && j.hasBeenFrozen {
		return // Only the fence stops it.
	}
	last := run.StartedAt
	if j != nil && j.checkpoint != nil {
		last = j.checkpoint.time
	}
	if time.Since(last) > 3*checkpointInterval {
		h.terminateProcesses("is undiscoverable and takes no checkpoints, so it is assumed to have terminated")
	}
}

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}
