package journal

import (
	"cmp"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/release"
)

// State is everything that drey stores about a job. Every record holds all of it, so no command reads more than the newest.
//
// The runner reads next.flinkJobId, standby's flinkJobId and mode, and current's flinkJobId, phase, place.url, restored.path, dropState and stateEdits.
type State struct {
	// RunCount is the highest run number assigned.
	RunCount int    `json:"runs"`
	Intent   Intent `json:"intent,omitempty"`
	// Current is the latest run whose gate was opened. The job's state is this run's.
	Current *Run `json:"current,omitempty"`
	// Next waits at the gate.
	Next *Run `json:"next,omitempty"`
	// Standby waits at the gate for Current to terminate.
	Standby     *Standby     `json:"standby,omitempty"`
	StandbyLoss *StandbyLoss `json:"standbyLoss,omitempty"`
	// FormerStandbys are the latest withdrawn standbys, the oldest first. Their clusters may outlive their records briefly.
	FormerStandbys []flink.JobID `json:"formerStandbys,omitempty"`

	// LastGoodRelease is the latest release that ran all its tasks and took a checkpoint, and PreviousGoodRelease the one before it.
	LastGoodRelease     *release.Release `json:"good,omitempty"`
	PreviousGoodRelease *release.Release `json:"previous,omitempty"`
	// RejectedRelease was rolled back, and is deployed again only with --retry.
	RejectedRelease *release.Release `json:"rejected,omitempty"`
	// RollbackPending: a change has interrupted the job, and LastGoodRelease must run again unless another run is verified first.
	RollbackPending bool `json:"owesRollback,omitempty"`
	// LastFailure is why the latest request did not succeed.
	LastFailure *Failure `json:"setback,omitempty"`
	// LastRescale is the latest rescale that was staged, whether or not it succeeded.
	LastRescale *Rescale `json:"lastRescale,omitempty"`
	// PendingScale was set while the job was stopped, and applies to its next run.
	PendingScale release.Scale `json:"pendingScale,omitzero"`

	// Schedule is set while serve runs the job as a batch.
	Schedule *Schedule `json:"schedule,omitempty"`

	// ClustersToDelete are clusters that no run needs any more.
	ClustersToDelete []cluster.Instance `json:"leftovers,omitempty"`
}

// ListReleases returns every release that the state holds, the newest first.
func (s State) ListReleases() []release.Release {
	releases := make([]release.Release, 0, 4)
	for _, run := range s.ListRuns() {
		releases = append(releases, run.Release)
	}
	if s.Schedule != nil {
		releases = append(releases, s.Schedule.Release)
	}
	for _, kept := range []*release.Release{s.LastGoodRelease, s.PreviousGoodRelease, s.RejectedRelease} {
		if kept != nil {
			releases = append(releases, *kept)
		}
	}
	return releases
}

// MapReleases returns a copy of s in which convert has replaced every release.
func (s State) MapReleases(convert func(release.Release) release.Release) State {
	for _, field := range []**Run{&s.Next, &s.Current} {
		if *field != nil {
			run := **field
			run.Release = convert(run.Release)
			*field = &run
		}
	}
	if s.Schedule != nil {
		s.Schedule = new(*s.Schedule)
		s.Schedule.Release = convert(s.Schedule.Release)
	}
	for _, field := range []**release.Release{&s.LastGoodRelease, &s.PreviousGoodRelease, &s.RejectedRelease} {
		if *field != nil {
			*field = new(convert(**field))
		}
	}
	return s
}

// Intent is the state that a user last requested for the job.
type Intent string

// The intents.
const (
	IntentRun Intent = "run"
	// IntentStopped lasts until the next up.
	IntentStopped Intent = "down"
	// IntentStoppedByName lasts until the job is named.
	IntentStoppedByName Intent = "parked"
	// IntentDeleted lasts until the job is given state with --fresh or --from. gc keeps none of its snapshots.
	IntentDeleted Intent = "deleted"
)

// ReasonCode identifies a kind of failure. Package plan defines the values.
type ReasonCode string

// Failure describes why a request failed or was rejected. Cause also lists later failures, such as that of the rollback.
type Failure struct {
	// Code and Run are those of the first failure. Both are zero in a record from a drey that did not store them.
	Code        ReasonCode `json:"code,omitempty"`
	Run         int        `json:"run,omitempty"`
	Cause       string     `json:"cause"`
	IsRejection bool       `json:"refused,omitempty"`
	// IsUsageError: an argument of the command matched nothing.
	IsUsageError bool `json:"usageError,omitempty"`
}

