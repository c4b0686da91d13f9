package rest

import (
	"context"
	"math"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"

	"drey/internal/flink"
	"drey/internal/load"
)

// Metrics that every task has.
const (
	busyRateMetric          = "busyTimeMsPerSecond"
	backPressuredRateMetric = "backPressuredTimeMsPerSecond"
	recordsInRateMetric     = "numRecordsInPerSecond"
	recordsOutRateMetric    = "numRecordsOutPerSecond"
	busyTimeMetric          = "accumulateBusyTimeMs"
	idleTimeMetric          = "accumulateIdleTimeMs"
	backPressuredTimeMetric = "accumulateBackPressuredTimeMs"
)

// inputWatermarkMetric exists for a task with inputs.
const inputWatermarkMetric = "currentInputWatermark"

// ioMetrics are the counters of a subtask, or their sums for a vertex. Times are in milliseconds.
type ioMetrics struct {
	RecordsIn  int64 `json:"read-records"`
	RecordsOut int64 `json:"write-records"`
	// IsComplete is false until Flink has collected the metrics of the current attempt.
	IsComplete    bool        `json:"read-records-complete"`
	Busy          metricValue `json:"accumulated-busy-time"`
	Idle          metricValue `json:"accumulated-idle-time"`
	BackPressured metricValue `json:"accumulated-backpressured-time"`
}

// hasClock reports whether the three times add up to the task's uptime. Flink derives Busy from the other two. It is NaN
// for a legacy source, and 0 once Flink 1.18, which counts long waits twice, has counted more than the uptime.
func (m ioMetrics) hasClock() bool { return m.Busy > 0 }

func (m ioMetrics) getUptime() time.Duration { return convertMillis(m.Busy + m.Idle + m.BackPressured) }

type subtaskDetails struct {
	Status string
	// DeployedAt is when the subtask's deployment began.
	DeployedAt     Millis                                   `json:"start-time"`
	StatusDuration struct{ Deploying, Initializing Millis } `json:"status-duration"`
	Metrics        ioMetrics
}

func (s subtaskDetails) getStartTime() Millis {
	return s.DeployedAt + max(s.StatusDuration.Deploying, 0) + max(s.StatusDuration.Initializing, 0)
}

// measureVertex sets the metrics of vertex. It leaves a sample time zero if the vertex has no clock.
func (c *Client) measureVertex(ctx context.Context, id flink.JobID, vertex *load.Vertex, options measureOptions) error {
	path := formatJobPath(id, "/vertices/"+url.PathEscape(vertex.ID))
	metricsPath, isSource := path+"/subtasks/metrics", len(vertex.Inputs) == 0
	var details struct{ Subtasks []subtaskDetails }
	var availableNames []string
	var group errgroup.Group
	group.SetLimit(options.concurrency)
	if isSource {
		group.Go(func() (err error) { availableNames, err = c.listMetricNames(ctx, metricsPath); return err })
	}
	group.Go(func() error { return c.getJSON(ctx, path, &details) })
	if err := group.Wait(); err != nil {
		return err
	}
	if err := addSubtasks(vertex, details.Subtasks); err != nil || len(vertex.Subtasks) == 0 {
		return err
	}

	names := []string{
		busyTimeMetric, idleTimeMetric, backPressuredTimeMetric, busyRateMetric, backPressuredRateMetric, recordsInRateMetric, recordsOutRateMetric,
	}
	switch {
	case !isSource:
		names = append(names, inputWatermarkMetric)
	case len(availableNames) == 0:
		return ErrNoMetrics
	default:
		names = append(names, selectSourceMetrics(availableNames, options.includesAll)...)
	}
	metrics, err := c.getAggregates(ctx, metricsPath, names)
	if err != nil {
		return err
	}
	vertex.Watermark = convertWatermark(metrics[inputWatermarkMetric].Min)
	vertex.LastMinute = load.Averages{
		RecordsIn: float64(metrics[recordsInRateMetric].Sum), MaxRecordsIn: float64(metrics[recordsInRateMetric].Max),
		RecordsOut: float64(metrics[recordsOutRateMetric].Sum), BackPressured: convertShare(metrics[backPressuredRateMetric].Avg),
		Busy: convertShare(metrics[busyRateMetric].Avg), MaxBusy: convertShare(metrics[busyRateMetric].Max),
	}
	// Flink may have refreshed its metrics since the request for the subtasks. It retains those of a finished subtask.
	if metrics[busyTimeMetric].Min > 0 && len(vertex.Subtasks) == vertex.Parallelism {
		vertex.LastMinute.SampledAt = vertex.StartedAt.Add(convertMillis(metrics[busyTimeMetric].Avg + metrics[idleTimeMetric].Avg + metrics[backPressuredTimeMetric].Avg))
	}
	if isSource {
		addSource(vertex, metrics, availableNames)
	}
	return nil
}

func addSubtasks(vertex *load.Vertex, subtasks []subtaskDetails) error {
	var startTimeSum, sampleTimeSum, clockCount Millis
	for _, subtask := range subtasks {
		metrics := subtask.Metrics
		if subtask.Status == string(flink.Finished) {
			continue
		}
		if subtask.Status != string(flink.Running) || !metrics.IsComplete {
			return ErrNoMetrics
		}
		vertex.Subtasks = append(vertex.Subtasks, load.Subtask{
			RecordsIn: metrics.RecordsIn, RecordsOut: metrics.RecordsOut,
			Busy: convertMillis(metrics.Busy), Idle: convertMillis(metrics.Idle), BackPressured: convertMillis(metrics.BackPressured),
		})
		// The busy time is also NaN in a sample from before the task started.
		if vertex.HasBusyTime = !math.IsNaN(float64(metrics.Busy)); !vertex.HasBusyTime && len(vertex.Inputs) > 0 {
			return ErrNoMetrics
		}
		startTimeSum += subtask.getStartTime()
		if metrics.hasClock() {
			sampleTimeSum, clockCount = sampleTimeSum+subtask.getStartTime()+Millis(metrics.getUptime().Milliseconds()), clockCount+1
		}
	}
	vertex.StartedAt = (startTimeSum / Millis(max(len(vertex.Subtasks), 1))).Time()
	vertex.SampledAt = (sampleTimeSum / max(clockCount, 1)).Time()
	return nil
}

// convertMillis returns 0 for NaN and for a negative value, and does not overflow.
func convertMillis(millis metricValue) time.Duration {
	if !(millis > 0) {
		return 0
	}
	return time.Duration(min(millis, math.MaxInt64/1e6-1)) * time.Millisecond
}

// convertShare converts milliseconds per second.
func convertShare(millis metricValue) float64 { return min(convertMillis(millis).Seconds(), 1) }

// convertWatermark returns zero for Flink's extreme values, which stand for no watermark and for the end of the input.
func convertWatermark(millis metricValue) time.Time {
	if !(millis > 0 && millis < math.MaxInt64/2) {
		return time.Time{}
	}
	return Millis(millis).Time()
}
