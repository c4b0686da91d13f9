// Package process computes the files, classpath, memory and command line of Flink's processes. It does no I/O, so
// the caller supplies their directories.
package process

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/google/shlex"

	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/flink/process/fatalexit"
	"drey/internal/flink/process/stateagent"
)

// Role is a kind of Flink process, as it appears in Flink's keys and log file names.
type Role string

// The processes of a cluster.
const (
	JobManager  Role = "jobmanager"
	TaskManager Role = "taskmanager"
)

// ClusterSetup holds the settings that all processes of one cluster share.
type ClusterSetup struct {
	Version flink.Version
	// Java is the major version of the Java that runs them.
	Java int
	// IsSession: many jobs share the cluster.
	IsSession bool
	// Config overrides drey's defaults.
	Config flink.Config
	// LogConfigFiles are the user's log settings, by file name.
	LogConfigFiles map[string][]byte
}

// Command is a command line without its classpath and main class: java JVMOptions -cp CLASSPATH CLASS Args.
type Command struct {
	// MemoryBytes is the process's total memory.
	MemoryBytes int64
	JVMOptions  []string
	Args        []string
}

// BuildClasspath returns a distribution's jars below home, in Flink's order: flink-dist is last, so that any other jar
// can override it.
func BuildClasspath(flinkDist dist.Distribution, home string) []string {
	jars := append(slices.Clone(flinkDist.LibraryJars), flinkDist.DistJar)
	for i, jar := range jars {
		jars[i] = path.Join(home, jar)
	}
	return jars
}

// ListAgentJars returns the Java agents that BuildCommand expects in the configuration directory, by file name.
func (s ClusterSetup) ListAgentJars() map[string][]byte {
	files := map[string][]byte{stateagent.File: stateagent.Jar}
	if s.Java >= firstJavaWithoutSecurityManager {
		files[fatalexit.File] = fatalexit.Jar
	}
	if s.needsExitGuard() {
		files[exitGuardFile] = exitGuardJar
	}
	return files
}

// RenderConfigFiles returns the content of the configuration directory, by file name.
func (s ClusterSetup) RenderConfigFiles() (map[string][]byte, error) {
	files := s.ListAgentJars()
	files[log4jFile] = defaultLog4j
	maps.Copy(files, s.LogConfigFiles)
	name, content, err := s.buildConfig().MarshalFile(s.Version)
	if err != nil {
		return nil, err
	}
	files[name] = content
	return files, nil
}

// BuildCommand returns the command of a process that reads its configuration from confDir and writes logDir/ROLE.log.
func (s ClusterSetup) BuildCommand(role Role, confDir, logDir string) (Command, error) {
	config := s.buildConfig()
	command, err := computeMemoryOptions(role, config)
	if err != nil {
		return Command{}, err
	}
	command.JVMOptions = append(command.JVMOptions, "-XX:+IgnoreUnrecognizedVMOptions")
	if s.Java >= firstJavaWithoutSecurityManager && s.Java != UnknownJava {
		command.JVMOptions = append(command.JVMOptions, "-javaagent:"+path.Join(confDir, fatalexit.File))
	}
	if s.Java != UnknownJava {
		command.JVMOptions = append(command.JVMOptions, "-javaagent:"+path.Join(confDir, stateagent.File))
	}
	if s.needsExitGuard() {
		command.JVMOptions = append(command.JVMOptions, "-javaagent:"+path.Join(confDir, exitGuardFile))
	}
	if role == JobManager {
		// A submit sleeps on a thread of this pool while its JobMaster's start needs another, and the default is one thread
		// fewer than there are cores. The runner allows one submit fewer than this at a time.
		command.JVMOptions = append(command.JVMOptions, "-Djava.util.concurrent.ForkJoinPool.common.parallelism=64")
	}
	logPrefix := path.Join(logDir, string(role))
	for _, key := range []string{defaultOptsKey + "all", optsKey + "all", defaultOptsKey + string(role), optsKey + string(role)} {
		options, err := shlex.Split(config[key])
		if err != nil {
			return Command{}, fmt.Errorf("%s has an unclosed quote or ends in a backslash", key)
		}
		for _, option := range options {
			// Flink documents this variable for the paths of garbage collection logs and heap dumps.
			command.JVMOptions = append(command.JVMOptions, strings.ReplaceAll(option, "${FLINK_LOG_PREFIX}", logPrefix))
		}
	}
	command.JVMOptions = append(command.JVMOptions,
		"-Dlog.file="+logPrefix+".log",
		"-Dlog4j.configuration=file:"+path.Join(confDir, log4jFile),
		"-Dlog4j.configurationFile=file:"+path.Join(confDir, log4jFile),
		"-Dlogback.configurationFile=file:"+path.Join(confDir, "logback.xml"))
	return command, nil
}