// Phase is the progress of a run.
type Phase string

// The phases, in order. Only PhaseStarting opens the gate.
const (
	PhaseStaged   Phase = "held"
	PhaseStarting Phase = "starting"
	PhaseRunning  Phase = "running"
	PhaseStopping Phase = "stopping"
	PhaseEnded    Phase = "ended"
)

// PreCopyPhase is the progress of a pre-copy: a savepoint whose unchanged files the stop savepoint takes over.
type PreCopyPhase string

// The phases, in order. PreCopyDone also follows a failure.
const (
	PreCopyRequested PreCopyPhase = "requested"
	PreCopyDone      PreCopyPhase = "done"
)

// Run is one execution of a job, under one Flink job id.
type Run struct {
	Number     int              `json:"number"`
	FlinkJobID flink.JobID      `json:"flinkJobId"`
	Phase      Phase            `json:"phase"`
	Purpose    Purpose          `json:"purpose"`
	Release    release.Release  `json:"release"`
	Instance   cluster.Instance `json:"place"`
	Flink      flink.Version    `json:"flink"`
	StagedAt   time.Time        `json:"staged"`
	// StagedAfterID is the id of the live run's newest snapshot at StagedAt. Ids order events where clocks differ.
	StagedAfterID int64 `json:"stagedAfter,omitempty"`
	// PreCopy is empty unless the live run copies its state for this run before it stops.
	PreCopy PreCopyPhase `json:"preCopy,omitempty"`
	RestoreOptions
	// InheritedOptions holds the explicit RestoreOptions of an earlier run of the same release, whose state this run continues.
	InheritedOptions *RestoreOptions `json:"inheritedChoice,omitempty"`
	// InheritedDropState is the DropState that earlier runs of the same release have applied.
	InheritedDropState []string `json:"inheritedDropState,omitempty"`
	// Rescale is set if a scale request has staged the run.
	Rescale *Rescale `json:"rescale,omitempty"`

	// RequestedBy and Reason are those of the command that staged the run.
	RequestedBy string `json:"by,omitempty"`
	Reason      string `json:"reason,omitempty"`
	// Due is the time that a schedule has staged the run for.
	Due time.Time `json:"due,omitzero"`

	// The record that opens the gate sets the fields below.
	StartedAt time.Time `json:"started,omitzero"`
	// Restored is nil for an empty start.
	Restored *Snapshot `json:"restored,omitempty"`
	// StateEdits make the runner derive a snapshot from Restored, and Flink restore that.
	StateEdits []runner.StateEdit `json:"stateEdits,omitempty"`
	// Replaced is the state that the job had before --from or --fresh replaced it.
	Replaced *Snapshot `json:"replaced,omitempty"`
	// Parallelism, CheckpointInterval, Backend and AsyncState are the effective values, after main() has run.
	Parallelism        int           `json:"parallelism,omitempty"`
	CheckpointInterval time.Duration `json:"interval,omitempty"`
	Backend            string        `json:"backend,omitempty"`
	AsyncState         bool          `json:"asyncState,omitempty"`

	// Sample is a savepoint of an adopted run, to check its successor against. The job never resumes from it.
	Sample *Snapshot `json:"sample,omitempty"`

	// StartVerified: all its tasks ran, from the right state.
	StartVerified bool `json:"proven,omitempty"`
	// LastKnownSnapshot is a snapshot that the run is known to have completed. The job never resumes from an older one.
	LastKnownSnapshot *Snapshot `json:"reached,omitempty"`
	// RestoreMismatch: Flink restored something else, so the run's snapshots are not the job's.
	RestoreMismatch bool         `json:"disowned,omitempty"`
	Stop            *StopRequest `json:"stop,omitempty"`
	// StopDirs are the target directories of every requested stop: one that reported failure may hold a good savepoint.
	StopDirs    []string     `json:"stopDirs,omitempty"`
	Termination *Termination `json:"end,omitempty"`
	// LastException is the latest that Flink listed when a user stopped or cancelled the run.
	LastException *Exception `json:"lastException,omitempty"`
}

// Exception is the root cause of a restart within a run.
type Exception struct {
	Time  time.Time `json:"time"`
	Cause string    `json:"cause"`
}

