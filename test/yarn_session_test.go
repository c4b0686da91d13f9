package test

import (
	"fmt"
	"maps"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink/rest"
	"drey/internal/plan"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/tier"
)

// startExhaustedSession starts the job orders in a session, and leaks most of that session's metaspace. It leaves a job
// file without the leak, and returns its cluster and the session's application id. Two such sessions fit into
// hadooptest.SmallQueue while each has one TaskManager.
func startExhaustedSession(p harness.HadoopProject, queue string) (session keys, id string) {
	p.T.Helper()
	buildLibrary(p.Project, "lib", "Leak", formatLeakSource(170))
	session = harness.With(harness.NewYARNCluster(cluster.Session), "queue", queue)
	maps.Copy(session["config"].(keys), keys{
		"jobmanager.memory.process.size": "896m", "taskmanager.memory.process.size": "1024m",
		"jobmanager.memory.jvm-metaspace.size": "320m", "taskmanager.memory.jvm-metaspace.size": "320m",
		"taskmanager.memory.managed.size": "16m", "metrics.fetcher.update-interval": "100",
	})
	p.WriteJobs(session, jobs{"orders": harness.With(p.NewCounterJob("orders", "needs=Leak"), "libs", []string{"lib/Leak.jar"})})
	p.Run("up")
	status := p.GetStatus("orders")
	p.WaitUntil("the session to report its metaspace usage", func() bool {
		usage, _ := rest.New(status.URL, nil).GetMetaspaceUsage(p.T.Context())
		return plan.IsSessionExhausted(usage)
	})
	p.WriteJobs(session, jobs{"orders": p.NewCounterJob("orders")})
	return session, status.ApplicationID
}

// assertOnlySession checks that orders runs with exactly-once output in the project's only application, and returns its id.
func assertOnlySession(p harness.HadoopProject) string {
	p.T.Helper()
	p.WaitForOutputGrowth("orders")
	id := p.GetStatus("orders").ApplicationID
	if applications := p.ListApplications(); len(applications) != 1 || applications[0].ID != id || fmt.Sprint(p.ListStagingDirectories()) != "["+id+"]" {
		p.T.Fatalf("the applications are %+v and the staging directories %v, expected only %s", applications, p.ListStagingDirectories(), id)
	}
	return id
}

func TestExhaustedYARNSessionIsReplacedByHandover(t *testing.T) {
	tier.RequireExtended(t)
	p := newYARNProject(t)
	_, exhaustedID := startExhaustedSession(p, "default")
	p.Start("up").ExpectExit(0, "running as run 2")
	if assertOnlySession(p) == exhaustedID {
		t.Errorf("the job still runs in %s", exhaustedID)
	}
}

// It is not parallel, since another test needs hadooptest.SmallQueue to itself.
func TestExhaustedYARNSessionInAFullQueueStaysInUseUntilItIsIdle(t *testing.T) {
	tier.RequireExtended(t)
	p := harness.New(t).UseSharedHadoop()
	session, exhaustedID := startExhaustedSession(p, hadooptest.SmallQueue)

	// The queue has the memory for a successor, but admits no second application master.
	wideJob := harness.With(p.NewCounterJob("orders"), "parallelism", 5)
	p.WriteJobs(session, jobs{"orders": wideJob})
	p.Start("up").ExpectExit(0, "stays on "+exhaustedID, "cannot start", "running as run 2")
	assertEqual(t, "session", assertOnlySession(p), exhaustedID)

	// With a second TaskManager it lacks the memory too.
	p.Start("restart", "orders").ExpectExit(0, "stays on "+exhaustedID, "no capacity for another", "running as run 3")
	assertEqual(t, "session", assertOnlySession(p), exhaustedID)

	p.Run("stop", "orders")
	p.Run("up", "orders")
	if assertOnlySession(p) == exhaustedID {
		t.Errorf("the idle session %s was not replaced", exhaustedID)
	}
}
