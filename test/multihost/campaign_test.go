package multihost

import (
	"os"
	"slices"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/test/campaign"
	"drey/test/harness"
)

// outputCheckInterval limits the cost of reading all output again.
const outputCheckInterval = time.Second

func TestCampaign(t *testing.T) {
	for _, mode := range []cluster.Mode{cluster.Application, cluster.Session} {
		t.Run(string(mode), func(t *testing.T) {
			requireNetwork(t)
			clock := buildWithSkewedClock(t)
			newHostCampaign(newSharedProject(t, mode), clock).verifyOutputUnderFaults()
		})
	}
}

// hostCampaign is a campaign of partitions, frozen nodes, clock skew and kills.
type hostCampaign struct {
	*project
	campaign *campaign.Campaign
	clock    skewedClock
	// outages are the partitions and freezes that are not healed yet.
	outages         []outage
	outputCheckedAt time.Time
}

type outage struct {
	description string
	endsAt      time.Time
	heal        func() error
}

func newHostCampaign(p *project, clock skewedClock) *hostCampaign {
	c := &hostCampaign{project: p, clock: clock}
	p.Env = append(p.Env, clock.getVariable())
	c.campaign = campaign.New(campaign.System{
		HadoopProject: p.HadoopProject, Binary: clock.binary, Jobs: []string{jobName},
		DreyKills: []campaign.FaultKind{campaign.KillChange, campaign.KillServe}, Injectors: c.listInjectors(), FrequentKinds: frequentKinds,
		// Outages last long, so the faults must follow each other quickly to overlap.
		MinRoundSize: 8, MaxStepWait: 7 * time.Second,
		WriteRelease: c.writeCampaignRelease, Poll: c.pollCluster, ExpectProgress: c.expectGrowthAfterOutages,
	})
	return c
}

func (c *hostCampaign) writeCampaignRelease(job, argument string, parallelism int) {
	section := c.newJob(argument, parallelism)
	if c.hasStandby() {
		// The nodes have memory for three TaskManagers in all.
		section["standby"] = map[int]cluster.StandbyMode{1: cluster.StandbyFull, 2: cluster.StandbyJobManager}[parallelism]
	}
	c.WriteJobFile(keys{"clusters": keys{"main": c.clusterSpec}, "jobs": keys{job: section}, "gc": "30s"})
}

// pollCluster fails the test on duplicate output, which two runs that commit together would produce.
func (c *hostCampaign) pollCluster() {
	c.outages = slices.DeleteFunc(c.outages, func(o outage) bool {
		if time.Now().Before(o.endsAt) {
			return false
		}
		c.campaign.Logf("HEAL %s", o.description)
		harness.Check(c.T, o.heal())
		return true
	})
	if time.Since(c.outputCheckedAt) > outputCheckInterval {
		c.countOutput()
		c.outputCheckedAt = time.Now()
	}
}

func (c *hostCampaign) expectGrowthAfterOutages() func() bool {
	hasGrown := c.expectOutputGrowth()
	return func() bool { return len(c.outages) == 0 && hasGrown() }
}

func (c *hostCampaign) verifyOutputUnderFaults() {
	c.writeCampaignRelease(jobName, "release=0", 1)
	c.campaign.StartJobs()
	if c.hasStandby() {
		c.waitForStandbyOnAnotherNode()
	}
	c.campaign.InjectFaults()

	c.campaign.WaitUntil("one application and one JobManager, besides a standby's", func() bool {
		expected := 1
		if c.campaign.ReadHead(jobName).Standby != nil {
			expected++
		}
		return len(c.ListApplications()) == expected && len(listHostsRunning(jobManagerClass)) == expected
	})
	c.campaign.WaitUntilStable()
	c.campaign.RunDrey("down")
	c.campaign.WaitUntil("no application and no container", func() bool { return len(c.ListApplications()) == 0 && areNodesIdle() })

	// A new download also shows a committed file that has been deleted or rewritten since.
	countBefore := c.countOutput()
	c.RemoveFile("out")
	harness.Check(c.T, os.Mkdir(c.Path("out"), 0o755))
	assertEqual(c.T, "the output has no gap", countBefore > 0, true)
	assertEqual(c.T, "count of numbers", c.countOutput(), countBefore)
	c.campaign.Logf("committed %d numbers, once each", countBefore)
}
