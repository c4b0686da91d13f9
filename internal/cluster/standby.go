package cluster

// StandbyMode selects the processes of a job's standby cluster. The zero value is for a job without a standby.
type StandbyMode string

// The modes of a standby.
const (
	StandbyJobManager StandbyMode = "jobmanager"
	StandbyFull       StandbyMode = "full"
)
