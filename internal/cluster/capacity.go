package cluster

import "context"

// CapacityReporter is a Provider whose clusters share limited resources.
type CapacityReporter interface {
	// CountFreeContainers estimates how many more processes like those of a live instance would get resources now.
	CountFreeContainers(ctx context.Context, instance Instance) (count int, isKnown bool)
}

// CountFreeContainers is CapacityReporter.CountFreeContainers for any provider.
func CountFreeContainers(ctx context.Context, provider Provider, instance Instance) (count int, isKnown bool) {
	if reporter, isReporter := provider.(CapacityReporter); isReporter {
		return reporter.CountFreeContainers(ctx, instance)
	}
	return 0, false
}
