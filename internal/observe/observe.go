package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// Observe returns an error only if the storage fails. An unreachable cluster is part of the observation. isAccepted is
// plan.Request.Accepted.
func (j *Job) Observe(ctx context.Context, isAccepted bool) (plan.Observation, error) {
	return j.CompleteObservation(ctx, j.BeginObservation(ctx), isAccepted)
}

// BeginObservation is the part of Observe that queries the current run's cluster.
func (j *Job) BeginObservation(ctx context.Context) plan.Observation {
	observed := plan.Observation{Nonce: project.NewNonce(), Directory: j.Directory}
	if j.Head.RollbackPending {
		observed.RollbackBlocker = j.CheckRollbackValues()
	}
	if current := j.Head.Current; current.IsLive() {
		observed.Current = j.observeCurrentRun(ctx, current)
	}
	// The clock is read before the checkpoints are listed, so one that is not listed did not exist at that time.
	if plan.NeedsStorageClock(j.Head.State, observed) {
		observed.StorageClock, observed.StorageClockError = j.observeStorageClock(ctx)
	}
	observed.Now = time.Now()
	return observed
}

// CompleteObservation adds the current run's files and the other runs to the result of BeginObservation.
func (j *Job) CompleteObservation(ctx context.Context, observed plan.Observation, isAccepted bool) (plan.Observation, error) {
	current, next := j.Head.Current, j.Head.Next
	isAlive := observed.Current.Job != nil && !observed.Current.Job.State.IsTerminal()
	// In an external session, another JobManager may recover a run whose stop was almost complete.
	isStopResultMissing := isAlive && hasStopSavepoint(current) && observed.Current.Stop == nil
	mayBeRevived := isStopResultMissing && !current.Instance.Owned
	// A stop is downtime, so it is polled with as few calls as possible.
	if isStopping := isAlive && current.Phase == journal.PhaseStopping; isStopping && isAccepted && !mayBeRevived {
		j.observeTasks(ctx, &observed)
		return observed, nil
	}

	var group errgroup.Group
	if next != nil {
		group.Go(func() (err error) { observed.Next, err = j.observeNextRun(ctx, next); return err })
	}
	if standby := j.Head.GetStandbyRun(); standby != nil {
		group.Go(func() error { observed.Standby = j.observeStandby(ctx, standby); return nil })
	}
	var err error
	if current != nil {
		err = j.readRunFiles(ctx, &observed, isAlive, mayBeRevived)
	}
	err = cmp.Or(err, group.Wait())
	j.observeJobManagerTime(ctx, &observed.Current)
	j.observeTasks(ctx, &observed)
	j.redactReports(ctx, &observed.Current.Reports)
	j.redactReports(ctx, &observed.Next.Reports)
	j.redactReports(ctx, &observed.Standby.Reports)
	return observed, err
}

// ObserveGraph adds the current run's graph, which Observe reads only for a handover.
func (j *Job) ObserveGraph(ctx context.Context, observed *plan.Observation) error {
	if j.Head.Current == nil || observed.Current.Reports.Graph != nil {
		return nil
	}
	reports, err := runner.ReadReports(ctx, j.Cache, j.Directory.ReportsOf(j.Head.Current.FlinkJobID))
	observed.Current.Reports.Graph = reports.Graph
	return err
}

func hasStopSavepoint(run *journal.Run) bool { return run.Stop != nil && run.Stop.Savepoint != nil }

