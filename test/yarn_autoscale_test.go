package test

import (
	"testing"

	"drey/internal/cluster"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/tier"
)

func TestYARNAutoscalerStaysWithinItsQueue(t *testing.T) {
	tier.RequireExtended(t)
	const queues = "yarn.scheduler.capacity.root."
	// Beside a run with one TaskManager, the queue's 5.1 GB hold a JobManager and one more TaskManager.
	p := newProject(t).UseHadoop(harness.StartHadoop(t, hadooptest.Options{Settings: map[string]string{
		queues + "default.capacity": "84", queues + "small.capacity": "16", queues + "small.maximum-capacity": "16", queues + "small.maximum-am-resource-percent": "1",
	}}))
	target := harness.With(harness.NewYARNCluster(cluster.Application), "queue", hadooptest.SmallQueue)
	target["config"].(keys)["taskmanager.numberOfTaskSlots"] = "2"
	workload := p.NewWorkload("orders", "cost=25")
	p.WriteJobs(target, jobs{"orders": harness.With(workload.Job, "autoscale", keys{"max": 32})})
	p.Run("up")
	server, _ := startServe(p.Project)

	workload.SetLoad(190, 0) // This needs 5 subtasks.
	server.WaitForOutput("run 1 stopped")
	server.WaitForOutput("stays at a parallelism of 4, because the cluster has no free slots")
	assertRunState(p.Project, "orders", 2, "running")

	workload.DrainAndAssertExactlyOnce()
	p.WaitUntil("the scale-down", func() bool { status := p.GetStatus("orders"); return status.Run > 2 && status.State == "running" })
	p.Start("history", "orders").ExpectExit(0, `scale "count" from 1 to 4`, `from 4 to `)
}
