package server

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/project"
	"drey/internal/query"
	"drey/internal/spec"
)

const (
	defaultLineCount, maxLineCount = 200, 5000
	maxFollowedRuns                = 8
)

// followedRun holds the last lines of one run. A session's log must be read from its start to find them, so later requests
// read only what was added.
type followedRun struct {
	id       flink.JobID
	isStrict bool
	mutex    sync.Mutex
	tail     query.Tail
	lines    map[string][]query.LogLine
}

// logCache holds the runs whose logs were requested last.
type logCache struct {
	mutex sync.Mutex
	runs  []*followedRun
}

func (c *logCache) getRun(id flink.JobID, isStrict bool) *followedRun {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	run := &followedRun{id: id, isStrict: isStrict}
	if index := slices.IndexFunc(c.runs, func(other *followedRun) bool { return other.id == id && other.isStrict == isStrict }); index >= 0 {
		run = c.runs[index]
		c.runs = slices.Delete(c.runs, index, index+1)
	}
	c.runs = append(c.runs[max(0, len(c.runs)+1-maxFollowedRuns):], run)
	return run
}

// readLines returns the last count lines of each log.
func (f *followedRun) readLines(ctx context.Context, logs query.RunLogs, count int) ([]query.LogLine, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	// YARN moves the logs of a terminated application, so the offsets no longer apply.
	if f.lines == nil || !logs.Run.IsLive() {
		f.tail, f.lines = query.Tail{Lines: maxLineCount, OnlyRun: true, IsStrict: f.isStrict}, map[string][]query.LogLine{}
	}
	f.tail.Follow = logs.Run.IsLive()
	err := f.tail.Read(ctx, logs, func(line query.LogLine) {
		kept := f.lines[line.Log]
		f.lines[line.Log] = append(kept[max(0, len(kept)+1-maxLineCount):], line)
	})
	if len(f.lines) > 0 {
		f.tail.Lines = 0
	}
	lines := []query.LogLine{}
	for _, name := range slices.Sorted(maps.Keys(f.lines)) {
		lines = append(lines, f.lines[name][max(0, len(f.lines[name])-count):]...)
	}
	return lines, err
}

func (s *Server) getLogs(ctx context.Context, r jobRequest) (any, error) {
	tail, tailErr := r.parseIntParameter("tail", defaultLineCount, maxLineCount)
	run, runErr := r.parseIntParameter("run", 0, max(r.job.Head.RunCount, 1))
	if err := errors.Join(tailErr, runErr); err != nil {
		return nil, err
	}
	logs, err := query.FindLogs(ctx, r.project, r.name, run)
	if err != nil {
		return nil, err
	}
	switch unknown := r.supervisor.FindUnknownVariable(r.job, logs.Run.Instance.Mode == cluster.Session, &logs.Run); {
	case unknown == "" && logs.UnknownSecret == nil:
	case !r.isVisible(""): // The reason may name another job.
		return nil, project.NewRejectedError("the logs are withheld, since they may contain a secret that cannot be redacted; a viewer of the whole project sees which")
	case unknown != "":
		return nil, project.NewRejectedError("%s", unknown.Explain())
	default:
		return nil, logs.UnknownSecret
	}
	// As for drey logs, naming a run omits the lines of a session's other jobs. A role that does not cover them omits all that may be theirs.
	lines := []query.LogLine{}
	if isRestricted := !r.mayReadWholeLog(logs.Run.Instance); run > 0 || isRestricted {
		lines, err = s.logs.getRun(logs.Run.FlinkJobID, isRestricted).readLines(ctx, logs, tail)
	} else {
		err = (&query.Tail{Lines: tail}).Read(ctx, logs, func(line query.LogLine) { lines = append(lines, line) })
	}
	if err != nil && len(lines) > 0 { // The node of one log may be down.
		return append(lines, query.LogLine{Log: "unreadable logs", Line: err.Error()}), nil
	}
	return lines, err
}

// mayReadWholeLog needs the role admin for a session that drey has not started, since other projects may use it.
func (v view) mayReadWholeLog(instance cluster.Instance) bool {
	if instance.Mode == cluster.Session && !instance.Owned {
		return v.principal.GetRole("") >= spec.Admin
	}
	return v.isVisible("")
}
