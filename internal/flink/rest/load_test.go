package rest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"drey/internal/load"
)

type object = map[string]any

const deployedAtMillis = 1_800_000_000_000

// metricsFixture is a JobManager with a source of one subtask, which began to run 3 s after its deployment.
type metricsFixture struct {
	status       string
	counters     object
	metrics      map[string]any
	requestCount atomic.Int64
}

func newMetricsFixture(operator string) *metricsFixture {
	return &metricsFixture{
		counters: object{
			"read-records": 0, "write-records": 700, "read-records-complete": true,
			"accumulated-busy-time": 20000.0, "accumulated-idle-time": 10000, "accumulated-backpressured-time": 40000,
		},
		metrics: map[string]any{
			busyTimeMetric: 21000, idleTimeMetric: 10000, backPressuredTimeMetric: 40000, busyRateMetric: 250, backPressuredRateMetric: 500,
			recordsInRateMetric: 0, recordsOutRateMetric: 10,
			operator + ".numRecordsIn": 900, operator + ".numRecordsOut": 800, operator + ".numRecordsInPerSecond": 12, operator + ".numRecordsOutPerSecond": 11,
			operator + ".pendingRecords": 5000, operator + ".currentEmitEventTimeLag": 1500, operator + ".sourceIdleTime": 0,
			operator + ".currentOutputWatermark": float64(math.MinInt64), "Timestamps/Watermarks.currentOutputWatermark": deployedAtMillis,
			operator + ".KafkaSourceReader.topic.a.partition.0.currentOffset": 1, operator + ".KafkaSourceReader.topic.a.partition.1.currentOffset": 1,
			operator + ".split.a-1.watermark.currentWatermark": float64(math.MinInt64),
		},
	}
}

func (f *metricsFixture) startServer(t *testing.T) *Client {
	mux := http.NewServeMux()
	handle := func(pattern string, respond func(*http.Request) any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			const maxRequestLineBytes = 4096
			if f.requestCount.Add(1); len(r.RequestURI) > maxRequestLineBytes {
				t.Errorf("a request line has %d bytes, which Flink rejects", len(r.RequestURI))
			}
			_ = json.NewEncoder(w).Encode(respond(r))
		})
	}
	status := cmp.Or(f.status, "RUNNING")
	handle("/jobs/j", func(*http.Request) any {
		return object{
			"state": "RUNNING", "now": deployedAtMillis + 600_000, "timestamps": object{"RUNNING": deployedAtMillis - 1000},
			"vertices": []object{{"id": "v", "name": "Source: a", "status": status, "parallelism": 1, "maxParallelism": 128, "metrics": f.counters}},
		}
	})
	handle("/jobs/j/metrics", func(*http.Request) any { return []object{{"id": "runningTime", "value": "51000"}} })
	handle("/jobs/j/vertices/v", func(*http.Request) any {
		durations := object{"DEPLOYING": 1000, "INITIALIZING": 2000}
		return object{"subtasks": []object{{"status": status, "start-time": deployedAtMillis, "status-duration": durations, "metrics": f.counters}}}
	})
	handle("/jobs/j/vertices/v/subtasks/metrics", func(r *http.Request) any {
		names, reply := slices.Collect(maps.Keys(f.metrics)), []object{}
		if r.URL.Query().Has("get") {
			names = strings.Split(r.URL.Query().Get("get"), ",")
		}
		for _, name := range names {
			value, exists := f.metrics[name]
			if !exists {
				return []object{}
			}
			reply = append(reply, object{"id": name, "min": value, "max": value, "avg": value, "sum": value})
		}
		return reply
	})
	handle("/taskmanagers", func(*http.Request) any { return object{"taskmanagers": []object{{"hardware": object{"cpuCores": 8}}}} })
	handle("/taskmanagers/metrics", func(*http.Request) any { return []object{{"id": "Status.JVM.CPU.Load", "min": 0.125, "sum": 0.25}} })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return New(server.URL, http.DefaultTransport)
}

func getTimeAfterDeployment(seconds int64) time.Time {
	return time.UnixMilli(deployedAtMillis + 1000*seconds)
}

