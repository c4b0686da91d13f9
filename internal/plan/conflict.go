package plan

import "fmt"

// findStartConflict returns the code and message of the first of Observation.Conflicts that forbids a start, or "".
func (d decision) findStartConflict() (Code, string) {
	conflicts, request, job := d.observed.Conflicts, d.request, d.request.Job
	switch owner := conflicts.Owner; {
	case len(conflicts.UntrackedJobs) > 0:
		return CodeUntrackedJob, d.describeUntrackedJob()
	case owner != nil && owner.IsOrphan && owner.IsLive:
		return CodeRunAlive, fmt.Sprintf("that snapshot belongs to %[1]s, which still runs; first drey stop %[1]s, then use its savepoint", owner.Job)
	case owner != nil && !owner.IsOrphan && !request.IsConfirmed:
		return CodeConfirmationRequired, fmt.Sprintf("that snapshot belongs to %s, not to %s; add --yes to confirm", owner.Job, job)
	case request.Fresh:
	case conflicts.RenamedTo != "" && request.From == "":
		return CodeUntrackedState, fmt.Sprintf("was renamed to %s; change its name in the job file.\nIf it is a new job: drey up %s --fresh", conflicts.RenamedTo, job)
	case len(conflicts.Orphans) > 0 && request.From == "":
		return CodeUntrackedState, fmt.Sprintf("%s has state, and the job file no longer names it.\nIf it was renamed to %s: drey rename %[1]s %[2]s\n"+
			"If it is retired: drey stop %[1]s, then drey delete %[1]s\nIf %[2]s is a new job: drey up %[2]s --fresh", conflicts.Orphans[0], job)
	case len(conflicts.SameNameJobs) > 0:
		other := conflicts.SameNameJobs[0]
		return CodeUntrackedJob, fmt.Sprintf("%s runs on %s under this job's name, and drey did not start it.\n"+
			"To carry its state over: drey adopt %s %[1]s\nIf it is another job: drey up %[3]s --fresh", other.ID, other.Cluster, job)
	case conflicts.OldSnapshot != "" && request.From == "":
		return CodeUntrackedState, fmt.Sprintf("drey has no record of this job, but its directories hold state.\n"+
			"If the newest snapshot there is this job's: drey up %s --from %s\nTo start empty: drey up %[1]s --fresh", job, conflicts.OldSnapshot)
	}
	return "", ""
}

func (d decision) describeUntrackedJob() string {
	untracked := d.observed.Conflicts.UntrackedJobs[0]
	return fmt.Sprintf("a copy of this job that the journal does not know runs on %s as %s (%s).\n"+
		"If state: was changed or the journal was moved, put it back. If this is a second deployment, give it another project: name.\n"+
		"Otherwise take the copy over: drey adopt %s %[2]s", untracked.Cluster, untracked.ID, untracked.URL, d.request.Job)
}
