package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/project/projecttest"
)

// exitingProvider has one cluster, whose exit only WaitForExit discovers.
type exitingProvider struct {
	cluster.Provider
	url       string
	hasExited atomic.Bool
}

func (p *exitingProvider) GetStatus(context.Context, cluster.Instance) (cluster.Status, error) {
	if p.hasExited.Load() {
		return cluster.Status{State: cluster.StateTerminated}, nil
	}
	return cluster.Status{State: cluster.StateRunning, URL: p.url}, nil
}

func (p *exitingProvider) WaitForExit(ctx context.Context, instance cluster.Instance) (cluster.Status, error) {
	p.hasExited.Store(true)
	return p.GetStatus(ctx, instance)
}

// startPoll polls once for job a, whose JobManager is at url. No other poll or observation is scheduled.
func startPoll(t *testing.T, url string, pollInterval time.Duration, standby *journal.Standby) *monitor {
	f := projecttest.New(t, "{}")
	f.CreateRuns("a", "1")
	provider := &exitingProvider{url: url}
	f.Provider = func(cluster.Type) (cluster.Provider, error) { return provider, nil }
	f.UpdateState("a", func(state *journal.State) {
		state.Intent = journal.IntentRun
		state.Current.Instance = cluster.Instance{Type: cluster.YARN, Mode: cluster.Application, Owned: true, ID: "application_1_0001"}
	})
	s, err := New(t.Context(), Options{
		Open: func() (*project.Project, error) { return f.Project, nil }, Logger: slog.New(slog.DiscardHandler), PollInterval: pollInterval,
	})
	f.RequireNoError(err)
	t.Cleanup(s.alerts.Close)
	t.Cleanup(s.tasks.stopTasks)
	m := s.jobs.getMonitor("a")
	m.status.Head.Standby = standby
	m.controller.operationCount++ // No recovery starts, so a failure stays visible.
	poller := clusterPoller{services: &s.services, clusters: map[clusterKey]*polledCluster{}}
	poller.pollClusters([]*monitor{m})
	return m
}

func waitForState(t *testing.T, m *monitor, expected plan.JobState) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if concurrent.WaitUntil(ctx, 5*time.Millisecond, func() (bool, error) { return m.getStatus().State == expected, nil }) != nil {
		t.Errorf("the status is %+v, expected %s", m.getStatus(), expected)
	}
}

func TestAJobManagersExitIsObservedWithoutAnotherPoll(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	m := startPoll(t, "http://"+listener.Addr().String(), time.Hour, nil)
	connection, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
	connection.Close()
	waitForState(t, m, plan.StateFailed)
}

func TestTheLossOfSlotsStartsAnObservationOfAJobWithAFullStandby(t *testing.T) {
	const pollsBeforeLoss = 3
	var pollCount atomic.Int32
	pollCountsAtObservation := make(chan int32, 1)
	jobManager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/jobs/overview":
			pollCountsAtObservation <- pollCount.Load()
		case pollCount.Add(1) <= pollsBeforeLoss:
			fmt.Fprint(w, `{"slots-total": 2}`)
		default:
			fmt.Fprint(w, `{"slots-total": 1}`)
		}
	}))
	t.Cleanup(jobManager.Close)
	startPoll(t, jobManager.URL, 20*time.Millisecond, &journal.Standby{Mode: cluster.StandbyFull})
	select {
	case count := <-pollCountsAtObservation:
		if count <= pollsBeforeLoss {
			t.Errorf("the job was observed after %d polls, before the loss", count)
		}
	case <-time.After(time.Minute):
		t.Error("the job was not observed")
	}
}
