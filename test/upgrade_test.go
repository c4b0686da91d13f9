package test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/snapshot"
	"drey/test/harness"
	"drey/test/tier"
	"drey/test/wait"
)

// newRunningProject returns a project whose job runs in the shared session, and a function that rewrites the job.
func newRunningProject(t *testing.T) (*project, func(keys)) {
	t.Helper()
	p := newProject(t)
	clusterSpec := harness.NewRemoteCluster(p.UseSharedSession("orders").URL)
	writeJobs := func(job keys) { p.WriteJobs(clusterSpec, jobs{"orders": job}) }
	writeJobs(p.NewCounterJob("orders"))
	p.Run("up")
	p.WaitForOutputGrowth("orders")
	return p, writeJobs
}

func TestStateLosingChangeIsRejectedBeforeStop(t *testing.T) {
	p, writeJobs := newRunningProject(t)
	old := p.GetStatus("orders").FlinkJobID
	for _, change := range []struct {
		job           keys
		expectedTexts []string
	}{
		{p.NewCounterJob("orders", "uid=renamed"), []string{`operator "count"`, "--drop-state count"}},
		{harness.With(p.NewCounterJob("orders"), "parallelism", 129), []string{`operator "count"`, "129", "128"}},
		{p.NewCounterJob("orders", "needs=com.example.Missing"), []string{"ClassNotFoundException", "com.example.Missing"}},
	} {
		writeJobs(change.job)
		p.Start("plan").ExpectExit(exitRejected, change.expectedTexts...)
		p.Start("up").ExpectExit(exitRejected, change.expectedTexts...)
		assertEqual(t, "job id", p.GetStatus("orders").FlinkJobID, old)
	}
	p.WaitForOutputGrowth("orders")

	writeJobs(p.NewCounterJob("dropped", "uid=renamed"))
	p.Start("up", "--drop-state", "numbers").ExpectExit(exitRejected, `operator "count"`)
	p.Run("up", "--drop-state", "count")
	writeJobs(p.NewCounterJob("dropped", "uid=again"))
	p.Start("up").ExpectExit(exitRejected, `operator "renamed"`)
}

func TestUnwritableSavepointDirectoryLeavesOldRunRunning(t *testing.T) {
	p, writeJobs := newRunningProject(t)
	old, savepoints := p.GetStatus("orders").FlinkJobID, filepath.Join(p.State, p.Name, "orders", "savepoints")
	breakDirectory := func() {
		harness.Check(t, os.Remove(savepoints))
		harness.Check(t, os.WriteFile(savepoints, nil, 0o600))
	}

	// The first failure is detected by Flink, and the second by drey.
	p.WriteFile("hold", "")
	writeJobs(p.NewCounterJob("orders", "hold="+p.Path("hold")))
	up := p.Start("up")
	up.WaitForOutput("building the job")
	breakDirectory()
	p.RemoveFile("hold")
	up.ExpectExit(exitFailed, "could not take a savepoint", "keeps running")
	p.Start("up").ExpectExit(exitFailed, savepoints)
	p.Start("stop", "orders").ExpectExit(exitFailed, "drey cancel orders")
	assertEqual(t, "job id", p.GetStatus("orders").FlinkJobID, old)
	assertEqual(t, "state", p.GetStatus("orders").State, "running")
	p.WaitForOutputGrowth("orders")

	harness.Check(t, os.Remove(savepoints))
	p.Run("up")
	p.WaitForOutputGrowth("orders")
}

func TestSavepointFailureInTaskLeavesOldRunRunning(t *testing.T) {
	p := newProject(t)
	job := harness.With(p.NewCounterJob("orders", "failSnapshot="+p.Path("fail-snapshot")), "checkpoint-interval", "1h")
	session := p.UseSharedSession("orders")
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"orders": job})
	p.Run("up")
	// drey takes the checkpoint's name from Flink's statistics, which are cached for 3 seconds.
	p.WaitUntil("a checkpoint in Flink's statistics", func() bool {
		return harness.Must(session.GetCheckpoints(t.Context(), p.GetStatus("orders").FlinkJobID))(t).Latest.Completed != nil
	})
	p.WriteFile("fail-snapshot", "savepoints")
	p.Start("restart", "orders").ExpectExit(exitFailed, "could not take a savepoint", "no space left", "Flink has restarted it from chk-", "keeps running")
	assertEqual(t, "run", p.GetStatus("orders").Run, 1)
}

