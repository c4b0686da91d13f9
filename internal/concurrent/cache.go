package concurrent

import "sync"

// Cache holds the results of a pure function, and never evicts one. The zero value is empty, and safe for concurrent use.
type Cache[K comparable, V any] struct{ results sync.Map }

// GetOrCompute calls compute once for each key, and returns that call's result from then on.
func (c *Cache[K, V]) GetOrCompute(key K, compute func() (V, error)) (V, error) {
	getResult, found := c.results.Load(key)
	if !found {
		getResult, _ = c.results.LoadOrStore(key, sync.OnceValues(compute))
	}
	return getResult.(func() (V, error))()
}
