package supervisor

import (
	"context"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
)

const (
	// exitTimeout covers a NodeManager's heartbeat and its delay before SIGKILL. After it, the regular polls take over.
	exitTimeout = 2 * time.Second
	// maxConfirmationCount limits the requests when many clusters end at once, as in drey down.
	maxConfirmationCount = 8
	// newWatchesPerPoll spreads the connections of a starting supervisor, whose first observations need the most memory.
	newWatchesPerPoll = 30
	// rewatchPollCount is the number of poll intervals before a watch that has ended is repeated at the same address.
	rewatchPollCount = 3
)

// clusterWatch is an idle connection to a JobManager, whose closing shows an exit sooner than the next poll. Like a poll, it
// is not evidence. The poller's mutex guards it.
type clusterWatch struct {
	url    string
	cancel context.CancelFunc
	// isConfirmingExit suspends the polls, whose intermediate states would only start observations that are superseded.
	isConfirmingExit bool
}

func (w *clusterWatch) stopWatching() {
	if w.cancel != nil {
		w.cancel()
	}
}

// updateWatch watches the JobManager that status names, unless it is watched already. The caller must hold p.mutex.
func (p *clusterPoller) updateWatch(c *polledCluster, status cluster.Status) {
	isWatchable := c.instance.Owned && status.URL != "" && len(c.monitors) > 0
	if !isWatchable || status.URL == c.watch.url || p.watchQuota == 0 {
		return
	}
	p.watchQuota--
	c.watch.stopWatching()
	ctx, cancel := context.WithCancel(p.tasks.lifetime)
	c.watch.url, c.watch.cancel = status.URL, cancel
	client := p.connectTo(c, status)
	p.tasks.startGoroutine(func() {
		for ctx.Err() == nil {
			if client.WaitForDisconnect(ctx) == nil {
				p.confirmExit(ctx, c)
			}
			_ = concurrent.Sleep(ctx, rewatchPollCount*p.PollInterval) // The loop's condition handles the error.
		}
	})
}

// confirmExit publishes the cluster's status as soon as it shows an exit.
func (p *clusterPoller) confirmExit(ctx context.Context, c *polledCluster) {
	defer p.confirmationCount.Add(-1)
	if p.confirmationCount.Add(1) > maxConfirmationCount {
		return
	}
	provider, err := p.Project().Provider(c.instance.Type)
	if err != nil {
		return
	}
	p.mutex.Lock()
	c.watch.isConfirmingExit = true
	p.mutex.Unlock()

	ctx, cancel := context.WithTimeout(ctx, exitTimeout)
	defer cancel()
	status, err := provider.WaitForExit(ctx, c.instance)

	p.mutex.Lock()
	defer p.mutex.Unlock()
	if c.watch.isConfirmingExit = false; err == nil {
		c.publishStatus(status)
	}
}
