package local

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink/dist"
	"drey/internal/flink/process"
	"drey/internal/flink/runner"
)

const (
	sessionEntrypoint     = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint"
	applicationEntrypoint = "org.apache.flink.container.entrypoint.StandaloneApplicationClusterEntryPoint"
	taskManagerEntrypoint = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"

	runnerJar = "runner.jar"
)

var roles = []process.Role{process.JobManager, process.TaskManager}

// launchPlan holds everything that is needed to start a cluster's processes.
type launchPlan struct {
	directory clusterDirectory
	marker    processMarker
	libraries []cluster.Library
	// jobFiles are stored in jobFilesDir, and linked from the working directory.
	jobFiles []cluster.File
	java     dist.Java
	flink    dist.Distribution
	env      map[string]string
	// files is the content of the configuration directory, by relative path.
	files map[string][]byte
	// inheritedEnv is the part of drey's environment that the processes get.
	inheritedEnv        []string
	jobManagerClasspath []string
	needsKeystore       bool
	defersTaskManager   bool
}

// planLaunch validates request and builds its plan. It writes nothing to the cluster's directory.
func (p *Provider) planLaunch(ctx context.Context, instance cluster.Instance, request cluster.Request) (*launchPlan, error) {
	java, err := selectJava(request)
	if err != nil {
		return nil, err
	}
	if java.Notice != "" {
		p.reportProgress(java.Notice)
	}
	flinkDist, err := dist.FindOrInstall(ctx, request.Runtime, p.reportProgress)
	if err != nil {
		return nil, err
	}
	port, err := findFreePort(ctx)
	if err != nil {
		return nil, err
	}
	l := &launchPlan{
		directory: clusterDirectory(instance.Dir), java: java, flink: flinkDist, env: request.Env, inheritedEnv: p.selectInheritedEnvironment(),
		marker: processMarker{
			id: instance.ID, project: p.project, owner: p.getOwner(), cluster: instance.Cluster, dir: instance.Dir, url: formatRESTURL(port, request.Config),
		},
	}
	l.libraries, l.jobFiles = request.Libraries, request.Files
	setup := process.ClusterSetup{
		Version: flinkDist.Version, Java: java.Major, IsSession: instance.Mode != cluster.Application, LogConfigFiles: request.LogFiles,
	}
	if setup.Config, err = buildConfig(request, l.directory, port); err != nil {
		return nil, err
	}
	l.guardRPC(setup.Config)
	if l.files, err = setup.RenderConfigFiles(); err != nil {
		return nil, err
	}
	l.guardREST(setup.Config)
	if !setup.IsSession {
		l.marker.jobID = request.JobID
		l.files[runnerJar] = runner.Jar
	}
	for _, role := range roles {
		// Paths relative to the working directory need no escaping when they are parsed as URLs.
		command, err := setup.BuildCommand(role, confDir, l.directory.joinPath(logDir))
		if err != nil {
			return nil, err
		}
		l.files[getArgFileName(role)] = formatArgFile(l.buildArguments(role, command))
	}
	return l, nil
}

func (l *launchPlan) buildArguments(role process.Role, command process.Command) []string {
	classpath := process.BuildClasspath(l.flink, l.flink.Home)
	main := []string{sessionEntrypoint}
	if l.marker.jobID != "" {
		classpath = append(classpath, path.Join(confDir, runnerJar))
		main = []string{applicationEntrypoint, "--job-classname", runner.MainClass, "--job-id", string(l.marker.jobID)}
	}
	for index := range l.libraries {
		classpath = append(classpath, getLibraryPath(index))
	}
	if len(l.jobFiles) > 0 {
		classpath = append(classpath, jobFilesDir)
	}
	for _, name := range []string{"HADOOP_CLASSPATH", "HADOOP_CONF_DIR"} {
		if entries := cmp.Or(l.env[name], os.Getenv(name)); entries != "" {
			classpath = append(classpath, entries)
		}
	}
	options := []string{"-Djava.io.tmpdir=" + l.directory.joinPath(tempDir)}
	if role == process.TaskManager {
		main = []string{taskManagerEntrypoint}
	} else {
		// A JobManager starts sooner with the C1 compiler alone, and it processes no records.
		options = append(options, "-XX:TieredStopAtLevel=1")
		classpath = append(classpath, l.jobManagerClasspath...)
	}
	return slices.Concat(options, command.JVMOptions, []string{"-cp", strings.Join(classpath, ":")},
		main, []string{"--configDir", l.directory.joinPath(confDir)}, command.Args)
}

func getArgFileName(role process.Role) string { return string(role) + ".args" }

// formatArgFile keeps arguments, which may be secrets, off the command line that every user of the machine can read.
func formatArgFile(args []string) []byte {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)
	var file []byte
	for _, arg := range args {
		file = fmt.Appendf(file, "\"%s\"\n", escape.Replace(arg))
	}
	return file
}

func selectJava(request cluster.Request) (dist.Java, error) {
	hadoopClasspath := cmp.Or(request.Env["HADOOP_CLASSPATH"], os.Getenv("HADOOP_CLASSPATH"))
	return dist.SelectJava(dist.GetJavaRange(request.Runtime, hadoopClasspath))
}
