package spec_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"drey/internal/release"
	"drey/internal/spec"
)

const baseFile = fileHeader + `alerts: ["${PAGER}"]
x-shared: &shared {parallelism: 2}
jobs:
  orders:
    <<: *shared
    jar: a.jar
    args: [one, two]
    libs: [b.jar]
    config: {state.backend: hashmap, pipeline: {max-parallelism: 64, object-reuse: true}}
  audit: {jar: a.jar}
`

func loadMerged(t *testing.T, base string, overrides ...string) (*spec.File, error) {
	t.Helper()
	content := fileContents{"drey.yaml": base, "a.jar": "a", "b.jar": "b", "c.jar": "c", "job.sql": "INSERT INTO t SELECT 1"}
	for i, override := range overrides {
		content[fmt.Sprintf("env/%d.yaml", i+1)] = override
	}
	dir := writeProject(t, content)
	var paths []string
	for i := range overrides {
		paths = append(paths, filepath.Join(dir, "env", fmt.Sprint(i+1, ".yaml")))
	}
	return spec.Load(filepath.Join(dir, "drey.yaml"), newEnv(), paths...)
}

func displayFile(t *testing.T, file *spec.File, env ...string) (string, map[string]any) {
	t.Helper()
	text, values, err := file.Display(newEnv(env...))
	requireNoError(t, err)
	return text, values
}

func TestLaterFilesOverrideEarlierOnes(t *testing.T) {
	const config = "config:map[pipeline.max-parallelism:64 pipeline.object-reuse:true state.backend:hashmap]"
	for override, expected := range map[string]string{
		"":                                   "args:[one two] " + config + " jar:a.jar libs:[b.jar] parallelism:2",
		"config: null, libs: ~":              "args:[one two] " + config + " jar:a.jar libs:[b.jar] parallelism:2",
		"parallelism: 8, args: [three]":      "args:[three] " + config + " jar:a.jar libs:[b.jar] parallelism:8",
		"libs: [c.jar, b.jar]":               "args:[one two] " + config + " jar:a.jar libs:[b.jar c.jar] parallelism:2",
		"libs: !override [c.jar]":            "args:[one two] " + config + " jar:a.jar libs:[c.jar] parallelism:2",
		"config: !reset null, args: []":      "args:[] jar:a.jar libs:[b.jar] parallelism:2",
		"sql: job.sql, config: !override {}": "args:[one two] config:map[] libs:[b.jar] parallelism:2 sql:job.sql",
		"config: {state: {backend.type: rocksdb}, pipeline.max-parallelism: 8, pipeline.object-reuse: !reset null}": "args:[one two] " +
			"config:map[pipeline.max-parallelism:8 state.backend.type:rocksdb] jar:a.jar libs:[b.jar] parallelism:2",
	} {
		file, err := loadMerged(t, baseFile, "jobs: {orders: {"+override+"}}")
		requireNoError(t, err)
		_, values := displayFile(t, file)
		assertEqual(t, fmt.Sprint(values["jobs"].(map[string]any)["orders"]), "map["+expected+"]")
	}
}

func TestMergedJobResolvesPathsFromTheFirstFile(t *testing.T) {
	file, err := loadMerged(t, baseFile, "project: staging\njobs:\n  audit: !reset\n  orders:\n  extra: {jar: c.jar}", "{}", "state: production")
	requireNoError(t, err)
	assertEqual(t, []any{file.Project, file.State, file.Jobs()}, []any{"staging", filepath.Join(file.Dir, "production"), []string{"orders", "extra"}})
	localRelease, err := file.Resolve(t.Context(), "extra", newEnv())
	requireNoError(t, err)
	assertEqual(t, localRelease.Sources[localRelease.Release.Jar.SHA256], filepath.Join(file.Dir, "c.jar"))
}

