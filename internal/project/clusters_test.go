package project_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"drey/internal/cluster"
	"drey/internal/cluster/remote"
	"drey/internal/project"
	"drey/internal/project/projecttest"
	"drey/internal/server/servetest"
)

// pendingYARN is a YARN whose one application waits for resources.
type pendingYARN struct {
	cluster.Provider
	listCount atomic.Int64
}

func (q *pendingYARN) ListInstances(_ context.Context, spec cluster.Spec) ([]cluster.DiscoveredInstance, error) {
	q.listCount.Add(1)
	return []cluster.DiscoveredInstance{{Cluster: spec.Name, Type: cluster.YARN, ID: "application_1_0001", Name: "waiting"}}, nil
}

// setClusters gives the project these clusters, and a remote one called last in which job a runs.
func setClusters(f *projecttest.Fixture, specs ...cluster.Spec) *pendingYARN {
	last, yarn := servetest.NewFlink(), &pendingYARN{}
	f.Cleanup(last.Close)
	f.StartRun("a", "v1", "")
	_, err := last.StartJob(f.Context(), f.JobDirectory("a"), *f.ReadHead("a").Current)
	f.RequireNoError(err)
	clear(f.File.Clusters)
	for _, spec := range append(specs, cluster.Spec{Name: "last", Type: cluster.Remote, URL: last.URL}) {
		f.File.Clusters[spec.Name] = spec
	}
	f.Provider = func(kind cluster.Type) (cluster.Provider, error) {
		return map[cluster.Type]cluster.Provider{cluster.YARN: yarn, cluster.Remote: remote.Provider{Connect: f.Connect}}[kind], nil
	}
	return yarn
}

func assertClusters(f *projecttest.Fixture, workloads []project.Workload, expected ...string) {
	f.Helper()
	if !slices.EqualFunc(workloads, expected, func(o project.Workload, name string) bool { return o.Cluster == name }) {
		f.Errorf("workloads are %+v, expected one on each of %v", workloads, expected)
	}
}

func TestListWorkloadsSkipsAnUnresponsiveCluster(t *testing.T) {
	f, unresponsive := projecttest.New(t, "1"), servetest.NewFlink()
	defer unresponsive.Close()
	unresponsive.Hangs.Store(true)
	setClusters(f, cluster.Spec{Name: "first", Type: cluster.Remote, URL: unresponsive.URL})
	assertClusters(f, f.ListWorkloadsCached(t.Context()), "last")
}

func TestListWorkloadsQueriesYARNOnceAndIncludesPendingApplications(t *testing.T) {
	f := projecttest.New(t, "1")
	var queues []cluster.Spec
	for i := range 100 {
		queues = append(queues, cluster.Spec{Name: fmt.Sprint("queue-", i), Type: cluster.YARN})
	}
	yarn := setClusters(f, queues...)
	workloads, err := f.ListWorkloads(t.Context())
	f.RequireNoError(err)
	assertClusters(f, workloads, "last", "queue-0")
	if listCount := yarn.listCount.Load(); listCount != 1 {
		t.Errorf("YARN was queried %d times, expected once", listCount)
	}
}
