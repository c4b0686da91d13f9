package multihost

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"drey/test/campaign"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/netns"
)

const (
	// YARN has lost a node after minFreeze. About half of the partitions are shorter than that.
	minPartition, minFreeze, maxOutage = 3 * time.Second, 22 * time.Second, 40 * time.Second
	minSkew, maxSkew                   = 2 * time.Minute, 10 * time.Minute
)

const (
	partitionJobManager campaign.FaultKind = "partition a JobManager's node from the ResourceManager"
	freezeNode          campaign.FaultKind = "freeze a node"
)

// frequentKinds are the faults after which YARN has lost a JobManager that is alive.
var frequentKinds = []campaign.FaultKind{partitionJobManager, freezeNode}

// A hostSelector returns the candidates for a fault's target.
type hostSelector func() []*netns.Host

func (c *hostCampaign) listInjectors() map[campaign.FaultKind]campaign.Injector {
	selectNamed := func(name string) hostSelector {
		return func() []*netns.Host { return []*netns.Host{network.Hosts[name]} }
	}
	selectRunning := func(class string) hostSelector {
		return func() []*netns.Host { return slices.DeleteFunc(listHostsRunning(class), (*netns.Host).IsFrozen) }
	}
	client, resourceManager := selectNamed(netns.ClientName), selectNamed(hadooptest.ResourceManagerHost)
	jobManagers, taskManagers, busyNodes := selectRunning(jobManagerClass), selectRunning(taskManagerClass), selectRunning(containerClass)
	injectors := map[campaign.FaultKind]campaign.Injector{
		partitionJobManager:                         c.newPartition(jobManagers, resourceManager),
		"partition a TaskManager from a JobManager": c.newPartition(taskManagers, jobManagers),
		"partition drey from a node":                c.newPartition(client, busyNodes),
		"partition drey from the ResourceManager":   c.newPartition(client, resourceManager),
		freezeNode:                c.newFreeze(busyNodes),
		"set drey's clock ahead":  c.newClockSkew(1),
		"set drey's clock behind": c.newClockSkew(-1),
		"kill a JobManager":       c.newKill(jobManagers, jobManagerClass),
		"kill a TaskManager":      c.newKill(taskManagers, taskManagerClass),
	}
	if c.hasStandby() {
		injectors["kill the standby's JobManager"] = c.killStandby
	}
	return injectors
}

func drawDuration(random *rand.Rand, minimum, maximum time.Duration) time.Duration {
	return (minimum + time.Duration(random.Int64N(int64(maximum-minimum)))).Truncate(time.Second)
}

// drawElement returns nil if elements is empty.
func drawElement[T any](random *rand.Rand, elements []*T) *T {
	if len(elements) == 0 {
		return nil
	}
	return elements[random.IntN(len(elements))]
}

func (c *hostCampaign) addOutage(description string, duration time.Duration, heal func() error) {
	c.campaign.Logf("%s for %s", description, duration)
	c.outages = append(c.outages, outage{description, time.Now().Add(duration), heal})
}

func (c *hostCampaign) newPartition(selectHosts, selectPeers hostSelector) campaign.Injector {
	return func(random *rand.Rand) bool {
		duration, hosts, peers := drawDuration(random, minPartition, maxOutage), selectHosts(), selectPeers()
		for _, index := range random.Perm(len(hosts)) {
			host := hosts[index]
			if peer := drawElement(random, slices.DeleteFunc(slices.Clone(peers), func(peer *netns.Host) bool { return peer == host })); peer != nil {
				c.addOutage(fmt.Sprintf("partition of %s from %s", host.Name, peer.Name), duration, harness.Must(network.Partition(host, peer))(c.T))
				return true
			}
		}
		return false
	}
}

func (c *hostCampaign) newFreeze(selectHosts hostSelector) campaign.Injector {
	return func(random *rand.Rand) bool {
		duration, host := drawDuration(random, minFreeze, maxOutage), drawElement(random, selectHosts())
		if host != nil {
			c.addOutage("freeze of "+host.Name, duration, harness.Must(network.Freeze(host))(c.T))
		}
		return host != nil
	}
}

// newClockSkew steps the clock of every drey process. The skew lasts until the next one.
func (c *hostCampaign) newClockSkew(sign time.Duration) campaign.Injector {
	return func(random *rand.Rand) bool {
		skew := sign * drawDuration(random, minSkew, maxSkew)
		c.campaign.Logf("skew of %s", skew)
		harness.Check(c.T, c.clock.setSkew(skew))
		return true
	}
}

func (c *hostCampaign) newKill(selectHosts hostSelector, class string) campaign.Injector {
	return func(random *rand.Rand) bool {
		host := drawElement(random, selectHosts())
		if host == nil {
			return false
		}
		c.campaign.Logf("kill on %s", host.Name)
		target := drawElement(random, listJVMs(host, class))
		return target != nil && target.Kill() == nil
	}
}
