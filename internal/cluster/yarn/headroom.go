package yarn

import (
	"context"
	"math"

	"drey/internal/cluster"
)

// CountFreeContainers implements cluster.CapacityReporter. It takes the mean size of the application's containers.
func (p *Provider) CountFreeContainers(ctx context.Context, instance cluster.Instance) (count int, isKnown bool) {
	app, _ := p.resourceManager.getApplication(ctx, instance.ID) // An error leaves the figures zero, and so unknown.
	q, _ := p.findQueue(ctx, app.Queue)
	hasFigures := q.MaxPercent > 0 && app.ClusterPercent > 0 && app.ContainerCount > 0
	if !hasFigures || app.NodeLabel != "" {
		return 0, false
	}
	freePercent := 100 - q.clusterUsedPercent
	if q.IsPreemptionDisabled != nil && !*q.IsPreemptionDisabled {
		freePercent = max(freePercent, q.GuaranteedPercent-q.UsedPercent)
	}
	for limited := &q; limited != nil; limited = limited.parent {
		if limited.MaxPercent > 0 {
			freePercent = min(freePercent, limited.MaxPercent-limited.UsedPercent)
		}
	}
	if q.isOverUserLimit(app.User) {
		return 0, true
	}
	// YARN reports the percentages in single precision.
	return int(math.Floor(max(freePercent, 0)/app.ClusterPercent*float64(app.ContainerCount) + 0.01)), true
}
