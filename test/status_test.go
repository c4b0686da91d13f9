package test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/plan"
	"drey/test/harness"
	"drey/test/tier"
)

// formatLeakSource returns a class that leaks megabytes of metaspace, as a JDBC driver does by retaining its job's class
// loader.
func formatLeakSource(megabytes int) string {
	var methods strings.Builder
	for index := range 500 {
		fmt.Fprintf(&methods, "void m%d() {}\n", index)
	}
	return fmt.Sprintf(`
public class Leak extends ClassLoader {
    public static class C00000 { %s }
    static {
        try {
            String code = new String(Leak.class.getResourceAsStream("Leak$C00000.class").readAllBytes(), "ISO-8859-1");
            Leak loader = new Leak();
            Runtime.getRuntime().addShutdownHook(new Thread(loader::toString));
            java.lang.management.MemoryPoolMXBean pool = java.lang.management.ManagementFactory.getMemoryPoolMXBeans().stream()
                    .filter(p -> p.getName().equals("Metaspace")).findFirst().get();
            long target = pool.getUsage().getUsed() + (%dL << 20);
            for (int index = 10000; pool.getUsage().getUsed() < target; index++) {
                byte[] renamed = code.replace("C00000", "C" + index).getBytes("ISO-8859-1");
                loader.defineClass(null, renamed, 0, renamed.length);
            }
        } catch (java.io.IOException e) {
            throw new IllegalStateException(e);
        }
    }
}`, &methods, megabytes)
}

func buildLibrary(p *project, directory, class, source string) {
	p.T.Helper()
	harness.Check(p.T, os.MkdirAll(p.Path(directory), 0o755))
	harness.Must(harness.BuildJar(context.Background(), p.Path(directory), class, source))(p.T)
}

func TestUpgradeIsRejectedBeforeStopIfSnapshotsTimeOut(t *testing.T) {
	p := newProject(t)
	job := harness.With(p.NewCounterJob("orders", "slow="+p.Path("slow")), "checkpoint-interval", "1h")
	p.WriteJobs(harness.NewRemoteCluster(p.UseSharedSession("orders").URL), jobs{"orders": harness.With(job, "config", keys{"execution.checkpointing.timeout": "8s"})})
	p.Run("up")

	p.WriteFile("slow", "savepoints")
	p.Start("stop", "orders").ExpectExit(exitFailed, "with a savepoint: it is in progress", "expired", "Flink has restarted it from chk-")
	p.WaitUntil("the job to be healthy", func() bool { return p.GetStatus("orders").Health == plan.Healthy })

	p.WriteFile("slow", "")
	restart := p.Start("restart", "orders")
	restart.WaitForOutput("can take a snapshot: checkpoint")
	p.RemoveFile("slow")
	restart.ExpectExit(0)
	assertRunState(p, "orders", 2, "running")

	p.WriteFile("slow", "")
	p.Start("restart", "orders").ExpectExit(exitRejected, "cannot complete a snapshot", "expired after", "Flink has restarted it from chk-", "drey cancel orders")
	p.RemoveFile("slow")
	assertEqual(t, "run", p.GetStatus("orders").Run, 2)
	p.WaitUntil("the job to be healthy", func() bool { return p.GetStatus("orders").Health == plan.Healthy })
	p.Run("stop", "orders")
	if p.AssertExactlyOnce("orders") == 0 {
		t.Error("the job committed no output")
	}
}

