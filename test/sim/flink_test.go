package sim

import (
	"fmt"
	"slices"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
)

// jobSnapshot is a snapshot of a job that counts a numbered sequence.
type jobSnapshot struct {
	path, data string
	id         int64
	kind       snapshot.Kind
	time       time.Time
	// position is the number of records processed before it.
	position  int
	operators []string
}

func (s *jobSnapshot) String() string {
	if s == nil {
		return "no state"
	}
	return s.path
}

// stopRequest is a request to stop with a savepoint.
type stopRequest struct {
	dir        string
	isExternal bool
	rest.Operation
}

// job is a Flink job.
type job struct {
	*submission
	id           flink.JobID
	program      *program
	parallelisms parallelisms
	status       flink.JobState
	endedAt      time.Time
	// isCrashLooping: its tasks will never run again.
	hasRunningTasks, isCrashLooping bool
	failures                        []rest.Failure

	restored *jobSnapshot
	// hasRestoreMismatch: Flink restored something other than what the gate named.
	hasRestoreMismatch bool
	// mayRewind: the user chose its state, so its first commit need not follow on from the last.
	mayRewind bool
	position  int
	lastID    int64
	// pendingSnapshot has begun. checkpoint is the one that Flink retains, and newest may also be a savepoint.
	pendingSnapshot, checkpoint, newest *jobSnapshot
	checkpointDue                       time.Time

	stops    map[string]*stopRequest
	stopping *stopRequest
	// hasOutlivedStop: it continued after a stop had written its savepoint.
	hasOutlivedStop bool
	// hasTerminatedExternally: its input is consumed, or another client stopped it.
	hasTerminatedExternally bool
	jobResult               runner.JobResult
	isResultReported        bool
	// hasNoRunner: a session has recovered it, and no runner reports its result.
	hasNoRunner bool
	// hasPendingDeletion: it has finished, and Flink has yet to delete its checkpoints.
	hasPendingDeletion bool
	// isUnlisted: it has ended, and Flink no longer lists it.
	isUnlisted    bool
	hasBeenFrozen bool
}

const cancelling flink.JobState = "CANCELLING"

func (h *host) startJob(s *submission) {
	j := &job{submission: s, id: s.request.JobID, program: s.getSubmittedProgram(), status: flink.Initializing, stops: map[string]*stopRequest{}}
	j.parallelisms = s.getParallelisms()
	if s.run.Restored != nil {
		j.restored = h.snapshots[s.run.Restored.Path]
	}
	j.mayRewind = slices.Contains(s.truth.selectedSnapshots, j.restored)
	if j.hasRestoreMismatch = j.program.defect == ignoresState && j.restored != nil; j.hasRestoreMismatch {
		j.restored = nil
	}
	if j.restored != nil {
		j.position, j.lastID = j.restored.position, j.restored.id
	}
	h.logf("%s (%s, %s) starts on %s from %s", j, j.id, j.program.name, h, j.restored)
	s.truth.checkStart(j)
	h.resumeRandomProcesses()
	h.hostedJobs, h.jobs = append(h.hostedJobs, j), append(h.jobs, j)
}

func (sim *simulation) findJob(id flink.JobID) *job {
	if at := slices.IndexFunc(sim.jobs, func(j *job) bool { return j.id == id }); at >= 0 {
		return sim.jobs[at]
	}
	return nil
}

func (j *job) String() string {
	return fmt.Sprintf("job of run %d of %s", j.run.Number, j.truth.names[0])
}

// isLive reports whether the job processes records, or may yet. commitOutput checks that a superseded one commits none.
func (j *job) isLive() bool { return !j.status.IsTerminal() && j.isAlive() && !j.isSuperseded() }

func (j *job) isProcessing() bool {
	return j.status == flink.Running && j.hasRunningTasks && j.hasJobManager && !j.isFrozen
}

// isStranded reports whether the job waits for a TaskManager that YARN will never allocate.
func (j *job) isStranded() bool { return j.isLive() && j.isUnknownToYARN && !j.hasTaskManager }

