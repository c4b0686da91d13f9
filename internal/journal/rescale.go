package journal

import "time"

// Rescale is why a run was staged with another parallelism.
type Rescale struct {
	// Run is the number of the run that was staged for it.
	Run int `json:"run"`
	// Time is when that run was staged.
	Time time.Time `json:"time,omitzero"`
	// Reason is one sentence, and is empty if a user requested the rescale.
	Reason string `json:"reason,omitempty"`
	// Autoscaling holds the figures of an automatic rescale.
	Autoscaling *Autoscaling `json:"autoscaling,omitempty"`
}
