package sim

import (
	"errors"
	"slices"
	"strings"
	"time"

	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
)

const (
	// The next command starts after at most this many steps.
	stepsPerCommand = 250
	// Without faults, all commands end within this many. Several may poll until an abandoned run's gate times out and frees the queue.
	maxStepsToIdle = 30_000
)

// finalChecks follow the faults, each for every job in turn.
var finalChecks = []func(*groundTruth){
	(*groundTruth).checkRenameCompletes, (*groundTruth).maintainStandby, (*groundTruth).checkRecovery, (*groundTruth).checkManualRecovery,
	(*groundTruth).checkRescalePersists, (*groundTruth).checkStandbyLifecycle,
}

// runCommands runs a history to its end, or until a guarantee is violated.
func (sim *simulation) runCommands() {
	sim.schedulerLock.Lock()
	defer sim.schedulerLock.Unlock()
	sim.prepareHistory()
	if sim.hasStandbys {
		pickRandom(sim, sim.truths).startSupervisorTask()
		sim.checkInvariants()
		sim.injectFaults()
	}
	for range 2*len(sim.truths) + sim.random.IntN(10) {
		pickRandom(sim, sim.truths).startRandomCommand()
		sim.checkInvariants()
		sim.injectFaults()
	}
	sim.clearFaults()
	sim.runUntilIdle()
	for _, check := range finalChecks {
		for _, g := range sim.truths {
			check(g)
		}
	}
	sim.killProcesses()
}

func (sim *simulation) killProcesses() {
	for _, p := range sim.processes {
		p.killProcess()
	}
}

// prepareHistory reaches, without faults, the states that few random histories are long enough for.
func (sim *simulation) prepareHistory() {
	profile := sim.faultProfile
	sim.faultProfile = faultProfile{lateDeliveryRate: 1, flinkFirstRate: 0.8}
	if sim.drawChance(profile.gcRate / 2) {
		// gc then has snapshots to delete.
		pickRandom(sim, sim.truths).runVerbs(plan.VerbUp, plan.VerbRestart, plan.VerbRestart, plan.VerbRestart)
	}
	if sim.hasStandbys {
		g := pickRandom(sim, sim.truths)
		g.runVerbs(plan.VerbUp)
		g.maintainStandby()
	}
	sim.faultProfile = profile
}

func (g *groundTruth) runVerbs(verbs ...plan.Verb) {
	for _, verb := range verbs {
		if err := g.runToCompletion(plan.Request{Verb: verb, IsNamed: true}); err != nil {
			g.reportViolation("guarantee 4: %s fails without a fault: %v", verb, err)
		}
	}
}

// injectFaults lasts until it is time for the next command.
func (sim *simulation) injectFaults() {
	for range stepsPerCommand {
		isIdle := !slices.ContainsFunc(sim.processes, (*process).isScheduled)
		if sim.violation != "" || sim.isNextCommandDue(isIdle) {
			return
		}
		isFaultDue := func() bool { return sim.drawChance(sim.faultRate) || isIdle && sim.drawChance(0.5) }
		switch {
		case sim.hasStandbys && sim.isSupervisorDue(isIdle):
			pickRandom(sim, sim.truths).startSupervisorTask()
			sim.checkInvariants()
		case len(sim.faults) > 0 && isFaultDue():
			pickRandom(sim, sim.faults)(sim)
			sim.checkInvariants()
		default:
			sim.runStep()
		}
	}
}

func (sim *simulation) isNextCommandDue(isIdle bool) bool {
	idleRate := 0.4
	if sim.hasStandbys {
		idleRate = 0.15 // A standby needs time to start, and then to be used.
	}
	if sim.drawChance(sim.concurrencyRate) || isIdle && sim.drawChance(idleRate) {
		return true
	}
	return sim.findSnapshotBeingDeleted() != "" && sim.drawChance(0.5)
}

func (sim *simulation) isSupervisorDue(isIdle bool) bool {
	return sim.drawChance(0.005) || isIdle && sim.drawChance(0.3)
}

func (sim *simulation) runUntilIdle() {
	for range maxStepsToIdle {
		sim.collectReadyWork()
		awaitsClock := sim.findHost((*host).isTerminating) != nil || slices.ContainsFunc(sim.jobs, (*job).awaitsFence)
		if sim.violation != "" || len(sim.processes)+len(sim.events)+len(sim.delayedCalls) == 0 && !awaitsClock {
			return
		}
		sim.runStep()
	}
	sim.reportViolation("guarantee 4: a command does not end")
}

// runToCompletion runs a command alone.
func (g *groundTruth) runToCompletion(request plan.Request) error {
	if g.violation != "" {
		return nil
	}
	return g.waitForExit(g.startCommand(request, g.newSupervisorEnvironment()))
}

