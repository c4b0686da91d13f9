package rest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"drey/internal/flink"
	"drey/internal/load"
)

// ErrNoMetrics means that a task is not running, or that Flink has yet to collect its metrics. A request starts that.
var ErrNoMetrics = errors.New("Flink has not collected the metrics of every task yet")

// maxConcurrentMetricRequests keeps a job with many vertices from occupying every thread of a JobManager's API.
const maxConcurrentMetricRequests = 8

type measureOptions struct {
	// includesAll is false to omit the vertices with inputs, the watermarks of splits and the CPU load.
	includesAll bool
	concurrency int
}

type jobDetails struct {
	State      flink.JobState
	Now        Millis
	Timestamps struct{ Running Millis }
	Vertices   []vertexSummary
	Plan       struct{ Nodes []planNode }
}

type vertexSummary struct {
	ID, Name, Status            string
	Parallelism, MaxParallelism int
	SlotSharingGroupID          string
	Metrics                     ioMetrics
}

type planNode struct {
	ID     string
	Inputs []struct {
		ID           string
		Partitioning load.Partitioning `json:"ship_strategy"`
	}
}

// MeasureLoad returns the sample of a job's metrics that Flink has cached, which may be old, or ErrNoMetrics. It makes Flink
// collect the next one, unless the last is younger than metrics.fetcher.update-interval. It takes three round trips.
func (c *Client) MeasureLoad(ctx context.Context, id flink.JobID) (load.Measurement, error) {
	return c.measureVertices(ctx, id, measureOptions{includesAll: true, concurrency: maxConcurrentMetricRequests})
}

// MeasureLoadSerially is MeasureLoad over a single connection, which is slower and takes less CPU time and memory.
func (c *Client) MeasureLoadSerially(ctx context.Context, id flink.JobID) (load.Measurement, error) {
	return c.measureVertices(ctx, id, measureOptions{includesAll: true, concurrency: 1})
}

// MeasureSources is MeasureLoad for only the vertices that have no inputs.
func (c *Client) MeasureSources(ctx context.Context, id flink.JobID) (load.Measurement, error) {
	return c.measureVertices(ctx, id, measureOptions{concurrency: maxConcurrentMetricRequests})
}

// RefreshMetrics only makes Flink collect the next sample, which takes it a moment.
func (c *Client) RefreshMetrics(ctx context.Context, id flink.JobID) error {
	_, err := c.getJobSampleTime(ctx, id, 0)
	return err
}

func (c *Client) measureVertices(ctx context.Context, id flink.JobID, options measureOptions) (load.Measurement, error) {
	var job jobDetails
	if err := c.getJSON(ctx, formatJobPath(id, ""), &job); err != nil {
		return load.Measurement{}, err
	}
	if job.State != flink.Running || len(job.Vertices) == 0 {
		return load.Measurement{}, ErrNoMetrics
	}
	measurement := load.Measurement{
		Time: job.Now.Time(), Attempt: load.Attempt{FlinkJobID: string(id), RunningSinceMillis: int64(job.Timestamps.Running)}, HasOnlySources: !options.includesAll,
	}
	hasTaskClock := false
	for _, summary := range job.Vertices {
		if node := job.buildNode(summary); options.includesAll || len(node.Inputs) == 0 {
			measurement.Vertices = append(measurement.Vertices, load.Vertex{Node: node})
			hasTaskClock = hasTaskClock || summary.Status == string(flink.Running) && summary.Metrics.hasClock()
		}
	}

	var group errgroup.Group
	group.SetLimit(options.concurrency)
	var jobSampledAt time.Time
	if !hasTaskClock {
		group.Go(func() (err error) {
			jobSampledAt, err = c.getJobSampleTime(ctx, id, job.Timestamps.Running)
			return err
		})
	}
	for i := range measurement.Vertices {
		group.Go(func() error { return c.measureVertex(ctx, id, &measurement.Vertices[i], options) })
	}
	if options.includesAll {
		group.Go(func() error { measurement.CPUCores = c.measureCPUCores(ctx); return nil })
	}
	if err := group.Wait(); err != nil {
		return load.Measurement{}, err
	}
	return measurement, fillSampleTimes(measurement.Vertices, jobSampledAt)
}

func (j jobDetails) buildNode(summary vertexSummary) load.Node {
	node := load.Node{
		ID: summary.ID, Name: summary.Name, Parallelism: summary.Parallelism, MaxParallelism: summary.MaxParallelism,
		SlotSharingGroup: summary.SlotSharingGroupID,
	}
	if index := slices.IndexFunc(j.Plan.Nodes, func(planned planNode) bool { return planned.ID == summary.ID }); index >= 0 {
		for _, input := range j.Plan.Nodes[index].Inputs {
			node.Inputs = append(node.Inputs, load.Input{VertexID: input.ID, Partitioning: input.Partitioning})
		}
	}
	return node
}

// fillSampleTimes gives each vertex that has no clock the sample time of another, or else jobSampledAt.
func fillSampleTimes(vertices []load.Vertex, jobSampledAt time.Time) error {
	sampledAt := jobSampledAt
	for _, vertex := range vertices {
		sampledAt = cmp.Or(vertex.SampledAt, sampledAt)
	}
	if sampledAt.IsZero() {
		return ErrNoMetrics
	}
	for i := range vertices {
		vertex := &vertices[i]
		vertex.SampledAt = cmp.Or(vertex.SampledAt, sampledAt)
		if vertex.LastMinute.SampledAt = cmp.Or(vertex.LastMinute.SampledAt, vertex.SampledAt); vertex.Source != nil {
			vertex.Source.SampledAt = vertex.LastMinute.SampledAt
		}
	}
	return nil
}

// getJobSampleTime returns when Flink last collected the JobManager's own metrics, or zero.
func (c *Client) getJobSampleTime(ctx context.Context, id flink.JobID, runningSince Millis) (time.Time, error) {
	var reply []struct{ Value metricValue }
	if err := c.getJSON(ctx, formatJobPath(id, "/metrics?get=runningTime"), &reply); err != nil || len(reply) == 0 {
		return time.Time{}, err
	}
	return (runningSince + Millis(reply[0].Value)).Time(), nil
}

// measureCPUCores returns load.Measurement.CPUCores. A diagnosis does without it, so a failed request gives 0.
func (c *Client) measureCPUCores(ctx context.Context) float64 {
	if c.cpuCoreCount.Load() == 0 {
		var reply struct {
			TaskManagers []struct{ Hardware struct{ CPUCores int64 } }
		}
		_ = c.getJSON(ctx, "/taskmanagers", &reply)
		for _, taskManager := range reply.TaskManagers {
			c.cpuCoreCount.Store(max(c.cpuCoreCount.Load(), taskManager.Hardware.CPUCores))
		}
	}
	const name = "Status.JVM.CPU.Load"
	metrics, _ := c.getAggregates(ctx, "/taskmanagers/metrics", []string{name})
	// A JVM reports a load that it has not measured as 0 or less.
	if !(metrics[name].Min > 0) {
		return 0
	}
	return float64(metrics[name].Sum) * float64(c.cpuCoreCount.Load())
}
