package server_test

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync"

	"drey/internal/cluster"
	"drey/internal/cluster/remote"
	"drey/internal/flink/rest"
	"drey/internal/server/servetest"
)

// applications is a provider of simulated application clusters.
type applications struct {
	remote.Provider
	mutex sync.Mutex
	// byID holds nil for a terminated cluster.
	byID map[string]*application
	// mainException is the MainException of the clusters that start from now on.
	mainException *string
}

type application struct {
	*servetest.Flink
	isTaskManagerMissing bool
}

func (a *applications) Reserve(_ context.Context, request cluster.Request) (cluster.Instance, error) {
	return cluster.Instance{Cluster: request.Name, Type: cluster.Local, Mode: cluster.Application, Owned: true, ID: rand.Text()}, nil
}

func (a *applications) Start(_ context.Context, instance cluster.Instance, request cluster.Request) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if _, isUsed := a.byID[instance.ID]; !isUsed {
		started := &application{Flink: servetest.NewFlink()}
		a.byID[instance.ID] = started
		started.MainException.Store(a.mainException)
		// The runner's reports have the result.
		go func() {
			_ = rest.New(started.URL, http.DefaultTransport).RunJar(context.Background(), "runner", request.JobID, request.Config)
		}()
	}
	return nil
}

func (a *applications) GetStatus(_ context.Context, instance cluster.Instance) (cluster.Status, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if found := a.byID[instance.ID]; found != nil {
		return cluster.Status{State: cluster.StateRunning, URL: found.URL, TaskManagerMissing: found.isTaskManagerMissing}, nil
	}
	return cluster.Status{State: cluster.StateTerminated}, nil
}

func (a *applications) Terminate(_ context.Context, instance cluster.Instance) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if found := a.byID[instance.ID]; found != nil {
		found.Close()
	}
	a.byID[instance.ID] = nil
	return nil
}

func (a *applications) ListInstances(context.Context, cluster.Spec) ([]cluster.DiscoveredInstance, error) {
	return nil, nil
}

func (a *applications) listLiveIDs() (ids []string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for id, found := range a.byID {
		if found != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func (a *applications) update(edit func()) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	edit()
}
