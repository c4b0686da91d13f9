package hadooptest

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"drey/test/kdctest"
	"drey/test/netns"
)

// The hosts of a cluster with Options.Network. The DataNode runs beside the NameNode.
const (
	HDFSHost            = "hdfs"
	ResourceManagerHost = "resourcemanager"
)

// NodeHosts have one NodeManager each.
var NodeHosts = []string{"node1", "node2", "node3"}

// ListHostNames returns the hosts that Options.Network must have.
func ListHostNames() []string {
	return slices.Concat([]string{HDFSHost, ResourceManagerHost}, NodeHosts)
}

// NodeManagerOn returns the NodeManager of one of NodeHosts.
func NodeManagerOn(host string) Daemon { return NodeManager + Daemon(hostSeparator+host) }

const hostSeparator = "@"

func (c *Cluster) listNodeManagers() []Daemon {
	if c.network == nil {
		return []Daemon{NodeManager}
	}
	var daemons []Daemon
	for _, host := range NodeHosts {
		daemons = append(daemons, NodeManagerOn(host))
	}
	return daemons
}

// findHost returns the host that runs a daemon. Tools run on HDFSHost.
func (c *Cluster) findHost(daemon Daemon) *netns.Host {
	if _, name, isNode := strings.Cut(string(daemon), hostSeparator); isNode {
		return c.network.Hosts[name]
	}
	if daemon == ResourceManager {
		return c.network.Hosts[ResourceManagerHost]
	}
	return c.network.Hosts[HDFSHost]
}

// dataDir is where the daemons write. With Options.Network, each host has its own directory at this path.
func (c *Cluster) dataDir() string {
	if c.network == nil {
		return c.dir
	}
	return filepath.Join("/tmp", filepath.Base(c.dir))
}

// assignHosts replaces localhost in c.addresses. All hosts read the same configuration.
func (c *Cluster) assignHosts() {
	for key, address := range c.addresses {
		host := c.findHost(NameNode).Name
		switch {
		case strings.HasPrefix(key, "yarn.resourcemanager."):
			host = c.findHost(ResourceManager).Name
		case strings.HasPrefix(key, "yarn.nodemanager."):
			host = "0.0.0.0"
		}
		c.addresses[key] = strings.Replace(address, "localhost", host, 1)
	}
}

// useHosts restores Hadoop's defaults for the settings that suit only a single host.
func (c *Cluster) useHosts(site settings) {
	for _, key := range []string{
		"dfs.datanode.hostname", "yarn.nodemanager.hostname", "yarn.nodemanager.bind-host", "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms",
	} {
		delete(site, key)
	}
	site["yarn.resourcemanager.hostname"] = c.findHost(ResourceManager).Name
	_, port, _ := net.SplitHostPort(c.addresses[webKeys[NodeManager]])
	for _, daemon := range c.listNodeManagers() {
		c.urls[daemon] = "http://" + net.JoinHostPort(c.findHost(daemon).Name, port)
	}
}

func (c *Cluster) listQualifiedHostNames() (names []string) {
	for _, name := range ListHostNames() {
		names = append(names, c.network.Hosts[name].Name)
	}
	return names
}

// startNetworkKDC starts the KDC on the client, and moves its krb5.conf to where every host can read it.
func (c *Cluster) startNetworkKDC(ctx context.Context) (err error) {
	if c.KDC, err = kdctest.StartAt(ctx, c.network.Hosts[netns.ClientName].Address, 0); err != nil {
		return err
	}
	config, err := os.ReadFile(c.KDC.Config)
	c.KDC.Config = filepath.Join(c.dir, "krb5.conf")
	return errors.Join(err, os.WriteFile(c.KDC.Config, config, 0o644))
}

// createDirectories creates the directory of the configuration, and dataDir on every host.
func (c *Cluster) createDirectories() (err error) {
	if c.network == nil {
		c.dir, err = os.MkdirTemp("", "hadooptest-")
		return err
	}
	if c.dir, err = os.MkdirTemp(netns.SharedDirectory, "hadooptest-"); err != nil {
		return err
	}
	for _, name := range ListHostNames() {
		err = errors.Join(err, c.network.Hosts[name].RunScript(`mkdir "$1"`, c.dataDir()))
	}
	return err
}

// cleanUpHosts kills the processes of every host, and deletes its dataDir.
func (c *Cluster) cleanUpHosts() (err error) {
	for _, name := range ListHostNames() {
		host := c.network.Hosts[name]
		host.KillProcesses()
		err = errors.Join(err, host.RunScript(`rm -r "$1"`, c.dataDir()))
	}
	return err
}
