package supervisor

import (
	"cmp"
	"time"

	"drey/internal/observe"
)

// Job is a row of drey list, with the supervisor's own data.
type Job struct {
	observe.Status
	Managed    bool       `json:"managed"`
	Monitoring Monitoring `json:"watch"`
}

// Monitoring is what only a supervisor knows about a job.
type Monitoring struct {
	LastObservedAt *time.Time `json:"looked"`
	// Activity is the step that this process is executing, and LastError the error of its last attempt.
	Activity  string   `json:"activity"`
	LastError string   `json:"problem"`
	Recovery  Recovery `json:"recovery"`
	// RecoverySeconds is the duration of the latest recovery.
	RecoverySeconds *float64 `json:"recoverySeconds"`
	CanRollBack     bool     `json:"canRollBack"`
	// Autoscaler is nil for a job without autoscale.
	Autoscaler *Autoscaler `json:"autoscaler"`
	Measurements
}

func (m *monitor) getJob() Job {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	job := Job{Status: m.status, Managed: true, Monitoring: m.monitoring}
	job.Monitoring.LastError, job.Monitoring.Measurements = cmp.Or(m.controller.retry.lastError, m.standby.retry.lastError), m.gauges.Measurements
	job.Monitoring.Autoscaler = m.describeAutoscaler()
	if m.controller.operationCount > 0 || m.savepoints.isRunning.Load() {
		job.Monitoring.Activity = m.activity
	}
	return job
}

// ListJobs returns every job as last observed, in the order of drey list.
func (s *Supervisor) ListJobs() []Job {
	monitors := s.jobs.listMonitors()
	jobs := make([]Job, len(monitors))
	for i, m := range monitors {
		jobs[i] = m.getJob()
	}
	return jobs
}

// GetJob returns a job as last observed, and its run's latest checkpoints, the oldest first. It also requests an
// observation, so that a job whose page is open stays current.
func (s *Supervisor) GetJob(name string) (_ Job, _ []Checkpoint, exists bool) {
	m := s.jobs.getMonitor(name)
	if m == nil {
		return Job{}, nil, false
	}
	job := m.getJob()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.gauges.lag.isViewed = true
	if due := m.getRoutineDueTime(); m.requestedAt.IsZero() || m.requestedAt.After(due) {
		m.requestedAt = due
	}
	return job, append([]Checkpoint{}, m.gauges.checkpoints...), true
}

// Health describes the supervisor itself.
type Health struct {
	// IsStalled is true if the polling loop has not run for StallTimeout.
	IsStalled bool
	// JobFileError is why the job file's latest change was not applied, or empty.
	JobFileError              string
	AlertsSent, AlertFailures int64
}

// StallTimeout is the threshold of Health.IsStalled.
const StallTimeout = 30 * time.Second

// Health does no I/O.
func (s *Supervisor) Health() Health {
	isStalled := time.Since(*s.lastPollAt.Load()) > StallTimeout
	return Health{isStalled, s.config.getConfig().reloadError, s.alerts.SentCount.Load(), s.alerts.FailureCount.Load()}
}