func TestNextCommandResumesInterruptedSavepoint(t *testing.T) {
	p := newProject(t)
	clusterSpec := harness.NewRemoteCluster(p.UseSharedSession("orders").URL)
	writeJobs := func(tag string) {
		p.WriteJobs(clusterSpec, jobs{"orders": harness.With(p.NewCounterJob("orders", "slow="+p.Path("slow"), "tag="+tag), "checkpoint-interval", "1h")})
	}
	writeJobs("0")
	p.Run("up")
	for run, completesWithoutDrey := range []bool{false, true} {
		p.WriteFile("slow", "savepoints")
		writeJobs(fmt.Sprint(run + 1))
		up := p.Start("up")
		up.WaitForOutput("with a savepoint")
		p.WaitUntil("Flink to begin the savepoint", func() bool {
			return len(harness.Must(fs.Glob(os.DirFS(p.State), fmt.Sprintf("*/orders/savepoints/%d-*/savepoint-*", run+1)))(t)) > 0
		})
		up.Kill()
		if completesWithoutDrey {
			p.RemoveFile("slow")
			p.WaitForState("orders", "starting")
		} else {
			p.Start("up", "--timeout", "2s").ExpectExit(exitUnknown, "with a savepoint")
		}
		up = p.Start("up")
		up.WaitForOutput("finishing the upgrade")
		p.RemoveFile("slow")
		up.ExpectExit(0)
		assertEqual(t, "run", p.GetStatus("orders").Run, run+2)
		assertEqual(t, "savepoints", len(harness.Must(fs.Glob(os.DirFS(p.State), "*/orders/savepoints/*/savepoint-*"))(t)), run+1)
	}
	p.Run("stop", "orders")
	if p.AssertExactlyOnce("orders") == 0 {
		t.Error("the job committed no output")
	}
}

func TestJobManagerShutdownAtGateDoesNotFailRelease(t *testing.T) {
	p := newProject(t)
	p.WriteFile("hold", "")
	p.WriteJobs(harness.NewLocalCluster(cluster.Application), jobs{"orders": p.NewCounterJob("orders", "hold="+p.Path("hold"))})
	up := p.Start("up")
	p.WaitUntil("the cluster", func() bool { return len(p.ListClusters()) > 0 })
	up.Kill()
	p.RemoveFile("hold")
	p.WaitUntil("the job to be built", func() bool {
		return len(harness.Must(fs.Glob(os.DirFS(p.State), "*/orders/reports/*/graph.json"))(t)) > 0
	})
	p.TerminateProcess("jobmanager", syscall.SIGTERM)
	p.WaitForState("orders", "failed")
	p.Start("status", "orders").ExpectExit(0, "its cluster is gone")
	p.Start("up").ExpectExit(0, "replacing run 1")
	p.WaitForOutputGrowth("orders")
}

func TestCrashLoopingJobIsUpgradedFromLastCheckpoint(t *testing.T) {
	p := newProject(t)
	session := p.UseSharedSession("orders")
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"orders": p.NewCounterJob("orders", "failRecords="+p.Path("fail-records"))})
	p.Run("up")
	p.WaitForOutputGrowth("orders")
	p.WriteFile("fail-records", "")
	p.WaitUntil("a crash loop", func() bool {
		return len(harness.Must(session.ListFailures(t.Context(), p.GetStatus("orders").FlinkJobID))(t)) >= 2
	})
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"orders": p.NewCounterJob("orders")})
	p.Start("up").ExpectExit(0, "injected record failure", "s old)")
	assertEqual(t, "kind of snapshot", filepath.Base(p.GetStatus("orders").RestoredFrom)[:4], "chk-")
	p.WaitForOutputGrowth("orders")
}

