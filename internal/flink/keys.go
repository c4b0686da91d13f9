package flink

import (
	"slices"
	"strings"
)

// Key is a setting that drey reads or writes. Flink has renamed many, and ignores a name that it does not know.
type Key struct {
	name string
	// before120 is the name up to Flink 1.19, if that differs.
	before120 string
	// deprecated is a still older name that every version reads.
	deprecated string
}

// The keys that drey reads or writes.
var (
	CheckpointDir      = Key{"execution.checkpointing.dir", "state.checkpoints.dir", "state.backend.fs.checkpointdir"}
	SavepointDir       = Key{"execution.checkpointing.savepoint-dir", "state.savepoints.dir", "savepoints.state.backend.fs.dir"}
	CreateSubdir       = Key{"execution.checkpointing.create-subdir", "state.checkpoints.create-subdir", ""}
	CheckpointStorage  = Key{"execution.checkpointing.storage", "state.checkpoint-storage", ""}
	Retention          = Key{"execution.checkpointing.externalized-checkpoint-retention", "", ""}
	NumRetained        = Key{"execution.checkpointing.num-retained", "state.checkpoints.num-retained", ""}
	CheckpointInterval = Key{"execution.checkpointing.interval", "", ""}
	RestorePath        = Key{"execution.state-recovery.path", "execution.savepoint.path", ""}
	IgnoreUnclaimed    = Key{"execution.state-recovery.ignore-unclaimed-state", "execution.savepoint.ignore-unclaimed-state", ""}
	ClaimMode          = Key{"execution.state-recovery.claim-mode", "execution.savepoint-restore-mode", ""}
	Parallelism        = Key{"parallelism.default", "", ""}
	PipelineName       = Key{"pipeline.name", "", ""}
	FixedJobID         = Key{"$internal.pipeline.job-id", "", ""}
	StateBackend       = Key{"state.backend.type", "", "state.backend"}
)

// ReservedKeys are set by drey, which overrides the user's settings.
var ReservedKeys = []Key{
	CheckpointDir, SavepointDir, CreateSubdir, CheckpointStorage, Retention, RestorePath, IgnoreUnclaimed, ClaimMode, FixedJobID,
}

// knownKeys are the ReservedKeys, and the other commonly used keys that have several names.
var knownKeys = slices.Concat(ReservedKeys, []Key{
	NumRetained, StateBackend, HAType, HAStorageDir, ZooKeeperQuorum, ZooKeeperRoot,
	{"execution.checkpointing.incremental", "state.backend.incremental", ""},
	{"execution.checkpointing.data-inline-threshold", "state.storage.fs.memory-threshold", "state.backend.fs.memory-threshold"},
	{"execution.checkpointing.unaligned.enabled", "", "execution.checkpointing.unaligned"},
	{"execution.checkpointing.aligned-checkpoint-timeout", "", "execution.checkpointing.alignment-timeout"},
	{"execution.state-recovery.from-local", "", "state.backend.local-recovery"},
	{"execution.buffer-timeout.interval", "", "execution.buffer-timeout"},
	{"pipeline.operator-chaining.enabled", "", "pipeline.operator-chaining"},
	{"restart-strategy.type", "", "restart-strategy"},
	{"state.changelog.enabled", "", "state.backend.changelog.enabled"},
	{"env.java.opts.all", "", "env.java.opts"},
})

// LookupKey returns the key that has the given name. Most keys have no other name.
func LookupKey(name string) Key {
	if index := slices.IndexFunc(knownKeys, func(key Key) bool { return key.HasName(name) }); index >= 0 {
		return knownKeys[index]
	}
	return Key{name: name}
}

// IsReserved reports whether name belongs to one of the ReservedKeys.
func IsReserved(name string) bool { return slices.Contains(ReservedKeys, LookupKey(name)) }

// HasName reports whether name is one of the key's names.
func (k Key) HasName(name string) bool {
	return name != "" && slices.Contains([]string{k.name, k.before120, k.deprecated}, name)
}

// Name returns the key's preferred name in a Flink version.
func (k Key) Name(v Version) string {
	if k.before120 != "" && !v.AtLeast("1.20") {
		return k.before120
	}
	return k.name
}

// Names returns every name of the key, the one that Flink prefers first.
func (k Key) Names() []string {
	return slices.DeleteFunc([]string{k.name, k.before120, k.deprecated}, func(name string) bool { return name == "" })
}

// Get returns a key's value under any of its names.
func (c Config) Get(key Key) (string, bool) {
	for _, name := range key.Names() {
		if value, ok := c[name]; ok {
			return value, true
		}
	}
	return "", false
}

// Set writes a key under its preferred name in a Flink version, and deletes its other names.
func (c Config) Set(v Version, key Key, value string) {
	c.Delete(key)
	c[key.Name(v)] = value
}

// Delete removes a key under all of its names.
func (c Config) Delete(key Key) { key.DeleteFrom(c) }

// DeleteFrom removes the key from settings under all of its names.
func (k Key) DeleteFrom[V any](settings map[string]V) {
	for _, name := range k.Names() {
		delete(settings, name)
	}
}

var (
	clusterPrefixes = []string{
		"akka.", "blob.", "classloader.", "cluster.", "containerized.", "env.", "events.reporter", "external-resource",
		"flink.hadoop.", "flink.yarn.", "fs.", "gs.", "heartbeat.", "high-availability", "historyserver.", "io.tmp.dirs",
		"jmx.", "job-result-store.", "jobmanager.", "jobstore.", "kubernetes.", "metrics.reporter", "metrics.scope.",
		"pekko.", "plugin.", "presto.s3.", "process.", "queryable-state.", "recovery.", "resourcemanager.", "rest.", "s3.",
		"s3a.", "security.", "slot.", "slotmanager.", "taskmanager.", "traces.reporter", "web.", "yarn.", "zookeeper.",
	}
	// Flink reads these from the job's configuration, despite their prefixes.
	jobPrefixes = []string{"taskmanager.memory.managed.consumer-weights", "taskmanager.network.adaptive-partitioner."}

	addressKeys = []string{
		"blob.server.port", "jobmanager.bind-host", "jobmanager.rpc.address", "jobmanager.rpc.bind-port",
		"jobmanager.rpc.port", "jobmanager.web.address", "jobmanager.web.port", "rest.address", "rest.bind-address",
		"rest.bind-port", "rest.port", "taskmanager.bind-host", "taskmanager.data.bind-port", "taskmanager.data.port",
		"taskmanager.host", "taskmanager.rpc.bind-port", "taskmanager.rpc.port", "web.address", "web.port",
	}
)

// IsClusterOnly reports whether Flink reads a setting only as a cluster starts, so that a job in a session cannot
// change it.
func IsClusterOnly(key string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	return slices.ContainsFunc(clusterPrefixes, hasPrefix) && !slices.ContainsFunc(jobPrefixes, hasPrefix) || NumRetained.HasName(key)
}

// IsAddress reports whether a setting is the host or the port on which a Flink process listens.
func IsAddress(key string) bool { return slices.Contains(addressKeys, key) }
