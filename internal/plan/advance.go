package plan

import (
	"fmt"
	"slices"

	"drey/internal/journal"
)

// advanceJob returns the next step of the work that the journal holds.
func (d decision) advanceJob() Step {
	current, observed, lifecycle := d.Current, d.observed.Current, Classify(d.State)
	switch {
	case d.unresolved != nil:
		return *d.unresolved
	case d.lacksSlotsInLostCluster():
		return d.cancelRunInLostCluster()
	case observed.Job != nil && observed.Cluster.URL != "" && observed.Cluster.URL != current.Instance.URL:
		return d.recordJobManagerURL()
	case observed.Cluster.TaskManagerMissing && lifecycle != LifecycleStopping:
		return restartTaskManager(current, observed)
	}
	switch lifecycle {
	case LifecycleStopping:
		return d.advanceStop()
	case LifecycleReplacing, LifecycleStaged:
		return d.advanceNext()
	case LifecycleStarting:
		return d.advanceStart()
	case LifecycleRollbackPending:
		return d.stageRollback()
	default:
		if len(d.ClustersToDelete) > 0 {
			return d.deleteIdleCluster()
		}
		return d.concludeRequest()
	}
}

func restartTaskManager(run *journal.Run, observed RunObservation) Step {
	return newStep(ActionRestartTaskManager, "the cluster has no TaskManager; starting one").withTarget(run, observed)
}

func (d decision) deleteIdleCluster() Step {
	instance := d.ClustersToDelete[0]
	d.ClustersToDelete = slices.Clone(d.ClustersToDelete[1:])
	return Step{Action: ActionDeleteIdleCluster, Reason: fmt.Sprintf("cluster %s is no longer needed", instance.ID), State: d.State, Instance: instance}
}

func launchRun(run *journal.Run, observed RunObservation, format string) Step {
	if observed.Submission.State == SubmissionInProgress {
		return newStep(ActionWait, format, run.Number)
	}
	return newStep(ActionLaunch, format, run.Number).withTarget(run, observed)
}
