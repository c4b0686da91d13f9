package sim

import (
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
)

// faultProfile holds the fault probabilities of one history. They vary, since low rates reach states that high rates never do.
type faultProfile struct {
	// The probabilities, at each step, of a fault and of a command while another is still running.
	faultRate, concurrencyRate float64
	faults                     []func(*simulation)
	// The probabilities that a call is lost or repeated, and that its response is delayed.
	lossRate, delayRate float64
	// pauseRate is the probability of a pause between a decision and its effect.
	pauseRate float64
	// lateDeliveryRate is the probability that a delayed request arrives.
	lateDeliveryRate float64
	// flinkFirstRate is the probability that a Flink event precedes a call, and clockFirstRate that time passes before a Flink event.
	flinkFirstRate, clockFirstRate float64
	schedulerAffinity              int
	stopFailureRate                float64
	// explicitRestoreRate is the probability of --fresh, and of --from; gcRate and renameRate that a command is gc, or rename.
	explicitRestoreRate, gcRate, renameRate float64
	// isQueueLimited: YARN has capacity for one application of each job, and for spareCapacity more.
	isQueueLimited bool
	// isSchedulerSlow: an application waits for resources although YARN has them.
	isSchedulerSlow bool
	// rescaleRate is the probability that a command is scale.
	rescaleRate float64
	// failingParallelism, unless zero, is a parallelism at which a job's tasks fail.
	failingParallelism int
	lacksFreeSlots     bool
}

var faults = []func(*simulation){
	(*simulation).killDrey, (*simulation).killDrey, (*simulation).pauseDrey, (*simulation).pauseDrey, (*simulation).skipOneHour,
	(*simulation).killCluster, (*simulation).killJobManager, (*simulation).replaceJobManager, (*simulation).killTaskManager, (*simulation).toggleClusterPartition, (*simulation).toggleYARNPartition,
	(*simulation).dropYARNRecord, (*simulation).displaceCluster, (*simulation).expireJobRecord, (*simulation).triggerCheckpoint,
	(*simulation).failJob, (*simulation).cancelExternally, (*simulation).stopExternally, (*simulation).finishJob, (*simulation).damageState,
	(*simulation).freezeNode, (*simulation).thawNode,
}

func (sim *simulation) drawFaultProfile() faultProfile {
	return faultProfile{
		faultRate: pickRandom(sim, []float64{0.005, 0.02, 0.05}), concurrencyRate: pickRandom(sim, []float64{0, 0.005, 0.02, 0.1}),
		faults:   slices.DeleteFunc(slices.Clone(faults), func(func(*simulation)) bool { return sim.drawChance(0.6) }),
		lossRate: pickRandom(sim, []float64{0, 0, 0.003, 0.015}), delayRate: pickRandom(sim, []float64{0, 0.1}),
		lateDeliveryRate: pickRandom(sim, []float64{0.005, 0.2}), pauseRate: pickRandom(sim, []float64{0, 0.04}),
		flinkFirstRate: pickRandom(sim, []float64{0.05, 0.3, 0.5}), clockFirstRate: pickRandom(sim, []float64{0.02, 0.1, 0.3}), schedulerAffinity: pickRandom(sim, []int{0, 4}),
		stopFailureRate: pickRandom(sim, []float64{0, 0.15}), explicitRestoreRate: pickRandom(sim, []float64{0, 0.05, 0.25}),
		gcRate: pickRandom(sim, []float64{0, 0.3}), isQueueLimited: sim.drawChance(0.25), isSchedulerSlow: sim.drawChance(0.3),
		renameRate: pickRandom(sim, []float64{0, 0, 0, 0, 0.3}),
	}
}

