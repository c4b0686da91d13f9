package sim

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/release"
	"drey/internal/spec"
)

type defect int

const (
	noDefect defect = iota
	failsInMain
	movesCheckpoints
	// failsAtSubmit passes the gate, and then Flink rejects it.
	failsAtSubmit
	failsAtRestore
	// crashesLater runs until some time after its first checkpoint.
	crashesLater
	// ignoresState makes Flink start it empty, whatever snapshot the journal names.
	ignoresState
)

// program is a jar.
type program struct {
	name      string
	operators []string
	defect    defect
	// memory is a setting that needs another session.
	memory release.Text
}

var defaultOperators = []string{"source", "count"}

// compatibleProgram can restore every state.
var compatibleProgram = &program{name: "adds-operator", operators: []string{"source", "count", "audit"}}

// upgradedProgram can replace compatibleProgram.
var upgradedProgram = &program{name: "v3", operators: compatibleProgram.operators}

var programs = []*program{
	{name: "v1", operators: defaultOperators},
	{name: "v2", operators: defaultOperators},
	{name: "more-memory", operators: defaultOperators, memory: "2g"},
	{name: "drops-operator", operators: defaultOperators[:1]},
	compatibleProgram,
	upgradedProgram,
	{name: "fails-in-main", operators: defaultOperators, defect: failsInMain},
	{name: "moves-checkpoints", operators: defaultOperators, defect: movesCheckpoints},
	{name: "fails-at-submit", operators: defaultOperators, defect: failsAtSubmit},
	{name: "fails-at-restore", operators: defaultOperators, defect: failsAtRestore},
	{name: "crashes-later", operators: defaultOperators, defect: crashesLater},
	{name: "ignores-state", operators: defaultOperators, defect: ignoresState},
}

func findProgram(name string) *program {
	if at := slices.IndexFunc(programs, func(p *program) bool { return p.name == name }); at >= 0 {
		return programs[at]
	}
	return nil
}

func getProgram(r release.Release) *program { return findProgram(r.Jar.Name) }

func (p *program) canRestore(s *jobSnapshot) bool {
	return s == nil || !slices.ContainsFunc(s.operators, func(uid string) bool { return !slices.Contains(p.operators, uid) })
}

var clusterNames = []string{"local-session", "local-app", "yarn-session", "yarn-app", "remote"}

const jobFile = `
project: shop
state: /state
clusters:
  local-session: {type: local, mode: session}
  local-app: {type: local, mode: application}
  yarn-session: {type: yarn, mode: session}
  yarn-app: {type: yarn, mode: application}
  remote: {type: remote, url: "` + remoteURL + `"}
jobs:
`

var jobNames = []string{"saver", "augmenter", "mirror"}

// jobEntry is a job's present entry in the job file.
type jobEntry struct {
	nameInFile, cluster string
	program             *program
	parallelism         int
	hasVariable         bool
	standby             cluster.StandbyMode
}

// projectFixture is the user's project directory, which all histories share.
type projectFixture struct {
	directory string
	clusters  map[string]cluster.Spec
	// files caches the parsed job files by their entries.
	files map[string]*spec.File
}

func lookupNoVariable(string) (string, bool) { return "", false }

func newProject(t *testing.T) *projectFixture {
	dir := t.TempDir()
	for _, p := range programs {
		panicOnError(os.WriteFile(filepath.Join(dir, p.name), []byte(p.name), 0o600))
	}
	fixture := &projectFixture{directory: dir, files: map[string]*spec.File{}}
	fixture.clusters = fixture.loadJobFile(jobEntry{nameInFile: jobNames[0]}.formatEntry()).Clusters
	return fixture
}

// formatEntry omits what only newLocalRelease needs, so that few job files are parsed.
func (e jobEntry) formatEntry() string {
	if mode := e.getStandbyMode(); mode != "" {
		return fmt.Sprintf("  %s: {jar: v1, keep: 1, cluster: %s, standby: %s}\n", e.nameInFile, e.cluster, mode)
	}
	return "  " + e.nameInFile + ": {jar: v1, keep: 1, cluster: remote}\n"
}

func (p *projectFixture) loadJobFile(entries string) *spec.File {
	if p.files[entries] == nil {
		path := filepath.Join(p.directory, "drey.yaml")
		panicOnError(os.WriteFile(path, []byte(jobFile+entries), 0o600))
		file, err := spec.Load(path, lookupNoVariable)
		panicOnError(err)
		p.files[entries] = file
	}
	return p.files[entries]
}

func (p *projectFixture) newLocalRelease(entry jobEntry) *release.LocalRelease {
	code := entry.program
	jar := release.Artifact{Name: code.name, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(code.name))), Size: int64(len(code.name))}
	r := release.Release{Jar: &jar, DisplayName: release.Text(entry.nameInFile), Parallelism: entry.parallelism, CheckpointInterval: checkpointInterval, Cluster: p.clusters[entry.cluster]}
	if r.Cluster.IsOwned() {
		r.Runtime.Version = flink.DefaultVersion
	}
	if entry.hasVariable {
		r.Args, r.Variables = []release.Arg{{Text: "${" + variableName + "}"}}, map[string]release.Fingerprint{variableName: {}}
	}
	if code.memory != "" {
		r.ClusterSettings.Config = map[string]release.Text{"taskmanager.memory.process.size": code.memory}
	}
	return &release.LocalRelease{Release: r, Sources: map[string]string{jar.SHA256: filepath.Join(p.directory, code.name)}}
}
