package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/release"
	"drey/internal/snapshot"
)

const maxParallelism = 4

// vertexNames are the operators that begin a chain.
var vertexNames = [...]string{"source", "count"}

// parallelisms has a value for each of vertexNames.
type parallelisms [len(vertexNames)]int

func applyScale(jobParallelism int, scale release.Scale) (values parallelisms) {
	for i, name := range vertexNames {
		values[i] = cmp.Or(scale.Vertices[snapshot.OperatorID(name)], scale.Parallelism, jobParallelism)
	}
	return values
}

func getRecordedParallelisms(r release.Release) parallelisms {
	return applyScale(r.Parallelism, r.Scale)
}

// getParallelisms follows Rescaler.java.
func (s *submission) getParallelisms() parallelisms {
	text, _ := s.request.Config.Get(flink.Parallelism)
	jobParallelism, err := strconv.Atoi(text)
	panicOnError(err)
	return applyScale(jobParallelism, release.Scale{Parallelism: s.request.Parallelism, Vertices: s.request.Vertices})
}

func (p *program) describeVertices(values parallelisms) (vertices []runner.Vertex) {
	for i, name := range vertexNames {
		if id := snapshot.OperatorID(name); slices.Contains(p.operators, name) {
			vertices = append(vertices, runner.Vertex{ID: id, Name: name, Group: id, Parallelism: values[i]})
		}
	}
	return vertices
}

func (j *job) failsAtParallelism() bool {
	return j.failingParallelism > 0 && j.parallelisms[0] == j.failingParallelism
}

// drawRescale returns a user's request, or the autoscaler's, whose reason is the run that it has measured.
func (g *groundTruth) drawRescale() plan.Request {
	vertex := pickRandom(g.simulation, []string{"", "", vertexNames[0], vertexNames[1]})
	request := plan.Request{Verb: plan.VerbScale, IsNamed: true, Scale: release.NewScale(vertex, 1+g.random.IntN(maxParallelism))}
	if run := g.head.Current; run != nil && g.drawChance(0.3) {
		request.ExpectedRun, request.Rescale.Reason = run.Number, strconv.Itoa(run.Number)
	}
	return request
}

// checkRescaleRecord checks the parallelism of the run that record stages or promotes. record follows g.head.
func (g *groundTruth) checkRescaleRecord(record journal.Record) {
	previous, run := g.head.Current, cmp.Or(record.Next, record.Current)
	if previous == nil || run == nil || run.Number <= g.head.RunCount {
		return
	}
	if run.Purpose == journal.PurposeRescale {
		g.checkStagedRescale(run)
		return
	}
	permitted := g.listPermittedParallelisms(run)
	if actual := getRecordedParallelisms(run.Release); !slices.Contains(permitted, actual) {
		g.reportViolation("the rescale: the %s as run %d has the parallelisms %v, expected one of %v", run.Purpose, run.Number, actual, permitted)
	}
}

func (g *groundTruth) checkStagedRescale(run *journal.Run) {
	previous := g.head.Current
	if !release.Equal(run.Release, previous.Release) {
		g.reportViolation("the rescale: run %d changes the release of run %d", run.Number, previous.Number)
	}
	isAutomatic := run.Rescale.Reason != "" && g.head.Next == nil
	isMeasuredRun := run.Rescale.Reason == strconv.Itoa(previous.Number) && plan.Classify(g.head.State) == plan.LifecycleRunning
	if isAutomatic && !isMeasuredRun {
		g.reportViolation("the rescale: run %d follows from the load of run %s, which is not the running one", run.Number, run.Rescale.Reason)
	}
}

// listPermittedParallelisms returns what a run that is no rescale may have: only the job file and a failure end a rescale.
func (g *groundTruth) listPermittedParallelisms(run *journal.Run) []parallelisms {
	previous, r := g.head.Current, run.Release
	permitted := []parallelisms{applyScale(previous.Release.Parallelism, g.getScaleInForce())}
	if !previous.StartVerified && g.verifiedJob != nil {
		permitted = append(permitted, g.verifiedJob.parallelisms)
	}
	isFromJobFile := run.Purpose == journal.PurposeUpgrade || run.Purpose == journal.PurposeResume
	switch {
	case r.Parallelism == previous.Release.Parallelism:
	case isFromJobFile:
		permitted[0] = applyScale(r.Parallelism, release.Scale{})
	case !previous.StartVerified:
		permitted[0] = applyScale(r.Parallelism, g.head.PendingScale) // The rollback undoes an edit of the job file.
	}
	return permitted
}

func (g *groundTruth) getScaleInForce() release.Scale {
	if g.head.PendingScale.IsZero() {
		return g.head.Current.Release.Scale
	}
	return g.head.PendingScale
}

