// Package snapshot reads Flink's checkpoints and savepoints without a JVM. It parses and verifies them, groups them into
// lineages, and finds unreferenced files.
package snapshot

import (
	"encoding/json"
	"time"
)

// MetadataName is the file whose presence makes a directory a snapshot.
const MetadataName = "_metadata"

// Kind is the type of a snapshot, which determines whether a job may resume from it.
type Kind string

const (
	Checkpoint Kind = "checkpoint"
	// Savepoint was taken while the job kept running. It committed no output.
	Savepoint     Kind = "savepoint"
	StopSavepoint Kind = "stop-savepoint"
	// DrainedSavepoint has advanced event time to its end, and is not meant for resuming.
	DrainedSavepoint Kind = "drained-savepoint"
	// UnknownKind is what Flink before 1.16 and the State Processor API write.
	UnknownKind Kind = "unknown"
)

// Label is a string that Flink defines. If the file has none it is empty, and null in JSON.
type Label string

// The formats of a savepoint.
const (
	Canonical Label = "CANONICAL"
	Native    Label = "NATIVE"
)

func (l Label) MarshalJSON() ([]byte, error) {
	if l == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(l))
}

// Backend is the family of state backends that wrote a snapshot's keyed state.
type Backend string

const (
	// NoBackend means that there is no keyed state for a backend to load.
	NoBackend Backend = "none"
	// CanonicalBackend is the layout of a canonical savepoint, which every backend loads.
	CanonicalBackend Backend = "canonical"
	HeapBackend      Backend = "heap"
	// RocksDBBackend includes ForSt, whose handles are the same.
	RocksDBBackend Backend = "rocksdb"
	// UnknownBackend is the handle that heap and RocksDB shared before Flink 1.16.
	UnknownBackend Backend = "unknown"
)

// Metadata is the parsed content of a _metadata file.
type Metadata struct {
	// Path is the snapshot's directory, or the metadata file itself in the flat layout of Flink 1.3.
	Path string `json:"path"`
	// Time is when the metadata file was written.
	Time time.Time `json:"time"`
	// Version is the version of Flink's metadata format.
	Version int `json:"version"`
	// ID is Flink's checkpoint id.
	ID int64 `json:"id"`
	// Kind is checkpoint, savepoint, stop-savepoint, drained-savepoint or unknown.
	Kind Kind `json:"kind"`
	// Type is Flink's name for the kind, such as "Suspend Savepoint", or null if it is not recorded.
	Type Label `json:"type"`
	// Format is CANONICAL or NATIVE for a savepoint, and otherwise null.
	Format Label `json:"format"`
	// Backend is the format of the keyed state: none, canonical, heap, rocksdb or unknown.
	Backend Backend `json:"backend"`
	// Changelog is true if the changelog state backend wrote the snapshot.
	Changelog bool `json:"changelog"`
	// InFlight is true if the snapshot is an unaligned checkpoint with in-flight records.
	InFlight bool `json:"inFlight"`
	// Size is the total size of the metadata and the referenced files in bytes.
	Size int64 `json:"size"`
	// Operators lists all operators, sorted by id.
	Operators []Operator `json:"operators"`
	// FileCount is the number of referenced files.
	FileCount int `json:"files"`
	// Files lists each referenced file once, sorted by path.
	Files []File `json:"fileList"`

	metadataPath string
	// mergingDirs are the directories in which file merging keeps files open.
	mergingDirs set[string]
	// writerJobIDs are the Flink job ids that occur in the paths of the handles.
	writerJobIDs set[string]
	// databaseIDs are the ids of RocksDB instances, which a restore without rescaling inherits.
	databaseIDs set[string]
}

// File is a file that a snapshot references.
type File struct {
	// Path is the file's absolute path.
	Path string `json:"path"`
	// Size is the minimum size that the file must have, in bytes.
	Size int64 `json:"size"`
}

// Operator is one operator of the job, with or without state.
type Operator struct {
	// ID is Flink's operator id, in hexadecimal.
	ID string `json:"id"`
	// UID is the operator's uid, which Flink records from version 2.0.
	UID string `json:"uid"`
	// Name is the operator's name, which Flink records from version 2.0.
	Name string `json:"name"`
	// Parallelism is the number of subtasks.
	Parallelism int `json:"parallelism"`
	// MaxParallelism is the number of key groups.
	MaxParallelism int `json:"maxParallelism"`
	// HasState is true if Flink would reject a restore into a job that lacks this operator.
	HasState bool `json:"hasState"`
	// Finished is true if all subtasks had finished.
	Finished bool `json:"finished,omitempty"`
	// Size is the size of the operator's state in bytes.
	Size int64 `json:"size"`
	// States lists the parts of the operator's state.
	States []State `json:"states,omitempty"`
	// KeyedStates lists the names of the keyed states, if the state files were read.
	KeyedStates []string `json:"keyedStates,omitempty"`
	// Offsets lists the offsets of a Kafka source, if the state files were read.
	Offsets []KafkaOffset `json:"kafkaOffsets,omitempty"`

	// splits are the lists in which a source might keep Kafka offsets.
	splits []stateList
	// keyedHeader locates the header of one subtask's keyed state.
	keyedHeader fileRange
}

// StateKind determines how Flink stores a state and redistributes it on a restore.
type StateKind string

const (
	ListState        StateKind = "list"
	UnionState       StateKind = "union"
	BroadcastState   StateKind = "broadcast"
	KeyedState       StateKind = "keyed"
	RawKeyedState    StateKind = "raw-keyed"
	CoordinatorState StateKind = "coordinator"
	InFlightState    StateKind = "in-flight"
	// LegacyState comes from the interfaces of Flink 1.1. Flink 1.4 and later reject it.
	LegacyState StateKind = "legacy"
)

// State is a part of an operator's state.
type State struct {
	// Kind is list, union, broadcast, keyed, raw-keyed, coordinator, in-flight or legacy.
	Kind StateKind `json:"kind"`
	// Name is the name of a list, union or broadcast state.
	Name string `json:"name,omitempty"`
	// Size is the total size over all subtasks in bytes.
	Size int64 `json:"size"`
}

// KafkaOffset is the position of a source in one partition.
type KafkaOffset struct {
	// Topic is the Kafka topic.
	Topic string `json:"topic"`
	// Partition is the partition number.
	Partition int `json:"partition"`
	// Offset is the next offset to read, or a negative sentinel if the source has not started on the partition.
	Offset int64 `json:"offset"`
}

// fileRange is a byte range of a file. Inline state is a range of the metadata file.
type fileRange struct {
	path        string
	start, size int64
}

// stateList is one subtask's part of a list state. bounds holds the offsets in stream that delimit its elements.
type stateList struct {
	name   string
	stream fileRange
	bounds []int64
}

type set[T comparable] map[T]bool

func (s set[T]) add(item T) { s[item] = true }

func (s set[T]) has(item T) bool { return s[item] }
