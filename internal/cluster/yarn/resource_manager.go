package yarn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"drey/internal/concurrent"
	"drey/internal/hadoop"
	"drey/internal/lazyregexp"
	"drey/internal/storage"
)

const (
	applicationType = "Apache Flink"
	liveStates      = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING"
)

// resourceManager is the ResourceManager's REST API.
type resourceManager struct {
	getService func() (*hadoop.Service, error)
}

type application struct {
	ID             string  `json:"id"`
	User           string  `json:"user"`
	Name           string  `json:"name"`
	Queue          string  `json:"queue"`
	Type           string  `json:"applicationType"`
	State          string  `json:"state"`
	FinalStatus    string  `json:"finalStatus"`
	Diagnostics    string  `json:"diagnostics"`
	Tags           string  `json:"applicationTags"`
	StartedMillis  int64   `json:"startedTime"`
	ElapsedMillis  int64   `json:"elapsedTime"`
	FinishedMillis int64   `json:"finishedTime"`
	MasterLogs     string  `json:"amContainerLogs"`
	NodeLabel      string  `json:"amNodeLabelExpression"`
	AllocatedMB    int64   `json:"allocatedMB"`
	ClusterPercent float64 `json:"clusterUsagePercentage"`
	ContainerCount int     `json:"runningContainers"`
	// Flink registers its REST address as the master's RPC address.
	MasterAddress string `json:"amRPCAddress"`
	Usage         struct {
		Partitions jsonList[struct{ Pending containerSize }] `json:"resourceUsagesByPartition"`
	} `json:"resourceInfo"`

	// observedAt is the time of the response, by the ResourceManager's clock.
	observedAt time.Time
}

func (a application) isTerminated() bool {
	return a.State == "FINISHED" || a.State == "FAILED" || a.State == "KILLED"
}

func (a application) getRESTURL() string {
	if a.State != "RUNNING" || a.MasterAddress == "" {
		return ""
	}
	if parseTags(a.Tags).tls {
		return "https://" + a.MasterAddress
	}
	return "http://" + a.MasterAddress
}

// jsonList is a JSON array, which YARN writes without its brackets in some responses when it has one item.
type jsonList[T any] []T

func (l *jsonList[T]) UnmarshalJSON(text []byte) error {
	if text[0] == '{' {
		text = fmt.Appendf(nil, "[%s]", text)
	}
	return json.Unmarshal(text, (*[]T)(l))
}

type containerSize struct {
	MB    int64 `json:"memory"`
	Cores int   `json:"vCores"`
}

type newApplicationResponse struct {
	ID      string        `json:"application-id"`
	MaxSize containerSize `json:"maximum-resource-capability"`
}

// container is a running container, or the application master of an attempt.
type container struct {
	ID            string `json:"containerId"`
	Node          string `json:"nodeHttpAddress"`
	Attempt       string `json:"appAttemptId"`
	StartedMillis int64  `json:"startTime"`
}

func (c container) getNodeAddress() string { return c.Node[strings.LastIndex(c.Node, "/")+1:] }

type node struct {
	Host    string `json:"nodeHostName"`
	Address string `json:"nodeHTTPAddress"`
}

