package spec

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.yaml.in/yaml/v4"

	"drey/internal/release"
)

const manualValue = "manual"

// runSchedule is when a batch job runs. The zero value is that of a continuous job.
type runSchedule struct {
	Schedule
	source scalar
}

func (s *runSchedule) decodeNode(key, value *yaml.Node) error {
	*s = runSchedule{}
	if err := s.source.decodeNode(key, value); err != nil || s.source.raw == manualValue {
		return err
	}
	return s.Schedule.decodeNode(key, value)
}

// Schedule returns when serve runs a job.
func (f *File) Schedule(job string) Schedule { return f.jobs[job].Schedule.Schedule }

// IsManual reports whether a job has schedule: manual, so that only drey run starts it.
func (f *File) IsManual(job string) bool { return f.jobs[job].Schedule.source.raw == manualValue }

func (j *jobEntry) isBatch() bool {
	return j.Schedule.source.isSet() && j.Schedule.source.raw != offValue
}

// applyTimeZone sets the time zone of the job's schedules, and rejects the keys that contradict a schedule.
func (j *jobEntry) applyTimeZone(fileScope *scope) {
	if j.isBatch() && j.Standby.isSet() && j.Standby.raw != offValue {
		fileScope.failf(j.Standby, "job %s has a schedule, so it cannot have a standby; set standby: off for it", j.name.raw)
	}
	if !j.TimeZone.isSet() {
		return
	}
	location, err := time.LoadLocation(j.TimeZone.raw)
	if err != nil || location == time.Local {
		fileScope.failf(j.TimeZone, "time-zone is %q, which is not in this machine's time zone database; write a name such as Europe/Zurich", j.TimeZone.raw)
	}
	j.Schedule.location, j.Savepoints.location = location, location
}

// ResolveRun is Resolve for drey run. Each of arguments gives a value to ${NAME} in the job's args, settings or script.
func (f *File) ResolveRun(ctx context.Context, name string, env release.Env, arguments map[string]string) (release.LocalRelease, error) {
	all := release.GetScheduleArguments(f.Schedule(name).toLocalTime(time.Now()))
	maps.Copy(all, arguments)
	local, err := f.resolveJob(ctx, name, env, &release.Batch{Arguments: all})
	for _, argument := range slices.Sorted(maps.Keys(arguments)) {
		if _, isUsed := local.Release.GetArguments()[argument]; err == nil && !isUsed {
			err = f.wrapError(f.jobs[name].name.errorf("job %s does not use --arg %s; write ${%[2]s} in its args, its config or its script", name, argument))
		}
	}
	return local, err
}

// recordVariable records that the release reads name, from the batch run's arguments or else from the environment.
func (r *resolver) recordVariable(name string) {
	if value, isArgument := r.arguments[name]; !isArgument {
		r.Release.Variables[name] = release.Fingerprint{}
	} else if r.Release.Batch.Arguments == nil {
		r.Release.Batch.Arguments = map[string]string{name: value}
	} else {
		r.Release.Batch.Arguments[name] = value
	}
}

// getProgramEnv returns the variables of the keys that are expanded for each run. A path is resolved once, so it has no arguments.
func (r *resolver) getProgramEnv() release.Env { return r.env.WithArguments(r.arguments) }
