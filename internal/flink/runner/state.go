package runner

import "slices"

// SnapshotLocation is where the runner searches for the snapshot to compare a job with. Flink deletes a checkpoint
// as soon as it has the next one, so a running job's is selected by the runner itself.
type SnapshotLocation struct {
	// Path is a snapshot, or the directory that Prefix applies to.
	Path string `json:"path"`
	// Prefix, if set, selects the newest complete snapshot among the entries of Path whose names start with it.
	Prefix string `json:"prefix,omitempty"`
}

// StateReport is the result of the runner's analysis of a job's state (StateCheck.java).
type StateReport struct {
	// HasBaseline: the request asked for a comparison with a snapshot.
	HasBaseline bool `json:"hasBaseline"`
	// Unchecked lists what could not be compared, each with the reason.
	Unchecked []string `json:"unchecked"`
	// Operators is indexed by Operator.ID.
	Operators map[string]OperatorState `json:"operators"`
}

// OperatorState is what one operator registers, and how that compares with the snapshot.
type OperatorState struct {
	// Registered names the states that the operator's code registers, at start-up or lazily.
	Registered []string `json:"registered"`
	// IsComplete: the operator cannot register a state that is not in Registered.
	IsComplete bool `json:"isComplete"`
	// Stored names the snapshot's states. It is empty for an operator whose code is not analyzed.
	Stored []string `json:"stored"`
	// Conflicts would make the restore, or the registration of a state, fail.
	Conflicts []StateConflict `json:"conflicts"`
	// Kafka is nil unless the operator is a Kafka source.
	Kafka *KafkaSubscription `json:"kafka"`
}

// Excludes reports whether the operator is known not to register a state called name.
func (s OperatorState) Excludes(name string) bool {
	return s.IsComplete && !slices.Contains(s.Registered, name)
}

// StateConflict is a stored serializer that is incompatible with the new one.
type StateConflict struct {
	// State is empty for the key.
	State  string `json:"state"`
	Detail string `json:"detail"`
}

// KafkaSubscription is the list of topics, or the pattern, that a source names.
type KafkaSubscription struct {
	Topics []string `json:"topics"`
	// Pattern is a Java regular expression.
	Pattern string `json:"pattern"`
	// DiscardsOthers: the source discards restored offsets of other topics. Otherwise it keeps reading those topics.
	DiscardsOthers bool `json:"discardsOthers"`
}
