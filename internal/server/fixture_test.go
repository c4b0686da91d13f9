package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/cluster/remote"
	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
	"drey/internal/redact"
	"drey/internal/server"
	"drey/internal/server/access"
	"drey/internal/server/servetest"
	"drey/internal/spec"
	"drey/internal/storage/file"
	"drey/internal/supervisor"
)

const (
	pollInterval = 20 * time.Millisecond
	secret       = "correct horse"
)

var tokens = access.Tokens{Full: "full", ReadOnly: "read"}

// fixture is a job file whose jobs run in simulated sessions, main and other, or in applications of own.
type fixture struct {
	*testing.T
	// loggedMessages holds the message of each log record as a key.
	loggedMessages sync.Map
	dir            string
	main, other    *servetest.Flink
	own            *applications
	hook           *servetest.Webhook
	env            map[string]string
}

func newFixture(t *testing.T, extraYAML string) *fixture {
	t.Parallel()
	f := &fixture{T: t, dir: t.TempDir(), main: servetest.NewFlink(), other: servetest.NewFlink(), hook: servetest.NewWebhook(t)}
	f.env = map[string]string{"HOOK": f.hook.URL, "PASSWORD": secret}
	f.own = &applications{byID: map[string]*application{}}
	t.Cleanup(func() {
		for _, id := range f.own.listLiveIDs() {
			f.requireNoError(f.own.Terminate(context.Background(), cluster.Instance{ID: id}))
		}
	})
	t.Cleanup(f.main.Close)
	t.Cleanup(f.other.Close)
	f.requireNoError(os.WriteFile(filepath.Join(f.dir, "job.jar"), runner.Jar, 0o600))
	f.writeJobFile(extraYAML)
	for _, job := range f.loadProject().File.Jobs() {
		f.runCommand(plan.VerbUp, job)
	}
	return f
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) writeJobFile(extraYAML string) {
	ownCluster := ""
	if strings.Contains(extraYAML, "cluster: own") {
		ownCluster = ", own: {type: local, mode: application}"
	}
	f.requireNoError(os.WriteFile(filepath.Join(f.dir, "drey.yaml.tmp"), fmt.Appendf(nil, `
project: shop
state: state
alerts: ["${HOOK}"]
clusters: {main: {type: remote, url: %q}, other: {type: remote, url: %q}%s}
defaults: {jar: job.jar, cluster: main, checkpoint-interval: 1h, recovery: {attempts: 3, backoff: 50ms}}
%s`, f.main.URL, f.other.URL, ownCluster, extraYAML), 0o600))
	f.requireNoError(os.Rename(filepath.Join(f.dir, "drey.yaml.tmp"), filepath.Join(f.dir, "drey.yaml")))
}

func (f *fixture) openProject(variables map[string]string, secrets *redact.Set) (*project.Project, error) {
	env := func(name string) (string, bool) {
		value, set := variables[name]
		return value, set
	}
	jobFile, err := spec.Load(filepath.Join(f.dir, "drey.yaml"), env)
	p := &project.Project{
		File: jobFile, Store: file.New(f.dir), Secrets: secrets, Env: env, Actor: "someone", Report: func(string, string, bool) {},
		ClientPool: &cluster.ClientPool{Transport: func(string) http.RoundTripper { return http.DefaultTransport }},
	}
	p.Provider = func(clusterType cluster.Type) (cluster.Provider, error) {
		if clusterType == cluster.Local {
			return f.own, nil
		}
		return remote.Provider{Connect: p.Connect}, nil
	}
	return p, err
}

func (f *fixture) loadProject() *project.Project {
	f.Helper()
	p, err := f.openProject(f.env, &redact.Set{})
	f.requireNoError(err)
	f.requireNoError(p.LoadNames(f.Context()))
	return p
}

func (f *fixture) newRequest(verb plan.Verb, job string) reconcile.JobRequest {
	f.Helper()
	request := reconcile.JobRequest{Job: job, Verb: verb, IsNamed: true}
	if p := f.loadProject(); verb == plan.VerbUp {
		localRelease, err := p.File.Resolve(f.Context(), job, p.Env)
		f.requireNoError(err)
		request.LocalRelease = &localRelease
	}
	return request
}

// runCommand simulates a user's command.
func (f *fixture) runCommand(verb plan.Verb, job string) {
	f.Helper()
	_, err := reconcile.Converge(f.Context(), f.loadProject(), f.newRequest(verb, job))
	f.requireNoError(err)
}

func (f *fixture) getStatus(job string) observe.Status {
	f.Helper()
	status, err := observe.GetStatus(f.Context(), f.loadProject(), job)
	f.requireNoError(err)
	return status
}

