package yarn

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func TestQueueIsFullOnlyIfItsFiguresShowIt(t *testing.T) {
	const (
		activated  = "Application is Activated, waiting for resources to be assigned for AM."
		freeNodes  = `[{"usedMemoryMB":2048,"availMemoryMB":8192}]`
		fullNodes  = `[{"usedMemoryMB":9728,"availMemoryMB":512},{"usedMemoryMB":0,"availMemoryMB":8192,"nodeLabels":["gpu"]}]`
		spareQueue = `"absoluteCapacity":50,"absoluteMaxCapacity":100,"absoluteUsedCapacity":20,"preemptionDisabled":`
		gpuQueue   = spareQueue + `true,"capacities":{"queueCapacitiesByPartition":[{"partitionName":"gpu","absoluteMaxCapacity":50,"absoluteUsedCapacity":`
	)
	for _, testCase := range []struct {
		name, diagnostics, label, nodes, queue string
		expected                               bool
	}{
		{"a slow scheduler", activated, "", freeNodes, spareQueue + "true", false},
		{"no registered node", activated, "", `[]`, spareQueue + "true", false},
		{"an unreadable response", activated, "", `[`, spareQueue + "true", false},
		{"pending preemption", activated, "", fullNodes, spareQueue + "false", false},
		{"a free node with the label", activated, "gpu", fullNodes, spareQueue + "true", false},
		{"full nodes", activated, "", fullNodes, spareQueue + "true", true},
		{"the queue's maximum", activated, "", freeNodes, `"absoluteCapacity":25,"absoluteMaxCapacity":25,"absoluteUsedCapacity":20`, true},
		{"the limit for masters", "Queue's AM resource limit exceeded.", "", freeNodes, spareQueue + "true", true},
		{"the user's limit", activated + " User capacity has reached its maximum limit.", "", freeNodes, spareQueue + "true", true},
		{"below the label's maximum", activated, "gpu", fullNodes, gpuQueue + "25}]}", false},
		{"the label's maximum", activated, "gpu", fullNodes, gpuQueue + "50}]}", true},
		{"an invalid percentage of the label", activated, "gpu", fullNodes, gpuQueue + `"NaN"}]}`, false},
		{"no blocked application", "", "", freeNodes, spareQueue + `true,"numApplications":2,"numActiveApplications":2`, false},
		{"max-parallel-apps", "", "", freeNodes, spareQueue + `true,"numApplications":2,"numActiveApplications":1`, true},
	} {
		f := newFakeYARN(t)
		f.faults["GET /ws/v1/cluster/nodes"] = newResponseHandler(http.StatusOK, `{"nodes":{"node":`+testCase.nodes+`}}`)
		f.faults["GET /ws/v1/cluster/scheduler"] = newResponseHandler(http.StatusOK, `{"scheduler":{"schedulerInfo":{"type":"capacityScheduler",
			"queueName":"root","queues":{"queue":[{"queueName":"jobs","state":"RUNNING",`+testCase.queue+`}]}}}}`)
		app := application{Queue: "root.jobs", Diagnostics: testCase.diagnostics, NodeLabel: testCase.label}
		if actual := f.newProvider().isQueueFull(t.Context(), app); actual != testCase.expected {
			t.Errorf("%s: isQueueFull returned %t, expected %t", testCase.name, actual, testCase.expected)
		}
	}
}

