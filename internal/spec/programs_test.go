package spec_test

import (
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"

	"drey/internal/cluster"
	"drey/internal/fetch"
	"drey/internal/release"
	"drey/internal/spec"
)

const pipelineDefinition = `source:
  type: mysql # Costs ${ nothing.
  port: ${PORT:-3306}
  password: ${PASSWORD}
  tables: shop.\.*
sink: {type: values, sink.token.timeout: 5s, path: "${DREY_DIR}/$${table}"}
pipeline:
  parallelism: 3
`

func TestPipelineVariablesStayText(t *testing.T) {
	f := loadFile(t, fileContents{"drey.yaml": fileHeader + "jobs: {a: {pipeline: p.yaml}}", "p.yaml": pipelineDefinition})
	local, err := f.Resolve(t.Context(), "a", newEnv("PASSWORD=x"))
	requireNoError(t, err)
	assertEqual(t, local.Release.Parallelism, 3)
	rapid.Check(t, func(property *rapid.T) {
		password := rapid.StringMatching(`[a-z0-9:#"'\\\n ${}&*!é-]{1,8}`).Draw(property, "password")
		// PORT was not deployed, so its default stays in effect.
		expanded := expandRelease(t, local, "PASSWORD="+password, "PORT=1")
		var actual map[string]map[string]string
		requireNoError(t, yaml.Unmarshal([]byte(expanded.Args[0].Text), &actual))
		assertEqual(t, actual["source"], map[string]string{"type": "mysql", "port": "3306", "password": password, "tables": `shop.\.*`})
		assertEqual(t, actual["sink"]["path"], f.Dir+"/${table}")
	})
}

func TestBadPipelineIsRejectedWithItsLine(t *testing.T) {
	for _, edit := range [][3]string{
		{"${PASSWORD}", "hush", "p.yaml:4: password holds a secret"},
		{"type: values", "url: 'jdbc:x?password=hush'", "p.yaml:6: url holds a secret"},
		{"${PASSWORD}", "${OTHER}", "p.yaml:4: password: ${OTHER} is not set"},
		{"sink:", "snk:", "has no sink:"},
		{"parallelism: 3", "parallelism: 4", "p.yaml:8: parallelism would override parallelism: 3"},
		{"parallelism: 3", "flink-conf: {a: b}", "p.yaml:8: flink-conf"},
	} {
		_, err := loadFile(t, fileContents{
			"drey.yaml": fileHeader + "jobs: {a: {pipeline: p.yaml, parallelism: 3}}", "p.yaml": strings.Replace(pipelineDefinition, edit[0], edit[1], 1),
		}).Resolve(t.Context(), "a", newEnv("PASSWORD=x"))
		assertSpecError(t, err, edit[2])
		assertEqual(t, strings.Contains(err.Error(), "hush"), false)
	}
}

func resolvePythonJob(t *testing.T, keys string) (release.LocalRelease, error) {
	f, err := spec.Load(filepath.Join(writeProject(t, fileContents{
		"drey.yaml": fileHeader + "flink: {home: flink}\njobs: {a: {" + keys + "}}", "flink/lib/flink-dist-2.2.1.jar": "", "flink/opt/flink-python-2.2.1.jar": "",
		"job.py": "job", "shop/__init__.py": "", "shop/__pycache__/a.pyc": "", "shop/.DS_Store": "", "x-1-py3-none-any.whl": "x", "venv.tgz": "v",
		"nested.txt": "numpy\n-r other.txt",
	}), "drey.yaml"), newEnv())
	if err != nil {
		return release.LocalRelease{}, err
	}
	f.Fetcher = &fetch.Fetcher{}
	return f.Resolve(t.Context(), "a", newEnv())
}

func TestPythonProgramIsShippedWithItsCluster(t *testing.T) {
	local, err := resolvePythonJob(t, "python: job.py, modules: [shop/, '*.whl'], environment: venv.tgz, args: [x], config: {python.pythonpath: /opt/lib}")
	requireNoError(t, err)
	assertEqual(t, local.Release.Cluster.Mode, cluster.Application)
	var paths []string
	for _, shipped := range local.Release.ShippedFiles {
		paths = append(paths, strings.TrimPrefix(shipped.Path, "drey-python/"))
	}
	assertEqual(t, paths, []string{"modules/job.py", "modules/shop/__init__.py", "packages/x-1-py3-none-any.zip", "environment.tgz"})
	expanded := expandRelease(t, local)
	assertEqual(t, expanded.JobConfig["python.pythonpath"], "drey-python/modules:drey-python/packages/x-1-py3-none-any.zip:/opt/lib")
	assertEqual(t, expanded.JobConfig["python.executable"], "drey-python/environment.tgz/bin/python")
	assertEqual(t, expanded.Args, []release.ExpandedArg{{}, {Text: "drey-python/modules/job.py"}, {Text: "x"}})
}

func TestBadPythonJobIsRejected(t *testing.T) {
	for keys, expected := range map[string]string{
		"python: job.py, cluster: local":                              "needs a cluster of its own",
		"python: job.py, sql: a.sql":                                  "has both sql and python",
		"python: job.py, class: a.B":                                  "has no class",
		"jar: a.jar, requirements: nested.txt":                        "requirements has no effect",
		"python: job.py, requirements: nested.txt":                    `"-r other.txt" refers to another file`,
		"python: job.py, environment: job.py":                         "is not an archive",
		"python: job.py, environment: venv.tgz, interpreter: /bin/sh": "is not inside environment",
		"python: job.py, config: {python.files: a.py}":                "use modules:",
	} {
		_, err := resolvePythonJob(t, keys)
		assertSpecError(t, err, expected)
	}
}