// readRunFiles adds the current run's reports, checkpoints and stop savepoints, in the order in which one supersedes
// another.
func (j *Job) readRunFiles(ctx context.Context, observed *plan.Observation, isAlive, mayBeRevived bool) (err error) {
	run := j.Head.Current
	mayHaveEnded := (run.IsLive() || j.Head.Standby != nil) && !isAlive
	// A run that was presumed dead may have completed its stop.
	wasLostInStop := run.HasOutcome(journal.OutcomeLost) && len(run.StopDirs) > 0
	if j.Head.Next != nil || mayHaveEnded || wasLostInStop {
		if observed.Current.Reports, err = runner.ReadReports(ctx, j.Cache, j.Directory.ReportsOf(run.FlinkJobID)); err != nil {
			return err
		}
	}
	displaced, jobResult, err := j.readRunDirectory(ctx)
	if err != nil {
		return err
	}
	observed.Current.Reports.JobResult = cmp.Or(observed.Current.Reports.JobResult, jobResult)
	var checkpointListing errgroup.Group
	checkpointListing.Go(func() error {
		checkpoints, err := j.listCheckpoints(ctx, isAlive)
		observed.Checkpoints = mergeCheckpoints(checkpoints, displaced)
		return err
	})
	// After its stop a run takes no snapshot, so the order is irrelevant.
	isStopped := observed.Current.HasCompletedStop() || run.Termination != nil && run.Termination.Outcome == journal.OutcomeStopped
	if !isStopped {
		if err := checkpointListing.Wait(); err != nil {
			return err
		}
	}
	if !isAlive || mayBeRevived {
		observed.StopSavepoints, err = j.listStopSavepoints(ctx, run, observed.Current.Reports.JobResult)
	}
	err = cmp.Or(checkpointListing.Wait(), err)
	// An unreadable savepoint directory must not block the stop of a live run: Flink rejects it, and the run continues.
	if isAlive && !errors.Is(err, storage.ErrUnreachable) {
		return nil
	}
	return err
}

// listCheckpoints omits the older checkpoints of a run that is alive and is not being replaced, since nothing can start from them.
func (j *Job) listCheckpoints(ctx context.Context, isAlive bool) ([]snapshot.Entry, error) {
	dir := j.Directory.CheckpointsOf(j.Head.Current.FlinkJobID)
	if isAlive && plan.Classify(j.Head.State) == plan.LifecycleRunning {
		return snapshot.ListNewestCheckpoints(ctx, j.Project.Store, j.Project.Cache, dir)
	}
	return snapshot.ListCheckpoints(ctx, j.Project.Store, dir)
}

// ObserveCluster queries the provider of run. The client is nil if the cluster has no address that may respond.
func (j *Job) ObserveCluster(ctx context.Context, run *journal.Run) (plan.RunObservation, *rest.Client) {
	observed := plan.RunObservation{Submission: j.Submissions.GetResult(run.FlinkJobID)}
	var err error
	observed.Cluster, err = j.Project.GetClusterStatus(ctx, run.Instance)
	if run.Instance.Mode == cluster.Session {
		observed.Cluster.Detail = j.redactClusterText(ctx, observed.Cluster.Detail)
	} else {
		observed.Cluster.Detail = j.Project.Secrets.Text(observed.Cluster.Detail) // No other job writes to this cluster's log.
	}
	instance := run.Instance
	switch {
	case err != nil:
		observed.Cluster, observed.QueryError = cluster.Status{}, err
	case observed.Cluster.State == cluster.StateRunning:
		instance.URL = observed.Cluster.URL
		return observed, j.Project.Connect(instance)
	case observed.Cluster.State == cluster.StateLost && instance.URL != "":
		return observed, j.Project.Connect(instance)
	default:
		observed.QueryError = fmt.Errorf("its cluster is %s", observed.Cluster.State)
	}
	return observed, nil
}

func (j *Job) observeCurrentRun(ctx context.Context, run *journal.Run) plan.RunObservation {
	observed, client := j.ObserveCluster(ctx, run)
	if client != nil {
		if j.onConnect != nil {
			j.onConnect(client, run)
		}
		observed.QueryError = QueryJob(ctx, client, run, &observed)
		if next := j.Head.Next; observed.QueryError == nil && plan.IsPreCopyPending(j.Head.State, observed) {
			observed.PreCopy, observed.QueryError = client.GetSavepointStatus(ctx, run.FlinkJobID, plan.NewPreCopyRequest(j.Directory, next).TriggerID)
		}
		if observed.QueryError != nil {
			observed.Job = nil
		}
	}
	j.rebaseReportedPaths(&observed)
	// Flink's traces may quote a secret, and their causes go into the journal.
	j.redactFailures(ctx, run, observed.Failures)
	for _, savepoint := range []*rest.Operation{observed.Stop, observed.PreCopy} {
		if savepoint != nil {
			savepoint.Trace = j.RedactTrace(ctx, run, savepoint.Trace)
		}
	}
	return observed
}