func (j *job) getNextEvent() func() {
	switch {
	case j.isResultReported && j.hasPendingDeletion:
		return j.deleteCheckpoints
	case j.isResultReported:
		return nil
	case j.status.IsTerminal() && j.hasNoRunner:
		return func() { j.isResultReported = true }
	case j.status.IsTerminal():
		return j.reportResult
	case j.status == cancelling:
		return func() { j.terminateJob(flink.Canceled) }
	case j.status == flink.Initializing:
		return j.restoreState
	case j.stopping != nil:
		return j.advanceStop
	case j.pendingSnapshot != nil:
		return j.completeCheckpoint
	case !j.hasRunningTasks && j.hasTaskManager && j.canDeploy():
		return func() { j.hasRunningTasks, j.checkpointDue = true, time.Now().Add(checkpointInterval) }
	}
	return nil
}

// canDeploy needs the restored snapshot until the job has one of its own.
func (j *job) canDeploy() bool {
	hasState := j.checkpoint != nil || j.restored == nil || j.isIntact(j.getSourceFiles(j.run))
	isFailing := j.isCrashLooping || j.program.defect == failsAtRestore || j.failsAtParallelism()
	return hasState && !isFailing
}

func (j *job) advanceClock() {
	mayCrash := j.program.defect == crashesLater && j.checkpoint != nil && !j.isCrashLooping
	switch {
	case j.status != flink.Running:
	case j.isSuperseded() && j.drawChance(0.1): // The fence's poll.
		j.applyFence()
	case mayCrash && j.drawChance(0.2):
		j.isCrashLooping = true
		j.failOver("java.lang.ArithmeticException: a bad record")
	case !j.hasRunningTasks && !j.canDeploy():
		j.failOver("java.io.IOException: the task fails")
	case j.hasRunningTasks && j.stopping == nil && time.Now().After(j.checkpointDue):
		j.beginCheckpoint()
		j.completeCheckpoint()
	}
}

func (j *job) restoreState() {
	j.status = flink.Running
	isIncompatible := !j.program.canRestore(j.restored) && len(j.run.DropState) == 0
	if j.restored != nil && (!j.store.hasPath(j.run.Restored.Path) || isIncompatible) {
		j.failOver("java.lang.IllegalStateException: cannot restore")
		j.terminateJob(flink.Failed)
	}
}

// failOver restarts from the last checkpoint, which position already reflects.
func (j *job) failOver(trace string) {
	if j.status.IsTerminal() {
		return
	}
	trace += getArgument(j.request) // Flink does not redact a trace.
	if len(j.failures) < 5 {
		j.logf("%s fails over: %s", j, trace)
	}
	if stop := j.stopping; stop != nil {
		j.hasOutlivedStop = j.hasOutlivedStop || stop.Location != ""
		stop.Operation = rest.Operation{IsDone: true, Trace: trace}
	}
	j.hasRunningTasks, j.pendingSnapshot, j.stopping = false, nil, nil
	j.failures = slices.Insert(j.failures[:min(len(j.failures), 4)], 0, rest.Failure{Time: rest.Millis(time.Now().UnixMilli()), Trace: trace})
}

func (j *job) terminateJob(status flink.JobState) {
	j.logf("%s is %s", j, status)
	if stop := j.stopping; stop != nil && !stop.IsDone {
		stop.Operation = rest.Operation{IsDone: true, Trace: "java.util.concurrent.CancellationException"}
	}
	j.status, j.jobResult.State, j.endedAt, j.hasRunningTasks = status, status, time.Now(), false
	if status != flink.Finished {
		return
	}
	if !j.hasPendingDeletion {
		j.deleteCheckpoints()
	}
	if j.hasTerminatedExternally && !j.isDeletionDetectable() {
		j.reportResult()
	}
}

func (j *job) deleteCheckpoints() {
	j.store.removeTree(j.truth.directory.CheckpointsOf(j.id))
	j.hasPendingDeletion = false
}

// completeLateCheckpoint follows a stop savepoint. The sources have stopped, so it holds the same state.
func (j *job) completeLateCheckpoint() {
	late := *j.newest
	late.id, late.kind = j.lastID+1, snapshot.Checkpoint
	late.path = fmt.Sprint(j.truth.directory.CheckpointsOf(j.id), "/chk-", late.id)
	j.snapshots[late.path] = j.newest
	j.writeMetadata(&late)
	j.hasPendingDeletion = true
}

