package journal

import (
	"errors"
	"fmt"
	"slices"
)

// Validate returns the first invariant of docs/journal.md that s violates.
func (s State) Validate() error {
	switch {
	case s.Next != nil && s.Next.Phase != PhaseStaged:
		return fmt.Errorf("next.phase is %q, expected %q", s.Next.Phase, PhaseStaged)
	case s.Current != nil && !slices.Contains([]Phase{PhaseStarting, PhaseRunning, PhaseStopping, PhaseEnded}, s.Current.Phase):
		return fmt.Errorf("current.phase is %q, expected starting, running, stopping or ended", s.Current.Phase)
	case s.RollbackPending && (s.LastGoodRelease == nil || s.Current == nil):
		return errors.New("owesRollback is set without good or current")
	}
	for _, run := range s.ListRuns() {
		switch {
		case run.Number > s.RunCount:
			return fmt.Errorf("run number %d exceeds runs (%d)", run.Number, s.RunCount)
		case run.Phase == PhaseStopping && run.Stop == nil:
			return fmt.Errorf("run %d is in phase %q without stop", run.Number, run.Phase)
		case (run.Phase == PhaseEnded) != (run.Termination != nil):
			return fmt.Errorf("run %d is in phase %q, and end must be set exactly in phase %q", run.Number, run.Phase, PhaseEnded)
		}
	}
	return s.validateStandby()
}
