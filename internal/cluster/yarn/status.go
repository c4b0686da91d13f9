package yarn

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/hadoop"
)

const (
	applicationCacheTTL = 100 * time.Millisecond
	// A confirmed termination is permanent. terminatedStatusTTL only bounds the memory.
	terminatedStatusTTL = 10 * time.Second
	minPollInterval     = 15 * time.Millisecond
	// killedOutcome describes a JobManager that got SIGKILL, and so has logged no cause.
	killedOutcome = "exited with code 137"
	// schedulingTimeout exceeds the time that YARN needs to schedule an application master when a node has capacity.
	schedulingTimeout = 5 * time.Second
)

// applicationCache holds the project's live applications, so that concurrent GetStatus calls share one request.
type applicationCache struct {
	sync.Mutex
	fetchedAt time.Time
	apps      map[string]application
	err       error
}

func (p *Provider) listCachedApplications(ctx context.Context) (map[string]application, error) {
	l := &p.applicationCache
	l.Lock()
	defer l.Unlock()
	if time.Since(l.fetchedAt) < applicationCacheTTL {
		return l.apps, l.err
	}
	apps, err := p.resourceManager.listLiveApplications(ctx, projectTag+p.getProjectMarker())
	if err != nil && ctx.Err() != nil {
		return nil, err // The cancellation of one caller must not be cached for the others.
	}
	l.fetchedAt, l.apps, l.err = time.Now(), map[string]application{}, err
	for _, app := range apps {
		l.apps[app.ID] = app
	}
	return l.apps, l.err
}

// GetStatus implements cluster.Provider.
func (p *Provider) GetStatus(ctx context.Context, instance cluster.Instance) (cluster.Status, error) {
	if status, isKnown := p.terminatedStatuses.Load(instance.ID); isKnown {
		return status.(cluster.Status), nil
	}
	if instance.Owned {
		apps, err := p.listCachedApplications(ctx)
		if err != nil {
			return cluster.Status{}, err
		}
		if app, listed := apps[instance.ID]; listed && !app.isTerminated() {
			return p.getLiveStatus(ctx, app)
		}
	}
	return p.getUncachedStatus(ctx, instance.ID)
}

// WaitForExit implements cluster.Provider. It waits through StateTerminating, which no request can shorten.
func (p *Provider) WaitForExit(ctx context.Context, instance cluster.Instance) (cluster.Status, error) {
	// While YARN stores an application's failure, that is RUNNING without an address, and so pending.
	status, err := p.waitForStatus(ctx, instance.ID, func(status cluster.Status) bool { return isFinal(status) || status.JobManagerPending })
	if status.State != cluster.StateTerminated {
		// The caller's next GetStatus must not return an older state.
		p.applicationCache.Lock()
		defer p.applicationCache.Unlock()
		p.applicationCache.fetchedAt = time.Time{}
	}
	return status, err
}

func isFinal(status cluster.Status) bool {
	return status.State == cluster.StateTerminated || status.State == cluster.StateLost
}

// waitForStatus polls at a tenth of the time that it has waited, between minPollInterval and pollInterval.
func (p *Provider) waitForStatus(ctx context.Context, id string, isExpected func(cluster.Status) bool) (cluster.Status, error) {
	for start := time.Now(); ; {
		status, err := p.getUncachedStatus(ctx, id)
		if err != nil || isExpected(status) {
			return status, err
		}
		if err := concurrent.Sleep(ctx, min(max(time.Since(start)/10, minPollInterval), pollInterval)); err != nil {
			return cluster.Status{}, err
		}
	}
}

func (p *Provider) getUncachedStatus(ctx context.Context, id string) (cluster.Status, error) {
	switch app, err := p.resourceManager.getApplication(ctx, id); {
	case hadoop.IsNotFound(err):
		return cluster.Status{State: cluster.StateLost, Detail: "the ResourceManager does not know " + id}, nil
	case err != nil:
		return cluster.Status{}, err
	case app.isTerminated():
		status, err := p.getTerminatedStatus(ctx, app)
		if status.State != cluster.StateTerminated {
			return status, err
		}
		if app.State == "FAILED" && !strings.Contains(status.Detail, killedOutcome) {
			status.Detail = strings.TrimPrefix(p.findFatalError(ctx, id)+"\n"+status.Detail, "\n")
		}
		p.terminatedStatuses.Store(id, status)
		time.AfterFunc(terminatedStatusTTL, func() { p.terminatedStatuses.Delete(id) })
		return status, nil
	default:
		return p.getLiveStatus(ctx, app)
	}
}

// getLiveStatus measures the wait for resources from the start of the current attempt, not of the application.
func (p *Provider) getLiveStatus(ctx context.Context, app application) (cluster.Status, error) {
	if status := deriveLiveStatus(app); !status.InsufficientResources {
		status.IsTaskManagerBlocked = status.State == cluster.StateRunning && p.isTaskManagerBlocked(ctx, app)
		return status, nil
	}
	attempts, err := p.resourceManager.listAttempts(ctx, app.ID)
	if len(attempts) > 1 {
		app.ElapsedMillis -= attempts[0].StartedMillis - app.StartedMillis
	}
	status := deriveLiveStatus(app)
	status.IsQueueFull = status.InsufficientResources && p.isQueueFull(ctx, app)
	return status, err
}

func deriveLiveStatus(app application) cluster.Status {
	if url := app.getRESTURL(); url != "" {
		status := cluster.Status{State: cluster.StateRunning, URL: url, Queue: app.Queue, JobManagerCount: app.getAttemptNumber()}
		for _, partition := range app.Usage.Partitions {
			if partition.Pending.MB > 0 {
				status.AwaitsTaskManagers = true
				status.Detail = fmt.Sprintf("waiting for %d MB for TaskManagers in the queue %s", partition.Pending.MB, app.Queue)
			}
		}
		return status
	}
	status := cluster.Status{State: cluster.StatePending, Queue: app.Queue, JobManagerPending: app.State != "RUNNING", JobManagerCount: app.getAttemptNumber()}
	switch diagnostics := app.Diagnostics; {
	case app.State == "RUNNING":
		status.Detail = fmt.Sprintf("YARN shows the JobManager's address only to %s and to users who may view the queue %s", app.User, app.Queue)
	case strings.Contains(diagnostics, recoveredAttemptDiagnostics):
		status.Detail = "the ResourceManager has restarted, and waits for the JobManager to register again"
		status.AwaitsReregistration = true
	case strings.Contains(diagnostics, "AM container is launched") || strings.Contains(diagnostics, "assigned a container for AM"):
		status.Detail = "the JobManager is starting"
		if status.JobManagerCount > 1 {
			status.Detail = fmt.Sprintf("JobManager %d of %s is starting, and becomes the leader when the previous one's lease expires", status.JobManagerCount, app.ID)
		}
	case strings.Contains(diagnostics, "AM resource limit exceeded") || strings.Contains(diagnostics, "maximum AM resource"):
		status.Detail = fmt.Sprintf("waiting for resources in the queue %s: it has reached its limit for application masters", app.Queue)
		status.InsufficientResources = true
	case strings.Contains(diagnostics, "cluster resource is empty"):
		status.Detail = "waiting for YARN to have a node"
	case status.JobManagerCount > 0:
		status.Detail = "waiting for the JobManager to register with YARN"
	case app.State == "ACCEPTED" && app.ElapsedMillis > schedulingTimeout.Milliseconds():
		status.Detail = "waiting for resources for the JobManager in the queue " + app.Queue
		status.InsufficientResources = true
	default:
		status.Detail = "waiting for YARN to schedule the JobManager in the queue " + app.Queue
	}
	return status
}
