package server

import (
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"

	"drey/internal/plan"
	"drey/internal/supervisor"
)

const gauge, counter = dto.MetricType_GAUGE, dto.MetricType_COUNTER

var jobStates = []plan.JobState{
	plan.StateNew, plan.StateStarting, plan.StateRunning, plan.StateStopped, plan.StateFinished, plan.StateFailed, plan.StateUnknown,
}

func gatherMetrics(r request) (any, error) {
	var families metricFamilies
	for _, v := range r.views {
		families.addProject(v)
	}
	return families, nil
}

// Gather implements prometheus.Gatherer. A prometheus.Registry would hash and sort every sample again, which
// multiplies the time and memory of a scrape.
func (f metricFamilies) Gather() ([]*dto.MetricFamily, error) { return f, nil }

func (f *metricFamilies) addProject(v view) {
	projectLabel := newLabel("project", v.project.File.Project)
	if health, emit := v.supervisor.Health(), f.newEmitter(projectLabel); v.isVisible("") {
		emit("drey_job_file_ok", gauge, boolToFloat(health.JobFileError == ""), "0 while the job file's latest change cannot be applied.")
		emit("drey_alerts_sent_total", counter, float64(health.AlertsSent), "Delivered alerts.")
		emit("drey_alert_failures_total", counter, float64(health.AlertFailures), "Failed attempts to deliver an alert.")
	}
	for _, job := range v.listVisibleJobs() {
		if job.Monitoring.LastObservedAt == nil {
			continue
		}
		values := v.project.Secrets.Value(struct{ Job, Cluster string }{job.Job, job.Cluster})
		// Prometheus reserves the label job.
		labels := []*dto.LabelPair{projectLabel, newLabel("name", values.Job), newLabel("cluster", values.Cluster)}
		for _, state := range jobStates {
			emit := f.newEmitter(append(slices.Clip(labels), newLabel("state", string(state)))...)
			emit("drey_job_state", gauge, boolToFloat(job.State == state), "1 for the job's current state.")
		}
		emitJobMetrics(f.newEmitter(labels...), job)
		if job.Diagnosis != nil {
			f.addDiagnosis(labels, v.project.Secrets.Value(*job.Diagnosis))
		}
	}
}

func emitJobMetrics(emit emitter, job supervisor.Job) {
	m := job.Monitoring
	emit("drey_job_gave_up", gauge, boolToFloat(m.Recovery.AbandonReason != ""), "1 if the job is down and must be started manually.")
	emit("drey_job_runs_total", counter, float64(job.Head.RunCount), "Runs of the job, including recoveries.")
	emit("drey_job_restarts_total", counter, float64(m.Restarts), "Flink's restarts from a checkpoint within the run.")
	emit("drey_job_recovery_attempts", gauge, float64(m.Recovery.Attempts), "Consecutive recoveries that count against recovery.attempts.")
	emit("drey_job_checkpoints_failed_total", counter, float64(m.FailedCheckpoints), "Failed checkpoints within the run.")
	if job.Health == plan.Healthy || job.Health == plan.Unhealthy {
		emit("drey_job_healthy", gauge, boolToFloat(job.Health == plan.Healthy), "1 if the job is healthy, 0 if it is unhealthy.")
	}
	if job.Standby != "" {
		emit("drey_job_standby_ready", gauge, boolToFloat(job.Standby == plan.StandbyReady), "1 if a standby is ready to take over, 0 if the job should have one that is not.")
	}
	emitAutoscalerMetrics(emit, m.Autoscaler)
	if m.RecoverySeconds != nil {
		emit("drey_job_recovery_seconds", gauge, *m.RecoverySeconds, "Time from detecting the latest failure to the first checkpoint after it.")
	}
	if m.RecordsPerSecond != nil {
		emit("drey_job_records_per_second", gauge, *m.RecordsPerSecond, "Records that the job's sources read.")
	}
	if job.LatestSnapshotTime != nil {
		emit("drey_job_checkpoint_age_seconds", gauge, time.Since(*job.LatestSnapshotTime).Seconds(), "Age of the snapshot that the job would resume from.")
	}
	if c := m.Checkpoint; c != nil {
		emit("drey_job_checkpoint_size_bytes", gauge, float64(c.Bytes), "Size of the last completed checkpoint.")
		emit("drey_job_checkpoint_duration_seconds", gauge, float64(c.DurationMillis)/1000, "Duration of the last completed checkpoint.")
	}
}

func boolToFloat(value bool) float64 {
	if value {
		return 1
	}
	return 0
}

// newLabel accepts invalid UTF-8, because every directory of the project counts as a job.
func newLabel(name, value string) *dto.LabelPair {
	return &dto.LabelPair{Name: &name, Value: new(strings.ToValidUTF8(value, "?"))}
}

type metricFamilies []*dto.MetricFamily

// emitter adds one sample with fixed labels.
type emitter func(name string, metricType dto.MetricType, value float64, help string)

func (f *metricFamilies) newEmitter(labels ...*dto.LabelPair) emitter {
	return func(name string, metricType dto.MetricType, value float64, help string) {
		index := slices.IndexFunc(*f, func(family *dto.MetricFamily) bool { return family.GetName() == name })
		if index < 0 {
			index, *f = len(*f), append(*f, &dto.MetricFamily{Name: new(name), Type: new(metricType), Help: new(help)})
		}
		sample := &dto.Metric{Label: labels}
		if metricType == counter {
			sample.Counter = &dto.Counter{Value: &value}
		} else {
			sample.Gauge = &dto.Gauge{Value: &value}
		}
		(*f)[index].Metric = append((*f)[index].Metric, sample)
	}
}
