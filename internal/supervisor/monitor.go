package supervisor

import (
	"context"
	"slices"
	"sync"
	"time"

	"drey/internal/alert"
	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
)

const observationTimeout = 30 * time.Second

// monitor observes one job and caches the result. All of its state can be derived again.
type monitor struct {
	*services
	name string

	mutex      sync.Mutex
	controller controller
	gauges     gauges
	// directory is where status and history were read.
	directory  journal.JobDirectory
	status     observe.Status
	history    history
	monitoring Monitoring
	pollResult pollResult
	tracker    alert.Tracker
	savepoints schedule
	standby    standbyKeeper
	autoscaler autoscaler
	batch      batchState
	// activity is the last progress line of an operation on the job.
	activity string

	// observationCount identifies the latest observation. The result of an earlier one, which may hang, is discarded.
	observationCount     int
	isObserving          bool
	observationStartedAt time.Time
	// requestedAt is when the job must be observed ahead of the round-robin order, or zero.
	requestedAt time.Time
}

func newMonitor(name string, shared *services) *monitor {
	m := &monitor{
		services: shared, name: name, pollResult: healthyPollResult, tracker: alert.Tracker{PollInterval: shared.PollInterval},
		status: observe.Status{Job: name, State: plan.StateUnknown, Detail: "not observed yet"},
	}
	m.controller = controller{services: shared, job: name, mutex: &m.mutex, onFinish: m.startObservation}
	return m
}

func (m *monitor) getStatus() observe.Status {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.status
}

// updatePollResult starts an observation if update, which gets the current run's id, changes the result.
func (m *monitor) updatePollResult(update func(pollResult, flink.JobID) pollResult) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	var id flink.JobID
	if run := m.status.Head.Current; run != nil {
		id = run.FlinkJobID
	}
	if result := update(m.pollResult, id); result != m.pollResult {
		m.pollResult = result
		m.startObservation()
	}
}

func (m *monitor) observeNow() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.startObservation()
}

// startObservation supersedes an observation that is in progress. The caller must hold m.mutex.
func (m *monitor) startObservation() {
	p := m.Project()
	if directory := p.JobDirectory(m.name); directory != m.directory {
		// After a rename, the name refers to another journal.
		m.directory, m.status.Head, m.history = directory, journal.Record{}, history{}
	}
	m.observationCount++
	m.isObserving, m.observationStartedAt, m.requestedAt = true, time.Now(), time.Time{}
	number, head, history := m.observationCount, m.status.Head, m.history
	m.tasks.startTask(observationTimeout, func(ctx context.Context) {
		report, err := observe.GetReport(ctx, p, m.name, head)
		if err == nil {
			history, err = history.refreshRuns(ctx, p, report.Status)
		}
		if err != nil {
			report.State, report.Detail, report.Health, report.Plan = plan.StateUnknown, err.Error(), "", plan.Status{}
		}
		for _, a := range m.applyObservation(number, report, history) {
			m.sendAlert(a)
		}
	})
}

// applyObservation stores an observation, starts the work that it requires, and returns the new alerts.
func (m *monitor) applyObservation(number int, report observe.JobReport, history history) []alert.Alert {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if number != m.observationCount || m.tasks.isStopped() {
		return nil
	}
	p, now, unknown := m.Project(), time.Now(), history.variables.unknown
	if report.State == plan.StateFailed {
		report.Detail = unknown.Withhold(report.Detail)
	}
	report.HealthDetail = unknown.Withhold(report.HealthDetail)
	if report.Head.Standby != nil || report.Head.StandbyLoss != nil {
		report.StandbyDetail = unknown.Withhold(report.StandbyDetail)
	}
	previous, current := m.status.Head.Current, report.Head.Current
	if previous != nil && current != nil && previous.Number != current.Number {
		m.pollResult = healthyPollResult
	}
	m.isObserving, m.status, m.history = false, report.Status, history

	runs := history.listRuns(report.Status)
	recovery := decideRecovery(report, runs, p.File.Recovery(m.name), m.controller.getRejection(report.Head), now)
	recovery.AbandonReason = unknown.Withhold(recovery.AbandonReason)
	m.monitoring = Monitoring{
		LastObservedAt: &now, CanRollBack: report.Plan.CanRollBack, Recovery: recovery,
		RecoverySeconds: measureRecoverySeconds(runs, m.monitoring.RecoverySeconds),
	}
	requestedAt, isIdle := m.controller.reconcileJob(report, recovery, history.variables.missingErr, now)
	if !requestedAt.IsZero() {
		m.requestedAt = requestedAt
	}
	var alerts []alert.Alert
	if isIdle {
		m.startSavepointIfDue(p, now)
		alerts = m.startRunIfDue(p, report, now)
	}
	m.maintainStandby(p, report, now)
	m.startAutoscaler()
	m.gauges.applyReport(report)
	m.applyLag(&report, now)
	m.status = report.Status
	return append(m.tracker.CollectNew(alert.Observation{
		JobReport: report, Directory: m.directory, Runs: runs,
		AbandonReason: recovery.AbandonReason, MissingValues: history.variables.missingErr, Withhold: unknown.Withhold,
	}, now), alerts...)
}

// history caches what is derived from one journal record.
type history struct {
	recordNumber int64
	// runs are the latest runs, the newest first. It is empty if a user started the current run and none followed.
	runs      []journal.Run
	variables variableCheck
}

// refreshRuns returns h itself with an error.
func (h history) refreshRuns(ctx context.Context, p *project.Project, status observe.Status) (history, error) {
	head := status.Head
	if head.Number == h.recordNumber {
		return h, nil
	}
	updated := history{recordNumber: head.Number, variables: checkVariables(p, head.State)}
	run := head.Current
	if run == nil {
		return updated, nil
	}
	followsFailure := run.Purpose == journal.PurposeRecovery || run.Purpose == journal.PurposeRollback
	if run.Number == head.RunCount && !followsFailure {
		return updated, nil
	}
	var err error
	if updated.runs, err = p.Journal(status.Job).ListRuns(ctx, head, p.File.Recovery(status.Job).Attempts+2); err != nil {
		return h, err
	}
	for _, run := range updated.runs {
		p.AddSecrets(run.Release) // Alerts quote the causes of these runs.
	}
	return updated, nil
}

// listRuns returns the latest runs, with status.Subject instead of its recorded version.
func (h history) listRuns(status observe.Status) []journal.Run {
	if status.Subject == nil {
		return nil
	}
	if len(h.runs) == 0 {
		return []journal.Run{*status.Subject}
	}
	runs := slices.Clone(h.runs)
	if index := slices.IndexFunc(runs, func(run journal.Run) bool { return run.Number == status.Subject.Number }); index >= 0 {
		runs[index] = *status.Subject
	}
	return runs
}
