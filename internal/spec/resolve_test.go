package spec_test

import (
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"drey/internal/flink"
	"drey/internal/release"
	"drey/internal/spec"
	"drey/internal/storage/file"
)

const applicationClusterHeader = fileHeader + "clusters: {own: {type: local, mode: application}}\n"

func resolveJob(t *testing.T, content fileContents) release.LocalRelease {
	t.Helper()
	localRelease, err := loadFile(t, content).Resolve(t.Context(), "a", newEnv())
	requireNoError(t, err)
	return localRelease
}

func expandRelease(t *testing.T, localRelease release.LocalRelease, env ...string) release.Expanded {
	t.Helper()
	dir := t.TempDir()
	requireNoError(t, localRelease.Upload(t.Context(), file.New(dir), dir))
	expanded, err := localRelease.Release.Expand(t.Context(), file.New(dir), dir, newEnv(env...))
	requireNoError(t, err)
	return expanded
}

func TestDefaultsOfARelease(t *testing.T) {
	r := resolveJob(t, fileContents{"drey.yaml": fileHeader + "jobs: {a: {jar: t/a-*.jar}}", "t/a-1.jar": "x"}).Release
	assertEqual(t, []any{r.Jar.Name, r.DisplayName, r.Parallelism, r.CheckpointInterval, r.Runtime},
		[]any{"a-1.jar", release.Text("a"), 1, time.Minute, flink.Runtime{Version: flink.DefaultVersion}})
}

func TestScalarsKeepTheirSourceText(t *testing.T) {
	r := resolveJob(t, fileContents{"a.jar": "", "drey.yaml": fileHeader + `flink: {version: 1.20}
jobs: {a: {jar: a.jar, args: [007, no, 1.20, null, ~, 1e3, "", 2024-01-02], config: {k: 0x10, n: null, l: [1.0, a;b]}}}`}).Release
	var args []release.Text
	for _, arg := range r.Args {
		args = append(args, arg.Text)
	}
	assertEqual(t, args, []release.Text{"007", "no", "1.20", "null", "~", "1e3", "", "2024-01-02"})
	assertEqual(t, r.Job.Config, map[string]release.Text{"k": "0x10", "n": "null", "l": "1.0;'a;b'"})
	assertEqual(t, r.Runtime.Version.Compare("1.20"), 0)
}

func TestRuntimeComesFromTheFileThenTheEnvironment(t *testing.T) {
	content := fileContents{"a.jar": "", "old/lib/flink-dist-1.18.1.jar": "", "new/lib/flink-dist-2.3.0.jar": ""}
	for keys, expected := range map[string]flink.Version{"": "1.18.1", "flink: {home: new}": "2.3.0", "flink: {version: 2.1.0}": "2.1.0"} {
		content["drey.yaml"] = fileHeader + "jobs: {a: {jar: a.jar}}\n" + keys
		f := loadFile(t, content)
		localRelease, err := f.Resolve(t.Context(), "a", newEnv("FLINK_HOME="+f.Dir+"/old"))
		requireNoError(t, err)
		assertEqual(t, localRelease.Release.Runtime.Version, expected)
	}
	remote := fileHeader + "flink: {home: gone}\nclusters: {r: {type: remote, url: 'http://h'}}\njobs: {a: {jar: a.jar}}"
	assertEqual(t, resolveJob(t, fileContents{"a.jar": "", "drey.yaml": remote}).Release.Runtime, flink.Runtime{})
}

