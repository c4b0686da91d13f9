package harness

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"drey/internal/cluster"
	"drey/internal/cluster/local"
	"drey/internal/flink"
	"drey/internal/flink/rest"
)

// Session is a Flink session that drey did not start, for use as a remote cluster.
type Session struct {
	*rest.Client
	URL       string
	Terminate func() error
}

func startSession(version flink.Version) (Session, error) {
	ctx := context.Background()
	flinkDist, err := InstallFlink(ctx, version)
	if err != nil {
		return Session{}, err
	}
	provider := local.New("foreign-"+strings.ToLower(rand.Text()[:8]), func(string) {})
	instance, err := provider.Reserve(ctx, cluster.Request{
		Name: "foreign", Type: cluster.Local, Mode: cluster.Session,
		Runtime: flink.Runtime{Version: flinkDist.Version},
		// Flink's defaults, since an external cluster does not have drey's settings.
		Config: flink.Config{"state.checkpoints.num-retained": "1", "rest.cache.checkpoint-statistics.timeout": "3 s"},
	})
	terminate := sync.OnceValue(func() error {
		// The logs are deleted with the tests' directory, so this is the only record of why a session failed.
		if status, err := provider.GetStatus(ctx, instance); err == nil && status.State != cluster.StateRunning {
			fmt.Fprintf(os.Stderr, "session %s was not running: %s\n", instance.URL, status.Detail)
		}
		return provider.Terminate(ctx, instance)
	})
	return Session{rest.New(instance.URL, http.DefaultTransport), instance.URL, terminate}, err
}

// NewSession starts a session that is terminated when the test ends.
func NewSession(t testing.TB, version flink.Version) Session {
	t.Helper()
	session := Must(startSession(version))(t)
	t.Cleanup(func() { Check(t, session.Terminate()) })
	return session
}

var getSharedSession = sync.OnceValues(func() (Session, error) {
	session, err := startSession(Version())
	if err == nil {
		RegisterExitHook(session.Terminate)
	}
	return session, err
})

// UseSharedSession returns the shared session, which tests must not terminate. The given jobs are cancelled when the test
// ends.
func (p *Project) UseSharedSession(jobs ...string) Session {
	p.T.Helper()
	session := Must(getSharedSession())(p.T)
	p.T.Cleanup(func() {
		for _, job := range jobs {
			for _, copied := range p.ListLiveRuns(session.Client, job) {
				Check(p.T, session.CancelJob(context.Background(), copied.ID))
			}
			p.WaitUntil("the termination of "+job, func() bool { return len(p.ListLiveRuns(session.Client, job)) == 0 })
		}
	})
	return session
}

// ListLiveRuns returns the runs of job in session that are not in a final state.
func (p *Project) ListLiveRuns(session *rest.Client, job string) []rest.Job {
	p.T.Helper()
	var liveRuns []rest.Job
	for _, listed := range Must(session.ListJobs(context.Background()))(p.T) {
		if flink.DeriveJobIDPrefix(p.Name, job).Matches(listed.ID) && !listed.State.IsTerminal() {
			liveRuns = append(liveRuns, listed)
		}
	}
	return liveRuns
}

// SubmitExternalJob starts a Counter in a session without drey, and cancels it when the test ends.
func (p *Project) SubmitExternalJob(session Session, config flink.Config, args ...string) flink.JobID {
	p.T.Helper()
	path := Must(buildCounterOnce())(p.T)
	jar := Must(session.EnsureJar(p.T.Context(), filepath.Base(path), Must(os.ReadFile(path))(p.T)))(p.T)
	id := flink.JobIDPrefix(strings.Repeat("0", 16)).NewID()
	p.PostJSON(session.URL+"/jars/"+jar+"/run", Map{"jobId": id, "flinkConfiguration": config, "programArgsList": args})
	p.T.Cleanup(func() { _ = session.CancelJob(context.Background(), id) }) // It may have ended.
	p.WaitUntil("the external job to run", func() bool { return p.GetFlinkJob(session, id).AreAllTasksRunning() })
	return id
}

// GetFlinkJob returns a session's entry for a job.
func (p *Project) GetFlinkJob(session Session, id flink.JobID) rest.Job {
	p.T.Helper()
	for _, job := range Must(session.ListJobs(context.Background()))(p.T) {
		if job.ID == id {
			return job
		}
	}
	return rest.Job{}
}

// Proxy is a reverse proxy with a changeable target and a hook for fault injection.
type Proxy struct {
	URL    string
	target atomic.Pointer[url.URL]
	hook   atomic.Pointer[Hook]
}

// Hook handles a request instead of the proxy. It may call forward to send the request to the target.
type Hook func(w http.ResponseWriter, r *http.Request, forward http.Handler)

// NewProxy starts a proxy that is closed when the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	proxy := &Proxy{}
	proxy.SetTarget(t, target)
	proxy.SetHook(nil)
	forward := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(proxy.target.Load()) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*proxy.hook.Load())(w, r, forward) }))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	proxy.URL = server.URL
	return proxy
}

// SetTarget changes the server behind the proxy.
func (p *Proxy) SetTarget(t testing.TB, target string) { p.target.Store(Must(url.Parse(target))(t)) }

// SetHook replaces the hook. With nil, every request is forwarded.
func (p *Proxy) SetHook(hook Hook) {
	if hook == nil {
		hook = func(w http.ResponseWriter, r *http.Request, forward http.Handler) { forward.ServeHTTP(w, r) }
	}
	p.hook.Store(&hook)
}

// DropConnection is a hook that drops every connection.
func DropConnection(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// PostJSON posts body, and fails the test unless the status is 2xx.
func (p *Project) PostJSON(address string, body Map) {
	p.T.Helper()
	response, err := http.Post(address, "application/json", bytes.NewReader(Must(json.Marshal(body))(p.T)))
	Check(p.T, err)
	defer response.Body.Close()
	if reply := Must(io.ReadAll(response.Body))(p.T); response.StatusCode >= http.StatusMultipleChoices {
		p.T.Fatalf("POST %s: %s\n%s", address, response.Status, reply)
	}
}