func (sim *simulation) waitForExit(p *process) error {
	sim.checkInvariants()
	sim.runUntilIdle()
	return p.err
}

func (g *groundTruth) isRunning() bool {
	run := g.head.Current
	return run.IsLive() && run.StartVerified && g.mayProcess(run) && !g.isStranded()
}

func (g *groundTruth) isStranded() bool {
	return slices.ContainsFunc(g.jobs, func(j *job) bool { return j.truth == g && j.isStranded() })
}

// hasResumableState reports whether drey can resume the job without --from or --fresh.
func (g *groundTruth) hasResumableState() bool {
	return !g.hasExternalDeletion && g.isIntact(g.newest) && !slices.ContainsFunc(g.selectedSnapshots, func(s *jobSnapshot) bool { return !g.isIntact(s) })
}

// checkRecovery checks that the supervisor resumes a job that should run and has a working release.
func (g *groundTruth) checkRecovery() {
	if g.isStranded() {
		g.yieldScheduler(time.Minute) // drey gives a new run time to get its slots.
	}
	var err error
	for range 3 {
		if err = g.runToCompletion(plan.Request{Verb: plan.VerbRecover}); err == nil {
			break
		}
	}
	run := g.head.Current
	isStartUnfinished := g.head.RollbackPending && !run.StartVerified && run.IsLive()
	shouldRun := run != nil && g.head.Intent == journal.IntentRun
	switch {
	case errors.Is(err, project.ErrRejected) && slices.ContainsFunc(g.head.ListReleases(), g.lacksValues):
	case errors.Is(err, project.ErrUnknown) || g.head.Next != nil || isStartUnfinished:
		g.reportViolation("guarantee 4: work is left unfinished: %v", err)
	case !shouldRun || g.isRunning() || !g.hasResumableState():
	case run.Stop == nil && (run.HasOutcome(journal.OutcomeStopped) || run.HasOutcome(journal.OutcomeCancelled)):
	case g.isDownForFailedStart():
	case g.wouldWork(run.Release):
		g.reportViolation("guarantee 4: the job is not recovered: %v", err)
	case g.head.LastGoodRelease != nil && g.wouldWork(*g.head.LastGoodRelease):
		g.reportViolation("guarantee 5: the job is not rolled back: %v", err)
	}
}

// isDownForFailedStart reports whether the release has failed before its first checkpoint, which drey cannot tell from a
// defect, and the supervisor lacks the values to roll it back.
func (g *groundTruth) isDownForFailedStart() bool {
	return g.head.RollbackPending && g.head.Current.HasOutcome(journal.OutcomeFailed) && g.lacksValues(*g.head.LastGoodRelease)
}

func (g *groundTruth) wouldWork(r release.Release) bool {
	jar := getProgram(r)
	canRestore := jar.canRestore(g.newest) && !slices.ContainsFunc(g.selectedSnapshots, func(s *jobSnapshot) bool { return !jar.canRestore(s) })
	return jar.defect == noDefect && canRestore && !g.lacksValues(r)
}

// checkManualRecovery checks that up starts a working release. Only lost state or lost values may reject it, and then
// its advice must succeed.
func (g *groundTruth) checkManualRecovery() {
	g.program = compatibleProgram
	request := plan.Request{Verb: plan.VerbUp, IsNamed: true, Retry: true}
	err := g.runToCompletion(request)
	if errors.Is(err, project.ErrRejected) && strings.Contains(err.Error(), "drey cancel") && g.lacksValues(g.head.Current.Release) {
		err = errors.Join(g.runToCompletion(plan.Request{Verb: plan.VerbCancel, IsNamed: true}), g.runToCompletion(request))
	}
	// An up that had to cancel a failing run first is not rejected: it fails, with the same advice.
	isRefused := errors.Is(err, project.ErrRejected) || err != nil && strings.Contains(err.Error(), "--fresh to start empty")
	isStateLost := isRefused && !g.hasResumableState()
	if isStateLost || err == nil && g.head.Current.HasOutcome(journal.OutcomeFinished) {
		request.Fresh = true
		err = g.runToCompletion(request)
	}
	if err != nil || !g.isRunning() {
		g.reportViolation("guarantee 4: up does not start the job: %v", err)
		return
	}
	for _, h := range g.hosts {
		isOwnApplication := h.launchRequest != "" && h.hasJobManager && h.submissions[0].truth == g
		if isOwnApplication && !h.submissions[0].isStandby() && h.instance.ID != g.head.Current.Instance.ID {
			g.reportViolation("guarantee 4: %s is left running", h)
		}
	}
}
