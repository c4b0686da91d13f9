package cli

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"drey/internal/observe"
	"drey/internal/project"
	"drey/internal/query"
	"drey/internal/reconcile"
	"drey/internal/storage"
)

// defaultRunLimit makes the cost of a command independent of the length of the job's history.
const defaultRunLimit = 20

// newRunListCommand returns a command that prints what list finds in the latest runs of one job.
func (a *app) newRunListCommand[T any](
	use, short string, list func(context.Context, *project.Project, string, int) (T, observe.Status, error), printText func(*textWriter, T),
) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1)}
	all := command.Flags().Bool("all", false, fmt.Sprintf("include every run, not only the latest %d", defaultRunLimit))
	command.RunE = a.withJob(func(ctx context.Context, p openProject, job string) error {
		limit := defaultRunLimit
		if *all {
			limit = math.MaxInt32
		}
		rows, status, err := list(ctx, p.Project, job, limit)
		if err != nil {
			return err
		}
		if omittedCount := status.Head.RunCount - limit; omittedCount > 0 {
			defer a.progress.report("", fmt.Sprintf("%d older runs are omitted; --all includes them", omittedCount), false)
		}
		return a.printResult(rows, printText)
	})
	return command
}

func (a *app) newHistoryCommand() *cobra.Command {
	return a.newRunListCommand("history JOB", "List a job's runs and the snapshots that they restored", query.ListHistory, (*textWriter).printHistory)
}

func (w *textWriter) printHistory(rows []query.HistoryRow) {
	table := [][]string{{"RUN", "STARTED", "PURPOSE", "RELEASE", "PARALLELISM", "CLUSTER", "FROM", "STATE", "BY", "NOTE"}}
	for _, row := range rows {
		from := row.RestoredFrom
		if row.Parent > 0 {
			from = fmt.Sprintf("run %d, %s", row.Parent, storage.Base(from))
		}
		note := row.Cause
		if row.Rescale != nil && row.Rescale.Reason != "" {
			note = strings.TrimSuffix(row.Rescale.Reason+"; "+note, "; ")
		}
		if !row.Due.IsZero() {
			note = strings.TrimSuffix("due at "+row.Due.Format(time.RFC3339)+"; "+note, "; ")
		} else if row.Arguments != "" {
			note = strings.TrimSuffix(row.Arguments+"; "+note, "; ")
		}
		table = append(table, []string{
			formatNonZero(row.Run), row.Started.Local().Format(time.DateTime), string(row.Purpose), row.Release, formatNonZero(row.Parallelism),
			row.Cluster, from, row.State, row.By, strings.Trim(row.Reason+"; "+note, "; "),
		})
	}
	w.printTable(table)
}

func (a *app) newSnapshotsCommand() *cobra.Command {
	return a.newRunListCommand("snapshots JOB", "List the snapshots that a job can resume from", query.ListSnapshots, (*textWriter).printSnapshots)
}

func (w *textWriter) printSnapshots(snapshots []query.Snapshot) {
	table := [][]string{{"RUN", "ID", "KIND", "TAKEN", "SIZE", "INTACT", "LINEAGE", "PATH"}}
	for _, s := range snapshots {
		intact, lineage := "yes", "other"
		if !s.IsIntact {
			intact = "NO"
		}
		if s.IsLatest {
			lineage = "latest"
		} else if s.IsAncestor {
			lineage = "current"
		}
		table = append(table, []string{formatNonZero(s.Run), fmt.Sprint(s.ID), string(s.Kind), formatAge(&s.Time), formatSize(s.Size), intact, lineage, s.Path})
	}
	w.printTable(table)
}

type savepointResult struct {
	// Job is the job's name.
	Job string `json:"job"`
	// Path is the savepoint's directory.
	Path string `json:"path"`
}

func (a *app) newSavepointCommand() *cobra.Command {
	return &cobra.Command{
		Use: "savepoint JOB", Short: "Take a savepoint of a running job and print its path", Args: cobra.ExactArgs(1),
		RunE: a.withJob(func(ctx context.Context, p openProject, job string) error {
			path, err := reconcile.TakeSavepoint(ctx, p.Project, reconcile.JobRequest{Job: job})
			a.progress.clearPending()
			if err != nil {
				return fmt.Errorf("%s: %w", job, err)
			}
			return a.printResult(savepointResult{job, path}, func(w *textWriter, result savepointResult) { w.printf("%s\n", result.Path) })
		}),
	}
}
