package supervisor

import (
	"cmp"
	"slices"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/observe"
)

// Flink retains the statistics of only 10 checkpoints, which is too few for a chart.
const maxCheckpointCount = 60

// Checkpoint is a completed or failed checkpoint.
type Checkpoint struct {
	ID             int64     `json:"id"`
	Time           time.Time `json:"time"`
	Bytes          int64     `json:"bytes"`
	DurationMillis int64     `json:"durationMillis"`
	Failed         bool      `json:"failed"`
}

func newCheckpoint(c rest.Checkpoint) Checkpoint {
	return Checkpoint{ID: c.ID, Time: c.TriggeredAt.Time(), Bytes: c.Size, DurationMillis: c.DurationMillis, Failed: c.Path == ""}
}

// Measurements are Flink's figures for one run. A pointer is nil until it is measured.
type Measurements struct {
	RecordsPerSecond  *float64    `json:"recordsPerSecond"`
	Checkpoint        *Checkpoint `json:"checkpoint"`
	FailedCheckpoints int         `json:"failedCheckpoints"`
	Restarts          int         `json:"restarts"`
}

// gauges collects the measurements of a job's current run.
type gauges struct {
	Measurements
	flinkJobID  flink.JobID
	checkpoints []Checkpoint
	lag         lagMeter
	// completedCount is Flink's count of checkpoints, or nil before the first observation.
	completedCount *int
	history        sampleHistory
}

func (g *gauges) applyReport(report observe.JobReport) {
	if report.Run != 0 && report.FlinkJobID != g.flinkJobID {
		*g = gauges{flinkJobID: report.FlinkJobID, history: sampleHistory{samples: g.history.samples}}
	}
	if report.Vitals.Stats != nil {
		g.addCheckpointStats(report.Vitals.Stats, report.Subject.Restored != nil)
	}
}

func (g *gauges) addCheckpointStats(stats *rest.Checkpoints, startedFromSnapshot bool) {
	if g.completedCount != nil {
		g.history.addCheckpoints(stats.Counts.Completed-*g.completedCount, stats.Counts.Failed-g.FailedCheckpoints, time.Now())
	}
	g.completedCount = new(stats.Counts.Completed)
	// Flink counts a restore for each restart from a checkpoint, and one for a start from a snapshot.
	if g.FailedCheckpoints, g.Restarts = stats.Counts.Failed, stats.Counts.Restored; startedFromSnapshot {
		g.Restarts = max(0, g.Restarts-1)
	}
	if stats.Latest.Completed != nil {
		g.Checkpoint = new(newCheckpoint(*stats.Latest.Completed))
	}
	for _, c := range slices.Backward(stats.History) {
		index, isKnown := slices.BinarySearchFunc(g.checkpoints, c.ID, func(known Checkpoint, id int64) int { return cmp.Compare(known.ID, id) })
		if !isKnown && !c.IsSavepoint && !c.IsInProgress() {
			g.checkpoints = slices.Insert(g.checkpoints, index, newCheckpoint(c))
		}
		if len(g.checkpoints) > maxCheckpointCount {
			g.checkpoints = slices.Delete(g.checkpoints, 0, 1)
		}
	}
}
