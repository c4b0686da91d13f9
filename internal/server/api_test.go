package server_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/query"
	"drey/internal/server"
)

const (
	get  = http.MethodGet
	post = http.MethodPost
)

func TestInvalidRequestsReportTheCause(t *testing.T) {
	s := newFixture(t, "jobs: {orders:}").startServer()
	s.expectResponse(http.StatusNotFound, get, "/api/jobs/..%2Fother/history", "has no job")
	s.expectResponse(http.StatusBadRequest, get, "/api/jobs/orders/logs?tail=0", "tail must be")
	s.expectResponse(http.StatusBadRequest, get, "/api/jobs/orders/logs?run=2", "run must be")
	s.expectResponse(http.StatusBadRequest, get, "/api/jobs/orders/history?runs=many", "runs must be")
	s.expectResponse(http.StatusUnprocessableEntity, post, "/api/jobs/orders/rollback", "no earlier good release")
	s.expectResponse(http.StatusBadRequest, post, "/api/jobs/orders/scale", "parallelism is missing")
	s.expectResponse(http.StatusBadRequest, post, "/api/jobs/orders/scale?parallelism=0", "parallelism must be")
	s.expectResponse(http.StatusBadRequest, post, "/api/jobs/orders/scale?parallelism=2&vertex=join", "--vertex")
}

func TestTheAPIAndTheMetricsMatchTheCommands(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	s := f.startServer()
	s.waitForLag("orders", 0)
	status, err := observe.GetStatusWithLag(t.Context(), f.loadProject(), "orders", observe.LagOptions{NeedsBottleneck: true})
	f.requireNoError(err)
	printed, err := json.Marshal(query.GetDetails(f.loadProject(), status))
	f.requireNoError(err)
	var actual, expected map[string]any
	f.requireNoError(json.Unmarshal(printed, &expected))
	s.getJSON("/api/jobs/orders", &actual)
	for _, key := range []string{"watch", "role", "record", "runCount", "batch", "scheduled"} {
		delete(actual, key)
	}
	// These depend on the time of a sample, and on the number of samples.
	ignoreTimes := cmpopts.IgnoreMapEntries(func(key string, _ any) bool {
		return slices.Contains([]string{"measured", "watermarkSeconds", "trend", "backlogGrowth"}, key)
	})
	if diff := cmp.Diff(expected, actual, ignoreTimes); diff != "" {
		t.Error(diff)
	}
	const labels = `{project="shop",name="orders",cluster="main"`
	s.expectResponse(http.StatusOK, get, "/metrics", "drey_job_state"+labels+`,state="running"} 1`, "drey_job_state"+labels+`,state="failed"} 0`,
		"drey_job_healthy"+labels+"} 1", "drey_job_records_per_second"+labels+"} 1250", "drey_job_checkpoint_size_bytes"+labels+"} 4096",
		"drey_job_checkpoint_duration_seconds"+labels+"} 0.25", "drey_job_checkpoint_age_seconds"+labels)
}

func TestCommands(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	s := f.startServer()
	s.expectResponse(http.StatusOK, post, "/api/jobs/orders/savepoint", "/savepoints/1-")
	s.expectResponse(http.StatusOK, post, "/api/jobs/orders/stop", `"state":"stopped"`, "it will resume from")
	s.expectResponse(http.StatusOK, post, "/api/jobs/orders/restart", `"result":"running as run 2"`)
	f.writeJobFile("jobs: {orders: {args: [new]}}")
	f.runCommand(plan.VerbUp, "orders")
	f.waitUntil("a release to go back to", func() bool { return s.getJob("orders").Monitoring.CanRollBack })
	s.expectResponse(http.StatusOK, post, "/api/jobs/orders/rollback", `"run":4`)
	f.waitForEvents("orders", "rolled-back 4")
	s.expectResponse(http.StatusOK, get, "/api/jobs/orders/history?runs=1", `"purpose":"rollback"`, `"parent":3`)
	f.main.FreeSlotCount.Store(2)
	s.expectResponse(http.StatusOK, post, "/api/jobs/orders/scale?parallelism=3", `"result":"running as run 5, with parallelism 3"`)
	s.expectResponse(http.StatusConflict, post, "/api/jobs/orders/scale?parallelism=9", "more slots")
}

func TestNoResponseContainsASecretOfAnyJobOrEnvironment(t *testing.T) {
	f := newFixture(t, `jobs: {orders: {args: ["${PASSWORD}"]}, neighbour:}`)
	for range 3 {
		f.main.ThrowException(f.getStatus("orders").FlinkJobID, "SQLException: cannot log in with "+secret)
	}
	rotated := maps.Clone(f.env)
	rotated["PASSWORD"] = "battery staple"
	withSecret, withoutSecret := f.startServer(), f.startServerWithEnv(rotated)
	withSecret.waitForObservations("orders")
	withoutSecret.waitForObservations("orders")
	for _, pattern := range server.ListRoutePatterns() {
		path, isQuery := strings.CutPrefix(strings.ReplaceAll(pattern, "{job}", "orders"), "GET ")
		if !isQuery || strings.HasSuffix(path, "/preview") {
			continue
		}
		withSecret.expectResponse(http.StatusOK, get, path)
		if !strings.HasSuffix(path, "/logs") {
			withoutSecret.expectResponse(http.StatusOK, get, path)
		}
	}
	withSecret.expectResponse(http.StatusOK, get, "/api/jobs/neighbour/logs", "log in with ${PASSWORD}")
	withSecret.expectResponse(http.StatusOK, get, "/api/jobs/orders/exception", "log in with ${PASSWORD}")
	withoutSecret.expectResponse(http.StatusConflict, get, "/api/jobs/neighbour/logs", "withheld")
	withoutSecret.expectResponse(http.StatusOK, get, "/api/jobs/orders/exception", "withheld")
}
