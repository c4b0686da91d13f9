package spec_test

import (
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/release"
	"drey/internal/spec"
)

// importAndResolve resolves the one job that a command imports to.
func importAndResolve(t *testing.T, words []string, env ...string) (spec.ImportResult, release.LocalRelease) {
	t.Helper()
	result, err := spec.Import(words, newEnv(env...))
	requireNoError(t, err)
	requireNoError(t, os.WriteFile("drey.yaml", result.YAML, 0o600))
	file, err := spec.Load("drey.yaml", newEnv())
	requireNoError(t, err)
	localRelease, err := file.Resolve(t.Context(), file.Jobs()[0], newEnv())
	requireNoError(t, err)
	return result, localRelease
}

func TestImportConvertsALaunchScriptCommand(t *testing.T) {
	t.Chdir(writeProject(t, fileContents{
		"target/flink-basic-1.0.jar": "", "../properties/flink-basic.properties": "",
		"conf/conf-saver/flink-conf.yaml": "state.backend.fs.checkpointdir: hdfs://nn/old\ntaskmanager.numberOfTaskSlots: 1",
	}))
	result, localRelease := importAndResolve(t, []string{
		"flink", "run", "-d", "--yarnstreaming", "--jobmanager", "yarn-cluster", "-yn", "1", "-ynm", "BBDATA saver",
		"-s", "hdfs:///sp/x", "-j", "target/flink-basic-1.0.jar", "../properties/flink-basic.properties", "saver",
	}, "FLINK_CONF_DIR=conf/conf-saver")
	assertEqual(t, string(result.YAML), `project: project
state: hdfs://nn/flink/state
clusters:
  yarn:
    type: yarn
    mode: application
jobs:
  bbdata-saver:
    jar: target/flink-basic-1.0.jar
    args: [../properties/flink-basic.properties, saver]
    files: [../properties/flink-basic.properties]
    conf-dir: conf/conf-saver
    display-name: BBDATA saver
`)
	notes := strings.Join(result.Notes, "\n")
	for _, expected := range []string{"-d is left out", "--yarnstreaming is left out", "-yn is left out", "drey up bbdata-saver --from hdfs:///sp/x"} {
		if !strings.Contains(notes, expected) {
			t.Errorf("no %q in\n%s", expected, notes)
		}
	}
	assertEqual(t, localRelease.LegacyDirectories, []string{"hdfs://nn/old"})
	assertEqual(t, localRelease.Release.Args, []release.Arg{{File: &localRelease.Release.Files[0]}, {Text: "saver"}})
}

func TestImportReadsClustersAndSettings(t *testing.T) {
	t.Chdir(writeProject(t, fileContents{
		"a.jar": "", "ship/b.jar": "", "ship/key.pem": "", "c.jar": "",
		"conf/config.yaml": "rest: {address: h, port: 9}\njobmanager.memory.process.size: 1g\nk: conf\nl: conf",
	}))
	yarn := cluster.Spec{Name: "yarn", Type: cluster.YARN, Mode: cluster.Application, Queue: "q"}
	remote := cluster.Spec{Name: "remote", Type: cluster.Remote, Mode: cluster.Session, URL: "http://h:9"}
	for _, testCase := range []struct {
		line                     string
		cluster                  cluster.Spec
		config                   flink.Config
		parallelism, libs, files int
	}{
		{"/opt/bin/flink run-application -t yarn-application -Dyarn.application.queue=q -D k=a=b -p4 a.jar -p 9", yarn, flink.Config{"k": "a=b"}, 4, 0, 0},
		{"flink run -m yarn-cluster -yqu q -ytm 2048 -yD k=v -yt ship -C c.jar a.jar", yarn, flink.Config{"k": "v", "taskmanager.memory.process.size": "2048m", "yarn.ship-files": "ship"}, 1, 1, 0},
		{"flink run -t local -Dyarn.ship-files=ship a.jar", cluster.Spec{Name: "local", Type: cluster.Local, Mode: cluster.Application}, flink.Config{}, 1, 1, 1},
		{"flink run -m h:9 --parallelism=2 -Dtaskmanager.numberOfTaskSlots=4 -j a.jar --key=ship/key.pem", remote, flink.Config{}, 2, 0, 1},
		{"FLINK_CONF_DIR=conf flink run -Dk=own a.jar", remote, flink.Config{"k": "own", "l": "conf"}, 1, 0, 0},
		{"flink run -m yarn-cluster -yqu q -yqu other -Dk=ignored -dp2 -p 3 a.jar", yarn, flink.Config{}, 2, 0, 0},
		{"flink run -t remote -m ignored:1 -Drest.address=h -Drest.port=9 -ytm 2048 --par 2 a.jar", remote, flink.Config{}, 2, 0, 0},
		{"flink run -m h:1 -Drest.port=9 -D k v -p -1 -Dpipeline.classpaths=c.jar a.jar", remote, flink.Config{"k": "v"}, 1, 1, 0},
		{"run -yid application_1_2 a.jar", cluster.Spec{Name: "yarn", Type: cluster.YARN, Mode: cluster.Session, Application: "application_1_2"}, flink.Config{}, 1, 0, 0},
	} {
		_, localRelease := importAndResolve(t, strings.Fields(testCase.line))
		r := localRelease.Release
		assertEqual(t, []any{testCase.line, r.Cluster, expandRelease(t, localRelease).JobConfig, r.Parallelism, len(r.Libs), len(r.Files)},
			[]any{testCase.line, testCase.cluster, testCase.config, testCase.parallelism, testCase.libs, testCase.files})
	}
}

func TestImportRejectsUnsupportedCommands(t *testing.T) {
	for line, expected := range map[string]string{
		"flink list":                                "not a flink run command",
		"flink run -d":                              "names no jar",
		"flink run -p":                              "-p needs a value",
		"flink run -p x a.jar":                      `parallelism is "x"`,
		"flink run --paralelism 2 a.jar":            `did you mean "--parallelism"?`,
		"flink run --j a.jar":                       "is ambiguous",
		"flink run -yDk=v a.jar":                    "put a space after -yD",
		"flink run -py a.py":                        "PyFlink",
		"flink run -t yarn-session a.jar":           "add -Dyarn.application.id=",
		"flink run -t kubernetes-application a.jar": "no cluster for the target",
	} {
		if _, err := spec.Import(strings.Fields(line), newEnv()); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: actual %v, expected %q", line, err, expected)
		}
	}
}

func TestImportedArgumentsReachTheJobUnchanged(t *testing.T) {
	t.Chdir(writeProject(t, fileContents{"the.jar": ""}))
	pieces := rapid.SampledFrom([]string{" ", "#", ": ", "'", `"`, "${", "$", "}", "{{", "$(x)", ";", ",", "\n", "\t", "*", "!", "-", "é", "null", "007", "<<", "[", `\`})
	words := rapid.SliceOfN(rapid.Map(rapid.SliceOfN(pieces, 0, 4), func(p []string) string { return strings.Join(p, "") }), 1, 30)
	for seed := range 40 {
		expected := words.Example(seed)
		_, localRelease := importAndResolve(t, append([]string{"flink", "run", "the.jar"}, expected...))
		var actual []string
		for _, arg := range localRelease.Release.Args {
			value, err := arg.Text.Expand(newEnv())
			requireNoError(t, err)
			actual = append(actual, value)
		}
		assertEqual(t, actual, expected)
	}
}
