package process

import (
	"cmp"
	_ "embed"
	"maps"
	"slices"
	"strings"

	"drey/internal/flink"
	"drey/internal/flink/process/fatalexit"
	"drey/internal/flink/process/stateagent"
)

const (
	log4jFile      = "log4j.properties"
	optsKey        = "env.java.opts."
	defaultOptsKey = "env.java.default-opts."
)

//go:embed log4j.properties
var defaultLog4j []byte

// buildConfig merges the cluster's configuration into drey's defaults.
func (s ClusterSetup) buildConfig() flink.Config {
	config := s.getDefaultConfig()
	maps.Copy(config, s.Config)
	if s.needsExitGuard() {
		delete(config, interceptExitKey)
	}
	// The options are also in the configuration, because on YARN Flink starts the TaskManagers itself.
	userOptions := cmp.Or(s.Config[optsKey+"all"], s.Config["env.java.opts"])
	config[optsKey+"all"] = strings.TrimSpace(s.getRequiredJVMOptions() + " " + userOptions)
	return config
}

// getDefaultConfig uses a renamed key's old name, which every version reads and which a user's setting always overrides.
func (s ClusterSetup) getDefaultConfig() flink.Config {
	config := flink.Config{
		"state.checkpoints.num-retained": "3",
		// Both delays would add to the pause of every upgrade. At 0, Flink counts its TaskManagers before it has removed one
		// whose heartbeat timed out, and so requests no replacement.
		"slotmanager.requirement-check.delay":       "1 ms",
		"slotmanager.declare-needed-resource.delay": "1 ms",
		// A job counts as started once its first checkpoint shows.
		"rest.cache.checkpoint-statistics.timeout": "100 ms",
		// Flink collects its metrics only on request. This interval limits how soon a change of the load shows.
		"metrics.fetcher.update-interval": "1000", // Flink 1.18 takes only bare milliseconds.
	}
	if s.IsSession {
		// Each run that waits at the gate occupies one thread.
		config["rest.server.numThreads"] = "32"
		// One job's System.exit must not terminate the others.
		if s.Java < firstJavaWithoutSecurityManager {
			config[interceptExitKey] = "THROW"
		}
	}
	if !setsAnySize(s.Config, JobManager, processSize, flinkSize, heapSize) {
		config[JobManager.formatMemoryKey(processSize)] = "1600m"
	}
	if !SetsTotalMemory(s.Config, TaskManager) && !setsTaskManagerComponents(s.Config) {
		config[TaskManager.formatMemoryKey(processSize)] = "1728m"
	}
	return config
}

// getRequiredJVMOptions opens the JDK packages that Flink accesses, as its default configuration does.
func (s ClusterSetup) getRequiredJVMOptions() string {
	exports := []string{
		"java.base/sun.net.util", "java.rmi/sun.rmi.registry", "java.security.jgss/sun.security.krb5",
		"jdk.compiler/com.sun.tools.javac.api", "jdk.compiler/com.sun.tools.javac.file",
		"jdk.compiler/com.sun.tools.javac.parser", "jdk.compiler/com.sun.tools.javac.tree",
		"jdk.compiler/com.sun.tools.javac.util",
	}
	opens := []string{
		"java.io", "java.lang", "java.lang.reflect", "java.net", "java.nio", "java.text", "java.time", "java.util",
		"java.util.concurrent", "java.util.concurrent.atomic", "java.util.concurrent.locks", "sun.nio.ch",
	}
	var options []string
	for _, name := range exports {
		options = append(options, "--add-exports="+name+"=ALL-UNNAMED")
	}
	for _, name := range opens {
		options = append(options, "--add-opens=java.base/"+name+"=ALL-UNNAMED")
	}
	if s.Java >= 18 && s.Java < firstJavaWithoutSecurityManager {
		options = append(options, "-Djava.security.manager=allow")
	}
	if s.Java >= firstJavaWithoutSecurityManager {
		// Netty and RocksDB need the last two. The first makes an older Java on YARN's nodes ignore them.
		options = append(options, "-XX:+IgnoreUnrecognizedVMOptions", "--sun-misc-unsafe-memory-access=allow", "--enable-native-access=ALL-UNNAMED")
	}
	if s.Java == UnknownJava {
		// Each container has the configuration files in its working directory.
		options = append(options, "-javaagent:"+fatalexit.File, "-javaagent:"+stateagent.File)
	}
	return strings.Join(options, " ")
}

// SetsTotalMemory reports whether a configuration gives a process a total, from which Flink derives the parts.
func SetsTotalMemory(config flink.Config, role Role) bool {
	return setsAnySize(config, role, processSize, flinkSize)
}

// ServesTLS reports whether a configuration enables TLS for Flink's REST API.
func ServesTLS(config flink.Config) bool {
	return strings.EqualFold(strings.TrimSpace(cmp.Or(config["security.ssl.rest.enabled"], config["security.ssl.enabled"])), "true")
}

func setsTaskManagerComponents(config flink.Config) bool {
	return setsAnySize(config, TaskManager, taskHeapSize) && setsAnySize(config, TaskManager, managedSize)
}

func setsAnySize(config flink.Config, role Role, sizes ...string) bool {
	return slices.ContainsFunc(sizes, func(size string) bool { return role.getMemorySetting(config, size) != "" })
}
