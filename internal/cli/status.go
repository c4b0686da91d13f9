package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/query"
	"drey/internal/storage"
)

func (a *app) newStatusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status JOB", Short: "Show the details of one job", Args: cobra.ExactArgs(1)}
	check := command.Flags().Bool("check", false, "exit 1 if the job is unhealthy, failed, stopped or new, and 4 if its state or health is unknown")
	lagOptions := observe.LagOptions{NeedsBottleneck: true, RefreshTimeout: statusRefreshTimeout}
	addMeasureFlag(command, &lagOptions)
	command.RunE = a.withJob(func(ctx context.Context, p openProject, job string) error {
		status, err := observe.GetStatusWithLag(ctx, p.Project, job, lagOptions)
		if err != nil {
			return err
		}
		if *check {
			err = markReported(checkJobHealth(status, plan.StateFailed, plan.StateStopped, plan.StateNew))
		}
		details := query.GetDetails(p.Project, status)
		details.Warnings = append(details.Warnings, query.ListWarnings(ctx, p.Project, status)...)
		return errors.Join(err, a.printResult(details, (*textWriter).printStatus))
	})
	return command
}

// checkJobHealth implements --check. It fails if the job is unhealthy, unknown, or in one of failingStates.
func checkJobHealth(status observe.Status, failingStates ...plan.JobState) error {
	switch {
	case status.State == plan.StateUnknown || status.Health == plan.HealthUnknown:
		return project.ErrUnknown
	case status.Health == plan.Unhealthy || slices.Contains(failingStates, status.State):
		return fmt.Errorf("%s has state %q and health %q", status.Job, status.State, status.Health)
	}
	return nil
}

func (w *textWriter) printStatus(s query.Details) {
	latest, program, settings, lastStep := s.LatestSnapshot, "", "", ""
	if s.LatestSnapshotTime != nil {
		latest += " (" + formatAge(s.LatestSnapshotTime) + ")"
	}
	if s.Release != nil {
		program = query.FormatProgram(*s.Release)
		settings = formatSettings(s)
		note, _, _ := strings.Cut(s.Head.Note, "\n")
		lastStep = fmt.Sprintf("%s (%s, %s)", note, s.Head.Actor, formatAge(&s.Head.Time))
	}
	w.printFields(
		"Job", s.Job, "State", string(s.State), "Note", s.Detail, "WARNING", strings.Join(s.Warnings, "\n"),
		"Health", strings.TrimSuffix(string(s.Health)+": "+s.HealthDetail, ": "), "Last failure", s.LastFailure, "Last exception", s.LastException,
	)
	w.printFields(listLagFields(s.Status)...)
	w.printFields(
		"Standby", strings.TrimSuffix(string(s.Standby)+": "+s.StandbyDetail, ": "),
		"Cluster", s.Cluster, "Application", s.ApplicationID, "Flink", string(s.FlinkVersion), "Web page", s.URL,
		"Run", formatNonZero(s.Run), "Flink job id", string(s.FlinkJobID), "Started", formatAge(s.Started),
		"Release", program, "Settings", settings, "Scaling", s.Scaling, "Autoscaler", s.Autoscale, "Last rescale", formatLastRescale(s.Head.LastRescale),
		"Restored from", s.RestoredFrom, "Latest snapshot", latest, "Directory", s.Directory, "Last step", lastStep,
	)
	w.printVertices(s.Vertices)
}

// formatLastRescale returns "" unless the autoscaler requested the rescale.
func formatLastRescale(rescale *journal.Rescale) string {
	if rescale == nil || rescale.Autoscaling == nil {
		return ""
	}
	return fmt.Sprintf("%s (run %d, %s)", rescale.Reason, rescale.Run, formatAge(&rescale.Time))
}

func formatSettings(s query.Details) string {
	if s.CheckpointInterval == 0 {
		return fmt.Sprintf("parallelism %d, no checkpoints", s.Parallelism)
	}
	settings := fmt.Sprintf("parallelism %d, a checkpoint every %s", s.Parallelism, s.CheckpointInterval)
	overridesParallelism := s.Parallelism != s.Release.Parallelism && s.Release.Scale.IsZero()
	if overridesParallelism || s.CheckpointInterval != s.Release.CheckpointInterval {
		settings += fmt.Sprintf(" (the program overrides the job file's %d and %s)", s.Release.Parallelism, s.Release.CheckpointInterval)
	}
	return settings
}

