package plan

import (
	"fmt"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/release"
)

// A handover waits this long for the new cluster's TaskManagers, and then stops the old run without them.
const taskManagerTimeout = 90 * time.Second

// With high availability YARN may replace a JobManager indefinitely, even one that main() crashes each time.
const maxJobManagersBeforeBuild = 2

const queueFullReason = "the queue has no capacity for both runs"

// advanceNext launches the staged run, checks it, stops the old run, and opens the gate.
func (d decision) advanceNext() Step {
	next, observed := d.Next, d.observed.Next
	if observed.Reports.Failure != "" {
		cause := d.explainRunnerFailure(next, observed.Reports.Failure)
		return d.failNextRun(journal.Failure{Code: CodeBuildFailed, Cause: cause, IsRejection: d.Current.IsLive()})
	}
	if reason, isRetryable := d.explainNextRunLoss(); reason != "" {
		if d.request.HasStagedRun && !isRetryable {
			return d.failNextRun(journal.Failure{Code: CodeLaunchFailed, Cause: reason})
		}
		return d.stageRun(next.Release, next.Purpose, next.RestoreOptions, fmt.Sprintf("replacing run %d: %s", next.Number, reason))
	}
	isBuiltApplication := observed.Reports.Graph != nil && next.Instance.Mode == cluster.Application
	if isBuiltApplication && observed.Cluster.JobManagerPending && observed.Cluster.IsQueueFull && d.canStopFreeQueue() {
		return d.checkBuiltRun().withStopReason(queueFullReason)
	}
	if observed.Cluster.JobManagerPending && (observed.Reports.Graph != nil || next.Instance.Mode == cluster.Session) {
		return awaitJobManager(next, observed)
	}
	if observed.Reports.Graph == nil {
		return d.awaitGraph()
	}
	if observed.QueryError != nil {
		return d.reportNextUnreachable()
	}
	return d.checkBuiltRun()
}

// checkBuiltRun checks the staged run's graph, and then stops the old run or opens the gate.
func (d decision) checkBuiltRun() Step {
	if err := CheckGraph(*d.observed.Next.Reports.Graph, d.observed.Directory); err != nil {
		return d.rejectNextRun(CodeProgramRejected, err.Error())
	}
	if rejection := d.findProgramRejection(); rejection != "" {
		return d.rejectNextRun(CodeProgramRejected, rejection)
	}
	if d.Current.IsLive() {
		return d.prepareHandover()
	}
	return d.openGate()
}

func (d decision) reportNextUnreachable() Step {
	return newFinalStep(ActionUnknown, CodeUnreachable, "the cluster of run %d does not answer: %v", d.Next.Number, d.observed.Next.QueryError)
}

// explainNextRunLoss returns why the staged run can never pass the gate although its main() has reported no failure, or "".
func (d decision) explainNextRunLoss() (reason string, isRetryable bool) {
	instance, observed := d.Next.Instance, d.observed.Next
	isBuilt := observed.Reports.Graph != nil
	isLaunched := isBuilt || observed.Submission.State != SubmissionDue || instance.Mode == cluster.Session
	switch {
	case observed.Reports.IsGateExpired:
		return "it timed out waiting at the gate", false
	case isLaunched && slices.Contains([]cluster.State{cluster.StateTerminating, cluster.StateTerminated, cluster.StateLost}, observed.Cluster.State):
		return withDetail("its cluster is gone", observed.Cluster.Detail), false
	case observed.JobManagerID != "" && instance.JobManagerID != "" && observed.JobManagerID != instance.JobManagerID:
		// If the job was built, its main() did not crash the JobManager.
		return "its session was restarted", isBuilt
	case !isBuilt && instance.Mode == cluster.Application && observed.Cluster.JobManagerCount > maxJobManagersBeforeBuild:
		return fmt.Sprintf("%d JobManagers have died before its job was built", observed.Cluster.JobManagerCount-1), false
	case observed.Submission.State == SubmissionRejected:
		return observed.Submission.Err.Error(), false
	}
	return "", false
}

func (d decision) awaitGraph() Step {
	next, observed := d.Next, d.observed.Next
	switch {
	case observed.Cluster.State == "" || observed.QueryError != nil && next.Instance.Mode == cluster.Session:
		return d.reportNextUnreachable()
	case observed.Submission.State == SubmissionDue:
		return launchRun(next, observed, "building the job of run %d")
	case observed.Cluster.InsufficientResources && len(d.ClustersToDelete) > 0:
		return d.deleteIdleCluster()
	case observed.Cluster.IsQueueFull && d.canStopFreeQueue():
		return d.stopToFreeQueue()
	case observed.Cluster.State == cluster.StatePending:
		return newWaitStep(fmt.Sprintf("run %d waits for its cluster", next.Number), observed.Cluster.Detail)
	}
	return newStep(ActionWait, "building the job of run %d", next.Number)
}

