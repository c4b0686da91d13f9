package servetest

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"drey/internal/flink"
)

// RecordsPerSecond is what the source of every job emits in a second.
const RecordsPerSecond = 1250

// simulatedUptime is added to the uptime of every task, so that Flink's averages are complete at once.
const simulatedUptime = time.Hour

// Load sets the metrics of a job, which has a source and a keyed vertex.
type Load struct {
	// Backlog saturates the keyed vertex unless it is 0. It changes by BacklogGrowth records a second.
	Backlog, BacklogGrowth float64
	// SampleAge is the age of the metrics that Flink has cached.
	SampleAge time.Duration
	// VertexName replaces the name of the keyed vertex.
	VertexName string

	setAt time.Time
}

// SetLoad replaces a job's metrics.
func (f *Flink) SetLoad(id flink.JobID, load Load) {
	load.setAt = time.Now()
	_ = f.updateJob(id, func(j *job) error { j.load = load; return nil })
}

// getMetrics returns the metrics of a vertex's only subtask.
func (j *job) getMetrics(vertex string) map[string]float64 {
	sampledAt := time.Now().Add(-j.load.SampleAge)
	uptime := sampledAt.Sub(j.startedAt) + simulatedUptime
	busy, backPressured := 0.25, 0.0
	if j.load.Backlog > 0 && vertex == "source" {
		backPressured = 0.75
	} else if j.load.Backlog > 0 {
		busy = 1
	}
	millis, records, watermark := float64(uptime.Milliseconds()), float64(int64(RecordsPerSecond*uptime.Seconds())), float64(sampledAt.Add(-2500*time.Millisecond).UnixMilli())
	metrics := map[string]float64{
		"accumulateBusyTimeMs": busy * millis, "accumulateBackPressuredTimeMs": backPressured * millis, "accumulateIdleTimeMs": (1 - busy - backPressured) * millis,
		"busyTimeMsPerSecond": 1000 * busy, "backPressuredTimeMsPerSecond": 1000 * backPressured, "numRecordsInPerSecond": 0, "numRecordsOutPerSecond": 0,
	}
	if vertex == "source" {
		metrics["numRecordsOut"], metrics["numRecordsOutPerSecond"] = records, RecordsPerSecond
		metrics["Source__numbers.numRecordsIn"], metrics["Source__numbers.numRecordsInPerSecond"] = records, RecordsPerSecond
		metrics["Source__numbers.pendingRecords"] = j.load.Backlog + j.load.BacklogGrowth*sampledAt.Sub(j.load.setAt).Seconds()
		metrics["Source__numbers.currentOutputWatermark"] = watermark
	} else {
		metrics["numRecordsIn"], metrics["numRecordsInPerSecond"], metrics["currentInputWatermark"] = records, RecordsPerSecond, watermark
	}
	return metrics
}

func (j *job) formatCounters(vertex string) object {
	metrics := j.getMetrics(vertex)
	return object{
		"read-records": int64(metrics["numRecordsIn"]), "write-records": int64(metrics["numRecordsOut"]), "read-records-complete": true,
		"accumulated-busy-time": metrics["accumulateBusyTimeMs"], "accumulated-idle-time": metrics["accumulateIdleTimeMs"],
		"accumulated-backpressured-time": metrics["accumulateBackPressuredTimeMs"],
	}
}

func (j *job) formatDetails(*http.Request) any {
	formatVertex := func(id, name string) object {
		// The vertices are in separate slot sharing groups.
		return object{"id": id, "name": name, "slotSharingGroupId": id, "status": j.state, "parallelism": 1, "maxParallelism": 128, "metrics": j.formatCounters(id)}
	}
	return object{
		"state": j.state, "now": time.Now().UnixMilli(), "timestamps": object{"RUNNING": j.startedAt.UnixMilli()},
		"vertices": []object{formatVertex("source", "Source: numbers"), formatVertex("keyed", cmp.Or(j.load.VertexName, "count"))},
		"plan":     object{"nodes": []object{{"id": "keyed", "inputs": []object{{"id": "source", "ship_strategy": "HASH"}}}, {"id": "source"}}},
	}
}

func (j *job) formatSubtasks(r *http.Request) any {
	return object{"subtasks": []object{{
		"status": j.state, "start-time": j.startedAt.Add(-simulatedUptime).UnixMilli(), "metrics": j.formatCounters(r.PathValue("vertex")),
	}}}
}

func (j *job) formatAggregates(r *http.Request) any {
	requested := strings.Split(r.URL.Query().Get("get"), ",")
	aggregates := []object{}
	for name, value := range j.getMetrics(r.PathValue("vertex")) {
		if !r.URL.Query().Has("get") {
			aggregates = append(aggregates, object{"id": name})
		} else if slices.Contains(requested, name) {
			aggregates = append(aggregates, object{"id": name, "min": value, "max": value, "avg": value, "sum": value})
		}
	}
	return aggregates
}
