package cluster

import "context"

// Garbage is a file or a directory that no cluster needs.
type Garbage struct {
	Path string
	Size int64
}

// Collector is a Provider that stores files which outlive its clusters.
type Collector interface {
	// FindGarbage changes nothing. liveIDs holds the Instance.ID of each run whose termination is not confirmed.
	FindGarbage(ctx context.Context, liveIDs map[string]bool) ([]Garbage, error)
	// DeleteGarbage keeps what a cluster has begun to use since FindGarbage.
	DeleteGarbage(ctx context.Context, garbage []Garbage) error
}

// AsCollector returns the Collector that provider is or wraps, or nil.
func AsCollector(provider Provider) Collector {
	if wrapper, isWrapper := provider.(interface{ Unwrap() Provider }); isWrapper {
		provider = wrapper.Unwrap()
	}
	collector, _ := provider.(Collector)
	return collector
}
