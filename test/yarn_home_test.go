package test

import (
	"os"
	"testing"

	"drey/internal/cluster"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/tier"
)

// The queue holds two JobManagers and one TaskManager. The first run's main() outlives its job, and so would keep that TaskManager.
func TestAnotherFlinkHomeIsDeployedByNameInAnAlmostFullQueue(t *testing.T) {
	tier.RequireExtended(t)
	p := harness.New(t).UseHadoop(harness.StartHadoop(t, hadooptest.Options{Settings: map[string]string{
		"yarn.scheduler.capacity.root." + hadooptest.SmallQueue + ".maximum-am-resource-percent": "1",
	}}))
	linkFlinkHome(p.Project, "lib/*")
	p.WriteFile("flink/lib/private.properties", "password=secret")
	harness.Check(t, os.Chmod(p.Path("flink/lib/private.properties"), 0o600))
	target := harness.With(harness.NewYARNCluster(cluster.Application), "queue", hadooptest.SmallQueue)
	p.WriteFile("hold", "")
	writeJobWithFlinkHome(p.Project, "flink", target, p.NewCounterJob("job", "holdAfter="+p.Path("hold")))
	p.Run("up")

	p.WriteFile("flink/usrlib/rules.txt", "rule")
	p.RemoveFile("flink/lib/private.properties")
	p.Start("plan", "--exit-code").ExpectExit(0, "drey up job deploys them")
	p.Start("up").ExpectExit(0, "usrlib/rules.txt", "drey up job deploys them")
	assertEqual(t, "run", p.GetStatus("job").Run, 1)

	p.Start("up", "job").ExpectExit(0, "no capacity for the TaskManagers of both runs", "running as run 2")
	p.WaitForOutputGrowth("job")
}
