package spec_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"drey/internal/cluster"
	"drey/internal/release"
	"drey/internal/spec"
)

const fileHeader = "project: p\nstate: state\n"

type fileContents map[string]string

// writeProject writes files below a directory with a name that a glob would misread.
func writeProject(t testing.TB, content fileContents) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	requireNoError(t, err)
	dir := filepath.Join(root, "mes [jobs]* é", "project")
	requireNoError(t, os.MkdirAll(dir, 0o700))
	for name, text := range content {
		path := filepath.Join(dir, name)
		requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		requireNoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return dir
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T any](t testing.TB, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("(-expected +actual)\n%s", diff)
	}
}

func newEnv(pairs ...string) release.Env {
	return func(name string) (string, bool) {
		for _, pair := range pairs {
			if value, ok := strings.CutPrefix(pair, name+"="); ok {
				return value, true
			}
		}
		return "", false
	}
}

func loadFile(t testing.TB, content fileContents, env ...string) *spec.File {
	t.Helper()
	file, err := spec.Load(filepath.Join(writeProject(t, content), "drey.yaml"), newEnv(env...))
	requireNoError(t, err)
	return file
}

// assertSpecError checks that err is a *spec.Error whose message contains expected.
func assertSpecError(t *testing.T, err error, expected string) {
	t.Helper()
	fileErr, ok := errors.AsType[*spec.Error](err)
	if !ok {
		t.Fatalf("actual %v, expected a *spec.Error with %q", err, expected)
	}
	if !strings.Contains(fileErr.Error(), expected) {
		t.Errorf("actual   %v\nexpected %s", fileErr, expected)
	}
}

func TestLoadReadsNeitherJarsNorJobVariables(t *testing.T) {
	file := loadFile(t, fileContents{"drey.yaml": `
project: ${PROJECT}
state: hdfs:///flink//state/
flink: {home: "${UNSET}"}
clusters:
  prod:   {type: yarn, queue: streaming, tags: [a, 007], config: {a: "${UNSET}"}}
  shared: {type: yarn, application: old session}
  laptop: {type: local}
  legacy: {type: remote, url: "http://${HOST}:8081"}
defaults: {cluster: prod, keep: 7d}
jobs:
  saver: {jar: missing.jar, args: ["${UNSET}"], parallelism: "${UNSET}"}
  augmenter: {sql: missing.sql, cluster: legacy, keep: 5}
  both: {sql: missing.sql, keep: {count: 1, age: 1 h}}
`}, "PROJECT=bbdata", "HOST=flink")
	assertEqual(t, []string{file.Project, file.State}, []string{"bbdata", "hdfs:///flink/state"})
	assertEqual(t, file.Jobs(), []string{"saver", "augmenter", "both"})
	assertEqual(t, file.Clusters, map[string]cluster.Spec{
		"prod":   {Name: "prod", Type: cluster.YARN, Mode: cluster.Application, Queue: "streaming", Tags: []string{"a", "007"}},
		"shared": {Name: "shared", Type: cluster.YARN, Mode: cluster.Session, Application: "old session"},
		"laptop": {Name: "laptop", Type: cluster.Local, Mode: cluster.Session},
		"legacy": {Name: "legacy", Type: cluster.Remote, Mode: cluster.Session, URL: "http://flink:8081"},
	})
	assertEqual(t, []string{file.ClusterOf("saver").Name, file.ClusterOf("augmenter").Name}, []string{"prod", "legacy"})
	assertEqual(t, []spec.Keep{file.Keep("saver"), file.Keep("augmenter"), file.Keep("both"), file.Keep("removed")},
		[]spec.Keep{{Count: 3, Age: 7 * 24 * time.Hour}, {Count: 5}, {Count: 1, Age: time.Hour}, {Count: 3}})
}

func TestStatePathIsCanonical(t *testing.T) {
	for raw, expected := range map[string]string{
		"state": "DIR/state", "./a b/../c/": "DIR/c", "${DREY_DIR}/s": "DIR/s", "file:///x/y": "/x/y", "file:/x": "/x",
		"~/s": "/home/me/s", "HDFS://nn:8020/a/": "hdfs://nn:8020/a", "hdfs:/a": "hdfs:///a", "s3a://bucket": "s3a://bucket/",
	} {
		file := loadFile(t, fileContents{"drey.yaml": "project: p\nstate: " + raw}, "HOME=/home/me")
		assertEqual(t, file.State, strings.Replace(expected, "DIR", file.Dir, 1))
	}
}

