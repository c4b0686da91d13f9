// Package alert derives alerts from observations of a job, and delivers each once, however many processes derive it.
package alert

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Kind is the alert's event.
type Kind string

// These kinds occur at most once for a run, or for a due time of a schedule.
const (
	Failed     Kind = "failed"
	Recovered  Kind = "recovered"
	RolledBack Kind = "rolled-back"
	GaveUp     Kind = "gave-up"
	// Unprotected means that a recovery would lack a variable.
	Unprotected     Kind = "unprotected"
	SavepointFailed Kind = "savepoint-failed"
	ScheduleFailed  Kind = "schedule-failed"
)

// These kinds can recur within a run. Healthy ends an episode of Unhealthy or Unreachable.
const (
	Unhealthy   Kind = "unhealthy"
	Unreachable Kind = "unreachable"
	Healthy     Kind = "healthy"
)

// GCFailed concerns the project, so it has no job.
const GCFailed Kind = "gc-failed"

var headlines = map[Kind]string{
	Failed:          "has failed",
	Recovered:       "has recovered",
	RolledBack:      "was rolled back",
	GaveUp:          "is down and must be started manually",
	Unprotected:     "cannot be recovered if it fails",
	SavepointFailed: "missed a scheduled savepoint",
	ScheduleFailed:  "has not completed a scheduled run",
	Unhealthy:       "is unhealthy",
	Unreachable:     "is unreachable",
	Healthy:         "is healthy again",
	GCFailed:        "could not free space",
}

// Telegram limits a message to 4,096 bytes.
const maxCauseBytes = 2000

// Alert is one event. The outbox stores it as JSON.
type Alert struct {
	Kind         Kind
	Project, Job string
	Run          int
	Cause        string
	// Snapshot is what the job resumed from, or would resume from.
	Snapshot string
	// ClaimDirectory is where processes decide which of them sends the alert. If it is empty, each does.
	ClaimDirectory string `json:"Folder"`
	// OccurredAt is the time of a failure, a recovery or a rollback. The other kinds describe the present.
	OccurredAt time.Time `json:"Happened"`
	// delayedSince is set for an alert taken over from another process, which may arrive after newer ones.
	delayedSince time.Time
}

func (a Alert) formatTitle() string {
	return strings.TrimSuffix(a.Project+"/"+a.Job, "/") + " " + headlines[a.Kind]
}

func (a Alert) truncateCause() string {
	if len(a.Cause) > maxCauseBytes {
		return strings.ToValidUTF8(a.Cause[:maxCauseBytes], "") + "..."
	}
	return a.Cause
}

func (a Alert) formatMessage() string {
	text := a.formatTitle()
	if a.Run > 0 {
		text += fmt.Sprintf(" (run %d)", a.Run)
	}
	if !a.delayedSince.IsZero() {
		text += "\nDelayed: raised at " + a.delayedSince.UTC().Format(time.DateTime) + " UTC"
	}
	if a.Cause != "" {
		text += "\nCause: " + a.truncateCause()
	}
	if a.Snapshot != "" {
		text += "\nSnapshot: " + a.Snapshot
	}
	return text
}

func (a Alert) formatWebhookFields() map[string]string {
	return map[string]string{
		"title": a.formatTitle(), "event": string(a.Kind), "project": a.Project, "job": a.Job,
		"run": strconv.Itoa(a.Run), "cause": a.truncateCause(), "snapshot": a.Snapshot,
	}
}