func TestMissingSlotsAndUnresponsiveTaskManagerAreReported(t *testing.T) {
	p := newProject(t)
	session := harness.With(harness.NewLocalCluster(cluster.Session), "config", keys{"taskmanager.numberOfTaskSlots": "2", "heartbeat.timeout": "12000"})
	p.WriteJobs(session, jobs{"orders": p.NewCounterJob("orders"), "wide": harness.With(p.NewCounterJob("wide"), "parallelism", 3)})
	p.Run("up", "orders")
	up := p.Start("up", "wide")
	up.WaitForOutput("slots: 3 required")
	up.Kill()
	p.Start("status", "wide").ExpectExit(0, "starting", "slots: 3 required", "free of 2")
	p.Run("cancel", "wide")

	// Simulate that the TaskManager's registration timeout has expired.
	past := time.Now().Add(-cluster.RegistrationTimeout)
	harness.Check(t, os.Chtimes(filepath.Join(p.ListClusters()[0].Dir, "run", "taskmanager.lock"), past, past))
	p.SignalProcess("taskmanager", syscall.SIGSTOP)
	p.WaitUntil("the missing heartbeat", func() bool { return strings.Contains(p.GetStatus("orders").HealthDetail, "has sent a heartbeat") })
	server, _ := startServe(p)
	server.WaitForOutput("does not respond; killing it")
	p.WaitForOutputGrowth("orders")
	server.Kill()
	assertEqual(t, "run", p.GetStatus("orders").Run, 1)

	p.KillProcess("taskmanager")
	p.Start("status", "orders", "--check").ExpectExit(exitFailed, "unhealthy", "has lost its TaskManager", "logged no cause")
}

func TestSessionWithMetaspaceLeakIsReplaced(t *testing.T) {
	p := newProject(t)
	buildLibrary(p, "lib", "Leak", formatLeakSource(30))
	// With this update interval, the metrics always include the previous deployment.
	session := harness.With(harness.NewLocalCluster(cluster.Session), "config", keys{"metrics.fetcher.update-interval": "100", "jobmanager.memory.jvm-metaspace.size": "200m"})
	job := p.NewCounterJob("orders", "needs=Leak")
	p.WriteJobs(session, jobs{"orders": harness.With(job, "libs", []string{"lib/Leak.jar"})})
	p.Run("up")
	first := p.ListClusters()[0].ID
	for deployment := 2; p.ListClusters()[0].ID == first; deployment++ {
		if deployment > 7 {
			t.Fatal("the session was not replaced")
		}
		p.Run("restart", "orders")
	}
	assertEqual(t, "sessions", len(p.ListClusters()), 1)

	p.WriteJobs(harness.With(session, "libs", []string{"lib/"}), jobs{"orders": job})
	p.Start("plan").ExpectExit(0, "cluster lib Leak.jar")
	p.Run("up")
	p.WaitForOutputGrowth("orders")
	assertEqual(t, "sessions", len(p.ListClusters()), 1)
}

func TestSessionLoadsClusterLibrariesAndReportsFatalError(t *testing.T) {
	tier.RequireExtended(t)
	t.Parallel()
	verifySession := func(p *project, session keys) {
		buildLibrary(p, "lib", "Driver", "public class Driver {}")
		buildLibrary(p, "job-lib", "Leak", formatLeakSource(1000))
		config, _ := session["config"].(keys)
		config = harness.With(config, "env.java.opts.jobmanager", "-XX:TieredStopAtLevel=1 -XX:+ExitOnOutOfMemoryError")
		p.WriteJobs(harness.With(harness.With(session, "config", config), "libs", []string{"lib/Driver.jar"}), jobs{
			"orders": p.NewCounterJob("orders", "needs=Driver"),
			"leak":   harness.With(p.NewCounterJob("leak", "needs=Leak"), "libs", []string{"job-lib/Leak.jar"}),
		})
		p.Run("up", "orders")
		assertRunState(p, "orders", 1, "running")
		p.Start("up", "leak").ExpectExit(exitFailed)
		p.Run("up", "orders")
		p.Start("history", "orders").ExpectExit(0, "OutOfMemoryError: Metaspace")
	}
	t.Run("local", func(t *testing.T) { verifySession(newProject(t), harness.NewLocalCluster(cluster.Session)) })
	t.Run("yarn", func(t *testing.T) { verifySession(newYARNProject(t).Project, harness.NewYARNCluster(cluster.Session)) })
}
