package supervisor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"drey/internal/concurrent"
)

// taskGroup owns the supervisor's goroutines. All I/O runs in a task, so a request that hangs blocks no other job.
type taskGroup struct {
	// lifetime is cancelled by stopTasks.
	lifetime context.Context
	cancel   context.CancelFunc
	// mutex orders startTask before stopTasks.
	mutex   sync.Mutex
	running sync.WaitGroup
}

func (g *taskGroup) isStopped() bool { return g.lifetime.Err() != nil }

// startTask does nothing after stopTasks.
func (g *taskGroup) startTask(timeout time.Duration, task func(context.Context)) {
	g.startGoroutine(func() {
		ctx, cancel := context.WithTimeoutCause(g.lifetime, timeout, fmt.Errorf("timed out after %s", timeout))
		defer cancel()
		task(ctx)
	})
}

// startGoroutine does nothing after stopTasks. work must return once lifetime has ended.
func (g *taskGroup) startGoroutine(work func()) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if !g.isStopped() {
		g.running.Go(work)
	}
}

// repeatTask runs task now and then after each interval. It must be called before stopTasks.
func (g *taskGroup) repeatTask(interval time.Duration, task func(context.Context)) {
	g.running.Go(func() {
		for task(g.lifetime); concurrent.Sleep(g.lifetime, interval) == nil; {
			task(g.lifetime)
		}
	})
}

// stopTasks cancels all tasks and waits for them.
func (g *taskGroup) stopTasks() {
	g.mutex.Lock()
	g.cancel()
	g.mutex.Unlock()
	g.running.Wait()
}
