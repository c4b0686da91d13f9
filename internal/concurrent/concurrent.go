// Package concurrent waits and works in parallel.
package concurrent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
)

// Sleep waits for duration, or returns the context's error.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// WaitUntil calls isDone at once and then after each interval, until it returns true or an error, or ctx ends.
func WaitUntil(ctx context.Context, interval time.Duration, isDone func() (bool, error)) error {
	for {
		if done, err := isDone(); done || err != nil {
			return err
		}
		if err := Sleep(ctx, interval); err != nil {
			return err
		}
	}
}

// Map calls work for each item, at most limit at a time, and returns the results in the items' order. It starts no
// more calls after the first error, which it returns, or after ctx ends.
func Map[T, R any](ctx context.Context, limit int, items []T, work func(T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	group, groupContext := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() (err error) {
			if err = context.Cause(groupContext); err == nil {
				results[i], err = work(item)
			}
			return err
		})
	}
	return results, group.Wait()
}

// ForEach is Map for work that has no result. It also fails if ctx ends during the last calls.
func ForEach[T any](ctx context.Context, limit int, items []T, work func(T) error) error {
	_, err := Map(ctx, limit, items, func(item T) (struct{}, error) { return struct{}{}, work(item) })
	return cmp.Or(err, ctx.Err())
}

// MapAll is Map for independent items: it calls work for every item, and joins the errors.
func MapAll[T, R any](limit int, items []T, work func(T) (R, error)) ([]R, error) {
	results, failures := make([]R, len(items)), make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			results[i], failures[i] = work(item)
			return nil
		})
	}
	return results, errors.Join(append(failures, group.Wait())...)
}
