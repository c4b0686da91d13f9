package rest

import (
	"context"
	"net/http"
	"strings"
	"time"

	"drey/internal/flink"
)

// Checkpoints holds a job's checkpoint statistics. Flink caches them for up to a few seconds.
type Checkpoints struct {
	Counts struct {
		Total      int `json:"total"`
		InProgress int `json:"in_progress"`
		Completed  int `json:"completed"`
		Failed     int `json:"failed"`
		Restored   int `json:"restored"`
	} `json:"counts"`
	Latest struct {
		Completed *Checkpoint `json:"completed"`
		Failed    *Checkpoint `json:"failed"`
		Restored  *Checkpoint `json:"restored"`
	} `json:"latest"`
	History []Checkpoint `json:"history"`
}

// Checkpoint is one checkpoint or savepoint in Checkpoints.
type Checkpoint struct {
	ID             int64  `json:"id"`
	Path           string `json:"external_path"`
	TriggeredAt    Millis `json:"trigger_timestamp"`
	Size           int64  `json:"state_size"`
	DurationMillis int64  `json:"end_to_end_duration"`
	Failure        string `json:"failure_message"`
	IsSavepoint    bool   `json:"is_savepoint"`
	FailedAt       Millis `json:"failure_timestamp"`
	// AcknowledgedCount of the TaskCount tasks have written their state.
	TaskCount         int `json:"num_subtasks"`
	AcknowledgedCount int `json:"num_acknowledged_subtasks"`
}

const expiredMessage = "Checkpoint expired before completing"

// IsExpired reports whether the snapshot exceeded the job's checkpoint timeout.
func (c Checkpoint) IsExpired() bool { return strings.Contains(c.Failure, expiredMessage) }

// IsInProgress reports whether the snapshot has neither completed nor failed.
func (c Checkpoint) IsInProgress() bool { return c.Path == "" && c.Failure == "" }

// GetCheckpoints returns a job's checkpoint statistics.
func (c *Client) GetCheckpoints(ctx context.Context, id flink.JobID) (*Checkpoints, error) {
	var checkpoints Checkpoints
	if err := c.getJSON(ctx, formatJobPath(id, "/checkpoints"), &checkpoints); err != nil {
		return nil, err
	}
	return &checkpoints, nil
}

// GetMinCheckpointPause returns a job's minimum pause between checkpoints.
func (c *Client) GetMinCheckpointPause(ctx context.Context, id flink.JobID) (time.Duration, error) {
	var config struct {
		Millis int64 `json:"min_pause"`
	}
	err := c.getJSON(ctx, formatJobPath(id, "/checkpoints/config"), &config)
	return time.Duration(config.Millis) * time.Millisecond, err
}

// GetCheckpointTimeoutMillis returns a job's checkpoint timeout, which may overflow a time.Duration.
func (c *Client) GetCheckpointTimeoutMillis(ctx context.Context, id flink.JobID) (int64, error) {
	var config struct{ Timeout int64 }
	err := c.getJSON(ctx, formatJobPath(id, "/checkpoints/config"), &config)
	return config.Timeout, err
}

// SavepointFormat is a savepoint's format.
type SavepointFormat string

// Every state backend restores a canonical savepoint. A native one is faster, and only its own backend restores it.
const (
	Canonical SavepointFormat = "CANONICAL"
	Native    SavepointFormat = "NATIVE"
)

// SavepointRequest describes one savepoint. Requests with the same TriggerID are idempotent.
type SavepointRequest struct {
	TriggerID string          `json:"trigger"`
	Dir       string          `json:"dir"`
	Format    SavepointFormat `json:"format"`
}

// StopWithSavepoint requests that a job stop with a savepoint in dirURI.
func (c *Client) StopWithSavepoint(ctx context.Context, id flink.JobID, s SavepointRequest, dirURI string) error {
	body := map[string]any{"targetDirectory": dirURI, "formatType": s.Format, "triggerId": s.TriggerID, "drain": false}
	return c.callWithTimeout(ctx, http.MethodPost, formatJobPath(id, "/stop"), body, nil)
}

// TriggerSavepoint requests a savepoint in dirURI, and leaves the job running.
func (c *Client) TriggerSavepoint(ctx context.Context, id flink.JobID, s SavepointRequest, dirURI string) error {
	body := map[string]any{"target-directory": dirURI, "formatType": s.Format, "triggerId": s.TriggerID}
	return c.callWithTimeout(ctx, http.MethodPost, formatJobPath(id, "/savepoints"), body, nil)
}

// TriggerCheckpoint requests a checkpoint and returns the trigger's id.
func (c *Client) TriggerCheckpoint(ctx context.Context, id flink.JobID) (string, error) {
	var reply struct {
		Trigger string `json:"request-id"`
	}
	err := c.callWithTimeout(ctx, http.MethodPost, formatJobPath(id, "/checkpoints"), struct{}{}, &reply)
	return reply.Trigger, err
}

// Operation is the status of a triggered snapshot. IsDone is also set after a failure.
type Operation struct {
	IsDone   bool
	Location string
	Trace    string
}

// IsInterrupted reports whether a task's failure aborted the operation. ListFailures then returns the cause.
func (o Operation) IsInterrupted() bool {
	return strings.Contains(o.Trace, "Coordinator is suspending") || strings.Contains(o.Trace, "Task has failed")
}

// IsExpired reports whether the operation exceeded the job's checkpoint timeout.
func (o Operation) IsExpired() bool { return strings.Contains(o.Trace, expiredMessage) }

// GetSavepointStatus returns nil if Flink never received the trigger, or its result has expired.
func (c *Client) GetSavepointStatus(ctx context.Context, id flink.JobID, trigger string) (*Operation, error) {
	return c.getOperation(ctx, formatJobPath(id, "/savepoints/"+trigger))
}

// GetCheckpointStatus is GetSavepointStatus for a checkpoint.
func (c *Client) GetCheckpointStatus(ctx context.Context, id flink.JobID, trigger string) (*Operation, error) {
	return c.getOperation(ctx, formatJobPath(id, "/checkpoints/"+trigger))
}

func (c *Client) getOperation(ctx context.Context, path string) (*Operation, error) {
	type cause struct {
		Trace string `json:"stack-trace"`
	}
	var reply struct {
		Status    struct{ ID string }
		Operation struct {
			Location        string
			SavepointCause  cause `json:"failure-cause"`
			CheckpointCause cause `json:"failureCause"`
		}
	}
	err := c.getJSON(ctx, path, &reply)
	if isNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	result := reply.Operation
	return &Operation{
		IsDone:   reply.Status.ID == "COMPLETED",
		Location: result.Location,
		Trace:    result.SavepointCause.Trace + result.CheckpointCause.Trace,
	}, nil
}
