package supervisor

import "time"

// The samples of a job cover four hours, unless it has many runs.
const (
	sampleDuration = time.Minute
	maxSampleCount = 240
)

// Sample summarizes what was observed of one run in at most a minute.
type Sample struct {
	// Time is that of the first observation.
	Time time.Time `json:"time"`
	// LagSeconds is the highest lag, or nil if none was measured.
	LagSeconds        *float64 `json:"lagSeconds"`
	Checkpoints       int32    `json:"checkpoints"`
	FailedCheckpoints int32    `json:"failedCheckpoints"`
}

// sampleHistory outlives a run, so that it shows what preceded a failure.
type sampleHistory struct {
	samples []Sample
	// isOpen is false until the current run has a sample.
	isOpen bool
}

func (h *sampleHistory) editSample(now time.Time) *Sample {
	if !h.isOpen || now.Sub(h.samples[len(h.samples)-1].Time) >= sampleDuration {
		h.samples, h.isOpen = append(h.samples[max(0, len(h.samples)+1-maxSampleCount):], Sample{Time: now}), true
	}
	return &h.samples[len(h.samples)-1]
}

func (h *sampleHistory) addLag(seconds float64, now time.Time) {
	if sample := h.editSample(now); sample.LagSeconds == nil || seconds > *sample.LagSeconds {
		sample.LagSeconds = &seconds
	}
}

// addCheckpoints takes the growth of Flink's counts, which is negative after a failover of the JobManager.
func (h *sampleHistory) addCheckpoints(completedCount, failedCount int, now time.Time) {
	if completedCount > 0 || failedCount > 0 {
		sample := h.editSample(now)
		sample.Checkpoints += int32(max(0, completedCount))
		sample.FailedCheckpoints += int32(max(0, failedCount))
	}
}

// ListSamples returns a job's samples since the supervisor started, the oldest first.
func (s *Supervisor) ListSamples(job string) []Sample {
	m := s.jobs.getMonitor(job)
	if m == nil {
		return []Sample{}
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return append([]Sample{}, m.gauges.history.samples...)
}
