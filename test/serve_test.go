package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink/rest"
	"drey/internal/server/servetest"
	"drey/test/harness"
)

var pageAddressPattern = regexp.MustCompile(`url=(https?://\S+)`)

// startServe starts drey serve, and returns it and the address of its page.
func startServe(p *project, flags ...string) (*harness.Process, string) {
	p.T.Helper()
	p.Env = append(p.Env, "XDG_CONFIG_HOME="+p.Path("config"))
	server := p.Start(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	p.T.Cleanup(func() {
		if p.T.Failed() {
			p.T.Log(server.Output())
		}
	})
	server.WaitForOutput("prints the token")
	return server, pageAddressPattern.FindStringSubmatch(server.Output())[1]
}

func waitForAlert(p *project, hook *servetest.Webhook, job, event string) {
	p.T.Helper()
	p.WaitUntil("the alert "+event+" of "+job, func() bool { return slices.Contains(hook.Events(job), event) })
}

func TestTwoServersRecreateSessionOnceAndAlertOnStalledCheckpoints(t *testing.T) {
	p, hook := newProject(t), servetest.NewWebhook(t)
	p.Env = []string{"HOOK=" + hook.URL}
	p.WriteJobFile(keys{"alerts": []string{"${HOOK}"}, "jobs": jobs{
		"a": p.NewCounterJob("a", "slow="+p.Path("slow")), "b": harness.With(p.NewCounterJob("b"), "savepoints", "3s"), "c": p.NewCounterJob("c"),
	}})
	p.Run("up")
	first, _ := startServe(p)
	second, _ := startServe(p)

	p.KillProcess("jobmanager")
	for _, job := range []string{"a", "b", "c"} {
		waitForAlert(p, hook, job, "recovered 2")
		if from := p.GetStatus(job).RestoredFrom; !strings.Contains(from, "/"+job+"/checkpoints/") {
			t.Fatalf("%s restored %q, expected one of its own checkpoints", job, from)
		}
		p.WaitForOutputGrowth(job)
	}
	assertEqual(t, "sessions", len(p.ListClusters()), 1)
	p.Run("list", "--check")

	cancelled := p.GetStatus("c")
	harness.Check(t, rest.New(cancelled.URL, http.DefaultTransport).CancelJob(t.Context(), cancelled.FlinkJobID))
	p.WriteFile("slow", "")
	waitForAlert(p, hook, "a", "unhealthy 2")
	p.Start("status", "a", "--check").ExpectExit(exitFailed, "unhealthy: no checkpoint for", "does not complete")
	p.Start("list", "--check").ExpectExit(exitFailed)
	p.RemoveFile("slow")
	waitForAlert(p, hook, "a", "healthy 2")
	p.Run("status", "a", "--check")
	p.Start("status", "c", "--check").ExpectExit(exitFailed, "cancelled outside drey")

	for _, server := range []*harness.Process{first, second} {
		harness.Check(t, server.Process.Signal(syscall.SIGTERM))
		if token := strings.TrimSpace(p.Run("serve", "token")); strings.Contains(server.ExpectExit(0).Stderr, token) {
			t.Error("serve's log contains the token")
		}
	}
	assertEqual(t, "alerts of a", strings.Join(hook.Events("a"), ", "), "failed 1, recovered 2, unhealthy 2, healthy 2")
	assertEqual(t, "alerts of c", strings.Join(hook.Events("c"), ", "), "failed 1, recovered 2")
	scheduledDirectories := harness.Must(filepath.Glob(filepath.Join(p.State, p.Name, "b", "savepoints", "2-*-scheduled")))(t)
	if len(scheduledDirectories) < 2 {
		t.Fatalf("scheduled savepoint directories are %q, expected at least 2", scheduledDirectories)
	}
	for _, dir := range scheduledDirectories[:len(scheduledDirectories)-1] {
		assertEqual(t, "savepoints in "+dir, len(harness.Must(os.ReadDir(dir))(t)), 1)
	}
	p.WaitForOutputGrowth("b")
}

func TestJobIsUnhealthyWhileCheckpointsFail(t *testing.T) {
	p := newProject(t)
	job := harness.With(p.NewCounterJob("orders"), "config", keys{"execution.checkpointing.tolerable-failed-checkpoints": 100000})
	p.WriteJobs(harness.NewRemoteCluster(p.UseSharedSession("orders").URL), jobs{"orders": job})
	p.Run("up")
	// A regular file blocks the name of each future checkpoint directory.
	run := filepath.Dir(p.GetStatus("orders").LatestSnapshot)
	var blockingFiles []string
	for id := 1000; id > 0; id-- {
		if path := filepath.Join(run, fmt.Sprint("chk-", id)); os.WriteFile(path, nil, 0o600) == nil {
			blockingFiles = append(blockingFiles, path)
		}
	}
	p.WaitUntil("the job to be unhealthy", func() bool { return p.GetStatus("orders").Health == "unhealthy" })
	p.Start("status", "orders", "--check").ExpectExit(exitFailed, "no checkpoint for", "failed")
	for _, path := range blockingFiles {
		harness.Check(t, os.RemoveAll(path))
	}
	p.WaitUntil("the job to be healthy", func() bool { return p.GetStatus("orders").Health == "healthy" })
	assertEqual(t, "run", p.GetStatus("orders").Run, 1)
}

func TestServeResumesYARNApplicationAfterJobManagerKill(t *testing.T) {
	p, hook := newYARNProject(t), servetest.NewWebhook(t)
	p.WriteJobFile(keys{
		"alerts": []string{hook.URL}, "clusters": keys{"main": harness.NewYARNCluster(cluster.Application)},
		"jobs": jobs{"orders": p.NewCounterJob("orders")},
	})
	p.Run("up")
	server, _ := startServe(p.Project)
	p.KillJobManager("orders")
	waitForAlert(p.Project, hook, "orders", "recovered 2")
	assertEqual(t, "the alert's snapshot", hook.Alerts("recovered")[0]["snapshot"], p.GetStatus("orders").RestoredFrom)
	p.WaitForOutputGrowth("orders")
	assertEqual(t, "applications", len(p.ListApplications()), 1)
	p.Run("down")
	waitForNoApplication(p)
	server.Kill()
}