func TestMeasureLoadReadsASourceWithAnyName(t *testing.T) {
	for _, operator := range []string{"Source__a", "Source__a&get=b;c+d%2C#?/\"<i>", "Source__" + strings.Repeat("語", 72)} {
		f := newMetricsFixture(operator)
		for i := range 100 {
			f.metrics[fmt.Sprint(strings.Repeat("operator", 9), i, ".currentOutputWatermark")] = deployedAtMillis - 1
		}
		measurement, err := f.startServer(t).MeasureLoad(t.Context(), "j")
		if err != nil {
			t.Fatal(err)
		}
		expected := load.Measurement{
			Time: getTimeAfterDeployment(600), Attempt: load.Attempt{FlinkJobID: "j", RunningSinceMillis: deployedAtMillis - 1000}, CPUCores: 2,
			Vertices: []load.Vertex{{
				Node:      load.Node{ID: "v", Name: "Source: a", Parallelism: 1, MaxParallelism: 128},
				StartedAt: getTimeAfterDeployment(3), SampledAt: getTimeAfterDeployment(73), HasBusyTime: true,
				Subtasks:   []load.Subtask{{RecordsOut: 700, Busy: 20 * time.Second, Idle: 10 * time.Second, BackPressured: 40 * time.Second}},
				LastMinute: load.Averages{SampledAt: getTimeAfterDeployment(74), RecordsIn: 12, RecordsOut: 10, Busy: 0.25, MaxBusy: 0.25, BackPressured: 0.5},
				Source: &load.Source{
					SampledAt: getTimeAfterDeployment(74), RecordsRead: 900, Backlog: new(int64(5000)), PartitionCount: 2, EventLag: new(1500 * time.Millisecond),
					Watermark: getTimeAfterDeployment(0), NewestWatermark: getTimeAfterDeployment(0), Splits: []load.Split{{ID: "a-1"}},
				},
			}},
		}
		if diff := gocmp.Diff(expected, measurement); diff != "" {
			t.Errorf("%s (-expected +actual):\n%s", operator, diff)
		}
	}
}

func TestALegacySourceIsDatedByTheJobManagersMetrics(t *testing.T) {
	f := newMetricsFixture("Source__a")
	f.counters["accumulated-busy-time"], f.metrics[busyTimeMetric], f.metrics[busyRateMetric] = "NaN", "NaN", "NaN"
	f.metrics["Source__a.numRecordsIn"] = 0
	delete(f.metrics, "Source__a.pendingRecords")
	delete(f.metrics, "Source__a.currentEmitEventTimeLag")
	measurement, err := f.startServer(t).MeasureSources(t.Context(), "j")
	if err != nil {
		t.Fatal(err)
	}
	vertex := measurement.Vertices[0]
	if source := vertex.Source; source.Backlog != nil || source.EventLag != nil || source.RecordsRead != 800 {
		t.Errorf("the source is %+v, expected 800 records and neither a backlog nor an event lag", source)
	}
	if vertex.HasBusyTime || !measurement.GetSampleTime().Equal(getTimeAfterDeployment(50)) {
		t.Errorf("the vertex is %+v, expected no busy time and a sample from 50 s after its deployment", vertex)
	}
}

func TestMeasureLoadRejectsIncompleteMetrics(t *testing.T) {
	for name, modify := range map[string]func(*metricsFixture){
		"nothing collected":        func(f *metricsFixture) { f.metrics = nil },
		"of an earlier attempt":    func(f *metricsFixture) { f.counters["read-records-complete"] = false },
		"a task that is restoring": func(f *metricsFixture) { f.status = "INITIALIZING" },
		"a missing task metric":    func(f *metricsFixture) { delete(f.metrics, busyRateMetric) },
	} {
		f := newMetricsFixture("Source__a")
		modify(f)
		if _, err := f.startServer(t).MeasureLoad(t.Context(), "j"); !errors.Is(err, ErrNoMetrics) {
			t.Errorf("%s: error %v, expected ErrNoMetrics", name, err)
		}
	}
}

func TestMeasureSourcesMakesThreeRequestsForEachSource(t *testing.T) {
	f := newMetricsFixture("Source__a")
	if _, err := f.startServer(t).MeasureSources(t.Context(), "j"); err != nil || f.requestCount.Load() != 1+3 {
		t.Errorf("error %v after %d requests, expected 4 requests", err, f.requestCount.Load())
	}
}
