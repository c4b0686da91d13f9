package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/storage"
)

const (
	// A job whose last checkpoint took this long is stopped without a probe.
	slowCheckpoint = time.Minute
	// retryTimeout is the minimum time that a checkpoint gets after an earlier one has expired.
	retryTimeout = 30 * time.Second
	// triggerTimeout bounds the attempts to trigger a checkpoint that Flink never begins.
	triggerTimeout = 5 * time.Minute
	// restartDelay is how long after a checkpoint's expiry the restart that it causes may show.
	restartDelay = 2 * time.Second
	// progressInterval limits how often a wait's line changes, since a pipe gets each one.
	progressInterval = 10 * time.Second
)

// NeedsProbe reports whether the current run has yet to complete a snapshot since its successor was staged.
func NeedsProbe(state journal.State, observed Observation) bool {
	if Classify(state) != LifecycleReplacing || state.Current.CheckpointInterval == 0 {
		return false
	}
	newest := decision{State: state, observed: observed}.findNewestSnapshot()
	return newest == nil || newest.ID <= state.Next.StagedAfterID
}

// probeSnapshot delays the stop until the current run has completed a checkpoint, because Flink restarts a job
// whose stop savepoint expires. It returns nil if the stop may follow.
func (d decision) probeSnapshot() *Step {
	run, observed := d.Current, d.observed.Current
	isObserved := observed.Job != nil && observed.Stats != nil
	if !isObserved || !NeedsProbe(d.State, d.observed) || d.startsFromCurrentCheckpoint() {
		return nil
	}
	completed := cmp.Or(observed.Stats.Latest.Completed, &rest.Checkpoint{})
	findSinceCompleted := func(matches func(rest.Checkpoint) bool) *rest.Checkpoint {
		return findCheckpoint(observed.Stats, func(c rest.Checkpoint) bool { return c.ID > completed.ID && matches(c) })
	}
	expired, pending := findSinceCompleted(rest.Checkpoint.IsExpired), findSinceCompleted(rest.Checkpoint.IsInProgress)
	stagedAt := d.observed.toFlinkTime(d.Next.StagedAt)
	failed := findSinceCompleted(func(c rest.Checkpoint) bool { return c.FailedAt.Time().After(stagedAt) })
	isPendingLate := pending != nil && d.observed.getAge(pending.TriggeredAt) > max(retryTimeout, 2*getDuration(*completed))
	switch {
	case expired != nil && (expired.FailedAt.Time().After(stagedAt) || isPendingLate):
		return new(d.rejectHandover(*expired))
	// Flink's history lags, so a checkpoint that is pending while the job restarts may be the one that expired.
	case failed != nil || pending == nil && !observed.Job.AreAllTasksRunning():
		return nil // The stop fails at once, or succeeds.
	case expired == nil && getDuration(*completed) >= slowCheckpoint && !isPendingLate:
		return nil
	case pending != nil:
		return new(newStep(ActionWait, "checking that run %d can take a snapshot: checkpoint %d %s", run.Number, pending.ID, d.describeProgress(*pending)))
	case d.observed.Now.Sub(d.Next.StagedAt) > triggerTimeout:
		return nil
	}
	return new(newStep(ActionTriggerCheckpoint, "checking that run %d can take a snapshot", run.Number).withTarget(run, observed))
}

// findCheckpoint returns the newest snapshot in Flink's history that matches, or nil.
func findCheckpoint(stats *rest.Checkpoints, matches func(rest.Checkpoint) bool) *rest.Checkpoint {
	if index := slices.IndexFunc(stats.History, matches); index >= 0 {
		return &stats.History[index]
	}
	return nil
}

func (d decision) describeProgress(pending rest.Checkpoint) string {
	start := pending.TriggeredAt.Time()
	elapsed := d.observed.getAge(pending.TriggeredAt).Truncate(progressInterval)
	if elapsed <= 0 {
		return "is in progress"
	}
	return fmt.Sprintf("has %d of %d tasks after %s", pending.AcknowledgedCount, pending.TaskCount, FormatAge(start.Add(elapsed), start))
}

func (d decision) rejectHandover(expired rest.Checkpoint) Step {
	run, observed := d.Current, d.observed.Current
	hasRestarted := !observed.Job.AreAllTasksRunning() || len(observed.listRecentFailures()) > 0
	if !hasRestarted && d.observed.getAge(expired.FailedAt).Abs() < restartDelay {
		return newStep(ActionWait, "checkpoint %d of run %d has expired", expired.ID, run.Number)
	}
	cause := fmt.Sprintf("run %d cannot complete a snapshot, so drey has not stopped it: checkpoint %d expired after %s with %d of %d tasks, "+
		"as happens under back pressure.", run.Number, expired.ID, FormatAge(expired.FailedAt.Time(), expired.TriggeredAt.Time()), expired.AcknowledgedCount, expired.TaskCount)
	if hasRestarted {
		cause += "\n" + d.describeRestart()
	}
	return d.rejectNextRun(CodeCheckpointExpired, fmt.Sprintf("%s\nTo continue from its last checkpoint instead: drey cancel %s, then drey up %[2]s.", cause, d.request.Job))
}

// describeRestart reports the snapshot that a failover of the current run has restored.
func (d decision) describeRestart() string {
	path, since := "where it started", d.observed.toFlinkTime(d.Current.StartedAt)
	if stats := d.observed.Current.Stats; stats != nil && stats.Latest.Completed != nil {
		path, since = storage.Base(stats.Latest.Completed.Path), stats.Latest.Completed.TriggeredAt.Time()
	} else if d.Current.LastKnownSnapshot != nil {
		// The statistics are unavailable, or Flink cached them before the first checkpoint.
		return "Flink has restarted it from its newest checkpoint, and it processes the input since then again."
	}
	return fmt.Sprintf("Flink has restarted it from %s (%s ago), and it processes the input since then again.", path, FormatAge(d.observed.toFlinkTime(d.observed.Now), since))
}