func TestDedicatedKeysOverrideConfigWhichOverridesConfDir(t *testing.T) {
	localRelease := resolveJob(t, fileContents{
		"a.jar":                 "",
		"conf/log4j.properties": "rootLogger.level = WARN",
		"conf/flink-conf.yaml": `state.backend.type: hashmap
state.checkpoints.dir: hdfs:///old/checkpoints/
execution.savepoint.path: hdfs:///old/savepoint-1
execution.checkpointing.interval: 5 min
execution.checkpointing.incremental: true
parallelism.default: 8
pipeline.name: From conf
literal: ${NOT_A_VARIABLE}
`,
		"drey.yaml": fileHeader + `clusters: {own: {type: local, mode: application, config: {state.backend.type: forst, shared: 1}}}
defaults:
  sql: unused.sql
  config: {one: default, two: default}
  env: {A: default, B: default}
jobs:
  a:
    jar: a.jar
    conf-dir: conf
    parallelism: 2
    env: {B: own}
    config:
      two: own
      state: {backend: rocksdb, backend.incremental: false, savepoints.dir: "file:///old/sp"}
      parallelism.default: 4
`})
	r := localRelease.Release
	assertEqual(t, []any{r.Parallelism, r.CheckpointInterval, r.DisplayName, r.SQL == nil}, []any{2, 5 * time.Minute, release.Text("From conf"), true})
	assertEqual(t, localRelease.LegacyDirectories, []string{"hdfs:///old/checkpoints", "/old/sp"})
	assertEqual(t, localRelease.OverrideWarnings, []string{
		"drey manages execution.savepoint.path, so the value in conf-dir is not used",
		"drey manages state.checkpoints.dir, so the value in conf-dir is not used",
		"drey manages state.savepoints.dir, so the value in config is not used",
		"parallelism overrides parallelism.default in config",
	})
	expanded := expandRelease(t, localRelease)
	assertEqual(t, expanded.JobConfig, flink.Config{
		"one": "default", "two": "own", "state.backend": "rocksdb", "state.backend.incremental": "false", "literal": "${NOT_A_VARIABLE}",
	})
	assertEqual(t, expanded.ClusterConfig, flink.Config{"shared": "1"})
	assertEqual(t, expanded.JobEnv, map[string]string{"A": "default", "B": "own"})
	assertEqual(t, expanded.LogFiles, map[string][]byte{"log4j.properties": []byte("rootLogger.level = WARN")})
}

func TestSessionJobTakesItsClustersIntervalAndDropsAddresses(t *testing.T) {
	localRelease := resolveJob(t, fileContents{
		"a.jar": "", "conf/log4j.properties": "", "conf/config.yaml": "rest: {port: 8081}\njobmanager.rpc.address: localhost\nk: v",
		"drey.yaml": fileHeader + `clusters: {s: {type: local, config: {execution.checkpointing.interval: 5s}}}
jobs: {a: {jar: a.jar, conf-dir: conf}}`,
	})
	assertEqual(t, localRelease.Release.Job, release.Settings{Config: map[string]release.Text{"k": "v"}})
	assertEqual(t, localRelease.Release.CheckpointInterval, 5*time.Second)
	assertEqual(t, localRelease.OverrideWarnings, []string{"a session has one log, so the log settings in conf-dir are not used"})
}

func TestArgumentsNameShippedFilesByAnyPath(t *testing.T) {
	r := resolveJob(t, fileContents{"a.jar": "", "../p/app.properties": "k=v", "other": "", "drey.yaml": fileHeader + `jobs:
  a:
    jar: a.jar
    files: [../p/*.properties]
    args: [../p/app.properties, --conf=./../project/../p/app.properties, ../p/*.properties, "${DREY_DIR}/../p/app.properties", other, k=v]
`}).Release
	shipped := &r.Files[0]
	assertEqual(t, r.Args, []release.Arg{{File: shipped}, {Text: "--conf=", File: shipped}, {File: shipped}, {File: shipped}, {Text: "other"}, {Text: "k=v"}})
}