// isDeletionDetectable reports whether the journal alone reveals that Flink has deleted the job's checkpoints.
func (j *job) isDeletionDetectable() bool {
	return j.truth.recordedRuns[j.run.Number].StartVerified && !j.hasOutlivedStop
}

func (j *job) reportResult() {
	j.writeReport("ending.json", encodeJSON(j.jobResult))
	j.isResultReported = true
}

func (j *job) beginSnapshot(kind snapshot.Kind, dir, data string) {
	j.lastID++
	j.pendingSnapshot = &jobSnapshot{path: fmt.Sprint(dir, j.lastID), data: data, id: j.lastID, kind: kind, operators: j.program.operators}
	if data == "" {
		j.pendingSnapshot.data = j.pendingSnapshot.path + "/data"
	}
	j.store.putFile(j.pendingSnapshot.path+"/part", nil)
	j.store.putFile(j.pendingSnapshot.data, []byte{0})
}

func (j *job) writeMetadata(s *jobSnapshot) {
	written := snapshottest.Snapshot{ID: s.id, Kind: s.kind}
	for _, uid := range s.operators {
		written.Operators = append(written.Operators, snapshottest.Operator{UID: uid})
	}
	written.Operators[0].Files = []snapshot.File{{Path: s.data, Size: 1}}
	j.store.putFile(s.path+"/"+snapshot.MetadataName, written.Metadata())
	j.logf("%s completes %s", j, s)
}

func (j *job) completeSnapshot() *jobSnapshot {
	s := j.pendingSnapshot
	j.writeMetadata(s)
	s.time, s.position = time.Now(), j.position+1
	j.snapshots[s.path] = s
	j.truth.commitOutput(j, s)
	j.pendingSnapshot, j.newest, j.position = nil, s, s.position
	return s
}

func (j *job) beginCheckpoint() {
	if dir := j.truth.directory.CheckpointsOf(j.id); j.pendingSnapshot == nil {
		j.beginSnapshot(snapshot.Checkpoint, dir+"/chk-", dir+"/shared/sst")
	}
}

func (j *job) completeCheckpoint() {
	if j.applyFence() {
		return
	}
	older := j.checkpoint
	j.checkpoint, j.checkpointDue = j.completeSnapshot(), time.Now().Add(checkpointInterval)
	if older != nil {
		j.store.removeTree(older.path)
	}
}

func (j *job) requestStop(trigger string, s *stopRequest) {
	if j.stops[trigger] != nil {
		return
	}
	j.stops[trigger] = s
	if j.isProcessing() && j.stopping == nil {
		j.stopping, j.pendingSnapshot = s, nil
	} else {
		s.IsDone, s.Trace = true, "CheckpointException: Not all required tasks are currently running"
	}
}

func (j *job) advanceStop() {
	const failed = "StopWithSavepointException: the savepoint failed"
	switch stop := j.stopping; {
	case !stop.isExternal && stop.Location == "" && j.drawChance(j.stopFailureRate):
		j.failOver(failed)
	case !stop.isExternal && stop.Location != "" && j.drawChance(4*j.stopFailureRate):
		if j.failOver(failed); j.drawChance(0.3) {
			j.terminateJob(flink.Failed)
		}
	case stop.Location != "":
		stop.IsDone, j.hasTerminatedExternally, j.jobResult.StopSavepoint = true, stop.isExternal, "file:"+stop.Location
		if j.drawChance(0.2) {
			j.completeLateCheckpoint()
		}
		j.terminateJob(flink.Finished)
	case j.pendingSnapshot == nil:
		j.beginSnapshot(snapshot.StopSavepoint, stop.dir+"/savepoint-", "")
	case !j.applyFence():
		stop.Location = j.completeSnapshot().path
		// A random fault would rarely hit the time between the savepoint's commit and the job's end.
		if !stop.isExternal && j.mayFailOver() && j.drawChance(j.stopFailureRate) {
			j.failOverJobManager()
		}
	}
}
