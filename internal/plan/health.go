package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
)

// Health indicates whether a live job makes progress. It is empty for a job that does not run.
type Health string

// The kinds of health.
const (
	Healthy   Health = "healthy"
	Unhealthy Health = "unhealthy"
	// HealthUnknown: Flink lists the job, but did not return its failure history.
	HealthUnknown Health = "unknown"
)

const (
	// A job is in a crash loop after crashLoopFailureCount within crashLoopWindow, until it stays up for as long as they took.
	crashLoopFailureCount = 3
	crashLoopWindow       = 10 * time.Minute
	crashLoopMinUptime    = 30 * time.Second

	maxMissedCheckpoints = 3
	// checkpointTolerance lets a job with a short interval recover from one failed checkpoint.
	checkpointTolerance = 10 * time.Second
	maxStartDuration    = 10 * time.Minute
)

// HealthSignals is what Flink reports about a running job. Stats and MinPause matter only once a checkpoint is overdue.
type HealthSignals struct {
	Failures []rest.Failure
	Stats    *rest.Checkpoints
	MinPause time.Duration
	// HeartbeatAge is the time since any TaskManager's heartbeat. It and HeartbeatInterval are 0 if one is recent.
	HeartbeatAge, HeartbeatInterval time.Duration
	// ClockOffset is how far the JobManager's clock is ahead of drey's. The cluster's clocks date failures and checkpoints.
	ClockOffset time.Duration
	// QueryError is why Failures could not be read.
	QueryError error
}

// AssessHealth returns a job's health and, unless it is healthy, the cause.
func (s Status) AssessHealth(now time.Time, signals HealthSignals) (Health, string) {
	if s.State == StateStarting && now.Sub(s.Run.StagedAt) > maxStartDuration {
		return Unhealthy, withDetail("has been starting for "+FormatAge(now, s.Run.StagedAt), s.Stall)
	}
	if s.State != StateRunning {
		return "", ""
	}
	failures := slices.DeleteFunc(slices.Clone(signals.Failures), rest.Failure.IsCausedByStop)
	flinkNow := now.Add(signals.ClockOffset)
	switch {
	case s.isCrashLooping(flinkNow, failures):
		return Unhealthy, withStall("keeps failing with "+flink.FormatRootCause(failures[0].Trace), s.Stall)
	case signals.HeartbeatAge > 2*signals.HeartbeatInterval+HeartbeatTolerance:
		return Unhealthy, "no TaskManager has sent a heartbeat for " + FormatAge(now, now.Add(-signals.HeartbeatAge))
	case s.IsCheckpointOverdue(now, signals):
		since := s.getLastProgressTime()
		return Unhealthy, withStall(withDetail("no checkpoint for "+FormatAge(flinkNow, since), signals.explainMissingCheckpoint(since, failures)), s.Stall)
	case s.Stall != "" && s.Run.Phase == journal.PhaseStopping:
		return "", ""
	case s.Stall != "":
		return Unhealthy, s.Stall
	case signals.QueryError != nil:
		return HealthUnknown, signals.QueryError.Error()
	}
	return Healthy, ""
}

func withStall(cause, stall string) string {
	if stall == "" {
		return cause
	}
	return stall + "; " + cause
}

// isCrashLooping does not count a restart's delay as time that the job stayed up.
func (s Status) isCrashLooping(now time.Time, newestFirst []rest.Failure) bool {
	if len(newestFirst) < crashLoopFailureCount {
		return false
	}
	last := newestFirst[0].Time.Time()
	span := last.Sub(newestFirst[crashLoopFailureCount-1].Time.Time())
	uptime := now.Sub(last)
	if s.RunningSince.After(last) && s.RunningSince.Sub(last) < crashLoopWindow {
		uptime = now.Sub(s.RunningSince)
	}
	return span <= crashLoopWindow && uptime < max(span, crashLoopMinUptime)
}

// IsCheckpointOverdue reports whether a running job has missed several checkpoints in a row. Stats and MinPause can only
// extend the deadline.
func (s Status) IsCheckpointOverdue(now time.Time, signals HealthSignals) bool {
	// A stop takes as long as its savepoint, and no checkpoint completes meanwhile.
	if s.State != StateRunning || s.Run.CheckpointInterval == 0 || s.Run.Phase == journal.PhaseStopping {
		return false
	}
	now = now.Add(signals.ClockOffset)
	minInterval := signals.MinPause
	stats := cmp.Or(signals.Stats, &rest.Checkpoints{})
	if stats.Latest.Completed != nil {
		minInterval += getDuration(*stats.Latest.Completed)
	}
	allowed := maxMissedCheckpoints*max(s.Run.CheckpointInterval, minInterval) + checkpointTolerance
	since := s.getLastProgressTime()
	// Checkpoints wait for a savepoint. One that began when they were overdue already explains nothing.
	isBlockedBySavepoint := slices.ContainsFunc(stats.History, func(c rest.Checkpoint) bool {
		isRecent := c.IsInProgress() || now.Sub(c.TriggeredAt.Time()) <= getDuration(c)+allowed
		return c.IsSavepoint && isRecent && c.TriggeredAt.Time().Sub(since) <= allowed
	})
	return now.Sub(since) > allowed && !isBlockedBySavepoint
}

func getDuration(c rest.Checkpoint) time.Duration {
	return time.Duration(c.DurationMillis) * time.Millisecond
}

func (s Status) getLastProgressTime() time.Time {
	if s.Latest != nil && s.Latest.Time.After(s.Run.StartedAt) {
		return s.Latest.Time
	}
	return s.Run.StartedAt
}

// explainMissingCheckpoint returns what has kept a job from completing a checkpoint.
func (s HealthSignals) explainMissingCheckpoint(since time.Time, failures []rest.Failure) string {
	switch {
	case len(failures) > 0 && failures[0].Time.Time().After(since):
		return "it failed with " + flink.FormatRootCause(failures[0].Trace)
	case s.Stats == nil:
		return ""
	}
	failed, completed := s.Stats.Latest.Failed, cmp.Or(s.Stats.Latest.Completed, &rest.Checkpoint{})
	switch {
	case failed != nil && failed.ID > completed.ID:
		return withDetail(fmt.Sprintf("checkpoint %d failed", failed.ID), failed.Failure)
	case s.Stats.Counts.InProgress > 0:
		return "the one in progress does not complete"
	}
	return "Flink triggers none"
}