func TestMergeErrorsNameTheirFileAndLine(t *testing.T) {
	for override, expected := range map[string]string{
		"jobs:\n  orders:\n    paralelism: 3":                    `env/2.yaml:3: unknown key "paralelism"`,
		"\njobs: {orders: {config: {a.b: 1,\n a: {b: 2}}}}":      `env/2.yaml:3: "a.b" is given twice, here and on line 2`,
		"jobs:\n  orders:\n    args:\n    - !reset":              "env/2.yaml:4: !reset has no meaning here",
		"jobs: {orders: {config: {pipeline: !override {a: b}}}}": "env/2.yaml:1: !override has no meaning here",
		"jobs: {orders: {jar: !reset null}}":                     "env/2.yaml:1: job orders has nothing to run",
		"jobs: {orders: {enabled: maybe}}":                       `env/2.yaml:1: enabled is "maybe", which is not true or false`,
		"\n\njobs: [":                                            "env/2.yaml:",
		"# truncated":                                            "env/2.yaml: the file has no keys",
		"state: !secret x":                                       "env/2.yaml:1: a value that starts with ! needs quotes",
	} {
		_, err := loadMerged(t, baseFile, "{}", override)
		assertSpecError(t, err, expected)
	}
	file, err := loadMerged(t, strings.Replace(baseFile, "b.jar", "missing.jar", 1), "\njobs: {audit: {jar: absent.jar}}")
	requireNoError(t, err)
	for job, expected := range map[string]string{"orders": "drey.yaml:10: libs", "audit": "env/1.yaml:2: jar"} {
		_, err = file.Resolve(t.Context(), job, newEnv())
		assertSpecError(t, err, expected)
	}
}

func TestResetThatRemovesNothingIsAnError(t *testing.T) {
	for name, jobs := range map[string]string{
		"ordres": "ordres: !reset null", "paralelism": "orders: {paralelism: !reset null}", "pipeline": "orders: {config: {pipeline: !reset null}}",
	} {
		_, err := loadMerged(t, baseFile, "\njobs: {"+jobs+"}")
		assertSpecError(t, err, fmt.Sprintf("env/1.yaml:2: !reset removes nothing, since no earlier file has %q", name))
	}
	_, err := loadMerged(t, baseFile, "jobs: {orders: {sql: job.sql, jar: !reset null, config: {state.backend.type: !reset null}}}")
	requireNoError(t, err)
}

func TestDisplayRedactsSecretsInsideAValue(t *testing.T) {
	for value, expected := range map[string]string{
		"-Xss1m -Dssl.keyStorePassword=hunter -Da=b": "-Xss1m -Dssl.keyStorePassword=(hidden) -Da=b",
		"--password hunter --user me":                "--password (hidden) --user me",
		"-Dtoken='hunter two'":                       "-Dtoken=(hidden)",
		"mysql://${USER}:hunter@db":                  "mysql://${USER}:(hidden)@db",
		"mysql://me:${SECRET}@db?token=${SECRET}":    "mysql://me:${SECRET}@db?token=${SECRET}",
		"db?api_key=hunter&db.password=hunter${ID}":  "db?api_key=(hidden)&db.password=(hidden)",
	} {
		file, err := loadMerged(t, baseFile, fmt.Sprintf("defaults: {env: {OPTIONS: %q}}", value))
		requireNoError(t, err)
		_, values := displayFile(t, file)
		assertEqual(t, fmt.Sprint(values["defaults"]), "map[env:map[OPTIONS:"+expected+"]]")
	}
}

func TestEnvFileWithTooManyVariablesIsRejected(t *testing.T) {
	var content strings.Builder
	for i := range 10001 {
		fmt.Fprintf(&content, "V%d=a\n", i)
	}
	_, err := readEnvFile(t, content.String())
	assertSpecError(t, err, "a.env:10001: the file is over the limit of 10000 variables")
}

