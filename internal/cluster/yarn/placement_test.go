package yarn

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"

	"drey/internal/cluster"
)

const schedulerWithDefaults = `{"scheduler":{"schedulerInfo":{"type":"capacityScheduler","queueName":"root","queues":{"queue":[
	{"queueName":"default","state":"RUNNING","defaultPriority":2},
	{"queueName":"closed","state":"STOPPED"},
	{"queueName":"labeled","state":"RUNNING","defaultPriority":3,"defaultNodeLabelExpression":"gpu"}]}}}}`

// startWithProgress starts an application, and returns the provider's messages.
func (f *fakeYARN) startWithProgress(request cluster.Request) string {
	var mutex sync.Mutex
	var progress strings.Builder
	provider := f.newProvider()
	provider.reportProgress = func(line string) {
		mutex.Lock()
		defer mutex.Unlock()
		progress.WriteString(line + "\n")
	}
	startInstance(f.t, provider, request)
	return progress.String()
}

func TestQueueDefaultsApplyUnlessConfigured(t *testing.T) {
	for _, testCase := range []struct {
		queue, priority, label         string
		expectedPriority               int
		expectedLabel, expectedMessage string
	}{
		{"", "-1", "", 2, "", ""},
		{"labeled", "-1", "", 3, "gpu", ""},
		{"root.labeled", "0", "ssd", 0, "ssd", ""},
		{"absent", "-1", "", 0, "", "one of default, closed, labeled"},
		{"closed", "-1", "", 0, "", "is STOPPED"},
	} {
		f := newFakeYARN(t)
		f.faults["GET /ws/v1/cluster/scheduler"] = newResponseHandler(http.StatusOK, schedulerWithDefaults)
		request := newRequest(cluster.Application, f.runtime)
		request.Queue, request.NodeLabel, request.Config["yarn.application.priority"] = testCase.queue, testCase.label, testCase.priority
		progress, s := f.startWithProgress(request), f.submitted[0]
		hasLabel := s.Label == testCase.expectedLabel && s.MasterLabel == testCase.expectedLabel
		if s.Priority != testCase.expectedPriority || !hasLabel || !strings.Contains(progress, testCase.expectedMessage) {
			t.Errorf("%+v: the priority is %d, the labels are %q and %q, and the messages are %q", testCase, s.Priority, s.Label, s.MasterLabel, progress)
		}
	}
}

func TestPlacementRuleOverridesTheExpectedQueue(t *testing.T) {
	f := newFakeYARN(t)
	f.faults["GET /ws/v1/cluster/scheduler"] = newResponseHandler(http.StatusOK, schedulerWithDefaults)
	f.faults["POST /ws/v1/cluster/apps"] = func(w http.ResponseWriter, r *http.Request) {
		var s submission
		switch {
		case strings.HasSuffix(r.URL.Path, "new-application"):
			f.newRoutes().ServeHTTP(w, r)
		case json.NewDecoder(r.Body).Decode(&s) != nil || s.Label != "":
			newResponseHandler(400, `{"RemoteException":{"exception":"BadRequestException","message":"no access to the label"}}`)(w, r)
		default:
			f.apps[s.ID] = &application{ID: s.ID, State: "ACCEPTED", Queue: "root.default", User: "dr.who"}
			w.WriteHeader(http.StatusAccepted)
		}
	}
	var updated struct{ Priority int }
	f.faults["PUT /ws/v1/cluster/apps/application_1_0001/priority"] = func(w http.ResponseWriter, r *http.Request) {
		requireNoError(t, json.NewDecoder(r.Body).Decode(&updated))
		newResponseHandler(http.StatusOK, "{}")(w, r)
	}
	request := newRequest(cluster.Application, f.runtime)
	request.Queue = "labeled"
	progress := f.startWithProgress(request)
	for _, expected := range []string{"no access to the label", "in the queue root.default", "as dr.who", "hadoop.http.filter.initializers"} {
		if !strings.Contains(progress, expected) {
			t.Errorf("the messages lack %q:\n%s", expected, progress)
		}
	}
	if updated.Priority != 2 {
		t.Errorf("the priority is %d, expected 2", updated.Priority)
	}
}

func TestCheckReportsAnotherOwner(t *testing.T) {
	for user, isReported := range map[string]bool{"owner": false, "dr.who": true} {
		f := newFakeYARN(t)
		f.faults["GET /ws/v1/cluster/userinfo"] = newResponseHandler(http.StatusOK, `{"requestedUser":"`+user+`"}`)
		if err := f.newProvider().checkRequestUser(t.Context()); (err != nil) != isReported {
			t.Errorf("as %s: %v", user, err)
		}
	}
}

func TestApplicationsOfEveryTypeAreListed(t *testing.T) {
	f := newFakeYARN(t)
	f.apps["application_1_0007"] = &application{ID: "application_1_0007", Name: "custom", Type: "Streaming", State: "RUNNING"}
	f.apps["application_1_0008"] = &application{ID: "application_1_0008", Name: "plain", Type: applicationType, State: "RUNNING"}
	for spec, expectedCount := range map[string]int{"": 2, "custom": 1} {
		found, err := f.newProvider().ListInstances(t.Context(), cluster.Spec{Application: spec})
		if err != nil || len(found) != expectedCount {
			t.Fatalf("application %q: found %+v, %v", spec, found, err)
		}
		for _, instance := range found {
			if expected := spec == "" && instance.Name == "custom"; instance.HasOtherType != expected {
				t.Errorf("application %q: found %+v", spec, instance)
			}
		}
	}
}

func TestSessionIsFoundBesideAnotherProgramWithItsName(t *testing.T) {
	f := newFakeYARN(t)
	for id, applicationType := range map[string]string{"application_1_0001": "SPARK", "application_1_0002": "Apache Flink"} {
		f.apps[id] = &application{ID: id, Name: "analytics", Type: applicationType, State: "RUNNING"}
	}
	id, err := f.newProvider().findSession(t.Context(), cluster.Spec{Type: cluster.YARN, Mode: cluster.Session, Application: "analytics"})
	if id != "application_1_0002" || err != nil {
		t.Errorf("actual %q, %v; expected the Flink application", id, err)
	}
}
