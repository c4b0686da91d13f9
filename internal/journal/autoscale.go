package journal

import "time"

// Autoscaling holds the figures of an automatic rescale, and all that the autoscaler keeps of earlier ones.
type Autoscaling struct {
	// Action is up, down, revert or bounds.
	Action ScalingAction `json:"action"`
	// InputRate is the number of records that arrive at all sources in a second.
	InputRate float64 `json:"inputRate"`
	// Backlog is the number of unread records, if a source reports it.
	Backlog *int64 `json:"backlog,omitempty"`
	// SlotsBefore is the number of slots that the job had.
	SlotsBefore int `json:"slotsBefore"`
	// SlotsAfter is the number of slots that it gets.
	SlotsAfter int `json:"slotsAfter"`
	// Vertices are those whose parallelism changes.
	Vertices []VertexChange `json:"vertices"`

	// ReversalCount counts the consecutive scale-downs that a scale-up soon reversed.
	ReversalCount int `json:"reversals,omitempty"`
	// RevertCount counts the consecutive scale-ups that were reverted.
	RevertCount int `json:"reverts,omitempty"`
	// FailureCount counts the consecutive rescales that failed just before this one.
	FailureCount int `json:"failures,omitempty"`
	// Ceilings are the limits that reverted scale-ups have found.
	Ceilings []Ceiling `json:"ceilings,omitempty"`
}

// ScalingAction is the kind of an automatic rescale.
type ScalingAction string

// The kinds of automatic rescale.
const (
	ScaleUp   ScalingAction = "up"
	ScaleDown ScalingAction = "down"
	// ScaleRevert takes back a scale-up that did not raise throughput.
	ScaleRevert ScalingAction = "revert"
	// ScaleToBounds moves a parallelism into the job file's min and max.
	ScaleToBounds ScalingAction = "bounds"
)

// VertexChange describes a vertex whose parallelism a rescale changes.
type VertexChange struct {
	// VertexID is the vertex's id in Flink.
	VertexID string `json:"id"`
	// Before is its old parallelism.
	Before int `json:"before"`
	// After is its new parallelism.
	After int `json:"after"`
	// Capacity is the number of records that the vertex could process in a second at its old parallelism, or 0 if unknown.
	Capacity float64 `json:"capacity"`
	// Demand is the number of records in a second that the job's input rate requires of it.
	Demand float64 `json:"demand"`
}

// Ceiling records that more than Parallelism subtasks did not raise a vertex's throughput.
type Ceiling struct {
	// VertexID is the vertex's id in Flink.
	VertexID string `json:"id"`
	// Parallelism is the highest that the autoscaler gives it.
	Parallelism int `json:"parallelism"`
	// Throughput is the number of records in a second that is expected at that parallelism.
	Throughput float64 `json:"throughput"`
	// IsPartial is true if the scale-up raised the throughput a little, and only a part of it was reverted.
	IsPartial bool `json:"partial,omitempty"`
	// Time is when the scale-up was reverted.
	Time time.Time `json:"time"`
}