// IsLive reports whether the run may be processing records.
func (r *Run) IsLive() bool { return r != nil && r.Phase != PhaseStaged && r.Phase != PhaseEnded }

// EffectiveOptions returns the options that the run's state descends from under its release: its own, or inherited ones.
func (r *Run) EffectiveOptions() RestoreOptions {
	return *cmp.Or(r.InheritedOptions, &r.RestoreOptions)
}

// HasOutcome reports whether the run ended in the given way.
func (r *Run) HasOutcome(outcome Outcome) bool {
	return r != nil && r.Termination != nil && r.Termination.Outcome == outcome
}

// Purpose is why a run was created.
type Purpose string

// The purposes.
const (
	PurposeStart    Purpose = "start"
	PurposeResume   Purpose = "resume"
	PurposeUpgrade  Purpose = "upgrade"
	PurposeRestart  Purpose = "restart"
	PurposeRollback Purpose = "rollback"
	PurposeRescale  Purpose = "rescale"
	// PurposeRecovery is a resume that the supervisor requested.
	PurposeRecovery Purpose = "recovery"
	// PurposeManual is a batch run of drey run. PurposeScheduled is the first attempt for a due time, and PurposeRetry a later one.
	PurposeManual    Purpose = "manual"
	PurposeScheduled Purpose = "scheduled"
	PurposeRetry     Purpose = "retry"
	// PurposeAdopted: something else started the run. It has no release, and its checkpoints are not in drey's directories.
	PurposeAdopted Purpose = "adopted"
)

// RestoreOptions are the user's flags that select and edit the state of one run.
type RestoreOptions struct {
	From  string `json:"from,omitempty"`
	Fresh bool   `json:"fresh,omitempty"`
	// FromReference is the name, run number or time that From was resolved from.
	FromReference string `json:"fromReference,omitempty"`
	// DropState names operators that start empty, or whose state is left behind.
	DropState []string `json:"dropState,omitempty"`
	// KeepState names SQL operators that keep their state although its meaning has changed.
	KeepState []string `json:"keepState,omitempty"`
}

// IsExplicit reports whether the job's own newest state is replaced.
func (o RestoreOptions) IsExplicit() bool { return o.From != "" || o.Fresh }

// SelectsSameState reports whether both options start a run from the same state.
func (o RestoreOptions) SelectsSameState(other RestoreOptions) bool {
	return o.From == other.From && o.Fresh == other.Fresh
}

// Snapshot is a checkpoint or a savepoint.
type Snapshot struct {
	Path string    `json:"path"`
	ID   int64     `json:"id"`
	Time time.Time `json:"time,omitzero"`
	// Run and Flink identify the writer, if one of the job's runs did.
	Run   int           `json:"run,omitempty"`
	Flink flink.Version `json:"flink,omitempty"`
}

// StopRequest is how a run is being terminated.
type StopRequest struct {
	// Savepoint is nil for a cancel.
	Savepoint *rest.SavepointRequest `json:"savepoint,omitempty"`
	// Failure is set when drey cancels the run because it does not work.
	Failure string `json:"failure,omitempty"`
	// IsClusterLost attributes Failure to the run's cluster, and not to its release.
	IsClusterLost bool `json:"clusterLost,omitempty"`
	// ExitDelay is how long the run's own cluster outlives its job. It only affects the pause, so it needs no newer format.
	ExitDelay time.Duration `json:"exitDelay,omitempty"`
}

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	OutcomeStopped   Outcome = "stopped"
	OutcomeCancelled Outcome = "cancelled"
	OutcomeFinished  Outcome = "finished"
	OutcomeFailed    Outcome = "failed"
	// OutcomeLost: its cluster has terminated or no longer lists it.
	OutcomeLost Outcome = "lost"
	// OutcomeWithdrawn: its gate never opened.
	OutcomeWithdrawn Outcome = "withdrawn"
)

// Termination is how a run ended, and how drey knows.
type Termination struct {
	Outcome Outcome   `json:"outcome"`
	Time    time.Time `json:"time"`
	// Cause is the evidence of termination or the exception.
	Cause string `json:"cause,omitempty"`
	// IsExternal: something else stopped the run, and its savepoint, if Cause names one, is not in drey's directories.
	IsExternal bool `json:"outside,omitempty"`
}
