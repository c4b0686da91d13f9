package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/gc"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
	"drey/internal/redact"
	"drey/internal/release"
	"drey/internal/snapshot"
)

func (p *process) newProject() *project.Project {
	var entries strings.Builder
	for _, g := range p.truths {
		entries.WriteString(g.formatEntry())
	}
	return &project.Project{
		Secrets: &redact.Set{},
		File:    p.loadJobFile(entries.String()), Store: processStore{p}, Provider: p.getProvider, Env: p.environment.Lookup, Actor: p.name,
		ClientPool: &cluster.ClientPool{Transport: func(string) http.RoundTripper { return p }},
		Report:     func(string, string, bool) {},
	}
}

var verbs = []plan.Verb{
	plan.VerbUp, plan.VerbUp, plan.VerbUp, plan.VerbUp, plan.VerbUp, plan.VerbUp, plan.VerbRecover, plan.VerbRecover,
	plan.VerbRestart, plan.VerbRollback, plan.VerbRollback, plan.VerbStop, plan.VerbCancel,
}

// startRandomCommand starts a command of a user or of the supervisor.
func (g *groundTruth) startRandomCommand() {
	request := plan.Request{Verb: pickRandom(g.simulation, verbs), IsNamed: g.drawChance(0.8)}
	environment := g.drawEnvironment()
	if g.nameInFile != g.getName() && g.drawChance(0.4) {
		g.nameInFile = g.getName()
	}
	if g.head.Current == nil && g.drawChance(0.8) {
		g.startCommand(plan.Request{Verb: plan.VerbUp}, environment)
		return
	}
	if deletedPath := g.findSnapshotBeingDeleted(); deletedPath != "" && g.drawChance(0.5) {
		g.gcProcess.pausedFor = 3
		g.startCommand(plan.Request{Verb: plan.VerbRestart, IsNamed: true, From: deletedPath, IsConfirmed: true}, environment)
		return
	}
	if g.drawChance(g.gcRate) {
		g.gcProcess = g.spawnProcess("gc", invocation{environment: environment}, runGC)
		g.gcProcess.checkResult = func(string, error) {}
		return
	}
	if g.isRenamable && g.head.Current != nil && g.drawChance(g.renameRate) {
		g.startRandomRename()
		return
	}
	if g.drawChance(g.rescaleRate) {
		request = g.drawRescale()
	}
	if request.Verb == plan.VerbUp {
		g.editJobFile()
		request.Retry = g.drawChance(0.3)
	}
	if request.Verb == plan.VerbUp || request.Verb == plan.VerbRestart || request.Verb == plan.VerbRollback {
		g.selectRestoreOptions(&request)
	}
	canAssumeDead := g.head.Current.IsLive() && request.Verb != plan.VerbRecover
	if run := g.head.Current; canAssumeDead && g.drawChance(0.2) && !g.mayProcess(run) {
		request.AssumeDeadRun = run.Number
	}
	g.startCommand(request, environment)
}

// findSnapshotBeingDeleted returns a snapshot that a gc is about to delete, which a random selection would rarely hit.
func (sim *simulation) findSnapshotBeingDeleted() string {
	if slices.Contains(sim.processes, sim.gcProcess) {
		for _, c := range sim.gcProcess.calls {
			if path, ok := strings.CutSuffix(c.target, "/"+snapshot.MetadataName); ok && c.verb == "remove" && !c.isApplied {
				return path
			}
		}
	}
	return ""
}

func runGC(ctx context.Context, _ *process, opened *project.Project) (string, error) {
	collection, err := gc.Collect(ctx, opened, nil, true)
	return fmt.Sprint(collection.Files, " files deleted"), err
}

func (g *groundTruth) editJobFile() {
	if g.drawChance(0.7) {
		g.program = pickRandom(g.simulation, programs)
	}
	if g.drawChance(0.1) {
		g.cluster = pickRandom(g.simulation, clusterNames)
	}
	if g.hasRescales && g.drawChance(0.15) {
		g.parallelism = 1 + g.random.IntN(2)
	}
	if g.hasStandbys && g.drawChance(0.15) {
		g.standby = pickRandom(g.simulation, standbyModes)
	}
}

