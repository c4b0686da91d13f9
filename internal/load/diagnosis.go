package load

import (
	"errors"
	"fmt"
	"time"
)

const (
	// maxSampleAge is the age above which a sample no longer describes a job.
	maxSampleAge = 2 * time.Minute
	// Flink's averages span a minute. Before that it fills the rest of the minute with zeros.
	averagingWindow = time.Minute + timerUpdateInterval
)

// MinUptime is the uptime that a diagnosis needs, so that an uncounted wait cannot make an idle subtask appear saturated.
const MinUptime = 2 * timerUpdateInterval

// ErrJustStarted means that a measurement covers too short a time for a diagnosis.
var ErrJustStarted = errors.New("Flink's metrics cover only the first seconds since the tasks started")

// StaleSampleError means that Flink's cached metrics are too old for a diagnosis.
type StaleSampleError struct{ Age time.Duration }

func (e *StaleSampleError) Error() string {
	return fmt.Sprintf("Flink's cached metrics were %s old", FormatDuration(e.Age))
}

// Evidence is the input of Diagnose.
type Evidence struct {
	Current Measurement
	// Earlier is the baseline of trends. It is ignored if it is zero, too recent or of another attempt.
	Earlier Measurement
	// RevertedVertexIDs are the vertices whose latest scale-up did not raise the throughput.
	RevertedVertexIDs []string
}

// Diagnosis tells how far behind its input a job is, and why.
type Diagnosis struct {
	Lag Lag
	// Bottleneck and Vertices are zero for a measurement of only the sources.
	Bottleneck Bottleneck
	Vertices   []VertexLoad
}

// VertexLoad describes one chain of operators, averaged over the last minute.
type VertexLoad struct {
	// ID is Flink's id of the vertex.
	ID string `json:"id"`
	// Name lists the operators of the chain.
	Name string `json:"name"`
	// Inputs has the ids of the vertices that send it records.
	Inputs []string `json:"inputs"`
	// Parallelism is the number of subtasks.
	Parallelism int `json:"parallelism"`
	// RecordsPerSecond is the rate at which the vertex receives records, or at which a source reads them.
	RecordsPerSecond float64 `json:"recordsPerSecond"`
	// Busy is the share of time, from 0 to 1, in which a subtask works on average. It is null for a legacy source.
	Busy *float64 `json:"busy"`
	// MaxBusy is that share for the busiest subtask.
	MaxBusy *float64 `json:"maxBusy"`
	// BackPressured is the share of time in which a subtask waits for a later vertex, on average.
	BackPressured float64 `json:"backPressured"`
	// Backlog is the number of records that a source has yet to read, or null if it reports none.
	Backlog *int64 `json:"backlog"`
}

// averagedVertex is a vertex that has not finished, with its averages over the last minute or since it started.
type averagedVertex struct {
	Vertex
	Averages
	// earlier is nil without a baseline.
	earlier *Vertex
}

// averagedJob is the form of Evidence that the analyses read.
type averagedJob struct {
	Evidence
	vertices []averagedVertex
	// sampledAt is the time of the oldest sample.
	sampledAt time.Time
}

// Diagnose returns ErrJustStarted or a *StaleSampleError if the measurement does not describe the present.
func Diagnose(evidence Evidence) (Diagnosis, error) {
	job, err := averageJob(evidence)
	if err != nil {
		return Diagnosis{}, err
	}
	diagnosis := Diagnosis{Lag: job.computeLag()}
	if evidence.Current.HasOnlySources {
		return diagnosis, nil
	}
	diagnosis.Lag.WatermarkSeconds = job.computeWatermarkLag()
	diagnosis.Bottleneck = job.findBottleneck()
	for _, vertex := range job.vertices {
		diagnosis.Vertices = append(diagnosis.Vertices, vertex.describeLoad())
	}
	return diagnosis, nil
}

// GetSampleTime returns the time of the oldest sample among the vertices that have not finished.
func (m Measurement) GetSampleTime() time.Time {
	var oldest time.Time
	for _, vertex := range m.Vertices {
		if sampledAt := vertex.LastMinute.SampledAt; len(vertex.Subtasks) > 0 && (oldest.IsZero() || sampledAt.Before(oldest)) {
			oldest = sampledAt
		}
	}
	return oldest
}

func averageJob(evidence Evidence) (averagedJob, error) {
	current, earlier := evidence.Current, evidence.Earlier
	job := averagedJob{Evidence: evidence, sampledAt: current.GetSampleTime()}
	if job.sampledAt.IsZero() {
		job.sampledAt = current.Time // Every vertex has finished.
	}
	if age := current.Time.Sub(job.sampledAt); age > maxSampleAge {
		return job, &StaleSampleError{age}
	}
	isComparable := earlier.Attempt == current.Attempt && len(earlier.Vertices) == len(current.Vertices)
	for i, vertex := range current.Vertices {
		if len(vertex.Subtasks) == 0 {
			continue
		}
		averages, err := vertex.getAverages()
		if err != nil {
			return job, err
		}
		averaged := averagedVertex{Vertex: vertex, Averages: averages}
		if isComparable && averages.SampledAt.Sub(earlier.Vertices[i].LastMinute.SampledAt) >= timerUpdateInterval {
			averaged.earlier = &earlier.Vertices[i]
		}
		job.vertices = append(job.vertices, averaged)
	}
	return job, nil
}

// getAverages derives the averages from the counters until Flink's own are right.
func (v Vertex) getAverages() (Averages, error) {
	if v.LastMinute.SampledAt.Sub(v.StartedAt) >= averagingWindow {
		return v.LastMinute, nil
	}
	if v.SampledAt.Sub(v.StartedAt) < MinUptime {
		return Averages{}, ErrJustStarted
	}
	atStart := Vertex{StartedAt: v.StartedAt, SampledAt: v.StartedAt, Subtasks: make([]Subtask, len(v.Subtasks)), Source: &Source{SampledAt: v.StartedAt}}
	rates, err := computeVertexRates(atStart, v)
	return Averages{
		SampledAt: v.LastMinute.SampledAt, RecordsIn: rates.RecordsIn, RecordsOut: rates.RecordsOut, MaxRecordsIn: rates.MaxRecordsIn,
		Busy: rates.Busy, MaxBusy: rates.MaxBusy, BackPressured: rates.BackPressured,
	}, err
}

func (v averagedVertex) describeLoad() VertexLoad {
	described := VertexLoad{ID: v.ID, Name: v.Name, Inputs: []string{}, Parallelism: v.Parallelism, RecordsPerSecond: v.RecordsIn, BackPressured: v.BackPressured}
	for _, input := range v.Inputs {
		described.Inputs = append(described.Inputs, input.VertexID)
	}
	if v.HasBusyTime {
		described.Busy, described.MaxBusy = new(v.Busy), new(v.MaxBusy)
	}
	if v.Source != nil {
		described.Backlog = v.Source.Backlog
	}
	return described
}

// listConsumers returns the vertices that have an input from the vertex with the given id.
func (j averagedJob) listConsumers(id string) []averagedVertex {
	var consumers []averagedVertex
	for _, vertex := range j.vertices {
		if vertex.hasInputFrom(id) {
			consumers = append(consumers, vertex)
		}
	}
	return consumers
}
