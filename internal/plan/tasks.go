package plan

import (
	"fmt"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink/rest"
)

// HeartbeatTolerance is how late a TaskManager's heartbeat may be, beyond one that is missed.
const HeartbeatTolerance = 3 * time.Second

// Slots compares what a job needs with what its cluster has.
type Slots struct{ Required, Free, Total int }

func (s *Slots) String() string {
	if s == nil {
		return ""
	}
	return fmt.Sprintf("slots: %d required, %d free of %d", s.Required, s.Free, s.Total)
}

// HasUnresponsiveTaskManager reports whether the cluster's TaskManager exists, but is not registered with the JobManager.
func (o RunObservation) HasUnresponsiveTaskManager(now time.Time) bool {
	started := o.Cluster.TaskManagerStartedAt
	hasNoSlots := o.SlotDemand != nil && o.SlotDemand.Total == 0
	return hasNoSlots && !started.IsZero() && now.Sub(started) > cluster.RegistrationTimeout
}

// MeasureHeartbeatAge returns the time since any of the TaskManagers sent a heartbeat, on the clock of the job's JobManager.
func MeasureHeartbeatAge(job rest.Job, taskManagers []rest.TaskManager) time.Duration {
	isStarting := slices.ContainsFunc(taskManagers, func(t rest.TaskManager) bool { return t.LastHeartbeat <= 0 })
	if len(taskManagers) == 0 || isStarting {
		return 0
	}
	latest := slices.MaxFunc(taskManagers, func(a, b rest.TaskManager) int { return int(a.LastHeartbeat - b.LastHeartbeat) })
	return job.ListedAt().Sub(latest.LastHeartbeat.Time())
}

// describeStall returns why the current run's tasks do not run, or "" if they do.
func (d decision) describeStall() string {
	observed := d.observed.Current
	job, lacksSlots := observed.Job, observed.SlotDemand != nil && observed.SlotDemand.Free == 0
	switch {
	case job == nil:
		return ""
	case observed.Cluster.TaskManagerMissing:
		return withDetail("its cluster has lost its TaskManager", observed.Cluster.Detail)
	case job.AreAllTasksRunning():
		return ""
	// A batch job runs its tasks in stages, and none between two stages.
	case d.Current.CheckpointInterval == 0 && (job.Tasks.Running > 0 || !lacksSlots):
		return ""
	}
	stall := fmt.Sprintf("%d of %d tasks run; Flink says %s", job.Tasks.Running, job.Tasks.Total, job.State)
	if observed.SlotDemand != nil {
		stall += "; " + observed.SlotDemand.String()
	}
	return stall
}
