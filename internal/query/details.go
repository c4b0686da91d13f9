// Package query implements the read-only commands: status, history, logs, snapshots, scan, verify and doctor.
package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/load"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
)

// Details is the result of the status command.
type Details struct {
	observe.Status
	// Directory is the job's directory below the state directory.
	Directory string `json:"folder"`
	// Release is the release of the run, or null for a new job. Its literal secrets are redacted, and `encrypted` is omitted.
	Release *release.Release `json:"release"`
	// Parallelism is the effective parallelism: a value that the program sets overrides the release's.
	Parallelism int `json:"parallelism"`
	// Scaling describes the parallelism that a rescale has set. It is empty for a job without one.
	Scaling string `json:"scaling"`
	// Autoscale describes the job file's autoscale, and is empty for off.
	Autoscale string `json:"autoscale"`
	// CheckpointInterval is the effective interval, or zero for a batch job.
	CheckpointInterval time.Duration `json:"checkpointInterval"`
	// LastFailure is the reason why the latest change failed or was rejected.
	LastFailure string `json:"setback"`
	// LastException is the root cause of the last restart of a run that was then stopped, cancelled or replaced.
	LastException string `json:"lastException"`
	// Warnings lists the states that may have been renamed, and the parts of the program that are not executed.
	Warnings []string `json:"warnings"`
	// Bottleneck names what limits a running job. It is null if the lag is.
	Bottleneck *load.Bottleneck `json:"bottleneck"`
	// Vertices are the chains of operators that have not finished, from the sources to the sinks.
	Vertices []load.VertexLoad `json:"vertices"`
}

// GetDetails makes no request to the storage or the cluster, and so leaves Warnings to ListWarnings.
func GetDetails(p *project.Project, status observe.Status) Details {
	details := Details{Status: status, Directory: string(p.JobDirectory(status.Job)), Warnings: []string{}, Vertices: []load.VertexLoad{}}
	if diagnosis := status.Diagnosis; diagnosis != nil {
		details.Bottleneck, details.Vertices = &diagnosis.Bottleneck, append(details.Vertices, diagnosis.Vertices...)
	}
	details.Autoscale = p.File.Autoscale(status.Job).String()
	if run := status.Subject; run != nil {
		details.Release = new(run.Release.WithoutSecrets())
		details.Parallelism, details.CheckpointInterval = cmp.Or(run.Parallelism, run.Release.CountSlots()), run.CheckpointInterval
		details.Scaling = describeScaling(run.Release, status.Head.PendingScale)
		if run.LastException != nil {
			details.LastException = run.LastException.Cause
		}
		if run.Backend == "" { // The job graph has not been built yet.
			details.CheckpointInterval = run.Release.CheckpointInterval
		}
	}
	if failure := status.Head.LastFailure; failure != nil && (status.Detail == "" || !strings.HasSuffix(failure.Cause, status.Detail)) {
		details.LastFailure = failure.Cause
	}
	return details
}

func describeScaling(r release.Release, pending release.Scale) string {
	prefix := "rescaled to"
	if !pending.IsZero() {
		prefix, r.Scale = "the next run gets", pending
	}
	if r.Scale.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s %s; the job file had %d", prefix, plan.FormatParallelism(r), r.Parallelism)
}

// ListWarnings returns the states that may have been renamed in the run that status describes, and the part of its
// program that it does not execute. A failure to read its reports is returned as a warning too.
func ListWarnings(ctx context.Context, p *project.Project, status observe.Status) (warnings []string) {
	run := status.Subject
	if run == nil {
		return nil
	}
	reports := status.Reports
	if reports == nil {
		stored, err := runner.ReadReports(ctx, p.Store, p.JobDirectory(status.Job).ReportsOf(run.FlinkJobID))
		if err != nil {
			return []string{fmt.Sprintf("cannot read the reports of run %d, so its state names and its program were not checked: %v", run.Number, err)}
		}
		reports = &stored
	}
	if reports.Graph == nil {
		return nil
	}
	if run.IsLive() {
		warnings = observe.DetectRenames(ctx, p, status.Job, run, *reports.Graph)
	}
	if rejection := cmp.Or(reports.Graph.Rejection, reports.Rejection); rejection != "" {
		warnings = append(warnings, fmt.Sprintf("run %d does not execute part of its program: %s", run.Number, rejection))
	}
	return warnings
}

// ListUnmanaged lists the workloads on the job file's clusters, except the runs of managed.
func ListUnmanaged(ctx context.Context, p *project.Project, managed []observe.Status) ([]project.Workload, error) {
	isManaged := map[flink.JobID]bool{}
	for _, status := range managed {
		for _, run := range []*journal.Run{status.Head.Current, status.Head.Next, status.Head.GetStandbyRun()} {
			if run != nil {
				isManaged[run.FlinkJobID] = true
			}
		}
	}
	workloads, err := p.ListWorkloads(ctx)
	return slices.DeleteFunc(workloads, func(o project.Workload) bool { return isManaged[o.FlinkJobID] }), err
}
