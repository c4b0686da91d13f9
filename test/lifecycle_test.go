package test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/test/harness"
)

// verifyLifecycle starts and stops a job in every way, and asserts exactly-once output throughout.
func verifyLifecycle(t *testing.T, p *project, clusterSpec keys, kill func()) {
	t.Helper()
	p.WriteJobs(clusterSpec, jobs{"orders": p.NewCounterJob("orders")})
	assertEqual(t, "state", p.GetStatus("orders").State, "new")
	p.Run("up")
	first := p.GetStatus("orders")
	assertEqual(t, "state", first.State, "running")
	assertEqual(t, "restoredFrom", first.RestoredFrom, "")
	p.WaitForOutputGrowth("orders")

	p.Run("up")
	assertEqual(t, "job id after an up with no change", p.GetStatus("orders").FlinkJobID, first.FlinkJobID)

	p.WriteJobs(clusterSpec, jobs{"orders": harness.With(p.NewCounterJob("orders"), "parallelism", 2)})
	p.Run("up")
	if from := p.GetStatus("orders").RestoredFrom; !strings.Contains(from, "/orders/savepoints/1-") {
		t.Fatalf("the upgrade restored %q, expected the first run's savepoint", from)
	}
	p.WaitForOutputGrowth("orders")

	p.WaitForCheckpoints("orders", 5)
	kill()
	p.WaitForState("orders", "failed")
	newest := p.GetStatus("orders").LatestSnapshot
	p.Run("up")
	assertEqual(t, "restoredFrom after a kill", p.GetStatus("orders").RestoredFrom, newest)
	p.WaitForOutputGrowth("orders")

	p.Run("stop", "orders")
	stopped := p.GetStatus("orders")
	assertEqual(t, "state", stopped.State, "stopped")
	p.Start("up").ExpectExit(0, "stopped by name")
	p.Run("up", "orders")
	assertEqual(t, "restoredFrom after a stop", p.GetStatus("orders").RestoredFrom, stopped.LatestSnapshot)
	p.WaitForOutputGrowth("orders")

	p.Run("down")
	assertEqual(t, "state", p.GetStatus("orders").State, "stopped")
	p.AssertExactlyOnce("orders")
}

func TestLifecycleInLocalSession(t *testing.T) {
	runOnEveryVersion(t, func(t *testing.T, p *project) {
		verifyLifecycle(t, p, harness.NewLocalCluster(cluster.Session), p.KillClusters)
		assertEqual(t, "clusters after down", len(p.ListClusters()), 0)
	})
}

func TestLifecycleInLocalApplicationClusters(t *testing.T) {
	runOnEveryVersion(t, func(t *testing.T, p *project) {
		verifyLifecycle(t, p, harness.NewLocalCluster(cluster.Application), p.KillClusters)
		// The runner ignores a failed warm-up, so only the log shows the result.
		warmUps := regexp.MustCompile(`Job drey warm-up .* to FINISHED`).FindAllString(p.Run("logs", "orders", "--run", "2", "--tail", "0"), -1)
		assertEqual(t, "warm-ups before the upgrade", len(warmUps), 2)
		assertEqual(t, "clusters after down", len(p.ListClusters()), 0)
	})
}

func TestCancelRetainsCheckpointAndRestartIgnoresJobFile(t *testing.T) {
	p := newProject(t)
	clusterSpec := harness.NewRemoteCluster(p.UseSharedSession("orders").URL)
	p.WriteJobs(clusterSpec, jobs{"orders": p.NewCounterJob("orders")})
	p.Run("up")
	p.WaitForOutputGrowth("orders")

	p.RemoveFile("counter.jar")
	p.WriteJobs(clusterSpec, jobs{"orders": p.NewCounterJob("elsewhere", "tag=${NOT_SET}")})
	p.Run("cancel", "orders")
	cancelled := p.GetStatus("orders")
	assertEqual(t, "state", cancelled.State, "stopped")
	assertEqual(t, "kind of snapshot", filepath.Base(cancelled.LatestSnapshot)[:4], "chk-")
	p.Run("restart", "orders")
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, cancelled.LatestSnapshot)
	p.Run("restart", "orders")
	p.WaitForOutputGrowth("orders")

	var history []struct {
		Run, Parent    int
		Purpose, State string
	}
	p.RunJSON(&history, "history", "orders")
	assertEqual(t, "history", fmt.Sprint(history), "[{3 2 restart running} {2 1 restart stopped} {1 0 start cancelled}]")
	p.Start("logs", "orders", "--tail", "0").ExpectExit(0, string(cancelled.FlinkJobID))

	follower := p.Start("logs", "orders", "--follow", "--tail", "1")
	follower.WaitForOutput("==>")
	p.Run("restart", "orders")
	follower.WaitForOutput(string(p.GetStatus("orders").FlinkJobID))
}

