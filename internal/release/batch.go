package release

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// The arguments that a schedule gives to each run.
const (
	ScheduledTimeArgument = "DREY_SCHEDULED_TIME"
	ScheduledDateArgument = "DREY_SCHEDULED_DATE"
)

// Batch marks a release that runs to its end once for each request, and may execute several jobs.
type Batch struct {
	// Arguments holds, by name, the value of each variable that the program gets from --arg or from its schedule.
	Arguments map[string]string `json:"arguments,omitempty"`
}

// GetScheduleArguments returns the arguments for a due time, in its time zone.
func GetScheduleArguments(due time.Time) map[string]string {
	return map[string]string{ScheduledTimeArgument: due.Format(time.RFC3339), ScheduledDateArgument: due.Format(time.DateOnly)}
}

// WithScheduledTime returns a batch release with the arguments for due that it uses.
func (r Release) WithScheduledTime(due time.Time) Release {
	arguments := GetScheduleArguments(due)
	maps.DeleteFunc(arguments, func(name, _ string) bool { return r.GetArguments()[name] == "" })
	r.Batch = &Batch{}
	if len(arguments) > 0 { // An empty map is read back from the journal as nil.
		r.Batch.Arguments = arguments
	}
	return r
}

// GetArguments returns nil unless r is a batch release with arguments.
func (r Release) GetArguments() map[string]string {
	if r.Batch == nil {
		return nil
	}
	return r.Batch.Arguments
}

// FormatArguments returns NAME=VALUE for each argument of a batch release.
func (r Release) FormatArguments() string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(r.GetArguments())) {
		words = append(words, name+"="+quoteIfAmbiguous(r.Batch.Arguments[name]))
	}
	return strings.Join(words, " ")
}

// WithArguments returns an Env in which arguments override env.
func (env Env) WithArguments(arguments map[string]string) Env {
	return func(name string) (string, bool) {
		if value, isGiven := arguments[name]; isGiven {
			return value, true
		}
		return env(name)
	}
}

// isDeployed reports whether ${name} had a value when r was resolved. Otherwise its default stays in effect, whatever
// this process's environment has.
func (r Release) isDeployed(name string) bool {
	_, isVariable := r.Variables[name]
	_, isArgument := r.GetArguments()[name]
	return isVariable || isArgument
}
