package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/reconcile"
	"drey/internal/release"
	"drey/internal/server/servetest"
	"drey/internal/supervisor"
)

const autoscaledJob = "jobs: {orders: {autoscale: {min: 1, max: 5}}}"

// newOverloadedFixture has a job with one subtask, whose input needs 5 at the target utilization.
func newOverloadedFixture(t *testing.T, jobsYAML string, externalLimit float64) *fixture {
	f := newFixture(t, jobsYAML)
	f.main.FreeSlotCount.Store(100)
	f.main.Workload.Store(&servetest.Workload{InputRate: 3.25 * servetest.SubtaskCapacity, ExternalLimit: externalLimit})
	return f
}

// waitForDecision waits until the autoscaler's explanation of the given run contains text.
func (s testServer) waitForDecision(run int, text string) supervisor.Job {
	s.Helper()
	var job supervisor.Job
	s.waitUntil(fmt.Sprintf("the decision %q in run %d", text, run), func() bool {
		job = s.getJob("orders")
		isCurrent := job.Run >= run && job.Monitoring.Activity == "" && job.Monitoring.Autoscaler != nil
		return isCurrent && strings.Contains(job.Monitoring.Autoscaler.Detail, text)
	})
	return job
}

func (s testServer) expectRuns(runCount, parallelism int) journal.Record {
	s.Helper()
	s.waitForObservations("orders")
	head := s.getStatus("orders").Head
	if actual := head.Current.Release.CountSlots(); head.RunCount != runCount || actual != parallelism {
		s.Errorf("the job has had %d runs and has %d slots, expected %d runs and %d slots", head.RunCount, actual, runCount, parallelism)
	}
	return head
}

func TestTwoServersScaleAnOverloadedJobUpOnce(t *testing.T) {
	f := newOverloadedFixture(t, autoscaledJob, 0)
	s, _ := f.startServer(), f.startServer()
	s.waitForDecision(2, `of the capacity of "count", the busiest vertex`)
	rescale := s.expectRuns(2, 5).LastRescale
	if _, exists := f.loggedMessages.Load("the autoscaler rescales the job"); !exists {
		t.Error("the log has no record of the decision")
	}
	figures := rescale.Autoscaling
	if figures.Action != journal.ScaleUp || figures.SlotsBefore != 1 || figures.SlotsAfter != 5 || rescale.Time.IsZero() {
		t.Errorf("the rescale is %+v with %+v, expected one from 1 to 5 slots", rescale, figures)
	}
	s.expectResponse(http.StatusOK, http.MethodGet, "/api/jobs/orders/history", `scale \"count\" from 1 to 5, because`, "inputRate")
	s.expectResponse(http.StatusOK, http.MethodGet, "/metrics", `drey_job_autoscaler_slots{project="shop",name="orders",cluster="main"} 5`)
}

func TestARevertOutlastsARestartOfServe(t *testing.T) {
	f := newOverloadedFixture(t, autoscaledJob, servetest.SubtaskCapacity)
	s := f.startServer()
	s.waitForDecision(3, "more subtasks did not raise its throughput")
	s.stop()

	s = f.startServer()
	s.waitForDecision(3, "more subtasks did not raise its throughput")
	f.expectContains(s.expectRuns(3, 1).LastRescale.Reason, `scale "count" from 5 to 1`, "an external system")
	s.expectResponse(http.StatusOK, http.MethodGet, "/metrics", `drey_job_autoscaler_limited{project="shop",name="orders",cluster="main"} 1`)
}

func TestRecommendOnlyReportsUntilTheJobFileChanges(t *testing.T) {
	f := newOverloadedFixture(t, "jobs: {orders: {autoscale: {mode: recommend, max: 5}}}", 0)
	s := f.startServer()
	if state := s.waitForDecision(1, `scale "count" from 1 to 5`).Monitoring.Autoscaler; state.Slots != 1 || state.RecommendedSlots != 5 {
		t.Errorf("the autoscaler's state is %+v, expected 1 slot and 5 recommended", state)
	}
	f.waitUntil("the log record", func() bool { _, exists := f.loggedMessages.Load("the autoscaler recommends a rescale"); return exists })
	s.expectRuns(1, 1)

	f.writeJobFile(autoscaledJob)
	s.waitForDecision(2, "the busiest vertex")
	f.writeJobFile("jobs: {orders:}")
	f.waitUntil("the autoscaler's end", func() bool { return s.getJob("orders").Monitoring.Autoscaler == nil })
	f.runCommand(plan.VerbUp, "orders")
	s.expectRuns(2, 5)
}

func TestAManualRescaleSuspendsTheAutoscaler(t *testing.T) {
	f := newOverloadedFixture(t, autoscaledJob, 0)
	_, err := reconcile.Converge(f.Context(), f.loadProject(), reconcile.JobRequest{Job: "orders", Verb: plan.VerbScale, IsNamed: true, Scale: release.Scale{Parallelism: 2}})
	f.requireNoError(err)
	s := f.startServer()
	s.waitForDecision(2, "because the job was scaled manually")
	s.expectRuns(2, 2)
}

func TestAFailedRescaleIsNotRepeatedAtOnce(t *testing.T) {
	f := newOverloadedFixture(t, autoscaledJob, 0)
	f.main.MainException.Store(new("java.io.IOException: no schema registry"))
	s := f.startServer()
	s.waitForDecision(1, "because the last rescale failed")
	s.stop()

	s = f.startServer()
	s.waitForDecision(1, "because the last rescale failed")
	if head := s.expectRuns(2, 1); head.Current.Number != 1 {
		t.Errorf("the current run is %d, expected 1", head.Current.Number)
	}
}

func TestTheAutoscalerStaysWithinASessionsFreeSlots(t *testing.T) {
	f := newOverloadedFixture(t, autoscaledJob, 0)
	f.main.FreeSlotCount.Store(0)
	s := f.startServer()
	s.waitForDecision(1, "the cluster has no free slots")
	s.expectRuns(1, 1)

	f.main.FreeSlotCount.Store(3)
	s.waitForDecision(2, "the busiest vertex")
	s.expectRuns(2, 4)
}

func TestAStoppedJobIsNotRescaled(t *testing.T) {
	f := newOverloadedFixture(t, "jobs: {orders: {autoscale: {min: 2, max: 5}}}", 0)
	f.runCommand(plan.VerbStop, "orders")
	s := f.startServer()
	s.waitForDecision(1, "waiting until the job runs")
	if head := s.expectRuns(1, 1); !head.PendingScale.IsZero() {
		t.Errorf("the job has the pending scale %v", head.PendingScale)
	}
}
