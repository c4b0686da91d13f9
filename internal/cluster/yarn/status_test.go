package yarn

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"drey/internal/cluster"
)

func TestNoFaultIsReportedAsTerminated(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"401":                newResponseHandler(401, "<html>Authentication required</html>"),
		"403":                newResponseHandler(403, `{"RemoteException":{"exception":"ForbiddenException","message":"no"}}`),
		"standby":            newResponseHandler(307, "This is standby RM.", "Location", "/elsewhere"),
		"no active master":   newResponseHandler(200, "This is standby RM. Can not find any active RM.", "Refresh", "1"),
		"sign-in redirect":   newResponseHandler(302, "", "Location", "/login"),
		"HTML":               newResponseHandler(200, "<html>Welcome</html>"),
		"a proxy's 404":      newResponseHandler(404, "<html>Not found</html>"),
		"a gateway's 404":    newResponseHandler(404, `{"message":"no route"}`),
		"an unknown path":    newResponseHandler(404, `{"RemoteException":{"exception":"NotFoundException","message":"null for uri: /x"}}`),
		"other JSON":         newResponseHandler(200, `{}`),
		"empty":              newResponseHandler(200, ""),
		"503":                newResponseHandler(503, ""),
		"a dropped exchange": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeYARN(t)
			instance := f.startApplication()
			f.updateLocked(func() { f.faults[""] = fault })
			attached := instance
			attached.Owned = false
			for _, instance := range []cluster.Instance{instance, attached} {
				if status, err := f.newProvider().GetStatus(t.Context(), instance); err == nil {
					t.Errorf("GetStatus = %+v", status)
				}
			}
			if found, err := f.newProvider().ListInstances(t.Context(), cluster.Spec{}); err == nil {
				t.Errorf("ListInstances = %+v", found)
			}
			if f.newProvider().Terminate(t.Context(), instance) == nil {
				t.Error("Terminate succeeded")
			}
			if _, err := f.newProvider().store.Stat(t.Context(), instance.Dir); err != nil {
				t.Errorf("the staging directory: %v", err)
			}
		})
	}
}

func TestStatusOfATerminatedApplication(t *testing.T) {
	const lostNode = "AM Container exited with  exitCode: -100\nFailing this attempt.Diagnostics: Container released on a *lost* node"
	for name, testCase := range map[string]struct {
		state, diagnostics, onNode string
		ago                        time.Duration
		containerIDs               any
		unreachable, restarted     bool
		expected                   cluster.State
	}{
		"killed, and the node still runs it":        {state: "KILLED", onNode: "RUNNING", expected: cluster.StateTerminating},
		"killed long ago, yet on the node":          {state: "KILLED", onNode: "RUNNING", ago: time.Hour, expected: cluster.StateTerminating},
		"killed, and off the node":                  {state: "KILLED", onNode: "FINISHED", expected: cluster.StateTerminated},
		"killed, and the node is unreachable":       {state: "KILLED", unreachable: true, ago: time.Hour, expected: cluster.StateLost},
		"killed, and the node has restarted":        {state: "KILLED", restarted: true, expected: cluster.StateLost},
		"failed, with a TaskManager left":           {state: "FAILED", onNode: "FINISHING_CONTAINERS_WAIT", expected: cluster.StateTerminating},
		"failed, with one container":                {state: "FAILED", onNode: "RUNNING", containerIDs: "container_2", expected: cluster.StateTerminating},
		"failed, with a list of containers":         {state: "FAILED", onNode: "RUNNING", containerIDs: []string{"container_2"}, expected: cluster.StateTerminating},
		"failed, with no containers":                {state: "FAILED", onNode: "RUNNING", expected: cluster.StateTerminated},
		"failed, with an empty list of containers":  {state: "FAILED", onNode: "RUNNING", containerIDs: []string{}, expected: cluster.StateTerminated},
		"failed, and the node is recovering it":     {state: "FAILED", onNode: "INITING", expected: cluster.StateTerminating},
		"between attempts, with no containers":      {state: "ACCEPTED", onNode: "RUNNING", expected: cluster.StatePending},
		"its node was lost, and has no containers":  {state: "FAILED", diagnostics: lostNode, onNode: "RUNNING", expected: cluster.StateLost},
		"failed, and forgotten by the node":         {state: "FAILED", expected: cluster.StateTerminated},
		"failed, and a node is unreachable":         {state: "FAILED", unreachable: true, expected: cluster.StateTerminating},
		"failed long ago, and a node's unreachable": {state: "FAILED", unreachable: true, ago: time.Hour, expected: cluster.StateTerminated},
		"its node was lost":                         {state: "FAILED", diagnostics: lostNode, ago: time.Hour, expected: cluster.StateLost},
		"its master timed out":                      {state: "FAILED", diagnostics: "ApplicationMaster for attempt a_1 timed out", expected: cluster.StateLost},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeYARN(t)
			instance := f.startApplication()
			f.updateLocked(func() {
				app := f.apps[instance.ID]
				app.State, app.Diagnostics, app.FinishedMillis = testCase.state, testCase.diagnostics, time.Now().Add(-testCase.ago).UnixMilli()
				f.nodeState, f.nodeContainerIDs = testCase.onNode, testCase.containerIDs
				if testCase.unreachable {
					f.faults["GET /ws/v1/node"] = newResponseHandler(503, "")
				}
				if testCase.restarted {
					f.nodeStarted = 200
				}
			})
			if status := getStatus(t, f.newProvider(), instance); status.State != testCase.expected {
				t.Errorf("GetStatus = %+v, expected %s", status, testCase.expected)
			}
		})
	}
}