// checkRescaleRollback checks that a record which ends the failed start of a rescale makes its rollback pending.
func (g *groundTruth) checkRescaleRollback(record journal.Record) {
	run := record.Current
	hasFailed := g.head.Current.IsLive() && run.HasOutcome(journal.OutcomeFailed) && !run.StartVerified
	if !hasFailed || record.Intent != journal.IntentRun || record.LastGoodRelease == nil {
		return
	}
	isChanged := getRecordedParallelisms(run.Release) != getRecordedParallelisms(*record.LastGoodRelease)
	if run.Purpose == journal.PurposeRescale && isChanged && !record.RollbackPending {
		g.reportViolation("guarantee 5: the failed rescale as run %d is not rolled back", run.Number)
	}
}

// checkStartParallelism checks that the runner, which may be a standby's, has been given what the journal records.
func (g *groundTruth) checkStartParallelism(j *job) {
	if expected := getRecordedParallelisms(j.run.Release); j.parallelisms != expected {
		g.reportViolation("the rescale: the %s starts with the parallelisms %v, expected %v", j, j.parallelisms, expected)
	}
}

// checkRescaleSuccess checks that the run in a scale command's summary has the requested parallelism.
func (p *process) checkRescaleSuccess(requested release.Scale, summary string) {
	var number int
	if _, err := fmt.Sscanf(strings.TrimPrefix(summary, "running as "), "run %d", &number); err != nil {
		return // The job is stopped.
	}
	if j := p.findJob(p.truth.recordedRuns[number].FlinkJobID); !j.hasParallelism(requested) {
		p.reportViolation("the rescale: %s reports %q for %v, and the %s has the parallelisms %v", p.name, summary, requested, j, j.parallelisms)
	}
}

// hasParallelism takes a request, whose keys are names of vertices.
func (j *job) hasParallelism(requested release.Scale) bool {
	return !slices.ContainsFunc(j.program.describeVertices(j.parallelisms), func(vertex runner.Vertex) bool {
		return vertex.Parallelism != cmp.Or(requested.Vertices[vertex.Name], requested.Parallelism, vertex.Parallelism)
	})
}

// checkRescalePersists checks that a running job can be rescaled, and stays so through each of the other operations.
// It has no faults and always begins with a job that up has just started, so a sample of the histories is enough.
func (g *groundTruth) checkRescalePersists() {
	if !g.hasRescales || g.violation != "" || !g.drawChance(0.15) {
		return
	}
	rescale, up := g.drawRescale(), plan.Request{Verb: plan.VerbUp, IsNamed: true, Retry: true}
	expectRescaled := func(request plan.Request) {
		err := g.runToCompletion(request)
		if err != nil || !g.isRunning() || !g.findJob(g.head.Current.FlinkJobID).hasParallelism(rescale.Scale) {
			g.reportViolation("the rescale: the job does not run with %v after %s, which returns %v", rescale.Scale, request.Verb, err)
		}
	}
	expectRescaled(rescale)
	switch g.random.IntN(4) {
	case 0:
		runCount := g.head.RunCount
		if expectRescaled(up); g.head.RunCount != runCount {
			g.reportViolation("the rescale: up with an unchanged job file stages run %d", g.head.RunCount)
		}
	case 1:
		g.program = upgradedProgram
		expectRescaled(up)
		g.program = compatibleProgram
		expectRescaled(plan.Request{Verb: plan.VerbRollback, IsNamed: true})
	case 2:
		g.runVerbs(plan.VerbStop)
		expectRescaled(up)
	default:
		expectRescaled(plan.Request{Verb: plan.VerbRestart, IsNamed: true})
	}
}

func TestRescaleOfStoppedJobFailsIfItsParallelismIsRolledBack(t *testing.T) {
	runScenario(t, func(g *groundTruth) {
		g.hasRescales, g.failingParallelism = true, maxParallelism
		g.runVerbs(plan.VerbUp, plan.VerbStop)
		rescale := g.startCommand(plan.Request{Verb: plan.VerbScale, IsNamed: true, Scale: release.NewScale("", maxParallelism)}, nil)
		g.runUntil(func() bool { return !g.head.PendingScale.IsZero() })
		for _, verb := range []plan.Verb{plan.VerbUp, plan.VerbRestart} {
			command := g.startCommand(plan.Request{Verb: verb, IsNamed: true}, nil)
			g.runUntil(func() bool {
				rescale.pausedFor = 1 // A job's start may resume it.
				return command.hasExited
			})
		}
		rescale.pausedFor = 0
		if g.waitForExit(rescale) == nil {
			g.reportViolation("scale reports %q, expected an error", rescale.summary)
		}
	})
}
