package observe

import (
	"context"
	"strings"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/load"
	"drey/internal/plan"
	"drey/internal/project"
)

// Status is one job, as list and status show it. Every field is in the JSON, empty if it does not apply.
type Status struct {
	// Job is the job's name.
	Job string `json:"job"`
	// State is one of new, starting, running, stopped, finished, failed or unknown.
	State plan.JobState `json:"state"`
	// Detail explains the state.
	Detail string `json:"detail"`
	// Health is one of healthy, unhealthy or unknown, or empty for a job that does not run.
	Health plan.Health `json:"health"`
	// HealthDetail explains why the job is not healthy.
	HealthDetail string `json:"healthDetail"`
	// Cluster is the name of the run's cluster, or of the job file's cluster if there is no run.
	Cluster string `json:"cluster"`
	// InFile is false for a job that has a journal but is not in the job file.
	InFile bool `json:"inFile"`
	// Run is the number of the run that the following fields describe, or 0 if there is none.
	Run int `json:"run"`
	// FlinkJobID is the run's job id in Flink.
	FlinkJobID flink.JobID `json:"flinkJobId"`
	// FlinkVersion is the Flink version of the run's cluster.
	FlinkVersion flink.Version `json:"flinkVersion"`
	// URL is the address of Flink's REST API and web UI while the run is staged or live.
	URL string `json:"url"`
	// ApplicationID is the id of the run's YARN application.
	ApplicationID string `json:"applicationId"`
	// Started is the time at which the run started.
	Started *time.Time `json:"started"`
	// RestoredFrom is the path of the snapshot that the run restored.
	RestoredFrom string `json:"restoredFrom"`
	// LatestSnapshot is the path of the snapshot that the job would resume from.
	LatestSnapshot string `json:"latestSnapshot"`
	// LatestSnapshotTime is the time at which that snapshot was written.
	LatestSnapshotTime *time.Time `json:"latestSnapshotTime"`
	// Standby is ready if a standby protects the job. It is otherwise starting, missing or unreachable, or empty if none is needed.
	Standby plan.StandbyState `json:"standby"`
	// StandbyDetail explains the state of the standby.
	StandbyDetail string `json:"standbyDetail"`
	// Lag tells how far a running job is behind its input, or is null. Only `list` and `status` measure it.
	Lag *load.Lag `json:"lag"`
	// LagDetail explains why the lag of a running job is unknown.
	LagDetail string `json:"lagDetail"`

	// Diagnosis is nil if Lag is.
	Diagnosis *load.Diagnosis `json:"-"`
	// Head is the journal's newest record, and Subject the run that the fields above describe.
	Head    journal.Record `json:"-"`
	Subject *journal.Run   `json:"-"`
	// Reports are those of Subject if the observation has read its job graph, and otherwise nil.
	Reports *runner.Reports `json:"-"`
}

func (s Status) mayRun() bool {
	return s.State == plan.StateRunning || s.State == plan.StateStarting || s.State == plan.StateUnknown
}

// JobReport is a job's status with the details that the supervisor needs. Plan, Vitals and Observed may hold secrets.
type JobReport struct {
	Status
	Plan   plan.Status
	Vitals plan.HealthSignals
	// Observed is zero if the observation has failed.
	Observed plan.Observation
}

// GetStatus observes job. If the storage fails, the state is unknown and the error gives the cause.
func GetStatus(ctx context.Context, p *project.Project, job string) (Status, error) {
	report, err := NewJob(p, job).loadReport(ctx, journal.Record{}, false)
	return report.Status, err
}

// GetReport is GetStatus for a caller that polls. known is the head from its previous call.
func GetReport(ctx context.Context, p *project.Project, job string, known journal.Record) (JobReport, error) {
	return NewJob(p, job).loadReport(ctx, known, true)
}

func (j *Job) loadReport(ctx context.Context, known journal.Record, withStats bool) (JobReport, error) {
	var observed plan.Observation
	head, err := j.Journal.Refresh(ctx, known)
	if err == nil {
		j.SetHead(head)
		observed, err = j.Observe(ctx, false)
	}
	if err != nil {
		status := j.newStatus()
		status.Head, status.State, status.Detail = known, plan.StateUnknown, err.Error()
		return JobReport{Status: status}, err
	}
	return j.BuildReport(ctx, observed, withStats), nil
}

