// Package spec reads drey.yaml. Load validates the file's structure and reads no other file, so that a job can be stopped
// even if its jar is missing. Resolve converts one job to a release.
package spec

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"drey/internal/cluster"
	"drey/internal/fetch"
	"drey/internal/release"
	"drey/internal/storage"
	"drey/internal/yamltree"
)

// maxFileSize is the limit on every file that this package reads.
const maxFileSize = release.MaxScriptSize

// File is a job file, or the result of merging several. It is safe for concurrent use.
type File struct {
	// Paths are the arguments of Load.
	Paths []string
	// Dir is the first file's absolute directory, with symbolic links resolved.
	Dir     string
	Project string
	// State is in the form of storage.Clean.
	State    string
	Clusters map[string]cluster.Spec
	// GC is the schedule on which serve runs gc.
	GC Schedule
	// Roles apply to the users who sign in to serve.
	Roles []Grant

	// Fetcher downloads the files that are not on this machine. Resolve needs it only for a job that has one.
	Fetcher *fetch.Fetcher

	root         *yaml.Node
	alerts       scalarList
	flink        flinkKeys
	clusterKeys  map[string]clusterKeys
	clusterNames []string
	jobs         map[string]jobEntry
	jobNames     []string
}

// Load reads the job file at path, and merges each of overridePaths into it. Any error is an *Error.
func Load(path string, env release.Env, overridePaths ...string) (*File, error) {
	file := &File{Paths: append([]string{path}, overridePaths...)}
	err := file.readFiles()
	if err == nil {
		err = file.decodeRoot(env)
	}
	if err != nil {
		return nil, file.wrapError(err)
	}
	return file, nil
}

// Name identifies the files in a message.
func (f *File) Name() string { return strings.Join(f.Paths, " + ") }

// Jobs returns the jobs' names in the order of the file.
func (f *File) Jobs() []string { return slices.Clone(f.jobNames) }

// ClusterOf returns a job's cluster, or the zero Spec for an unknown job.
func (f *File) ClusterOf(job string) cluster.Spec { return f.Clusters[f.jobs[job].cluster] }

// IsEnabled is false for a job with enabled: false.
func (f *File) IsEnabled(job string) bool { return !f.jobs[job].isDisabled }

// Keep returns a job's retention policy, or the default for an unknown job.
func (f *File) Keep(job string) Keep { return cmp.Or(f.jobs[job].Keep, Keep{Count: defaultKeepCount}) }

func (f *File) readFiles() (err error) {
	if f.root, err = parseJobFile(f.Paths[0]); err != nil {
		return err
	}
	if f.Dir, err = getCanonicalDirectory(f.Paths[0]); err != nil || len(f.Paths) == 1 {
		return err
	}
	// This flattens the first file's settings, as every later file's are.
	if f.root, err = mergeNodes(nil, nil, f.root); err != nil {
		return err
	}
	for i, path := range f.Paths[1:] {
		override, err := parseJobFile(path, resetTag, overrideTag)
		// A truncated file would otherwise select the first file's project.
		if err == nil && override.Column == 0 {
			err = errors.New("the file has no keys; write {} in it if it overrides nothing")
		}
		if err != nil {
			return wrapFileError(path, err)
		}
		yamltree.AddLineOffset(override, i+1)
		if f.root, err = mergeNodes(nil, f.root, override); err != nil {
			return err
		}
	}
	return nil
}

func parseJobFile(path string, allowedTags ...string) (*yaml.Node, error) {
	content, err := readUpToLimit(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, newLineError(0, "%w; run drey init to write one, or name another with -f", fs.ErrNotExist)
	case err != nil:
		return nil, err
	case len(content) > maxFileSize:
		return nil, errors.New("the file is over the limit of 4 MB; split the project into several")
	}
	return yamltree.Parse(content, allowedTags...)
}

func (f *File) decodeRoot(env release.Env) error {
	var keys fileKeys
	if err := decodeKeys("the job file", f.root, &keys); err != nil {
		return err
	}
	f.flink, f.alerts, f.GC, f.Roles = keys.Flink, keys.Alerts, keys.GC, keys.Roles
	fileScope := &scope{dir: f.Dir, env: env}
	f.Project, f.State = fileScope.resolveProject(keys.Project), fileScope.resolveStateDirectory(keys.State)
	if fileScope.err != nil {
		return fileScope.err
	}
	if err := f.loadClusters(&keys.Clusters.mapping, fileScope); err != nil {
		return err
	}
	return f.loadJobs(&keys.Jobs.mapping, keys.Defaults, fileScope)
}

// readUpToLimit reads at most maxFileSize+1 bytes, so that the caller can detect a larger file.
func readUpToLimit(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}

// getCanonicalDirectory resolves symbolic links, because stored paths derive from the result and must not vary.
func getCanonicalDirectory(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(filepath.Dir(absolute))
}

func (s *scope) resolveProject(project scalar) string {
	name := s.expandVariables(project)
	if !project.isSet() {
		s.recordError(newLineError(1, "project is missing; add a line such as project: shop, which names its directory under state"))
	} else if err := checkName("project", name, project.raw); err != nil {
		s.failf(project, "%w", err)
	}
	return name
}

var stateSchemes = []string{"file", "hdfs", "webhdfs", "swebhdfs", "s3", "s3a", "s3p"}

func (s *scope) resolveStateDirectory(state scalar) string {
	path := s.expandVariables(state)
	firstSegment, _, _ := strings.Cut(path, "/")
	rawScheme, rest, _ := strings.Cut(strings.ToLower(path), ":")
	scheme, authority, name := storage.Split(path)
	isFileURIWithHost := scheme == "" && strings.HasPrefix(rest, "//") && !strings.HasPrefix(rest, "///")
	switch {
	case !state.isSet():
		s.recordError(newLineError(1, "state is missing; add a line such as state: ./state, or state: hdfs:///flink/state"))
	case !strings.Contains(firstSegment, ":"):
		return s.toAbsolutePath(path)
	case !slices.Contains(stateSchemes, rawScheme):
		s.failf(state, "state has the unsupported scheme %q; %s", rawScheme, getNameHint(rawScheme, stateSchemes))
	case !strings.HasPrefix(rest, "/") || isFileURIWithHost:
		s.failf(state, "state is %q, which is not an absolute path; write %s:///directory, with three slashes", state.raw, rawScheme)
	case strings.HasPrefix(scheme, "s3") && authority == "":
		s.failf(state, "state names no bucket; write %s://bucket%s", scheme, name)
	case strings.Contains(authority, "@"):
		s.failf(state, "state contains a user or a password, which drey would store and print; remove it")
	}
	return storage.Clean(path)
}