func TestJobReceivesAllInputsAndInputChangeTriggersUpgrade(t *testing.T) {
	p := newProject(t)
	harness.Must(harness.BuildJar(t.Context(), p.Dir, "Extra", "public class Extra {}"))(t)
	p.WriteFile("app.properties", "colour=red")
	p.WriteFile("conf/flink-conf.yaml", "taskmanager.memory.process.size: 1200m\nrest.port: 8081\n")
	specialText := `it's "odd" #1; $(true) {{x}} ünï`
	job := p.NewCounterJob("orders", "echo="+p.Path("echo"), "needs=Extra", "app.properties", specialText, "")
	job["libs"], job["files"], job["conf-dir"] = []string{"Extra.jar"}, []string{"app.properties"}, "conf"
	job["env"], job["config"] = keys{"COUNTER_ENV": specialText}, keys{"state.backend.type": "rocksdb"}
	p.WriteJobs(harness.NewLocalCluster(cluster.Application), jobs{"orders": job})
	p.Run("up")
	for _, line := range []string{"content colour=red\n", "arg " + specialText + "\n", "arg \n", "env " + specialText + "\n"} {
		if echoed := p.ReadFile("echo"); !strings.Contains(echoed, line) {
			t.Errorf("main() did not receive %q:\n%s", line, echoed)
		}
	}
	p.Run("plan", "--exit-code")

	p.WriteFile("app.properties", "colour=blue")
	p.WriteFile("conf/flink-conf.yaml", "taskmanager.memory.process.size: 1300m\n")
	job["env"] = keys{"COUNTER_ENV": "plain"}
	p.WriteJobs(harness.NewLocalCluster(cluster.Application), jobs{"orders": job})
	p.Start("plan", "--exit-code").ExpectExit(exitFailed, "upgrade", "app.properties", "taskmanager.memory.process.size", "COUNTER_ENV", "pauses")
	assertEqual(t, "run after a plan", p.GetStatus("orders").Run, 1)
	p.Run("up")
	if echoed := p.ReadFile("echo"); !strings.Contains(echoed, "content colour=blue\n") || !strings.Contains(echoed, "env plain\n") {
		t.Errorf("main() received the previous release's inputs:\n%s", echoed)
	}
	p.WaitForOutputGrowth("orders")
	assertEqual(t, "clusters after an upgrade", len(p.ListClusters()), 1)
}

func TestFinishedJobRerunsOnlyWhenChanged(t *testing.T) {
	for _, mode := range []cluster.Mode{cluster.Session, cluster.Application} {
		t.Run(string(mode), func(t *testing.T) {
			p := newProject(t)
			p.WriteJobs(harness.NewLocalCluster(mode), jobs{"batch": p.NewCounterJob("first", "limit=400")})
			p.Run("up")
			// The job's result is lost with its cluster, and no drey process has observed it.
			p.WaitUntil("the job's result report", func() bool {
				return len(harness.Must(fs.Glob(os.DirFS(p.State), "*/batch/reports/*/ending.json"))(t)) > 0
			})
			p.KillClusters()
			assertEqual(t, "state", p.GetStatus("batch").State, "finished")
			p.Run("up", "batch")
			assertRunState(p, "batch", 1, "finished")
			p.Start("restart", "batch").ExpectExit(exitRejected, "--fresh")
			assertEqual(t, "numbers", p.AssertExactlyOnce("first"), 400)

			p.WriteJobs(harness.NewLocalCluster(mode), jobs{"batch": p.NewCounterJob("second", "limit=3")})
			p.Start("up").ExpectExit(0, "finished as run 1, and changed since")
			p.Run("up", "batch")
			p.WaitForState("batch", "finished")
			assertEqual(t, "numbers", p.AssertExactlyOnce("second"), 3)
		})
	}
}

func TestFailingMainReportsRootCauseAndOtherJobsRun(t *testing.T) {
	p := newProject(t)
	p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{
		"good":    p.NewCounterJob("good"),
		"throws":  p.NewCounterJob("throws", "fail=main", "tag=the-database"),
		"exits":   p.NewCounterJob("exits", "fail=exit"),
		"classes": harness.With(p.NewCounterJob("classes"), "class", "no.Such"),
		"crashes": p.NewCounterJob("crashes", "fail=task"),
		"quits":   p.NewCounterJob("quits", "fail=task-exit"),
	})
	result := p.Start("up").ExpectExit(exitFailed, "no route to the-database", "at Counter.main", "failure.txt", "no.Such", "the task cannot start")
	if lines := strings.Count(result.Stderr, "\n"); lines > 72 {
		t.Errorf("stderr has %d lines for six jobs, expected at most 72", lines)
	}
	for _, job := range []string{"throws", "exits", "classes", "crashes", "quits"} {
		assertEqual(t, job, p.GetStatus(job).State, "failed")
	}
	p.WaitForOutputGrowth("good")
}