// QueryJob adds to observed what Flink reports about the job of run.
func QueryJob(ctx context.Context, client *rest.Client, run *journal.Run, observed *plan.RunObservation) error {
	id := run.FlinkJobID
	jobs, err := client.ListJobs(ctx)
	if err != nil {
		return err
	}
	index := slices.IndexFunc(jobs, func(job rest.Job) bool { return job.ID == id })
	if run.IsBatch() {
		// Only its runner's report ends a batch run, since main() may submit another job.
		isOwn := func(job rest.Job) bool { return job.ID.IsInSequenceOf(run.FlinkJobID) }
		index = slices.IndexFunc(jobs, func(job rest.Job) bool { return isOwn(job) && !job.State.IsTerminal() })
		if observed.HasTerminatedJob = index < 0 && slices.ContainsFunc(jobs, isOwn); observed.HasTerminatedJob {
			observed.JobManagerID, err = client.GetJobManagerID(ctx)
			return err
		}
	}
	if index < 0 {
		// Flink logs a stack trace for an unknown job id, so it is not queried during the submission.
		if run.Phase != journal.PhaseStarting || observed.Submission.State != plan.SubmissionInProgress {
			known, err := client.HasJob(ctx, id)
			if err != nil {
				return err
			}
			if known {
				observed.Job = &rest.Job{ID: id, State: flink.Initializing}
				return nil
			}
		}
		// This is queried last, so the id is that of the JobManager that lacked the job.
		observed.JobManagerID, err = client.GetJobManagerID(ctx)
		return err
	}

	observed.Job, observed.ClockOffset = &jobs[index], measureClockOffset(jobs[index])
	// An application cluster does not terminate until the stop's result has been read.
	if hasStopSavepoint(run) {
		if observed.Stop, err = client.GetSavepointStatus(ctx, id, run.Stop.Savepoint.TriggerID); err != nil && !observed.Job.State.IsTerminal() {
			return err
		}
	}
	isStarting := run.Phase == journal.PhaseStarting && observed.Job.State != flink.Initializing
	hasStopFailed := observed.Stop != nil && observed.Stop.Trace != ""
	if isStarting || observed.Job.State == flink.Failed || hasStopFailed {
		if observed.Failures, err = client.ListFailures(ctx, id); err != nil {
			return err
		}
		// Flink responds with an error for a job that takes no checkpoints or that failed before its first.
		observed.Stats, err = client.GetCheckpoints(ctx, id)
		if _, hasResponse := errors.AsType[*rest.Error](err); err != nil && !hasResponse {
			return err
		}
	}
	return nil
}

func (j *Job) observeNextRun(ctx context.Context, run *journal.Run) (plan.RunObservation, error) {
	observed, client := j.ObserveCluster(ctx, run)
	var err error
	if observed.Reports, err = runner.ReadReports(ctx, j.Cache, j.Directory.ReportsOf(run.FlinkJobID)); err != nil || client == nil {
		return observed, err
	}
	hasOwnCluster := run.Instance.Mode == cluster.Application
	if hasOwnCluster && observed.Reports.Graph == nil {
		return observed, nil // Its JobManager is still starting.
	}
	if observed.JobManagerID, observed.QueryError = client.GetJobManagerID(ctx); observed.QueryError == nil && hasOwnCluster {
		var overview rest.Overview
		overview, observed.QueryError = client.GetOverview(ctx)
		observed.Slots = overview.Slots
	}
	return observed, nil
}

// standbyTimeout keeps a frozen standby from delaying a recovery, which then starts another cluster.
const standbyTimeout = 3 * time.Second

// observeStandby reports every failure as an unreachable standby, since the job does not depend on it.
func (j *Job) observeStandby(ctx context.Context, run *journal.Run) plan.RunObservation {
	ctx, cancel := context.WithTimeout(ctx, standbyTimeout)
	defer cancel()
	observed, err := j.observeNextRun(ctx, run)
	if err != nil {
		return plan.RunObservation{QueryError: err}
	}
	return observed
}

