package supervisor

import (
	"context"
	"fmt"
	"time"

	"drey/internal/concurrent"
	"drey/internal/flink/rest"
	"drey/internal/load"
	"drey/internal/observe"
	"drey/internal/plan"
)

const (
	// lagPollCount is the number of poll intervals between two measurements of a job, if there are few jobs or its page is open.
	lagPollCount = 10
	// lagMeasurementsPerPoll keeps the cost of a poll independent of the number of jobs.
	lagMeasurementsPerPoll = 10
	// A trend spans one to two trendWindows, since a backlog drops in steps of one fetch.
	trendWindow = 30 * time.Second
	// A job that has exceeded max-lag is healthy again below recoveredLagRatio of it, so that its alerts do not flap.
	recoveredLagRatio = 0.8
)

// lagMeter holds the latest diagnosis of a job's run. The monitor's mutex guards it.
type lagMeter struct {
	result observe.LagResult
	// baseline is the start of the trend, and nextBaseline replaces it once that is a trendWindow old.
	baseline, nextBaseline load.Measurement
	startedAt              time.Time
	isMeasuring            bool
	// isViewed is set if the job's details were requested since startedAt.
	isViewed      bool
	exceedsMaxLag bool
}

// applyLag adds the latest diagnosis to report, and starts a measurement if one is due. The caller must hold m.mutex.
func (m *monitor) applyLag(report *observe.JobReport, now time.Time) {
	meter := &m.gauges.lag
	// Flink keeps reporting the last metrics of failed tasks.
	if report.State != plan.StateRunning || !report.Plan.AllTasksRunning {
		meter.result, m.gauges.RecordsPerSecond = observe.LagResult{}, nil
		return
	}
	if meter.result == (observe.LagResult{}) {
		meter.result.Detail, meter.startedAt = "not measured yet", time.Time{}
	}
	maxLag := m.Project().File.MaxLag(m.name)
	threshold := maxLag
	if meter.exceedsMaxLag {
		threshold = time.Duration(recoveredLagRatio * float64(maxLag))
	}
	if exceedsMaxLag := report.ApplyLag(meter.result, maxLag, threshold); report.Lag != nil {
		meter.exceedsMaxLag = exceedsMaxLag
	}

	interval := lagPollCount * m.PollInterval
	if !meter.isViewed {
		interval = max(interval, time.Duration(m.jobCount.Load()/lagMeasurementsPerPoll)*m.PollInterval)
	}
	// Due times are aligned, so that the jobs of a session share one collection of its metrics.
	if meter.isMeasuring || !now.Truncate(interval).After(meter.startedAt) {
		return
	}
	if meter.isViewed || m.measurementQuota.Add(-1) >= 0 {
		meter.startedAt, meter.isMeasuring, meter.isViewed = now, true, false
		client, status, unknown := observe.ConnectToJob(m.Project(), report.Status), report.Status, m.history.variables.unknown
		m.tasks.startTask(observationTimeout, func(ctx context.Context) { m.measureLag(ctx, client, status, unknown) })
	}
}

func (m *monitor) measureLag(ctx context.Context, client *rest.Client, status observe.Status, unknown UnknownVariable) {
	evidence := load.Evidence{RevertedVertexIDs: observe.ListRevertedVertices(status.Head.State)}
	err := client.RefreshMetrics(ctx, status.FlinkJobID)
	if err == nil {
		_ = concurrent.Sleep(ctx, m.PollInterval/2) // The measurement fails with the context's error.
		evidence.Current, err = client.MeasureLoadSerially(ctx, status.FlinkJobID)
	}
	if unknown != "" {
		for i := range evidence.Current.Vertices {
			evidence.Current.Vertices[i].Name = fmt.Sprint("vertex ", i+1) // The name may contain the variable's value.
		}
	}

	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.gauges.flinkJobID != status.FlinkJobID {
		return
	}
	meter := &m.gauges.lag
	if meter.isMeasuring = false; m.status.State != plan.StateRunning {
		return
	}
	if err == nil {
		evidence.Earlier = meter.advanceBaseline(evidence.Current)
	}
	m.gauges.RecordsPerSecond = nil
	if meter.result, err = observe.NewLagResult(evidence, err); err == nil {
		lag := &meter.result.Diagnosis.Lag
		if m.gauges.RecordsPerSecond = &lag.RecordsPerSecond; lag.Seconds != nil {
			m.gauges.history.addLag(*lag.Seconds, time.Now())
		}
	}
}

// advanceBaseline returns the measurement that current is compared with.
func (l *lagMeter) advanceBaseline(current load.Measurement) load.Measurement {
	switch {
	case current.Attempt != l.baseline.Attempt:
		l.baseline, l.nextBaseline = current, current
	case current.GetSampleTime().Sub(l.nextBaseline.GetSampleTime()) >= trendWindow:
		l.baseline, l.nextBaseline = l.nextBaseline, current
	}
	return l.baseline
}
