package servetest

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

// The vertices of a job with a Workload.
const (
	SourceVertex = "00000000000000000000000000000001"
	KeyedVertex  = "00000000000000000000000000000002"
)

// SubtaskCapacity is the number of records that one subtask of KeyedVertex processes in a second.
const SubtaskCapacity = 100

// timeScale is the real duration of one second of a Workload.
const timeScale = 10 * time.Millisecond

// Workload derives the metrics of each run from its parallelism. Every run starts without a backlog.
type Workload struct {
	// InputRate is in records a second.
	InputRate float64
	// ExternalLimit, unless it is 0, is the most that KeyedVertex processes in a second at any parallelism.
	ExternalLimit float64
}

// addWorkloadRoutes makes f.Workload, while it is set, replace the metrics that routes serve.
func (f *Flink) addWorkloadRoutes(routes map[string]func(*job, *http.Request) any) map[string]func(*job, *http.Request) any {
	for pattern, format := range map[string]func(Workload, *job, *http.Request) any{
		"GET /jobs/{id}":                                    Workload.formatDetails,
		"GET /jobs/{id}/vertices/{vertex}":                  Workload.formatSubtasks,
		"GET /jobs/{id}/vertices/{vertex}/subtasks/metrics": Workload.formatAggregates,
	} {
		replaced := routes[pattern]
		routes[pattern] = func(j *job, r *http.Request) any {
			if workload := f.Workload.Load(); workload != nil {
				return format(*workload, j, r)
			}
			return replaced(j, r)
		}
	}
	return routes
}

func (j *job) getParallelism(vertex string) int {
	return cmp.Or(j.scale.Vertices[vertex], j.scale.Parallelism, 1)
}

func (j *job) getSimulatedMillis() float64 {
	return 1000 * float64(1+time.Since(j.startedAt)/timeScale)
}

// getMetrics returns those of each subtask of vertex.
func (w Workload) getMetrics(j *job, vertex string) map[string]float64 {
	capacity := SubtaskCapacity * float64(j.getParallelism(KeyedVertex))
	capacity = min(capacity, cmp.Or(w.ExternalLimit, capacity))
	throughput, millis := min(w.InputRate, capacity), j.getSimulatedMillis()
	records, busy := throughput*millis/1000/float64(j.getParallelism(vertex)), throughput/capacity
	metrics := map[string]float64{"numRecordsIn": records}
	if vertex == SourceVertex {
		busy = 0.01
		metrics = map[string]float64{
			"numRecordsOut": records, "Source__numbers.numRecordsIn": records, "Source__numbers.pendingRecords": records * (w.InputRate/throughput - 1),
		}
	}
	metrics["accumulateBusyTimeMs"], metrics["accumulateIdleTimeMs"], metrics["accumulateBackPressuredTimeMs"] = busy*millis, (1-busy)*millis, 0
	return metrics
}

func (w Workload) formatCounters(j *job, vertex string) object {
	metrics := w.getMetrics(j, vertex)
	return object{
		"read-records": int64(metrics["numRecordsIn"]), "write-records": int64(metrics["numRecordsOut"]), "read-records-complete": true,
		"accumulated-busy-time": metrics["accumulateBusyTimeMs"], "accumulated-idle-time": metrics["accumulateIdleTimeMs"], "accumulated-backpressured-time": 0,
	}
}

func (w Workload) formatDetails(j *job, _ *http.Request) any {
	formatVertex := func(id, name string) object {
		return object{"id": id, "name": name, "status": j.state, "parallelism": j.getParallelism(id), "maxParallelism": 120, "metrics": w.formatCounters(j, id)}
	}
	return object{
		"state": j.state, "now": j.startedAt.UnixMilli() + int64(j.getSimulatedMillis()), "timestamps": object{"RUNNING": j.startedAt.UnixMilli()},
		"vertices": []object{formatVertex(SourceVertex, "Source: numbers"), formatVertex(KeyedVertex, "count")},
		"plan":     object{"nodes": []object{{"id": KeyedVertex, "inputs": []object{{"id": SourceVertex, "ship_strategy": "HASH"}}}, {"id": SourceVertex}}},
	}
}

func (w Workload) formatSubtasks(j *job, r *http.Request) any {
	vertex := r.PathValue("vertex")
	subtask := object{"status": j.state, "start-time": j.startedAt.UnixMilli(), "metrics": w.formatCounters(j, vertex)}
	return object{"subtasks": slices.Repeat([]object{subtask}, j.getParallelism(vertex))}
}

func (w Workload) formatAggregates(j *job, r *http.Request) any {
	vertex, query, aggregates := r.PathValue("vertex"), r.URL.Query(), []object{}
	for name, value := range w.getMetrics(j, vertex) {
		if !query.Has("get") || slices.Contains(strings.Split(query.Get("get"), ","), name) {
			aggregates = append(aggregates, object{"id": name, "min": value, "max": value, "avg": value, "sum": value * float64(j.getParallelism(vertex))})
		}
	}
	return aggregates
}
