package sim

import (
	"slices"

	"drey/internal/cluster"
	"drey/internal/flink"
)

// freezeNode suspends the current run's cluster until YARN has lost it. A partition from everything else has the same effect.
func (sim *simulation) freezeNode() {
	applyToRandom(sim, sim.jobs, (*job).mayFreeze, func(j *job) {
		sim.logf("%s is frozen, and YARN loses it", j.host)
		j.isFrozen, j.isUnknownToYARN, j.isUnreachable = true, true, true
		for _, hosted := range j.hostedJobs {
			hosted.hasBeenFrozen = hosted.hasBeenFrozen || !hosted.status.IsTerminal()
		}
	})
}

// mayFreeze excludes a session with a job that it has recovered, which has no fence.
func (j *job) mayFreeze() bool {
	isSubmitting := slices.ContainsFunc(j.submissions, func(s *submission) bool { return s.stage != returned })
	isFenceable := j.instance.Type == cluster.YARN && !slices.ContainsFunc(j.hostedJobs, func(hosted *job) bool { return hosted.hasNoRunner && hosted.isLive() })
	return isFenceable && j.isProcessing() && !isSubmitting
}

func (sim *simulation) thawNode() {
	applyToRandom(sim, sim.hosts, func(h *host) bool { return h.isFrozen }, func(h *host) {
		h.isFrozen, h.isUnreachable = false, sim.drawChance(0.5)
		sim.logf("%s resumes; it is unreachable: %t", h, h.isUnreachable)
	})
}

// isSuperseded reports whether the journal has ended the job's run while the job was frozen, or since.
func (j *job) isSuperseded() bool {
	return j.hasBeenFrozen && !j.truth.recordedRuns[j.run.Number].IsLive()
}

// awaitsFence reports whether the fence's next poll will cancel the job.
func (j *job) awaitsFence() bool {
	return j.status == flink.Running && j.hasJobManager && j.isSuperseded()
}

// applyFence follows Fence.java, and reports whether it has cancelled the job.
func (j *job) applyFence() bool {
	if j.hasNoRunner || j.truth.recordedRuns[j.run.Number].IsLive() {
		return false
	}
	j.logf("the %s is fenced", j)
	j.terminateJob(flink.Canceled)
	return true
}
