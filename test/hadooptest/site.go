package hadooptest

import (
	"encoding/xml"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"drey/test/ports"
)

// The cluster's users, apart from the superuser, who is the account that started it.
const (
	// Owner and Teammate belong to the group Team. NonMember does not.
	Owner     = "owner"
	Teammate  = "colleague"
	NonMember = "outsider"
	Team      = "team"
)

// SmallQueue has 3.8 GB and runs one application at a time: a second one waits. The other queue is "default".
const SmallQueue = "small"

// MaxContainerMB is the size of the largest container that the cluster grants.
const MaxContainerMB = 8192

type settings map[string]string

var addressKeys = []string{
	"dfs.namenode.rpc-address", "dfs.namenode.http-address", "dfs.namenode.https-address",
	"dfs.datanode.address", "dfs.datanode.http.address", "dfs.datanode.https.address", "dfs.datanode.ipc.address",
	"yarn.resourcemanager.address", "yarn.resourcemanager.scheduler.address", "yarn.resourcemanager.admin.address",
	"yarn.resourcemanager.resource-tracker.address", "yarn.resourcemanager.webapp.address", "yarn.resourcemanager.webapp.https.address",
	"yarn.nodemanager.address", "yarn.nodemanager.localizer.address", "yarn.nodemanager.webapp.address", "yarn.nodemanager.webapp.https.address",
}

var webKeys = map[Daemon]string{
	NameNode: "dfs.namenode.http-address", DataNode: "dfs.datanode.http.address",
	ResourceManager: "yarn.resourcemanager.webapp.address", NodeManager: "yarn.nodemanager.webapp.address",
}

func (c *Cluster) webURL(addresses settings, daemon Daemon) string {
	if c.client.Transport == nil {
		return "http://" + addresses[webKeys[daemon]]
	}
	return "https://" + addresses[strings.NewReplacer("http", "https", "webapp", "webapp.https").Replace(webKeys[daemon])]
}

func allocateAddresses() (settings, error) {
	freePorts, err := ports.Allocate(len(addressKeys))
	addresses := settings{}
	for i, port := range freePorts {
		addresses[addressKeys[i]] = "localhost:" + port
	}
	return addresses, err
}

func (c *Cluster) siteSettings() settings {
	const queues = "yarn.scheduler.capacity.root."
	return settings{
		"fs.defaultFS":   c.HDFS,
		"hadoop.tmp.dir": c.dataDir(),
		"hadoop.user.group.static.mapping.overrides": "dr.who=;" + daemonUser + "=;" + Owner + "=" + Team + ";" + Teammate + "=" + Team + ";" + NonMember + "=",

		"dfs.replication":                 "1",
		"dfs.heartbeat.interval":          "1",
		"dfs.namenode.safemode.extension": "0",
		"dfs.datanode.hostname":           "localhost",
		"dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "10",
		"dfs.client.block.write.locateFollowingBlock.retries":          "10",

		"yarn.application.classpath":                              strings.ReplaceAll(c.Classpath, ":", ","),
		"yarn.log-aggregation-enable":                             "true",
		"yarn.scheduler.minimum-allocation-mb":                    "128",
		"yarn.scheduler.maximum-allocation-mb":                    strconv.Itoa(MaxContainerMB),
		"yarn.resourcemanager.hostname":                           "localhost",
		"yarn.resourcemanager.connect.retry-interval.ms":          "200",
		"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "100",
		"yarn.nodemanager.hostname":                               "localhost",
		"yarn.nodemanager.bind-host":                              "127.0.0.1",
		"yarn.nodemanager.local-dirs":                             c.nodeDir(),
		"yarn.nodemanager.log-dirs":                               filepath.Join(c.dataDir(), "containers"),
		"yarn.nodemanager.resource.memory-mb":                     "32768",
		"yarn.nodemanager.resource.cpu-vcores":                    "64",
		"yarn.nodemanager.container-monitor.enabled":              "false",
		"yarn.nodemanager.disk-health-checker.enable":             "false",

		"yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",

		"yarn.scheduler.capacity.maximum-am-resource-percent": "0.8",
		queues + "queues":                                    "default," + SmallQueue,
		queues + "default.capacity":                          "88",
		queues + SmallQueue + ".capacity":                    "12",
		queues + SmallQueue + ".maximum-capacity":            "12",
		queues + SmallQueue + ".maximum-am-resource-percent": "0.01",
	}
}

func getSiteFile(key string) string {
	switch {
	case strings.HasPrefix(key, "yarn.scheduler.capacity."):
		return "capacity-scheduler.xml"
	case strings.HasPrefix(key, "yarn."):
		return "yarn-site.xml"
	case strings.HasPrefix(key, "ssl.server."):
		return "ssl-server.xml"
	case strings.HasPrefix(key, "ssl.client."):
		return "ssl-client.xml"
	case strings.HasPrefix(key, "httpfs."):
		return "httpfs-site.xml"
	case strings.HasPrefix(key, "dfs."):
		return "hdfs-site.xml"
	}
	return "core-site.xml"
}

const logSettings = `log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d %p %c{1}: %m%n
`

// WriteConfiguration writes a configuration directory that has only the given settings.
func WriteConfiguration(dir string, site map[string]string) error {
	return settings(site).writeFiles(dir)
}

func (s settings) writeFiles(dir string) error {
	type property struct {
		Name  string `xml:"name"`
		Value string `xml:"value"`
	}
	type configuration struct {
		Properties []property `xml:"property"`
	}
	files := map[string][]property{}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		files[getSiteFile(key)] = append(files[getSiteFile(key)], property{key, s[key]})
	}
	for name, properties := range files {
		text, err := xml.MarshalIndent(configuration{properties}, "", "  ")
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, "log4j.properties"), []byte(logSettings), 0o644)
}
