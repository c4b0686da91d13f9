package sim

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/reconcile"
	"drey/internal/release"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// commitOutput is the sink.
func (g *groundTruth) commitOutput(j *job, s *jobSnapshot) {
	switch {
	case j.isSuperseded():
		g.reportViolation("guarantee 3: the %s commits output after the journal has ended it", j)
	case j.hasRestoreMismatch:
		return
	case j.mayRewind && j.newest == nil:
	case j.position < g.committed:
		g.reportViolation("guarantee 1: the %s repeats the output from %d to %d", j, j.position, g.committed)
	case j.position > g.committed:
		g.reportViolation("guarantee 1: the %s skips the output from %d to %d", j, g.committed, j.position)
	}
	g.committed, g.newest, g.selectedSnapshots, g.hasExternalDeletion, g.finishedJob = s.position, s, nil, false, nil
}

func (g *groundTruth) checkOneCopy() {
	var first *job
	for _, j := range g.jobs {
		if j.truth != g || !j.isLive() {
			continue
		}
		if first != nil {
			g.reportViolation("guarantee 3: the %s and the %s both run", first, j)
		}
		first = j
	}
}

// mayProcess reports whether a run processes records, or may still do so.
func (sim *simulation) mayProcess(run *journal.Run) bool {
	if j := sim.findJob(run.FlinkJobID); j != nil {
		successor := sim.findHost(func(h *host) bool { return h.isPending && h.predecessor == j.host })
		return j.isLive() || !j.status.IsTerminal() && successor != nil
	}
	return slices.ContainsFunc(sim.hosts, func(h *host) bool {
		return h.isAlive() && (h.instance.ID == run.Instance.ID || h.jobManagerID == run.Instance.JobManagerID)
	})
}

func (g *groundTruth) checkStart(j *job) {
	switch current := g.head.Current; {
	case g.findJob(j.id) != nil:
		g.reportViolation("guarantee 3: run %d starts a second time", j.run.Number)
	case !current.IsLive() || current.FlinkJobID != j.id:
		g.reportViolation("guarantee 3: the %s starts after the journal has ended it", j)
	}
	g.checkStartValue(j)
	g.checkStartParallelism(j)
	g.checkStandbyStart(j)
}

var idleStates = []plan.Lifecycle{
	plan.LifecycleRollbackPending, plan.LifecycleDeleted, plan.LifecycleNew, plan.LifecycleFinished, plan.LifecycleFailed, plan.LifecycleStopped,
}

// predecessors lists, for the states with a live run, the other states from which docs/states.md permits a transition.
var predecessors = map[plan.Lifecycle][]plan.Lifecycle{
	plan.LifecycleStarting:  {plan.LifecycleStaged, plan.LifecycleReplacing, plan.LifecycleStopping},
	plan.LifecycleRunning:   {plan.LifecycleStarting, plan.LifecycleReplacing, plan.LifecycleStopping},
	plan.LifecycleReplacing: {plan.LifecycleStarting, plan.LifecycleRunning},
	plan.LifecycleStopping:  {plan.LifecycleStarting, plan.LifecycleRunning, plan.LifecycleReplacing},
}

func (g *groundTruth) checkTransition(record journal.Record) {
	from, to := plan.Classify(g.head.State), plan.Classify(record.State)
	isIdle := !record.Current.IsLive() && record.Next == nil
	allowed := predecessors[to]
	if g.isPromotion(record) {
		allowed = []plan.Lifecycle{plan.LifecycleFailed}
	}
	if allowed != nil && from != to && !slices.Contains(allowed, from) {
		g.reportViolation("the state machine: record %d goes from %s to %s", record.Number, from, to)
	}
	if err := record.Validate(); err != nil || isIdle != slices.Contains(idleStates, to) {
		g.reportViolation("the state machine: record %d is %s, and Validate returns %v", record.Number, to, err)
	}
	if failure := record.LastFailure; failure != nil && (failure.Code == "" || failure.Run == 0) {
		g.reportViolation("the state machine: record %d has the failure %+v, without a code or a run", record.Number, *failure)
	}
}

// checkCreatedFile checks each file as p writes it.
func (p *process) checkCreatedFile(file string, content []byte) {
	p.checkNoValues(file, content)
	if strings.HasPrefix(file, projectDirectory+"_names/") {
		p.checkNameTable(content)
	}
	if !strings.Contains(file, "/journal/") || !strings.HasSuffix(file, ".json") {
		return
	}
	if g := p.findTruth(file); g != nil {
		g.checkRecord(content)
	} else {
		p.reportViolation("guarantee 2: %s begins a second journal for a renamed job: %s", p.name, file)
	}
}

