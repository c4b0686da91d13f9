package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
	"drey/internal/release"
)

var (
	standbyModes        = []cluster.StandbyMode{cluster.StandbyFull, cluster.StandbyFull, cluster.StandbyJobManager, cluster.StandbyJobManager, ""}
	applicationClusters = []string{"local-app", "yarn-app"}
	// crashes are what a standby takes over after.
	crashes = []func(*host){(*host).loseJobManager, (*host).loseTaskManager, func(h *host) { h.terminateProcesses("is killed") }}
)

// getStandbyMode returns the job file's standby:, which is off in a session.
func (e jobEntry) getStandbyMode() cluster.StandbyMode {
	if !slices.Contains(applicationClusters, e.cluster) {
		return ""
	}
	return e.standby
}

// startSupervisorTask starts what drey serve would start for the job between the users' commands, often just after a crash.
func (g *groundTruth) startSupervisorTask() {
	current := g.head.Current
	if current == nil {
		return
	}
	j := g.findJob(current.FlinkJobID)
	isProtected := j != nil && j.isProcessing() && g.findHost(g.isReadyStandby) != nil
	if isProtected && g.drawChance(0.7) {
		pickRandom(g.simulation, crashes)(j.host)
	}
	hasWork := plan.Classify(g.head.State).IsTransitional() || len(g.head.ClustersToDelete) > 0
	if isDown := g.head.Intent == journal.IntentRun && (j == nil || !j.isProcessing()); hasWork || isDown {
		g.startCommand(plan.Request{Verb: plan.VerbRecover}, g.newSupervisorEnvironment())
	} else {
		g.startMaintenance(g.drawEnvironment(), pickRandom(g.simulation, []time.Duration{0, time.Minute}))
	}
}

func (g *groundTruth) startMaintenance(environment release.Values, unreachableFor time.Duration) *process {
	name, request := g.nameInFile, plan.StandbyRequest{Mode: g.getStandbyMode(), UnreachableFor: unreachableFor}
	title := fmt.Sprintf("maintain standby: %q of %s", request.Mode, name)
	p := g.spawnProcess(title, invocation{truth: g, environment: environment}, func(ctx context.Context, _ *process, opened *project.Project) (string, error) {
		return "maintained", reconcile.MaintainStandby(ctx, opened, name, request)
	})
	p.checkResult = func(string, error) {}
	return p
}

// maintainStandby runs the supervisor's task alone.
func (g *groundTruth) maintainStandby() {
	if !g.hasStandbys || g.violation != "" {
		return
	}
	err := g.waitForExit(g.startMaintenance(g.newSupervisorEnvironment(), 0))
	if err != nil && !slices.ContainsFunc(g.head.ListReleases(), g.lacksValues) {
		g.reportViolation("the standby: its maintenance fails without a fault: %v", err)
	}
}

func (s *submission) isStandby() bool {
	standby := s.truth.head.Standby
	return standby != nil && standby.FlinkJobID == s.request.JobID
}

// isPromotion reports whether record, which follows g.head, opens the standby's gate.
func (g *groundTruth) isPromotion(record journal.Record) bool {
	return g.head.Standby != nil && record.Current != nil && record.Current.FlinkJobID == g.head.Standby.FlinkJobID
}

// checkStandbyRecord checks that a standby exists only for the run that it was staged for, while the job should run.
func (g *groundTruth) checkStandbyRecord(record journal.Record) {
	if record.Standby == nil {
		return
	}
	id, run := record.Standby.FlinkJobID, record.Current
	if g.protectedRuns[id] == 0 {
		g.protectedRuns[id] = run.Number
	}
	hasEndedOnPurpose := run.HasOutcome(journal.OutcomeFinished) || run.HasOutcome(journal.OutcomeStopped) || run.HasOutcome(journal.OutcomeCancelled)
	if g.protectedRuns[id] != run.Number || record.Intent != journal.IntentRun || hasEndedOnPurpose {
		g.reportViolation("the standby: record %d keeps the standby of run %d", record.Number, g.protectedRuns[id])
	}
}

// checkStandbyStart checks that a standby runs only as the direct successor of its run, with the release that is recorded.
func (g *groundTruth) checkStandbyStart(j *job) {
	number, wasStandby := g.protectedRuns[j.id]
	if wasStandby && (number != g.findPreviousRunNumber(j.run) || j.program != getProgram(j.run.Release)) {
		g.reportViolation("the standby: the stale standby of run %d starts as run %d", number, j.run.Number)
	}
}

// checkStandbyLifecycle checks that a running job gets a standby, which either takes over or ends with the job.
func (g *groundTruth) checkStandbyLifecycle() {
	if g.getStandbyMode() == "" || g.isQueueLimited || !g.provideStandby() {
		return
	}
	if g.drawChance(0.3) {
		if g.findHost(g.isReadyStandby).terminateProcesses("is killed"); !g.provideStandby() {
			return
		}
	}
	standbyID, crashed := g.head.Standby.FlinkJobID, g.findJob(g.head.Current.FlinkJobID)
	if g.drawChance(0.5) {
		crashed.terminateProcesses("is killed")
		g.checkSuccessor(g.drawChance(0.3), standbyID)
		return
	}
	// An unnamed stop is down's.
	request := pickRandom(g.simulation, []plan.Request{{Verb: plan.VerbStop}, {Verb: plan.VerbStop, IsNamed: true}, {Verb: plan.VerbCancel, IsNamed: true}})
	p := g.startCommand(request, g.newSupervisorEnvironment())
	p.checkResult = func(_ string, err error) {
		if left := g.findHost(func(h *host) bool { return h.jobID == standbyID && h.isAlive() }); err != nil || left != nil {
			g.reportViolation("the standby: %s returns %v, and leaves the standby in %v", request.Verb, err, left)
		}
	}
	_ = g.waitForExit(p) // checkResult has checked it.
}

// provideStandby reports whether the job has a standby that waits at its gate, after the backoff and a replacement.
func (g *groundTruth) provideStandby() bool {
	for range 3 {
		g.maintainStandby()
		if g.violation != "" {
			return false
		}
		if g.findHost(g.isReadyStandby) != nil {
			return true
		}
		if loss := g.head.StandbyLoss; loss != nil {
			g.yieldScheduler(time.Until(loss.RetryAt))
		}
		_ = g.runToCompletion(plan.Request{Verb: plan.VerbRecover}) // It terminates a withdrawn standby's cluster.
	}
	g.reportViolation("the standby: the job does not get one")
	return false
}

func (g *groundTruth) isReadyStandby(h *host) bool {
	standby := g.head.Standby
	return standby != nil && h.jobID == standby.FlinkJobID && h.hasJobManager && h.submissions[0].stage == atGate
}

// checkSuccessor checks that after a crash a recovery uses the standby, and an upgrade does not.
func (g *groundTruth) checkSuccessor(isUpgrade bool, standbyID flink.JobID) {
	request := plan.Request{Verb: plan.VerbRecover}
	if isUpgrade {
		request, g.program = plan.Request{Verb: plan.VerbUp, IsNamed: true, Retry: true}, upgradedProgram
	}
	err := g.runToCompletion(request)
	if isPromoted := g.head.Current.FlinkJobID == standbyID; err != nil || !g.isRunning() || isPromoted == isUpgrade {
		g.reportViolation("the standby: %s after a crash returns %v; the standby took over: %t", request.Verb, err, isPromoted)
	}
}
