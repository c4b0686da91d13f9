package multihost

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/netns"
)

// maxPlacementRetries is how often drey replaces a standby that YARN has placed on the run's node.
const maxPlacementRetries = 2

// The frozen run resumes beside its successor, and no NodeManager kills it until the partition is healed.
func TestStandbyTakesOverFromAFrozenNode(t *testing.T) {
	p := newSharedProject(t, cluster.Application)
	p.writeReleaseWithStandby(cluster.StandbyFull)
	p.Run("up")
	p.startSupervisor()
	standby, runHost := p.waitForStandbyOnAnotherNode()
	d := deployment{project: p, status: p.GetStatus(jobName), jobManager: runHost}

	thaws := d.freezeUntilReplaced(runHost)
	successor := p.readHead().Current
	assertEqual(t, "Flink job id", successor.FlinkJobID, standby.FlinkJobID)
	assertEqual(t, "writer of the restored checkpoint", successor.Restored.Run, d.status.Run)

	d.partitionFrom(hadooptest.ResourceManagerHost, runHost)
	d.partitionFrom(netns.ClientName, runHost)
	harness.Check(t, thaws[0]())
	d.waitForFence()
	p.waitForOutputGrowth()
	harness.Check(t, network.Heal())
	p.waitUntil("YARN to kill the replaced JobManager", func() bool {
		jobManager, _ := findJobManager(d.status.ApplicationID)
		return jobManager == nil
	})
	p.waitForOutputGrowth()
	assertEqual(t, "run", p.GetStatus(jobName).Run, successor.Number)
}

func (c *hostCampaign) hasStandby() bool { return c.clusterSpec["mode"] == cluster.Application }

// findJobManager returns the JobManager of an application and its host, or nil.
func findJobManager(applicationID string) (*process.Process, *netns.Host) {
	for _, name := range hadooptest.NodeHosts {
		candidates := listJVMs(network.Hosts[name], jobManagerClass)
		index := slices.IndexFunc(candidates, func(candidate *process.Process) bool {
			command, _ := candidate.Cmdline() // It may have exited.
			return strings.Contains(command, applicationID)
		})
		if index >= 0 {
			return candidates[index], network.Hosts[name]
		}
	}
	return nil, nil
}

// waitForStandbyOnAnotherNode returns a ready standby, and the host of the run's JobManager.
func (p *project) waitForStandbyOnAnotherNode() (standby journal.Standby, runHost *netns.Host) {
	p.T.Helper()
	p.waitUntil("a ready standby on another node than the run", func() bool {
		head := p.readHead()
		if head.Standby == nil || p.GetStatus(jobName).Standby != plan.StandbyReady {
			return false
		}
		standby = *head.Standby
		_, runHost = findJobManager(head.Current.Instance.ID)
		jobManager, standbyHost := findJobManager(standby.Instance.ID)
		hasNoRetries := head.StandbyLoss != nil && head.StandbyLoss.Count >= maxPlacementRetries
		if jobManager != nil && standbyHost == runHost && hasNoRetries {
			harness.Check(p.T, jobManager.Kill())
		}
		return jobManager != nil && standbyHost != runHost
	})
	return standby, runHost
}

func (c *hostCampaign) killStandby(*rand.Rand) bool {
	standby := c.campaign.ReadHead(jobName).Standby
	if standby == nil {
		return false
	}
	jobManager, _ := findJobManager(standby.Instance.ID)
	return jobManager != nil && jobManager.Kill() == nil
}