func TestFailedReleaseIsRolledBackToStoredJar(t *testing.T) {
	p, writeJobs := newRunningProject(t)
	broken := strings.Replace(harness.CounterSource, "HashMap<String, String> options = new HashMap<>();",
		`HashMap<String, String> options = new HashMap<>(Map.of("failAfter", "1500", "blockSnapshots", "true"));`, 1)
	harness.Check(t, os.Rename(harness.Must(harness.BuildJar(t.Context(), t.TempDir(), "Counter", broken))(t), p.Path("counter.jar")))
	p.Start("up").ExpectExit(exitFailed, "failAfter has elapsed", "Rolled back")
	assertEqual(t, "state", p.GetStatus("orders").State, "running")
	p.WaitForOutputGrowth("orders")

	p.Start("up").ExpectExit(exitRejected, "rolled back", "--retry")
	writeJobs(p.NewCounterJob("orders", "fail=task"))
	p.Start("up").ExpectExit(exitFailed, "the task cannot start", "Rolled back")
	p.Start("up", "--retry").ExpectExit(exitFailed, "the task cannot start", "Rolled back")
	p.WaitForOutputGrowth("orders")
}

func TestRollbackRestoresPreviousVariableValue(t *testing.T) {
	p := newProject(t)
	p.WriteJobs(harness.NewRemoteCluster(p.UseSharedSession("orders").URL), jobs{"orders": p.NewCounterJob("orders", "fail=${FAILS_IN}")})
	p.Env = append(p.Env, "FAILS_IN=nothing")
	p.Run("up")
	p.Env = append(p.Env, "FAILS_IN=task")
	p.Start("up").ExpectExit(exitFailed, "Rolled back")
	p.WaitForOutputGrowth("orders")
	p.Start("logs", "orders", "--run", "2").ExpectExit(0, "to FAILED", "root cause of run 2", "cannot start")
	if lines := p.Run("logs", "orders", "--run", "3", "--tail", "0"); !strings.Contains(lines, "Completed checkpoint") {
		t.Errorf("the log of run 3 has no completed checkpoint:\n%s", lines)
	}
}

func TestRollbackRunsPreviousReleaseWithCurrentState(t *testing.T) {
	p, writeJobs := newRunningProject(t)
	p.Start("rollback", "orders").ExpectExit(exitFailed, "no earlier good release")
	// This one checkpoints, and so commits output, before it starts to fail.
	writeJobs(p.NewCounterJob("orders", "failAfter=2000"))
	p.Run("up")
	p.WaitForOutputGrowth("orders")
	p.RemoveFile("counter.jar")
	p.Run("rollback", "orders")
	p.WaitForOutputGrowth("orders")
	var status struct{ Release struct{ Args []any } }
	p.RunJSON(&status, "status", "orders")
	assertEqual(t, "arguments", len(status.Release.Args), 1)
}

// killAtEveryRecord repeats a command until it completes, and kills it each time it appends a journal record.
func killAtEveryRecord(t *testing.T, p *project, first []string, retryArgs ...string) {
	t.Helper()
	countRecords := func() int { return len(harness.Must(fs.Glob(os.DirFS(p.State), "*/orders/journal/*/*.json"))(t)) }
	for args, killCount := first, 0; ; args, killCount = retryArgs, killCount+1 {
		before, command := countRecords(), p.Start(args...)
		harness.Check(t, wait.Until(t.Context(), 4*time.Minute, 200*time.Microsecond, func() bool { return command.HasExited() || countRecords() > before }))
		hasCompleted := command.HasExited()
		command.Kill()
		if hasCompleted {
			// Of an upgrade's five records, the two of the handover may appear before one kill, and the last precedes the exit.
			if killCount < 3 {
				t.Errorf("drey %s was killed %d times, expected at least 3", first, killCount)
			}
			return
		}
	}
}

