package rest

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"drey/internal/flink"
)

// TaskManager is a TaskManager that is registered with the cluster.
type TaskManager struct {
	ID string `json:"id"`
	// LastHeartbeat is a timestamp, despite its JSON key.
	LastHeartbeat Millis `json:"timeSinceLastHeartbeat"`
}

// ListTaskManagers returns the registered TaskManagers. The result must not be modified.
func (c *Client) ListTaskManagers(ctx context.Context) ([]TaskManager, error) {
	return c.taskManagerListRequest.getResult(ctx, func(ctx context.Context) ([]TaskManager, error) {
		var reply struct{ TaskManagers []TaskManager }
		err := c.getJSON(ctx, "/taskmanagers", &reply)
		return reply.TaskManagers, err
	})
}

// GetHeartbeatInterval returns the time between two heartbeats of a TaskManager.
func (c *Client) GetHeartbeatInterval(ctx context.Context) (time.Duration, error) {
	const flinkDefault = "10 s"
	settings, err := c.getSettings(ctx)
	if err != nil {
		return 0, err
	}
	return flink.ParseDuration(cmp.Or(settings["heartbeat.interval"], flinkDefault))
}

// CountRequiredSlots returns the sum of the highest parallelism in each of a job's slot sharing groups.
func (c *Client) CountRequiredSlots(ctx context.Context, id flink.JobID) (int, error) {
	var reply struct {
		Vertices []struct {
			Group       string `json:"slotSharingGroupId"`
			Parallelism int    `json:"parallelism"`
		}
	}
	err := c.getJSON(ctx, formatJobPath(id, ""), &reply)
	slotCount, byGroup := 0, map[string]int{}
	for _, vertex := range reply.Vertices {
		increase := max(vertex.Parallelism-byGroup[vertex.Group], 0)
		byGroup[vertex.Group] += increase
		slotCount += increase
	}
	return slotCount, err
}

// GetMetaspaceUsage returns the highest share of its metaspace that a process of the cluster uses. A request makes
// Flink collect its metrics for the next one, so the first returns 0.
func (c *Client) GetMetaspaceUsage(ctx context.Context) (float64, error) {
	const used, limit = "Status.JVM.Memory.Metaspace.Used", "Status.JVM.Memory.Metaspace.Max"
	query, usage := "?get="+url.QueryEscape(used+","+limit), 0.0
	for _, path := range []string{"/jobmanager/metrics" + query, "/taskmanagers/metrics" + query + "&agg=max"} {
		var metrics []struct {
			ID    string
			Value float64 `json:"value,string"`
			Max   float64
		}
		if err := c.getJSON(ctx, path, &metrics); err != nil {
			return 0, err
		}
		bytes := map[string]float64{}
		for _, metric := range metrics {
			bytes[metric.ID] = max(metric.Value, metric.Max)
		}
		if bytes[limit] > 0 {
			usage = max(usage, bytes[used]/bytes[limit])
		}
	}
	return usage, nil
}
