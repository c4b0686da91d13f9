package reconcile

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/project"
	"drey/internal/project/projecttest"
)

// otherStateProvider has one cluster, which was started for another state directory of the project.
type otherStateProvider struct {
	cluster.Provider
	instance     cluster.Instance
	isTerminated bool
}

func (p *otherStateProvider) ListInstances(context.Context, cluster.Spec) ([]cluster.DiscoveredInstance, error) {
	return []cluster.DiscoveredInstance{{Instance: p.instance, InSameNamedProject: true}}, nil
}

func (*otherStateProvider) GetStatus(context.Context, cluster.Instance) (cluster.Status, error) {
	return cluster.Status{}, nil
}

func (p *otherStateProvider) Terminate(context.Context, cluster.Instance) error {
	p.isTerminated = true
	return nil
}

func (*otherStateProvider) CleanUp(context.Context) error { return nil }

func TestDownAfterAPossibleCopyKeepsTheClusterOfALiveRun(t *testing.T) {
	for _, isLive := range []bool{true, false} {
		f := projecttest.New(t, "1")
		provider := &otherStateProvider{instance: cluster.Instance{Type: cluster.Local, Owned: true, ID: "session-1"}}
		f.Provider = func(cluster.Type) (cluster.Provider, error) { return provider, nil }
		f.Report = func(string, string, bool) {}
		f.CreateRuns("a", "v1")
		f.UpdateState("a", func(state *journal.State) { state.Current.Instance = provider.instance })
		if !isLive {
			f.TerminateRun("a", true)
		}
		f.RequireNoError(os.Rename(f.File.State, f.File.State+"-moved"))
		f.File.State += "-moved"
		_, err := TerminateClusters(t.Context(), f.Project, true)
		f.RequireNoError(err)
		if provider.isTerminated == isLive {
			t.Errorf("with isLive = %t, isTerminated = %t", isLive, provider.isTerminated)
		}
		if entries, err := f.ListRecordedChanges(t.Context(), func(string) bool { return true }, 10); err != nil || (len(entries) == 0) != isLive {
			t.Errorf("with isLive = %t, the audit log has %v (%v)", isLive, entries, err)
		}
	}
}

// runningProvider has one running cluster of the project.
type runningProvider struct{ otherStateProvider }

func (p *runningProvider) ListInstances(context.Context, cluster.Spec) ([]cluster.DiscoveredInstance, error) {
	return []cluster.DiscoveredInstance{{Instance: p.instance, InProject: true}}, nil
}

func (p *runningProvider) GetStatus(context.Context, cluster.Instance) (cluster.Status, error) {
	return cluster.Status{State: cluster.StateRunning, URL: p.instance.URL}, nil
}

func TestASessionIsKeptForAJobThatFlinkDoesNotList(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"jobs": []}`) }))
	defer server.Close()
	f := projecttest.New(t, "1")
	provider := &runningProvider{}
	provider.instance = cluster.Instance{Type: cluster.Local, Mode: cluster.Session, Owned: true, ID: "session-1", URL: server.URL}
	f.Provider = func(cluster.Type) (cluster.Provider, error) { return provider, nil }
	f.ClientPool = &cluster.ClientPool{Transport: func(string) http.RoundTripper { return http.DefaultTransport }}
	f.CreateRuns("a", "v1")
	f.UpdateState("a", func(state *journal.State) { state.Current.Instance = provider.instance })

	f.RequireNoError(terminateUnusedSession(t.Context(), f.Project, provider.instance))
	if _, err := TerminateClusters(t.Context(), f.Project, false, "a"); !errors.Is(err, project.ErrRejected) || provider.isTerminated {
		t.Errorf("with a live run, TerminateClusters returned %v, and isTerminated = %t", err, provider.isTerminated)
	}
	f.TerminateRun("a", true)
	if f.RequireNoError(terminateUnusedSession(t.Context(), f.Project, provider.instance)); !provider.isTerminated {
		t.Error("the session was kept after its last run had terminated")
	}
}
