package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"drey/internal/query"
	"drey/internal/snapshot"
	"drey/internal/spec"
	"drey/internal/storage"
)

const (
	maxPrintedDirectories = 5
	maxPrintedOperators   = 6
)

func (a *app) newScanCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "scan PATH",
		Short: "Find which job owns each directory under a checkpoint root",
		Long: "Groups the checkpoints and savepoints under PATH into lineages, and shows the newest snapshot of each.\n" +
			"With a job file it reports which job owns each lineage. For that it runs each job's main() on this machine,\n" +
			"up to where the job would start. Without a scheme, PATH is a local path.",
		Args: cobra.ExactArgs(1),
		RunE: a.withSnapshotReader(func(ctx context.Context, r snapshotReader, argument string) error {
			root, err := r.resolvePath(argument)
			if err != nil {
				return err
			}
			scan, err := query.ScanDirectory(ctx, r.store, root)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s does not exist", root)
			}
			if err != nil {
				return err
			}
			// The lineages are printed even if their owners cannot be read from the state directory.
			if r.project != nil && len(scan.Lines) > 0 {
				if err = r.project.LoadNames(ctx); err == nil {
					err = query.MatchJobs(ctx, r.project.Project, scan)
				}
			}
			a.progress.clearPending()
			printer := scanPrinter{root: root, fileFlags: a.formatFileFlags(), project: r.project, isMatched: r.project != nil && err == nil}
			return errors.Join(err, a.printResult(scan, printer.printScan))
		}),
	}
}

type scanPrinter struct {
	root, fileFlags string
	// project is nil without a job file. isMatched is true if its jobs were compared with the lineages.
	project   *openProject
	isMatched bool
}

func (s scanPrinter) printScan(w *textWriter, scan query.Scan) {
	if len(scan.Lines) == 0 {
		w.printf("no checkpoints or savepoints under %s\n", s.root)
		return
	}
	for i, line := range scan.Lines {
		if i > 0 {
			w.printf("\n")
		}
		w.printf("lineage %d: %s\n", i+1, describeOwner(line, s.isMatched, len(scan.BuildErrors) == 0))
		inferred := ""
		if line.IsInferred && line.Evidence != query.ByJournal {
			inferred = "the directories share no files; they are grouped by equal uids and by consecutive times and checkpoint ids"
		}
		w.printFields(
			"  newest", describeNewest(line.Newest), "  operators", describeOperators(line.Operators), "  directories", describeDirectories(line.Lineage),
			"  inferred", inferred, "  ambiguity", line.Ambiguity, "  to resume", s.getResumeAdvice(line),
		)
	}
	for _, job := range slices.Sorted(maps.Keys(scan.BuildErrors)) {
		w.printf("\n%s was not compared: %s\n", job, scan.BuildErrors[job])
	}
	if s.project == nil {
		w.printf("\nWith a job file, scan also reports which job owns each lineage.\n")
	}
}

func describeOwner(line query.ScannedLineage, isMatched, areAllJobsBuilt bool) string {
	switch {
	case line.Evidence == query.ByJournal:
		return fmt.Sprintf("%s, run %d", line.Job, line.Run)
	case line.Evidence == query.ByDirectory:
		return line.Job + ", but its journal has no record of this run"
	case line.Evidence == query.ByUIDs:
		return line.Job + ", which has the same operators"
	case line.Evidence == query.ByShape:
		return line.Job + ", which has the same graph; without uids, any job with that graph would match too"
	case len(line.Candidates) > 0:
		return "cannot tell; it may belong to " + strings.Join(line.Candidates, " or ")
	case isMatched && areAllJobsBuilt && len(line.Operators) > 0:
		return "matches no job in the job file"
	}
	return "owner unknown"
}

func describeNewest(newest *snapshot.Summary) string {
	if newest == nil {
		return "no complete snapshot"
	}
	kind := string(newest.Kind)
	if newest.Kind == snapshot.UnknownKind {
		kind = "snapshot"
	}
	text := fmt.Sprintf("%s\n%s %d, %s, %s", newest.Path, kind, newest.ID, formatSize(newest.Size), formatTimestamp(newest.Time))
	if newest.Problem != "" {
		text += "\nNOT USABLE: " + newest.Problem
	}
	return text
}

// describeOperators names only the stateful operators, since those distinguish jobs.
func describeOperators(operators []snapshot.Operator) string {
	var names []string
	for _, operator := range operators {
		if operator.HasState {
			names = append(names, truncateName(cmp.Or(operator.UID, operator.Name, operator.ID)))
		}
	}
	if len(names) == 0 {
		return formatNonZero(len(operators))
	}
	if len(names) > maxPrintedOperators {
		names = append(names[:maxPrintedOperators], "...")
	}
	return fmt.Sprintf("%d; with state: %s", len(operators), strings.Join(names, ", "))
}

func describeDirectories(line snapshot.Lineage) string {
	lines := []string{fmt.Sprintf("%d, %s in total", len(line.Directories), formatSize(line.Size))}
	omittedCount := max(len(line.Directories)-maxPrintedDirectories, 0)
	for _, directory := range slices.Backward(line.Directories[omittedCount:]) {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s  %s  %s", directory.Path, formatSize(directory.Size), directory.Problem)))
	}
	if omittedCount > 0 {
		lines = append(lines, fmt.Sprintf("and %d older, which --json lists", omittedCount))
	}
	return strings.Join(lines, "\n")
}

// getResumeAdvice never suggests --from for a recorded run, since the job's newest state may be outside the scanned directory.
func (s scanPrinter) getResumeAdvice(line query.ScannedLineage) string {
	isUsable := line.Newest != nil && line.Newest.Problem == ""
	if line.Job == "" || line.Ambiguity != "" || !isUsable {
		return ""
	}
	if line.Evidence == query.ByJournal {
		return fmt.Sprintf("these are in the journal; drey snapshots %s shows the one that it resumes from", line.Job)
	}
	from := line.Newest.Path
	if scheme, _, _ := storage.Split(s.project.File.State); scheme != "" {
		from = storage.URI(from) // --from resolves a path without a scheme on the state directory's file system.
	}
	command := fmt.Sprintf("drey up %s --from %s", line.Job, spec.QuoteShellWord(from)) + s.fileFlags
	if line.JobHasRun {
		command += fmt.Sprintf("\nThat replaces the state that drey has recorded for %s.", line.Job)
	}
	return command + "\nIf the job that wrote this still runs, use drey adopt instead."
}
