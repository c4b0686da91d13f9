package load

import (
	"errors"
	"time"
)

// Errors of ComputeRates.
var (
	ErrSameSample = errors.New("Flink has not refreshed its metrics between the two measurements")
	ErrRestarted  = errors.New("a task has restarted or finished between the two measurements")
)

const (
	// Samples that are closer than minSampleDistance differ only by rounding.
	minSampleDistance = 100 * time.Millisecond
	// Flink adds a wait that is still in progress to the idle or back-pressured time once per timerUpdateInterval.
	// Until then it counts as busy time.
	timerUpdateInterval = 5 * time.Second
)

// Rates are a job's averages over a window.
type Rates struct {
	// Time is the end of the window, by the JobManager's clock.
	Time   time.Time
	Window time.Duration
	// Vertices are in topological order.
	Vertices []VertexRates
}

// VertexRates are the averages of one node.
type VertexRates struct {
	Node
	// RecordsIn and RecordsOut are per second, summed over the subtasks. A source's RecordsIn is what it reads.
	RecordsIn, RecordsOut float64
	// MaxRecordsIn is the highest RecordsIn of one subtask, or 0 for a source.
	MaxRecordsIn float64
	// Busy, Idle and BackPressured are shares of the window from 0 to 1, averaged over the subtasks.
	Busy, Idle, BackPressured float64
	// MaxBusy is the Busy of the busiest subtask.
	MaxBusy float64
	// HasBusyTime is false if Busy, MaxBusy and Idle are unknown.
	HasBusyTime bool
	// Source is nil for a vertex with inputs.
	Source *SourceRates
}

// SourceRates describes the backlog of a source.
type SourceRates struct {
	// Backlog is the number of unread records at the end of the window, or nil if it is unknown.
	Backlog *int64
	// BacklogGrowth is in records per second, or nil if it is unknown. Records arrive at RecordsIn + BacklogGrowth.
	BacklogGrowth *float64
	// PartitionCount is 0 if it is unknown.
	PartitionCount int
}

// ComputeRates returns the averages between two measurements, or ErrSameSample or ErrRestarted.
func ComputeRates(earlier, later Measurement) (Rates, error) {
	if earlier.Attempt != later.Attempt || len(earlier.Vertices) != len(later.Vertices) {
		return Rates{}, ErrRestarted
	}
	var rates Rates
	for i, vertex := range later.Vertices {
		previous := earlier.Vertices[i]
		vertexRates, err := computeVertexRates(previous, vertex)
		if err != nil {
			return Rates{}, err
		}
		rates.Vertices = append(rates.Vertices, vertexRates)
		if len(vertex.Subtasks) > 0 {
			rates.Time, rates.Window = vertex.SampledAt, vertex.SampledAt.Sub(previous.SampledAt)
		}
	}
	return rates, nil
}

func computeVertexRates(earlier, later Vertex) (VertexRates, error) {
	rates := VertexRates{Node: later.Node, HasBusyTime: later.HasBusyTime}
	if !earlier.StartedAt.Equal(later.StartedAt) || len(earlier.Subtasks) != len(later.Subtasks) {
		return rates, ErrRestarted
	}
	if len(later.Subtasks) == 0 {
		return rates, nil
	}
	window := later.SampledAt.Sub(earlier.SampledAt)
	if window < minSampleDistance {
		return rates, ErrSameSample
	}
	subtaskCount := float64(len(later.Subtasks))
	for i, subtask := range later.Subtasks {
		increase := subtask.subtractCounters(earlier.Subtasks[i])
		if increase.RecordsIn < 0 || increase.RecordsOut < 0 {
			return rates, ErrRestarted
		}
		recordsIn := float64(increase.RecordsIn) / window.Seconds()
		rates.RecordsIn += recordsIn
		rates.RecordsOut += float64(increase.RecordsOut) / window.Seconds()
		rates.MaxRecordsIn = max(rates.MaxRecordsIn, recordsIn)

		idle, backPressured := computeShare(increase.Idle, window), computeShare(increase.BackPressured, window)
		rates.BackPressured += backPressured / subtaskCount
		if !later.HasBusyTime {
			continue
		}
		busy := max(1-idle-backPressured, 0)
		countsRecords := later.Source == nil || subtask.RecordsOut > 0
		if countsRecords && increase.isWaiting(window) {
			busy = 0
		}
		rates.Busy += busy / subtaskCount
		rates.Idle += (1 - busy - backPressured) / subtaskCount
		rates.MaxBusy = max(rates.MaxBusy, busy)
	}
	if earlier.Source == nil || later.Source == nil {
		return rates, nil
	}
	return rates, rates.addSourceRates(*earlier.Source, *later.Source)
}

func (r *VertexRates) addSourceRates(earlier, later Source) error {
	window := later.SampledAt.Sub(earlier.SampledAt)
	if window < minSampleDistance {
		return ErrSameSample
	}
	if later.RecordsRead < earlier.RecordsRead {
		return ErrRestarted
	}
	r.RecordsIn = float64(later.RecordsRead-earlier.RecordsRead) / window.Seconds()
	r.Source = &SourceRates{Backlog: later.Backlog, PartitionCount: later.PartitionCount}
	if earlier.Backlog != nil && later.Backlog != nil {
		r.Source.BacklogGrowth = new(float64(*later.Backlog-*earlier.Backlog) / window.Seconds())
	}
	return nil
}

func (s Subtask) subtractCounters(earlier Subtask) Subtask {
	return Subtask{
		RecordsIn: s.RecordsIn - earlier.RecordsIn, RecordsOut: s.RecordsOut - earlier.RecordsOut,
		Busy: s.Busy - earlier.Busy, Idle: s.Idle - earlier.Idle, BackPressured: s.BackPressured - earlier.BackPressured,
	}
}

// isWaiting reports whether s, an increase over window, is that of a subtask whose busy time is only an uncounted wait.
func (s Subtask) isWaiting(window time.Duration) bool {
	mayHaveWaited := s.Idle+s.BackPressured > 0 || window <= timerUpdateInterval
	return s.RecordsIn+s.RecordsOut == 0 && mayHaveWaited
}

func computeShare(part, total time.Duration) float64 {
	return min(max(part.Seconds()/total.Seconds(), 0), 1)
}
