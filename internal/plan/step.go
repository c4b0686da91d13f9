package plan

import (
	"cmp"
	"fmt"
	"slices"

	"drey/internal/cluster"
	"drey/internal/journal"
)

// Action is a kind of step.
type Action string

// Actions that change only the journal or the command's own observations.
const (
	// ActionRecord appends Step.State.
	ActionRecord Action = "record"
	// ActionJoin accepts the request, because the journal already holds its goal.
	ActionJoin Action = "join"
	// ActionInspectSnapshot reads and verifies the snapshot at Step.Path.
	ActionInspectSnapshot Action = "inspect-snapshot"
	// ActionFindConflicts fills Observation.Conflicts.
	ActionFindConflicts Action = "find-conflicts"
	// ActionBuildLocally fills Observation.LocalBuild. It takes seconds, so the job is observed again after it.
	ActionBuildLocally Action = "build-locally"
	ActionWait         Action = "wait"
)

// Actions on clusters. All are idempotent.
const (
	// ActionStage uploads the release of Step.State.Next, assigns its Flink job id and instance, and appends the state.
	ActionStage Action = "stage"
	// ActionDeploySchedule uploads the release of Step.State.Schedule, and appends the state.
	ActionDeploySchedule Action = "deploy-schedule"
	// ActionStageStandby assigns the Flink job id and the instance of Step.State.Standby, and appends the state.
	ActionStageStandby Action = "stage-standby"
	// ActionLaunchStandby starts the cluster of the recorded standby.
	ActionLaunchStandby Action = "launch-standby"
	// ActionLaunch starts Step.Run's runner.
	ActionLaunch             Action = "launch"
	ActionRestartTaskManager Action = "restart-task-manager"
	ActionTriggerCheckpoint  Action = "trigger-checkpoint"
	ActionRequestPreCopy     Action = "request-pre-copy"
	ActionRequestStop        Action = "request-stop"
	ActionRequestCancel      Action = "request-cancel"
	// ActionTerminateCluster terminates Step.Instance.
	ActionTerminateCluster Action = "terminate-cluster"
	// ActionDeleteIdleCluster terminates Step.Instance if no job runs there, then appends Step.State.
	ActionDeleteIdleCluster Action = "delete-idle-cluster"
)

// Actions that end a command.
const (
	ActionDone    Action = "done"
	ActionFail    Action = "fail"
	ActionReject  Action = "reject"
	ActionUnknown Action = "unknown"
)

// Step is the next action and its reason.
type Step struct {
	Action Action
	// Code is set on a step that ends the command or records a failure. Reason is for display only.
	Code   Code
	Reason string
	// Summary and Cause are the two parts of a failure that the step records. Cause is also set on a step that terminates
	// a run for its standby.
	Summary, Cause string
	// Notice is shown before the step is executed, and is not recorded.
	Notice string
	// AcceptsRequest: after this step, the journal holds the request's goal.
	AcceptsRequest bool
	State          journal.State
	Run            *journal.Run
	Instance       cluster.Instance
	Path           string
	// ExpectedSnapshot is the snapshot that a staged run is expected to restore, if that is known yet.
	ExpectedSnapshot *journal.Snapshot
	// Compatibility is the result of the check of the next run against its state, if the step depends on one.
	Compatibility CompatibilityResult
	// IsUsageError: an argument of the command has caused the failure.
	IsUsageError bool
}

// IsFinal reports whether the step ends the command.
func (s Step) IsFinal() bool {
	return slices.Contains([]Action{ActionDone, ActionFail, ActionReject, ActionUnknown}, s.Action)
}

func newStep(action Action, format string, args ...any) Step {
	return Step{Action: action, Reason: fmt.Sprintf(format, args...)}
}

func newFinalStep(action Action, code Code, format string, args ...any) Step {
	return Step{Action: action, Code: code, Reason: fmt.Sprintf(format, args...)}
}

// newWaitStep appends each detail that is not empty to the reason.
func newWaitStep(reason string, details ...string) Step {
	return Step{Action: ActionWait, Reason: withDetail(reason, details...)}
}

// withTarget addresses the step to a run, at the URL where it was just observed.
func (s Step) withTarget(run *journal.Run, observed RunObservation) Step {
	s.Run, s.Instance = run, run.Instance
	s.Instance.URL = cmp.Or(observed.Cluster.URL, run.Instance.URL)
	return s
}

func (s Step) withAcceptance() Step {
	s.AcceptsRequest = true
	return s
}

// withFailure adds a failure to the state that the step records. An earlier failure keeps its code and its cause,
// so that a failed rollback does not conceal why it was needed.
func (s Step) withFailure(summary string, failure journal.Failure) Step {
	s.Code, s.Summary, s.Cause = failure.Code, summary, failure.Cause
	failure.Cause, failure.IsUsageError = summary+": "+failure.Cause, failure.Code == CodeInvalidArgument
	if earlier := s.State.LastFailure; earlier != nil {
		failure = journal.Failure{Code: earlier.Code, Run: earlier.Run, Cause: earlier.Cause + "\nThen " + failure.Cause}
	}
	s.State.LastFailure, s.IsUsageError = &failure, failure.IsUsageError
	return s
}
