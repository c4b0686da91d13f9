package flink

// JobState is a job's state in Flink.
type JobState string

// The states that drey distinguishes. All others are transient.
const (
	Initializing JobState = "INITIALIZING"
	Running      JobState = "RUNNING"
	Finished     JobState = "FINISHED"
	Canceled     JobState = "CANCELED"
	Failed       JobState = "FAILED"
)

// IsTerminal reports whether the job will never run again. SUSPENDED is not terminal: another JobManager may take over.
func (s JobState) IsTerminal() bool { return s == Finished || s == Canceled || s == Failed }
