package plan

import (
	"cmp"
	"strings"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/storage"
)

// minPreCopyBytes is the state size below which a pre-copy would save too little of the pause to justify a longer upgrade.
const minPreCopyBytes = 64 << 20

// NewPreCopyRequest returns the same request for every command that works on the staged run next.
func NewPreCopyRequest(directory journal.JobDirectory, next *journal.Run) rest.SavepointRequest {
	return rest.SavepointRequest{TriggerID: string(next.FlinkJobID), Dir: directory.PreCopyOf(next.FlinkJobID), Format: rest.Native}
}

// IsPreCopyPending reports whether the next step may depend on current.PreCopy.
func IsPreCopyPending(state journal.State, current RunObservation) bool {
	isRequested := Classify(state) == LifecycleReplacing && state.Next.PreCopy == journal.PreCopyRequested
	return isRequested && current.Job != nil && !current.Job.State.IsTerminal()
}

// mayWritePreCopy reports whether current may still write the pre-copy of run. Flink would restart it if those files were deleted.
func mayWritePreCopy(current *journal.Run, run journal.Run) bool {
	return run.PreCopy == journal.PreCopyRequested && current.IsLive() && current.Number < run.Number
}

// FindUnusedPreCopy returns the directory of a pre-copy that is garbage once after has replaced before, or "".
func FindUnusedPreCopy(directory journal.JobDirectory, before, after journal.State) string {
	staged := before.Next
	if staged == nil || staged.PreCopy == "" {
		return ""
	}
	isStillStaged := after.Next != nil && after.Next.Number == staged.Number
	if isStillStaged || mayWritePreCopy(before.Current, *staged) {
		return ""
	}
	return directory.PreCopyOf(staged.FlinkJobID)
}

// advancePreCopy delays the stop until the current run's files are in storage and on the staged run's TaskManagers,
// so that the pause copies only what changes meanwhile. It returns nil if the stop may follow.
func (d decision) advancePreCopy(format rest.SavepointFormat) *Step {
	current, next, observed := d.Current, d.Next, d.observed.Current
	lacksCapacity := d.observed.Next.Cluster.IsTaskManagerBlocked || d.observed.Next.Cluster.InsufficientResources
	switch {
	case next.PreCopy == "" && d.needsPreCopy(format):
		return new(d.withPreCopy(journal.PreCopyRequested).recordState("run %d copies its state before it stops", current.Number))
	case IsPreCopyPending(d.State, observed):
		return new(d.awaitPreCopy())
	case next.PreCopy == journal.PreCopyDone && d.observed.Next.Reports.AwaitsPrefetch() && !lacksCapacity:
		// The runner limits the time of its prefetch.
		return new(newStep(ActionWait, "run %d fetches the state while run %d keeps running", next.Number, current.Number))
	}
	return nil
}

func (d decision) awaitPreCopy() Step {
	current, observed := d.Current, d.observed.Current
	switch {
	case observed.PreCopy == nil:
		return newStep(ActionRequestPreCopy, "run %d copies its state and keeps running", current.Number).withTarget(current, observed)
	case !observed.PreCopy.IsDone:
		return newStep(ActionWait, "run %d copies its state and keeps running", current.Number)
	case observed.PreCopy.Trace != "":
		return d.withPreCopy(journal.PreCopyDone).recordState("run %d could not copy its state, so its stop will: %s",
			current.Number, flink.FormatRootCause(observed.PreCopy.Trace))
	}
	return d.withPreCopy(journal.PreCopyDone).recordState("run %d has copied its state", current.Number)
}

func (d decision) withPreCopy(phase journal.PreCopyPhase) decision {
	d.Next = new(*d.Next)
	d.Next.PreCopy = phase
	return d
}

func (d decision) needsPreCopy(format rest.SavepointFormat) bool {
	observed := d.observed.Current
	scheme, _, _ := storage.Split(string(d.observed.Directory))
	// S3 renames an object by copying it.
	canMoveFiles := observed.Reports.Graph != nil && observed.Reports.Graph.HasStateAgent && !strings.HasPrefix(scheme, "s3")
	restoresSSTFiles := format == rest.Native && parseBackend(d.Current.Backend) == backendRocksDB && !d.Next.IsExplicit()
	isHealthy := observed.Job != nil && observed.Job.AreAllTasksRunning()
	isPossible := canMoveFiles && restoresSSTFiles && isHealthy
	return isPossible && d.getStateSize() >= minPreCopyBytes
}

// getStateSize returns the size of the snapshot that the staged run was checked against, or 0.
func (d decision) getStateSize() int64 {
	sample := cmp.Or(d.findNewestSnapshot(), d.Current.Restored, &journal.Snapshot{})
	if metadata := d.observed.Inspections[sample.Path].Metadata; metadata != nil {
		return metadata.Size
	}
	return 0
}
