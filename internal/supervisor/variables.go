package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
)

// variableCheck lists the deployed values of a job that this process cannot obtain.
type variableCheck struct {
	// missingErr is a *release.MissingValuesError if the next launch would lack a value.
	missingErr error
	unknown    UnknownVariable
}

func checkVariables(p *project.Project, state journal.State) variableCheck {
	check := variableCheck{unknown: findUnknownVariable(p, state.Current, state.Next)}
	switch plan.Classify(state) {
	case plan.LifecycleNew, plan.LifecycleDeleted, plan.LifecycleFinished:
	case plan.LifecycleRollbackPending:
		_, check.missingErr = p.LoadValues(*state.LastGoodRelease)
	default:
		_, check.missingErr = p.LoadValues(cmp.Or(state.Next, state.Current).Release)
	}
	return check
}

// UnknownVariable names a variable whose deployed value this process does not know, and so cannot redact.
// It is empty if all values are known.
type UnknownVariable string

// findUnknownVariable skips nil runs.
func findUnknownVariable(p *project.Project, runs ...*journal.Run) UnknownVariable {
	for _, run := range runs {
		if run == nil {
			continue
		}
		_, err := p.LoadValues(run.Release)
		if missing, ok := errors.AsType[*release.MissingValuesError](err); ok {
			return UnknownVariable(slices.Concat(missing.Unset, missing.Changed)[0])
		}
	}
	return ""
}

// Withhold returns text, which a job or its cluster wrote, or an explanation if text may contain the unknown value.
func (v UnknownVariable) Withhold(text string) string {
	if v == "" || text == "" {
		return text
	}
	return v.Explain()
}

// Explain returns the message that replaces withheld text.
func (v UnknownVariable) Explain() string {
	return fmt.Sprintf("withheld: the text may contain the deployed value of ${%s}, which drey serve does not know and cannot redact", string(v))
}

// FindUnknownVariable checks a job's current and next run, and otherRun unless it is nil. With includeCluster it
// also checks the other jobs of the same cluster, whose output is in a session's logs.
func (s *Supervisor) FindUnknownVariable(job Job, includeCluster bool, otherRun *journal.Run) UnknownVariable {
	runs := []*journal.Run{otherRun, job.Head.Current, job.Head.Next}
	if includeCluster {
		for _, m := range s.jobs.listMonitors() {
			if status := m.getStatus(); status.Cluster == job.Cluster {
				runs = append(runs, status.Head.Current, status.Head.Next)
			}
		}
	}
	return findUnknownVariable(s.Project(), runs...)
}
