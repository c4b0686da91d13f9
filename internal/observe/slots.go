package observe

import (
	"context"

	"drey/internal/cluster"
	"drey/internal/project"
)

// CountObtainableSlots estimates how many slots a running job can have, including the slotCount that it has. It returns 0
// if that is unknown or a request fails.
func CountObtainableSlots(ctx context.Context, p *project.Project, status Status, slotCount int) int {
	instance, client := status.Subject.Instance, ConnectToJob(p, status)
	overview, err := client.GetOverview(ctx)
	if err != nil {
		return 0
	}
	if instance.Type != cluster.YARN {
		if isElastic, err := client.StartsTaskManagers(ctx); isElastic || err != nil || instance.Mode == cluster.Application {
			return 0
		}
		return slotCount + overview.FreeSlots
	}
	provider, err := p.Provider(instance.Type)
	if err != nil {
		return 0
	}
	containerCount, isKnown := cluster.CountFreeContainers(ctx, provider, instance)
	if !isKnown {
		return 0
	}
	if instance.Mode == cluster.Application {
		containerCount = max(containerCount-1, 0) // The next run's JobManager starts beside the old one.
	}
	return slotCount + overview.FreeSlots + containerCount*overview.Slots/max(overview.TaskManagers, 1)
}
