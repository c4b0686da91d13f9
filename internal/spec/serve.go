package spec

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/adhocore/gronx"
	"go.yaml.in/yaml/v4"

	"drey/internal/cluster"
	"drey/internal/release"
)

// offValue disables a key, such as one that defaults sets.
const offValue = "off"

// Schedule is an interval or a cron expression. The zero Schedule is never due.
type Schedule struct {
	interval time.Duration
	cron     string
	// location is nil for UTC.
	location *time.Location
}

const minScheduleInterval = time.Second

func (s *Schedule) decodeNode(key, value *yaml.Node) error {
	var source scalar
	if err := source.decodeNode(key, value); err != nil {
		return err
	}
	interval, intervalErr := parseIntervalStrictly(source.raw)
	cron := Schedule{cron: source.raw}
	hasCronSyntax := len(strings.Fields(source.raw)) == 5 || source.raw[0] == '@'
	switch {
	case source.raw == offValue:
		*s = Schedule{}
	case intervalErr == nil && interval >= minScheduleInterval:
		*s = Schedule{interval: interval}
	case hasCronSyntax && gronx.IsValid(source.raw) && !cron.Last(time.Now()).IsZero():
		*s = cron
	default:
		return source.errorf(`%s is %q, which is not a schedule; write an interval of a second or more such as 6h, `+
			`a cron expression in quotes such as "30 3 * * *", or off`, source.key, source.raw)
	}
	return nil
}

// Last returns the latest due time, or the zero time if there is none. The result is the same on every machine. A time that the
// zone's clock shows twice is due once, and one that it skips is due at the same instant by the earlier offset.
func (s Schedule) Last(now time.Time) time.Time {
	local := s.toLocalTime(now)
	for wallClock := toWallClock(local); ; {
		tick := s.findLastTick(wallClock)
		if tick.IsZero() {
			return tick
		}
		due := time.Date(tick.Year(), tick.Month(), tick.Day(), tick.Hour(), tick.Minute(), tick.Second(), tick.Nanosecond(), local.Location())
		// For a skipped time, time.Date may use the later offset, and so return an instant before the gap.
		if shortfall := tick.Sub(toWallClock(due)); shortfall > 0 {
			due = due.Add(shortfall)
		}
		if !due.After(now) {
			return due
		}
		wallClock = tick.Add(-time.Nanosecond)
	}
}

// toWallClock returns what the clock of t's zone shows, written as UTC.
func toWallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

func (s Schedule) toLocalTime(t time.Time) time.Time { return t.In(cmp.Or(s.location, time.UTC)) }

// findLastTick takes and returns a wall-clock time, written as UTC.
func (s Schedule) findLastTick(wallClock time.Time) time.Time {
	if s.interval > 0 {
		return wallClock.Truncate(s.interval)
	}
	if s.cron == "" {
		return time.Time{}
	}
	last, err := gronx.PrevTickBefore(s.cron, wallClock.Truncate(time.Minute), true)
	if err != nil {
		return time.Time{}
	}
	return last
}

// Recovery is the policy by which serve restarts a failed job. Zero Attempts disables it.
type Recovery struct {
	Attempts int
	// Backoff is the wait before the second attempt, and doubles for each one after.
	Backoff time.Duration
	// ResetAfter is how long a run must be healthy before the attempt count is reset.
	ResetAfter time.Duration
}

var defaultRecovery = Recovery{Attempts: 10, Backoff: 10 * time.Second, ResetAfter: 10 * time.Minute}

// Counting the attempts reads one journal record for each.
const maxRecoveryAttempts = 100

func (r *Recovery) decodeNode(key, value *yaml.Node) error {
	*r = defaultRecovery
	if value.Kind == yaml.ScalarNode && value.Value == offValue {
		r.Attempts = 0
		return nil
	}
	var keys recoveryKeys
	if err := decodeKeys(key.Value, value, &keys); err != nil {
		return err
	}
	err := cmp.Or(
		parseInto(&r.Attempts, keys.Attempts.scalar, keys.Attempts.raw, parseCount),
		parseInto(&r.Backoff, keys.Backoff.scalar, keys.Backoff.raw, parseIntervalStrictly),
		parseInto(&r.ResetAfter, keys.ResetAfter.scalar, keys.ResetAfter.raw, parseIntervalStrictly))
	if r.Attempts > maxRecoveryAttempts {
		return keys.Attempts.errorf("attempts is %d, which is over the limit of %d; lower it", r.Attempts, maxRecoveryAttempts)
	}
	return err
}

// Recovery returns a job's recovery policy, or the default for an unknown job.
func (f *File) Recovery(job string) Recovery { return cmp.Or(f.jobs[job].Recovery, defaultRecovery) }

// Standby returns the mode of a job's standby, which is empty for off and for an unknown job.
func (f *File) Standby(job string) cluster.StandbyMode {
	if mode := f.jobs[job].Standby.raw; mode != offValue {
		return cluster.StandbyMode(mode)
	}
	return ""
}

func (f *File) checkStandby(job jobEntry, fileScope *scope) {
	target := f.Clusters[job.cluster]
	switch mode := cluster.StandbyMode(job.Standby.raw); {
	case mode == "" || mode == offValue:
	case mode != cluster.StandbyJobManager && mode != cluster.StandbyFull:
		fileScope.failf(job.Standby, "standby is %q; write off, jobmanager or full", mode)
	case target.Mode != cluster.Application || !target.IsOwned():
		fileScope.failf(job.Standby, "job %s cannot have a standby on cluster %s, which is a session; "+
			"use a local or YARN cluster with mode: application, or set standby: off for this job", job.name.raw, target.Name)
	}
}

// Savepoints returns when serve takes a savepoint of a job.
func (f *File) Savepoints(job string) Schedule { return f.jobs[job].Savepoints }

// Alerts passes each address under alerts to accept, with a name that contains no secret. Load does not read their
// variables. Any error is an *Error.
func (f *File) Alerts(env release.Env, accept func(name, address string) error) error {
	for i, source := range f.alerts {
		name := fmt.Sprintf("address %d of alerts", i+1)
		address, err := release.Text(source.raw).Expand(env)
		if err == nil {
			err = accept(name, strings.TrimSpace(address))
		}
		if err != nil {
			return f.wrapError(source.errorf("%s: %w", name, err))
		}
	}
	return nil
}
