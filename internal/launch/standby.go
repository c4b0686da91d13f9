package launch

import (
	"cmp"

	"drey/internal/cluster"
	"drey/internal/journal"
)

// configureStandby adapts the request for run's own cluster to the job's standby. The user's settings take precedence.
func (b Builder) configureStandby(run *journal.Run, request *cluster.Request) {
	setDefault := func(key, value string) { request.Config[key] = cmp.Or(request.Config[key], value) }
	standby := b.Job.Head.Standby
	isStandby := standby != nil && standby.FlinkJobID == run.FlinkJobID
	request.DefersTaskManagers = isStandby && standby.Mode == cluster.StandbyJobManager
	if request.Type != cluster.YARN || b.Project.File.Standby(b.Job.Name) != cluster.StandbyFull {
		return
	}
	// Flink notices a lost TaskManager after two failed heartbeats. Flink 1.18 takes only bare milliseconds.
	setDefault("heartbeat.interval", "250")
	if isStandby && !run.Flink.AtLeast("1.19") {
		// It has no minimum number of slots, and would release the TaskManagers of the warm-up.
		setDefault("resourcemanager.taskmanager-timeout", "31536000000")
	}
}
