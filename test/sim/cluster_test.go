package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/cluster/remote"
	"drey/internal/flink"
	"drey/internal/flink/runner"
)

const remoteURL = "http://remote"

// host is one JobManager's lifetime in a Flink cluster.
type host struct {
	*simulation
	instance cluster.Instance
	// identity is the same for the sessions of one request. launchRequest and jobID are set for an application cluster.
	identity, launchRequest string
	jobID                   flink.JobID
	url, jobManagerID       string
	submittedAt             time.Time

	// isStarted: no Start will give it another JobManager.
	isStarted, isPending, hasJobManager, hasTaskManager bool
	// isUnreachable applies to its REST API.
	isUnknownToYARN, isUnreachable, isFrozen bool
	// predecessor is the JobManager that this one takes over from, which is then replaced.
	predecessor *host
	isReplaced  bool
	// defersTaskManager: it is a standby that starts none until it has a job.
	defersTaskManager bool

	jars        []object
	claims      map[flink.JobID]string
	submissions []*submission
	hostedJobs  []*job
}

func (sim *simulation) newHost(spec cluster.Spec) *host {
	id := fmt.Sprint(spec.Name, "-", len(sim.hosts))
	h := &host{
		simulation: sim, instance: cluster.Instance{Cluster: spec.Name, Type: spec.Type, Mode: spec.Mode, Owned: spec.IsOwned(), ID: id},
		url: "http://" + id, jobManagerID: fmt.Sprintf("flink-web-%036x", len(sim.hosts)), claims: map[flink.JobID]string{},
	}
	sim.hosts = append(sim.hosts, h)
	return h
}

// startExternalSession starts a session that drey does not own at url.
func (sim *simulation) startExternalSession(url string) {
	h := sim.newHost(sim.clusters["remote"])
	h.url = url
	h.startJobManager()
}

func (sim *simulation) findHost(matches func(*host) bool) *host {
	if at := slices.IndexFunc(sim.hosts, matches); at >= 0 {
		return sim.hosts[at]
	}
	return nil
}

func (sim *simulation) findHostByInstance(instance cluster.Instance) *host {
	return sim.findHost(func(h *host) bool { return h.instance.ID == instance.ID && !h.isReplaced })
}

func (h *host) String() string { return "cluster " + h.instance.ID }

func (h *host) isAlive() bool { return h.isPending || h.hasJobManager || h.hasTaskManager }

func (h *host) isTerminating() bool { return h.hasTaskManager && !h.hasJobManager }

func (h *host) isUndiscoverable() bool {
	return h.isUnknownToYARN || !h.isPending && h.addresses[h.url] != h
}

func (h *host) startJobManager() {
	h.logf("%s is up", h)
	h.isStarted, h.isPending, h.hasJobManager, h.hasTaskManager = true, false, true, !h.isYARNApplication() && !h.defersTaskManager
	h.addresses[h.url] = h
	if passed := h.predecessor != nil && h.recoverJobs(); h.launchRequest != "" && !passed {
		h.submitRunner(h.launchRequest)
	}
}

func (h *host) terminateProcesses(reason string) {
	if h.isAlive() {
		h.logf("%s %s", h, reason)
	}
	h.isPending, h.hasJobManager, h.hasTaskManager = false, false, false
}

func (h *host) isYARNApplication() bool {
	return h.instance.Type == cluster.YARN && h.instance.Mode == cluster.Application
}

func (h *host) awaitsScheduler() bool {
	return h.isSchedulerSlow && time.Since(h.submittedAt) < 5*checkpointInterval
}

func (h *host) getQueue() string {
	if h.instance.Type == cluster.YARN {
		return "root.default"
	}
	return ""
}

func (h *host) hasCapacity() bool {
	if !h.isQueueLimited || !h.isYARNApplication() {
		return true
	}
	applicationCount := 0
	for _, other := range h.hosts {
		hasContainers := other.hasJobManager || other.hasTaskManager
		if other.isYARNApplication() && !other.isUnknownToYARN && hasContainers {
			applicationCount++
		}
	}
	return applicationCount < len(h.truths)+h.spareCapacity
}

// appendEvents adds what may happen next in the cluster without time passing.
func (h *host) appendEvents(events []func()) []func() {
	if h.isPending && h.hasCapacity() && !h.awaitsScheduler() {
		return append(events, h.startJobManager)
	}
	if !h.hasJobManager || h.isFrozen {
		return events
	}
	needsTaskManager := !h.defersTaskManager || len(h.hostedJobs) > 0
	canAllocate := h.instance.Type != cluster.Local && !h.isUnknownToYARN
	if !h.hasTaskManager && needsTaskManager && canAllocate {
		events = append(events, func() { h.hasTaskManager = true })
	}
	for _, s := range h.submissions {
		if event := s.getNextEvent(); event != nil {
			events = append(events, event)
		}
	}
	for _, j := range h.hostedJobs {
		if event := j.getNextEvent(); event != nil {
			events = append(events, event)
		}
	}
	hasMainReturned := h.launchRequest != "" && h.submissions[0].stage == returned
	if hasMainReturned && (len(h.hostedJobs) == 0 || h.hostedJobs[0].isResultReported) {
		events = append(events, func() { h.terminateProcesses("ends with its main()") })
	}
	return events
}

