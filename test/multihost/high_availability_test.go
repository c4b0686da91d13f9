package multihost

import (
	"maps"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/plan"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/netns"
	"drey/test/zktest"
)

// reactionTimeout spans several polls of drey serve, and several checkpoints.
const reactionTimeout = 6 * time.Second

// ZooKeeper runs on the client.
func TestPartitionsWithHighAvailability(t *testing.T) {
	p := newSharedProject(t, cluster.Application)
	zooKeeper := harness.Must(zktest.StartAt(t.Context(), network.Hosts[netns.ClientName].Address))(t)
	t.Cleanup(func() { harness.Check(t, zooKeeper.Stop()) })
	maps.Copy(p.clusterSpec["config"].(keys), keys{
		"high-availability.type":                             "zookeeper",
		"high-availability.storageDir":                       "hdfs:///tmp/ha-" + p.Name,
		"high-availability.zookeeper.quorum":                 zooKeeper.Address,
		"high-availability.zookeeper.client.session-timeout": "8000",
	})
	p.writeRelease("first", 1)
	p.Run("up")
	p.startSupervisor()
	jobManager, taskManagers := p.waitForContainers(1)
	t.Logf("the JobManager is on %s, the TaskManager on %s", jobManager.Name, taskManagers[0].Name)
	d := deployment{p, p.GetStatus(jobName), jobManager, taskManagers}
	partitionLeaderFromResourceManagerThenZooKeeper(d)
	restartResourceManagerDuringSecondAttempt(d)
}

// YARN starts a second JobManager, which may take the run over only when the first has lost its lease.
func partitionLeaderFromResourceManagerThenZooKeeper(d deployment) {
	d.partitionFrom(hadooptest.ResourceManagerHost, d.jobManager)
	d.waitUntil("a second JobManager", func() bool { return len(listHostsRunning(jobManagerClass)) == 2 })
	d.holdFault(reactionTimeout)

	d.partitionFrom(netns.ClientName, d.jobManager)
	d.waitUntil("the second JobManager to run the job", func() bool {
		status := d.GetStatus(jobName)
		return status.State == "running" && status.URL != d.status.URL
	})
	d.waitForOutputGrowth()
	harness.Check(d.T, network.Heal())
	d.waitForNodeCount(len(hadooptest.NodeHosts))
	d.waitForContainers(1)
	d.assertSameRunGrows()
}

// The partition lets the standby's JobManager register with the restarted ResourceManager before the run's does.
func restartResourceManagerDuringSecondAttempt(d deployment) {
	d.writeReleaseWithStandby(cluster.StandbyJobManager)
	_, runHost := d.waitForStandbyOnAnotherNode()
	d.partitionFrom(hadooptest.ResourceManagerHost, runHost)
	d.Hadoop.Kill(hadooptest.ResourceManager)
	restartResult := make(chan error, 1)
	go func() { restartResult <- d.Hadoop.Restart(d.T.Context(), hadooptest.ResourceManager) }()
	d.waitUntil("a ready standby beside an unregistered run", func() bool {
		status := d.GetStatus(jobName)
		return status.Standby == plan.StandbyReady && strings.Contains(status.Detail, "the ResourceManager has restarted")
	})
	d.holdFault(reactionTimeout)
	harness.Check(d.T, network.Heal())
	harness.Check(d.T, <-restartResult)
	d.waitUntil("the run to register", func() bool { return d.GetStatus(jobName).State == "running" })
	d.assertSameRunGrows()
}

func (d deployment) assertSameRunGrows() {
	d.T.Helper()
	d.waitForOutputGrowth()
	assertEqual(d.T, "run", d.GetStatus(jobName).Run, d.status.Run)
}
