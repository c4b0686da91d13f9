package supervisor

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"drey/internal/autoscale"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
	"drey/internal/release"
	"drey/internal/spec"
)

const (
	// measurementsPerPoll is for all autoscaled jobs together. Those with a saturated vertex get as many again.
	measurementsPerPoll = 10
	// maxConcurrentRescales keeps a load that all jobs share from restarting them all at once.
	maxConcurrentRescales = 16
	// slotLimitPollCount is the number of poll intervals for which a cluster's free slots are cached.
	slotLimitPollCount = 10
	// logPollCount is the least number of poll intervals between two log records of a decision that is not applied.
	logPollCount = 60
	// maxRescaleRetryPollCount limits the backoff of rescales that leave no record.
	minRescaleRetryPollCount, maxRescaleRetryPollCount = 10, 1800
)

// autoscalerCounts count the jobs that wait for their next measurement, and those that are being rescaled.
type autoscalerCounts struct{ regular, urgent, rescaling atomic.Int64 }

// autoscaler is the state of the loop that measures a job and applies the policy. The job's mutex guards it.
type autoscaler struct {
	// isRunning: a measurement is scheduled or in progress.
	isRunning bool
	window    autoscale.Window
	decision  autoscale.Decision
	// graph is that of the run graphJobID.
	graph      []runner.Vertex
	graphJobID flink.JobID
	// retry is the backoff for attempts that left no record in the journal.
	retry             retryState
	slotLimit         int
	slotLimitExpiry   time.Time
	loggedAt          time.Time
	loggedSlots       int
	wasLimitingLogged bool
}

// startAutoscaler starts the loop of a job that has autoscale, unless it runs. The caller must hold m.mutex.
func (m *monitor) startAutoscaler() {
	if !m.autoscaler.isRunning && (m.checkAutoscaling() || m.isAutoscaledRunStarting()) {
		m.autoscaler.isRunning = true
		m.scheduleMeasurement()
	}
}

// isAutoscaledRunStarting is true until the run's first checkpoint, which a backlog delays. The run is measured meanwhile, so
// that a decision can follow at once. The caller must hold m.mutex.
func (m *monitor) isAutoscaledRunStarting() bool {
	run := m.status.Subject
	isStarting := run != nil && run.Phase == journal.PhaseStarting && m.status.URL != ""
	return isStarting && m.Project().File.Autoscale(m.name).Mode != ""
}

// checkAutoscaling reports whether the job may be rescaled now, and otherwise drops the decision. The caller must hold m.mutex.
func (m *monitor) checkAutoscaling() bool {
	if m.Project().File.Autoscale(m.name).Mode == "" {
		m.autoscaler = autoscaler{isRunning: m.autoscaler.isRunning}
		return false
	}
	head := m.status.Head
	isRunning := m.status.State == plan.StateRunning && plan.Classify(head.State) == plan.LifecycleRunning
	switch {
	case m.controller.operationCount > 0:
	case !isRunning:
		m.autoscaler.decision = autoscale.Decision{Reason: "waiting until the job runs"}
	case head.Current.Purpose == journal.PurposeAdopted:
		m.autoscaler.decision = autoscale.Decision{Reason: "an adopted run cannot be rescaled; drey up replaces it with one that can"}
	case head.Current.CheckpointInterval == 0 || head.IsBatch():
		m.autoscaler.decision = autoscale.Decision{Reason: "a batch job cannot be rescaled while it runs"}
	default:
		return true
	}
	return false
}

// runAutoscaler takes one measurement, acts on the decision and schedules the next.
func (m *monitor) runAutoscaler(ctx context.Context) {
	m.mutex.Lock()
	mayDecide := m.checkAutoscaling()
	m.autoscaler.isRunning = mayDecide || m.isAutoscaledRunStarting()
	p, status, state := m.Project(), m.status, m.autoscaler
	m.mutex.Unlock()
	if !state.isRunning {
		return
	}
	settings := p.File.Autoscale(m.name)
	err := state.measureJob(ctx, p, status)
	switch {
	case !mayDecide:
	case errors.Is(err, rest.ErrNoMetrics):
		state.decision = autoscale.Decision{Reason: "waiting for measurements"}
	case err != nil:
		state.decision = autoscale.Decision{Reason: "cannot measure the job: " + err.Error()}
	default:
		state.updateDecision(ctx, p, status, settings, m.PollInterval)
	}

	m.mutex.Lock()
	defer m.mutex.Unlock()
	if state.retry = m.autoscaler.retry; !mayDecide {
		state.decision = m.autoscaler.decision
	}
	if m.autoscaler = state; mayDecide && m.checkAutoscaling() && m.status.Head.Number == status.Head.Number {
		m.applyDecision(settings.Mode, time.Now())
	}
	m.scheduleMeasurement()
}

// scheduleMeasurement keeps the cost of a poll interval independent of the number of jobs. The caller must hold m.mutex.
func (m *monitor) scheduleMeasurement() {
	waitingCount := &m.autoscalerCounts.regular
	if m.autoscaler.decision.IsUrgent {
		waitingCount = &m.autoscalerCounts.urgent
	}
	// Flink answers with the metrics that the previous request made it collect, so two requests a poll halve their age.
	time.AfterFunc(max(m.PollInterval/2, m.PollInterval*time.Duration(waitingCount.Add(1))/measurementsPerPoll), func() {
		waitingCount.Add(-1)
		m.tasks.startTask(observationTimeout, m.runAutoscaler)
	})
}