// canStopFreeQueue reports whether the current run's cluster would free resources in the queue of the staged run.
func (d decision) canStopFreeQueue() bool {
	hasOwnCluster := d.Current.IsLive() && d.Current.Instance.Mode == cluster.Application
	return hasOwnCluster && d.observed.Next.Cluster.Queue == d.observed.Current.Cluster.Queue
}

// stopToFreeQueue checks the staged run with a build on drey's machine, since its cluster cannot start until the old run stops.
func (d decision) stopToFreeQueue() Step {
	build := d.observed.LocalBuild
	switch {
	case isSameDeployment(&d.Current.Release, &d.Next.Release) && !d.Next.IsExplicit():
		return d.stopWhenWarm(SelectSavepointFormat(d.Current)).withStopReason(queueFullReason)
	case build == nil:
		return newStep(ActionBuildLocally, "%s; building the job of run %d on this machine", queueFullReason, d.Next.Number)
	case build.Unavailable != "":
		return d.stopWhenWarm(SelectSavepointFormat(d.Current)).withStopReason(queueFullReason + ", and the new one cannot be checked first (" + build.Unavailable + ")")
	case build.Reports.Graph == nil:
		return d.rejectNextRun(CodeBuildFailed, fmt.Sprintf("%s\nThe job was built on this machine, because %s. If it builds only in the cluster: "+
			"drey stop %s, then repeat the command.", flink.FormatRootCause(build.Reports.Failure), queueFullReason, d.request.Job))
	}
	d.observed.Next.Reports = build.Reports
	return d.checkBuiltRun().withStopReason(queueFullReason)
}

// withStopReason explains a step that records a stop, and leaves any other unchanged.
func (s Step) withStopReason(reason string) Step {
	if s.recordsStop() {
		s.Reason = reason + "; " + s.Reason
	}
	return s
}

func (d decision) rejectNextRun(code Code, cause string) Step {
	return d.failNextRun(journal.Failure{Code: code, Cause: cause, IsRejection: true})
}

// failNextRun withdraws the staged run and records its failure.
func (d decision) failNextRun(failure journal.Failure) Step {
	failure.Run = d.Next.Number
	switch {
	case d.isRollingBackToLastGood() && !d.Current.IsLive(): // A live run may still fail, and then gets its own attempt.
		d.clearRollback()
	case d.Next.Purpose == journal.PurposeRecovery && !d.Current.StartVerified && !isSameDeployment(&d.Current.Release, d.LastGoodRelease):
		d.requireRollback() // The release has never worked, and the rollback after its first run did not complete.
	}
	d.withdrawNextRun()
	summary := summarizeStartFailure(failure)
	return d.recordState("%s: %s", summary, failure.Cause).withFailure(summary, failure)
}

func summarizeStartFailure(failure journal.Failure) string {
	if failure.IsRejection {
		return fmt.Sprintf("run %d was rejected", failure.Run)
	}
	return fmt.Sprintf("run %d failed to start", failure.Run)
}

// prepareHandover checks the staged run against the state that it will restore, while the old run is live.
func (d decision) prepareHandover() Step {
	next, current, observed := d.Next, d.Current, d.observed.Next
	format := SelectSavepointFormat(current)
	if parseBackend(current.Backend) == backendRocksDB && parseBackend(observed.Reports.Graph.Backend) == backendRocksDB && current.Flink.Compare(next.Flink) == 0 {
		format = rest.Native
	}

	check, prerequisite := d.predictCompatibilityCheck(format)
	if prerequisite != nil {
		return d.failNextRunIfRejected(*prerequisite)
	}
	result, err := check.Run()
	if err != nil {
		return d.rejectState(result, err)
	}
	if d.ignoresEdits(result) {
		return d.replaceOldRunner()
	}
	if result.HasMigration && !next.IsExplicit() {
		format = SelectSavepointFormat(current)
	}
	stop := d.stopWhenWarm(format)
	stop.Compatibility = result
	return stop
}

// ignoresEdits reports whether the staged run's runner would restore the snapshot without the state edits that it needs.
func (d decision) ignoresEdits(result CompatibilityResult) bool {
	return len(result.Edits) > 0 && d.observed.Next.Reports.Graph.IsFromFirstRelease()
}

func (d decision) replaceOldRunner() Step {
	const reason = "an older drey has staged it, whose runner cannot edit state"
	next := d.Next
	if d.request.HasStagedRun {
		return d.rejectNextRun(CodeLaunchFailed, reason+"; repeat the command")
	}
	return d.stageRun(next.Release, next.Purpose, next.RestoreOptions, fmt.Sprintf("replacing run %d: %s", next.Number, reason))
}

