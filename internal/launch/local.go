package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	goruntime "runtime"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/project"
	"drey/internal/release"
	"drey/internal/storage"
	"drey/internal/storage/file"
)

// BuildGraph returns the graph of localRelease. It starts no cluster and does not access the state storage.
func BuildGraph(ctx context.Context, p *project.Project, job string, localRelease release.LocalRelease) (*runner.Graph, error) {
	b := Builder{Project: p, Job: observe.NewJob(p, job)}
	p.AddSecrets(localRelease.Release)
	reports, err := b.BuildLocally(ctx, &journal.Run{Release: localRelease.Release}, &localRelease)
	if err == nil && reports.Graph == nil {
		err = fmt.Errorf("the job does not build: %s", flink.FormatRootCause(reports.Failure))
	}
	return reports.Graph, err
}

// BuildLocally runs main() in a JVM on this machine, from the files of localRelease. It sets run's Flink version and job id.
func (b Builder) BuildLocally(ctx context.Context, run *journal.Run, localRelease *release.LocalRelease) (runner.Reports, error) {
	return b.buildWithEnv(ctx, run, localRelease, b.Project.Env)
}

// BuildStoredRelease is BuildLocally for a recorded run, with its stored files and its deployed variable values.
func (b Builder) BuildStoredRelease(ctx context.Context, run *journal.Run) (runner.Reports, error) {
	values, err := b.Project.LoadValues(run.Release)
	if err != nil {
		return runner.Reports{}, fmt.Errorf("%w: %w", runner.ErrNoRuntime, err)
	}
	directory, err := os.MkdirTemp("", "drey-release-")
	if err != nil {
		return runner.Reports{}, err
	}
	defer os.RemoveAll(directory)
	downloaded := release.LocalRelease{Release: run.Release, Sources: map[string]string{}}
	for _, artifact := range run.Release.Artifacts() {
		content, err := artifact.Open(ctx, b.Project.Store, b.Job.GetArtifactDirectory(run.Release))
		if err != nil {
			return runner.Reports{}, err
		}
		downloaded.Sources[artifact.SHA256] = artifact.Path(directory)
		err = file.New(directory).Create(ctx, artifact.Path(directory), content)
		if content.Close(); err != nil && !errors.Is(err, fs.ErrExist) {
			return runner.Reports{}, err
		}
	}
	return b.buildWithEnv(ctx, run, &downloaded, values.Lookup)
}

func (b Builder) buildWithEnv(ctx context.Context, run *journal.Run, localRelease *release.LocalRelease, env release.Env) (runner.Reports, error) {
	runtime := run.Release.Runtime
	if runtime.Version = b.Job.GetFlinkVersion(run.Release); runtime.Version == "" {
		return runner.Reports{}, fmt.Errorf("%w: the cluster's Flink version is not known yet", runner.ErrNoRuntime)
	}
	run.Flink, run.FlinkJobID = runtime.Version, b.Project.GetDefaultFamily(b.Job.Name).NewID()

	local := LocalArtifactStore{Store: b.Project.Store, LocalRelease: localRelease}
	expanded, err := run.Release.Expand(ctx, local, b.Job.Directory.Artifacts(), env)
	if err != nil {
		return runner.Reports{}, err
	}
	if expanded.Jar != "" {
		expanded.Jar = local.getLocalPath(expanded.Jar)
	}
	for i, lib := range expanded.Libs {
		expanded.Libs[i] = local.getLocalPath(lib)
	}
	for _, library := range run.Release.ClusterLibs {
		expanded.Libs = append(expanded.Libs, localRelease.Sources[library.SHA256])
	}
	for i, arg := range expanded.Args {
		if arg.File != "" {
			expanded.Args[i].File = local.getLocalPath(arg.File)
		}
	}
	launchRequest := runner.LaunchRequest{JobID: run.FlinkJobID}
	if err := b.setPrograms(ctx, &launchRequest, run, expanded); err != nil {
		return runner.Reports{}, err
	}
	request := b.NewClusterRequest(run, expanded)
	maps.Copy(request.Config, launchRequest.Config)
	launchRequest.Config = request.Config
	files := listClusterFiles(run.Release, local, b.Job.Directory.Artifacts())
	if python := run.Release.Python; python != nil && !hasInterpreter(python.Interpreter, run.Release.Cluster) {
		return runner.Reports{}, fmt.Errorf("%w: it has no %s", runner.ErrNoRuntime, python.Interpreter)
	}
	return runner.DescribeJob(ctx, runtime, launchRequest, request.Env, files...)
}

// hasInterpreter is false if this machine may lack an interpreter that the nodes of target have.
func hasInterpreter(interpreter string, target cluster.Spec) bool {
	if target.Type == cluster.Local {
		return true
	}
	if strings.HasPrefix(interpreter, release.PythonDirectory+"/") {
		return goruntime.GOOS == "linux"
	}
	return exec.Command(interpreter, "-c", "import pyflink").Run() == nil
}

// LocalArtifactStore serves the artifacts of LocalRelease from their local paths, before they are uploaded.
type LocalArtifactStore struct {
	storage.Store
	LocalRelease *release.LocalRelease
}

func (s LocalArtifactStore) getLocalPath(artifact string) string {
	return s.LocalRelease.Sources[storage.Base(storage.Dir(artifact))]
}

func (s LocalArtifactStore) Open(_ context.Context, artifact string) (io.ReadCloser, error) {
	return os.Open(s.getLocalPath(artifact))
}