func TestWaitForExitReturnsOnlyAfterTheLastContainerAndIsRemembered(t *testing.T) {
	f := newFakeYARN(t)
	instance, provider := f.startApplication(), f.newProvider()
	getStatus(t, provider, instance)
	nodeRequestCount := 0
	f.updateLocked(func() {
		app := f.apps[instance.ID]
		app.MasterAddress, app.Diagnostics, app.FinishedMillis = "", "exited with  exitCode: 137", time.Now().UnixMilli()
		f.faults["GET /ws/v1/cluster/apps/"+instance.ID] = func(w http.ResponseWriter, r *http.Request) {
			f.newRoutes().ServeHTTP(w, r)
			app.State = "FAILED" // The first response is from before YARN has stored the failure.
		}
		f.faults["GET /ws/v1/node/apps"] = func(w http.ResponseWriter, r *http.Request) {
			body := `{"app":{"state":"RUNNING","containerids":["container_2"]}}`
			if nodeRequestCount++; nodeRequestCount >= 3 {
				body = `{"app":{"state":"RUNNING"}}`
			}
			newResponseHandler(200, body)(w, r)
		}
		f.faults["GET /ws/v1/node/containers"] = func(http.ResponseWriter, *http.Request) { t.Error("the log of a killed JobManager was read") }
	})
	status, err := provider.WaitForExit(t.Context(), instance)
	f.updateLocked(func() {
		if err != nil || status.State != cluster.StateTerminated || nodeRequestCount != 3 {
			t.Errorf("WaitForExit = %+v, %v after %d requests to the node, expected termination after 3", status, err, nodeRequestCount)
		}
		f.faults = map[string]http.HandlerFunc{"": newResponseHandler(503, "")}
	})
	if remembered := getStatus(t, provider, instance); remembered != status {
		t.Errorf("GetStatus = %+v, expected %+v", remembered, status)
	}
}

func TestWaitForExitReportsAFailoverAndExpiresTheCache(t *testing.T) {
	f := newFakeYARN(t)
	instance, provider := f.startApplication(), f.newProvider()
	getStatus(t, provider, instance)
	f.updateLocked(func() { f.apps[instance.ID].State = "ACCEPTED" })
	status, err := provider.WaitForExit(t.Context(), instance)
	if next := getStatus(t, provider, instance); err != nil || !status.JobManagerPending || !next.JobManagerPending {
		t.Errorf("WaitForExit = %+v, %v and GetStatus = %+v, expected a pending JobManager", status, err, next)
	}
}

func TestAForgottenApplicationIsLostAndNeverStartedAgain(t *testing.T) {
	f := newFakeYARN(t)
	instance := f.startApplication()
	f.updateLocked(func() { clear(f.apps); f.generation++ })
	if status := getStatus(t, f.newProvider(), instance); status.State != cluster.StateLost {
		t.Errorf("GetStatus = %+v", status)
	}
	assertError(t, f.newProvider().Start(t.Context(), instance, newRequest(cluster.Application, f.runtime)), "restarted")
	requireNoError(t, f.newProvider().Terminate(t.Context(), instance))
	assertNoStaging(t, f.newProvider())
}

func TestConcurrentStatusCallsShareOneRequest(t *testing.T) {
	f := newFakeYARN(t)
	instance, provider := f.startApplication(), f.newProvider()
	f.updateLocked(func() { f.requestCount = 0 })
	startedAt := time.Now()
	var statusCalls errgroup.Group
	for range 1000 {
		statusCalls.Go(func() error { _, err := provider.GetStatus(t.Context(), instance); return err })
	}
	requireNoError(t, statusCalls.Wait())
	f.updateLocked(func() {
		if maxCount := 1 + int(time.Since(startedAt)/applicationCacheTTL); f.requestCount > maxCount {
			t.Errorf("1000 GetStatus calls made %d calls, expected at most %d", f.requestCount, maxCount)
		}
		f.apps[instance.ID].MasterAddress = "elsewhere:1"
	})
	time.Sleep(applicationCacheTTL)
	instance.URL = f.URL
	if status := getStatus(t, provider, instance); status.URL != "http://elsewhere:1" {
		t.Errorf("after the master has moved, GetStatus = %+v", status)
	}
}

func TestPendingStatusNamesWhatItWaitsFor(t *testing.T) {
	for _, testCase := range []struct {
		diagnostics, expected string
		elapsed               int64
		isBlocked             bool
	}{
		{"Application is added to the scheduler and is not yet activated. Queue's AM resource limit exceeded.", "resources in the queue", 0, true},
		{"Application is Activated, waiting for resources to be assigned for AM.", "to schedule", 100, false},
		{"Application is Activated, waiting for resources to be assigned for AM.", "resources for the JobManager", 60_000, true},
		{"AM container is launched, waiting for AM container to Register with RM", "is starting", 60_000, false},
	} {
		status := deriveLiveStatus(application{State: "ACCEPTED", Diagnostics: testCase.diagnostics, ElapsedMillis: testCase.elapsed})
		if status.State != cluster.StatePending || status.InsufficientResources != testCase.isBlocked || !strings.Contains(status.Detail, testCase.expected) {
			t.Errorf("%q after %d ms: %+v", testCase.diagnostics, testCase.elapsed, status)
		}
	}
}
