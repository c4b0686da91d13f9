package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"drey/internal/compat"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/flink/process"
	"drey/internal/flink/process/fatalexit"
	"drey/internal/flink/runner"
	"drey/internal/snapshot"
	"drey/internal/storage"
	"drey/test/fixture"
	"drey/test/harness"
)

var editPattern = regexp.MustCompile(`\[\[(.*?) => (.*?)\]\]`)

// compileTemplate builds testdata/CLASS.java.tmpl for p's Flink into jarName. selectEdit gets the old and the new
// code of each edit, and returns one of them.
func compileTemplate(t *testing.T, p *project, class, jarName string, selectEdit func(oldCode, newCode string) string, libs ...string) {
	t.Helper()
	source := editPattern.ReplaceAllStringFunc(string(harness.Must(os.ReadFile("testdata/"+class+".java.tmpl"))(t)), func(edit string) string {
		codes := editPattern.FindStringSubmatch(edit)
		return selectEdit(codes[1], codes[2])
	})
	// For Java 8, javac concatenates strings with a StringBuilder and accesses private members through synthetic methods.
	release, api := "8", strings.NewReplacer("OPEN_PARAMETER", "Configuration", "HOURS", "hours",
		"TTL_CLASS", "org.apache.flink.api.common.time.Time", "WINDOW_CLASS", "org.apache.flink.streaming.api.windowing.time.Time")
	if p.Flink.AtLeast("2.0") {
		release, api = "17", strings.NewReplacer("OPEN_PARAMETER", "OpenContext", "HOURS", "ofHours",
			"TTL_CLASS", "java.time.Duration", "WINDOW_CLASS", "java.time.Duration")
	}
	directory := t.TempDir()
	file, classes := filepath.Join(directory, class+".java"), filepath.Join(directory, "classes")
	harness.Check(t, os.WriteFile(file, []byte(api.Replace(source)), 0o600))
	classpath := append(slices.Clone(libs), filepath.Join(harness.Must(harness.InstallFlink(t.Context(), p.Flink))(t).Home, "lib", "*"))
	harness.Check(t, fixture.Run(exec.Command("javac", "--release", release, "-proc:none", "-nowarn", "-cp", strings.Join(classpath, ":"), "-d", classes, file)))
	harness.Check(t, fixture.Run(exec.Command("jar", "--create", "--file", p.Path(jarName), "--main-class", class, "-C", classes, ".")))
}

func selectOld(oldCode, _ string) string { return oldCode }
func selectNew(_, newCode string) string { return newCode }

// describeEdits returns the graph of jarName, with the runner's report on the first snapshot in baseline.
func describeEdits(t *testing.T, p *project, jarName, backend string, baseline ...runner.SnapshotLocation) *runner.Graph {
	t.Helper()
	ticket := runner.LaunchRequest{
		JobID: flink.DeriveJobIDPrefix(p.Name, "edits").NewID(), Kind: "jar", Jar: storage.URI(p.Path(jarName)),
		Config: flink.Config{"state.backend.type": backend}, Baseline: baseline,
	}
	env := map[string]string{"EDITS_SIDE_EFFECT": p.Path("side-effect")}
	reports := harness.Must(runner.DescribeJob(t.Context(), flink.Runtime{Version: p.Flink}, ticket, env))(t)
	if reports.Graph == nil {
		t.Fatal(reports.Failure)
	}
	if _, err := os.Stat(p.Path("side-effect")); err == nil {
		t.Error("the check has executed open() or a static initializer")
	}
	return reports.Graph
}

// listFindings returns the findings, by uid, from comparing jarName with the savepoint in directory.
func listFindings(t *testing.T, p *project, jarName, backend, directory string) map[string]string {
	t.Helper()
	graph := describeEdits(t, p, jarName, backend,
		runner.SnapshotLocation{Path: storage.URI(p.Path("absent")), Prefix: "chk-"}, runner.SnapshotLocation{Path: storage.URI(directory), Prefix: "savepoint-"})
	if len(graph.State.Unchecked) > 0 {
		t.Errorf("%s was not checked: %q", jarName, graph.State.Unchecked)
	}
	findings := map[string]string{}
	for _, operator := range graph.Operators {
		for _, finding := range (compat.StateReports{New: graph.State}).CheckOperator(operator.ID, snapshot.Operator{}) {
			findings[operator.UID] += finding.Message
		}
		if state := graph.State.Operators[operator.ID]; !state.IsComplete && len(state.Stored) > 0 {
			findings[operator.UID] += incompleteAnalysis
		}
	}
	return findings
}

const incompleteAnalysis = "(incomplete)"

