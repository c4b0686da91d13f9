package server_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"drey/internal/plan"
	"drey/internal/server/servetest"
)

func newBacklog(duration time.Duration) servetest.Load {
	return servetest.Load{Backlog: duration.Seconds() * servetest.RecordsPerSecond}
}

func (s testServer) waitForLag(job string, expected time.Duration) {
	s.Helper()
	s.waitUntil("a lag of "+expected.String(), func() bool {
		lag := s.getJob(job).Lag
		return lag != nil && *lag.Seconds == expected.Seconds()
	})
}

func TestMaxLagAlertsOnceAndResolvesWellBelowTheLimit(t *testing.T) {
	f := newFixture(t, "jobs: {orders: {max-lag: 5 min}, unlimited:}")
	id := f.getStatus("orders").FlinkJobID
	f.main.SetLoad(id, newBacklog(10*time.Minute))
	f.main.SetLoad(f.getStatus("unlimited").FlinkJobID, newBacklog(time.Hour))
	s := f.startServer()
	f.waitForEvents("orders", "unhealthy 1")
	f.expectContains(f.hook.Alerts("")[0]["cause"], "it is 10m behind its input (750,000 records", "and max-lag is 5m. Too little parallelism: \"count\"")
	s.waitForLag("unlimited", time.Hour)

	// Neither a lag just below the limit nor an unknown one ends the episode.
	f.main.SetLoad(id, newBacklog(290*time.Second))
	s.waitForLag("orders", 290*time.Second)
	f.main.SetLoad(id, servetest.Load{SampleAge: 10 * time.Minute})
	f.waitUntil("an unknown health", func() bool { return s.getJob("orders").Health == plan.HealthUnknown })
	f.main.SetLoad(id, newBacklog(280*time.Second))
	s.waitForLag("orders", 280*time.Second)
	s.waitForObservations("orders")
	f.waitForEvents("orders", "unhealthy 1")

	f.main.SetLoad(id, newBacklog(time.Minute))
	f.waitForEvents("orders", "unhealthy 1", "healthy 1")
	f.waitForEvents("unlimited")

	f.writeJobFile("jobs: {orders: {max-lag: 30s}, unlimited:}")
	f.waitForEvents("orders", "unhealthy 1", "healthy 1", "unhealthy 1")
	f.runCommand(plan.VerbUp, "orders")
	if run := f.getStatus("orders").Run; run != 1 {
		t.Errorf("a change of max-lag has started run %d", run)
	}
}

func TestVertexNamesAreEscapedAndRedacted(t *testing.T) {
	f := newFixture(t, `jobs: {orders: {args: ["${PASSWORD}"]}}`)
	backlog := newBacklog(time.Minute)
	backlog.VertexName = "a\"} 1\n" + secret
	f.main.SetLoad(f.getStatus("orders").FlinkJobID, backlog)
	s := f.startServer()
	s.waitForLag("orders", time.Minute)
	s.expectResponse(http.StatusOK, http.MethodGet, "/metrics", `vertex="a\"} 1\n${PASSWORD}"`, `cause="parallelism"`)
	s.expectResponse(http.StatusOK, http.MethodGet, "/api/jobs/orders", `"a\"} 1\n${PASSWORD}"`, "Too little parallelism")
	s.stop()

	s = f.startServerWithEnv(map[string]string{"HOOK": f.hook.URL, "PASSWORD": "another value"})
	s.waitForLag("orders", time.Minute)
	s.expectResponse(http.StatusOK, http.MethodGet, "/metrics", `vertex="vertex 2"`)
	if body := s.expectResponse(http.StatusOK, http.MethodGet, "/api/jobs/orders"); !strings.Contains(body, "vertex 2") {
		t.Errorf("the name of a vertex is not withheld: %s", body)
	}
}
