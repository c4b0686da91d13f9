package query

import (
	"cmp"
	"context"
	"time"

	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
)

// Exception is the redacted cause of a run's restart or failure.
type Exception struct {
	Run   journal.Run
	Time  time.Time
	Trace string
}

// FindLastException returns the newest exception among a job's latest runs, or nil.
func FindLastException(ctx context.Context, p *project.Project, job string, limit int) (*Exception, error) {
	runs, status, err := ListRuns(ctx, p, job, limit)
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if exception, err := findException(ctx, p, status, run); exception != nil || err != nil {
			return exception, err
		}
	}
	return nil, nil
}

// findException returns the newest exception of one of the runs of the job that status describes, or nil.
func findException(ctx context.Context, p *project.Project, status observe.Status, run journal.Run) (*Exception, error) {
	if run.IsLive() && status.State != plan.StateUnknown && status.URL != "" {
		failures, err := observe.ConnectToJob(p, status).ListFailures(ctx, run.FlinkJobID)
		if err != nil && status.State == plan.StateRunning {
			return nil, project.NewUnknownError("%v", err)
		}
		if len(failures) > 0 {
			return newException(ctx, p, run, failures[0].Time.Time(), failures[0].Trace), nil
		}
	}
	if !run.HasOutcome(journal.OutcomeFailed) && !run.HasOutcome(journal.OutcomeWithdrawn) {
		if last := run.LastException; last != nil {
			return newException(ctx, p, run, last.Time, last.Cause), nil
		}
		return nil, nil
	}
	reports, err := runner.ReadReports(ctx, p.Store, p.JobDirectory(status.Job).ReportsOf(run.FlinkJobID))
	if err != nil {
		return nil, err
	}
	trace := cmp.Or(reports.Failure, cmp.Or(reports.JobResult, &runner.JobResult{}).Trace)
	if trace == "" && !run.HasOutcome(journal.OutcomeFailed) {
		return nil, nil
	}
	return newException(ctx, p, run, run.Termination.Time, cmp.Or(trace, run.Termination.Cause)), nil
}

// newException redacts trace, since callers reduce it to its root cause before it reaches an output.
func newException(ctx context.Context, p *project.Project, run journal.Run, thrownAt time.Time, trace string) *Exception {
	p.LoadProjectSecrets(ctx)
	return &Exception{run, thrownAt, p.Secrets.Text(trace)}
}
