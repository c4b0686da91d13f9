package load

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var sampleTime = startTime.Add(time.Hour)

// pipeline is a job of a source, a keyed vertex and a sink.
type pipeline struct {
	*Evidence
	source, keyed, sink *Vertex
}

// newPipeline returns a job that reads 100 records a second at parallelism 4, and keeps up.
func newPipeline() pipeline {
	watermark := sampleTime.Add(-2 * time.Second)
	newVertex := func(id, name string, inputs ...Input) Vertex {
		return Vertex{
			Node: Node{ID: id, Name: name, Inputs: inputs, Parallelism: 4, MaxParallelism: 128}, StartedAt: startTime, SampledAt: sampleTime,
			Subtasks: make([]Subtask, 4), HasBusyTime: true, Watermark: watermark,
			LastMinute: Averages{SampledAt: sampleTime, RecordsIn: 100, MaxRecordsIn: 26, Busy: 0.1, MaxBusy: 0.1},
		}
	}
	vertices := []Vertex{newVertex("a", "Source: orders"), newVertex("b", "enrich", Input{"a", Hash}), newVertex("c", "db: Writer", Input{"b", Rebalance})}
	vertices[0].Source = &Source{
		SampledAt: sampleTime, RecordsRead: 360000, Backlog: new(int64(0)), EventLag: new(time.Second), Watermark: watermark, NewestWatermark: watermark,
	}
	vertices[1].LastMinute.MaxBusy = 0.2
	evidence := &Evidence{Current: Measurement{Time: sampleTime.Add(time.Second), Attempt: Attempt{FlinkJobID: "job"}, Vertices: vertices}}
	return pipeline{evidence, &vertices[0], &vertices[1], &vertices[2]}
}

// saturateVertex gives the source a backlog of 10 minutes.
func (p pipeline) saturateVertex(vertex *Vertex) {
	p.source.Source.Backlog, p.source.LastMinute.BackPressured = new(int64(60000)), 0.9
	vertex.LastMinute.Busy, vertex.LastMinute.MaxBusy, vertex.LastMinute.BackPressured = 0.97, 1, 0
}

func (p pipeline) holdWatermark() {
	p.keyed.Watermark, p.source.Source.Watermark = sampleTime.Add(-time.Hour), sampleTime.Add(-time.Hour)
}

// addEarlier adds a sample from 20 seconds before, with the given backlog and watermark.
func (p pipeline) addEarlier(backlog int64, watermark time.Time) {
	earlier, sampledAt := newPipeline(), sampleTime.Add(-20*time.Second)
	earlier.source.LastMinute.SampledAt, earlier.keyed.LastMinute.SampledAt, earlier.keyed.Watermark = sampledAt, sampledAt, watermark
	earlier.source.Source = &Source{SampledAt: sampledAt, RecordsRead: 358000, Backlog: &backlog}
	p.Earlier = earlier.Current
}

func (p pipeline) getDiagnosis(t *testing.T) Diagnosis {
	t.Helper()
	diagnosis, err := Diagnose(*p.Evidence)
	if err != nil {
		t.Fatal(err)
	}
	return diagnosis
}

