package query

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/launch"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// Evidence is the reason why a lineage is attributed to a job.
type Evidence string

// The kinds of evidence, the strongest first.
const (
	// ByJournal means that a run in the job's journal wrote it.
	ByJournal Evidence = "journal"
	// ByDirectory means that it is in the job's directory or has one of its Flink job ids, but is not in the journal.
	ByDirectory Evidence = "folder"
	// ByUIDs means that the job has exactly its operators.
	ByUIDs Evidence = "uids"
	// ByShape is ByUIDs without explicit uids, so that any job with the same graph would match.
	ByShape Evidence = "shape"
)

// Scan is the result of the scan command.
type Scan struct {
	// Lines are the lineages: groups of directories whose snapshots descend from one another.
	Lines []ScannedLineage `json:"lines"`
	// BuildErrors maps the name of each job that could not be built, and so was not compared, to the error.
	BuildErrors map[string]string `json:"unbuilt"`
}

// ScannedLineage is a lineage, with the evidence for its Job.
type ScannedLineage struct {
	snapshot.Lineage
	// Evidence is how the owner was identified, from the strongest to the weakest: journal, folder, uids or shape.
	Evidence Evidence `json:"evidence,omitempty"`
	// Run is the number of the run that wrote the newest snapshot, if Evidence is journal.
	Run int `json:"run,omitempty"`
	// JobHasRun is true if drey has run the job, so that it has recorded state.
	JobHasRun bool `json:"jobHasRun,omitempty"`
}

// ScanDirectory finds the lineages under root. MatchJobs adds their owners.
func ScanDirectory(ctx context.Context, store storage.Store, root string) (Scan, error) {
	lines, err := snapshot.Scan(ctx, store, root)
	// A run's report directory has the same name as its checkpoint directory, and is not a lineage.
	lines = slices.DeleteFunc(lines, func(line snapshot.Lineage) bool {
		parent := storage.Dir(line.Directories[0].Path)
		return line.Newest == nil && line.Size == 0 && parent == journal.JobDirectory(storage.Dir(parent)).Reports()
	})
	scan := Scan{Lines: make([]ScannedLineage, len(lines)), BuildErrors: map[string]string{}}
	for i, line := range lines {
		scan.Lines[i].Lineage = line
	}
	return scan, err
}

// MatchJobs sets the owner of each lineage. If the journals do not identify them all, it builds the job file's jobs locally.
func MatchJobs(ctx context.Context, p *project.Project, scan Scan) error {
	jobs, err := p.ListJobs(ctx)
	if err != nil {
		return err
	}
	histories, err := concurrent.Map(ctx, project.MaxConcurrentCalls, jobs, func(job string) (jobHistory, error) { return loadJobHistory(ctx, p, job) })
	if err != nil {
		return err
	}
	var unmatched []*ScannedLineage
	for i := range scan.Lines {
		line := &scan.Lines[i]
		if !line.findWriter(histories) && len(line.Operators) > 0 {
			unmatched = append(unmatched, line)
		}
	}
	if len(unmatched) > 0 {
		// The job file's jobs come first, and only they can be built.
		graphs, err := buildGraphs(ctx, p, histories[:len(p.File.Jobs())], scan.BuildErrors)
		if err != nil {
			return err
		}
		matchOperators(unmatched, graphs, len(scan.BuildErrors) == 0)
	}
	for i, line := range scan.Lines {
		scan.Lines[i].JobHasRun = slices.ContainsFunc(histories, func(history jobHistory) bool { return history.job == line.Job && history.current != nil })
	}
	return nil
}

// jobHistory identifies the directories that a job has written.
type jobHistory struct {
	job string
	// directory and savepoints end in a slash. Every lineage is compared with every job, so the comparison is by prefix.
	directory, savepoints string
	family                flink.JobIDPrefix
	current               *journal.Run
	runs                  []journal.Run
}

func loadJobHistory(ctx context.Context, p *project.Project, job string) (jobHistory, error) {
	directory := journal.JobDirectory(project.ResolveSymlinks(string(p.JobDirectory(job))))
	history := jobHistory{job: job, directory: string(directory) + "/", savepoints: directory.Savepoints() + "/", family: p.GetDefaultFamily(job)}
	head, err := p.Journal(job).ReadHead(ctx)
	if err != nil {
		return history, err
	}
	history.current = head.Current
	history.runs, err = p.Journal(job).ListRuns(ctx, head, head.RunCount)
	return history, err
}

