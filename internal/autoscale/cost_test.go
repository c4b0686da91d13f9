package autoscale

import (
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/load"
)

func TestCostIsTakenFromTheCurrentRunsStart(t *testing.T) {
	const second = time.Second
	for name, test := range map[string]struct {
		purpose                  journal.Purpose
		mode                     cluster.Mode
		restore, firstCheckpoint time.Duration
		expected                 Cost
	}{
		"a first start in a session":    {journal.PurposeStart, cluster.Session, 9 * second, 10 * second, Cost{2 * second, second}},
		"a recovery in its own cluster": {journal.PurposeRecovery, cluster.Application, 9 * second, 600 * second, Cost{15 * second, second}},
		"a large state":                 {journal.PurposeRescale, cluster.Session, 40 * second, 50 * second, Cost{4 * second, 50 * second}},
		"a checkpoint behind a backlog": {journal.PurposeRescale, cluster.Session, second / 2, 90 * second, Cost{4 * second, 2 * second}},
	} {
		run := &journal.Run{
			Purpose: test.purpose, Instance: cluster.Instance{Mode: test.mode}, StagedAt: startTime.Add(-4 * second), StartedAt: startTime,
			Restored: &journal.Snapshot{Time: startTime}, LastKnownSnapshot: &journal.Snapshot{Time: startTime.Add(test.firstCheckpoint)},
		}
		window := Window{}.AddMeasurement(load.Measurement{
			Attempt: load.Attempt{RunningSinceMillis: startTime.UnixMilli()}, Vertices: []load.Vertex{{StartedAt: startTime.Add(test.restore)}, {}},
		})
		if actual := EstimateCost(journal.State{Current: run}, window); actual != test.expected {
			t.Errorf("%s: the cost is %v, expected %v", name, actual, test.expected)
		}
	}
}