// listExpectedFindings returns the findings for the new release in Edits.java.tmpl. Every other operator has none.
func listExpectedFindings(version flink.Version, backend string) map[string]string {
	const (
		renamed = `state "total" is no longer registered, and "totals" would start empty`
		total   = `state "total" is incompatible: `
		retyped = `is incompatible: field "count" of Edits$Retyped was Int and is now Long`
		fields  = "Edits$Key had the fields [id] and now has [id, region]"
	)
	expected := map[string]string{
		"renamed":              `state "total-1" is no longer registered, and "totals-1" would start empty`,
		"removed":              `state "total-1" is no longer registered`,
		"lazy-renamed":         renamed,
		"buffer-renamed":       renamed,
		"broadcast-renamed":    renamed,
		"side-effects":         renamed,
		"custom-operator":      renamed,
		"window-function":      `state "total" is no longer registered, and "fired", "totals" would start empty`,
		"field-retyped":        `state "total-1" ` + retyped,
		"nested-field-retyped": `state "total-1" ` + retyped,
		"reduce-retyped":       `state "_op_state" ` + retyped,
		"window-retyped":       `state "window-contents" ` + retyped,
		"class-renamed":        `state "total-1" is incompatible: it was written with class Edits$Before, which the job no longer has`,
		"buffer-retyped":       total + "the type was Long and is now String",
		"broadcast-retyped":    total + "the type was Long and is now String",
		"varargs":              total + "the type was Tuple<Int, Long> and is now Tuple<Int, String>",
		"type-hint":            total + "the type was Tuple<String, Long> and is now Tuple<String, Double>",
		"buffer-made-union":    total + "it was operator list state and is now union list state",
		"kind-changed":         total + "it was value state and is now list state",
		"key-retyped":          "its key is incompatible: the type was Long and is now String",
		"key-extended":         "its key is incompatible: " + fields,
	}
	migratingVersion := flink.Version("2.2")
	if backend == "rocksdb" {
		migratingVersion, expected["map-key-extended"] = "2.1", total+fields
	}
	if !version.AtLeast(migratingVersion) {
		expected["ttl-enabled"] = total + "its TTL is now enabled, which this backend migrates only from Flink " + string(migratingVersion)
	}
	return expected
}

func TestStateDescriptorEditsAreCheckedWithoutRunningJob(t *testing.T) {
	runOnEveryVersion(t, func(t *testing.T, p *project) {
		compileTemplate(t, p, "Edits", "old.jar", selectOld)
		compileTemplate(t, p, "Edits", "new.jar", selectNew)
		flinkDist, java := harness.Must(harness.InstallFlink(t.Context(), p.Flink))(t), harness.Must(dist.FindJava(p.Flink))(t)
		p.WriteFile(fatalexit.File, string(fatalexit.Jar))
		jvm := harness.Must(process.ClusterSetup{Version: p.Flink, Java: java.Major}.BuildCommand(process.JobManager, p.Dir, p.Dir))(t)
		opens := slices.DeleteFunc(jvm.JVMOptions, func(option string) bool { return !strings.HasPrefix(option, "--add-") })
		classpath := filepath.Join(flinkDist.Home, "lib", "*") + ":" + p.Path("old.jar")
		writer := exec.CommandContext(t.Context(), java.Path, append(opens, "-Djava.io.tmpdir="+t.TempDir(), "-cp", classpath, "Edits", p.Dir, "hashmap", "rocksdb")...)
		writer.Env = append(os.Environ(), "EDITS_SIDE_EFFECT="+p.Path("real-side-effect"))
		harness.Check(t, fixture.Run(writer))
		harness.Must(os.Stat(p.Path("real-side-effect")))(t)

		// The local JVM of plan has no Hadoop.
		unchecked := describeEdits(t, p, "new.jar", "hashmap", runner.SnapshotLocation{Path: "hdfs:///state/chk-1"}).State.Unchecked
		if len(unchecked) != 1 || !strings.Contains(unchecked[0], "its snapshot cannot be read here") {
			t.Errorf("unchecked is %q, expected one entry for the unreadable snapshot on HDFS", unchecked)
		}
		t.Log(unchecked)

		for _, test := range []struct{ jarName, backend, format string }{
			{"old.jar", "rocksdb", "NATIVE"},
			{"new.jar", "rocksdb", "NATIVE"},
			{"new.jar", "rocksdb", "CANONICAL"},
			{"new.jar", "hashmap", "NATIVE"},
		} {
			expected := map[string]string{}
			if test.jarName == "new.jar" {
				expected = listExpectedFindings(p.Flink, test.backend)
			}
			for _, uid := range []string{"name-in-loop", "name-in-builder", "plugin", "reflection", "lambda-from-constructor", "delegate", "cep"} {
				expected[uid] = incompleteAnalysis
			}
			actual := listFindings(t, p, test.jarName, test.backend, p.Path(test.backend+"-"+test.format))
			for _, findings := range []map[string]string{expected, actual} {
				for uid := range findings {
					if actual[uid] != expected[uid] {
						t.Errorf("%v, operator %s: actual %q, expected %q", test, uid, actual[uid], expected[uid])
					}
					delete(expected, uid)
					delete(actual, uid)
				}
			}
		}
	})
}