// listStopSavepoints lists the savepoints of drey's stops, and that of an external stop if it is in the job's directory.
func (j *Job) listStopSavepoints(ctx context.Context, run *journal.Run, jobResult *runner.JobResult) ([]snapshot.Entry, error) {
	var found []snapshot.Entry
	for _, dir := range run.StopDirs {
		entries, err := snapshot.ListSavepoints(ctx, j.Cache, dir)
		if err != nil {
			return nil, err
		}
		found = append(found, entries...)
	}
	externalPath := ""
	if jobResult != nil && jobResult.StopSavepoint != "" {
		externalPath = storage.Clean(jobResult.StopSavepoint)
	} else if run.LastKnownSnapshot != nil {
		externalPath = run.LastKnownSnapshot.Path
	}
	if _, isOwn := storage.SplitRelative(j.Directory.Savepoints(), externalPath); !isOwn || slices.Contains(run.StopDirs, storage.Dir(externalPath)) {
		return found, nil
	}
	entries, err := snapshot.ListSavepoints(ctx, j.Cache, storage.Dir(externalPath))
	return append(found, slices.DeleteFunc(entries, func(e snapshot.Entry) bool { return e.Path != externalPath })...), err
}

// progressDelay is how long a start or a stop runs before its progress is queried, since every request slows Flink down.
const progressDelay = 3 * time.Second

// observeTasks adds the reasons for a slow start, snapshot or stop of the current run. A failed request leaves its field
// unset.
func (j *Job) observeTasks(ctx context.Context, observed *plan.Observation) {
	run, current := j.Head.Current, &observed.Current
	if current.Job == nil || current.Job.State.IsTerminal() {
		return
	}
	instance := run.Instance
	instance.URL = cmp.Or(current.Cluster.URL, instance.URL)
	client, isStopping := j.Project.Connect(instance), run.Phase == journal.PhaseStopping
	isStopSlow := isStopping && observed.Now.Sub(j.Head.Time) > progressDelay
	if current.Stats == nil && (isStopSlow || plan.NeedsProbe(j.Head.State, *observed)) {
		current.Stats, _ = client.GetCheckpoints(ctx, run.FlinkJobID)
	}
	// The restart after an expired checkpoint can be over before Flink's history shows the expiry.
	hasFailedCheckpoint := current.Stats != nil && current.Stats.Latest.Failed != nil
	if !isStopping && current.Failures == nil && hasFailedCheckpoint {
		current.Failures, _ = client.ListFailures(ctx, run.FlinkJobID)
		j.redactFailures(ctx, run, current.Failures)
	}
	isWaitingForSlots := !isStopping && current.Job.IsWaitingForSlots() && observed.Now.Sub(run.StartedAt).Abs() > progressDelay
	// The slots of a lost TaskManager disappear before its tasks fail.
	if isWaitingForSlots || j.Head.Standby != nil && j.Head.Standby.Mode == cluster.StandbyFull {
		current.SlotDemand = countSlots(ctx, client, run)
		current.Cluster.TaskManagerMissing = current.Cluster.TaskManagerMissing || current.HasUnresponsiveTaskManager(observed.Now)
	} else if !isStopping && plan.CountExtraSlots(j.Head.State, *observed) > 0 {
		current.SlotDemand = countSlots(ctx, client, run)
	}
}

func countSlots(ctx context.Context, client *rest.Client, run *journal.Run) *plan.Slots {
	overview, err := client.GetOverview(ctx)
	if err != nil {
		return nil
	}
	required, err := client.CountRequiredSlots(ctx, run.FlinkJobID)
	if err != nil {
		return nil
	}
	// The adaptive scheduler lists no vertices until it has slots.
	if required == 0 {
		required = max(run.Parallelism, run.Release.CountSlots())
	}
	return &plan.Slots{Required: required, Free: overview.FreeSlots, Total: overview.Slots}
}

// measureHeartbeats sets the signals that detect a frozen TaskManager before Flink's own timeout does.
func measureHeartbeats(ctx context.Context, client *rest.Client, job rest.Job, signals *plan.HealthSignals) {
	taskManagers, _ := client.ListTaskManagers(ctx)
	age := plan.MeasureHeartbeatAge(job, taskManagers)
	if age <= plan.HeartbeatTolerance {
		return
	}
	if interval, err := client.GetHeartbeatInterval(ctx); err == nil {
		signals.HeartbeatAge, signals.HeartbeatInterval = age, interval
	}
}