func TestUpgradeAndRollbackCompleteAfterKillAtEveryRecord(t *testing.T) {
	for _, mode := range []cluster.Mode{cluster.Session, cluster.Application} {
		t.Run(string(mode), func(t *testing.T) {
			if mode == cluster.Application {
				tier.RequireExtended(t) // Each retry starts a cluster.
			}
			p := newProject(t)
			writeJobs := func(args ...string) {
				p.WriteJobs(harness.NewLocalCluster(mode), jobs{"orders": p.NewCounterJob("orders", append(args, "recordLog="+p.Path("record-log"))...)})
			}
			getLastTag := func() string {
				p.WaitForOutputGrowth("orders")
				records := harness.Must(harness.ReadProcessedRecords(p.Path("record-log")))(t)
				return records[len(records)-1].Tag
			}
			writeJobs("tag=a")
			p.Run("up")
			writeJobs("tag=b")
			killAtEveryRecord(t, p, []string{"up"}, "up")
			assertEqual(t, "release", getLastTag(), "b")
			writeJobs("tag=c", "fail=task")
			killAtEveryRecord(t, p, []string{"up"}, "up")
			assertEqual(t, "release", getLastTag(), "b")
			writeJobs("tag=a")
			killAtEveryRecord(t, p, []string{"rollback", "orders"}, "up")
			assertEqual(t, "release", getLastTag(), "a")
			assertEqual(t, "clusters", len(p.ListClusters()), 1)

			order := ""
			for _, record := range harness.Must(harness.ReadProcessedRecords(p.Path("record-log")))(t) {
				if !strings.HasSuffix(order, record.Tag) {
					order += record.Tag
				}
			}
			assertEqual(t, "order in which releases processed records", order, "aba")
		})
	}
}

func TestStateMigratesBetweenClustersBackendsAndVersions(t *testing.T) {
	verifyMove(t, flink.DefaultVersion, flink.NewestVersion)
}

func TestStateMigratesFromFlink1ToFlink2(t *testing.T) {
	tier.RequireExtended(t)
	verifyMove(t, "1.20", flink.DefaultVersion)
}

func verifyMove(t *testing.T, older, newer flink.Version) {
	p := newProject(t)
	writeJobs := func(clusterSpec keys, version flink.Version, backend string) {
		p.Flink = version
		p.WriteJobs(clusterSpec, jobs{"orders": harness.With(p.NewCounterJob("orders"), "config", keys{"state.backend.type": backend})})
	}
	deployAndInspect := func() snapshot.Metadata {
		p.Run("up")
		p.WaitForOutputGrowth("orders")
		var metadata snapshot.Metadata
		p.RunJSON(&metadata, "inspect", p.GetStatus("orders").RestoredFrom)
		return metadata
	}
	writeJobs(harness.NewLocalCluster(cluster.Session), older, "hashmap")
	p.Run("up")
	writeJobs(harness.NewLocalCluster(cluster.Session), newer, "rocksdb")
	assertEqual(t, "format across backends", deployAndInspect().Format, snapshot.Canonical)
	assertEqual(t, "sessions", len(p.ListClusters()), 1)
	writeJobs(harness.NewLocalCluster(cluster.Application), newer, "rocksdb")
	assertEqual(t, "format within RocksDB", deployAndInspect().Format, snapshot.Native)

	writeJobs(harness.NewLocalCluster(cluster.Application), older, "rocksdb")
	p.Start("plan").ExpectExit(exitRejected, "downgrade")
	p.Start("up").ExpectExit(exitRejected, "downgrade", "keeps running")
	p.WaitForOutputGrowth("orders")
}

func TestAdoptExternalJob(t *testing.T) {
	p := newProject(t)
	session := harness.NewSession(t, p.Flink)
	config := flink.Config{"execution.checkpointing.interval": "300 ms", "state.checkpoints.dir": "file://" + p.Path("theirs")}
	externalJobID := p.SubmitExternalJob(session, config, "out=file://"+p.Path("out", "counter"))
	p.WaitForOutputGrowth("counter")

	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"counter": harness.With(p.NewCounterJob("counter", "uid=renamed"), "display-name", "counter")})
	p.Start("up").ExpectExit(exitRejected, "drey adopt counter "+string(externalJobID))
	p.Start("adopt", "counter", strings.Repeat("f", 32)).ExpectExit(exitFailed, "drey list --all")
	p.Start("adopt", "counter", string(externalJobID)).ExpectExit(exitRejected, "would be dropped")
	assertEqual(t, "state of the external job", p.GetFlinkJob(session, externalJobID).State, flink.Running)

	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"counter": p.NewCounterJob("counter")})
	p.Run("adopt", "counter", string(externalJobID))
	assertEqual(t, "state of the external job", p.GetFlinkJob(session, externalJobID).State, flink.Finished)
	p.WaitForOutputGrowth("counter")
}