// clearFaults ends every persistent fault.
func (sim *simulation) clearFaults() {
	sim.logf("the faults stop")
	sim.faultProfile = faultProfile{lateDeliveryRate: 1, flinkFirstRate: 0.8, isQueueLimited: sim.isQueueLimited}
	sim.isYARNUnreachable = false
	for _, p := range sim.processes {
		p.pausedFor = 0
	}
	for _, h := range sim.hosts {
		// Only YARN could have told drey the address of a JobManager that took over.
		hasUnknownAddress := h.addresses[h.url] != h || h.isUnknownToYARN && h.predecessor != nil
		if h.isUnreachable, h.isFrozen = false, false; h.hasJobManager && hasUnknownAddress {
			h.terminateProcesses("is found and terminated")
		}
	}
	if !sim.addresses[remoteURL].hasJobManager {
		sim.startExternalSession(remoteURL)
	}
}

func applyToRandom[T any](sim *simulation, all []T, fit func(T) bool, fault func(T)) {
	if fitting := slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !fit(one) }); len(fitting) > 0 {
		fault(pickRandom(sim, fitting))
	}
}

func (p *process) isScheduled() bool { return p.pausedFor == 0 }

func (sim *simulation) killDrey() {
	applyToRandom(sim, sim.processes, (*process).isScheduled, func(p *process) {
		sim.logf("%s is killed", p.name)
		p.killProcess()
	})
}

func (sim *simulation) pauseDrey() {
	applyToRandom(sim, sim.processes, (*process).isScheduled, (*process).pauseProcess)
}

func (p *process) pauseProcess() {
	p.pausedFor = 1 + p.random.IntN(3)
	p.logf("%s is paused until %d more commands have ended", p.name, p.pausedFor)
}

// resumeRandomProcesses is called when a job starts, where a late step is most harmful.
func (sim *simulation) resumeRandomProcesses() {
	for _, p := range sim.processes {
		if !p.isScheduled() && sim.drawChance(0.5) {
			sim.logf("%s resumes", p.name)
			p.pausedFor = 0
		}
	}
}

// skipOneHour exceeds the gate timeout and the time for which Flink retains the results of stops.
func (sim *simulation) skipOneHour() {
	sim.logf("up to an hour passes")
	sim.advanceTime(time.Hour)
	for _, j := range sim.jobs {
		if j.stopping == nil {
			clear(j.stops)
		}
	}
}

// inUse is false for the remote session until it has a submission.
func (h *host) inUse() bool { return h.isAlive() && (h.instance.Owned || len(h.submissions) > 0) }

func (sim *simulation) killCluster() {
	applyToRandom(sim, sim.hosts, (*host).inUse, func(h *host) {
		h.terminateProcesses("is killed")
		if h.url == remoteURL && !h.isUndiscoverable() && sim.drawChance(0.7) {
			sim.startExternalSession(remoteURL)
		}
	})
}

func (sim *simulation) killJobManager() {
	applyToRandom(sim, sim.hosts, (*host).inUse, (*host).loseJobManager)
}

func (h *host) loseJobManager() {
	h.logf("%s loses its JobManager", h)
	h.isPending, h.hasJobManager = false, false
}

func (sim *simulation) killTaskManager() {
	applyToRandom(sim, sim.hosts, func(h *host) bool { return h.inUse() && h.hasJobManager }, (*host).loseTaskManager)
}

func (h *host) loseTaskManager() {
	h.logf("%s loses its TaskManager", h)
	h.hasTaskManager = false
	for _, j := range h.hostedJobs {
		if j.hasRunningTasks {
			j.failOver("RemoteTransportException: the TaskManager is lost")
		}
	}
}

func (sim *simulation) toggleClusterPartition() {
	applyToRandom(sim, sim.hosts, (*host).inUse, func(h *host) {
		h.isUnreachable = !h.isUnreachable || h.isFrozen
		sim.logf("%s is unreachable: %t", h, h.isUnreachable)
	})
}

func (sim *simulation) toggleYARNPartition() {
	sim.isYARNUnreachable = !sim.isYARNUnreachable
	sim.logf("YARN is unreachable: %t", sim.isYARNUnreachable)
}