func (g *groundTruth) checkRecord(content []byte) {
	var record journal.Record
	panicOnError(json.Unmarshal(content, &record))
	g.logf("%s records %d of %s (%s): %s", record.Actor, record.Number, g.names[0], plan.Classify(record.State), record.Note)
	g.checkTransition(record)
	g.checkStagedValue(record.Next)
	g.checkStandbyRecord(record)
	g.checkRescaleRecord(record)
	g.checkRescaleRollback(record)
	old, run := g.head.Current, record.Current
	if g.head = record; run == nil {
		return
	}
	g.recordedRuns[run.Number] = run
	j := g.findJob(run.FlinkJobID)
	if run.StartVerified {
		g.verifiedJob = j
	}
	hasValidSnapshot := j != nil && !j.hasRestoreMismatch && j.newest != nil
	isHandover := run.Phase == journal.PhaseStopping && record.Next != nil && run.StartVerified
	switch {
	case old == nil || old.Number != run.Number:
		g.checkGate(run)
	case old.IsLive() && !run.IsLive():
		g.checkTermination(run, j)
	case run.StartVerified && !old.StartVerified && !hasValidSnapshot:
		g.reportViolation("guarantee 1: run %d counts as good without a checkpoint of the right state", run.Number)
	case run.Phase == journal.PhaseStopping && run.Stop.IsClusterLost && old.Phase != run.Phase:
		if j == nil || j.isLive() && !j.isStranded() {
			g.reportViolation("guarantee 5: run %d is cancelled for a lost cluster, and could still process", run.Number)
		}
	case isHandover && old.Phase != journal.PhaseStopping && j.isLive():
		g.checkHandover(run, record.Next)
	}
}

func (g *groundTruth) checkTermination(run *journal.Run, j *job) {
	for _, p := range g.processes {
		p.hasObservedIdle = p.hasObservedIdle || p.truth == g
	}
	hasUndetectedMismatch := j != nil && j.hasRestoreMismatch && !run.RestoreMismatch
	switch {
	case j != nil && j.isLive():
		g.reportViolation("guarantee 3: run %d is recorded as terminated while it runs", run.Number)
	case run.Termination.IsExternal && (j == nil || !j.hasTerminatedExternally):
		g.reportViolation("guarantee 4: run %d is wrongly recorded as stopped outside drey", run.Number)
	case run.HasOutcome(journal.OutcomeFinished) && (j == nil || j != g.finishedJob):
		g.reportViolation("guarantee 2: run %d is wrongly recorded as finished", run.Number)
	case hasUndetectedMismatch && j.newest != nil:
		g.logf("no command observed the wrong restore of run %d, so its state is accepted", run.Number)
		g.committed, g.newest, g.selectedSnapshots = j.position, j.newest, nil
	}
}

// checkGate checks the state that a run is given.
func (g *groundTruth) checkGate(run *journal.Run) {
	var restored *jobSnapshot
	if run.Restored != nil {
		if restored = g.snapshots[run.Restored.Path]; restored == nil {
			g.reportViolation("guarantee 1: run %d is given %s, which is no snapshot", run.Number, run.Restored.Path)
		}
	}
	if restored != nil && slices.ContainsFunc(g.deletedPaths, func(tree string) bool { return isInside(tree, restored.data) }) {
		g.reportViolation("guarantee 6: run %d is given %s, which gc has deleted", run.Number, restored)
	}
	// A rollback undoes the user's choice of state too.
	undoesSelection := run.Purpose == journal.PurposeRollback && g.newest != nil && !g.hasExternalDeletion
	switch {
	case run.IsExplicit():
		g.selectedSnapshots = append(g.selectedSnapshots, restored)
	case slices.Contains(g.selectedSnapshots, restored) && !undoesSelection:
	case restored == nil && g.newest != nil:
		g.reportViolation("guarantee 2: run %d starts empty, and the job has %s", run.Number, g.newest)
	case restored != g.newest:
		g.reportViolation("guarantee 1: run %d is given %s instead of %s", run.Number, restored, g.newest)
	case g.finishedJob != nil && g.finishedJob.run.Number == g.findPreviousRunNumber(run) && release.Equal(g.finishedJob.run.Release, run.Release):
		g.reportViolation("guarantee 2: run %d repeats a job that has finished", run.Number)
	}
	if jar := getProgram(run.Release); !jar.canRestore(restored) && !g.mayDrop[jar] {
		g.reportViolation("guarantee 2: run %d drops an operator's state without --drop-state", run.Number)
	}
}

