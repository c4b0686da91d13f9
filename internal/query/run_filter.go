package query

import (
	"slices"

	"drey/internal/flink"
	"drey/internal/lazyregexp"
)

// maxPendingLines limits the lines that are buffered until the next line that names the run.
const maxPendingLines = 10_000

var (
	logEntryStart = lazyregexp.New(`^\d{4}-\d\d-\d\d`)
	hexID         = lazyregexp.New(`[0-9a-f]{32}`)
	jobMention    = lazyregexp.New(`(?i)\bjob(?:graph|id)?\b.*[0-9a-f]{32}`)
	// A task's lines carry the id of its execution graph, not of its job.
	graphCreation = lazyregexp.New(`execution graph ([0-9a-f]{32}) for job ([0-9a-f]{32})`)
)

type entryOwner int

const (
	noJob entryOwner = iota
	thisRun
	otherJob
)

// runFilter selects one run's entries from the logs of a session: those that name the run or its tasks, and those in
// between that name no job. It matches ids and not times, since a log's time zone is unknown.
type runFilter struct {
	id flink.JobID
	// isLive is true until the run terminates. The entries after the last mention of a live run belong to it too.
	isLive bool
	// isStrict omits the entries that name no job, since another job's code may have written them.
	isStrict bool
	owners   map[string]entryOwner
	logs     map[string]*logPosition
}

// logPosition is the filter's state within one log.
type logPosition struct {
	hasTimestamps, runStarted bool
	owner                     entryOwner
	pending                   []string
}

func newRunFilter(id flink.JobID) *runFilter {
	return &runFilter{id: id, owners: map[string]entryOwner{string(id): thisRun}, logs: map[string]*logPosition{}}
}

// filterLine takes the next line of log, and returns the lines to show now.
func (f *runFilter) filterLine(log, line string) []string {
	if f.logs[log] == nil {
		f.logs[log] = &logPosition{}
	}
	position := f.logs[log]
	startsEntry := logEntryStart().MatchString(line)
	if position.hasTimestamps = position.hasTimestamps || startsEntry; startsEntry || !position.hasTimestamps {
		position.owner = f.findOwner(line)
	}
	position.runStarted = position.runStarted || position.owner == thisRun
	if position.owner == otherJob || position.owner == noJob && f.isStrict || !position.runStarted {
		return nil
	}
	lines := slices.Concat(position.pending, []string{line})
	if position.owner == noJob && !f.isLive {
		position.pending = lines[max(0, len(lines)-maxPendingLines):]
		return nil
	}
	position.pending = nil
	return lines
}

func (f *runFilter) findOwner(line string) entryOwner {
	if match := graphCreation().FindStringSubmatch(line); match != nil {
		if f.owners[match[1]] = thisRun; match[2] != string(f.id) {
			f.owners[match[1]], f.owners[match[2]] = otherJob, otherJob
		}
	}
	ids := hexID().FindAllString(line, -1)
	mentions := func(owner entryOwner) bool {
		return slices.ContainsFunc(ids, func(id string) bool { return f.owners[id] == owner })
	}
	switch {
	case mentions(thisRun):
		return thisRun
	case mentions(otherJob) || len(ids) > 0 && jobMention().MatchString(line):
		return otherJob
	}
	return noJob
}
