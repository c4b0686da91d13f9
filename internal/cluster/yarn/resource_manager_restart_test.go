package yarn

import (
	"errors"
	"net/http"
	"os"
	"testing"

	"drey/internal/cluster"
	"drey/internal/storage"
)

func TestRecoveringResourceManagerIsUnreachable(t *testing.T) {
	f := newFakeYARN(t)
	session := newRequest(cluster.Session, f.runtime)
	instance := startInstance(t, f.newProvider(), session)
	f.updateLocked(func() {
		clear(f.apps)
		f.faults["GET /ws/v1/cluster/info"] = newResponseHandler(http.StatusOK, `{"clusterInfo":{"haState":"INITIALIZING"}}`)
	})
	_, getErr := f.newProvider().GetStatus(t.Context(), instance)
	_, findErr := f.newProvider().ListInstances(t.Context(), session.Spec)
	_, reserveErr := f.newProvider().Reserve(t.Context(), session)
	for call, err := range map[string]error{"GetStatus": getErr, "ListInstances": findErr, "Reserve": reserveErr, "Terminate": f.newProvider().Terminate(t.Context(), instance)} {
		if !errors.Is(err, storage.ErrUnreachable) {
			t.Errorf("%s returned %v", call, err)
		}
	}
	_, err := os.Stat(instance.Dir)
	requireNoError(t, err)
}

func TestStandbyResourceManagerDoesNotCountAsRecovering(t *testing.T) {
	f := newFakeYARN(t)
	f.startApplication()
	f.updateLocked(func() {
		f.faults["GET /ws/v1/cluster/info"] = newResponseHandler(http.StatusOK, `{"clusterInfo":{"haState":"STANDBY"}}`)
	})
	if found, err := f.newProvider().ListInstances(t.Context(), cluster.Spec{}); err != nil || len(found) != 1 {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestTerminateKillsAnApplicationThatIsRecoveredAfterTheFirstRequest(t *testing.T) {
	f := newFakeYARN(t)
	instance := f.startApplication()
	request := "GET /ws/v1/cluster/apps/" + instance.ID
	f.updateLocked(func() {
		f.faults[request] = func(w http.ResponseWriter, r *http.Request) {
			delete(f.faults, request)
			newResponseHandler(http.StatusNotFound, `{"RemoteException":{"exception":"NotFoundException","message":"app not found"}}`)(w, r)
		}
	})
	requireNoError(t, f.newProvider().Terminate(t.Context(), instance))
	if status := getStatus(t, f.newProvider(), instance); status.State != cluster.StateTerminated {
		t.Errorf("got %+v", status)
	}
}

func TestRecoveredAttemptIsNotAFailover(t *testing.T) {
	f := newFakeYARN(t)
	instance := f.startApplication()
	for diagnostics, expected := range map[string]bool{
		"Attempt recovered after RM restart":                                     false,
		"AM container is launched, waiting for AM container to Register with RM": true,
	} {
		f.updateLocked(func() {
			app := f.apps[instance.ID]
			app.State, app.Diagnostics, app.MasterLogs = "ACCEPTED", diagnostics, "http://node/node/containerlogs/container_1_0001_02_000001/owner"
		})
		if status := getStatus(t, f.newProvider(), instance); !status.JobManagerPending || status.IsReplacingJobManager() != expected {
			t.Errorf("%q: the status is %+v, expected a pending JobManager and IsReplacingJobManager %t", diagnostics, status, expected)
		}
	}
}

func TestOutcomeOmitsYARNsLinkToItsPage(t *testing.T) {
	actual := describeOutcome(application{ID: "app", FinalStatus: "FAILED",
		Diagnostics: "Failing this attempt.Diagnostics: Container released on a *lost* nodeFor more detailed output, check the page"})
	if expected := "app ended as FAILED: Container released on a *lost* node"; actual != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}
