package supervisor

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
)

// pollResult is what a cluster poll shows of a run. It is not evidence: a change only triggers an observation.
type pollResult struct {
	clusterState       cluster.State
	taskManagerMissing bool
	// jobState is empty if the session does not list the job.
	jobState flink.JobState
}

const jobStateUnreachable flink.JobState = "unreachable"

var healthyPollResult = pollResult{clusterState: cluster.StateRunning, jobState: flink.Running}

type clusterKey struct {
	clusterType cluster.Type
	id          string
}

// polledCluster has separate requests to its provider and its JobManager, so a hung JobManager blocks only one.
type polledCluster struct {
	instance                            cluster.Instance
	monitors                            []*monitor
	isPollingProvider, isPollingSession bool
	hasFullStandby, isPollingSlots      bool
	watch                               clusterWatch
}

// clusterPoller detects changes cheaply: a poll costs one request per session, plus the providers' shared listings.
// Between two polls, a clusterWatch detects the exit of a JobManager that drey has started.
type clusterPoller struct {
	*services
	mutex    sync.Mutex
	clusters map[clusterKey]*polledCluster
	// watchQuota is the number of watches that may still start in this poll.
	watchQuota int
	// slotPollCount is the number of clusters whose slots are polled.
	slotPollCount int
	// confirmationCount is the number of confirmExit calls in progress.
	confirmationCount atomic.Int32
}

func (p *clusterPoller) pollClusters(monitors []*monitor) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.watchQuota = newWatchesPerPoll
	for _, c := range p.clusters {
		c.monitors, c.hasFullStandby = c.monitors[:0], false
	}
	for _, m := range monitors {
		head := m.getStatus().Head
		if run := head.Current; run.IsLive() {
			key := clusterKey{run.Instance.Type, cmp.Or(run.Instance.ID, run.Instance.URL)}
			if p.clusters[key] == nil {
				p.clusters[key] = &polledCluster{instance: run.Instance}
			}
			p.clusters[key].monitors = append(p.clusters[key].monitors, m)
			p.clusters[key].hasFullStandby = head.Standby != nil && head.Standby.Mode == cluster.StandbyFull
		}
	}
	for key, c := range p.clusters {
		if len(c.monitors) == 0 {
			c.watch.stopWatching()
			delete(p.clusters, key)
		} else if !c.isPollingProvider && !c.watch.isConfirmingExit {
			c.isPollingProvider = true
			p.tasks.startTask(observationTimeout, func(ctx context.Context) { p.pollProvider(ctx, c) })
		}
	}
}

func (p *clusterPoller) pollProvider(ctx context.Context, c *polledCluster) {
	var status cluster.Status
	if provider, err := p.Project().Provider(c.instance.Type); err == nil {
		status, _ = provider.GetStatus(ctx, c.instance) // An error leaves State empty, and the observation reports it.
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	c.isPollingProvider = false
	c.publishStatus(status)
	p.updateWatch(c, status)
	p.updateSlotPoll(c, status)
	// An application cluster terminates with its job, which its provider reports.
	isRunningSession := c.instance.Mode == cluster.Session && status.State == cluster.StateRunning
	if isRunningSession && !c.isPollingSession {
		c.isPollingSession = true
		p.tasks.startTask(observationTimeout, func(ctx context.Context) { p.pollSession(ctx, c, p.connectTo(c, status)) })
	}
}

// connectTo returns a client of the JobManager that status names.
func (p *clusterPoller) connectTo(c *polledCluster, status cluster.Status) *rest.Client {
	instance := c.instance
	instance.URL = status.URL
	return p.Project().Connect(instance)
}

// publishStatus requires the poller's mutex.
func (c *polledCluster) publishStatus(status cluster.Status) {
	for _, m := range c.monitors {
		m.updatePollResult(func(result pollResult, _ flink.JobID) pollResult {
			return pollResult{status.State, status.TaskManagerMissing, result.jobState}
		})
	}
}

func (p *clusterPoller) pollSession(ctx context.Context, c *polledCluster, client *rest.Client) {
	jobs, err := client.ListJobs(ctx)
	states := make(map[flink.JobID]flink.JobState, len(jobs))
	for _, job := range jobs {
		states[job.ID] = job.State
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	c.isPollingSession = false
	for _, m := range c.monitors {
		m.updatePollResult(func(result pollResult, id flink.JobID) pollResult {
			if result.jobState = states[id]; err != nil {
				result.jobState = jobStateUnreachable
			}
			return result
		})
	}
}
