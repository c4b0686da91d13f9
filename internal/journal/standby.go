package journal

import (
	"errors"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
)

// MaxFormerStandbys limits State.FormerStandbys.
const MaxFormerStandbys = 10

// Standby is a cluster in which Current's release waits at the gate. It becomes a run only in the record that opens its gate.
type Standby struct {
	Mode       cluster.StandbyMode `json:"mode"`
	FlinkJobID flink.JobID         `json:"flinkJobId"`
	Instance   cluster.Instance    `json:"place"`
	StagedAt   time.Time           `json:"staged"`
}

// StandbyLoss is why the latest standby of Current was withdrawn.
type StandbyLoss struct {
	Cause string `json:"cause"`
	// Count is the number of consecutive losses, and RetryAt the earliest time for another standby.
	Count   int       `json:"count"`
	RetryAt time.Time `json:"retry"`
}

// GetStandbyRun returns the staged run that s.Standby would become, or nil if there is no standby.
func (s State) GetStandbyRun() *Run {
	if s.Standby == nil {
		return nil
	}
	return &Run{
		Number: s.RunCount + 1, FlinkJobID: s.Standby.FlinkJobID, Phase: PhaseStaged, Purpose: PurposeRecovery,
		Release: s.Current.Release, Instance: s.Standby.Instance, Flink: s.Current.Flink, StagedAt: s.Standby.StagedAt,
	}
}

// GetRunAtGate returns the run whose gate the next record may open, or nil: Next, or the standby of a terminated run.
func (s State) GetRunAtGate() *Run {
	if s.Next != nil || s.Current.IsLive() {
		return s.Next
	}
	return s.GetStandbyRun()
}

// WithdrawStandby needs no confirmation of termination, since a standby's gate has never opened.
func (s *State) WithdrawStandby() {
	if s.Standby != nil {
		s.ClustersToDelete = append(slices.Clone(s.ClustersToDelete), s.Standby.Instance)
		former := append(slices.Clone(s.FormerStandbys), s.Standby.FlinkJobID)
		s.FormerStandbys = former[max(len(former)-MaxFormerStandbys, 0):]
	}
	s.Standby, s.StandbyLoss = nil, nil
}

// validateStandby ensures that a standby has the current run's release and the next run number for as long as it exists.
func (s State) validateStandby() error {
	switch {
	case s.Standby == nil:
	case s.Next != nil || s.Intent != IntentRun:
		return errors.New("standby is set with next, or with another intent than run")
	case s.Current == nil || !s.Current.StartVerified:
		return errors.New("standby is set without a current run whose start is verified")
	}
	return nil
}
