package autoscale

import (
	"time"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/load"
)

// These apply until a rescale, an upgrade or a restart has measured the cost.
const (
	minPause                                   = time.Second
	sessionPreparation, applicationPreparation = 2 * time.Second, 15 * time.Second
)

// maxDuration excludes waits that are unlikely to recur, as for a full queue.
const maxDuration = 5 * time.Minute

// Cost is how long a rescale takes.
type Cost struct {
	// Preparation precedes Pause, and the old run continues meanwhile.
	Preparation, Pause time.Duration
}

// EstimateCost takes the cost from the start of the job's current run.
func EstimateCost(state journal.State, window Window) Cost {
	run, cost := state.Current, Cost{Preparation: sessionPreparation, Pause: minPause}
	if run.Instance.Mode == cluster.Application {
		cost.Preparation = applicationPreparation
	}
	switch run.Purpose {
	case journal.PurposeRescale, journal.PurposeUpgrade, journal.PurposeRestart:
		cost.Preparation = min(max(run.StartedAt.Sub(run.StagedAt), 0), 2*applicationPreparation)
		// The stop savepoint and the first checkpoint both have the storage's clock.
		if run.Restored != nil && run.LastKnownSnapshot != nil && run.From == "" {
			cost.Pause = min(run.LastKnownSnapshot.Time.Sub(run.Restored.Time), maxDuration)
			// That checkpoint also waits behind a backlog, while records flow. A savepoint takes about as long as a restore.
			cost.Pause = max(min(cost.Pause, minPause+2*measureRestore(window.latest)), minPause)
		}
	default:
	}
	return cost
}

// measureRestore returns how long the slowest vertex took to start.
func measureRestore(measurement load.Measurement) (duration time.Duration) {
	for _, vertex := range measurement.Vertices {
		duration = max(duration, vertex.StartedAt.Sub(time.UnixMilli(measurement.Attempt.RunningSinceMillis)))
	}
	return min(duration, maxDuration)
}