func (m resourceManager) sendRequest(ctx context.Context, request hadoop.Request, read func(*hadoop.Service, *http.Response) error) error {
	service, err := m.getService()
	if err != nil {
		return err
	}
	request.Path = "/ws/v1/cluster" + request.Path
	response, err := service.Do(ctx, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return read(service, response)
}

func (m resourceManager) callJSON(ctx context.Context, request hadoop.Request, field string, target any) error {
	return m.sendRequest(ctx, request, func(service *hadoop.Service, response *http.Response) error {
		return service.Decode(response, field, target)
	})
}

var applicationIDPattern = lazyregexp.New(`^application_(\d+)_(\d+)$`)

func (m resourceManager) fetchApplication(ctx context.Context, id string) (app application, err error) {
	if !applicationIDPattern().MatchString(id) {
		return app, fmt.Errorf("%q is not the id of a YARN application", id)
	}
	request := hadoop.Request{Path: "/apps/" + id, Query: url.Values{"deSelects": {"resourceRequests"}}}
	err = m.sendRequest(ctx, request, func(service *hadoop.Service, response *http.Response) error {
		app.observedAt, _ = http.ParseTime(response.Header.Get("Date")) // Without the header, no timeout counts as elapsed.
		return service.Decode(response, "app", &app)
	})
	if err == nil && app.ID != id {
		err = fmt.Errorf("requested the application %s, and the ResourceManager returned %q", id, app.ID)
	}
	return app, err
}

// listLiveApplications lists the applications of every type that have tag, or all if tag is empty.
func (m resourceManager) listLiveApplications(ctx context.Context, tag string) ([]application, error) {
	var apps struct{ App jsonList[application] }
	query := url.Values{"states": {liveStates}, "deSelects": {"resourceRequests"}}
	if tag != "" {
		query.Set("applicationTags", tag)
	}
	err := m.callJSON(ctx, hadoop.Request{Path: "/apps", Query: query}, "apps", &apps)
	return apps.App, err
}

func (m resourceManager) newApplication(ctx context.Context) (newApplicationResponse, error) {
	var reservation newApplicationResponse
	err := m.callJSON(ctx, hadoop.Request{Method: http.MethodPost, Path: "/apps/new-application"}, "", &reservation)
	if err == nil && !applicationIDPattern().MatchString(reservation.ID) {
		err = errors.New("the ResourceManager returned no application id: check yarn.resourcemanager.webapp.address")
	}
	return reservation, err
}

// submitApplication returns once YARN has stored the application. It accepts one before that, and a failover in between loses it.
func (m resourceManager) submitApplication(ctx context.Context, body submission) (application, error) {
	const maxAttempts = 3
	for range maxAttempts {
		if err := m.postSubmission(ctx, body); err != nil {
			return application{}, err
		}
		if app, err := m.waitUntilStored(ctx, body.ID); !hadoop.IsNotFound(err) {
			return app, err
		}
		if err := m.checkRetainsState(ctx, body.ID); err != nil {
			return application{}, err
		}
	}
	return application{}, fmt.Errorf("YARN has accepted %s %d times and lost it; see the ResourceManager's log", body.ID, maxAttempts)
}

func (m resourceManager) waitUntilStored(ctx context.Context, id string) (application, error) {
	for wait := time.Millisecond; ; wait = min(2*wait, pollInterval) {
		if app, err := m.getApplication(ctx, id); err != nil || !strings.HasPrefix(app.State, "NEW") {
			return app, err
		}
		_ = concurrent.Sleep(ctx, wait) // The next request reports the context's error.
	}
}

var errRejected = errors.New("YARN rejected")

func (m resourceManager) postSubmission(ctx context.Context, body submission) error {
	request := hadoop.Request{Method: http.MethodPost, Path: "/apps", JSON: body}
	err := m.sendRequest(ctx, request, func(_ *hadoop.Service, response *http.Response) error {
		if response.StatusCode != http.StatusAccepted {
			return fmt.Errorf("the response is %s, expected 202", response.Status)
		}
		return nil
	})
	if err != nil && !errors.Is(err, storage.ErrUnreachable) {
		return fmt.Errorf("%w %s: %w", errRejected, body.ID, err)
	}
	return err
}

func (m resourceManager) killApplication(ctx context.Context, id string) error {
	app, err := m.getApplication(ctx, id)
	if err != nil || app.isTerminated() {
		return err
	}
	var state string
	request := hadoop.Request{Method: http.MethodPut, Path: "/apps/" + id + "/state", JSON: map[string]string{"state": "KILLED"}}
	if err := m.callJSON(ctx, request, "state", &state); err != nil {
		return fmt.Errorf("kill %s, which belongs to %s: %w", id, app.User, err)
	}
	return nil
}

type clusterInfo struct {
	// ID is when this ResourceManager became active. Application ids begin with it.
	ID      int64  `json:"id"`
	Version string `json:"hadoopVersion"`
	Store   string `json:"rmStateStoreName"`
	State   string `json:"haState"`
}

func (m resourceManager) getClusterInfo(ctx context.Context) (clusterInfo, error) {
	var info clusterInfo
	err := m.callJSON(ctx, hadoop.Request{Path: "/info"}, "clusterInfo", &info)
	return info, err
}

// checkRetainsState fails if the ResourceManager has restarted without a state store since it issued id.
func (m resourceManager) checkRetainsState(ctx context.Context, id string) error {
	info, err := m.getClusterInfo(ctx)
	if err == nil && !strings.HasPrefix(id, fmt.Sprintf("application_%d_", info.ID)) && strings.HasSuffix(info.Store, "NullRMStateStore") {
		return fmt.Errorf("cannot start %s: %w", id, errStateLost)
	}
	return err
}

func (m resourceManager) listNodes(ctx context.Context) ([]node, error) {
	var nodes struct{ Node jsonList[node] }
	request := hadoop.Request{Path: "/nodes", Query: url.Values{"states": {"NEW,RUNNING,UNHEALTHY,DECOMMISSIONING"}}}
	err := m.callJSON(ctx, request, "nodes", &nodes)
	return nodes.Node, err
}

// listAttempts returns an application's attempts, the newest first. One without an ID has had no container.
func (m resourceManager) listAttempts(ctx context.Context, id string) ([]container, error) {
	var attempts struct{ AppAttempt jsonList[container] }
	err := m.callJSON(ctx, hadoop.Request{Path: "/apps/" + id + "/appattempts"}, "appAttempts", &attempts)
	slices.SortFunc(attempts.AppAttempt, func(a, b container) int { return strings.Compare(b.Attempt, a.Attempt) })
	return attempts.AppAttempt, err
}

// listMasterContainers returns the containers of an application's masters, the newest first.
func (m resourceManager) listMasterContainers(ctx context.Context, id string) ([]container, error) {
	attempts, err := m.listAttempts(ctx, id)
	return slices.DeleteFunc(attempts, func(c container) bool { return c.ID == "" }), err
}

func (m resourceManager) listContainers(ctx context.Context, id, attempt string) ([]container, error) {
	var running struct{ Container jsonList[container] }
	err := m.callJSON(ctx, hadoop.Request{Path: "/apps/" + id + "/appattempts/" + attempt + "/containers"}, "", &running)
	return running.Container, err
}
