package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"drey/internal/concurrent"
	"drey/internal/flink/rest"
	"drey/internal/load"
)

const (
	// Flink collects a new sample on request once its last is older than freshSampleAge, with its default settings.
	freshSampleAge      = 11 * time.Second
	refreshPollInterval = 50 * time.Millisecond
	// maxTrendWindow is the age above which a cached sample is no baseline for the current trend.
	maxTrendWindow = 10 * time.Minute

	samplePollInterval = 500 * time.Millisecond
	sampleTimeout      = 30 * time.Second
)

// sampler returns the sample that Flink has cached, and makes it collect the next.
type sampler func() (load.Measurement, error)

// getFreshSample asks again, for at most timeout, only while the sample is stale or missing. A stale one then is the
// baseline of the trend.
func (measure sampler) getFreshSample(ctx context.Context, timeout time.Duration) (evidence load.Evidence, err error) {
	deadline := time.Now().Add(timeout)
	waitErr := concurrent.WaitUntil(ctx, refreshPollInterval, func() (bool, error) {
		if evidence.Current, err = measure(); err != nil {
			return !errors.Is(err, rest.ErrNoMetrics) || time.Now().After(deadline), nil
		}
		age := evidence.Current.Time.Sub(evidence.Current.GetSampleTime())
		if evidence.Earlier.Time.IsZero() && age <= maxTrendWindow {
			evidence.Earlier = evidence.Current
		}
		return age <= freshSampleAge || time.Now().After(deadline), nil
	})
	return evidence, cmp.Or(waitErr, err)
}

// getTwoSamples returns two new samples that are at least duration apart.
func (measure sampler) getTwoSamples(ctx context.Context, duration time.Duration) (evidence load.Evidence, err error) {
	if evidence.Earlier, err = measure.waitForSample(ctx); err != nil {
		return evidence, err
	}
	if err = concurrent.Sleep(ctx, duration); err == nil {
		evidence.Current, err = measure.waitForSample(ctx)
	}
	return evidence, err
}

// waitForSample returns the first sample that Flink takes after the call.
func (measure sampler) waitForSample(ctx context.Context) (load.Measurement, error) {
	var measurement load.Measurement
	var requestedAt time.Time
	deadline := time.Now().Add(sampleTimeout)
	err := concurrent.WaitUntil(ctx, samplePollInterval, func() (_ bool, err error) {
		if measurement, err = measure(); err != nil && !errors.Is(err, rest.ErrNoMetrics) {
			return false, err
		}
		if requestedAt.IsZero() && err == nil {
			requestedAt = measurement.Time.Add(-samplePollInterval) // The sample times are approximate.
		}
		if err == nil && measurement.GetSampleTime().After(requestedAt) {
			return true, nil
		}
		if time.Now().After(deadline) {
			return false, fmt.Errorf("Flink has not collected the metrics of every task within %s; see its metrics.fetcher.update-interval", sampleTimeout)
		}
		return false, nil
	})
	return measurement, err
}
