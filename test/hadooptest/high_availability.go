package hadooptest

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"drey/test/wait"
	"drey/test/zktest"
)

const nameservice = "pair"

// useHighAvailability assigns the configured addresses to the first NameNode and ResourceManager, and new ones to the
// second.
func (c *Cluster) useHighAvailability(ctx context.Context, site settings) (err error) {
	if c.zooKeeper, err = zktest.Start(ctx); err != nil {
		return err
	}
	standbyAddresses, err := allocateAddresses()
	if err != nil {
		return err
	}
	for key := range standbyAddresses {
		var infix string
		switch {
		case strings.HasPrefix(key, "dfs.namenode."):
			infix = "." + nameservice
		case !strings.HasPrefix(key, "yarn.resourcemanager."):
			continue
		}
		site[key+infix+".m1"], site[key+infix+".m2"] = site[key], standbyAddresses[key]
		delete(site, key)
	}
	c.urls[SecondNameNode], c.urls[SecondResourceManager] = c.webURL(standbyAddresses, NameNode), c.webURL(standbyAddresses, ResourceManager)
	c.HDFS = "hdfs://" + nameservice
	maps.Copy(site, settings{
		"fs.defaultFS":                    c.HDFS,
		"yarn.resourcemanager.zk-address": c.zooKeeper.Address,
		"hadoop.zk.timeout-ms":            "6000",

		"dfs.nameservices":                     nameservice,
		"dfs.ha.namenodes." + nameservice:      "m1,m2",
		"dfs.namenode.shared.edits.dir":        "file://" + filepath.Join(c.dir, "edits"),
		"dfs.client.failover.max.attempts":     "100",
		"dfs.client.failover.sleep.max.millis": "500",

		"dfs.client.failover.proxy.provider." + nameservice: "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider",

		"yarn.resourcemanager.ha.enabled":       "true",
		"yarn.resourcemanager.ha.rm-ids":        "m1,m2",
		"yarn.resourcemanager.hostname.m1":      "localhost",
		"yarn.resourcemanager.hostname.m2":      "localhost",
		"yarn.resourcemanager.cluster-id":       nameservice,
		"yarn.resourcemanager.recovery.enabled": "true",
		"yarn.resourcemanager.store.class":      "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore",

		"yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": "1000",
	})
	return os.Mkdir(filepath.Join(c.dir, "edits"), 0o755)
}

// getIdentityArgs returns the arguments that set the instance id of a highly available daemon.
func (c *Cluster) getIdentityArgs(daemon Daemon) []string {
	switch {
	case c.zooKeeper == nil:
		return nil
	case daemon.mainClass() == NameNode:
		return []string{"-Ddfs.ha.namenode.id=" + daemon.instanceID(), "-Ddfs.namenode.name.dir=file://" + c.nameDir(daemon)}
	case daemon.mainClass() == ResourceManager:
		return []string{"-Dyarn.resourcemanager.ha.id=" + daemon.instanceID()}
	}
	return nil
}

func (c *Cluster) nameDir(daemon Daemon) string {
	return filepath.Join(c.dir, "name-"+daemon.instanceID())
}

// FindActive returns the active instance of NameNode or ResourceManager, or "".
func (c *Cluster) FindActive(ctx context.Context, primary Daemon) Daemon {
	for _, daemon := range []Daemon{primary, primary + standbySuffix} {
		if c.hasResponseText(ctx, daemon, "/isActive", "I am Active") {
			return daemon
		}
	}
	return ""
}

// FailOver kills the active instance of NameNode or ResourceManager, waits until the standby is active, and returns the
// killed instance. ResourceManagers elect their leader; a NameNode is promoted, as by a failover controller.
func (c *Cluster) FailOver(ctx context.Context, primary Daemon) (Daemon, error) {
	killed, successor := c.FindActive(ctx, primary), primary
	if killed == primary {
		successor += standbySuffix
	}
	c.Kill(killed)
	if primary == NameNode {
		return killed, c.promoteNameNode(ctx, successor)
	}
	return killed, wait.Until(ctx, startTimeout, pollInterval, func() bool { return c.FindActive(ctx, primary) == successor })
}

func (c *Cluster) promoteNameNode(ctx context.Context, nameNode Daemon) error {
	return c.runTool(ctx, "hdfs.tools.DFSHAAdmin", "-transitionToActive", "--forceactive", nameNode.instanceID())
}
