package reconcile

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/project/projecttest"
	"drey/internal/storage"
)

// failoverProvider is a YARN that reserves slowly, loses the response to the first submission, and rejects the second.
type failoverProvider struct {
	cluster.Provider
	submitCount int
}

func (*failoverProvider) GetStatus(context.Context, cluster.Instance) (cluster.Status, error) {
	return cluster.Status{State: cluster.StateLost}, nil
}

func (*failoverProvider) ListInstances(context.Context, cluster.Spec) ([]cluster.DiscoveredInstance, error) {
	return nil, nil
}

func (*failoverProvider) Reserve(context.Context, cluster.Request) (cluster.Instance, error) {
	time.Sleep(2 * acceptedRetryTimeout)
	return cluster.Instance{Type: cluster.YARN, Mode: cluster.Application}, nil
}

func (f *failoverProvider) Start(context.Context, cluster.Instance, cluster.Request) error {
	if f.submitCount++; f.submitCount == 1 {
		return storage.ErrUnreachable
	}
	return errors.New("the queue is closed")
}

func TestSlowUploadDoesNotUseUpTheRetryTimeout(t *testing.T) {
	f, yarn := projecttest.New(t, "1"), &failoverProvider{}
	f.Provider = func(cluster.Type) (cluster.Provider, error) { return yarn, nil }
	f.Report = func(string, string, bool) {}
	localRelease := f.NewLocalRelease("v1")
	synctest.Test(t, func(t *testing.T) {
		_, err := Converge(t.Context(), f.Project, JobRequest{Job: "a", Verb: plan.VerbUp, LocalRelease: localRelease})
		if yarn.submitCount != 2 {
			t.Errorf("the command ended after %d submits with %v", yarn.submitCount, err)
		}
	})
}

func TestSatisfiedRequestCostsOneObservation(t *testing.T) {
	f := projecttest.New(t, "1")
	first := f.CreateRuns("a", "v1")[0]
	f.TerminateRun("a", false)
	f.UpdateState("a", func(state *journal.State) { state.Intent = journal.IntentStopped })
	ctx := context.Background()
	var outcome observe.Status
	statusCallCount, _ := f.CountCalls(func(p *project.Project) error { _, err := observe.GetStatus(ctx, p, "a"); return err })
	stopCallCount, _ := f.CountCalls(func(p *project.Project) error {
		_, err := Converge(ctx, p, JobRequest{Job: "a", Verb: plan.VerbStop, Outcome: &outcome})
		return err
	})
	// The additional call checks that the head is unchanged.
	if stopCallCount != statusCallCount+1 || outcome.State != plan.StateStopped || outcome.LatestSnapshot != first {
		t.Errorf("a status takes %d calls and the stop %d, with outcome %+v", statusCallCount, stopCallCount, outcome)
	}
}
