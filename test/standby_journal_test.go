package test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/tier"
)

func TestYARNStandbyOutlivesTheGateTimeoutAndExitsWithoutItsJournal(t *testing.T) {
	tier.RequireExtended(t)
	const gateTimeout = time.Minute
	p, names, sections := newYARNProject(t), []string{"moved", "unreadable"}, jobs{}
	for _, name := range names {
		job := harness.With(p.NewCounterJob(name), "config", keys{"drey.gate-timeout": "1 min"})
		job["standby"], job["checkpoint-interval"] = cluster.StandbyJobManager, "3s"
		sections[name] = job
	}
	p.WriteJobs(harness.NewYARNCluster(cluster.Application), sections)
	p.Run("up")
	server, _ := startServe(p.Project)
	statuses := map[string]observe.Status{}
	for _, name := range names {
		p.WaitUntil("the standby of "+name, func() bool {
			time.Sleep(500 * time.Millisecond) // Each request slows the standby's start down.
			statuses[name] = p.GetStatus(name)
			return statuses[name].Standby == plan.StandbyReady
		})
	}
	server.Kill()

	getJournalPath := func(name string) string { return strings.TrimPrefix(p.StatePath(name, "journal"), p.Hadoop.HDFS) }
	renameDirectory := func(source, destination string) {
		request := "/webhdfs/v1" + source + "?op=RENAME&renameoptions=NONE&destination=" + destination
		harness.Must(p.Hadoop.CallDaemon(t.Context(), hadooptest.NameNode, http.MethodPut, request, ""))(t)
	}
	harness.Check(t, p.Hadoop.Chmod(t.Context(), getJournalPath("unreadable"), 0))
	time.Sleep(gateTimeout + 5*time.Second)
	assertEqual(t, "standby after drey.gate-timeout", p.GetStatus("moved").Standby, plan.StandbyReady)
	renameDirectory(getJournalPath("moved"), getJournalPath("moved")+".old")

	p.WaitUntil("both standbys to exit", func() bool {
		time.Sleep(time.Second)
		return !slices.ContainsFunc(p.ListApplications(), func(app harness.Application) bool {
			return app.ID != statuses["moved"].ApplicationID && app.ID != statuses["unreadable"].ApplicationID
		})
	})
	renameDirectory(getJournalPath("moved")+".old", getJournalPath("moved"))
	harness.Check(t, p.Hadoop.Chmod(t.Context(), getJournalPath("unreadable"), 0o770))
	p.Start("status", "unreadable").ExpectExit(0, "missing", "Permission denied")
	p.Start("status", "moved").ExpectExit(0, "missing")
	for _, name := range names {
		assertRunState(p.Project, name, 1, "running")
		p.WaitForOutputGrowth(name)
	}
}
