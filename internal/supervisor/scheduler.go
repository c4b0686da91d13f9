package supervisor

import "time"

// These limits keep the cost of a poll independent of the number of jobs.
const (
	routineObservationsPerPoll = 30
	firstObservationsPerPoll   = 250
)

// scheduler starts observations: those that are requested at once, and the others round-robin. It belongs to one goroutine.
type scheduler struct{ nextIndex int }

func (s *scheduler) startDue(monitors []*monitor, now time.Time) {
	firstQuota, routineQuota, offset := firstObservationsPerPoll, routineObservationsPerPoll, s.nextIndex
	for i := range monitors {
		index := (offset + i) % len(monitors)
		m := monitors[index]
		m.mutex.Lock()
		switch {
		case m.isObserving:
		case m.observationStartedAt.IsZero():
			if firstQuota--; firstQuota >= 0 {
				m.startObservation()
			}
		case !m.requestedAt.IsZero() && !now.Before(m.requestedAt):
			m.startObservation()
		case routineQuota > 0 && now.After(m.getRoutineDueTime()):
			m.startObservation()
			routineQuota, s.nextIndex = routineQuota-1, index+1
		}
		m.mutex.Unlock()
	}
}

// getRoutineDueTime limits routine observations to every second poll. The caller must hold m.mutex.
func (m *monitor) getRoutineDueTime() time.Time {
	return m.observationStartedAt.Add(m.PollInterval * 3 / 2)
}
