package plan

import (
	"fmt"

	"drey/internal/cluster"
	"drey/internal/journal"
)

// handleJobManagerFailover applies while YARN replaces Current's JobManager, whose successor may recover the run.
func (d decision) handleJobManagerFailover() liveness {
	run, status := d.Current, d.observed.Current.Cluster
	isStoppingApplication := run.Instance.Mode == cluster.Application && run.Stop != nil
	isNextYARNApplication := d.Next != nil && d.Next.Instance.Type == cluster.YARN && d.Next.Instance.Mode == cluster.Application
	switch {
	case isStoppingApplication && (status.InsufficientResources || status.IsReplacingJobManager()):
		// The next JobManager would not recover a stopping run.
		return d.newClusterTermination("run %d has lost its JobManager while stopping; terminating its cluster")
	case status.InsufficientResources && len(d.ClustersToDelete) > 0:
		return newUnresolved(d.deleteIdleCluster())
	case status.InsufficientResources && isNextYARNApplication && d.observed.Next.Cluster.State == cluster.StateRunning:
		cause := fmt.Sprintf("run %d needs the queue's capacity for another JobManager", run.Number)
		return newUnresolved(d.failNextRun(journal.Failure{Code: CodeInsufficientResources, Cause: cause}))
	}
	return newUnresolved(awaitJobManager(run, d.observed.Current))
}

func awaitJobManager(run *journal.Run, observed RunObservation) Step {
	return newWaitStep(fmt.Sprintf("run %d waits for another JobManager to take over", run.Number), observed.Cluster.Detail)
}

// recordJobManagerURL keeps the run reachable if YARN later loses track of its application.
func (d decision) recordJobManagerURL() Step {
	run := d.editCurrentRun()
	run.Instance.URL = d.observed.Current.Cluster.URL
	return d.recordState("another JobManager has taken run %d over, at %s", run.Number, run.Instance.URL)
}
