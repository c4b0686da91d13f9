package sim

import (
	"slices"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/snapshot"
)

// replaceJobManager kills a highly available JobManager. YARN terminates its TaskManagers and starts another.
func (sim *simulation) replaceJobManager() {
	applyToRandom(sim, sim.hosts, (*host).mayFailOver, (*host).failOverJobManager)
}

func (h *host) mayFailOver() bool {
	return h.instance.Type == cluster.YARN && h.hasJobManager && !h.isUnknownToYARN
}

func (h *host) failOverJobManager() {
	h.terminateProcesses("loses its JobManager, and YARN will replace it")
	successor := h.newHost(cluster.Spec{})
	successor.instance, successor.identity, successor.launchRequest, successor.jobID = h.instance, h.identity, h.launchRequest, h.jobID
	if successor.instance.Mode == cluster.Session {
		successor.instance.URL = successor.url
	}
	successor.defersTaskManager = h.defersTaskManager
	successor.isStarted, successor.isPending, successor.predecessor, h.isReplaced = true, true, h, true
}

func (h *host) countJobManagers() int {
	if h == nil {
		return 0
	}
	return 1 + h.predecessor.countJobManagers()
}

// recoverJobs follows HighAvailability.java, and reports whether the run of an application has a submission marker.
func (h *host) recoverJobs() bool {
	for _, j := range h.predecessor.hostedJobs {
		current, isStopSavepointNewest := j.truth.head.Current, j.newest != nil && j.newest.kind == snapshot.StopSavepoint
		if !j.status.IsTerminal() && current.FlinkJobID == j.id && slices.Contains(recoverable, current.Phase) && !isStopSavepointNewest {
			h.recoverJob(j)
		}
	}
	if h.launchRequest == "" || h.predecessor.submissions[0].run == nil {
		return false
	}
	h.submissions = []*submission{{host: h, truth: h.predecessor.submissions[0].truth, stage: returned, run: h.predecessor.submissions[0].run}}
	return true
}

var recoverable = []journal.Phase{journal.PhaseStarting, journal.PhaseRunning}

func (h *host) recoverJob(j *job) {
	h.logf("%s recovers the %s", h, j)
	if j.stopping != nil && j.stopping.Location != "" {
		j.position-- // Flink knows nothing of a savepoint that a stop has committed.
	}
	j.submission = &submission{host: h, request: j.request, truth: j.truth, stage: returned, run: j.run}
	j.status, j.hasRunningTasks, j.pendingSnapshot, j.stopping, j.failures = flink.Running, false, nil, nil, nil
	j.stops, j.hasNoRunner = map[string]*stopRequest{}, h.launchRequest == ""
	h.hostedJobs = append(h.hostedJobs, j)
}