func TestDisplayedFileLoadsAsTheSameRelease(t *testing.T) {
	values := rapid.SampledFrom([]string{"1.20", "007", "no", `"a: b"`, `""`, `"$${X}"`, "null", `"two\nlines"`, `"${UNSET:-#1}"`, "é"})
	for seed := range 50 {
		first, second := values.Example(seed), values.Example(seed+1000)
		merged, err := loadMerged(t, baseFile, fmt.Sprintf("jobs: {orders: {args: [%s], config: {a: {b: %s}}}}", first, second))
		requireNoError(t, err)
		text, _ := displayFile(t, merged)
		reloaded, err := loadMerged(t, text)
		requireNoError(t, err)
		expected, err := merged.Resolve(t.Context(), "orders", newEnv())
		requireNoError(t, err)
		actual, err := reloaded.Resolve(t.Context(), "orders", newEnv())
		requireNoError(t, err)
		assertEqual(t, release.Changes(expected.Release, actual.Release), nil)
	}
}

func TestDisplayHasNoSecret(t *testing.T) {
	file := loadFile(t, fileContents{"drey.yaml": fileHeader + `x-login: {password: hunter1}
alerts: ["https://chat.example/hunter2", "${SECRET}"]
clusters:
  main: {type: remote, url: "http://${HOST}:8081", auth: {user: "${SECRET}", password: hunter3}}
jobs:
  orders:
    jar: "${UNSET}.jar"
    libs: ["https://${SECRET}@repo.example/a.jar", "https://repo.example/b.jar?sig=${SECRET}&se=1", "${URL}"]
    args: [--password, hunter4, db.password=hunter5, "topic=${SECRET}", "jdbc:mysql://me:hunter6@db/shop?user=me&password=hunter7"]
    config: {s3: {secret-key: "${UNSET:-hunter8}"}, sasl.jaas.config: "${SECRET} hunter9"}
`}, "HOST=flink")
	text, values := displayFile(t, file, "HOST=flink", "SECRET=hunter0", "URL=HTTPS://hunter@repo.example/c.jar?X-Amz-Signature=hunter")
	if output := fmt.Sprint(text, values); strings.Contains(output, "hunter") {
		t.Errorf("the output has a secret:\n%s", output)
	}
	for _, expected := range []string{
		"url: http://flink:8081", "topic=${SECRET}", "jar: ${UNSET}.jar", "https://(hidden)@repo.example/a.jar",
		"mysql://me:(hidden)@db/shop?user=me&password=(hidden)",
	} {
		if !strings.Contains(text, expected) {
			t.Errorf("the output lacks %q:\n%s", expected, text)
		}
	}
}

func readEnvFile(t *testing.T, content string) (map[string]string, error) {
	t.Helper()
	return spec.ReadEnvFile(filepath.Join(writeProject(t, fileContents{"a.env": content}), "a.env"))
}

func TestEnvFileValuesStayAsTyped(t *testing.T) {
	for line, expected := range map[string]string{
		"A=b": "b", "A=": "", "A= # none": "", "  export A = b c  # comment": "b c", "A=#ab#c$D\\e'": "#ab#c$D\\e'", "A=b=c": "b=c",
		`A='${B} # \n"'`: `${B} # \n"`, `A="b\"\n\${C}\\" # comment`: "b\"\n${C}\\", "A='b\n\nc'": "b\n\nc", "A=b\n# A=c\n\nA=d": "d",
	} {
		for _, content := range []string{line, line + "\n", "\ufeff" + strings.ReplaceAll(line, "\n", "\r\n") + "\r\n"} {
			variables, err := readEnvFile(t, content)
			requireNoError(t, err)
			assertEqual(t, variables, map[string]string{"A": expected})
		}
	}
}

func TestEnvFileErrorsQuoteNoValue(t *testing.T) {
	for content, expected := range map[string]string{
		"A='b\nc'\nhunter2": "a.env:3: this line is not NAME=VALUE", "A=\"hunter2": "a.env:1: this line is not", "A='b' hunter2": "a.env:1: this line is not",
		"A: hunter2": "a.env:1: this line is not", "\nA=hunter2${B}": "a.env:2: the value of A contains ${", "A=hunter2\xe9": "a.env:1: the value of A is not UTF-8",
	} {
		_, err := readEnvFile(t, content)
		if assertSpecError(t, err, expected); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v quotes the value", err)
		}
	}
}
