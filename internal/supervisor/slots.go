package supervisor

import (
	"context"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink/rest"
)

// A job with a full standby fails over when it loses a TaskManager, which only its JobManager's slot count shows.
const (
	slotPollsPerInterval = 4
	// maxSlotPollsPerInterval is for all jobs together.
	maxSlotPollsPerInterval = 100
)

// updateSlotPoll starts to poll the slots of a cluster that has a full standby. The caller must hold p.mutex.
func (p *clusterPoller) updateSlotPoll(c *polledCluster, status cluster.Status) {
	if !c.hasFullStandby || c.isPollingSlots || status.URL == "" {
		return
	}
	c.isPollingSlots = true
	p.slotPollCount++
	client := p.connectTo(c, status)
	p.tasks.startGoroutine(func() { p.pollSlots(p.tasks.lifetime, c, client) })
}

// pollSlots starts an observation whenever the slot count falls. It returns at an error, or when the standby is gone.
func (p *clusterPoller) pollSlots(ctx context.Context, c *polledCluster, client *rest.Client) {
	for slotCount := 0; ; {
		overview, err := client.GetOverview(ctx)
		p.mutex.Lock()
		if err != nil || !c.hasFullStandby {
			c.isPollingSlots = false
			p.slotPollCount--
			p.mutex.Unlock()
			return
		}
		if overview.Slots < slotCount {
			c.monitors[0].observeNow() // An application cluster has one job.
		}
		slotCount = overview.Slots
		delay := max(p.PollInterval/slotPollsPerInterval, p.PollInterval*time.Duration(p.slotPollCount)/maxSlotPollsPerInterval)
		p.mutex.Unlock()
		_ = concurrent.Sleep(ctx, delay) // The next request reports the context's error.
	}
}
