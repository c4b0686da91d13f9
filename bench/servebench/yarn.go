package servebench

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// applicationTemplate has the fields of Hadoop 3.4, so that a listing costs as much to parse.
const applicationTemplate = `{"id":%[1]q,"user":"flink","name":%[2]q,"queue":"root.default","state":"RUNNING","finalStatus":"UNDEFINED",` +
	`"progress":100.0,"trackingUI":"ApplicationMaster","trackingUrl":"http://manager.example:8088/proxy/%[1]s/","diagnostics":"",` +
	`"clusterId":1700000000000,"applicationType":"Apache Flink","applicationTags":"drey-project:0123456789abcdef,` +
	`drey-job:0123456789abcdef0123456789abcdef,drey-cluster:yarn","priority":0,"startedTime":1700000000000,"launchTime":1700000000000,` +
	`"finishedTime":0,"elapsedTime":86400000,"amContainerLogs":"http://node.example:8042/node/containerlogs/` +
	`container_1700000000000_0001_01_000001/flink","amHostHttpAddress":"node.example:8042","amRPCAddress":%[3]q,` +
	`"masterNodeId":"node.example:45454","allocatedMB":4096,"allocatedVCores":2,"reservedMB":0,"reservedVCores":0,"runningContainers":2,` +
	`"memorySeconds":353894400,"vcoreSeconds":172800,"queueUsagePercentage":0.1,"clusterUsagePercentage":0.1,` +
	`"resourceSecondsMap":{"entry":{"key":"memory-mb","value":"353894400"},"entry":{"key":"vcores","value":"172800"}},` +
	`"preemptedResourceMB":0,"preemptedResourceVCores":0,"numNonAMContainerPreempted":0,"numAMContainerPreempted":0,` +
	`"preemptedMemorySeconds":0,"preemptedVcoreSeconds":0,"preemptedResourceSecondsMap":{},"logAggregationStatus":"NOT_START",` +
	`"unmanagedApplication":false,"amNodeLabelExpression":"","timeouts":{"timeout":[{"type":"LIFETIME","expiryTime":"UNLIMITED",` +
	`"remainingTimeInSeconds":-1}]}}`

// resourceManager simulates the endpoints that monitoring uses.
type resourceManager struct {
	server       *httptest.Server
	listingCount atomic.Int64

	mutex            sync.Mutex
	applicationCount int
	live             map[string]string
}

// startServer returns a yarn-site.xml.
func (m *resourceManager) startServer() []byte {
	m.live = map[string]string{}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ws/v1/cluster/apps", m.serveApplications)
	mux.HandleFunc("GET /ws/v1/cluster/apps/{id}", func(s http.ResponseWriter, r *http.Request) {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		app, live := m.live[r.PathValue("id")]
		if !live {
			app = fmt.Sprintf(`{"id":%q,"state":"FAILED","finalStatus":"FAILED","diagnostics":"its master exited"}`, r.PathValue("id"))
		}
		fmt.Fprintf(s, `{"app":%s}`, app)
	})
	mux.HandleFunc("GET /ws/v1/cluster/apps/{id}/appattempts", func(s http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(s, `{"appAttempts":{"appAttempt":[]}}`)
	})
	m.server = httptest.NewServer(http.HandlerFunc(func(s http.ResponseWriter, r *http.Request) {
		s.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(s, r)
	}))
	return fmt.Appendf(nil, "<configuration><property><name>yarn.resourcemanager.webapp.address</name><value>%s</value></property></configuration>",
		m.server.Listener.Addr())
}

func (m *resourceManager) serveApplications(s http.ResponseWriter, _ *http.Request) {
	m.listingCount.Add(1)
	m.mutex.Lock()
	apps := slices.Collect(maps.Values(m.live))
	m.mutex.Unlock()
	fmt.Fprintf(s, `{"apps":{"app":[%s]}}`, strings.Join(apps, ","))
}

func (m *resourceManager) addApplication(name, url string) (id string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.applicationCount++
	id = fmt.Sprintf("application_1700000000000_%04d", m.applicationCount)
	m.live[id] = fmt.Sprintf(applicationTemplate, id, name, strings.TrimPrefix(url, "http://"))
	return id
}

func (m *resourceManager) failApplication(id string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	delete(m.live, id)
}

func (m *resourceManager) stopServer() {
	if m.server != nil {
		m.server.Close()
	}
}