func TestBottleneckSummaries(t *testing.T) {
	const none = `None: the busiest subtask, of "enrich", is busy 20% of the time.`
	for name, test := range map[string]struct {
		modify  func(pipeline)
		cause   Cause
		summary string
	}{
		"keeps up": {func(pipeline) {}, CauseNone, none},
		"computes": {func(p pipeline) { p.saturateVertex(p.keyed); p.Current.CPUCores = 4 },
			CauseParallelism, `Too little parallelism: "enrich" is busy 97% of the time at parallelism 4.`},
		"keyed vertex waits": {func(p pipeline) { p.saturateVertex(p.keyed); p.Current.CPUCores = 0.2 },
			CauseParallelism, "it mostly waits, so more subtasks help unless they wait for the same disk or service."},
		"at the maximum": {func(p pipeline) { p.saturateVertex(p.keyed); p.keyed.MaxParallelism = 4 }, CauseParallelism, "parallelism 4, which is its maximum."},
		"few partitions": {func(p pipeline) { p.saturateVertex(p.source); p.source.Source.PartitionCount = 4 }, CauseParallelism, "need more partitions than its 4."},
		"sink waits": {func(p pipeline) { p.saturateVertex(p.sink); p.Current.CPUCores = 0.2 }, CauseExternalSystem,
			`Probably a slow external system: "db: Writer" is busy 97% of the time at parallelism 4, but mostly waits, since the TaskManagers use only 0.20 cores.`},
		"sink with unknown CPU time": {func(p pipeline) { p.saturateVertex(p.sink) }, CauseParallelism, "unless an external system is the limit."},
		"async calls wait": {func(p pipeline) {
			p.saturateVertex(p.keyed)
			p.keyed.Name, p.Current.CPUCores = "async wait operator", 0.2
		},
			CauseExternalSystem, "mostly waits"},
		"reverted scale-up": {func(p pipeline) { p.saturateVertex(p.keyed); p.RevertedVertexIDs = []string{"b"} },
			CauseExternalSystem, "more parallelism did not raise its throughput."},
		"hot key": {func(p pipeline) {
			p.saturateVertex(p.keyed)
			p.keyed.LastMinute.Busy, p.keyed.LastMinute.MaxRecordsIn = 0.325, 77
		}, CauseHotKey,
			`A hot key: one of the 4 subtasks of "enrich" is busy 100% of the time, and the others 10%; one receives 77% of the records, and more subtasks cannot split a key.`},
		"slow subtask":  {func(p pipeline) { p.saturateVertex(p.keyed); p.keyed.LastMinute.Busy = 0.325 }, CauseSkew, "expensive keys or a slow host"},
		"hot partition": {func(p pipeline) { p.saturateVertex(p.source); p.source.LastMinute.Busy = 0.325 }, CauseSkew, "more input than they have"},
		"only back pressure": {func(p pipeline) { p.source.LastMinute.BackPressured = 0.5 },
			CauseUnknown, `"Source: orders" is back-pressured 50% of the time, but no subtask is busier than 20%`},
		"throttled source": {func(p pipeline) {
			p.source.Source.Backlog, p.source.Source.EventLag = new(int64(60000)), new(time.Hour)
		},
			CauseUnknown, `"Source: orders" is 10m behind, but nothing in the job is saturated`},
		"only a legacy source": {func(p pipeline) { p.source.HasBusyTime, p.Current.Vertices = false, p.Current.Vertices[:1] }, CauseUnknown, "legacy source"},
		"long chain":           {func(p pipeline) { p.keyed.Name = "first -> " + strings.Repeat("x", 60) }, CauseNone, `of "first -> ...", is`},

		"idle subtask": {func(p pipeline) { p.holdWatermark(); p.source.Source.IdleTime = 59 * time.Minute }, CauseIdlePartition,
			`An idle partition holds the watermark of "enrich": a subtask of "Source: orders" has read nothing for 59m, while others advance; set an idle timeout for the source.`},
		"subtask without a partition": {func(p pipeline) {
			p.keyed.Watermark, p.source.Source.Watermark, p.source.Source.IdleTime = time.Time{}, time.Time{}, time.Hour
		}, CauseIdlePartition, "has read nothing for 1h"},
		"idle subtask that is marked idle": {func(p pipeline) { p.source.Source.Watermark, p.source.Source.IdleTime = startTime, time.Hour }, CauseNone, none},
		"no input at all": {func(p pipeline) {
			p.holdWatermark()
			p.source.Source.IdleTime, p.source.LastMinute.RecordsIn = time.Hour, 0
		}, CauseNone, none},
		"empty split": {func(p pipeline) {
			p.keyed.Watermark, p.source.Source.Splits = time.Time{}, []Split{{"my-topic-0", sampleTime}, {ID: "my-topic-7"}}
		}, CauseIdlePartition, `partition 7 of "Source: orders" is at least 1h behind the others`},
		"split that is marked idle": {func(p pipeline) { p.source.Source.Splits = []Split{{"t-0", sampleTime}, {"t-1", startTime}} }, CauseNone, none},
		"late watermark, one sample": {func(p pipeline) { p.holdWatermark() },
			CauseUnknown, "59m59s behind the records that \"Source: orders\" reads: a partition is idle, or the job allows records to be that late."},
		"late watermark that stands still": {func(p pipeline) { p.holdWatermark(); p.addEarlier(0, p.keyed.Watermark) }, CauseIdlePartition, "it does not advance"},
		"late watermark that advances":     {func(p pipeline) { p.holdWatermark(); p.addEarlier(0, p.keyed.Watermark.Add(-time.Second)) }, CauseNone, none},
		"watermark of a backlog": {func(p pipeline) {
			p.saturateVertex(p.keyed)
			p.holdWatermark()
			p.source.Source.IdleTime = time.Hour
		}, CauseParallelism, "enrich"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline()
			test.modify(p)
			if actual := p.getDiagnosis(t).Bottleneck; actual.Cause != test.cause || !strings.Contains(actual.Summary, test.summary) {
				t.Errorf("actual %s: %s\nexpected %s: %s", actual.Cause, actual.Summary, test.cause, test.summary)
			}
		})
	}
}