func (sim *simulation) dropYARNRecord() {
	applyToRandom(sim, sim.hosts, func(h *host) bool { return h.instance.Type == cluster.YARN && h.isStarted && !h.isUnknownToYARN }, func(h *host) {
		h.isUnknownToYARN, h.isPending, h.isUnreachable = true, false, sim.drawChance(0.7)
		sim.logf("YARN forgets %s; it is unreachable: %t", h, h.isUnreachable)
		// If only the JobManager's node is cut from the ResourceManager, YARN kills the containers on the others.
		if h.hasJobManager && sim.drawChance(0.3) {
			h.loseTaskManager()
		}
	})
}

// displaceCluster gives the address of a running JobManager to another one.
func (sim *simulation) displaceCluster() {
	exposed := func(h *host) bool { return h.url == remoteURL || h.isUnknownToYARN && len(h.hostedJobs) > 0 }
	applyToRandom(sim, sim.hosts, func(h *host) bool { return h.inUse() && sim.addresses[h.url] == h && exposed(h) }, func(h *host) {
		sim.logf("another JobManager takes the address of %s", h)
		sim.startExternalSession(h.url)
	})
}

func (sim *simulation) expireJobRecord() {
	applyToRandom(sim, sim.jobs, func(j *job) bool { return j.isResultReported && !j.isUnlisted }, func(j *job) {
		sim.logf("Flink forgets the %s", j)
		j.isUnlisted = true
	})
}

func (j *job) isIdle() bool { return j.isProcessing() && j.stopping == nil }

func (sim *simulation) triggerCheckpoint() {
	applyToRandom(sim, sim.jobs, (*job).isIdle, (*job).beginCheckpoint)
}

func (sim *simulation) failJob() {
	applyToRandom(sim, sim.jobs, (*job).isProcessing, func(j *job) {
		if j.failOver("java.io.IOException: a hiccup"); sim.drawChance(0.5) {
			j.terminateJob(flink.Failed)
		}
	})
}

func (sim *simulation) cancelExternally() {
	applyToRandom(sim, sim.jobs, (*job).isProcessing, func(j *job) {
		sim.logf("someone cancels the %s", j)
		j.cancelJob()
	})
}

func (j *job) mayTerminateExternally() bool {
	if !j.isIdle() || j.hasRestoreMismatch || j.hasBeenFrozen {
		return false
	}
	return j.isDeletionDetectable() || !j.isUndiscoverable()
}

func (sim *simulation) stopExternally() {
	applyToRandom(sim, sim.jobs, (*job).mayTerminateExternally, func(j *job) {
		dir := pickRandom(sim, []string{"/elsewhere/" + string(j.id), j.truth.directory.DefaultSavepointDir(j.run.Number)})
		sim.logf("someone stops the %s into %s", j, dir)
		j.requestStop(dir, &stopRequest{dir: dir, isExternal: true})
		for j.isLive() {
			j.advanceStop()
		}
		j.truth.hasExternalDeletion = true
	})
}

// finishJob skips a job that may be renamed, since drey lets another program start under a new name once it has finished.
func (sim *simulation) finishJob() {
	mayFinish := func(j *job) bool { return j.mayTerminateExternally() && !j.hasOutlivedStop && !j.truth.isRenamable }
	applyToRandom(sim, sim.jobs, mayFinish, func(j *job) {
		sim.logf("the %s runs out of input", j)
		j.hasTerminatedExternally = true
		j.terminateJob(flink.Finished)
		g := j.truth
		g.newest, g.selectedSnapshots, g.committed, g.finishedJob, g.hasExternalDeletion = nil, nil, 0, j, true
	})
}

func (sim *simulation) damageState() {
	g := pickRandom(sim, sim.truths)
	if g.newest != nil && !slices.ContainsFunc(sim.jobs, func(j *job) bool { return j.truth == g && j.isLive() }) {
		sim.logf("%s loses a file", g.newest)
		sim.store.removeTree(g.newest.data)
	}
}
