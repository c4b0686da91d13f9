package runner

import "drey/internal/flink"

// PlanNode is one node of the Table planner's physical plan. Its texts hold no variable's value: such a text is
// redacted, and followed by a NUL and the digest of the original.
type PlanNode struct {
	// Kind is the planner's class without its prefix, such as GroupAggregate.
	Kind string `json:"kind"`
	// Inputs are the indexes of earlier nodes.
	Inputs  []int        `json:"inputs"`
	Columns []PlanColumn `json:"columns"`
	// Properties are the fields of the planner's class.
	Properties map[string]any `json:"properties"`
	TimeZone   string         `json:"timeZone"`
	// Updating is set on a source or a window that retracts rows, which Kind does not imply.
	Updating bool `json:"updating"`
	// PushedFilter is the digest of the predicates that a source evaluates itself.
	PushedFilter string `json:"pushedFilter"`
	// InputStream is the uid of the DataStream that a source converts.
	InputStream  string         `json:"inputStream"`
	Accumulators []Accumulator  `json:"accumulators"`
	Operators    []PlanOperator `json:"operators"`
}

// PreviousPlan is the plan of LaunchRequest.Previous, or why it could not be built.
type PreviousPlan struct {
	JobID   flink.JobID `json:"jobId"`
	Plan    []PlanNode  `json:"plan"`
	Failure string      `json:"failure"`
}

// PlanColumn is an output column of a PlanNode.
type PlanColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Accumulator is a part of an aggregate's state row. There is one for each aggregate call, then one for a COUNT(*)
// that the planner adds, then one for each DISTINCT argument.
type Accumulator struct {
	// Types has an item for each of its fields in the row.
	Types []string `json:"types"`
	// StatePrefix begins the names of its list and map states.
	StatePrefix string `json:"statePrefix"`
	// DistinctCalls are the indexes of the calls that share a DISTINCT argument.
	DistinctCalls []int `json:"distinctCalls"`
}

// PlanOperator is one of the operators that a PlanNode becomes.
type PlanOperator struct {
	ID string `json:"id"`
	// Role distinguishes a node's operators, such as a sink's Writer and Committer. It is empty for the main one.
	Role string `json:"role"`
}

// StateEdit makes an operator restore something else than the state that a snapshot holds under its id.
type StateEdit struct {
	Operator string `json:"operator"`
	// From is the id of the stored operator whose state it takes. If it is empty, the operator starts empty.
	From      string     `json:"from,omitempty"`
	Migration *Migration `json:"migration,omitempty"`
}

// Migration converts an aggregate's state to another list of accumulators.
type Migration struct {
	// Fields holds, for each field of the new state row, its index in the old one, or -1 if it starts empty.
	Fields []int `json:"fields"`
	// StatePrefixes maps the old StatePrefix of each accumulator that is kept to its new one.
	StatePrefixes map[string]string `json:"statePrefixes"`
}