func TestLoadErrorsHaveALineAndAHint(t *testing.T) {
	job := func(keys string) string { return fileHeader + "jobs:\n  a:\n    jar: a.jar\n    " + keys }
	onCluster := func(keys string) string { return fileHeader + "clusters:\n  c: {" + keys + "}" }
	for _, testCase := range []struct{ content, expected string }{
		{"", ":1: project is missing"},
		{"project: p", ":1: state is missing"},
		{"project: a/b\nstate: s", `:1: "a/b" is not a valid project name`},
		{"project: p\nstate: ${STATE}", ":2: state: ${STATE} is not set"},
		{"project: p\nstate: hfds:///x", `:2: state has the unsupported scheme "hfds"; did you mean "hdfs"?`},
		{"project: p\nstate: file://tmp/x", `:2: state is "file://tmp/x", which is not an absolute path`},
		{"project: p\nstate: hdfs:x", `:2: state is "hdfs:x", which is not an absolute path`},
		{"project: p\nstate: s3:///x", ":2: state names no bucket"},
		{"- a", ":1: the job file takes keys"},
		{fileHeader + "job: {}", `:3: unknown key "job" in the job file; did you mean "jobs"?`},
		{fileHeader + "state: other", `:3: "state" is given twice, here and on line 2`},
		{fileHeader + "---\njobs: {}", ":3: a second YAML document"},
		{fileHeader + "jobs: [a]", ":3: jobs takes a map"},
		{fileHeader + "jobs:\n\ta: {}", ":4: not valid YAML: found character that cannot start any token; indent with spaces"},
		{fileHeader + "jobs:\n  _a: {jar: a}", `:4: "_a" is not a valid job name`},
		{fileHeader + "jobs:\n  a: {jar: a}\n  A: {jar: a}", `:5: "A" and "a" on line 4 differ only by case`},
		{fileHeader + "jobs:\n  a:", ":4: job a has nothing to run"},
		{fileHeader + "jobs:\n  a: {sql: a, class: B}", ":4: job a has sql:, which has no class"},
		{fileHeader + "defaults: {cluster: locl}", `:3: unknown cluster "locl"; did you mean "local"?`},
		{fileHeader + "clusters: {x: {type: local}, y: {type: local}}\njobs:\n  a: {jar: a}", ":5: job a names no cluster"},
		{fileHeader + "x-a: &a [*a]", ":3: *a refers to a value that contains it"},
		{job("paralelism: 2"), `:6: unknown key "paralelism" in job a; did you mean "parallelism"?`},
		{job("state.backend: rocksdb"), "a Flink setting goes under config"},
		{job("sql: a.sql"), ":6: job a has both jar and sql"},
		{job("parallelism: two"), `:6: parallelism is "two", which is not an integer`},
		{job("parallelism: 0"), "from 1 to"},
		{job("checkpoint-interval: 0s"), "not a duration of 10 ms or more"},
		{job("checkpoint-interval: 60"), "has no unit"},
		{job("keep: {cuont: 2}"), `did you mean "count"?`},
		{job("keep: 0"), "from 1 to"},
		{job("args: a b"), ":6: args takes a list"},
		{job("args: [a: b]"), "an item of args is a list or a map"},
		{job("args: [${A}]"), `a variable needs quotes`},
		{job("class: !a"), ":6: a value that starts with ! needs quotes"},
		{job("libs: [*.jar]"), "quote a value that starts with *"},
		{job("class: 'A\n    args: []"), ":6: not valid YAML: found unexpected end of stream; close the quote"},
		{job("class: A\n   args: []"), ":7: not valid YAML: did not find expected key; check the indentation"},
		{job("class:"), ":6: class has no value"},
		{job("config: {a:b}"), `:6: "a:b" has no value`},
		{job("config: {a.b: 1, a: {b: 2}}"), `"a.b" is given twice`},
		{job("display-name: caf\xe9"), ":6: not valid YAML: incomplete UTF-8 octet sequence; save the file as UTF-8"},
		{onCluster("mode: session"), ":4: cluster c has no type"},
		{onCluster("type: yran"), `unknown type "yran"; did you mean "yarn"?`},
		{onCluster("type: local, queue: q"), "queue is for a cluster of type yarn"},
		{onCluster("type: yarn, url: u"), "url is for a cluster of type remote"},
		{onCluster("type: remote"), "has no url"},
		{onCluster("type: remote, url: 'host:8081'"), "url is not an http or https URL"},
		{onCluster("type: remote, url: 'http://me:pw@host'"), "url contains a user or a password"},
		{onCluster("type: remote, url: 'http://h', mode: application"), "must be a session"},
		{onCluster("type: yarn, application: x, env: {A: b}"), "so env has no effect"},
	} {
		t.Run(testCase.expected, func(t *testing.T) {
			_, err := spec.Load(filepath.Join(writeProject(t, fileContents{"drey.yaml": testCase.content}), "drey.yaml"), newEnv())
			assertSpecError(t, err, testCase.expected)
		})
	}
}

func TestMissingFileSuggestsInit(t *testing.T) {
	_, err := spec.Load(filepath.Join(t.TempDir(), "drey.yaml"), newEnv())
	assertSpecError(t, err, "drey init")
	assertEqual(t, errors.Is(err, fs.ErrNotExist), true)
}

func TestStarterFileLoadsWithAnyProjectName(t *testing.T) {
	for name, expected := range map[string]string{"shop": "shop", "_My jobs (2)": "My-jobs-2", "日本": "project", "1.20": "1.20"} {
		file := loadFile(t, fileContents{"drey.yaml": string(spec.NewStarterFile(name))})
		assertEqual(t, file.Project, expected)
		assertEqual(t, file.ClusterOf("example"), cluster.Spec{Name: "local", Type: cluster.Local, Mode: cluster.Session})
	}
}

func TestSuggestName(t *testing.T) {
	for name, expected := range map[string]string{"savr": "saver", "SAVER": "saver", "agumenter": "augmenter", "other": "", "x": "", "": ""} {
		if expected != "" {
			expected = `did you mean "` + expected + `"?`
		}
		assertEqual(t, spec.SuggestName(name, []string{"augmenter", "saver", "a"}), expected)
	}
}

func BenchmarkLoadThousandJobs(b *testing.B) {
	content := fileHeader + "defaults: {config: {state.backend.type: rocksdb}}\njobs:\n"
	for i := range 1000 {
		content += fmt.Sprintf("  job-%d:\n    jar: target/job.jar\n    args: [--topic, t%d]\n    parallelism: 2\n", i, i)
	}
	path := loadFile(b, fileContents{"drey.yaml": content}).Paths[0]
	for b.Loop() {
		_, err := spec.Load(path, newEnv())
		requireNoError(b, err)
	}
}
