package test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/test/harness"
)

func isSubmit(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/run") }

func TestConcurrentUpCommandsStartOneRun(t *testing.T) {
	for _, mode := range []cluster.Mode{cluster.Session, cluster.Application} {
		t.Run(string(mode), func(t *testing.T) {
			p := newProject(t)
			p.Env = []string{"TAG=first"}
			for run := 1; run <= 2; run++ {
				p.WriteJobs(harness.NewLocalCluster(mode), jobs{"orders": harness.With(p.NewCounterJob("orders", "tag=${TAG}"), "parallelism", run)})
				var ups []*harness.Process
				for range 5 {
					ups = append(ups, p.Start("up"))
				}
				for _, up := range ups {
					up.ExpectExit(0)
				}
				assertEqual(t, "run", p.GetStatus("orders").Run, run)
				assertEqual(t, "clusters", len(p.ListClusters()), 1)
				p.WaitForOutputGrowth("orders")
			}
		})
	}
}

func TestInterruptedSubmitStartsOneRun(t *testing.T) {
	p := newProject(t)
	session := p.UseSharedSession("orders")
	proxy := harness.NewProxy(t, session.URL)
	p.WriteJobs(harness.NewRemoteCluster(proxy.URL), jobs{"orders": p.NewCounterJob("orders")})

	var submits atomic.Int32
	proxy.SetHook(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !isSubmit(r) {
			forward.ServeHTTP(w, r)
			return
		}
		if submits.Add(1) > 1 {
			forward.ServeHTTP(httptest.NewRecorder(), r)
		}
		harness.DropConnection(w, r, forward)
	})
	p.Run("up")
	assertEqual(t, "live runs", len(p.ListLiveRuns(session.Client, "orders")), 1)

	sent := make(chan struct{}, 10)
	proxy.SetHook(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if isSubmit(r) {
			body := harness.Must(io.ReadAll(r.Body))(t)
			r = r.WithContext(context.WithoutCancel(r.Context()))
			r.Body, w = io.NopCloser(bytes.NewReader(body)), httptest.NewRecorder()
			sent <- struct{}{}
		}
		forward.ServeHTTP(w, r)
	})
	restart := p.Start("restart", "orders")
	<-sent
	restart.Kill()
	p.Run("up")
	assertEqual(t, "run", p.GetStatus("orders").Run, 2)
	assertEqual(t, "live runs", len(p.ListLiveRuns(session.Client, "orders")), 1)
	p.WaitForOutputGrowth("orders")
}

func TestLiveRunIsDetectedWithoutJournal(t *testing.T) {
	for _, mode := range []cluster.Mode{cluster.Session, cluster.Application} {
		t.Run(string(mode), func(t *testing.T) {
			p := newProject(t)
			p.WriteJobs(harness.NewLocalCluster(mode), jobs{"orders": p.NewCounterJob("orders")})
			p.Run("up")
			id, state := string(p.GetStatus("orders").FlinkJobID), p.State

			p.State = p.Path("other-state")
			p.WriteJobs(harness.NewLocalCluster(mode), jobs{"orders": p.NewCounterJob("orders")})
			p.Start("up").ExpectExit(exitRejected, id)
			p.Start("up", "--fresh").ExpectExit(exitRejected, id)

			p.State = state
			p.WriteJobs(harness.NewLocalCluster(mode), jobs{"orders": p.NewCounterJob("orders")})
			harness.Check(t, os.RemoveAll(filepath.Join(state, p.Name, "orders", "journal")))
			p.Start("up").ExpectExit(exitRejected, id)
			p.Start("down").ExpectExit(exitRejected, id)
			p.WaitForOutputGrowth("orders")

			p.KillClusters()
			p.Start("up").ExpectExit(exitRejected, "--from "+filepath.Join(state, p.Name, "orders", "checkpoints", id))
		})
	}
}

func TestCommandsIgnoreJobsWithSimilarNames(t *testing.T) {
	p := newProject(t)
	session := p.UseSharedSession("orders", "orders-v2")
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"orders": harness.With(p.NewCounterJob("orders"), "display-name", "counter"), "orders-v2": p.NewCounterJob("orders-v2")})
	p.Run("up")
	externalJobID := p.SubmitExternalJob(session, flink.Config{}, "out=file://"+p.Path("theirs"))
	assertEqual(t, "name of the external job", p.GetFlinkJob(session, externalJobID).Name, p.GetFlinkJob(session, p.GetStatus("orders").FlinkJobID).Name)
	second := p.GetStatus("orders-v2").FlinkJobID

	p.Run("restart", "orders")
	p.Run("stop", "orders")
	assertEqual(t, "live runs of orders", len(p.ListLiveRuns(session.Client, "orders")), 0)
	assertEqual(t, "orders-v2", p.GetFlinkJob(session, second).State, flink.Running)
	p.Start("list", "--all").ExpectExit(0, string(externalJobID))
	p.Run("down")
	assertEqual(t, "state of the external job", p.GetFlinkJob(session, externalJobID).State, flink.Running)
}

