package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"drey/internal/project"
	"drey/internal/query"
)

func (a *app) newAuditCommand() *cobra.Command {
	command := &cobra.Command{Use: "audit [JOB...]", Short: "List who changed what, when and why, and the result"}
	limit := command.Flags().Int("limit", 50, "list this `number` of the latest changes")
	command.RunE = a.withProject(func(ctx context.Context, p openProject, names []string) error {
		if *limit < 1 {
			return usageErrorf("--limit is %d, expected 1 or more", *limit)
		}
		jobs, err := p.resolveJobNames(ctx, names)
		if len(names) == 0 {
			jobs, err = p.ListJobs(ctx) // This includes the deleted ones.
		}
		if err != nil {
			return err
		}
		entries, err := query.ListChanges(ctx, p.Project, jobs, func(job string) bool { return len(names) == 0 || slices.Contains(jobs, job) }, *limit)
		if err != nil {
			return err
		}
		return a.printResult(entries, (*textWriter).printAudit)
	})
	return command
}

func (w *textWriter) printAudit(entries []project.AuditEntry) {
	table := [][]string{{"TIME", "JOB", "BY", "ACTION", "RESULT", "REASON", "CHANGE"}}
	for _, entry := range entries {
		change := project.GetFirstLine(entry.Summary)
		if entry.Result != project.ResultDone && entry.Detail != entry.Summary {
			change += "; " + project.GetFirstLine(entry.Detail)
		}
		table = append(table, []string{entry.Time.Local().Format(time.DateTime), entry.Job, entry.By, entry.Action, entry.Result, entry.Reason, change})
	}
	w.printTable(table)
}
