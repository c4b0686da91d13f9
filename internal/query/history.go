package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/project"
	"drey/internal/release"
)

// ListRuns returns a job's latest runs, the newest first. The current run reflects the latest observation.
func ListRuns(ctx context.Context, p *project.Project, job string, limit int) ([]journal.Run, observe.Status, error) {
	status, err := observe.GetStatus(ctx, p, job)
	if err != nil {
		return nil, status, err
	}
	runs, err := p.Journal(job).ListRuns(ctx, status.Head, limit)
	for i, run := range runs {
		p.AddSecrets(run.Release)
		if status.Subject != nil && run.Number == status.Subject.Number {
			runs[i] = *status.Subject
		}
	}
	return runs, status, err
}

// HistoryRow is a row of history.
type HistoryRow struct {
	// Run is the run's number.
	Run int `json:"run"`
	// Purpose is why the run was created: start, resume, upgrade, restart, rollback, rescale, recovery, manual, scheduled, retry or adopted.
	Purpose journal.Purpose `json:"purpose"`
	// State is the phase (held, starting, running, stopping) or the outcome (stopped, cancelled, finished, failed, lost, withdrawn).
	State string `json:"state"`
	// Cause is the exception that terminated the run, or the evidence of its termination.
	Cause string `json:"cause"`
	// FlinkJobID is the run's job id in Flink.
	FlinkJobID flink.JobID `json:"flinkJobId"`
	// Cluster is the cluster's name in the job file.
	Cluster string `json:"cluster"`
	// ApplicationID is the YARN application id, if the run was on YARN.
	ApplicationID string `json:"applicationId"`
	// Release is the name of the jar or script, then @ and the first 8 digits of its SHA-256.
	Release string `json:"release"`
	// Parallelism is the highest parallelism of the run's vertices.
	Parallelism int `json:"parallelism"`
	// Scale holds the values that a rescale has set, for this run or an earlier one.
	Scale release.Scale `json:"scale,omitzero"`
	// Rescale is set if a rescale created the run.
	Rescale *journal.Rescale `json:"rescale,omitempty"`
	// By is who requested the run.
	By string `json:"by"`
	// Reason is the text of --reason.
	Reason string `json:"reason"`
	// Changes lists the differences from the release of the last earlier run that started. It is empty if that run is not listed.
	Changes []string `json:"changes"`
	// Due is the time that a schedule has started the run for.
	Due time.Time `json:"due,omitzero"`
	// Arguments lists those of a batch run, as NAME=VALUE with spaces between them.
	Arguments string `json:"arguments,omitempty"`
	// Started is when the run started, or when it was staged if it never did.
	Started time.Time `json:"started"`
	// Ended is when the run's termination was confirmed.
	Ended time.Time `json:"ended,omitzero"`
	// RestoredFrom is the path of the restored snapshot. It is empty after a start without state.
	RestoredFrom string `json:"restoredFrom"`
	// Parent is the number of the run that wrote RestoredFrom, or 0 if that is unknown.
	Parent int `json:"parent"`
}

// ListHistory returns the result of ListRuns as rows.
func ListHistory(ctx context.Context, p *project.Project, job string, limit int) ([]HistoryRow, observe.Status, error) {
	runs, status, err := ListRuns(ctx, p, job, limit)
	rows := make([]HistoryRow, len(runs))
	for i, run := range runs {
		row := HistoryRow{
			Run: run.Number, Purpose: run.Purpose, State: string(run.Phase), FlinkJobID: run.FlinkJobID, Cluster: run.Instance.Cluster,
			ApplicationID: run.Instance.ApplicationID(), Release: FormatProgram(run.Release), Started: run.StartedAt,
			Parallelism: cmp.Or(run.Parallelism, run.Release.CountSlots()), Scale: run.Release.Scale, Rescale: run.Rescale,
			By: run.RequestedBy, Reason: run.Reason, Changes: listChanges(run, runs[i+1:]), Due: run.Due, Arguments: run.Release.FormatArguments(),
		}
		if run.StartedAt.IsZero() {
			row.Started = run.StagedAt
		}
		if run.Termination != nil {
			row.State, row.Ended, row.Cause = string(run.Termination.Outcome), run.Termination.Time, run.Termination.Cause
		}
		if run.Restored != nil {
			row.RestoredFrom, row.Parent = run.Restored.Path, run.Restored.Run
		}
		rows[i] = row
	}
	return rows, status, err
}

func listChanges(run journal.Run, olderRuns []journal.Run) []string {
	index := slices.IndexFunc(olderRuns, func(older journal.Run) bool { return !older.HasOutcome(journal.OutcomeWithdrawn) })
	if index < 0 || olderRuns[index].Purpose == journal.PurposeAdopted || run.Purpose == journal.PurposeAdopted {
		return []string{}
	}
	return append([]string{}, release.Changes(olderRuns[index].Release, run.Release)...)
}

// FormatProgram returns the name and the digest prefix of r's jar or script.
func FormatProgram(r release.Release) string {
	program := r.GetMainFile()
	if program == nil {
		return ""
	}
	return fmt.Sprintf("%s@%.8s", program.Name, program.SHA256)
}
