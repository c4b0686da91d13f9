package flink

import (
	"path"
	"strings"
)

// The keys of high availability. Every version reads all of their names.
var (
	HAType          = Key{"high-availability.type", "high-availability", "recovery.mode"}
	HAStorageDir    = Key{"high-availability.storageDir", "high-availability.zookeeper.storageDir", "recovery.zookeeper.storageDir"}
	ZooKeeperQuorum = Key{"high-availability.zookeeper.quorum", "", "recovery.zookeeper.quorum"}
	ZooKeeperRoot   = Key{"high-availability.zookeeper.path.root", "", "recovery.zookeeper.path.root"}
)

// HighAvailability holds a configuration's settings for JobManager failover.
type HighAvailability struct {
	// Type is "zookeeper" in any case, or the name of a factory class. It is empty when high availability is off.
	Type       string
	StorageDir string
	// Quorum lists ZooKeeper's servers. Root is the parent of each cluster's ZooKeeper node.
	Quorum, Root string
}

// HighAvailability reads the configuration as Flink does.
func (c Config) HighAvailability() HighAvailability {
	get := func(key Key) string {
		value, _ := c.Get(key)
		return strings.TrimSpace(value)
	}
	ha := HighAvailability{Type: get(HAType), StorageDir: get(HAStorageDir)}
	if ha.Type == "" || strings.EqualFold(ha.Type, "none") || strings.EqualFold(ha.Type, "standalone") {
		return HighAvailability{}
	}
	if ha.UsesZooKeeper() {
		ha.Quorum, ha.Root = get(ZooKeeperQuorum), "/flink"
		if _, set := c.Get(ZooKeeperRoot); set {
			ha.Root = path.Join("/", get(ZooKeeperRoot))
		}
	}
	return ha
}

// IsEnabled reports whether high availability is configured.
func (h HighAvailability) IsEnabled() bool { return h.Type != "" }

// UsesZooKeeper reports whether ZooKeeper elects the JobManager.
func (h HighAvailability) UsesZooKeeper() bool { return strings.EqualFold(h.Type, "zookeeper") }