func (h *host) advanceClock() {
	if !h.hasJobManager {
		if h.hasTaskManager && h.drawChance(0.2) {
			h.terminateProcesses("loses its last TaskManager")
		}
		return
	}
	for _, j := range h.hostedJobs {
		if !h.isFrozen {
			j.advanceClock()
		}
	}
}

// provider is YARN, or this machine, as a process reaches it.
type provider struct {
	// Provider is nil: a history needs only the methods below.
	cluster.Provider
	*process
	kind cluster.Type
}

func (p *process) getProvider(kind cluster.Type) (cluster.Provider, error) {
	if kind == cluster.Remote {
		return remote.Provider{}, nil
	}
	return provider{process: p, kind: kind}, nil
}

func callProvider[T any](ctx context.Context, p provider, c call, effect func() T) (T, error) {
	return sendQuery(ctx, p.process, c, func() (answer T, err error) {
		if p.kind == cluster.YARN && p.isYARNUnreachable {
			return answer, errNoResponse
		}
		return effect(), nil
	})
}

func (p provider) Reserve(ctx context.Context, request cluster.Request) (cluster.Instance, error) {
	return callProvider(ctx, p, call{verb: "reserve", target: request.Name, isWrite: true}, func() cluster.Instance {
		if request.Mode == cluster.Application {
			return p.newHost(request.Spec).instance
		}
		identity := fmt.Sprint(request.Name, request.Config)
		h := p.findHost(func(h *host) bool {
			isUsable := h.hasJobManager || h.isPending
			return h.identity == identity && isUsable && !h.isUnknownToYARN
		})
		if h == nil {
			h = p.newHost(request.Spec)
			h.identity, h.instance.URL = identity, h.url
		}
		if !h.hasJobManager {
			h.startJobManager()
		}
		h.hasTaskManager = true
		return h.instance
	})
}

func (p provider) Start(ctx context.Context, instance cluster.Instance, request cluster.Request) error {
	_, err := callProvider(ctx, p, call{verb: "start", target: instance.ID, isWrite: true}, func() any {
		switch h := p.findHostByInstance(instance); {
		case !h.isStarted:
			h.isStarted, h.isPending, h.launchRequest, h.jobID = true, true, request.Config[runner.RequestKey], request.JobID
			h.submittedAt, h.defersTaskManager = time.Now(), request.DefersTaskManagers
			if p.kind == cluster.Local {
				h.startJobManager()
			}
		case h.hasJobManager && !request.DefersTaskManagers:
			h.hasTaskManager = true
		}
		return nil
	})
	return err
}

func (p provider) GetStatus(ctx context.Context, instance cluster.Instance) (cluster.Status, error) {
	return callProvider(ctx, p, call{verb: "get-status", target: instance.ID}, func() cluster.Status {
		switch h := p.findHostByInstance(instance); {
		case p.kind == cluster.YARN && (h.isUnknownToYARN || !h.isStarted):
			return cluster.Status{State: cluster.StateLost}
		case h.isPending:
			return cluster.Status{
				State: cluster.StatePending, Queue: h.getQueue(), JobManagerPending: true, JobManagerCount: h.countJobManagers(),
				InsufficientResources: !h.hasCapacity() || h.awaitsScheduler(), IsQueueFull: !h.hasCapacity(),
			}
		case h.hasJobManager:
			return cluster.Status{State: cluster.StateRunning, URL: h.url, Queue: h.getQueue(), TaskManagerMissing: !h.hasTaskManager && p.kind == cluster.Local}
		case h.hasTaskManager:
			return cluster.Status{State: cluster.StateTerminating}
		}
		return cluster.Status{State: cluster.StateTerminated}
	})
}

func (p provider) Terminate(ctx context.Context, instance cluster.Instance) error {
	_, err := callProvider(ctx, p, call{verb: "end", target: instance.ID, isWrite: true}, func() any {
		// YARN cannot kill an unknown application, and accepts a submission that arrives after the kill.
		if h := p.findHostByInstance(instance); p.kind == cluster.Local || h.isStarted && !h.isUnknownToYARN {
			p.checkClusterTermination(h)
			h.isStarted = true
			h.terminateProcesses("is terminated")
		}
		return nil
	})
	return err
}

func (provider) CleanUp(context.Context) error { return nil }

func (p provider) ListInstances(ctx context.Context, spec cluster.Spec) ([]cluster.DiscoveredInstance, error) {
	return callProvider(ctx, p, call{verb: "find", target: spec.Name}, func() (all []cluster.DiscoveredInstance) {
		for _, h := range p.hosts {
			if h.instance.Type == p.kind && h.isAlive() && !h.isUnknownToYARN {
				found := cluster.DiscoveredInstance{Instance: h.instance, Name: h.instance.ID, JobID: h.jobID, InProject: true}
				if h.hasJobManager {
					found.URL = h.url
				}
				all = append(all, found)
			}
		}
		return all
	})
}
