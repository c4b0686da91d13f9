package test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/twmb/murmur3"

	"drey/internal/cluster"
	"drey/test/fixture"
	"drey/test/harness"
	"drey/test/tier"
)

// copyExampleProject copies a directory of examples into the project, under the project's name.
func copyExampleProject(p *project, name string) {
	harness.Check(p.T, os.CopyFS(p.Dir, os.DirFS(filepath.Join("../examples", name))))
	p.WriteFile("drey.yaml", regexp.MustCompile(`(?m)^project: .*`).ReplaceAllString(p.ReadFile("drey.yaml"), "project: "+p.Name))
}

// assertBucketCountsGrow waits for more output of the Python example, and compares all of it with the expected rows.
func assertBucketCountsGrow(p *project) {
	p.T.Helper()
	before := len(readRows(p, "out"))
	p.WaitUntil("more rows", func() bool { return len(readRows(p, "out")) > before+20 })
	actual := readRows(p, "out")
	var expected []string
	var counts [4]int
	for number := range actual {
		bucket := murmur3.StringSum32(strconv.Itoa(number)) % 4
		counts[bucket]++
		expected = append(expected, fmt.Sprintf("%d,%d,%d", number, bucket, counts[bucket]))
	}
	if slices.Sort(expected); !slices.Equal(actual, expected) {
		p.T.Fatalf("actual rows %q, expected %q", actual, expected)
	}
}

// assertGatewayNeedsToken sends a Py4J command to the gateway of the project's script.
func assertGatewayNeedsToken(p *project) {
	p.T.Helper()
	for _, candidate := range harness.Must(process.Processes())(p.T) {
		environment, _ := candidate.Environ() // The process may have exited.
		text := strings.Join(environment, "\n")
		port := regexp.MustCompile(`PYFLINK_GATEWAY_PORT=(\d+)`).FindStringSubmatch(text)
		if port == nil || !strings.Contains(text, p.Name) {
			continue
		}
		connection := harness.Must(net.Dial("tcp", "127.0.0.1:"+port[1]))(p.T)
		defer connection.Close()
		harness.Must(fmt.Fprint(connection, "r\nu\nSystem\nrj\ne\n"))(p.T)
		if answer, _ := bufio.NewReader(connection).ReadString('\n'); !strings.Contains(answer, "Authentication error") {
			p.T.Errorf("the gateway answers %q, expected an authentication error", answer)
		}
		return
	}
	p.T.Error("no process runs the script")
}

func TestPythonExampleSurvivesUpgradeAndKill(t *testing.T) {
	tier.RequireExtended(t)
	skipUnlessDefaultFlink(t)
	p := harness.New(t)
	interpreter := harness.Must(fixture.InstallPyFlink(t.Context(), p.Flink))(t)
	p.Env = append(p.Env, "PATH="+filepath.Dir(interpreter)+":"+os.Getenv("PATH"))
	copyExampleProject(p, "python")
	script := p.ReadFile("count.py")
	p.Run("up")
	assertBucketCountsGrow(p)
	assertGatewayNeedsToken(p)

	p.WriteFile("count.py", strings.Replace(script, "CountBucket(), ", "CountBuckets(), ", 1))
	p.Start("up").ExpectExit(exitRejected, "count.py:34: NameError", "keeps running")
	p.WriteFile("count.py", strings.Replace(script, `.uid("count")`, `.uid("renamed")`, 1))
	p.Start("plan").ExpectExit(exitRejected, "--drop-state")

	p.WriteFile("count.py", script+"# An edit.\n")
	p.Run("up")
	assertRunState(p, "count", 3, "running")
	assertBucketCountsGrow(p)

	p.KillProcess("jobmanager")
	for _, name := range []string{"count.py", "buckets.py", "requirements.txt"} {
		p.RemoveFile(name)
	}
	p.Run("restart", "count")
	assertBucketCountsGrow(p)
	p.Run("down")
	p.WaitUntil("the exit of every Python worker", func() bool {
		return !slices.ContainsFunc(harness.Must(process.Processes())(t), func(candidate *process.Process) bool {
			directory, _ := candidate.Cwd() // The process may have exited.
			return strings.Contains(directory, p.Name)
		})
	})
}

// The packed environment has only a script that starts the installed interpreter.
func TestPythonRunsFromPackedEnvironmentOnYARN(t *testing.T) {
	tier.RequireExtended(t)
	skipUnlessDefaultFlink(t)
	p := harness.New(t).UseSharedHadoop()
	p.Env = append(p.Env, "PATH="+os.Getenv("PATH")) // For pip.
	copyExampleProject(p.Project, "python")
	p.WriteFile("packed/bin/python", fmt.Sprintf("#!/bin/sh\nexec %s \"$@\"\n", harness.Must(fixture.InstallPyFlink(t.Context(), p.Flink))(t)))
	harness.Check(t, os.Chmod(p.Path("packed/bin/python"), 0o755))
	harness.Check(t, fixture.Run(exec.Command("tar", "-czf", p.Path("environment.tar.gz"), "-C", p.Path("packed"), "bin")))
	p.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"count": keys{
		"python": "count.py", "modules": []string{"buckets.py"}, "requirements": "requirements.txt", "environment": "environment.tar.gz",
		"args": []string{"file://" + p.Path("out")}, "checkpoint-interval": "1s",
	}})
	p.Run("up")
	assertBucketCountsGrow(p.Project)
	p.WriteFile("buckets.py", p.ReadFile("buckets.py")+"# An edit.\n")
	p.Run("up")
	assertRunState(p.Project, "count", 2, "running")
	assertBucketCountsGrow(p.Project)
	p.Run("down")
}
