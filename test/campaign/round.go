package campaign

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"drey/internal/journal"
	"drey/test/harness"
)

// runRound omits the faults that remain once isComplete.
func (c *Campaign) runRound(r round, isComplete func() bool) {
	c.Logf("ROUND %+v", r)
	if r.Change == rollback && !slices.ContainsFunc(c.Jobs, c.canRollBack) {
		r.Change = upgrade
	}
	if r.Change != noChange {
		c.startChange(r.Change, r)
	}
	for _, f := range r.Faults {
		if isComplete() {
			break
		}
		for !c.tryFault(f, r) && f.Kind.requiredChange() != noChange {
			f.Delay /= 2 // The command exited before the fault.
		}
		if f.Kind.requiredChange() != noChange && f.Repeat {
			c.waitForChange()
			c.change = c.startDrey(string(f.Kind.requiredChange()), c.changedJob)
		}
	}
	c.waitForChange()
	c.WaitUntilStable()
}

func (c *Campaign) tryFault(f fault, r round) bool {
	if needed := f.Kind.requiredChange(); needed != noChange && c.getActiveChange() != needed {
		c.startChange(needed, r)
	}
	c.waitForInjectionPoint(f)
	during := c.getActivity()
	c.Logf("FAULT %d, during %s: %s", c.countFaults()+1, during, f.Kind)
	wasInjected := c.injectFault(f)
	if wasInjected {
		c.injected[reportKey{f.Kind, during}]++
	} else {
		c.Logf("the fault has no target")
	}
	return wasInjected
}

func (c *Campaign) injectFault(f fault) bool {
	switch f.Kind {
	case KillUp, KillRollback, KillChange:
		return c.change.isRunning() && c.change.killProcess()
	case KillServe:
		if !c.serve.killProcess() {
			c.T.Fatal("drey serve exited before it was killed")
		}
		c.startServe()
		return true
	default:
		return c.Injectors[f.Kind](rand.New(rand.NewPCG(f.Seed, 0)))
	}
}

func formatReleaseArg(number int) string { return fmt.Sprint("release=", number) }

// startChange waits for the previous command and starts a change, whatever the job's state is.
func (c *Campaign) startChange(what change, r round) {
	c.waitForChange()
	c.changedJob = r.Job
	if what == upgrade {
		c.releaseCount++
		c.WriteRelease(r.Job, formatReleaseArg(c.releaseCount), r.Parallelism)
	}
	// A rollback needs a previous release.
	for what == rollback && !c.canRollBack(c.changedJob) {
		if other := slices.IndexFunc(c.Jobs, c.canRollBack); other >= 0 {
			c.changedJob = c.Jobs[other]
		} else {
			c.startChange(upgrade, r)
			c.waitForChange()
		}
	}
	c.change = c.startDrey(string(what), c.changedJob)
}

func (c *Campaign) canRollBack(job string) bool { return c.ReadHead(job).PreviousGoodRelease != nil }

func (c *Campaign) getActiveChange() change {
	if !c.change.isRunning() {
		return noChange
	}
	return change(c.change.Args[1])
}

// waitForChange accepts any exit code except a usage error. A fault can even cause a rejection: a NodeManager without
// recovery state deletes the jars of a running main(), which then throws.
func (c *Campaign) waitForChange() {
	const exitUsage = 2
	if c.change == nil {
		return
	}
	c.WaitUntil("the command to exit", func() bool { return !c.change.isRunning() })
	what, code := change(c.change.Args[1]), c.change.waitForExitCode()
	if code == exitUsage {
		c.T.Fatalf("drey %s: unexpected exit code %d", c.change.Args[1:], code)
	}
	if what == upgrade && code == 0 {
		if args := c.ReadHead(c.changedJob).Current.Release.Args; string(args[0].Text) != formatReleaseArg(c.releaseCount) {
			c.T.Fatalf("drey up succeeded, but %s has args %v, expected %s", c.changedJob, args, formatReleaseArg(c.releaseCount))
		}
	}
	c.exits[fmt.Sprintf("drey %s, %s", what, c.change.ProcessState)]++
	c.change = nil
}

func (c *Campaign) waitForInjectionPoint(f fault) {
	countRecords := func() (sum int64) {
		for _, job := range c.Jobs {
			sum += c.ReadHead(job).Number
		}
		return sum
	}
	due, deadline := countRecords()+f.RecordCount, time.Now().Add(c.MaxStepWait)
	c.WaitUntil("the injection point", func() bool {
		return countRecords() >= due || c.getActivity() == idle || time.Now().After(deadline)
	})
	time.Sleep(f.Delay)
}

func (c *Campaign) getActivity() activity {
	switch activeChange := c.getActiveChange(); {
	case activeChange == upgrade:
		return upgrading
	case activeChange == rollback:
		return rollingBack
	case slices.ContainsFunc(c.Jobs, func(job string) bool { return !isStable(c.ReadHead(job)) }):
		return recovering
	}
	return idle
}

// WaitUntilStable waits until all jobs run and commit output. It runs no command, so serve must recover every failed job.
func (c *Campaign) WaitUntilStable() {
	c.T.Helper()
	hasProgressed := c.ExpectProgress()
	c.WaitUntil("all jobs to be stable and to commit output", func() bool { return hasProgressed() && c.getActivity() == idle })
}

// ReadHead returns a job's newest journal record.
func (c *Campaign) ReadHead(job string) journal.Record {
	records := journal.Journal{Store: c.HDFS, Dir: journal.JobDirectory(c.StatePath(job)).Journal()}
	c.heads[job] = harness.Must(records.Refresh(c.T.Context(), c.heads[job]))(c.T)
	return c.heads[job]
}

func isStable(head journal.Record) bool {
	return head.Next == nil && head.Current.Phase == journal.PhaseRunning && len(head.ClustersToDelete) == 0
}