func (a *autoscaler) measureJob(ctx context.Context, p *project.Project, status observe.Status) error {
	measurement, err := observe.ConnectToJob(p, status).MeasureLoad(ctx, status.FlinkJobID)
	if err != nil {
		return err
	}
	if a.graphJobID != status.FlinkJobID {
		reports, err := runner.ReadReports(ctx, p.Store, p.JobDirectory(status.Job).ReportsOf(status.FlinkJobID))
		if err != nil {
			return err
		}
		a.graphJobID, a.graph = status.FlinkJobID, cmp.Or(reports.Graph, &runner.Graph{}).Vertices
	}
	a.window = a.window.AddMeasurement(measurement)
	return nil
}

func (a *autoscaler) updateDecision(ctx context.Context, p *project.Project, status observe.Status, settings spec.Autoscale, pollInterval time.Duration) {
	input := autoscale.Input{
		Min: settings.Min, Max: settings.Max, Window: a.window, Graph: a.graph, LastRescale: status.Head.LastRescale,
		Cost: autoscale.EstimateCost(status.Head.State, a.window), Now: time.Now(),
	}
	a.decision = autoscale.Decide(input)
	if rescale := a.decision.Rescale; rescale == nil || rescale.SlotsAfter <= rescale.SlotsBefore {
		return
	}
	if input.Now.After(a.slotLimitExpiry) {
		a.slotLimit, a.slotLimitExpiry = observe.CountObtainableSlots(ctx, p, status, a.decision.Slots), input.Now.Add(slotLimitPollCount*pollInterval)
	}
	input.SlotLimit = a.slotLimit
	a.decision = autoscale.Decide(input)
}

// applyDecision starts the rescale, or logs why there is none. The caller must hold m.mutex.
func (m *monitor) applyDecision(mode spec.AutoscaleMode, now time.Time) {
	a, head := &m.autoscaler, m.status.Head
	decision := a.decision
	mayApply := mode == spec.AutoscaleApply && !now.Before(decision.NotBefore) && !now.Before(a.retry.notBefore)
	if decision.Rescale != nil && mayApply && m.history.variables.missingErr == nil {
		if m.autoscalerCounts.rescaling.Add(1) > maxConcurrentRescales {
			m.autoscalerCounts.rescaling.Add(-1)
			return // The next measurement decides again.
		}
		a.slotLimitExpiry, a.decision.IsUrgent = time.Time{}, true
		m.controller.startOperation(func(ctx context.Context, p *project.Project) {
			defer m.autoscalerCounts.rescaling.Add(-1)
			m.rescaleJob(ctx, p, head, decision)
		})
		return
	}
	slots := decision.Slots
	if decision.Rescale != nil {
		slots = decision.Rescale.SlotsAfter
	}
	isNew := slots != a.loggedSlots || decision.IsLimited != a.wasLimitingLogged
	if !isNew || now.Sub(a.loggedAt) < logPollCount*m.PollInterval {
		return
	}
	switch a.loggedSlots, a.wasLimitingLogged = slots, decision.IsLimited; {
	case decision.Rescale != nil:
		a.loggedAt = now
		m.Logger.Info("the autoscaler recommends a rescale", "job", m.name, "reason", m.describeAutoscaler().Detail)
	case decision.IsLimited:
		a.loggedAt = now
		m.Logger.Warn("the autoscaler cannot add capacity", "job", m.name, "reason", m.describeAutoscaler().Detail)
	}
}

func (m *monitor) rescaleJob(ctx context.Context, p *project.Project, head journal.Record, decision autoscale.Decision) {
	// The decision depends on the last rescale, which another process may have just recorded.
	if hasAdvanced(ctx, p.Journal(m.name), head) {
		return
	}
	m.Logger.Info("the autoscaler rescales the job", "job", m.name, "reason", decision.Reason)
	request := reconcile.JobRequest{
		Job: m.name, Verb: plan.VerbScale, IsNamed: true, ExpectedRun: head.Current.Number, Scale: release.Scale{Vertices: map[string]int{}},
		Rescale: journal.Rescale{Reason: decision.Reason, Autoscaling: decision.Rescale},
	}
	for _, change := range decision.Rescale.Vertices {
		request.Scale.Vertices[change.VertexID] = change.After
	}
	_, err := reconcile.Converge(ctx, p, request)
	newest, _ := p.Journal(m.name).Refresh(ctx, head) // An error counts as an attempt without a record.
	isRecorded := newest.RunCount > head.RunCount
	isSuperseded := newest.Number > head.Number && (!isRecorded || newest.LastFailure == nil)
	if err != nil && !isSuperseded && !m.tasks.isStopped() {
		m.Logger.Error("the autoscaler's rescale failed", "job", m.name, "error", err)
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	retry := &m.autoscaler.retry
	if m.autoscaler.decision.Rescale = nil; newest.Number > head.Number {
		*retry = retryState{} // The policy derives its backoff from the journal.
		return
	}
	retry.delay = min(max(2*retry.delay, minRescaleRetryPollCount*m.PollInterval), maxRescaleRetryPollCount*m.PollInterval)
	retry.notBefore, retry.lastError = time.Now().Add(retry.delay), cmp.Or(err, errors.New("the rescale changed nothing")).Error()
}
