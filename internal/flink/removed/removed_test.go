package removed

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/test/tier"
)

var update = flag.Bool("update", false, "write removed.json from Flink's jars")

// releases has one of each supported minor version, the oldest first.
var releases = []flink.Version{"1.18.1", "1.19.3", "1.20.6", "2.0.2", "2.1.3", "2.2.1", "2.3.1", "2.4.0"}

// option is a ConfigOption. Its preferred key comes first.
type option struct{ keys, values []string }

func listOptions(t *testing.T, version flink.Version) map[string]option {
	t.Helper()
	flinkDist, err := dist.FindOrInstall(t.Context(), flink.Runtime{Version: version}, func(line string) { t.Log(line) })
	if err != nil {
		t.Fatal(err)
	}
	lib := filepath.Join(flinkDist.Home, "lib")
	command := exec.Command("java", "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(lib, "*"), "testdata/ListOptions.java", lib)
	command.Stderr = t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	options := map[string]option{}
	for _, line := range slices.Sorted(strings.Lines(string(output))) {
		keys, values, _ := strings.Cut(line, "\t")
		listed := option{strings.Fields(keys), strings.Fields(strings.ToLower(values))}
		for _, key := range listed.keys {
			// A deprecated option may have the same key as its successor's fallback.
			if len(listed.keys) > len(options[key].keys) {
				options[key] = listed
			}
		}
	}
	return options
}

// findRemovals compares each release with the one before it. What the newest release reads again is not removed.
func findRemovals(options []map[string]option) (removals []removal) {
	for i := 1; i < len(options); i++ {
		since := flink.Version(strings.Join(strings.Split(string(releases[i]), ".")[:2], "."))
		for _, key := range slices.Sorted(maps.Keys(options[i-1])) {
			if !strings.Contains(key, ".") {
				continue // an argument of one of Flink's utilities
			}
			before := options[i-1][key]
			if _, isRead := options[len(options)-1][key]; !isRead && options[i][key].keys == nil {
				successors := slices.DeleteFunc(slices.Clone(before.keys[:1]), func(name string) bool { return options[i][name].keys == nil })
				removals = append(removals, removal{Key: key, Since: since, Alternatives: successors})
			}
			remaining := options[i][key].values
			for _, value := range before.values {
				if len(remaining) > 0 && !slices.Contains(remaining, value) {
					removals = append(removals, removal{Key: key, Value: value, Since: since, Alternatives: remaining})
				}
			}
		}
	}
	return removals
}

func TestRemovalsMatchFlinksJars(t *testing.T) {
	tier.RequireExtended(t)
	var options []map[string]option
	for _, version := range releases {
		options = append(options, listOptions(t, version))
	}
	var lines [][]byte
	for _, removed := range findRemovals(options) {
		line, err := json.Marshal(removed)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, line)
	}
	generated := slices.Concat([]byte("[\n"), bytes.Join(lines, []byte(",\n")), []byte("\n]\n"))
	if *update {
		if err := os.WriteFile("removed.json", generated, 0o644); err != nil {
			t.Fatal(err)
		}
	} else if !bytes.Equal(generated, removalsJSON) {
		t.Error("removed.json differs from Flink's jars; run this test with -update")
	}
}

func TestExplainRemoval(t *testing.T) {
	for _, testCase := range []struct {
		version              flink.Version
		key, value, expected string
	}{
		{"2.2.1", "state.backend", "FileSystem", "Flink 2.0 removed the value filesystem of state.backend; use one of hashmap, rocksdb, forst"},
		{"2.0.0", "pipeline.time-characteristic", "EventTime", "Flink 2.0 removed the setting pipeline.time-characteristic, so Flink 2.0.0 ignores it"},
		{"2.2.1", "state.backend", "rocksdb", ""},
		{"1.20.6", "state.backend", "filesystem", ""},
		{"2.4.0", "my.own.setting", "1", ""},
	} {
		if actual := ExplainRemoval(testCase.version, testCase.key, testCase.value); actual != testCase.expected {
			t.Errorf("ExplainRemoval(%s, %s, %s) = %q, expected %q", testCase.version, testCase.key, testCase.value, actual, testCase.expected)
		}
	}
}