func TestDifferentClusterAtSameAddressDoesNotConfirmTermination(t *testing.T) {
	p := newProject(t)
	first := harness.NewSession(t, p.Flink)
	second := p.UseSharedSession("orders")
	proxy := harness.NewProxy(t, first.URL)
	p.WriteJobs(harness.NewRemoteCluster(proxy.URL), jobs{"orders": harness.With(p.NewCounterJob("orders"), "checkpoint-interval", "1s")})
	p.Run("up")

	proxy.SetHook(harness.DropConnection)
	assertEqual(t, "state while unreachable", p.GetStatus("orders").State, "unknown")
	p.Start("up", "--yes").ExpectExit(exitUnknown, "--assume-dead 1")
	proxy.SetHook(nil)
	assertEqual(t, "state", p.GetStatus("orders").State, "running")
	p.Start("up", "--assume-dead", "1").ExpectExit(exitRejected, "not dead")

	proxy.SetTarget(t, second.URL)
	assertEqual(t, "state when another cluster responds", p.GetStatus("orders").State, "unknown")
	p.Start("up", "--timeout", "5s").ExpectExit(exitUnknown, "another JobManager")
	assertEqual(t, "live runs in the second cluster", len(p.ListLiveRuns(second.Client, "orders")), 0)

	harness.Check(t, first.Terminate())
	p.Run("up")
	p.Start("history", "orders").ExpectExit(0, "no checkpoint has appeared for 3s")
	p.WaitForOutputGrowth("orders")
}

func TestUnreachableRunResumesOnlyWithAssumeDead(t *testing.T) {
	p := newProject(t)
	terminatedSession := harness.NewSession(t, p.Flink)
	p.WriteJobs(harness.NewRemoteCluster(terminatedSession.URL), jobs{"orders": p.NewCounterJob("orders")})
	p.Run("up")
	harness.Check(t, terminatedSession.Terminate())

	p.WriteJobs(harness.NewRemoteCluster(p.UseSharedSession("orders").URL), jobs{"orders": p.NewCounterJob("orders")})
	p.Start("up", "--assume-dead", "7").ExpectExit(exitUnknown, "--assume-dead 1")
	p.Run("up", "--assume-dead", "1")
	p.Start("history", "orders").ExpectExit(0, "assumed dead")
	p.WaitForOutputGrowth("orders")
}

func TestDelayedSubmitProcessesNoRecord(t *testing.T) {
	p := newProject(t)
	session := harness.NewSession(t, p.Flink)
	proxy := harness.NewProxy(t, session.URL)
	writeJobs := func(tag string) {
		p.WriteJobs(harness.NewRemoteCluster(proxy.URL), jobs{"orders": p.NewCounterJob("orders", "recordLog="+p.Path("record-log"), "tag="+tag)})
	}
	delayedRequests := make(chan []byte, 1)
	proxy.SetHook(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !isSubmit(r) {
			forward.ServeHTTP(w, r)
			return
		}
		proxy.SetHook(nil)
		delayedRequests <- harness.Must(io.ReadAll(r.Body))(t)
		<-r.Context().Done()
	})
	writeJobs("late")
	paused := p.Start("up")
	submit := <-delayedRequests
	harness.Check(t, paused.Process.Signal(syscall.SIGSTOP))

	p.Run("up")
	writeJobs("next")
	p.Run("up")
	p.RemoveFile("record-log")
	assertSubmitRejected := func(at harness.Session) {
		jar := harness.Must(at.EnsureJar(t.Context(), "late.jar", runner.Jar))(t)
		reply, err := http.Post(at.URL+"/jars/"+jar+"/run", "application/json", bytes.NewReader(submit))
		harness.Check(t, err)
		defer reply.Body.Close()
		if text := harness.Must(io.ReadAll(reply.Body))(t); !bytes.Contains(text, []byte("drey.Gate$Closed")) {
			t.Errorf("the delayed submit returned %s: %s, expected a rejection by the gate", reply.Status, text)
		}
	}
	assertSubmitRejected(session)

	harness.Check(t, session.Terminate())
	session = harness.NewSession(t, p.Flink)
	proxy.SetTarget(t, session.URL)
	p.Run("up")
	assertSubmitRejected(session)
	harness.Check(t, paused.Process.Signal(syscall.SIGCONT))
	paused.ExpectExit(exitFailed, "another command")

	p.WaitForOutputGrowth("orders")
	assertEqual(t, "jobs in the new session", len(harness.Must(session.ListJobs(t.Context()))(t)), 1)
	records := harness.Must(harness.ReadProcessedRecords(p.Path("record-log")))(t)
	for _, record := range records {
		assertEqual(t, "release that processed a record", record.Tag, "next")
	}
	if len(records) == 0 {
		t.Error("the record log is empty")
	}
}

func TestKilledSessionIsRecreatedOnceAndEachJobResumes(t *testing.T) {
	p := newProject(t)
	verifyThreeJobsResume(t, p, harness.NewLocalCluster(cluster.Session), p.KillClusters)
	assertEqual(t, "clusters", len(p.ListClusters()), 1)
}

func verifyThreeJobsResume(t *testing.T, p *project, clusterSpec keys, kill func()) {
	t.Helper()
	names := []string{"a", "b", "c"}
	p.WriteJobs(clusterSpec, jobs{"a": p.NewCounterJob("a"), "b": p.NewCounterJob("b"), "c": p.NewCounterJob("c")})
	p.Run("up")
	p.WaitForOutputGrowth("a")
	kill()
	p.Run("up")
	for _, job := range names {
		status := p.GetStatus(job)
		assertEqual(t, "session of "+job, status.URL, p.GetStatus("a").URL)
		if !strings.Contains(status.RestoredFrom, "/"+p.Name+"/"+job+"/checkpoints/") {
			t.Errorf("%s restored %q, expected one of its own checkpoints", job, status.RestoredFrom)
		}
		p.WaitForOutputGrowth(job)
	}
}
