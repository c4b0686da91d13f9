package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const limitedProcessVariable = "DREY_TEST_CAPPED"

// runPlanWithLimits runs drey plan in a process of its own, which may use 1 GB of memory and 30 s of CPU.
func runPlanWithLimits(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	files["a.jar"] = ""
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -d 1048576; ulimit -t 30; exec "$0" -test.run "$1"`, self, "^TestEachSizeLimit")
	child.Dir = dir
	child.Env = []string{limitedProcessVariable + "=1", "HOME=" + dir, "HADOOP_CONF_DIR=" + dir, "HADOOP_USER_NAME=owner", "GOMAXPROCS=2"}
	output, err := child.CombinedOutput()
	return fmt.Sprintf("%s%v", output, err)
}

// padToSize returns a text of exactly size bytes, with as many numbered items as fit.
func padToSize(size int, head, item, tail string) string {
	text := []byte(head)
	for i := 0; len(text)+len(item)+len(tail)+8 < size; i++ {
		text = fmt.Appendf(text, item, i)
	}
	return string(text) + tail + strings.Repeat(" ", size-len(text)-len(tail))
}

func TestEachSizeLimitBoundsCPUTimeAndMemory(t *testing.T) {
	if os.Getenv(limitedProcessVariable) != "" {
		os.Exit(Run([]string{"plan", "a"}, os.Stdout, os.Stderr))
	}
	if testing.Short() {
		t.Skip("the race detector exceeds the memory limit")
	}
	type files = map[string]string
	const (
		head     = "project: p\nstate: state\nclusters: {own: {type: local, mode: application}}\n"
		withConf = head + "jobs: {a: {jar: a.jar, conf-dir: .}}"
		withSQL  = head + "jobs: {a: {sql: a.sql, files: [a.properties], args: [a.properties]}}"
		planned  = "start as run 1"
	)
	// newAliasedFiles returns a job whose config has copies aliases of 1000 settings, each below a key of keyLength bytes.
	newAliasedFiles := func(copies, keyLength int) files {
		text := head + "x-a: &a {"
		for i := range 1000 {
			text += fmt.Sprintf("k%03d: v, ", i)
		}
		text += "}\njobs: {a: {jar: a.jar, config: {"
		for i := range copies {
			text += fmt.Sprintf("%0*d: *a, ", keyLength, i)
		}
		return files{"drey.yaml": text + "}}}"}
	}
	for name, limit := range map[string]struct {
		// files are at the limit with 0, and just over it with 1.
		files        func(excess int) files
		within, over string
	}{
		"the job file": {func(excess int) files {
			return files{"drey.yaml": padToSize(4<<20+excess, head+"jobs:\n  a: {jar: a.jar}\n", "  job-%d: {jar: a.jar}\n", "")}
		}, planned, "drey.yaml: the file is over the limit of 4 MB"},
		"a job file of clusters": {func(excess int) files {
			const start = "project: p\nstate: state\njobs: {a: {jar: a.jar, cluster: c0}}\nclusters:\n"
			return files{"drey.yaml": padToSize(4<<20+excess, start, "  c%d: {type: local, mode: application}\n", "")}
		}, planned, "drey.yaml: the file is over the limit of 4 MB"},
		"flink-conf.yaml": {func(excess int) files {
			return files{"drey.yaml": withConf, "flink-conf.yaml": padToSize(4<<20+excess, "", "some.setting.%d: a value\n", "")}
		}, planned, "flink-conf.yaml is over the limit of 4 MB"},
		"config.yaml": {func(excess int) files {
			return files{"drey.yaml": withConf, "config.yaml": padToSize(4<<20+excess, "some:\n", "  setting.%d: a longer value\n", "")}
		}, planned, "config.yaml is over the limit of 4 MB"},
		"a script": {func(excess int) files {
			return files{"drey.yaml": withSQL, "a.properties": "", "a.sql": padToSize(4<<20+excess, "", "INSERT INTO t VALUES (%d, ';');\n", "")}
		}, planned, "a.sql: the script is over the limit of 4 MB"},
		"a script's variables": {func(excess int) files {
			return files{"drey.yaml": withSQL, "a.sql": padToSize(2<<20, "INSERT INTO t", " ${name%d}", ""), "a.properties": padToSize(4<<20+excess, "", "name%d=v\n", "")}
		}, planned, "a.properties: the file is over the limit of 4 MB"},
		"expanded values": {func(excess int) files { return newAliasedFiles(498+excess, 3) }, planned, "drey.yaml:5: the file expands here"},
		"expanded bytes":  {func(excess int) files { return newAliasedFiles(65+excess, 1010) }, planned, "drey.yaml:5: the file expands here"},
		"a setting's name": {func(excess int) files {
			return files{"drey.yaml": head + "jobs: {a: {jar: a.jar, config: {a: {" + strings.Repeat("b", 1022+excess) + ": v}}}}"}
		}, planned, "drey.yaml:4: this setting's full name is over the limit of 1024 bytes"},
		"a site file": {func(excess int) files {
			return files{
				"drey.yaml":     "project: p\nstate: hdfs:///state\njobs: {a: {jar: a.jar}}",
				"core-site.xml": padToSize(8<<20+excess, "<configuration>", `<property name="%d"/><a/><a/>`, "</configuration>"),
			}
		}, "names no NameNode", "core-site.xml: the configuration is larger than 8 MB"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for excess, expected := range []string{limit.within, limit.over} {
				if output := runPlanWithLimits(t, limit.files(excess)); !strings.Contains(output, expected) {
					t.Errorf("%d over the limit: expected %q, actual %.500s", excess, expected, output)
				}
			}
		})
	}
}