func (f *fixture) failJob(job, trace string) {
	id := f.getStatus(job).FlinkJobID
	f.main.ThrowException(id, trace)
	f.main.TerminateJob(id, flink.Failed)
}

func (f *fixture) waitUntil(description string, isDone func() bool) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	if concurrent.WaitUntil(ctx, pollInterval/2, func() (bool, error) { return isDone(), nil }) != nil {
		f.Fatalf("timed out waiting for %s; the alerts are %v", description, f.hook.Alerts(""))
	}
}

// waitForEvents waits for exactly these alerts of a job. Two processes may send theirs in either order.
func (f *fixture) waitForEvents(job string, expected ...string) {
	f.Helper()
	f.waitUntil(fmt.Sprint(expected), func() bool { return len(f.hook.Events(job)) >= len(expected) })
	if actual := f.hook.Events(job); !slices.Equal(slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(expected))) {
		f.Fatalf("the alerts of %s are %q, expected %q", job, actual, expected)
	}
}

func (f *fixture) expectContains(text string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			f.Errorf("%q is not in %s", part, text)
		}
	}
}

// testServer is one drey serve.
type testServer struct {
	*fixture
	*supervisor.Supervisor
	url  string
	stop func()
}

func (f *fixture) newSupervisor(env map[string]string) (*supervisor.Supervisor, error) {
	secrets := &redact.Set{}
	logger, err := server.NewLogger(logWriter{f}, "json", secrets)
	f.requireNoError(err)
	return supervisor.New(f.Context(), supervisor.Options{
		Open: func() (*project.Project, error) { return f.openProject(env, secrets) }, Logger: logger, OperationTimeout: time.Minute, PollInterval: pollInterval,
	})
}

// logWriter checks each JSON log record, and stores its message.
type logWriter struct{ *fixture }

func (w logWriter) Write(line []byte) (int, error) {
	var record struct{ Msg string }
	if err := json.Unmarshal(line, &record); err != nil || strings.Contains(string(line), secret) {
		w.Errorf("the log record %s is invalid or contains the secret: %v", line, err)
	}
	w.loggedMessages.Store(record.Msg, true)
	return w.Output().Write(line)
}

func (f *fixture) startServer() testServer { return f.startServerWithEnv(f.env) }

func (f *fixture) startServerWithEnv(env map[string]string) testServer {
	f.Helper()
	return f.runServer(&server.Server{Projects: []server.Project{f.newServedProject(env, tokens)}})
}

func (f *fixture) newServedProject(env map[string]string, tokens access.Tokens) server.Project {
	jobSupervisor, err := f.newSupervisor(env)
	f.requireNoError(err)
	return server.Project{Supervisor: jobSupervisor, Authenticator: &access.Authenticator{Tokens: tokens}}
}

func (f *fixture) runServer(httpServer *server.Server) testServer {
	f.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.requireNoError(err)
	ctx, cancel := context.WithCancel(context.Background())
	serveErr := make(chan error)
	go func() { serveErr <- httpServer.Run(ctx, listener) }()
	s := testServer{fixture: f, Supervisor: httpServer.Projects[0].Supervisor, url: "http://" + listener.Addr().String()}
	s.stop = sync.OnceFunc(func() {
		cancel()
		f.requireNoError(<-serveErr)
	})
	f.Cleanup(s.stop)
	return s
}

func (s testServer) getJob(name string) supervisor.Job {
	job, _, _ := s.GetJob(name)
	return job
}

// waitForObservations waits long enough for the supervisor to start any action on a job.
func (s testServer) waitForObservations(name string) {
	s.Helper()
	for range 8 {
		since := time.Now()
		s.waitUntil("another observation", func() bool {
			observedAt := s.getJob(name).Monitoring.LastObservedAt
			return observedAt != nil && observedAt.After(since)
		})
	}
}

func (s testServer) sendRequest(token, method, path string) (int, string) {
	s.Helper()
	request, err := http.NewRequest(method, s.url+path, nil)
	s.requireNoError(err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	s.requireNoError(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.requireNoError(err)
	return response.StatusCode, string(body)
}

func (s testServer) expectResponse(status int, method, path string, parts ...string) string {
	s.Helper()
	actual, body := s.sendRequest(tokens.Full, method, path)
	if actual != status || strings.Contains(body, secret) {
		s.Errorf("%s %s: the status is %d, expected %d and no secret: %s", method, path, actual, status, body)
	}
	s.expectContains(body, parts...)
	return body
}

func (s testServer) getJSON(path string, target any) {
	s.Helper()
	s.requireNoError(json.Unmarshal([]byte(s.expectResponse(http.StatusOK, http.MethodGet, path)), target))
}
