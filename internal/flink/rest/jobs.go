package rest

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"drey/internal/flink"
)

// Job is an entry of a cluster's job list.
type Job struct {
	ID        flink.JobID    `json:"jid"`
	Name      string         `json:"name"`
	State     flink.JobState `json:"state"`
	StartedAt Millis         `json:"start-time"`
	EndedAt   Millis         `json:"end-time"`
	Tasks     TaskCounts     `json:"tasks"`
	// ChangedAt is when the job last changed its state.
	ChangedAt      Millis `json:"last-modification"`
	DurationMillis int64  `json:"duration"`
}

// ListedAt returns the time on the JobManager's clock when it listed a job that has not ended.
func (j Job) ListedAt() time.Time { return (j.StartedAt + Millis(j.DurationMillis)).Time() }

// IsWaitingForSlots reports whether a task has yet to be given a slot.
func (j Job) IsWaitingForSlots() bool {
	return j.Tasks.Created+j.Tasks.Scheduled > 0 || j.State == "CREATED"
}

// TaskCounts counts a job's tasks.
type TaskCounts struct {
	Total     int `json:"total"`
	Running   int `json:"running"`
	Finished  int `json:"finished"`
	Created   int `json:"created"`
	Scheduled int `json:"scheduled"`
}

// AreAllTasksRunning reports whether the job can take a checkpoint. Its state is RUNNING long before that.
func (j Job) AreAllTasksRunning() bool {
	return j.State == flink.Running && j.Tasks.Running > 0 && j.Tasks.Running+j.Tasks.Finished == j.Tasks.Total
}

// ListJobs lists the cluster's jobs, including recently terminated ones. The result must not be modified.
func (c *Client) ListJobs(ctx context.Context) ([]Job, error) {
	return c.jobListRequest.getResult(ctx, func(ctx context.Context) ([]Job, error) {
		const path = "/jobs/overview"
		var reply struct{ Jobs []Job }
		if err := c.getJSON(ctx, path, &reply); err != nil {
			return nil, err
		}
		if reply.Jobs == nil {
			return nil, c.newInvalidResponseError(path)
		}
		return reply.Jobs, nil
	})
}

// HasJob reports whether the cluster has a job. Unlike ListJobs, it does not omit one whose JobMaster is slow.
func (c *Client) HasJob(ctx context.Context, id flink.JobID) (bool, error) {
	err := c.getJSON(ctx, formatJobPath(id, "/status"), nil)
	// Flink returns this exception with status 500.
	if flinkError, ok := errors.AsType[*Error](err); ok && strings.Contains(flinkError.Trace, "FlinkJobNotFoundException") {
		return false, nil
	}
	return err == nil, err
}

// GetJobManagerTime returns the time on the clock of a job's JobManager.
func (c *Client) GetJobManagerTime(ctx context.Context, id flink.JobID) (time.Time, error) {
	var reply struct{ Now Millis }
	err := c.getJSON(ctx, formatJobPath(id, ""), &reply)
	return reply.Now.Time(), err
}

// CancelJob requests the cancellation of a job. Its checkpoints are retained.
func (c *Client) CancelJob(ctx context.Context, id flink.JobID) error {
	return c.callWithTimeout(ctx, http.MethodPatch, formatJobPath(id, "?mode=cancel"), nil, nil)
}

// Failure is an exception that made a job restart or fail.
type Failure struct {
	Time  Millis `json:"timestamp"`
	Trace string `json:"stacktrace"`
}

// IsCausedByStop reports whether a failed stop caused the failure, rather than the job.
func (f Failure) IsCausedByStop() bool {
	return strings.Contains(f.Trace, "StopWithSavepoint") || strings.Contains(f.Trace, "top-with-savepoint")
}

// IsCausedBySnapshot reports whether a task failed while it wrote a snapshot.
func (f Failure) IsCausedBySnapshot() bool {
	return strings.Contains(f.Trace, "Could not complete snapshot") || strings.Contains(f.Trace, "Could not materialize checkpoint")
}

// ListFailures returns a job's latest failures, the newest first.
func (c *Client) ListFailures(ctx context.Context, id flink.JobID) ([]Failure, error) {
	var reply struct{ ExceptionHistory struct{ Entries []Failure } }
	err := c.getJSON(ctx, formatJobPath(id, "/exceptions?maxExceptions=5"), &reply)
	return reply.ExceptionHistory.Entries, err
}

func formatJobPath(id flink.JobID, rest string) string { return "/jobs/" + string(id) + rest }
