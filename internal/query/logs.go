package query

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/project"
	"drey/internal/redact"
	"drey/internal/release"
)

// RunLogs is the source of a run's logs.
type RunLogs struct {
	Run journal.Run
	// List returns the log files with their current sizes.
	List func(context.Context) ([]cluster.Log, error)
	// UnknownSecret is set if the logs may contain a value that this process lacks, and so cannot redact.
	UnknownSecret error

	secrets *redact.Set
}

// FindLogs finds the logs of one of a job's runs, or of its latest run if number is zero.
func FindLogs(ctx context.Context, p *project.Project, job string, number int) (RunLogs, error) {
	head, err := p.Journal(job).ReadHead(ctx)
	if err != nil {
		return RunLogs{}, err
	}
	switch {
	case head.RunCount == 0:
		return RunLogs{}, fmt.Errorf("%s has never run, so it has no logs", job)
	case number == 0 && head.Current.IsLive():
		number = head.Current.Number
	case number == 0:
		number = head.RunCount
	}
	run, err := p.FindRun(ctx, job, head, number)
	if err != nil {
		return RunLogs{}, err
	}
	provider, err := p.Provider(run.Instance.Type)
	logs := RunLogs{Run: run, secrets: p.Secrets, List: func(ctx context.Context) ([]cluster.Log, error) { return provider.ListLogs(ctx, run.Instance) }}
	checkValues := func(job string, r release.Release) {
		if _, err := p.LoadValues(r); err != nil {
			logs.UnknownSecret = project.NewRejectedError("the logs may contain a secret of %s that cannot be redacted: %v", job, err)
		}
	}
	runsByJob, historyErr := p.RefreshSecrets(ctx)
	if historyErr != nil && run.Instance.Mode == cluster.Session {
		logs.UnknownSecret = project.NewRejectedError("the logs may contain a secret of an earlier run that cannot be redacted: %v", historyErr)
	}
	for other, runs := range runsByJob {
		for _, otherRun := range runs {
			if otherRun.Instance.Cluster == run.Instance.Cluster && otherRun.Instance.ID == run.Instance.ID {
				checkValues(other, otherRun.Release)
			}
		}
	}
	checkValues(job, run.Release)
	p.AddSecrets(append(head.ListReleases(), run.Release)...)
	return logs, err
}

// FindRootCause returns the root cause of a run's latest failure, or "" if it has had none.
func FindRootCause(ctx context.Context, p *project.Project, job string, logs RunLogs) (string, error) {
	status, err := observe.GetStatus(ctx, p, job)
	if err != nil {
		return "", err
	}
	run := logs.Run
	if status.Run == run.Number {
		run = *status.Subject
	}
	switch exception, err := findException(ctx, p, status, run); {
	case exception != nil:
		return flink.FormatRootCause(exception.Trace), nil
	case run.HasOutcome(journal.OutcomeLost) || run.HasOutcome(journal.OutcomeWithdrawn):
		return run.Termination.Cause, err
	default:
		return "", err
	}
}

// A tail of N lines is searched in the last N*tailBytesPerLine bytes. A line longer than maxLineBytes is split.
const (
	tailBytesPerLine = 1 << 10
	maxLineBytes     = 1 << 20
)

// LogLine is one redacted line of a log.
type LogLine struct {
	// Log is the name of the log, or "root cause" for the lines that --run appends.
	Log string `json:"log"`
	// Line is the text, without its line break.
	Line     string `json:"line"`
	Location string `json:"-"`
}

// Tail reads logs, each time from the offset that the previous call reached.
type Tail struct {
	// Lines is the number of lines to read from the end of each log, or zero for all.
	Lines int
	// Follow is true if Read will be called again, so that a missing log or an incomplete line may still arrive.
	Follow bool
	// OnlyRun omits the lines of a session's other runs. It requires reading each log from its start.
	OnlyRun bool
	// IsStrict makes OnlyRun also omit the lines that name no job.
	IsStrict bool

	offsets map[string]int64
	filter  *runFilter
}

// Read calls emit with each line that was added to run's logs since the previous call.
func (t *Tail) Read(ctx context.Context, run RunLogs, emit func(LogLine)) error {
	logs, err := run.List(ctx)
	if err != nil {
		return err
	}
	if len(logs) == 0 && !t.Follow {
		return fmt.Errorf("cluster %s has no logs of run %d", run.Run.Instance.Cluster, run.Run.Number)
	}
	if t.offsets == nil {
		t.offsets = map[string]int64{}
	}
	if t.OnlyRun && run.Run.Instance.Mode == cluster.Session {
		if t.filter == nil {
			t.filter = newRunFilter(run.Run.FlinkJobID)
		}
		t.filter.isLive, t.filter.isStrict = run.Run.IsLive(), t.IsStrict
		// Only the JobManager's log maps tasks to the run, so it is read first.
		isTaskManagerLog := func(log cluster.Log) bool { return strings.Contains(log.Name, "taskmanager") }
		taskManagerLogs := slices.DeleteFunc(slices.Clone(logs), func(log cluster.Log) bool { return !isTaskManagerLog(log) })
		logs = append(slices.DeleteFunc(logs, isTaskManagerLog), taskManagerLogs...)
	}
	for _, log := range logs {
		err = errors.Join(err, t.readNew(ctx, log, func(line string) {
			// A secret may end with the line break, so that is removed after redaction.
			emit(LogLine{Log: log.Name, Location: log.Location, Line: strings.TrimSuffix(run.secrets.Text(line), "\n")})
		}))
	}
	return err
}

func (t *Tail) readNew(ctx context.Context, log cluster.Log, emit func(string)) error {
	offset := t.offsets[log.Location]
	if offset > log.Size {
		offset = 0 // The log was rotated.
	}
	if offset == log.Size {
		return nil
	}
	isMidLine := t.filter == nil && t.Lines > 0 && log.Size > int64(t.Lines)*tailBytesPerLine
	if isMidLine {
		offset = log.Size - int64(t.Lines)*tailBytesPerLine
	}
	content, err := log.Open(ctx, offset)
	if err != nil {
		return err
	}
	defer content.Close()

	var lastLines []string
	for reader := bufio.NewReaderSize(io.LimitReader(content, log.Size-offset), maxLineBytes); err == nil; isMidLine = false {
		var line []byte
		if line, err = reader.ReadSlice('\n'); errors.Is(err, bufio.ErrBufferFull) {
			err = nil
		}
		// An incomplete line may end within a secret, so it is read again by the next call.
		if len(line) == 0 || err != nil && t.Follow {
			break
		}
		offset += int64(len(line))
		selected := []string{string(line)}
		if t.filter != nil {
			selected = t.filter.filterLine(log.Location, selected[0])
		}
		switch {
		case isMidLine:
		case t.Lines > 0:
			lastLines = append(lastLines, selected...)
			lastLines = lastLines[max(0, len(lastLines)-t.Lines):]
		default:
			for _, line := range selected {
				emit(line)
			}
		}
	}
	for _, line := range lastLines {
		emit(line)
	}
	t.offsets[log.Location] = offset
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