func TestNoValueFromTheEnvironmentIsStored(t *testing.T) {
	env := []string{"PW=it's secret", "TOKEN=hush-hush", "N=3", "BUILD=b", "topic=unused"}
	f := loadFile(t, fileContents{
		"b/a.sql": "INSERT INTO t VALUES ('${PW}', '${topic}', '${DREY_DIR}', '${ref}') -- ${UNSET}", "ref.csv": "",
		"drey.yaml": applicationClusterHeader + `jobs:
  a: {sql: "${BUILD}/a.sql", parallelism: "${N}", files: [ref.csv], args: ["topic=t-${TOKEN}", ref=ref.csv], env: {D: "${DREY_DIR}/$${x}"}}`,
	})
	localRelease, err := f.Resolve(t.Context(), "a", newEnv(env...))
	requireNoError(t, err)
	assertEqual(t, slices.Sorted(maps.Keys(localRelease.Release.Variables)), []string{"PW", "TOKEN"})
	stored, err := json.Marshal(localRelease.Release)
	requireNoError(t, err)
	assertEqual(t, strings.Contains(string(stored), "secret") || strings.Contains(string(stored), "hush"), false)

	expanded := expandRelease(t, localRelease, env[:2]...)
	assertEqual(t, expanded.Statements[0].Text, "INSERT INTO t VALUES ('it''s secret', 't-hush-hush', '"+f.Dir+"', 'file://"+expanded.Files[0]+"')")
	assertEqual(t, expanded.JobEnv["D"], f.Dir+"/${x}")

	var recorded release.Release
	requireNoError(t, json.Unmarshal(stored, &recorded))
	for token, expected := range map[string][]string{"hush-hush": nil, "rotated": {"the value of ${TOKEN}"}} {
		now := newEnv(append([]string{"TOKEN=" + token}, env...)...)
		again, err := f.Resolve(t.Context(), "a", now)
		requireNoError(t, err)
		next, err := again.Release.WithFingerprints(now, recorded)
		requireNoError(t, err)
		assertEqual(t, release.Changes(recorded, next), expected)
	}
}

func TestEncodingsAndLineEndingsGiveTheSameRelease(t *testing.T) {
	clean := applicationClusterHeader + "jobs:\n  a:\n    jar: a.jar\n    display-name: Été\n    args:\n      - a b\n    conf-dir: conf\n"
	resolveAs := func(jobFile, conf string) release.Release {
		return resolveJob(t, fileContents{"a.jar": "", "drey.yaml": jobFile, "conf/flink-conf.yaml": conf}).Release
	}
	expected := resolveAs(clean, "k: é\n")
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", " # é\r\n\r\n") }
	assertEqual(t, resolveAs(windows(clean), windows("k: é\n")), expected)
	assertEqual(t, resolveJob(t, fileContents{"a.jar": "", "drey.yaml": clean, "conf/config.yaml": windows("k: é\n")}).Release, expected)
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		utf16 := func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(windows(text))
			requireNoError(t, err)
			return encoded
		}
		assertEqual(t, resolveAs(utf16(clean), utf16("k: é\n")), expected)
		assertEqual(t, resolveJob(t, fileContents{"a.jar": "", "drey.yaml": clean, "conf/config.yaml": utf16("k: é\n")}).Release, expected)
	}
	assertEqual(t, resolveAs(strings.ReplaceAll(clean, "\n", "\r"), "j:\rk: é\r"), expected)
	assertEqual(t, resolveAs("---\n"+applicationClusterHeader+`x-base: &base {jar: a.jar, display-name: other}
x-args: &args [a b]
jobs: {a: {<<: [*base, {conf-dir: conf}], display-name: Été, args: *args}}
---
`, "k: é"), expected)
}

func TestDurationsAcceptFlinksFormatsAndRejectASmallNumberWithoutUnit(t *testing.T) {
	jobFile := func(interval string) fileContents {
		return fileContents{"a.jar": "", "drey.yaml": fileHeader + "jobs: {a: {jar: a.jar, checkpoint-interval: " + interval + "}}"}
	}
	for _, duration := range []string{"60s", "60 s", "1 min", "1min", "1 Minute", "60000 ms", "60000", "PT1M", `"60s"`} {
		assertEqual(t, resolveJob(t, jobFile(duration)).Release.CheckpointInterval, time.Minute)
	}
	for duration, expected := range map[string]string{"60": "60s", "1.5 min": "an integer", "1:00": "a unit"} {
		_, err := spec.Load(filepath.Join(writeProject(t, jobFile(duration)), "drey.yaml"), newEnv())
		assertSpecError(t, err, expected)
	}
}

