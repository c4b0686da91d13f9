package observe

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"drey/internal/flink/rest"
	"drey/internal/load"
)

// cachingFlink has Flink's default interval, and takes 120 ms to collect a sample.
type cachingFlink struct {
	sampledAt, requestedAt time.Time
	requestCount           int
}

func (f *cachingFlink) measureLoad() (load.Measurement, error) {
	f.requestCount++
	now := time.Now()
	if !f.requestedAt.IsZero() && now.Sub(f.requestedAt) >= 120*time.Millisecond {
		f.sampledAt, f.requestedAt = f.requestedAt, time.Time{}
	}
	if f.requestedAt.IsZero() && now.Sub(f.sampledAt) > 10*time.Second {
		f.requestedAt = now
	}
	if f.sampledAt.IsZero() {
		return load.Measurement{}, rest.ErrNoMetrics
	}
	return load.Measurement{Time: now, Vertices: []load.Vertex{{Subtasks: make([]load.Subtask, 1), LastMinute: load.Averages{SampledAt: f.sampledAt}}}}, nil
}

func TestOnlyAStaleSampleIsRequestedAgain(t *testing.T) {
	for name, test := range map[string]struct {
		age, timeout, expectedAge time.Duration
		expectedRequestCount      int
		hasBaseline               bool
	}{
		"fresh":               {9 * time.Second, time.Second, 9 * time.Second, 1, false},
		"stale":               {time.Minute, time.Second, 0, 4, true},
		"too old for a trend": {time.Hour, time.Second, 0, 4, false},
		"slow to refresh":     {time.Hour, 60 * time.Millisecond, time.Hour, 3, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			flink := &cachingFlink{sampledAt: start.Add(-test.age)}
			evidence, err := sampler(flink.measureLoad).getFreshSample(t.Context(), test.timeout)
			current, earlier := evidence.Current.GetSampleTime(), evidence.Earlier.GetSampleTime()
			if err != nil || start.Sub(current) != test.expectedAge || flink.requestCount != test.expectedRequestCount {
				t.Errorf("%s: error %v and a sample of age %s after %d requests, expected %+v", name, err, start.Sub(current), flink.requestCount, test)
			}
			if hasBaseline := !earlier.IsZero() && earlier.Before(current); hasBaseline != test.hasBaseline {
				t.Errorf("%s: the baseline is from %s and the sample from %s, expected %+v", name, earlier, current, test)
			}
		})
	}
}

func TestAMissingSampleIsRequestedUntilTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for timeout, expected := range map[time.Duration]error{time.Millisecond: rest.ErrNoMetrics, time.Second: nil} {
			if _, err := sampler(new(cachingFlink).measureLoad).getFreshSample(t.Context(), timeout); !errors.Is(err, expected) {
				t.Errorf("error %v with a timeout of %s, expected %v", err, timeout, expected)
			}
		}
	})
}

func TestTwoSamplesAreNewDespiteFlinksCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		flink := &cachingFlink{sampledAt: start.Add(-3 * time.Second)}
		evidence, err := sampler(flink.measureLoad).getTwoSamples(t.Context(), 12*time.Second)
		earlier, current := evidence.Earlier.GetSampleTime(), evidence.Current.GetSampleTime()
		if err != nil || earlier.Before(start) || current.Sub(earlier) < 12*time.Second {
			t.Errorf("error %v and samples from %s and %s, expected two after %s that are 12 s apart", err, earlier, current, start)
		}
	})
}