// listRow is a row of list. An unmanaged row has only the fields that its cluster reports.
type listRow struct {
	observe.Status
	// Managed is false for a job that drey did not start, which only --all lists.
	Managed bool `json:"managed"`
}

func (a *app) newListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "Show every job on every cluster", Args: cobra.NoArgs}
	all := command.Flags().Bool("all", false, "add the Flink jobs and applications that drey does not manage")
	check := command.Flags().Bool("check", false, "exit 1 if a job is unhealthy or has failed, and 4 if its state or health is unknown")
	lagOptions := observe.LagOptions{RefreshTimeout: listRefreshTimeout}
	addMeasureFlag(command, &lagOptions)
	command.RunE = a.withProject(func(ctx context.Context, p openProject, _ []string) error {
		jobs, err := p.ListVisibleJobs(ctx)
		if err != nil {
			return err
		}
		statuses, err := p.getStatuses(ctx, jobs, lagOptions)
		rows := make([]listRow, len(statuses))
		for i, status := range statuses {
			status.Head, status.Subject, status.Diagnosis = journal.Record{}, nil, nil // They are not printed, and redaction would copy them.
			rows[i] = listRow{status, true}
		}
		if *all {
			unmanagedJobs, unmanagedErr := query.ListUnmanaged(ctx, p.Project, statuses)
			err = errors.Join(err, unmanagedErr)
			for _, other := range unmanagedJobs {
				rows = append(rows, listRow{
					Job: other.Name, State: plan.StateRunning, Cluster: other.Cluster,
					FlinkJobID: other.FlinkJobID, ApplicationID: other.ApplicationID, URL: other.URL})
			}
		}
		if *check && err == nil {
			for _, status := range statuses {
				err = errors.Join(err, markReported(checkJobHealth(status, plan.StateFailed)))
			}
		}
		return errors.Join(err, a.printResult(rows, (*textWriter).printList))
	})
	return command
}

// getStatuses queries the jobs in the order of their clusters, since concurrent queries share one listing of a session.
func (p openProject) getStatuses(ctx context.Context, jobs []string, lagOptions observe.LagOptions) ([]observe.Status, error) {
	byCluster := make([]int, len(jobs))
	for i := range jobs {
		byCluster[i] = i
	}
	slices.SortStableFunc(byCluster, func(i, j int) int { return cmp.Compare(p.File.ClusterOf(jobs[i]).Name, p.File.ClusterOf(jobs[j]).Name) })
	statuses := make([]observe.Status, len(jobs))
	concurrency := project.MaxConcurrentJobs
	if lagOptions.Duration > 0 {
		concurrency *= 8 // Each query mostly sleeps.
	}
	_, err := concurrent.MapAll(concurrency, byCluster, func(i int) (_ struct{}, err error) {
		statuses[i], err = observe.GetStatusWithLag(ctx, p.Project, jobs[i], lagOptions)
		return struct{}{}, err
	})
	return statuses, err
}

func (w *textWriter) printList(rows []listRow) {
	table := [][]string{{"JOB", "STATE", "HEALTH", "LAG", "STANDBY", "CLUSTER", "RUN", "STARTED", "SNAPSHOT", "URL", "NOTE"}}
	for _, row := range rows {
		latest, note := "", cmp.Or(row.HealthDetail, row.Detail)
		if row.LatestSnapshot != "" {
			latest = strings.TrimSuffix(storage.Base(row.LatestSnapshot)+", "+formatAge(row.LatestSnapshotTime), ", ")
		}
		switch {
		case !row.Managed:
			note = strings.TrimSpace(fmt.Sprint("not managed: ", row.ApplicationID, " ", row.FlinkJobID))
		case !row.InFile:
			note = "not in the job file. " + note
		}
		table = append(table, []string{
			row.Job, string(row.State), string(row.Health), formatLagCell(row.Lag), string(row.Standby), row.Cluster,
			formatNonZero(row.Run), formatAge(row.Started), latest, row.URL, note,
		})
	}
	if !slices.ContainsFunc(rows, func(row listRow) bool { return row.Standby != "" }) {
		column := slices.Index(table[0], "STANDBY")
		for i := range table {
			table[i] = slices.Delete(table[i], column, column+1)
		}
	}
	w.printTable(table)
}
