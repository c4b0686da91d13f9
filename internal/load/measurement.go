// Package load models a job's metrics, and derives its rates, its lag and its bottleneck from them. It does no I/O.
package load

import (
	"slices"
	"time"
)

// Measurement is a sample of the metrics of a job whose tasks all run. Its times are by the JobManager's clock.
type Measurement struct {
	// Time is when the JobManager responded. It caches metrics, so they may be much older: see Vertex.SampledAt.
	Time    time.Time
	Attempt Attempt
	// Vertices are in topological order.
	Vertices []Vertex
	// HasOnlySources is true if Vertices omits those with inputs.
	HasOnlySources bool
	// CPUCores is how many cores all TaskManagers of the cluster have used recently, or 0 if it is unknown.
	CPUCores float64
}

// Attempt identifies a period in which no task restarts. Every failover and rescale starts another, and resets counters.
type Attempt struct {
	FlinkJobID string
	// RunningSinceMillis is when the job last became RUNNING, in milliseconds since the Unix epoch.
	RunningSinceMillis int64
}

// Node is a vertex of the job graph: a chain of operators.
type Node struct {
	ID, Name string
	// Inputs is empty for a source.
	Inputs                      []Input
	Parallelism, MaxParallelism int
	// SlotSharingGroup is an id, or empty if Flink does not report it.
	SlotSharingGroup string
}

func (n Node) hasInputFrom(id string) bool {
	return slices.ContainsFunc(n.Inputs, func(input Input) bool { return input.VertexID == id })
}

func (n Node) isKeyed() bool {
	return slices.ContainsFunc(n.Inputs, func(input Input) bool { return input.Partitioning == Hash })
}

// Input is an edge from the vertex with the id VertexID.
type Input struct {
	VertexID     string
	Partitioning Partitioning
}

// Partitioning is Flink's name for how an edge distributes records over subtasks.
type Partitioning string

// The most common values of Partitioning.
const (
	Forward   Partitioning = "FORWARD"
	Hash      Partitioning = "HASH"
	Rebalance Partitioning = "REBALANCE"
	Broadcast Partitioning = "BROADCAST"
	Global    Partitioning = "GLOBAL"
)

// Vertex holds the metrics of one node.
type Vertex struct {
	Node
	// StartedAt is when the subtasks began to run, on average, and SampledAt when Flink read their counters.
	StartedAt, SampledAt time.Time
	// Subtasks omits those that have finished.
	Subtasks []Subtask
	// HasBusyTime is false for a legacy SourceFunction, which measures only its back pressure.
	HasBusyTime bool
	// LastMinute holds Flink's own averages, which are wrong until the subtasks have run for a minute.
	LastMinute Averages
	// Watermark is the lowest input watermark of the subtasks, or zero if one of them has none.
	Watermark time.Time
	// Source is nil for a vertex with inputs.
	Source *Source
}

// Averages have the meaning of the same fields of VertexRates.
type Averages struct {
	// SampledAt is when Flink read the averages, the watermarks and the source's metrics.
	SampledAt                           time.Time
	RecordsIn, RecordsOut, MaxRecordsIn float64
	Busy, MaxBusy, BackPressured        float64
}

// Subtask holds counters that are cumulative since the subtask started.
type Subtask struct {
	// RecordsIn and RecordsOut count only what crosses an edge, so RecordsIn is 0 for a source.
	RecordsIn, RecordsOut     int64
	Busy, Idle, BackPressured time.Duration
}

// Source holds the metrics of a vertex's source operators, summed over its subtasks.
type Source struct {
	// SampledAt is when Flink read these metrics.
	SampledAt time.Time
	// RecordsRead is cumulative.
	RecordsRead int64
	// Backlog is the number of unread records, or nil if the connector does not report it.
	Backlog *int64
	// PartitionCount is 0 if the connector does not report its partitions.
	PartitionCount int
	// Watermark and NewestWatermark are the lowest and the highest output watermark of a subtask. Zero is none.
	Watermark, NewestWatermark time.Time
	// EventLag is the highest age by event time of a subtask's latest record, or nil if records have no timestamps.
	EventLag *time.Duration
	// IdleTime is the longest time for which a subtask has had nothing to read.
	IdleTime time.Duration
	// Splits is empty before Flink 2.1, for a source with very many, and in a measurement of only the sources.
	Splits []Split
}

// Split is a partition, a shard or a file.
type Split struct {
	// ID is the connector's, and for Kafka TOPIC-PARTITION.
	ID string
	// Watermark is zero if the split has none.
	Watermark time.Time
}
