package sim

import (
	"fmt"
	"slices"

	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/snapshot"
)

// groundTruth is what really happened to one job of the project, which drey can only infer.
type groundTruth struct {
	*simulation
	jobEntry
	directory journal.JobDirectory
	// names are the names that the job has had in the state directory, oldest first.
	names       []string
	isRenamable bool
	// deployments are what the job's up commands have asked for.
	deployments []deployment
	// mayLackValues: an up had no key to encrypt its values for.
	mayLackValues bool
	// protectedRuns has the number of the run that each standby was staged for.
	protectedRuns map[flink.JobID]int

	head         journal.Record
	recordedRuns map[int]*journal.Run
	// committed is the number of records that the exactly-once sink has committed, and newest the snapshot of that commit.
	committed int
	newest    *jobSnapshot
	// selectedSnapshots were selected with --from or --fresh, and no run has completed a snapshot since.
	selectedSnapshots []*jobSnapshot
	mayDrop           map[*program]bool
	// hasExternalDeletion: Flink has deleted the job's checkpoints without drey's request, so drey may require --from or --fresh.
	hasExternalDeletion bool
	// finishedJob has consumed the input.
	finishedJob *job
	// verifiedJob is the job of the latest run whose start was verified.
	verifiedJob *job
}

func (sim *simulation) newGroundTruth(name, clusterName string) *groundTruth {
	g := &groundTruth{
		simulation: sim, directory: journal.JobDirectory(projectDirectory + name), names: []string{name}, isRenamable: sim.renameRate > 0 && sim.drawChance(0.8),
		jobEntry:     jobEntry{nameInFile: name, program: programs[0], parallelism: 1, cluster: clusterName, hasVariable: sim.drawChance(0.12)},
		recordedRuns: map[int]*journal.Run{}, mayDrop: map[*program]bool{}, protectedRuns: map[flink.JobID]int{},
	}
	if sim.hasStandbys {
		g.standby = pickRandom(sim, standbyModes)
	}
	return g
}

// findTruth returns the job whose directory contains file, or nil.
func (sim *simulation) findTruth(file string) *groundTruth {
	if at := slices.IndexFunc(sim.truths, func(g *groundTruth) bool { return isInside(string(g.directory), file) }); at >= 0 {
		return sim.truths[at]
	}
	return nil
}

func (g *groundTruth) reportViolation(format string, args ...any) {
	g.simulation.reportViolation("%s (job %s)", fmt.Sprintf(format, args...), g.names[0])
}

func (sim *simulation) isIntact(s *jobSnapshot) bool {
	return s == nil || sim.store.hasPath(s.path+"/"+snapshot.MetadataName) && sim.store.hasPath(s.data)
}

// getSourceFiles returns the snapshot that run restores, under the path that it was given: a late checkpoint shares its
// savepoint's entry, but has metadata of its own.
func (sim *simulation) getSourceFiles(run *journal.Run) *jobSnapshot {
	source := *sim.snapshots[run.Restored.Path]
	source.path = run.Restored.Path
	return &source
}
