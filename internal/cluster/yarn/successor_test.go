package yarn

import (
	"fmt"
	"net/http"
	"testing"

	"drey/internal/cluster"
)

const masterLimitDiagnostics = "Queue's AM resource limit exceeded."

// startSuccessor leaves a successor in the given state, as a command does that is killed after its submit.
func (f *fakeYARN) startSuccessor(state string, hasHadMaster bool) (request cluster.Request, predecessorID, successorID string) {
	request = newRequest(cluster.Session, f.runtime)
	replacement := request
	replacement.ReplacedSessionID = f.reserveConcurrently(request).ID
	successorID = f.reserveConcurrently(replacement).ID
	f.updateLocked(func() {
		f.apps[successorID].State, f.apps[successorID].Diagnostics = state, masterLimitDiagnostics
		if !hasHadMaster {
			f.faults["GET /ws/v1/cluster/apps/"+successorID+"/appattempts"] = newResponseHandler(http.StatusOK, `{"appAttempts":{}}`)
		}
	})
	return request, replacement.ReplacedSessionID, successorID
}

func TestPredecessorStaysInUseIfItsSuccessorCannotStart(t *testing.T) {
	for _, state := range []string{"ACCEPTED", "FAILED"} {
		f := newFakeYARN(t)
		request, predecessorID, successorID := f.startSuccessor(state, false)
		if actual := f.reserveConcurrently(request).ID; actual != predecessorID || !f.apps[successorID].isTerminated() {
			t.Errorf("%s: reserved %s, expected %s; the successor is %s", state, actual, predecessorID, f.apps[successorID].State)
		}
		requireNoError(t, f.newProvider().DeleteGarbage(t.Context(), f.findGarbage()))
		if actual := f.reserveConcurrently(request).ID; actual != predecessorID {
			t.Errorf("%s: reserved %s after gc, expected %s", state, actual, predecessorID)
		}
		request.ReplacedSessionID = predecessorID
		if actual := f.reserveConcurrently(request).ID; len(f.submitted) != 3 || actual != f.submitted[2].ID {
			t.Errorf("%s: reserved %s after %d submits, expected a third session", state, actual, len(f.submitted))
		}
	}
}

func TestPendingSuccessorIsKeptIfItMayHaveJobsOrHasNoPredecessor(t *testing.T) {
	for _, hasHadMaster := range []bool{true, false} {
		f := newFakeYARN(t)
		_, predecessorID, successorID := f.startSuccessor("ACCEPTED", hasHadMaster)
		if !hasHadMaster {
			f.updateLocked(func() { f.apps[predecessorID].State = "FAILED" })
		}
		claim := sessionClaim{Application: successorID, Predecessor: predecessorID}
		if f.newProvider().shouldKeepPredecessor(t.Context(), claim, cluster.Status{State: cluster.StatePending, InsufficientResources: true}) {
			t.Errorf("hasHadMaster=%t: the successor is abandoned", hasHadMaster)
		}
	}
}

func TestSuccessorIsSubmittedOnlyIfTheQueueCouldHoldBothSessions(t *testing.T) {
	const scheduler = `{"scheduler":{"schedulerInfo":{"type":"capacityScheduler","queueName":"root","usedCapacity":%d,"queues":{"queue":[
		{"queueName":"jobs","state":"RUNNING","absoluteCapacity":30,"absoluteUsedCapacity":20,"absoluteMaxCapacity":%d,"userLimitFactor":%d}]}}}}`
	for name, testCase := range map[string]struct{ clusterUsedPercent, queueMaxPercent, userLimitFactor, expectedSubmitCount int }{
		"enough capacity": {80, 40, 2, 2},
		"no user limit":   {80, 40, -1, 2},
		"user limit":      {80, 40, 1, 1},
		"full queue":      {80, 39, 2, 1},
		"full cluster":    {81, 40, 2, 1},
	} {
		f := newFakeYARN(t)
		request := newRequest(cluster.Session, f.runtime)
		request.ReplacedSessionID = f.reserveConcurrently(request).ID
		f.updateLocked(func() {
			app := f.apps[request.ReplacedSessionID]
			app.Queue, app.ClusterPercent = "root.jobs", 20
			f.faults["GET /ws/v1/cluster/scheduler"] = newResponseHandler(http.StatusOK,
				fmt.Sprintf(scheduler, testCase.clusterUsedPercent, testCase.queueMaxPercent, testCase.userLimitFactor))
		})
		if actual := f.reserveConcurrently(request).ID; len(f.submitted) != testCase.expectedSubmitCount || actual != f.submitted[len(f.submitted)-1].ID {
			t.Errorf("%s: reserved %s after %d submits, expected %d submits", name, actual, len(f.submitted), testCase.expectedSubmitCount)
		}
	}
}
