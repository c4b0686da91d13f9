package snapshot_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/dist"
)

// driver is a JVM that runs testdata/java/Driver.java on one version of Flink.
type driver struct {
	stdin   io.Writer
	stdout  *bufio.Reader
	logPath string
}

func startDriver(t *testing.T, version flink.Version, settings ...string) *driver {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(cancel)
	home, err := dist.FindOrInstall(ctx, flink.Runtime{Version: version}, func(line string) { t.Log(line) })
	if err != nil {
		t.Fatal(err)
	}
	workDir := t.TempDir()
	jars := must(filepath.Glob(filepath.Join(home.Home, "lib", "log4j-*")))
	classpath := strings.Join(append(jars, filepath.Join(home.Home, home.DistJar), workDir), ":")
	sources := slices.DeleteFunc(must(filepath.Glob("testdata/java/*.java")), func(source string) bool {
		return strings.Contains(source, "Async") && !version.AtLeast("2.0")
	})
	const quickStart = "-XX:TieredStopAtLevel=1"
	javac := append([]string{"-J" + quickStart, "-proc:none", "-nowarn", "-d", workDir, "-cp", classpath}, sources...)
	if out, err := exec.CommandContext(ctx, "javac", javac...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	java := exec.CommandContext(ctx, "java", append([]string{
		quickStart, "-XX:+UseSerialGC", "-Djava.io.tmpdir=" + workDir, "-Dorg.apache.logging.log4j.level=OFF",
		"--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.util=ALL-UNNAMED",
		"-cp", classpath, "Driver",
	}, settings...)...)
	d := &driver{stdin: must(java.StdinPipe()), stdout: bufio.NewReader(must(java.StdoutPipe())), logPath: filepath.Join(workDir, "stderr")}
	log := must(os.Create(d.logPath))
	defer log.Close()
	java.Stderr = log
	if err := java.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = java.Wait() })
	return d
}

func (d *driver) sendCommand(t *testing.T, command string, args ...string) string {
	t.Helper()
	fmt.Fprintln(d.stdin, strings.Join(append([]string{command}, args...), "\t"))
	response, err := d.stdout.ReadString('\n')
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, must(os.ReadFile(d.logPath)))
	}
	return strings.TrimSuffix(response, "\n")
}
