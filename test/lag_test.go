package test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/load"
	"drey/internal/query"
	"drey/internal/server/servetest"
	"drey/test/harness"
	"drey/test/kafkatest"
	"drey/test/tier"
)

// lagScenario is a job of Workload.java whose bottleneck is known.
type lagScenario struct {
	args                         []string
	parallelism, rate, sinkLimit int
	cause                        load.Cause
	summary                      string
	// capacity is the most records a second that the job's sleeps allow, or 0 if it keeps up.
	capacity float64
	trend    load.Trend
}

const kafkaRecordCount = 30000

func TestStatusNamesEachKindOfBottleneck(t *testing.T) {
	tier.RequireExtended(t)
	p, hook := harness.New(t), servetest.NewWebhook(t)
	scenarios := map[string]lagScenario{
		"narrow": {[]string{"cost=40"}, 2, 100, 0, load.CauseParallelism, `Too little parallelism: "count" is busy`, 50, load.Growing},
		"hot":    {[]string{"cost=20", "hot=80"}, 3, 100, 0, load.CauseHotKey, `A hot key: one of the 3 subtasks of "count" is busy`, 62, load.Growing},
		"sink":   {[]string{"cost=1"}, 3, 100, 40, load.CauseExternalSystem, `Probably a slow external system: "write -> `, 40, load.Growing},
		"idle":   {[]string{"cost=1", "idle=true", "partitions=1"}, 2, 20, 0, load.CauseIdlePartition, `An idle partition holds the watermark of "count"`, 0, ""},
		"calm":   {[]string{"cost=1"}, 1, 20, 0, load.CauseNone, "None: the busiest subtask", 0, ""},
	}
	var libs []string
	if p.Flink == flink.DefaultVersion {
		libs = []string{harness.Must(kafkatest.FetchConnector(t.Context(), "5.0.0-2.2"))(t)}
		scenarios["kafka"] = lagScenario{[]string{"cost=40", "kafka=" + startKafkaWithBacklog(t)}, 2, 0, 0, load.CauseParallelism, `"count" is busy`, 50, load.Shrinking}
		scenarios["split"] = lagScenario{[]string{"cost=1", "idle=true"}, 1, 20, 0, load.CauseIdlePartition, `partition 12 of "Source: input -> parse"`, 0, ""}
	}
	sections, workloads := jobs{}, map[string]*harness.Workload{}
	for name, scenario := range scenarios {
		workloads[name] = p.NewWorkload(name, scenario.args...)
		workloads[name].Job["parallelism"], workloads[name].Job["checkpoint-interval"], sections[name] = scenario.parallelism, "1h", workloads[name].Job
	}
	workloads["narrow"].Job["max-lag"] = "20s"
	session := keys{"type": "local", "mode": cluster.Session, "libs": append([]string{}, libs...), "config": keys{"taskmanager.numberOfTaskSlots": "16"}}
	writeJobFile := func() {
		p.WriteJobFile(keys{"alerts": []string{hook.URL}, "clusters": keys{"main": session}, "jobs": sections})
	}
	writeJobFile()
	p.Run("up")
	for name, scenario := range scenarios {
		workloads[name].SetLoad(scenario.rate, scenario.sinkLimit)
	}
	startServe(p)
	waitForAlert(p, hook, "narrow", "unhealthy 1")
	if cause := hook.Alerts("unhealthy")[0]["cause"]; !strings.Contains(cause, "behind its input") || !strings.Contains(cause, "max-lag is 20s") {
		t.Errorf("the alert's cause is %q, expected the lag and its limit", cause)
	}
	// Flink's averages span a minute, in which the network buffers must have been full.
	time.Sleep(time.Until(workloads["narrow"].Load[0].Start.Add(time.Minute)))

	commands := map[string]*harness.Process{}
	for name := range scenarios {
		commands[name] = p.Start("status", name, "--json", "--measure", "10s")
	}
	for name, scenario := range scenarios {
		var details query.Details
		output := commands[name].ExpectExit(0).Stdout
		if harness.Check(t, json.Unmarshal([]byte(output), &details)); details.Lag == nil || details.Lag.Backlog == nil {
			t.Fatalf("%s has no backlog: %s", name, output)
		}
		p.Run("status", name)
		t.Run(name, func(t *testing.T) { scenario.assertDiagnosis(t, details, workloads[name]) })
	}
	p.Start("list", "--check").ExpectExit(exitFailed, "LAG", "behind its input")

	workloads["narrow"].Job["max-lag"] = "1h"
	writeJobFile()
	waitForAlert(p, hook, "narrow", "healthy 1")
	p.Run("up")
	assertRunState(p, "narrow", 1, "running")
	assertEqual(t, "alerts", len(hook.Alerts("")), 2)
}

func startKafkaWithBacklog(t *testing.T) (address string) {
	broker := harness.Must(kafkatest.Start(t.Context()))(t)
	t.Cleanup(func() { harness.Check(t, broker.Stop()) })
	numbers := make([]string, kafkaRecordCount)
	for i := range numbers {
		numbers[i] = strconv.Itoa(i)
	}
	// One partition for each subtask, since the connector omits from its backlog those that it has yet to read from.
	harness.Check(t, broker.CreateTopics(t.Context(), 2, "numbers"))
	harness.Check(t, broker.Produce(t.Context(), "numbers", numbers...))
	return broker.Address
}

func (s lagScenario) assertDiagnosis(t *testing.T, details query.Details, workload *harness.Workload) {
	assertBetween := func(description string, actual, minimum, maximum float64) {
		t.Helper()
		if actual < minimum || actual > maximum {
			t.Errorf("%s is %.2f, expected %.2f to %.2f", description, actual, minimum, maximum)
		}
	}
	if bottleneck := details.Bottleneck; bottleneck.Cause != s.cause || !strings.Contains(bottleneck.Summary, s.summary) {
		t.Errorf("the bottleneck is %+v, expected %s with %q", bottleneck, s.cause, s.summary)
	}
	assertEqual(t, "vertices", len(details.Vertices), 3)
	assertEqual(t, "parallelism", details.Vertices[1].Parallelism, s.parallelism)
	lag, backlog := details.Lag, float64(*details.Lag.Backlog)
	if s.capacity == 0 {
		assertBetween("the rate", lag.RecordsPerSecond, 0.8*float64(s.rate), 1.2*float64(s.rate))
		assertBetween("the backlog", backlog, 0, 10*float64(s.rate))
		return
	}
	assertEqual(t, "trend", lag.Trend, s.trend)
	assertBetween("the rate", lag.RecordsPerSecond, s.capacity/2, 1.3*s.capacity)
	assertBetween("the lag in records", *lag.Seconds*lag.RecordsPerSecond, backlog-1, backlog+1)
	assertBetween("the source's back pressure", details.Vertices[0].BackPressured, 0.3, 1)

	// What has arrived is either written, or in the backlog, or in a buffer.
	unwrittenCount := float64(workload.Load.CountArrivals(lag.MeasuredAt))
	if s.rate == 0 {
		unwrittenCount = kafkaRecordCount
	}
	for _, record := range workload.ReadRecordLog() {
		if record.WrittenAt.Before(lag.MeasuredAt) {
			unwrittenCount--
		}
	}
	const bufferedCount, tolerance = 1000, 200
	assertBetween("the backlog", backlog, unwrittenCount-bufferedCount, unwrittenCount+tolerance)
}
