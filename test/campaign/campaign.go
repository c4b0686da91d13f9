// Package campaign injects random faults while jobs are upgraded and rolled back under drey serve. Its own test runs the
// Kafka example on one host, and package multihost runs it on several. docs/evidence.md describes the method.
package campaign

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"drey/internal/journal"
	"drey/test/harness"
	"drey/test/wait"
)

var (
	faultCount  = flag.Int("faults", 0, "how many faults to inject (default: as many as there are kinds)")
	maxDuration = flag.Duration("duration", 0, "instead of -faults, inject faults for this long")
	seed        = flag.Uint64("seed", 1, "determines the faults, their delays and the changes")
)

// An Injector injects one fault, and returns false if the fault has no target now.
type Injector func(*rand.Rand) bool

// System is what a campaign runs on.
type System struct {
	harness.HadoopProject
	// Binary is the path of drey.
	Binary string
	Jobs   []string
	// DreyKills are the kills of drey's processes, and Injectors all other faults.
	DreyKills []FaultKind
	Injectors map[FaultKind]Injector
	// FrequentKinds are drawn once more in every batch of faults except the first.
	FrequentKinds []FaultKind
	// A round has between MinRoundSize and 5 more faults. Each waits for a step in the journals for at most MaxStepWait.
	MinRoundSize int
	MaxStepWait  time.Duration
	// WriteRelease gives a job a release whose first argument is argument.
	WriteRelease func(job, argument string, parallelism int)
	// Poll is called during every wait. It checks the output so far, and heals the faults that are due.
	Poll func()
	// ExpectProgress returns a condition that holds once the jobs have committed output that they lack now.
	ExpectProgress func() (hasProgressed func() bool)
}

// Campaign runs drey commands and faults on a System.
type Campaign struct {
	System
	heads map[string]journal.Record
	serve *command
	// change is the latest up or rollback command until its exit is recorded, and changedJob is its job.
	change       *command
	changedJob   string
	releaseCount int
	report
}

// New returns a campaign that has not started.
func New(system System) *Campaign {
	return &Campaign{System: system, heads: map[string]journal.Record{}, report: newReport()}
}

// StartJobs starts the jobs and drey serve.
func (c *Campaign) StartJobs() {
	c.RunDrey("up")
	c.startServe()
	c.WaitUntilStable()
}

// InjectFaults injects the faults that the flags select. The jobs are stable when it returns.
func (c *Campaign) InjectFaults() {
	startTime := time.Now()
	isComplete := func() bool {
		if *maxDuration > 0 {
			return time.Since(startTime) > *maxDuration
		}
		return c.countFaults() >= cmp.Or(*faultCount, len(c.listKinds()))
	}
	for r := range c.generateRounds(*seed) {
		if c.runRound(r, isComplete); isComplete() {
			break
		}
	}
	c.printSummary(time.Since(startTime))
}

func (s System) listKinds() []FaultKind {
	return append(slices.Sorted(maps.Keys(s.Injectors)), s.DreyKills...)
}

// RunDrey runs a command that must succeed.
func (c *Campaign) RunDrey(args ...string) {
	c.T.Helper()
	if code := c.startDrey(args...).waitForExitCode(); code != 0 {
		c.T.Fatalf("drey %s: unexpected exit code %d", args, code)
	}
}

func (c *Campaign) startServe() { c.serve = c.startDrey("serve", "--listen", "127.0.0.1:0") }

// LogDiagnostics logs the state, history and logs of every job if the test has failed.
func (c *Campaign) LogDiagnostics() {
	if !c.T.Failed() {
		return
	}
	c.Logf("FAILED with -seed %d after %d faults", *seed, c.countFaults())
	c.Logf("staged: %s; applications: %v", c.ListStagingDirectories(), c.ListApplications())
	c.startDrey("list").waitForExitCode()
	for _, job := range c.Jobs {
		c.startDrey("history", job).waitForExitCode()
		c.startDrey("logs", job).waitForExitCode()
	}
}

// Logf writes a line with a time stamp to the test's output.
func (c *Campaign) Logf(format string, args ...any) {
	fmt.Fprintln(c.T.Output(), time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// WaitUntil has a longer timeout than the harness, because drey may wait 90 seconds for an unreachable TaskManager.
func (c *Campaign) WaitUntil(description string, condition func() bool) {
	c.T.Helper()
	isDone := func() bool {
		c.Poll()
		return c.T.Failed() || condition()
	}
	if err := wait.Until(c.T.Context(), 4*time.Minute, 100*time.Millisecond, isDone); err != nil {
		c.T.Errorf("wait for %s: %v", description, err)
	}
	if c.T.Failed() {
		c.T.FailNow()
	}
}