func TestLagAndItsLimit(t *testing.T) {
	const limit = 5 * time.Minute
	for name, test := range map[string]struct {
		modify      func(pipeline)
		lag, excess string
	}{
		"no backlog, old events": {func(p pipeline) { p.source.Source.EventLag = new(time.Hour) }, "0s", ""},
		"one sample":             {func(p pipeline) { p.saturateVertex(p.keyed) }, "10m", "it is 10m behind its input (60,000 records)"},
		"growing": {func(p pipeline) { p.saturateVertex(p.keyed); p.addEarlier(59000, startTime) },
			"10m", "it is 10m behind its input (60,000 records, growing by 50/s)"},
		"shrinking": {func(p pipeline) { p.saturateVertex(p.keyed); p.addEarlier(60200, startTime) },
			"10m", "it is 10m behind its input (60,000 records, shrinking by 10/s, which clears it in 1h40m)"},
		"steady": {func(p pipeline) { p.saturateVertex(p.keyed); p.addEarlier(60020, startTime) }, "10m", "it is 10m behind its input (60,000 records, steady)"},
		"baseline before a failover": {func(p pipeline) {
			p.saturateVertex(p.keyed)
			p.addEarlier(0, startTime)
			p.Earlier.Attempt.RunningSinceMillis++
		},
			"10m", "it is 10m behind its input (60,000 records)"},
		"burst after a quiet minute": {func(p pipeline) { p.source.Source.Backlog, p.source.LastMinute.RecordsIn = new(int64(500)), 0.02 }, "1s", ""},
		"blocked": {func(p pipeline) {
			p.saturateVertex(p.keyed)
			p.source.LastMinute.RecordsIn, p.source.Source.EventLag = 0, new(time.Hour)
		},
			"1h", "it is 1h behind its input (60,000 records)"},
		"only a transaction marker": {func(p pipeline) { p.source.Source.Backlog, p.source.LastMinute.RecordsIn = new(int64(1)), 0 }, "", ""},
		"only event time":           {func(p pipeline) { p.source.Source.Backlog, p.source.Source.EventLag = nil, new(6*time.Minute) }, "6m", "it is 6m behind its input"},
		"no metric":                 {func(p pipeline) { p.source.Source.Backlog, p.source.Source.EventLag = nil, nil }, "", ""},
		"nothing read yet":          {func(p pipeline) { p.source.Source, p.source.LastMinute.RecordsIn = &Source{}, 0 }, "0s", ""},
		"idle partition":            {func(p pipeline) { p.holdWatermark(); p.source.Source.IdleTime = 59 * time.Minute }, "0s", "its watermark is 59m behind"},
		"allowed lateness":          {func(p pipeline) { p.holdWatermark() }, "0s", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline()
			test.modify(p)
			diagnosis, lag := p.getDiagnosis(t), ""
			if diagnosis.Lag.Seconds != nil {
				lag = FormatSeconds(*diagnosis.Lag.Seconds)
			}
			if excess := diagnosis.DescribeExcess(limit); lag != test.lag || excess != test.excess {
				t.Errorf("the lag is %q and its excess %q, expected %q and %q", lag, excess, test.lag, test.excess)
			}
		})
	}
}

func TestDiagnoseRejectsAStaleSampleOfAnyVertex(t *testing.T) {
	p := newPipeline()
	p.sink.LastMinute.SampledAt = p.Current.Time.Add(-10 * time.Minute)
	if _, err := Diagnose(*p.Evidence); err == nil || err.Error() != "Flink's cached metrics were 10m old" {
		t.Errorf("error %v, expected the sample's age", err)
	}
}

func TestTheFirstMinuteIsAveragedFromTheCounters(t *testing.T) {
	diagnoseAfter := func(seconds int64) (Diagnosis, error) {
		measurement := buildMeasurement(seconds)
		for i := range measurement.Vertices {
			vertex := &measurement.Vertices[i]
			vertex.StartedAt, vertex.LastMinute = startTime, Averages{SampledAt: vertex.SampledAt, RecordsIn: 33, Busy: 1, MaxBusy: 1}
		}
		return Diagnose(Evidence{Current: measurement})
	}
	if _, err := diagnoseAfter(4); !errors.Is(err, ErrJustStarted) {
		t.Errorf("error %v after 4 s, expected ErrJustStarted", err)
	}
	if diagnosis, err := diagnoseAfter(20); err != nil || *diagnosis.Lag.Seconds != 10 || diagnosis.Bottleneck.Cause != CauseHotKey {
		t.Errorf("diagnosis %+v and error %v after 20 s, expected a lag of 10 s and a hot key", diagnosis, err)
	}
}