// findWritingRun reports whether the job owns path, and returns the number of the run that wrote it, or 0.
func (history jobHistory) findWritingRun(path string, id flink.JobID) (run int, isOwn bool) {
	savepoint, isSavepoint := strings.CutPrefix(path, history.savepoints)
	dir, _, _ := strings.Cut(savepoint, "/")
	for i := range history.runs {
		if run := &history.runs[i]; run.FlinkJobID == id || isSavepoint && plan.ParseSavepointRunNumber(dir) == run.Number {
			return run.Number, true
		}
	}
	return 0, strings.HasPrefix(path, history.directory) || history.family.Matches(id)
}

// findWriter uses the lineage's last directory, since a lineage may have moved from one job to another.
func (l *ScannedLineage) findWriter(histories []jobHistory) bool {
	last := project.ResolveSymlinks(l.Directories[len(l.Directories)-1].Path)
	id := flink.JobID(storage.Base(last))
	for _, history := range histories {
		if run, isOwn := history.findWritingRun(last, id); isOwn {
			l.Job, l.Run, l.Evidence = history.job, run, ByDirectory
			if run > 0 {
				l.Evidence, l.Ambiguity = ByJournal, ""
			}
			return true
		}
	}
	return false
}

// buildGraphs returns the graphs of the jobs that build, and adds the other jobs to buildErrors.
func buildGraphs(ctx context.Context, p *project.Project, jobs []jobHistory, buildErrors map[string]string) (map[string]*runner.Graph, error) {
	var mutex sync.Mutex
	graphs := map[string]*runner.Graph{}
	return graphs, concurrent.ForEach(ctx, project.MaxConcurrentCalls, jobs, func(history jobHistory) error {
		p.Report(history.job, "building the job graph to compare its operators", true)
		graph, err := buildJobGraph(ctx, p, history)
		mutex.Lock()
		defer mutex.Unlock()
		if err == nil {
			graphs[history.job] = graph
		} else if ctx.Err() == nil {
			buildErrors[history.job] = err.Error()
		}
		return ctx.Err()
	})
}

func buildJobGraph(ctx context.Context, p *project.Project, history jobHistory) (*runner.Graph, error) {
	localRelease, err := p.File.Resolve(ctx, history.job, p.Env)
	// A job on an external cluster has no Flink version, so it is built with that of its last run, or the default.
	if err == nil && localRelease.Release.Runtime.Version == "" {
		localRelease.Release.Runtime, err = dist.ResolveRuntime(flink.Runtime{Version: cmp.Or(history.current, &journal.Run{}).Flink})
	}
	if err != nil {
		return nil, err
	}
	return launch.BuildGraph(ctx, p, history.job, localRelease)
}

// matchOperators sets an owner only if the match between job and lineage is one to one, and every job was compared.
func matchOperators(lines []*ScannedLineage, graphs map[string]*runner.Graph, allCompared bool) {
	matchCounts := map[string]int{}
	for _, line := range lines {
		ids := map[string][]string{}
		for job, graph := range graphs {
			ids[job] = line.listOperatorIDs(graph)
		}
		line.Match(ids)
		matchCounts[line.Job]++
	}
	for _, line := range lines {
		switch {
		case line.Job == "":
		case matchCounts[line.Job] > 1:
			line.Job, line.Candidates, line.Ambiguity = "", []string{line.Job}, "other directories match the same job"
		case !allCompared:
			line.Job, line.Candidates, line.Ambiguity = "", []string{line.Job}, "a job that could not be built may have the same operators"
		case slices.ContainsFunc(graphs[line.Job].Operators, func(o runner.Operator) bool { return o.UID != "" && o.Alias == "" }):
			line.Evidence = ByUIDs
		default:
			line.Evidence = ByShape
		}
	}
}

// listOperatorIDs returns each operator's id in the lineage, which is its alias in a snapshot written without drey.
func (l *ScannedLineage) listOperatorIDs(graph *runner.Graph) []string {
	stored := map[string]bool{}
	for _, operator := range l.Operators {
		stored[operator.ID] = true
	}
	ids := make([]string, len(graph.Operators))
	for i, operator := range graph.Operators {
		if ids[i] = operator.ID; !stored[operator.ID] && stored[operator.Alias] {
			ids[i] = operator.Alias
		}
	}
	return ids
}
