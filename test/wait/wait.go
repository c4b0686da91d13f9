// Package wait is the polling loop of all tests and benchmarks.
package wait

import (
	"context"
	"fmt"
	"time"

	"drey/internal/concurrent"
)

// Until calls condition after each interval until it returns true. It fails after timeout, or with the cause of ctx.
func Until(ctx context.Context, timeout, interval time.Duration, condition func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
	defer cancel()
	if err := concurrent.WaitUntil(ctx, interval, func() (bool, error) { return condition(), nil }); err != nil {
		return context.Cause(ctx)
	}
	return nil
}
