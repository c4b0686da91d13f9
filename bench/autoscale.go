package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"drey/internal/concurrent"
	"drey/test/harness"
)

var (
	peerClasspath      = flag.String("peer", "", "the absolute `path` of flink-autoscaler-standalone's jar, or its class path (default: measure only drey)")
	scenarioNames      = flag.String("scenarios", "step,cycle,sink", "the autoscale group's `scenarios`")
	scenarioDuration   = flag.Duration("duration", 7*time.Minute, "the duration of each autoscale scenario")
	defaultPeerTimeout = flag.Duration("peer-timeout", 7*time.Minute, "the duration of the step scenario for the peer at its defaults; 0 skips it")
	loadSeed           = flag.Uint64("seed", 1, "the seed of the load curves")
)

// scenario is a kind of load curve, with the rows that compare drey and a peer under it.
type scenario struct {
	name      string
	drawCurve func(random *rand.Rand, duration time.Duration) loadCurve
	peers     []*contestant
	buildRows func(comparison) []row
}

var scenarios = []scenario{
	{"step", drawStepCurve, []*contestant{defaultPeer, tunedPeer}, buildStepRows},
	{"cycle", drawDailyCurve, []*contestant{tunedPeer}, buildCycleRows},
	{"sink", drawSaturatedSinkCurve, []*contestant{tunedPeer}, buildSinkRows},
}

// contest is a scenario with its curve and its trials, the first of which is drey's.
type contest struct {
	scenario
	random *rand.Rand
	curve  loadCurve
	trials []*trial
}

// benchmarkAutoscale runs one scenario at a time. The restarts of another's jobs would multiply the pause of a rescale.
func benchmarkAutoscale(b *bench) {
	b.ensureFlink()
	jar := must(harness.BuildWorkload(b.ctx, b.dir))
	for name := range strings.SplitSeq(*scenarioNames, ",") {
		b.runIsolated("autoscale/"+name, func() { b.runContest(b.newContest(name, jar)) })
	}
}

// runContest gives all trials the same load at the same time.
func (b *bench) runContest(c contest) {
	err := catchFailure(func() {
		forEachTrial(2, c.trials, (*trial).startWorkload)
		b.waitForClassArchives()
		forEachTrial(len(c.trials), c.trials, (*trial).startAutoscaler)
		start := time.Now().Add(2 * time.Second)
		load := c.curve.sampleLoad(c.random, start, max(*scenarioDuration, *defaultPeerTimeout))
		forEachTrial(len(c.trials), c.trials, func(t *trial) { t.recordTrace(load, start.Add(getTrialDuration(t.contestant))) })
		c.printRescales()
		b.table.addRows(c.compareTrials()...)
	})
	_, stopErr := concurrent.MapAll(len(c.trials), c.trials, func(t *trial) (any, error) { return nil, t.stopProcesses() })
	abortOnError(errors.Join(err, stopErr))
}

func forEachTrial(limit int, trials []*trial, work func(*trial)) {
	must(concurrent.MapAll(limit, trials, func(t *trial) (any, error) { return nil, catchFailure(func() { work(t) }) }))
}

func (b *bench) newContest(scenarioName, jar string) contest {
	index := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == scenarioName })
	if index < 0 {
		abortOnError(fmt.Errorf("-scenarios: unknown scenario %q, expected step, cycle or sink", scenarioName))
	}
	c := contest{scenario: scenarios[index], random: rand.New(rand.NewPCG(*loadSeed, uint64(index)))}
	c.curve = c.drawCurve(c.random, *scenarioDuration)
	c.trials = []*trial{b.newTrial(c.name, jar, dreyContestant)}
	for _, peer := range c.peers {
		if *peerClasspath != "" && getTrialDuration(peer) > 0 {
			c.trials = append(c.trials, b.newTrial(c.name, jar, peer))
		}
	}
	return c
}

func getTrialDuration(c *contestant) time.Duration {
	if c == defaultPeer {
		return *defaultPeerTimeout
	}
	return *scenarioDuration
}

func (c contest) printRescales() {
	for _, t := range c.trials {
		fmt.Fprintf(os.Stderr, "%s, %s, in %s:\n%s", c.name, t.contestant.label, t.projectName(), t.trace.formatRescales())
	}
}

func (c contest) compareTrials() (rows []row) {
	if len(c.trials) == 1 {
		return c.buildRows(comparison{curve: c.curve, drey: c.trials[0]})
	}
	for _, peer := range c.trials[1:] {
		rows = append(rows, c.buildRows(comparison{c.curve, c.trials[0], peer})...)
	}
	return rows
}
