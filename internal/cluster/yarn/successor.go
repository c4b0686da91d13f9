package yarn

import (
	"context"
	"fmt"

	"drey/internal/cluster"
)

// A session is replaced while it still runs jobs, so it must stay in use whenever its successor would have to wait.

// hasCapacityForSuccessor reports whether the queue could hold a second copy of the session id, so that its jobs get
// TaskManagers when they move. It returns true if the scheduler's figures do not tell.
func (p *Provider) hasCapacityForSuccessor(ctx context.Context, id string, request cluster.Request) bool {
	app, _ := p.resourceManager.getApplication(ctx, id)
	queue, _ := p.findQueue(ctx, app.Queue)
	if queue.Name == "" || app.NodeLabel != "" || queue.canDouble(app.ClusterPercent) {
		return true
	}
	p.reportSessionKept(request.Name, id, fmt.Sprintf("queue %s has no capacity for another %d MB", app.Queue, app.AllocatedMB))
	return false
}

// shouldKeepPredecessor reports whether the claim's session, which has the given status, is to be abandoned.
func (p *Provider) shouldKeepPredecessor(ctx context.Context, claim sessionClaim, status cluster.Status) bool {
	if status.InsufficientResources && claim.Predecessor != "" {
		// A session that has had a JobManager may have jobs, which the next one recovers.
		masters, err := p.resourceManager.listMasterContainers(ctx, claim.Application)
		return err == nil && len(masters) == 0 && p.hasLivePredecessor(ctx, claim)
	}
	isLive := status.State == cluster.StateRunning || status.State == cluster.StatePending
	return !isLive && p.hasLivePredecessor(ctx, claim)
}

// hasLivePredecessor returns false if the ResourceManager is unreachable, which the caller's next request reports.
func (p *Provider) hasLivePredecessor(ctx context.Context, claim sessionClaim) bool {
	if claim.Predecessor == "" {
		return false
	}
	app, err := p.resourceManager.getApplication(ctx, claim.Predecessor)
	return err == nil && !app.isTerminated()
}

func (p *Provider) reportSessionKept(name, id, reason string) {
	p.reportProgress(fmt.Sprintf("session %s stays on %s, because %s. To replace it, free resources in the queue, "+
		"or stop all of its jobs and run drey up", name, id, reason))
}
