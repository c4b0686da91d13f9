// Package journal is a job's append-only record of its runs, and its only lock: a step is recorded before it is
// executed, by exclusively creating the next record. docs/journal.md describes the format.
package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"drey/internal/redact"
	"drey/internal/release"
	"drey/internal/storage"
)

// Format is the highest version of records that this drey reads. Each format only adds fields, which a drey of an older one
// would drop.
const Format = 4

// selectFormat returns the lowest format that holds s, so that an older drey can change every job that uses no newer field.
func (s State) selectFormat() int {
	hasNewProgram := slices.ContainsFunc(s.ListReleases(), func(r release.Release) bool { return r.Python != nil || r.Pipeline != nil || r.Batch != nil })
	if hasNewProgram || s.LastRescale != nil || !s.PendingScale.IsZero() {
		return 4
	}
	hasNewFiles := slices.ContainsFunc(s.ListReleases(), func(r release.Release) bool {
		return len(r.SQLPrelude)+len(r.ShippedFiles)+len(r.HomeFiles) > 0
	})
	isClusterLost := s.Current != nil && s.Current.Stop != nil && s.Current.Stop.IsClusterLost
	if s.Standby != nil || hasNewFiles || isClusterLost {
		return 3
	}
	return 2
}

// Records are grouped in directories, so that finding the newest takes two short listings. The runner computes the same paths.
const recordsPerDirectory = 100

// ErrWriteConflict means that another process wrote the next record first.
var ErrWriteConflict = errors.New("another command has appended to the journal")

// Record is one step. The zero Record precedes a job's first record.
type Record struct {
	Format int       `json:"format"`
	Number int64     `json:"record"`
	Time   time.Time `json:"time"`
	Actor  string    `json:"by"`
	Note   string    `json:"note"`
	// Source is empty in a record from a drey that did not store it.
	Source Source `json:"source,omitempty"`
	// Command is nil in a record from a drey that did not store it.
	Command *Command `json:"command,omitempty"`
	Location
	// Origin is nil unless this is the newest record of a journal that was copied or moved.
	Origin *Origin `json:"-"`
	State
	// Retired are the runs that this record removes from State. PreviousRetirement is the last earlier record that removed any.
	Retired            []Run `json:"retired,omitempty"`
	PreviousRetirement int64 `json:"earlier,omitempty"`
	// SecretChanges are the numbers of the records that retired a run whose secrets or session no later run took over.
	SecretChanges []int64 `json:"secretChanges,omitempty"`
}

// Source is the kind of process that wrote a record.
type Source string

// The sources.
const (
	SourceCLI   Source = "cli"
	SourceServe Source = "serve"
	SourceAPI   Source = "api"
)

// Journal is one job's records.
type Journal struct {
	Store storage.Store
	Dir   string
	// Secrets are redacted in the text of each appended record. It may be nil.
	Secrets *redact.Set
	// Cache holds the newest record until its directory changes. It may be nil.
	Cache *storage.Cache
}

func (j Journal) getRecordPath(number int64) string {
	return storage.Join(j.Dir, fmt.Sprintf("%06d/%08d.json", number/recordsPerDirectory, number))
}

// NewSuccessor returns the record that follows r, without writing it.
func (r Record) NewSuccessor(state State, note, actor string, now time.Time) Record {
	next := Record{Format: max(r.Format, state.selectFormat()), Number: r.Number + 1, Time: now.UTC(), Actor: actor, Note: note, State: state, PreviousRetirement: r.PreviousRetirement,
		Family: r.Family}
	if r.Current != nil && state.Current != nil && r.Current.Number == state.Current.Number {
		next.RunDirectory = r.RunDirectory
	}
	if len(r.Retired) > 0 {
		next.PreviousRetirement = r.Number
	}
	for _, previous := range r.ListRuns() {
		if slices.ContainsFunc(state.ListRuns(), func(kept *Run) bool { return kept.Number == previous.Number }) {
			continue
		}
		run := *previous
		if run.Phase == PhaseStaged {
			run.Phase, run.Termination = PhaseEnded, &Termination{Outcome: OutcomeWithdrawn, Time: next.Time, Cause: note}
		}
		next.Retired = append(next.Retired, run)
	}
	next.SecretChanges = next.appendSecretChange(r.SecretChanges)
	return next
}

// ListRuns returns those of Next and Current that exist.
func (s State) ListRuns() []*Run {
	return slices.DeleteFunc([]*Run{s.Next, s.Current}, func(run *Run) bool { return run == nil })
}

// Append writes a record from NewSuccessor, or returns ErrWriteConflict.
func (j Journal) Append(ctx context.Context, record Record) error {
	return j.AppendAfter(ctx, nil, record)
}

// AppendAfter is Append for a record whose predecessor is still being appended. waitForPredecessor returns the result of that,
// and record is written only after a success. It is nil if there is nothing to wait for.
func (j Journal) AppendAfter(ctx context.Context, waitForPredecessor func() error, record Record) error {
	if err := record.Validate(); err != nil {
		return fmt.Errorf("internal error: record %d for %s is invalid, and was not written: %w", record.Number, j.Dir, err)
	}
	record.Directory = string(j.getJobDirectory())
	content, err := json.MarshalIndent(j.redactRecord(record), "", " ")
	if err != nil {
		return err
	}
	content = append(content, '\n')
	var reader io.Reader = bytes.NewReader(content)
	if waitForPredecessor != nil {
		reader = storage.Conditional{Content: reader, Wait: waitForPredecessor}
	}
	if err = j.Store.Create(ctx, j.getRecordPath(record.Number), reader); err == nil {
		return nil
	}
	// Only the response may have been lost. No other writer's record has this one's time and actor.
	if stored, _ := storage.ReadFile(ctx, j.Store, j.getRecordPath(record.Number)); bytes.Equal(stored, content) {
		return nil
	}
	if errors.Is(err, fs.ErrExist) {
		return ErrWriteConflict
	}
	return fmt.Errorf("%w: %w", ErrUnwritable, storage.ExplainFull(err))
}
