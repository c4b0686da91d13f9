package multihost

import (
	"slices"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/observe"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/netns"
)

const (
	exitFailed, exitUnknown = 1, 4

	// faultDuration exceeds Flink's heartbeat timeout.
	faultDuration = 30 * time.Second
)

// With two TaskManagers, at least one is on another host than the JobManager.
func TestPartitionsOfOneHost(t *testing.T) {
	runFaults(t, 2, partitionClientFromResourceManager, partitionClientFromJobManager, partitionJobManagerFromResourceManager, partitionTaskManagerFromJobManager)
}

// With one TaskManager, a node remains for a second run while the first is intact.
func TestLostNodesThatStillRunTheJob(t *testing.T) {
	runFaults(t, 1, resumeJobAfterItsReplacement, partitionJobFromResourceManagerAndClient, freezeJobManagerNode)
}

// deployment is a running job under drey serve, as it was before the fault.
type deployment struct {
	*project
	status       observe.Status
	jobManager   *netns.Host
	taskManagers []*netns.Host
}

// runFaults deploys the job in each mode. After each fault it heals the network, and expects that the job recovers
// without a command. Every wait fails on duplicate output, which two runs that commit together would produce.
func runFaults(t *testing.T, parallelism int, faults ...func(deployment)) {
	for _, mode := range []cluster.Mode{cluster.Application, cluster.Session} {
		t.Run(string(mode), func(t *testing.T) {
			p := newSharedProject(t, mode)
			p.writeRelease("first", parallelism)
			p.Run("up")
			p.startSupervisor()
			for index, injectFault := range faults {
				jobManager, taskManagers := p.waitForContainers(parallelism)
				t.Logf("fault %d: the JobManager is on %s, the first TaskManager on %s", index+1, jobManager.Name, taskManagers[0].Name)
				injectFault(deployment{p, p.GetStatus(jobName), jobManager, taskManagers})

				harness.Check(t, network.Heal())
				p.waitForNodeCount(len(hadooptest.NodeHosts))
				p.waitUntil("a healthy run in a live application", func() bool {
					status, applications := p.GetStatus(jobName), p.ListApplications()
					return status.Health == "healthy" && len(applications) == 1 && applications[0].ID == status.ApplicationID
				})
				p.waitForContainers(parallelism)
				p.waitForOutputGrowth()
				p.Run("history", jobName)
			}
		})
	}
}

func (d deployment) partitionFrom(name string, hosts ...*netns.Host) {
	d.T.Helper()
	harness.Must(network.Partition(network.Hosts[name], hosts...))(d.T)
}

// listJobHosts requires a job with one TaskManager.
func (d deployment) listJobHosts() []*netns.Host {
	return slices.Compact([]*netns.Host{d.jobManager, d.taskManagers[0]})
}

func (d deployment) holdFault(duration time.Duration) {
	d.T.Helper()
	deadline := time.Now().Add(duration)
	d.waitUntil("the end of the fault", func() bool { return time.Now().After(deadline) })
}

// assertRunContinues expects that drey reports the outage, and neither stops nor replaces the run.
func (d deployment) assertRunContinues() {
	d.T.Helper()
	up := d.Start("up")
	status := d.GetStatus(jobName)
	up.ExpectExit(exitUnknown)
	assertEqual(d.T, "state", status.State, "unknown")
	assertEqual(d.T, "run", status.Run, d.status.Run)
	d.waitForOutputGrowth()
}

func partitionClientFromResourceManager(d deployment) {
	d.partitionFrom(hadooptest.ResourceManagerHost, network.Hosts[netns.ClientName])
	d.assertRunContinues()
}

func partitionClientFromJobManager(d deployment) {
	d.partitionFrom(netns.ClientName, d.jobManager)
	d.assertRunContinues()
	var reachableHosts []string
	for _, host := range d.taskManagers {
		if name, _, _ := strings.Cut(host.Name, "."); host != d.jobManager {
			reachableHosts = append(reachableHosts, name)
		}
	}
	d.assertHostsInLogs(d.readLogs(), reachableHosts)
}

// YARN kills the TaskManagers on the other nodes, while the JobManager still reaches HDFS and responds to drey.
func partitionJobManagerFromResourceManager(d deployment) {
	d.partitionFrom(hadooptest.ResourceManagerHost, d.jobManager)
	d.waitForNodeCount(2)
	d.waitForOutputGrowthOfRun(d.status.Run + 1)
}

func partitionTaskManagerFromJobManager(d deployment) {
	remoteIndex := slices.IndexFunc(d.taskManagers, func(host *netns.Host) bool { return host != d.jobManager })
	harness.Must(network.Partition(d.jobManager, d.taskManagers[remoteIndex]))(d.T)
	d.holdFault(faultDuration)
}

// YARN considers the containers lost, and only their checkpoints show that they still commit output.
func partitionJobFromResourceManagerAndClient(d deployment) {
	hosts := d.listJobHosts()
	d.partitionFrom(hadooptest.ResourceManagerHost, hosts...)
	d.partitionFrom(netns.ClientName, hosts...)
	d.waitForNodeCount(len(hadooptest.NodeHosts) - len(hosts))
	d.holdFault(faultDuration)
	assertEqual(d.T, "run", d.GetStatus(jobName).Run, d.status.Run)
	d.waitForOutputGrowth()
}

func freezeJobManagerNode(d deployment) {
	d.freezeUntilReplaced(d.jobManager)
}

// No NodeManager kills the replaced run, because its nodes still do not reach the ResourceManager.
func resumeJobAfterItsReplacement(d deployment) {
	hosts := d.listJobHosts()
	thaws := d.freezeUntilReplaced(hosts...)
	d.partitionFrom(hadooptest.ResourceManagerHost, hosts...)
	d.partitionFrom(netns.ClientName, hosts...)
	for _, thaw := range thaws {
		harness.Check(d.T, thaw())
	}
	d.waitForFence()
	d.waitForOutputGrowth()
}

func (d deployment) waitForFence() {
	d.T.Helper()
	d.waitUntil("the replaced run to cancel itself", func() bool {
		return d.jobManager.RunScript(`grep -qs "drey: cancelling job $1" /tmp/hadooptest-*/containers/*/*/jobmanager.*`, string(d.status.FlinkJobID)) == nil
	})
}

func (d deployment) freezeUntilReplaced(hosts ...*netns.Host) (thaws []func() error) {
	d.T.Helper()
	for _, host := range hosts {
		thaws = append(thaws, harness.Must(network.Freeze(host))(d.T))
	}
	d.waitForNodeCount(len(hadooptest.NodeHosts) - len(hosts))
	d.waitForOutputGrowthOfRun(d.status.Run + 1)
	return thaws
}

func (d deployment) waitForOutputGrowthOfRun(expected int) {
	d.T.Helper()
	d.waitUntil("another run", func() bool { return d.GetStatus(jobName).Run != d.status.Run })
	d.waitForOutputGrowth()
	assertEqual(d.T, "run", d.GetStatus(jobName).Run, expected)
}