func (g *groundTruth) findPreviousRunNumber(run *journal.Run) int {
	number := run.Number - 1
	for number > 0 && g.recordedRuns[number] == nil {
		number--
	}
	return number
}

// checkHandover checks the stop of a verified run for its successor.
func (g *groundTruth) checkHandover(old, next *journal.Run) {
	isBuiltInCluster := g.store.hasPath(g.directory.ReportsOf(next.FlinkJobID) + "/graph.json")
	if !isBuiltInCluster && !g.isQueueLimited {
		g.reportViolation("guarantee 5: run %d is stopped for a run that its cluster has not built, although the queue has capacity", old.Number)
	}
	jar := getProgram(next.Release)
	isIncompatible := !next.IsExplicit() && !g.mayDrop[jar] && !jar.canRestore(&jobSnapshot{operators: getProgram(old.Release).operators})
	if isIncompatible || jar.defect == failsInMain || jar.defect == movesCheckpoints {
		g.reportViolation("guarantee 5: run %d is stopped for %s, which cannot work", old.Number, jar.name)
	}
}

// checkRemoval checks what drey is about to delete.
func (g *groundTruth) checkRemoval(tree string) {
	var needed []string
	need := func(s *jobSnapshot) {
		if s != nil && g.isIntact(s) {
			needed = append(needed, s.data, s.path+"/"+snapshot.MetadataName)
		}
	}
	run := g.head.Current
	if run != nil && run.Restored != nil && g.snapshots[run.Restored.Path] == g.newest {
		need(g.getSourceFiles(run)) // A late checkpoint may have replaced its savepoint.
	} else {
		need(g.newest)
	}
	if run != nil {
		j := g.findJob(run.FlinkJobID)
		needsSource := j == nil || j.newest == nil && !j.hasTerminatedExternally
		if run.Restored != nil && needsSource {
			need(g.getSourceFiles(run))
		}
		needed = append(needed, getJarPath(run.Release))
	}
	if g.head.LastGoodRelease != nil {
		needed = append(needed, getJarPath(*g.head.LastGoodRelease))
	}
	for _, file := range needed {
		if isInside(tree, file) && g.store.hasPath(file) {
			g.reportViolation("guarantee 6: %s is deleted, and the job needs %s", tree, file)
		}
	}
}

func isInside(tree, file string) bool {
	rest, hasPrefix := strings.CutPrefix(file, tree)
	return hasPrefix && (rest == "" || rest[0] == '/')
}

func getJarPath(r release.Release) string {
	return r.Jar.Path(storage.Join(projectDirectory, "_artifacts", r.ArtifactSubdirectory))
}

// checkClusterTermination checks that p terminates no session under another job. A job that starts after p may lose that race.
func (p *process) checkClusterTermination(h *host) {
	for _, j := range p.earlierJobs {
		if j.host == h && j.truth != p.truth && j.isProcessing() {
			p.reportViolation("guarantee 6: %s terminates %s, where the %s runs", p.name, h, j)
		}
	}
}

// checkSuccess checks that a command's reported success is true.
func (p *process) checkSuccess(jobRequest reconcile.JobRequest, summary string) {
	isStop := jobRequest.Verb == plan.VerbStop || jobRequest.Verb == plan.VerbCancel
	if isStop && !p.hasObservedIdle && !p.hasUnknownName {
		p.reportViolation("%s reports %q, and the job ran all along", p.name, summary)
	}
	if jobRequest.Verb == plan.VerbScale {
		p.checkRescaleSuccess(jobRequest.Scale, summary)
	}
	var number int
	if _, err := fmt.Sscanf(summary, "running as run %d", &number); err != nil {
		return
	}
	run := p.truth.recordedRuns[number]
	hasRelease := jobRequest.LocalRelease == nil || release.Equal(run.Release, withVariablesOf(jobRequest.LocalRelease.Release, run.Release))
	if jobRequest.Verb == plan.VerbUp && p.truth.hasVariable {
		hasRelease = hasRelease && getDeployment(run.Release).value == p.environment[variableName]
	}
	isInherited := jobRequest.Verb == plan.VerbUp && run.EffectiveOptions().SelectsSameState(jobRequest.RestoreOptions)
	hasState := !jobRequest.IsExplicit() || run.SelectsSameState(jobRequest.RestoreOptions) || isInherited
	if !run.StartVerified || !hasRelease || !hasState {
		p.reportViolation("%s reports %q, which is not the run that it asked for", p.name, summary)
	}
}
