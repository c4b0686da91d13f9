package clientonly

import (
	"flag"
	"fmt"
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

var update = flag.Bool("update", false, "write testdata/options.txt from Flink's jars")

// optionsPath has a line for each key: the key, and the releases in which only the client reads it.
const optionsPath = "testdata/options.txt"

// releases has one of each supported minor version, the oldest first.
var releases = []flink.Version{"1.18.1", "1.19.3", "1.20.6", "2.0.2", "2.1.3", "2.2.1", "2.3.1", "2.4.0"}

// implementedKeys are read by package yarn, package spec or package process.
var implementedKeys = []string{
	"env.java.default-opts.jobmanager", "env.java.opts.jobmanager", "env.log.level", "env.log.max", "security.kerberos.krb5-conf.path",
	"yarn.application-attempt-failures-validity-interval", "yarn.application-attempts", "yarn.application.name",
	"yarn.application.node-label", "yarn.application.priority", "yarn.application.queue", "yarn.application.type", "yarn.appmaster.vcores",
	"yarn.modify.acls", "yarn.rolled-logs.exclude-pattern", "yarn.rolled-logs.include-pattern", "yarn.security.kerberos.ship-local-keytab",
	"yarn.ship-archives", "yarn.ship-directories", "yarn.ship-files", "yarn.tags", "yarn.view.acls",
}

func readOptions(t *testing.T) string {
	content, err := os.ReadFile(optionsPath)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestOptionsMatchFlinksJars(t *testing.T) {
	tier.RequireExtended(t)
	command := exec.Command("java", "-XX:TieredStopAtLevel=1", "testdata/ListClientOptions.java")
	for _, version := range releases {
		flinkDist, err := dist.FindOrInstall(t.Context(), flink.Runtime{Version: version}, func(line string) { t.Log(line) })
		if err != nil {
			t.Fatal(err)
		}
		command.Args = append(command.Args, filepath.Join(flinkDist.Home, "lib"))
	}
	command.Stderr = t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	versionsByKey := map[string]string{}
	for line := range strings.Lines(string(output)) {
		var index int
		var key string
		if _, err := fmt.Sscan(line, &index, &key); err != nil {
			t.Fatal(line, err)
		}
		versionsByKey[key] += " " + string(releases[index])
	}
	var generated []byte
	for _, key := range slices.Sorted(maps.Keys(versionsByKey)) {
		generated = fmt.Appendln(generated, key+versionsByKey[key])
	}
	if *update {
		if err := os.WriteFile(optionsPath, generated, 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(generated) != readOptions(t) {
		t.Errorf("%s differs from Flink's jars; run this test with -update", optionsPath)
	}
}

func TestEveryOptionIsImplementedOrReported(t *testing.T) {
	for line := range strings.Lines(readOptions(t)) {
		key := strings.Fields(line)[0]
		warning, err := CheckSetting(key, "value")
		isReported := strings.Contains(fmt.Sprint(warning, err), key)
		if isImplemented := slices.Contains(implementedKeys, key); isReported == isImplemented {
			t.Errorf("%s: reported %v and implemented %v, expected exactly one", key, isReported, isImplemented)
		}
	}
}

func TestManualListsEveryRejectedSetting(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/flink-client.md")
	if err != nil {
		t.Fatal(err)
	}
	for key, rule := range rules {
		if !rule.isHarmless && !strings.Contains(string(manual), "`"+key+"`") {
			t.Errorf("docs/flink-client.md does not mention %s", key)
		}
	}
}