func (g *groundTruth) selectRestoreOptions(request *plan.Request) {
	// Prefer --from while gc may be deleting the snapshot.
	if g.drawChance(g.explicitRestoreRate) {
		request.IsNamed, request.Fresh = true, true
	} else if g.drawChance(g.explicitRestoreRate) || slices.Contains(g.processes, g.gcProcess) && g.drawChance(0.8) {
		paths := slices.DeleteFunc(slices.Sorted(maps.Keys(g.snapshots)), func(path string) bool { return !g.store.hasPath(path) })
		request.IsNamed, request.From = true, pickRandom(g.simulation, append(paths, "/no/snapshot"))
		request.IsConfirmed = true // The snapshot may be another job's.
	}
	if request.Verb == plan.VerbUp && g.drawChance(0.3) {
		// The simulated runner derives no snapshot, so only operators that the program lacks are named.
		request.DropState = slices.DeleteFunc([]string{"count", "audit"}, func(uid string) bool { return slices.Contains(g.program.operators, uid) })
		g.mayDrop[g.program] = true
	}
}

func (g *groundTruth) startCommand(request plan.Request, environment release.Values) *process {
	request.Job = g.nameInFile
	jobRequest, title := reconcile.JobRequest{BuildLocally: g.buildLocally, Request: request}, ""
	if request.Verb == plan.VerbUp {
		jobRequest.LocalRelease = g.newLocalRelease(g.jobEntry)
		g.addDeployment(environment)
	}
	if g.trace != nil {
		title = formatCommand(jobRequest) + formatEnvironment(environment)
	}
	p := g.spawnProcess(title, invocation{truth: g, environment: environment}, func(ctx context.Context, p *process, opened *project.Project) (string, error) {
		if opened.JobDirectory(request.Job) != g.directory {
			// Under a name without state, --fresh and --from would ask for a new job.
			jobRequest.RestoreOptions = journal.RestoreOptions{}
			// A stop without a name is down's, which finds the job under its present name too.
			jobRequest.IsNamed = request.IsNamed || request.Verb == plan.VerbStop || request.Verb == plan.VerbCancel
			p.hasUnknownName = opened.GetCurrentName(request.Job) == ""
		}
		return reconcile.Converge(ctx, opened, jobRequest)
	})
	p.checkResult = func(summary string, err error) {
		if err == nil {
			p.checkSuccess(jobRequest, summary)
		}
	}
	return p
}

func formatCommand(jobRequest reconcile.JobRequest) string {
	text := string(jobRequest.Verb)
	add := func(isSet bool, format string, args ...any) {
		if isSet {
			text += fmt.Sprintf(format, args...)
		}
	}
	add(jobRequest.IsNamed, " %s", jobRequest.Job)
	add(!jobRequest.IsNamed, " (for %s)", jobRequest.Job)
	add(!jobRequest.Scale.IsZero(), " %v", jobRequest.Scale)
	add(jobRequest.ExpectedRun > 0, " (for run %d)", jobRequest.ExpectedRun)
	add(jobRequest.Fresh, " --fresh")
	add(jobRequest.From != "", " --from %s", jobRequest.From)
	add(jobRequest.DropState != nil, " --drop-state %v", jobRequest.DropState)
	add(jobRequest.Retry, " --retry")
	add(jobRequest.AssumeDeadRun > 0, " --assume-dead %d", jobRequest.AssumeDeadRun)
	if local := jobRequest.LocalRelease; local != nil {
		text += fmt.Sprintf("  # %s on %s at parallelism %d", local.Release.Jar.Name, local.Release.Cluster.Name, local.Release.Parallelism)
	}
	return text
}

func describeResult(summary string, err error) string {
	switch {
	case err == nil:
		return summary
	case errors.Is(err, project.ErrRejected):
		return "rejected: " + err.Error()
	case errors.Is(err, project.ErrUnknown):
		return "unknown: " + err.Error()
	}
	return "failed: " + err.Error()
}