func TestQueueIsFullIfItsParentIs(t *testing.T) {
	for parentUsedPercent, expected := range map[int]bool{30: false, 50: true} {
		f := newFakeYARN(t)
		f.faults["GET /ws/v1/cluster/nodes"] = newResponseHandler(http.StatusOK, `{"nodes":{"node":[{"usedMemoryMB":5120,"availMemoryMB":5120}]}}`)
		f.faults["GET /ws/v1/cluster/scheduler"] = newResponseHandler(http.StatusOK, fmt.Sprintf(`{"scheduler":{"schedulerInfo":{"type":"capacityScheduler",
			"queueName":"root","queues":{"queue":[{"queueName":"team","absoluteMaxCapacity":50,"absoluteUsedCapacity":%d,
			"queues":{"queue":[{"queueName":"jobs","state":"RUNNING","absoluteMaxCapacity":50,"absoluteUsedCapacity":20}]}}]}}}}`, parentUsedPercent))
		if actual := f.newProvider().isQueueFull(t.Context(), application{Queue: "root.team.jobs"}); actual != expected {
			t.Errorf("the parent uses %d%%: isQueueFull returned %t, expected %t", parentUsedPercent, actual, expected)
		}
	}
}

func TestQueueIsFullWithTheFairScheduler(t *testing.T) {
	const request = "(Resource request: <memory:2048, vCores:1> exceeds the available resources of the node and the request cannot be reserved)"
	for _, testCase := range []struct {
		diagnostics       string
		freeMB, freeCores int
		expected          bool
	}{
		{request, 2048, 1, false},
		{request, 1024, 1, true},
		{request, 2048, 0, true},
		{`The queue "root.jobs" has reached the maximum limit of runnable applications.`, 2048, 1, true},
	} {
		f := newFakeYARN(t)
		f.faults["GET /ws/v1/cluster/nodes"] = newResponseHandler(http.StatusOK,
			fmt.Sprintf(`{"nodes":{"node":[{"usedMemoryMB":4096,"availMemoryMB":%d,"availableVirtualCores":%d}]}}`, testCase.freeMB, testCase.freeCores))
		f.faults["GET /ws/v1/cluster/scheduler"] = newResponseHandler(http.StatusOK, `{"scheduler":{"schedulerInfo":{"type":"fairScheduler"}}}`)
		if actual := f.newProvider().isQueueFull(t.Context(), application{Queue: "root.jobs", Diagnostics: testCase.diagnostics}); actual != testCase.expected {
			t.Errorf("%+v: isQueueFull returned %t", testCase, actual)
		}
	}
}

func TestTaskManagerIsBlockedOnlyIfTheFiguresShowIt(t *testing.T) {
	const user = `"absoluteMaxCapacity":100,"users":{"user":{"username":"owner","userResourceLimit":{"memory":2048},"resourcesUsed":{"memory":`
	for queueFields, expected := range map[string]bool{
		`"absoluteMaxCapacity":50,"absoluteUsedCapacity":20`: false,
		`"absoluteMaxCapacity":50,"absoluteUsedCapacity":40`: true,
		user + "2048}}}": false,
		user + "2176}}}": true,
	} {
		f := newFakeYARN(t)
		app := *f.apps[f.startApplication().ID]
		app.User, app.Queue, app.Usage.Partitions = "owner", "root.jobs", jsonList[struct{ Pending containerSize }]{{containerSize{MB: 8192}}}
		f.faults["GET /ws/v1/cluster/apps/"] = newResponseHandler(http.StatusOK, `{"app":{"resourceRequests":{"capability":{"memory":2048,"vCores":4},"numContainers":4}}}`)
		f.faults["GET /ws/v1/cluster/nodes"] = newResponseHandler(http.StatusOK, `{"nodes":{"node":[{"usedMemoryMB":4096,"availMemoryMB":6144}]}}`)
		f.faults["GET /ws/v1/cluster/scheduler"] = newResponseHandler(http.StatusOK, `{"scheduler":{"schedulerInfo":{"type":"capacityScheduler",
			"queueName":"root","queues":{"queue":[{"queueName":"jobs","state":"RUNNING",`+queueFields+`}]}}}}`)
		provider := f.newProvider()
		provider.pendingSince.Store(app.ID, time.Now().Add(-allocationTimeout))
		if actual := provider.isTaskManagerBlocked(t.Context(), app); actual != expected {
			t.Errorf("%s: isTaskManagerBlocked returned %t", queueFields, actual)
		}
	}
}
