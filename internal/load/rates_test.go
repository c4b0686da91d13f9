package load

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var (
	startTime  = time.Date(2027, 1, 8, 3, 0, 0, 0, time.UTC)
	sourceNode = Node{ID: "a", Name: "Source: orders", Parallelism: 1, MaxParallelism: 128}
	keyedNode  = Node{ID: "b", Name: "enrich", Inputs: []Input{{"a", Hash}}, Parallelism: 2, MaxParallelism: 128}
)

// buildMeasurement samples a job that reads 100 of the 150 records that arrive each second.
func buildMeasurement(seconds int64) Measurement {
	uptime := time.Duration(seconds) * time.Second
	now := startTime.Add(uptime)
	return Measurement{Time: now, Attempt: Attempt{"job", startTime.UnixMilli()}, Vertices: []Vertex{
		{
			Node: sourceNode, SampledAt: now, HasBusyTime: true,
			Subtasks: []Subtask{{RecordsOut: 100 * seconds, Busy: uptime / 10, BackPressured: uptime * 9 / 10}},
			Source:   &Source{SampledAt: now, RecordsRead: 100 * seconds, Backlog: new(50 * seconds), PartitionCount: 4},
		},
		{
			Node: keyedNode, SampledAt: now, HasBusyTime: true,
			Subtasks: []Subtask{{RecordsIn: 80 * seconds, Busy: uptime}, {RecordsIn: 20 * seconds, Busy: uptime / 4, Idle: uptime * 3 / 4}},
		},
	}}
}

func TestComputeRatesUsesTheSampleTimes(t *testing.T) {
	later := buildMeasurement(30)
	later.Time = later.Time.Add(9 * time.Second)
	actual, err := ComputeRates(buildMeasurement(20), later)
	expected := Rates{Time: startTime.Add(30 * time.Second), Window: 10 * time.Second, Vertices: []VertexRates{
		{
			Node: sourceNode, RecordsIn: 100, RecordsOut: 100, Busy: 0.1, MaxBusy: 0.1, BackPressured: 0.9, HasBusyTime: true,
			Source: &SourceRates{Backlog: new(int64(1500)), BacklogGrowth: new(50.0), PartitionCount: 4},
		},
		{Node: keyedNode, RecordsIn: 100, MaxRecordsIn: 80, Busy: 0.625, MaxBusy: 1, Idle: 0.375, HasBusyTime: true},
	}}
	if diff := cmp.Diff(expected, actual, cmpopts.EquateApprox(0, 1e-9)); err != nil || diff != "" {
		t.Errorf("error %v, difference:\n%s", err, diff)
	}
}

func TestComputeRatesRejectsUnrelatedSamples(t *testing.T) {
	for name, test := range map[string]struct {
		modify   func(*Measurement)
		expected error
	}{
		"cached":          {func(m *Measurement) { m.Vertices = buildMeasurement(20).Vertices }, ErrSameSample},
		"cached source":   {func(m *Measurement) { m.Vertices[0].Source = buildMeasurement(20).Vertices[0].Source }, ErrSameSample},
		"failover":        {func(m *Measurement) { m.Attempt.RunningSinceMillis++ }, ErrRestarted},
		"reset counter":   {func(m *Measurement) { m.Vertices[1].Subtasks[1].RecordsIn = 1 }, ErrRestarted},
		"finished reader": {func(m *Measurement) { m.Vertices[0].Subtasks = nil }, ErrRestarted},
	} {
		later := buildMeasurement(30)
		test.modify(&later)
		if _, err := ComputeRates(buildMeasurement(20), later); !errors.Is(err, test.expected) {
			t.Errorf("%s: error %v, expected %v", name, err, test.expected)
		}
	}
}

func TestAnUncountedWaitIsNotBusyTime(t *testing.T) {
	for name, test := range map[string]struct {
		seconds      int64
		idle         time.Duration
		expectedBusy float64
	}{
		"before the timer's update": {3, 0, 0},
		"after the timer's update":  {9, 5 * time.Second, 0},
		"blocked in one record":     {9, 0, 1},
	} {
		earlier, later := buildMeasurement(20), buildMeasurement(20+test.seconds)
		earlier.Vertices[1].Subtasks = []Subtask{{RecordsIn: 7}}
		later.Vertices[1].Subtasks = []Subtask{{RecordsIn: 7, Idle: test.idle, Busy: time.Duration(test.seconds)*time.Second - test.idle}}
		rates, err := ComputeRates(earlier, later)
		if err != nil || rates.Vertices[1].MaxBusy != test.expectedBusy {
			t.Errorf("%s: rates %+v, error %v, expected MaxBusy %v", name, rates, err, test.expectedBusy)
		}
	}
}
