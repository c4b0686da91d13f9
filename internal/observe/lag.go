package observe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/load"
	"drey/internal/plan"
	"drey/internal/project"
)

// maxRevertAge is how long a reverted scale-up counts as evidence of a slow external system.
const maxRevertAge = 24 * time.Hour

// LagOptions configure GetStatusWithLag.
type LagOptions struct {
	// NeedsBottleneck measures every vertex. Otherwise only a job with max-lag is measured beyond its sources.
	NeedsBottleneck bool
	// Duration, unless it is 0, is the time between two new samples.
	Duration time.Duration
	// RefreshTimeout otherwise limits the wait for a new sample, if the one that Flink has cached is stale.
	RefreshTimeout time.Duration
}

// LagResult is a diagnosis, or the reason why there is none.
type LagResult struct {
	Diagnosis *load.Diagnosis
	Detail    string
}

// NewLagResult diagnoses evidence, unless measureErr is set.
func NewLagResult(evidence load.Evidence, measureErr error) (LagResult, error) {
	if measureErr != nil {
		return LagResult{Detail: measureErr.Error()}, measureErr
	}
	diagnosis, err := load.Diagnose(evidence)
	if err != nil {
		return LagResult{Detail: err.Error()}, err
	}
	// The result is shown by drey's clock.
	diagnosis.Lag.MeasuredAt = time.Now().Add(diagnosis.Lag.MeasuredAt.Sub(evidence.Current.Time)).Round(time.Millisecond)
	return LagResult{Diagnosis: &diagnosis}, nil
}

// GetStatusWithLag is GetStatus with the job's lag, which it measures in parallel with the rest.
func GetStatusWithLag(ctx context.Context, p *project.Project, job string, options LagOptions) (Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	j, maxLag := NewJob(p, job), p.File.MaxLag(job)
	options.NeedsBottleneck = options.NeedsBottleneck || maxLag > 0
	var results chan LagResult
	j.onConnect = func(client *rest.Client, run *journal.Run) {
		// Flink logs a stack trace for a job that it does not have yet, and each request slows a stop down.
		if run.Phase == journal.PhaseRunning {
			results = make(chan LagResult, 1)
			go func(state journal.State) { results <- measureLag(ctx, client, state, options) }(j.Head.State)
		}
	}
	report, err := j.loadReport(ctx, journal.Record{}, false)
	if results != nil && report.State == plan.StateRunning && report.Plan.AllTasksRunning {
		report.ApplyLag(<-results, maxLag, maxLag)
	}
	return report.Status, err
}

func measureLag(ctx context.Context, client *rest.Client, state journal.State, options LagOptions) LagResult {
	measure := sampler(func() (load.Measurement, error) {
		if options.NeedsBottleneck {
			return client.MeasureLoad(ctx, state.Current.FlinkJobID)
		}
		return client.MeasureSources(ctx, state.Current.FlinkJobID)
	})
	var evidence load.Evidence
	var err error
	switch {
	case options.Duration > 0:
		evidence, err = measure.getTwoSamples(ctx, options.Duration)
	case time.Since(state.Current.StartedAt) < load.MinUptime:
		evidence.Current, err = measure() // A newer sample would be too early for a diagnosis as well.
	default:
		evidence, err = measure.getFreshSample(ctx, options.RefreshTimeout)
	}
	evidence.RevertedVertexIDs = ListRevertedVertices(state)
	result, err := NewLagResult(evidence, err)
	if _, isStale := errors.AsType[*load.StaleSampleError](err); isStale || errors.Is(err, rest.ErrNoMetrics) {
		result.Detail += "; run this again, or add --measure 10s"
	}
	return result
}

// ListRevertedVertices returns load.Evidence.RevertedVertexIDs.
func ListRevertedVertices(state journal.State) (ids []string) {
	if state.LastRescale == nil || state.LastRescale.Autoscaling == nil {
		return nil
	}
	for _, ceiling := range state.LastRescale.Autoscaling.Ceilings {
		if time.Since(ceiling.Time) < maxRevertAge {
			ids = append(ids, ceiling.VertexID)
		}
	}
	return ids
}

// ApplyLag adds result to the status of a running job. If maxLag is not 0, a lag above threshold makes a healthy job
// unhealthy. It reports whether the lag is above threshold.
func (s *Status) ApplyLag(result LagResult, maxLag, threshold time.Duration) bool {
	excess := ""
	if s.Diagnosis, s.LagDetail = result.Diagnosis, result.Detail; s.Diagnosis != nil {
		s.Lag, excess = &s.Diagnosis.Lag, s.Diagnosis.DescribeExcess(threshold)
		if s.Lag.Seconds == nil {
			s.LagDetail = "its sources report neither a backlog that they read nor the age of their records"
		}
	}
	switch {
	case maxLag == 0 || s.Health != plan.Healthy:
	case excess != "":
		s.Health, s.HealthDetail = plan.Unhealthy, fmt.Sprintf("%s, and max-lag is %s", excess, load.FormatDuration(maxLag))
		if bottleneck := s.Diagnosis.Bottleneck; bottleneck.Cause != load.CauseNone {
			s.HealthDetail += ". " + bottleneck.Summary
		}
	case s.LagDetail != "":
		s.Health, s.HealthDetail = plan.HealthUnknown, "max-lag is not checked: "+s.LagDetail
	}
	return maxLag > 0 && excess != ""
}