func TestVariableValuesAreNotStoredOrPrinted(t *testing.T) {
	const secret = "hunter2-s3cret"
	p := newProject(t)
	clusterSpec := harness.NewLocalCluster(cluster.Application)
	job := harness.With(p.NewCounterJob("orders", "tag=${PASSWORD}", "echo="+p.Path("echo")), "config", keys{"my.option": "${PASSWORD}"})
	p.WriteJobs(clusterSpec, jobs{"orders": job, "broken": p.NewCounterJob("broken", "fail=main", "tag=${PASSWORD}")})
	p.Start("up").ExpectExit(exitUsage, "PASSWORD")

	p.Env = []string{"PASSWORD=" + secret}
	output := fmt.Sprint(p.Start("up").ExpectExit(exitFailed, "no route to ${PASSWORD}"))
	if !strings.Contains(p.ReadFile("echo"), secret) {
		t.Error("the value did not reach main()")
	}
	p.Env = []string{"PASSWORD=another-value"}
	output += fmt.Sprint(p.Start("plan", "orders").ExpectExit(0, "upgrade", "PASSWORD"))
	p.Env = []string{"XDG_CONFIG_HOME=" + t.TempDir()} // Neither the value nor the key.
	p.Start("restart", "orders").ExpectExit(exitRejected, "PASSWORD")
	p.Env = nil
	for _, job := range []string{"orders", "broken"} {
		output += p.Run("status", job, "--json") + p.Run("history", job) + p.Run("logs", job, "--tail", "0", "--json")
	}
	p.Run("stop", "orders")
	if strings.Contains(output, secret) || strings.Contains(output, "another-value") {
		t.Errorf("the output contains a variable's value:\n%s", output)
	}

	harness.Check(t, filepath.WalkDir(p.State, func(path string, entry fs.DirEntry, err error) error {
		harness.Check(t, err)
		// Flink's files are protected by the mode of drey's parent directories.
		isWrittenByFlink := regexp.MustCompile(`/(checkpoints|savepoints|reports)/`).MatchString(path)
		if mode := harness.Must(entry.Info())(t).Mode(); mode.Perm()&0o077 != 0 && !isWrittenByFlink {
			t.Errorf("%s has mode %s, expected no permissions for group and others", path, mode)
		}
		if !entry.IsDir() && strings.Contains(string(harness.Must(os.ReadFile(path))(t)), secret) {
			t.Errorf("%s contains the variable's value", path)
		}
		return nil
	}))
}

func TestUpRestartsKilledTaskManager(t *testing.T) {
	p := newProject(t)
	p.WriteJobs(harness.With(harness.NewLocalCluster(cluster.Session), "config", keys{"heartbeat.interval": "500", "heartbeat.timeout": "5000"}), jobs{"orders": p.NewCounterJob("orders")})
	p.Run("up")
	p.KillProcess("taskmanager")
	p.Start("up").ExpectExit(0, "TaskManager")
	p.WaitForOutputGrowth("orders")

	p.KillProcess("jobmanager")
	p.Start("up").ExpectExit(0, "terminating its TaskManagers")
	p.WaitForOutputGrowth("orders")
}

func TestDemoIsExactlyOnceAndDeletesItsDirectory(t *testing.T) {
	p := newProject(t)
	p.Env = []string{"TMPDIR=" + t.TempDir()}
	var outcome struct {
		File                  string
		Sent, Saved, Repeated int
	}
	p.RunJSON(&outcome, "demo")
	if outcome.Sent == 0 || outcome.Saved != outcome.Sent || outcome.Repeated != 0 {
		t.Errorf("the demo's result is %+v, expected every sent measure to be saved once", outcome)
	}
	if _, err := os.Stat(filepath.Dir(outcome.File)); !os.IsNotExist(err) {
		t.Errorf("stat of the demo's directory returned %v, expected it to be deleted", err)
	}
}

func TestLocalClusterStartsIfTheHostNameDoesNotResolve(t *testing.T) {
	p, hostsFile := newProject(t), filepath.Join(t.TempDir(), "hosts")
	harness.Check(t, os.WriteFile(hostsFile, []byte("127.0.0.1 localhost\n"), 0o600))
	target := harness.With(harness.NewLocalCluster(cluster.Session), "config", keys{"env.java.opts.all": "-Djdk.net.hosts.file=" + hostsFile})
	p.WriteJobs(target, jobs{"orders": p.NewCounterJob("orders")})
	p.Run("up")
	p.WaitForOutputGrowth("orders")
}
