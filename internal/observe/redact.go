package observe

import (
	"context"
	"fmt"
	"strings"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/project"
)

// redactClusterText redacts the secrets of all jobs in text from Flink or a cluster. It precedes the redaction at the
// outputs because plan truncates such text, and a truncated secret would no longer match.
func (j *Job) redactClusterText(ctx context.Context, text string) string {
	if text == "" {
		return ""
	}
	j.Project.LoadProjectSecrets(ctx)
	return j.Project.Secrets.Text(text)
}

// RedactTrace is redactClusterText for a stack trace of run. If this process lacks a variable value of run, it appends a
// root cause with only the exception's class, since only the root cause is recorded or shown.
func (j *Job) RedactTrace(ctx context.Context, run *journal.Run, trace string) string {
	trace = j.redactClusterText(ctx, trace)
	if _, err := j.Project.LoadValues(run.Release); err != nil && trace != "" {
		class, _, _ := strings.Cut(project.GetFirstLine(flink.FormatRootCause(trace)), ":")
		return fmt.Sprintf("%s\nCaused by: %s (message withheld, since it may hold a secret: %v)", trace, class, err)
	}
	return trace
}

func (j *Job) redactFailures(ctx context.Context, run *journal.Run, failures []rest.Failure) {
	for i, failure := range failures {
		failures[i].Trace = j.RedactTrace(ctx, run, failure.Trace)
	}
}

// redactReports covers the other jobs' secrets. The runner has redacted the run's own.
func (j *Job) redactReports(ctx context.Context, reports *runner.Reports) {
	reports.Failure = j.redactClusterText(ctx, reports.Failure)
	if reports.JobResult != nil && reports.JobResult.State == flink.Failed {
		reports.JobResult.Trace = j.redactClusterText(ctx, reports.JobResult.Trace)
	}
}
