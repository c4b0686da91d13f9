package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
)

// recordsPerRead is about the number of records that ten changes write.
const recordsPerRead = 50

// ListChanges returns the latest changes of jobs, and those of the project that isVisible accepts, the newest first. It derives
// a job's from its journal, so a change costs no further write, and a killed command is listed too.
func ListChanges(ctx context.Context, p *project.Project, jobs []string, isVisible func(job string) bool, limit int) ([]project.AuditEntry, error) {
	type jobHead struct {
		job  string
		head journal.Record
	}
	heads, err := concurrent.Map(ctx, project.MaxConcurrentJobs, jobs, func(job string) (jobHead, error) {
		head, _, err := p.Journal(job).ReadLastIntact(ctx, journal.Record{})
		p.AddSecrets(head.ListReleases()...)
		return jobHead{job, head}, err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(heads, func(a, b jobHead) int { return b.head.Time.Compare(a.head.Time) })
	entries, err := p.ListRecordedChanges(ctx, isVisible, limit)
	for _, h := range heads {
		slices.SortStableFunc(entries, compareNewestFirst)
		// A job whose newest record precedes the oldest entry to be returned contributes none, and neither does any later one in heads.
		if err != nil || len(entries) >= limit && h.head.Time.Before(entries[limit-1].Time) {
			break
		}
		var ofJob []project.AuditEntry
		ofJob, err = listJobChanges(ctx, p.Journal(h.job), h.job, h.head, limit)
		entries = append(entries, ofJob...)
	}
	slices.SortStableFunc(entries, compareNewestFirst)
	return entries[:min(limit, len(entries))], err
}

func compareNewestFirst(a, b project.AuditEntry) int { return b.Time.Compare(a.Time) }

func listJobChanges(ctx context.Context, records journal.Journal, job string, head journal.Record, limit int) (entries []project.AuditEntry, _ error) {
	var newestFirst []journal.Record
	// The oldest entry is incomplete unless it starts with the first record.
	for last := head.Number; last > 0 && len(entries) <= limit; last -= recordsPerRead {
		older, err := records.ReadRecords(ctx, last, recordsPerRead)
		if err != nil {
			return nil, err
		}
		newestFirst = append(newestFirst, older...)
		entries = summarizeRecords(job, newestFirst)
	}
	return entries[:min(limit, len(entries))], nil
}

// summarizeRecords returns an entry for each command, the newest first. A record of an older drey is an entry of its own.
func summarizeRecords(job string, newestFirst []journal.Record) (entries []project.AuditEntry) {
	indexes, stagingIndexes := map[string]int{}, map[int]int{}
	var previous journal.Record
	pendingIndex := -1 // The command whose change is in progress, and which serve or another command may complete.
	for _, record := range slices.Backward(newestFirst) {
		command := cmp.Or(record.Command, &journal.Command{ID: fmt.Sprint(record.Number)})
		index, isKnown := indexes[command.ID]
		if !isKnown {
			index, indexes[command.ID] = len(entries), len(entries)
			entries = append(entries, project.AuditEntry{
				Time: record.Time, Job: job, By: cmp.Or(command.User, record.Actor), Source: record.Source, Action: command.Verb,
				Summary: record.Note, Reason: command.Reason,
			})
		}
		entries[index].Run = record.RunCount
		isTransitional := plan.Classify(record.State).IsTransitional()
		switch command.Verb {
		case journal.VerbSavepoint:
			updateResult(&entries[index], previous, record, !isKnown)
		case journal.VerbTrack:
			updateResult(&entries[index], previous, record, isTransitional)
			if pendingIndex >= 0 {
				updateResult(&entries[pendingIndex], previous, record, isTransitional)
			}
		default:
			updateResult(&entries[index], previous, record, isTransitional)
			pendingIndex = index
		}
		if !isTransitional {
			pendingIndex = -1
		}
		if record.RunCount > previous.RunCount {
			stagingIndexes[record.RunCount] = index
		}
		// A batch run's result is that of the command that has started it, whichever process records it.
		if run := record.Current; run.HasOutcome(journal.OutcomeFailed) || run.HasOutcome(journal.OutcomeLost) {
			if staging, isListed := stagingIndexes[run.Number]; isListed && run.IsBatch() {
				entries[staging].Result, entries[staging].Detail = project.ResultFailed, run.Termination.Cause
			}
		}
		previous = record
	}
	slices.Reverse(entries)
	return entries
}

// updateResult applies a record of the change that entry describes.
func updateResult(entry *project.AuditEntry, previous, record journal.Record, isUnfinished bool) {
	switch {
	case record.Command != nil && record.Command.HasFailed:
		entry.Result, entry.Detail = project.ResultFailed, record.Note
	case record.LastFailure != nil && (previous.LastFailure == nil || *previous.LastFailure != *record.LastFailure):
		entry.Result, entry.Detail = project.ResultFailed, record.LastFailure.Cause
	case entry.Result == project.ResultFailed:
	case isUnfinished:
		entry.Result, entry.Detail = project.ResultUnfinished, record.Note
	default:
		entry.Result, entry.Detail = project.ResultDone, record.Note
	}
}
