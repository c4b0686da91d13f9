package snapshot

import (
	"maps"
	"slices"
)

// Match assigns the lineage to a job, given each job's operator ids.
//
// It sets Job if exactly one job has the same operators and the lineage has no Ambiguity. Otherwise it sets Candidates to
// the jobs with the same operators or, if there are none, to the jobs that have all stateful operators.
func (l *Lineage) Match(jobs map[string][]string) {
	var same, compatible []string
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		ids := set[string]{}
		for _, id := range jobs[name] {
			ids.add(id)
		}
		switch {
		case hasSameOperators(l.Operators, ids):
			same = append(same, name)
		case canRestoreState(l.Operators, ids):
			compatible = append(compatible, name)
		}
	}
	// Scan marks all lineages with the same operators as ambiguous, so no job is assigned twice.
	switch {
	case len(same) == 1 && l.Ambiguity == "":
		l.Job = same[0]
	case len(same) > 0:
		l.Candidates = same
	default:
		l.Candidates = compatible
	}
}

func hasSameOperators(snapshot []Operator, job set[string]) bool {
	return len(job) > 0 && len(job) == len(snapshot) && !slices.ContainsFunc(snapshot, func(o Operator) bool { return !job.has(o.ID) })
}

// canRestoreState reports whether snapshot has stateful operators, and job has all of them.
func canRestoreState(snapshot []Operator, job set[string]) bool {
	return slices.ContainsFunc(snapshot, func(o Operator) bool { return o.HasState }) &&
		!slices.ContainsFunc(snapshot, func(o Operator) bool { return o.HasState && !job.has(o.ID) })
}