func TestResolveErrorsHaveALineAndAHint(t *testing.T) {
	for keys, expected := range map[string]string{
		"jar: b*.jar":                          `drey.yaml:4: jar "b*.jar" must match one file and matches 2 (b1.jar, b2.jar)`,
		"jar: target/*.jar":                    `drey.yaml:4: jar "target/*.jar" matches no file; build it`,
		"sql: ok.slq":                          `did you mean "ok.sql"?`,
		"jar: conf":                            "conf is not a file",
		"sql: 'hdfs:///a.sql'":                 "not a path on this machine",
		"jar: a.jar, libs: [a.jar, d/a.jar]":   "libs has two files called a.jar",
		"jar: a.jar, args: ['${A}${B}']":       "drey.yaml:4: args: ${A}, ${B} are not set",
		"jar: a.jar, args: ['${A:?x}']":        "write $${ for a plain ${",
		"jar: a.jar, parallelism: '${SECRET}'": `parallelism is "${SECRET}", which is not`,
		"jar: a.jar, conf-dir: d":              "config.yaml or flink-conf.yaml in",
		"jar: a.jar, conf-dir: conf, env: {A: b}, config: {rest.port: 1}": "cannot set rest.port, taskmanager.numberOfTaskSlots, env A; move them",
		"jar: a.jar, config: {execution.checkpointing.interval: 0}":       "not a duration of 10 ms or more",
		"sql: open.sql":                 "/open.sql:2: the string that starts here is never closed",
		"sql: ok.sql":                   "/ok.sql:2: ${topic} is not set; add topic=VALUE to the args of job a",
		"sql: ok.sql, args: [topc=a]":   `did you mean "topc"?`,
		"sql: ok.sql, args: [topic]":    `drey.yaml:4: "topic" is not name=value`,
		"sql: ok.sql, args: [t=1, t=2]": "the argument t is given twice",
	} {
		t.Run(keys, func(t *testing.T) {
			_, err := loadFile(t, fileContents{
				"drey.yaml": fileHeader + "jobs:\n  a: {" + keys + "}", "a.jar": "", "b1.jar": "", "b2.jar": "", "d/a.jar": "",
				"conf/config.yaml": "taskmanager.numberOfTaskSlots: 2", "open.sql": "\nINSERT '", "ok.sql": "INSERT INTO\n${topic}",
			}).Resolve(t.Context(), "a", newEnv("SECRET=hush"))
			assertSpecError(t, err, expected)
			assertEqual(t, strings.Contains(err.Error(), "hush"), false)
			_, isUnset := errors.AsType[*release.UnsetError](err)
			assertEqual(t, isUnset, strings.Contains(err.Error(), "not set;"))
		})
	}
}

func TestResolveRejectsUnknownJobsAndLocalStateOnYARN(t *testing.T) {
	f := loadFile(t, fileContents{"drey.yaml": fileHeader + "clusters: {y: {type: yarn}}\njobs: {saver: {jar: a.jar}}"})
	_, err := f.Resolve(t.Context(), "savr", newEnv())
	assertSpecError(t, err, `unknown job "savr"; did you mean "saver"?`)
	_, err = f.Resolve(t.Context(), "saver", newEnv())
	assertSpecError(t, err, "drey.yaml:4: job saver runs on YARN, whose nodes cannot share the local directory")
}

func TestStateWithAnEntropyMarkerIsRejected(t *testing.T) {
	for _, testCase := range []struct {
		state, cluster string
		isRejected     bool
	}{
		{"s3://b/_entropy_/flink", "{type: local, config: {s3.entropy.key: _entropy_}}", true},
		{"s3p://b/xRANDOMx", "{type: yarn, config: {s3.entropy.key: RANDOM}}", true},
		{"s3://b/_entropy_/flink", "{type: remote, url: 'http://h'}", true},
		{"s3://b/_entropy_/flink", "{type: local}", false},
		{"s3://b/flink", "{type: local, config: {s3.entropy.key: _entropy_}}", false},
		{"hdfs://n/_entropy_", "{type: local, config: {s3.entropy.key: _entropy_}}", false},
	} {
		text := "project: p\nstate: " + testCase.state + "\nclusters: {c: " + testCase.cluster + "}\njobs: {a: {jar: a.jar}}"
		_, err := loadFile(t, fileContents{"a.jar": "", "drey.yaml": text}).Resolve(t.Context(), "a", newEnv())
		if (err != nil) != testCase.isRejected || err != nil && !strings.Contains(err.Error(), "s3.entropy.key") {
			t.Errorf("%+v: got %v", testCase, err)
		}
	}
}
