package dist

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"drey/internal/flink"
)

func createJavaHome(t *testing.T, version string) string {
	home := createHome(t, "bin/java")
	writeFile(t, filepath.Join(home, "release"), "IMPLEMENTOR=\"x\"\nJAVA_VERSION=\""+version+"\"\nJAVA_VERSION_DATE=\"2025-04-15\"\n")
	return home
}

// installJavas replaces the machine's installed JDKs, and unsets JAVA_HOME.
func installJavas(t *testing.T, versions ...string) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("JAVA_HOME", "")
	original := javaHomePatterns
	t.Cleanup(func() { javaHomePatterns = original })
	javaHomePatterns = []string{"~/*"}
	for _, version := range versions {
		requireNoError(t, os.Symlink(createJavaHome(t, version), filepath.Join(home, version)))
	}
}

func TestSelectJavaPrefersJavaHomeThenPathThenTheNewestInstalled(t *testing.T) {
	for _, testCase := range []struct{ javaHome, path, expected, notice, message string }{
		{path: "17.0.9", expected: "17.0.9"},
		{path: "25.0.1", expected: "21.0.2", notice: "Java 25.0.1 on PATH is too new"},
		{path: "1.8.0_402", expected: "21.0.2", notice: "Java 1.8.0_402 on PATH is too old"},
		{expected: "21.0.2", notice: "there is no Java on PATH"},
		{javaHome: "11.0.1", path: "17.0.9", expected: "11.0.1"},
		{javaHome: "25.0.1", path: "17.0.9", expected: "25.0.1"},
		{javaHome: "1.8.0_402", path: "17.0.9", message: "is too old. Example needs Java 11 to 21"},
	} {
		installJavas(t, "1.8.0_402", "17.0.1", "21.0.2", "26")
		t.Setenv("PATH", filepath.Join(createJavaHome(t, testCase.path), "bin"))
		if testCase.path == "" {
			t.Setenv("PATH", t.TempDir())
		}
		if testCase.javaHome != "" {
			t.Setenv("JAVA_HOME", createJavaHome(t, testCase.javaHome))
		}
		java, err := SelectJava(JavaRange{Program: "Example", Oldest: 11, Newest: 21})
		if testCase.message != "" {
			assertError(t, err, testCase.message)
		}
		hasExpectedNotice := strings.Contains(java.Notice, testCase.notice) && (java.Notice == "") == (testCase.notice == "")
		if java.Version != testCase.expected || !hasExpectedNotice {
			t.Errorf("%+v: got %+v, %v", testCase, java, err)
		}
	}
}

func TestFindJavaExplainsAMissingRuntime(t *testing.T) {
	installJavas(t, "26")
	installOnPath(t, "java", `echo 'Picked up JAVA_TOOL_OPTIONS: -Dx' >&2; echo 'openjdk version "25.0.1" 2025-10-21' >&2`)
	if java, err := FindJava("2.2.1"); java.Major != 25 || java.Version != "25.0.1" || err != nil {
		t.Errorf("got %+v, %v", java, err)
	}
	_, err := SelectJava(JavaRange{Program: "Example", Oldest: 11, Newest: 21})
	assertError(t, err, "Java 25.0.1 on PATH is too new. Example needs Java 11 to 21: install Java 21")

	t.Setenv("PATH", filepath.Join(createJavaHome(t, "27"), "bin"))
	if java, err := FindJava("2.2.1"); java.Major != 27 || !strings.Contains(java.Notice, "tested up to Java 25") || err != nil {
		t.Errorf("got %+v, %v", java, err)
	}

	installOnPath(t, "java", "echo 'Unable to locate a Java Runtime.' >&2; exit 1")
	_, err = FindJava("2.2.1")
	assertError(t, err, "Unable to locate")

	t.Setenv("JAVA_HOME", t.TempDir())
	_, err = FindJava("2.2.1")
	assertError(t, err, "no Java in JAVA_HOME")
}

func TestGetJavaRangeIsNarrowedByOldHadoopClients(t *testing.T) {
	useEmptyCache(t)
	for _, testCase := range []struct {
		version                  flink.Version
		jar, hadoopJar, expected string
	}{
		{"2.2.1", "lib/a.jar", "hadoop-common-3.4.3.jar", "{Flink 2.2.1 11 25}"},
		{"2.2.1", "lib/a.jar", "hadoop-common-3.10.0.jar", "{Flink 2.2.1 11 25}"},
		{"2.4.0", "lib/a.jar", "hadoop-common-3.1.1.7.1.9-vendor.jar", "{Flink 2.4.0 with Hadoop 3.1.1 11 21}"},
		{"1.18.1", "lib/flink-shaded-hadoop-2-uber-2.8.3-10.0.jar", "a.jar", "{Flink 1.18.1 with Hadoop 2.8.3 11 21}"},
		{"2.3.1", "plugins/s3/flink-s3-fs-presto-2.3.0.jar", "a.jar", "{Flink 2.3.1 with its S3 plugin 11 21}"},
		{"2.4.0", "plugins/s3/flink-s3-fs-hadoop-2.4.0.jar", "a.jar", "{Flink 2.4.0 11 25}"},
	} {
		runtime := flink.Runtime{Version: testCase.version, Home: createHome(t, "lib/flink-dist-"+string(testCase.version)+".jar", testCase.jar)}
		hadoopHome := t.TempDir()
		writeFile(t, filepath.Join(hadoopHome, testCase.hadoopJar), "")
		if actual := fmt.Sprint(GetJavaRange(runtime, "/absent:"+hadoopHome+"/*")); actual != testCase.expected {
			t.Errorf("%+v: got %s", testCase, actual)
		}
	}
}
