package observe

import (
	"context"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project/projecttest"
	"drey/internal/server/servetest"
)

type lostClusterProvider struct{ cluster.Provider }

func (lostClusterProvider) GetStatus(context.Context, cluster.Instance) (cluster.Status, error) {
	return cluster.Status{State: cluster.StateLost}, nil
}

// startJobInLostCluster starts the job "a", and returns the URL of its JobManager.
func startJobInLostCluster(t *testing.T) (*projecttest.Fixture, string) {
	t.Helper()
	f, jobManager := projecttest.New(t, "1"), servetest.NewFlink()
	t.Cleanup(jobManager.Close)
	f.StartRun("a", "v1", "")
	first, err := jobManager.StartJob(t.Context(), f.JobDirectory("a"), *f.ReadHead("a").Current)
	f.RequireNoError(err)
	f.UpdateState("a", func(state *journal.State) {
		run := state.Current
		run.Phase, run.StartVerified, run.LastKnownSnapshot, run.Instance.URL = journal.PhaseRunning, true, first, jobManager.URL
	})
	f.Provider = func(cluster.Type) (cluster.Provider, error) { return lostClusterProvider{}, nil }
	return f, jobManager.URL
}

func TestHealthIsMeasuredByTheJobManagersClock(t *testing.T) {
	f, _ := startJobInLostCluster(t)
	job := NewJob(f.Project, "a")
	job.Head = f.ReadHead("a")
	observed, err := job.Observe(t.Context(), false)
	f.RequireNoError(err)
	clusterTime := time.Now().Add(-time.Hour)
	run := job.Head.Current
	run.CheckpointInterval, run.StartedAt, run.LastKnownSnapshot.Time, observed.Checkpoints[0].Time = time.Second, clusterTime, clusterTime, clusterTime
	for checkpointAge, expected := range map[time.Duration]plan.Health{time.Second: plan.Healthy, time.Minute: plan.Unhealthy} {
		observed.Current.Job.StartedAt, observed.Current.Job.DurationMillis = rest.Millis(clusterTime.UnixMilli()), checkpointAge.Milliseconds()
		observed.Current.ClockOffset = measureClockOffset(*observed.Current.Job)
		if report := job.BuildReport(t.Context(), observed, false); report.Health != expected {
			t.Errorf("health with a checkpoint of age %s: actual %s (%s), expected %s", checkpointAge, report.Health, report.HealthDetail, expected)
		}
	}
}

func TestStatusUsesTheRecordedURLOfALostApplication(t *testing.T) {
	f, url := startJobInLostCluster(t)
	status, err := GetStatus(t.Context(), f.Project, "a")
	f.RequireNoError(err)
	if status.State != plan.StateRunning || status.URL != url {
		t.Errorf("the job is %s at %q: %s%s", status.State, status.URL, status.Detail, status.HealthDetail)
	}
}
