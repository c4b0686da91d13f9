package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/flink/process"
	"drey/internal/storage"
	"drey/internal/storage/file"
)

// ErrNoRuntime means that this machine lacks the Flink or the Java to build a job.
var ErrNoRuntime = errors.New("it cannot be built on this machine")

// DescribeJob runs a job's main() in a JVM of its own, until it submits the job. It installs nothing. files are in
// the JVM's working directory and on its class path.
func DescribeJob(ctx context.Context, runtime flink.Runtime, request LaunchRequest, env map[string]string, files ...cluster.File) (Reports, error) {
	flinkDist, flinkErr := dist.FindInstalled(runtime)
	java, javaErr := dist.FindJava(runtime.Version)
	if err := cmp.Or(flinkErr, javaErr); err != nil {
		return Reports{}, fmt.Errorf("%w: %w", ErrNoRuntime, err)
	}
	dir, err := os.MkdirTemp("", "drey-describe-")
	if err != nil {
		return Reports{}, err
	}
	defer os.RemoveAll(dir)

	setup := process.ClusterSetup{Version: runtime.Version, Java: java.Major, Config: request.Config}
	jvm, err := setup.BuildCommand(process.JobManager, dir, dir)
	if err != nil {
		return Reports{}, err
	}
	jar := filepath.Join(dir, "runner.jar")
	err = os.WriteFile(jar, Jar, 0o600)
	for name, content := range setup.ListAgentJars() {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	if err != nil {
		return Reports{}, err
	}
	request.JournalURI, request.ReportsURI = "", storage.URI(dir)
	encoded, err := request.Encode()
	if err != nil {
		return Reports{}, err
	}
	workingDir := filepath.Join(dir, "work")
	fileEntries, err := cluster.WriteFiles(ctx, workingDir, files)
	if err := errors.Join(err, os.MkdirAll(workingDir, 0o700)); err != nil {
		return Reports{}, err
	}
	classpath := strings.Join(slices.Concat(process.BuildClasspath(flinkDist, flinkDist.Home), []string{jar}, fileEntries), string(os.PathListSeparator))
	command := exec.CommandContext(ctx, java.Path, append(jvm.JVMOptions, "-XX:TieredStopAtLevel=1", "-Djava.io.tmpdir="+dir, "-cp", classpath, MainClass)...)
	command.Dir, command.Stdin, command.Env = workingDir, strings.NewReader(encoded), os.Environ()
	for name, value := range env {
		command.Env = append(command.Env, name+"="+value)
	}
	output, _ := command.CombinedOutput() // The result is in the reports, not in the exit status.

	reports, err := ReadReports(ctx, file.New(dir), dir)
	if reports.Graph == nil && reports.Failure == "" {
		reports.Failure = "the JVM exited before main() had built a job: " + string(output)
	}
	return reports, errors.Join(err, ctx.Err())
}
