// Package plan makes every decision and does no I/O: Decide maps a request, the journal's state and an observation
// to one step.
package plan

import (
	"cmp"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/release"
)

// Verb is the operation that a command requests.
type Verb string

// The verbs.
const (
	VerbUp       Verb = "up"
	VerbRestart  Verb = "restart"
	VerbRollback Verb = "rollback"
	VerbScale    Verb = "scale"
	VerbStop     Verb = "stop"
	VerbCancel   Verb = "cancel"
	VerbAdopt    Verb = "adopt"
	VerbDelete   Verb = "delete"
	// VerbRun runs a batch release, and waits for its end. VerbRunDue starts an attempt of the job's schedule.
	VerbRun    Verb = "run"
	VerbRunDue Verb = "run-due"
	// VerbRecover completes interrupted work and resumes a failed job. It starts nothing that a user stopped.
	VerbRecover Verb = "recover"
)

// Request is one command's goal for one job. A command records its goal once, then completes whatever work the
// journal holds. Of two conflicting commands the later one wins, and the earlier one fails with CodeSuperseded.
type Request struct {
	Job  string
	Verb Verb
	// IsNamed: the user named the job, rather than selecting all jobs.
	IsNamed bool
	// Release is the desired release of VerbUp, or the optional target of VerbRollback.
	Release    *release.Release
	RunToAdopt *journal.Run
	// Scale is the goal of VerbScale. With a Parallelism it replaces the job's values, and otherwise it is merged into them.
	Scale release.Scale
	// Rescale is recorded with the run that VerbScale stages.
	Rescale journal.Rescale
	// ExpectedRun, unless zero, makes VerbScale apply only while that run is running and no other work is pending.
	ExpectedRun int
	// Expected, unless nil, makes the request apply only to a job that has not changed since its user looked at it.
	Expected *Expectation
	// LastException is recorded on the run that the request ends or replaces. It may be nil.
	LastException *journal.Exception
	// Due is the time that VerbRunDue is for, and AttemptCount the number of its earlier attempts.
	Due          time.Time
	AttemptCount int
	journal.RestoreOptions
	// IsConfirmed is --yes.
	IsConfirmed bool
	// Retry permits a release that was rolled back.
	Retry bool
	// AssumeDeadRun is the run number given to --assume-dead.
	AssumeDeadRun int
	Progress
}

// Expectation is what a user has seen of a job.
type Expectation struct {
	RunCount int  `json:"run"`
	IsLive   bool `json:"live"`
	// CurrentRun, unless zero, also detects the handover to a run that was staged, and so counted, already.
	CurrentRun int `json:"current"`
}

// OutOfDate is the reason why a request whose Expectation is not met is rejected.
const OutOfDate = "this request is out of date, since a run has started or ended meanwhile; look at the job again"

// Expect returns the Expectation that state meets.
func Expect(state journal.State) Expectation {
	return Expectation{state.RunCount, state.Current.IsLive(), cmp.Or(state.Current, &journal.Run{}).Number}
}

// IsViolatedBy reports whether state differs from e. A nil e accepts every state.
func (e *Expectation) IsViolatedBy(state journal.State) bool {
	actual := Expect(state)
	return e != nil && actual != Expectation{e.RunCount, e.IsLive, cmp.Or(e.CurrentRun, actual.CurrentRun)}
}

// Progress is what a command remembers of its own steps.
type Progress struct {
	// Accepted: the journal holds the request's goal, and AwaitedRun is the run that is to reach it.
	Accepted   bool
	AwaitedRun int
	// AwaitedRelease is the release of that run.
	AwaitedRelease *release.Release
	// HasStagedRun: the command has staged a run, and does not stage another if that one fails to launch.
	HasStagedRun bool
	// FailoverCause is why the command has terminated the cluster of run FailoverRun for its standby.
	FailoverCause string
	FailoverRun   int
}

// decision holds Decide's arguments. Its State is a copy that steps may modify; runs are copied before a change.
type decision struct {
	journal.State
	request  Request
	observed Observation
	liveness
}

// Decide returns the next step.
func Decide(request Request, state journal.State, observed Observation) Step {
	d := decision{State: state, request: request, observed: observed}
	if d.Current.IsLive() {
		if d.liveness = d.determineLiveness(); d.termination != nil {
			return d.recordTermination()
		}
		// This precedes admission, since a stop or an upgrade would carry the wrong state forward.
		if mismatch := d.describeRestoreMismatch(); mismatch != "" {
			d.editCurrentRun().RestoreMismatch = true
			return d.abortCurrentRun(mismatch)
		}
	}
	notice := d.keepDeployedHome()
	if !request.Accepted && !d.lacksSlotsInLostCluster() {
		admitted := d.admitRequest()
		admitted.Notice = cmp.Or(admitted.Notice, notice)
		return admitted
	}
	switch {
	case request.Accepted && request.isScheduleDeployment():
		return d.concludeSchedule()
	case d.hasAwaitedRunEnded():
		d.Next = nil
		return d.concludeRequest()
	}
	return d.advanceJob()
}

func (d decision) recordState(format string, args ...any) Step {
	step := newStep(ActionRecord, format, args...)
	step.State = d.State
	return step
}

// editCurrentRun replaces Current with a copy, and returns the copy.
func (d *decision) editCurrentRun() *journal.Run {
	d.Current = new(*d.Current)
	return d.Current
}

// withdrawNextRun withdraws the staged run or the standby. It needs no confirmation of termination: a run whose gate never
// opened has processed no record.
func (d *decision) withdrawNextRun() {
	d.WithdrawStandby()
	if d.Next != nil {
		d.scheduleClusterDeletion(d.Next.Instance, cluster.Application)
		d.Next = nil
	}
}

// scheduleClusterDeletion adds instance to ClustersToDelete if drey owns it and it has the given mode.
func (d *decision) scheduleClusterDeletion(instance cluster.Instance, mode cluster.Mode) {
	if instance.Owned && instance.Mode == mode {
		d.ClustersToDelete = append(slices.Clone(d.ClustersToDelete), instance)
	}
}

func isSameRelease(a, b *release.Release) bool {
	return a != nil && b != nil && release.Equal(*a, *b)
}

func (d decision) isCurrentRelease(other *release.Release) bool {
	return d.Current != nil && isSameRelease(&d.Current.Release, other)
}

func (d decision) isCurrentFinished() bool { return d.Current.HasOutcome(journal.OutcomeFinished) }