func drawPipeline(t *rapid.T) pipeline {
	p := newPipeline()
	drawShare := func() float64 { return float64(rapid.IntRange(0, 20).Draw(t, "share")) / 20 }
	times := rapid.SampledFrom([]time.Time{{}, time.UnixMilli(1), startTime, sampleTime, sampleTime.AddDate(500, 0, 0)})
	durations := rapid.SampledFrom([]time.Duration{0, time.Second, time.Hour, 1<<63 - 1})
	for i := range p.Current.Vertices {
		vertex := &p.Current.Vertices[i]
		vertex.Subtasks = make([]Subtask, rapid.IntRange(0, 5).Draw(t, "subtasks"))
		vertex.Watermark, vertex.HasBusyTime = times.Draw(t, "watermark"), i > 0 || rapid.Bool().Draw(t, "hasBusyTime")
		averages := &vertex.LastMinute
		averages.MaxBusy, averages.RecordsIn = drawShare(), rapid.SampledFrom([]float64{0, 1e-9, 3, 1e9}).Draw(t, "rate")
		averages.Busy, averages.MaxRecordsIn = averages.MaxBusy*drawShare(), averages.RecordsIn*drawShare()
		averages.BackPressured = (1 - averages.Busy) * drawShare()
	}
	source := p.source.Source
	source.Backlog = rapid.Ptr(rapid.Int64Range(0, 1<<62), true).Draw(t, "backlog")
	source.EventLag, source.IdleTime = rapid.Ptr(durations, true).Draw(t, "eventLag"), durations.Draw(t, "idleTime")
	source.Watermark, source.NewestWatermark = times.Draw(t, "lowest"), times.Draw(t, "newest")
	for _, watermark := range rapid.SliceOfN(times, 0, 3).Draw(t, "splits") {
		source.Splits = append(source.Splits, Split{Watermark: watermark})
	}
	if rapid.Bool().Draw(t, "hasEarlier") {
		p.addEarlier(rapid.Int64Range(0, 1<<62).Draw(t, "earlierBacklog"), times.Draw(t, "earlierWatermark"))
	}
	p.Current.CPUCores = 4 * drawShare()
	return p
}

func TestADiagnosisClaimsNoMoreThanItsEvidence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawPipeline(t)
		diagnosis, err := Diagnose(*p.Evidence)
		encoded, encodingErr := json.Marshal(diagnosis) // It rejects NaN and infinity.
		if err != nil || encodingErr != nil {
			t.Fatal(err, encodingErr)
		}
		text := diagnosis.Bottleneck.Summary + diagnosis.DescribeExcess(0)
		if strings.Contains(text, "NaN") || strings.Contains(text, "Inf") || strings.Contains(text, "%!") {
			t.Fatalf("malformed text: %s", text)
		}
		var named Vertex
		isSaturated := false
		for _, vertex := range p.Current.Vertices {
			if vertex.ID == diagnosis.Bottleneck.VertexID {
				named = vertex
			}
			isMeasured := vertex.HasBusyTime && len(vertex.Subtasks) > 0
			isSaturated = isSaturated || isMeasured && vertex.LastMinute.MaxBusy >= saturatedShare
		}
		isNamedSaturated := named.HasBusyTime && named.LastMinute.MaxBusy >= saturatedShare
		isSupported := map[Cause]bool{
			CauseNone:           !isSaturated,
			CauseUnknown:        !isSaturated,
			CauseParallelism:    isNamedSaturated,
			CauseSkew:           isNamedSaturated && len(named.Subtasks) > 1,
			CauseHotKey:         isNamedSaturated && len(named.Subtasks) > 1 && named.ID == p.keyed.ID,
			CauseExternalSystem: isNamedSaturated && p.Current.CPUCores > 0 && named.ID != p.keyed.ID,
			CauseIdlePartition:  named.Source != nil && len(p.keyed.Subtasks) > 0,
		}
		if !isSupported[diagnosis.Bottleneck.Cause] {
			t.Fatalf("unsupported diagnosis: %s", encoded)
		}
		if lag := diagnosis.Lag; lag.Backlog != nil && p.source.Source.Backlog == nil || lag.Seconds != nil && *lag.Seconds < 0 {
			t.Fatalf("invalid lag: %s", encoded)
		}
	})
}

func TestFormatDurationShowsTwoUnits(t *testing.T) {
	for duration, expected := range map[time.Duration]string{
		-time.Second: "0s", 59 * time.Second: "59s", 5 * time.Minute: "5m", 90 * time.Second: "1m30s", time.Hour + time.Second: "1h", 50 * time.Hour: "2d2h",
	} {
		if actual := FormatDuration(duration); actual != expected {
			t.Errorf("%s is formatted as %q, expected %q", duration, actual, expected)
		}
	}
}
