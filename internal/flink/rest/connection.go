package rest

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"

	"drey/internal/concurrent"
)

// WaitForDisconnect holds an idle connection to the API's port, and returns nil once that has closed and no other can be
// opened. That suggests the JobManager's exit, and does not prove it. It fails if the first connection cannot be opened.
func (c *Client) WaitForDisconnect(ctx context.Context) error {
	address, err := url.Parse(c.url)
	if err != nil {
		return err
	}
	hostPort := net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), address.Scheme))
	if err := holdConnection(ctx, hostPort); err != nil {
		return err
	}
	// An exiting process may close its listener last. The backoff is for a proxy that closes idle connections.
	for delay := time.Millisecond; holdConnection(ctx, hostPort) == nil; delay = min(2*delay, time.Second) {
		_ = concurrent.Sleep(ctx, delay) // The next connection fails with the context's error.
	}
	return ctx.Err()
}

// holdConnection returns nil when the connection that it has opened is closed, or when ctx ends.
func holdConnection(ctx context.Context, hostPort string) error {
	// A dial grows its goroutine's stack, which serve would keep for each of 1,000 jobs.
	var connection net.Conn
	var dial errgroup.Group
	dial.Go(func() (err error) {
		connection, err = (&net.Dialer{Timeout: responseTimeout}).DialContext(ctx, "tcp", hostPort)
		return err
	})
	if err := dial.Wait(); err != nil {
		return err
	}
	defer connection.Close()
	defer context.AfterFunc(ctx, func() { connection.Close() })()
	_, _ = io.ReadFull(connection, make([]byte, 1)) // Flink sends nothing before a request.
	return nil
}
