package rest

import (
	"context"
	"sync/atomic"
)

// coalescedRequest lets concurrent callers share one request, but only one that was sent after their call: an older
// response could omit a job that they know has been submitted.
type coalescedRequest[T any] struct {
	semaphore    chan struct{}
	requestCount *atomic.Int64
	value        T
	err          error
}

func newCoalescedRequest[T any]() coalescedRequest[T] {
	return coalescedRequest[T]{semaphore: make(chan struct{}, 1), requestCount: new(atomic.Int64)}
}

func (r *coalescedRequest[T]) getResult(ctx context.Context, fetch func(context.Context) (T, error)) (T, error) {
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	before := r.requestCount.Load()
	select {
	case r.semaphore <- struct{}{}:
	case <-ctx.Done():
		return zero, ctx.Err()
	}
	// The request is not canceled with its caller's context, since other callers wait for it.
	var value T
	completed := make(chan error, 1)
	go func() {
		defer func() { <-r.semaphore }()
		if r.requestCount.CompareAndSwap(before, before+1) {
			r.value, r.err = fetch(context.WithoutCancel(ctx))
		}
		value = r.value
		completed <- r.err
	}()
	select {
	case err := <-completed:
		return value, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}