func (d decision) stopWhenWarm(format rest.SavepointFormat) Step {
	next, current, observed := d.Next, d.Current, d.observed.Next
	if probe := d.probeSnapshot(); probe != nil {
		return *probe
	}
	lacksSlots := startsTaskManagersEarly(next) && observed.Slots < next.Release.CountSlots() && !observed.Cluster.InsufficientResources
	if lacksSlots && observed.Cluster.IsTaskManagerBlocked && len(d.ClustersToDelete) > 0 {
		return d.deleteIdleCluster() // A withdrawn standby may still hold the capacity.
	}
	if lacksSlots && observed.Cluster.IsTaskManagerBlocked && d.canStopFreeQueue() {
		return d.stopForNext(format).withStopReason("the queue has no capacity for the TaskManagers of both runs")
	}
	mayWait := d.mayWaitForTaskManagers()
	if lacksSlots && mayWait {
		if observed.Cluster.TaskManagerMissing {
			return restartTaskManager(next, observed)
		}
		return newStep(ActionWait, "run %d waits for its TaskManagers while run %d keeps running", next.Number, current.Number)
	}
	if observed.Reports.IsWarmingUp() && mayWait {
		if next.Instance.Mode == cluster.Session {
			return newStep(ActionWait, "run %d waits for its TaskManagers while run %d keeps running", next.Number, current.Number)
		}
		return newStep(ActionWait, "run %d warms its cluster up while run %d keeps running", next.Number, current.Number)
	}
	step := d.stopForNext(format)
	if startsTaskManagersEarly(next) && observed.Slots >= next.Release.CountSlots() {
		return step.withExitDelay()
	}
	return step
}

// startsTaskManagersEarly is false on YARN before 1.19, where Flink asks for no TaskManager until a job needs one.
func startsTaskManagersEarly(run *journal.Run) bool {
	return run.Instance.Mode == cluster.Application && (run.Instance.Type == cluster.Local || run.Flink.AtLeast("1.19"))
}

func (d decision) mayWaitForTaskManagers() bool {
	return d.observed.Now.Sub(d.Next.StagedAt) < taskManagerTimeout
}

func (d decision) stopForNext(format rest.SavepointFormat) Step {
	if step := d.awaitExtraSlots(); step != nil {
		return *step
	}
	if preCopy := d.advancePreCopy(format); preCopy != nil {
		return *preCopy
	}
	d.requireRollback()
	// A stop would delete the checkpoint that --from names.
	if d.startsFromCurrentCheckpoint() {
		return d.cancelRun("cancelling run %d, which keeps its checkpoints", d.Current.Number)
	}
	return d.stopWithSavepoint(format)
}

func (d decision) startsFromCurrentCheckpoint() bool {
	return d.isCurrentCheckpoint(d.Next.From)
}

func (d decision) failNextRunIfRejected(step Step) Step {
	if step.Action == ActionReject {
		return d.rejectNextRun(step.Code, step.Reason)
	}
	return step
}

// openGate selects the snapshot and makes the staged run the current one. Current must have terminated.
func (d decision) openGate() Step {
	source, prerequisite := d.selectRestoreSource(d.Next.RestoreOptions)
	if prerequisite != nil {
		return d.failNextRunIfRejected(*prerequisite)
	}
	check := d.newCompatibilityCheck(source)
	result, err := check.Run()
	if err != nil {
		return d.rejectState(result, err)
	}
	if d.ignoresEdits(result) {
		return d.replaceOldRunner()
	}

	run, old, observed := *d.Next, d.Current, d.observed.Next
	run.Phase, run.StartedAt, run.Restored = journal.PhaseStarting, d.observed.Now, source.snapshot
	run.DropState, run.KeepState, run.StateEdits = check.DropState, check.KeepState, result.Edits
	graph := observed.Reports.Graph
	run.CheckpointInterval, run.Backend, run.AsyncState = graph.CheckpointInterval(), graph.Backend, graph.AsyncState
	run.Parallelism = graph.GetParallelism()
	run.Instance.URL, run.Instance.JobManagerID = observed.Cluster.URL, observed.JobManagerID
	run.Replaced = d.selectFallbackSnapshot(source)
	if d.isRollingBack() {
		d.clearRollback()
		if !d.isCurrentRelease(&run.Release) {
			d.RejectedRelease = &old.Release
		}
	}
	if !isSameDeployment(d.LastGoodRelease, &run.Release) {
		d.requireRollback()
	}
	// A session with other settings has replaced the old run's.
	if old != nil && old.Instance.Cluster == run.Instance.Cluster && old.Instance.ID != run.Instance.ID {
		d.scheduleClusterDeletion(old.Instance, cluster.Session)
	}
	d.Current, d.Next, d.PendingScale = &run, nil, release.Scale{}
	opened := d.recordState("run %d starts %s", run.Number, d.describeSource(source))
	opened.Compatibility = result
	return opened
}
