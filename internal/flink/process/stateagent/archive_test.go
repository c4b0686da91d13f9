package stateagent_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"drey/internal/flink/dist"
	"drey/internal/flink/process"
	"drey/internal/flink/process/stateagent"
	"drey/test/fixture"
	"drey/test/harness"
	"drey/test/tier"
)

func TestOldAndVersionedClassesLoadWithAnArchiveAndTheAgent(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a JDK and Flink")
	}
	flinkDist := harness.Must(harness.InstallFlink(t.Context(), harness.Version()))(t)
	classpath := strings.Join(process.BuildClasspath(flinkDist, flinkDist.Home), ":")
	majorVersions := []int{17}
	if tier.IsExtended() {
		majorVersions = append(majorVersions, 11, 21, 25)
	}
	for _, major := range majorVersions {
		t.Run(strconv.Itoa(major), func(t *testing.T) {
			java := harness.Must(fixture.ProvideJava(t.Context(), dist.JavaRange{Program: "the test", Oldest: major, Newest: major}))(t)
			dir := t.TempDir()
			classes := "org/apache/commons/math3/stat/descriptive/rank/Percentile\norg/apache/flink/util/Preconditions\n" +
				"org/apache/logging/log4j/util/internal/DefaultObjectInputFilter\n"
			harness.Check(t, os.WriteFile(filepath.Join(dir, "list"), []byte(classes), 0o600))
			const script = `"$0/bin/javac" -cp "$1:$2" -d "$3/classes" testdata/ArchiveProbe.java &&
				exclude_versioned_classes "$3/list" "$1" >"$3/filtered" &&
				"$0/bin/java" -Xshare:dump -XX:SharedClassListFile="$3/filtered" -XX:SharedArchiveFile="$3/jsa" -cp "$1" &&
				"$0/bin/java" -Xshare:on -XX:SharedArchiveFile="$3/jsa" -XX:ErrorFile="$3/crash" -verbose:class -javaagent:"$2" -cp "$1:$3/classes" drey.ArchiveProbe`
			output, err := exec.Command("sh", "-c", process.ClassListFunctions+script, java.Home, classpath, stateagent.File, dir).CombinedOutput()
			for _, expected := range []string{"median 2.0", "flink.util.Preconditions source: shared objects file"} {
				if err != nil || !strings.Contains(string(output), expected) {
					t.Fatalf("%v, expected %q in the output, which ends with:\n%s", err, expected, output[max(0, len(output)-1500):])
				}
			}
		})
	}
}
