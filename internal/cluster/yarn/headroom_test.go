package yarn

import (
	"fmt"
	"net/http"
	"testing"

	"drey/internal/cluster"
)

func TestFreeContainersFollowTheTightestLimit(t *testing.T) {
	const (
		id        = "application_1_0001"
		openQueue = `"absoluteCapacity":50,"absoluteMaxCapacity":100,"absoluteUsedCapacity":20,"preemptionDisabled":`
	)
	for _, testCase := range []struct {
		name                                 string
		clusterUsedPercent, parentMaxPercent int
		queue                                string
		expectedCount                        int
		expectedIsKnown                      bool
	}{
		{"the cluster", 60, 100, openQueue + "true", 4, true},
		{"a full cluster", 100, 100, openQueue + "true", 0, true},
		{"preemption", 100, 100, openQueue + "false", 3, true},
		{"the parent queue", 20, 45, openQueue + "true", 2, true},
		{"the queue", 20, 100, `"absoluteMaxCapacity":30,"absoluteUsedCapacity":20`, 1, true},
		{"no figures", 20, 100, `"absoluteUsedCapacity":20`, 0, false},
	} {
		f := newFakeYARN(t)
		f.faults["GET /ws/v1/cluster/apps/"+id] = newResponseHandler(http.StatusOK,
			`{"app":{"id":"`+id+`","state":"RUNNING","queue":"jobs","clusterUsagePercentage":20.000002,"runningContainers":2}}`)
		f.faults["GET /ws/v1/cluster/scheduler"] = newResponseHandler(http.StatusOK, fmt.Sprintf(`{"scheduler":{"schedulerInfo":{"type":"capacityScheduler",
			"queueName":"root","usedCapacity":%d,"queues":{"queue":[{"queueName":"team","absoluteMaxCapacity":%d,"absoluteUsedCapacity":20,
			"queues":{"queue":[{"queueName":"jobs","state":"RUNNING",%s}]}}]}}}}`, testCase.clusterUsedPercent, testCase.parentMaxPercent, testCase.queue))
		if count, isKnown := f.newProvider().CountFreeContainers(t.Context(), cluster.Instance{ID: id}); count != testCase.expectedCount || isKnown != testCase.expectedIsKnown {
			t.Errorf("%s: the count is %d (known: %t), expected %d (%t)", testCase.name, count, isKnown, testCase.expectedCount, testCase.expectedIsKnown)
		}
	}
}