// BuildReport derives the job's status from observed, and queries Flink for its health.
func (j *Job) BuildReport(ctx context.Context, observed plan.Observation, withStats bool) JobReport {
	report := JobReport{Plan: plan.DeriveStatus(j.Name, j.Head.State, observed), Observed: observed}
	report.Status = j.BuildStatus(report.Plan, observed)
	report.Vitals.ClockOffset = observed.Current.ClockOffset
	j.checkHealth(ctx, &report, observed.Current.Job, withStats)
	return report
}

// newStatus returns the fields of a status that come from the job file.
func (j *Job) newStatus() Status {
	cluster := j.Project.File.ClusterOf(j.Name).Name
	return Status{Job: j.Name, Cluster: cluster, InFile: cluster != ""}
}

// BuildStatus returns all fields of a status except its health.
func (j *Job) BuildStatus(derived plan.Status, observed plan.Observation) Status {
	status := j.newStatus()
	status.State, status.Detail, status.Head, status.Subject = derived.State, derived.Detail, j.Head, derived.Run
	if !j.Project.File.IsEnabled(j.Name) {
		status.Detail = strings.TrimSuffix("the job file has enabled: false; "+status.Detail, "; ")
	}
	status.Standby, status.StandbyDetail = plan.ClassifyStandby(j.Project.File.Standby(j.Name), j.Head.State, observed)
	if latest := derived.Latest; latest != nil {
		status.LatestSnapshot, status.LatestSnapshotTime = latest.Path, project.TimeOrNil(latest.Time)
	}
	run := derived.Run
	if run == nil {
		return status
	}
	status.Run, status.FlinkJobID, status.FlinkVersion = run.Number, run.FlinkJobID, run.Flink
	status.Cluster, status.ApplicationID, status.Started = run.Instance.Cluster, run.Instance.ApplicationID(), project.TimeOrNil(run.StartedAt)
	if run.Restored != nil {
		status.RestoredFrom = run.Restored.Path
	}
	reports := observed.Current.Reports
	if run.Phase == journal.PhaseStaged {
		reports = observed.Next.Reports
	}
	if reports.Graph != nil {
		status.Reports = &reports
	}
	switch {
	case run.IsLive() && observed.Current.Cluster.URL != "":
		status.URL = observed.Current.Cluster.URL
	case run.IsLive() && observed.Current.Job != nil:
		status.URL = run.Instance.URL // YARN has lost track of it, and it answers where it was.
	case run.Phase == journal.PhaseStaged:
		status.URL = observed.Next.Cluster.URL
	}
	return status
}

// ConnectToJob returns a client of the address at which the run of status was observed.
func ConnectToJob(p *project.Project, status Status) *rest.Client {
	instance := status.Subject.Instance
	instance.URL = status.URL
	return p.Connect(instance)
}

// checkHealth makes two requests for a healthy job, and more for one whose checkpoint is overdue.
func (j *Job) checkHealth(ctx context.Context, report *JobReport, job *rest.Job, withStats bool) {
	if report.Subject.IsBatch() && (job == nil || job.ID != report.FlinkJobID) {
		return // Only the first job of a batch run has the id and the checkpoints that drey tracks.
	}
	signals, now := &report.Vitals, time.Now()
	if report.State == plan.StateRunning {
		client, id := ConnectToJob(j.Project, report.Status), report.FlinkJobID
		signals.Failures, signals.QueryError = client.ListFailures(ctx, id)
		if signals.QueryError == nil && report.Plan.AllTasksRunning {
			measureHeartbeats(ctx, client, *job, signals)
		}
		isOverdue := report.Plan.IsCheckpointOverdue(now, *signals)
		// If these requests fail, the delay is reported without an explanation, which is safe.
		needsStats := isOverdue || withStats && report.Subject.CheckpointInterval > 0
		if signals.QueryError == nil && needsStats {
			signals.Stats, _ = client.GetCheckpoints(ctx, id)
			if isOverdue {
				signals.MinPause, _ = client.GetMinCheckpointPause(ctx, id)
			}
		}
	}
	if report.Health, report.HealthDetail = report.Plan.AssessHealth(now, *signals); report.HealthDetail != "" {
		// Redaction reads every job's journal, so it is skipped for the old failures of a healthy job.
		j.redactFailures(ctx, report.Subject, signals.Failures)
		_, report.HealthDetail = report.Plan.AssessHealth(now, *signals)
	}
}
