package project

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/storage"
)

// Author is who has requested a change, and why.
type Author struct {
	// User is empty unless the request came through the API.
	User, Reason string
}

// CheckReason returns an error unless reason is valid as Author.Reason.
func CheckReason(reason string) error {
	const maxLength = 1000
	if len(reason) > maxLength || strings.ContainsFunc(reason, unicode.IsControl) {
		return NewUsageError(fmt.Sprintf("the reason must be one line of at most %d bytes", maxLength))
	}
	return nil
}

type authorKey struct{}

// WithAuthor attributes the changes that are made with the returned context.
func WithAuthor(ctx context.Context, author Author) context.Context {
	return context.WithValue(ctx, authorKey{}, author)
}

// GetAuthor returns the zero Author unless ctx derives from WithAuthor.
func GetAuthor(ctx context.Context) Author {
	author, _ := ctx.Value(authorKey{}).(Author)
	return author
}

// GetSource returns the kind of the author of ctx.
func (p *Project) GetSource(ctx context.Context) journal.Source {
	if GetAuthor(ctx).User != "" {
		return journal.SourceAPI
	}
	return cmp.Or(p.Source, journal.SourceCLI)
}

// The results of a change.
const (
	ResultDone       = "done"
	ResultFailed     = "failed"
	ResultUnfinished = "unfinished"
)

// AuditEntry is one change.
type AuditEntry struct {
	// Time is when the change began.
	Time time.Time `json:"time"`
	// Job is empty for a change of the project.
	Job string `json:"job"`
	// Run is the job's latest run after the change, or 0.
	Run int `json:"run"`
	// By is the user or the token of an API request, and otherwise the account and host of the process.
	By string `json:"by"`
	// Source is cli, api or serve.
	Source journal.Source `json:"source"`
	// Action is the command, such as up, stop or gc. It is recover for a recovery, and track where drey only completes or records something.
	Action string `json:"action"`
	// Summary is the first step.
	Summary string `json:"summary"`
	// Reason is the text of --reason.
	Reason string `json:"reason"`
	// Result is done, failed, or unfinished if the change is in progress or another command has replaced it.
	Result string `json:"result"`
	// Detail is the last step, or the cause of the failure.
	Detail string `json:"detail"`
}

func (p *Project) getAuditDirectory() string { return storage.Join(p.Directory(), "_audit") }

// RecordChange stores a change that no journal holds, with the error that it ended with. It only reports its own failure.
func (p *Project) RecordChange(ctx context.Context, entry AuditEntry, changeErr error) {
	author := GetAuthor(ctx)
	entry.Time, entry.By, entry.Source, entry.Reason, entry.Result = time.Now().UTC(), cmp.Or(author.User, p.Actor), p.GetSource(ctx), author.Reason, ResultDone
	if changeErr != nil {
		entry.Result, entry.Detail = ResultFailed, changeErr.Error()
	}
	content, err := json.Marshal(p.Secrets.Value(entry))
	if err == nil {
		name := fmt.Sprintf("%s-%.8s.json", entry.Time.Format("20060102T150405.000000Z"), NewNonce())
		err = p.Store.Create(context.WithoutCancel(ctx), storage.Join(p.getAuditDirectory(), name), bytes.NewReader(content))
	}
	if err != nil {
		p.Report(entry.Job, "warning: the audit log lacks this change: "+err.Error(), false)
	}
}

// ListRecordedChanges returns the entries of RecordChange whose job isVisible accepts, the newest first, until it has limit or more.
func (p *Project) ListRecordedChanges(ctx context.Context, isVisible func(job string) bool, limit int) ([]AuditEntry, error) {
	files, err := IgnoreNotExist(p.Store.List(ctx, p.getAuditDirectory()))
	slices.Reverse(files)
	entries := []AuditEntry{}
	for page := range slices.Chunk(files, limit) {
		if err != nil || len(entries) >= limit {
			break
		}
		var read []AuditEntry
		read, err = concurrent.Map(ctx, MaxConcurrentCalls, page, func(file storage.Entry) (AuditEntry, error) { return p.readChange(ctx, file) })
		entries = append(entries, slices.DeleteFunc(read, func(entry AuditEntry) bool { return !isVisible(entry.Job) })...)
	}
	return entries, err
}

func (p *Project) readChange(ctx context.Context, file storage.Entry) (entry AuditEntry, _ error) {
	path := storage.Join(p.getAuditDirectory(), file.Name)
	content, err := storage.ReadFile(ctx, p.Store, path)
	if err == nil && json.Unmarshal(content, &entry) != nil {
		entry = AuditEntry{Time: file.Modified, Summary: path + " is damaged"}
	}
	return entry, err
}
