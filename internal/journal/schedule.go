package journal

import (
	"time"

	"drey/internal/release"
)

// Schedule is what serve runs at each due time of a job. The record that stages a run also updates it, so no time is run twice.
type Schedule struct {
	// Release has the arguments of the zero time.
	Release release.Release `json:"release"`
	// Due is the latest time that a run was staged for, in the schedule's time zone. At first it is when up recorded the schedule.
	Due time.Time `json:"due"`
	// AttemptCount is how many runs were staged for Due.
	AttemptCount int `json:"attempts,omitempty"`
	// IsPending is set until a run with the arguments of Due has finished or was cancelled.
	IsPending bool `json:"pending,omitempty"`
}

// IsBatch reports whether the job runs once for each request, instead of continuously.
func (s State) IsBatch() bool {
	if s.Next != nil {
		return s.Next.IsBatch()
	}
	return s.Schedule != nil || s.Current.IsBatch()
}

// IsBatch is false for a nil run.
func (r *Run) IsBatch() bool { return r != nil && r.Release.Batch != nil }
