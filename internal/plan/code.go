package plan

import "drey/internal/journal"

// Code identifies why a command ends or a failure is recorded. Values are stored in the journal and never change.
type Code = journal.ReasonCode

// Codes of steps that end a command.
const (
	CodeSucceeded            Code = "succeeded"
	CodeNothingToDo          Code = "nothing-to-do"
	CodeNeverRun             Code = "never-run"
	CodeJobDeleted           Code = "job-deleted"
	CodeRunAlive             Code = "run-alive"
	CodeNoRelease            Code = "no-release"
	CodeReleaseRolledBack    Code = "release-rolled-back"
	CodeConfirmationRequired Code = "confirmation-required"
	CodeUntrackedJob         Code = "untracked-job"
	CodeUntrackedState       Code = "untracked-state"
	CodeRollbackBlocked      Code = "rollback-blocked"
	CodeRunEnded             Code = "run-ended"
	CodeSuperseded           Code = "superseded"
	CodeUnreachable          Code = "unreachable"
	CodeChangePending        Code = "change-pending"
	CodeNotScalable          Code = "not-scalable"
	CodeBatchJob             Code = "batch-job"
	// CodeUnspecified stands for a failure that was recorded without a code.
	CodeUnspecified Code = "unspecified"
)

// Codes that may also be recorded in journal.Failure.
const (
	CodeJobFinished           Code = "job-finished"
	CodeLatestStateLost       Code = "latest-state-lost"
	CodeSnapshotMissing       Code = "snapshot-missing"
	CodeSnapshotDamaged       Code = "snapshot-damaged"
	CodeSnapshotDrained       Code = "snapshot-drained"
	CodeStateIncompatible     Code = "state-incompatible"
	CodeInvalidArgument       Code = "invalid-argument"
	CodeProgramRejected       Code = "program-rejected"
	CodeBuildFailed           Code = "build-failed"
	CodeLaunchFailed          Code = "launch-failed"
	CodeInsufficientResources Code = "insufficient-resources"
	CodeCheckpointExpired     Code = "checkpoint-expired"
	CodeSavepointFailed       Code = "savepoint-failed"
	CodeStartFailed           Code = "start-failed"
)
