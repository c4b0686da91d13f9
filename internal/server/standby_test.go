package server_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/query"
)

const (
	standbyJob    = "jobs: {orders: {cluster: own, standby: full, recovery: {backoff: 1h}}}"
	standbyMetric = `drey_job_standby_ready{project="shop",name="orders",cluster="own"} `
)

func (s testServer) waitForStandby(run int) journal.Record {
	s.Helper()
	var head journal.Record
	s.waitUntil("a standby", func() bool {
		job := s.getJob("orders")
		head = job.Head
		return job.Standby == plan.StandbyReady && job.State == plan.StateRunning && job.Run >= run
	})
	if head.RunCount != run {
		s.Fatalf("the job has had %d runs, expected %d", head.RunCount, run)
	}
	return head
}

func TestTwoServersKeepOneStandbyAndPromoteItWithoutBackoff(t *testing.T) {
	f := newFixture(t, standbyJob)
	s, _ := f.startServer(), f.startServer()
	before := s.waitForStandby(1)
	s.expectResponse(http.StatusOK, http.MethodGet, "/metrics", standbyMetric+"1")
	for _, breakCluster := range []func(*journal.Run){
		func(run *journal.Run) { f.requireNoError(f.own.Terminate(f.Context(), run.Instance)) },
		func(run *journal.Run) {
			f.own.update(func() { f.own.byID[run.Instance.ID].isTaskManagerMissing = true })
		},
	} {
		breakCluster(before.Current)
		after := s.waitForStandby(before.RunCount + 1)
		if run := after.Current; run.FlinkJobID != before.Standby.FlinkJobID || run.Restored.Run != before.Current.Number {
			t.Fatalf("run %d is %s from %v, expected %s from run %d", run.Number, run.FlinkJobID, run.Restored, before.Standby.FlinkJobID, before.Current.Number)
		}
		if ids := f.own.listLiveIDs(); len(ids) != 2 {
			t.Fatalf("the live clusters are %q, expected the run's and one standby", ids)
		}
		before = after
	}
	f.waitUntil("the alert of the second recovery", func() bool { return slices.Contains(f.hook.Events("orders"), "recovered 3") })

	f.runCommand(plan.VerbStop, "orders")
	s.waitForObservations("orders")
	if ids := f.own.listLiveIDs(); len(ids) != 0 {
		t.Errorf("the clusters %q are live after a stop", ids)
	}
}

func TestAFailingStandbyBacksOffAndTheJobStillRecovers(t *testing.T) {
	f := newFixture(t, standbyJob)
	f.own.update(func() { f.own.mainException = new("java.io.IOException: no schema registry") })
	s := f.startServer()
	s.waitUntil("two lost standbys", func() bool { loss := s.getJob("orders").Head.StandbyLoss; return loss != nil && loss.Count >= 2 })
	job := s.getJob("orders")
	if job.Run != 1 || job.Head.StandbyLoss.RetryAt.IsZero() || !strings.Contains(job.Head.StandbyLoss.Cause, "no schema registry") {
		t.Errorf("run %d has the loss %v, expected run 1 and the exception", job.Run, job.Head.StandbyLoss)
	}
	s.expectResponse(http.StatusOK, http.MethodGet, "/metrics", standbyMetric+"0")

	f.own.update(func() { f.own.mainException = nil })
	f.requireNoError(f.own.Terminate(f.Context(), job.Head.Current.Instance))
	s.waitForStandby(2)
}

func TestUpWithoutServeUsesAndDisablesAStandby(t *testing.T) {
	f := newFixture(t, standbyJob)
	s := f.startServer()
	before := s.waitForStandby(1)
	s.stop()
	f.requireNoError(f.own.Terminate(f.Context(), before.Current.Instance))
	f.runCommand(plan.VerbUp, "orders")
	if status := f.getStatus("orders"); status.FlinkJobID != before.Standby.FlinkJobID || status.Standby != plan.StandbyMissing {
		t.Fatalf("the run is %s with a standby that is %q, expected %s and none", status.FlinkJobID, status.Standby, before.Standby.FlinkJobID)
	}

	s = f.startServer()
	s.waitForStandby(2)
	s.stop()
	f.writeJobFile("jobs: {orders: {cluster: own}}")
	f.runCommand(plan.VerbUp, "orders")
	if status, ids := f.getStatus("orders"), f.own.listLiveIDs(); status.Run != 2 || status.Standby != "" || len(ids) != 1 {
		t.Errorf("run %d has a standby that is %q and the clusters %q, expected only run 2", status.Run, status.Standby, ids)
	}
}

func TestCancelAndDoctorFindAStandbyWhosePromotionRecordIsDamaged(t *testing.T) {
	f := newFixture(t, standbyJob)
	s := f.startServer()
	before := s.waitForStandby(1)
	s.stop()
	f.requireNoError(f.own.Terminate(f.Context(), before.Current.Instance))
	f.runCommand(plan.VerbUp, "orders")

	p, promoted := f.loadProject(), f.getStatus("orders").Head
	getRecordPath := func(number int64) string { return fmt.Sprintf("%s/000000/%08d.json", p.Journal("orders").Dir, number) }
	promotionNumber := before.Number + 2 // It follows the record of the termination.
	for number := promoted.Number; number > promotionNumber; number-- {
		f.requireNoError(os.Remove(getRecordPath(number)))
	}
	f.requireNoError(os.Truncate(getRecordPath(promotionNumber), 0))

	f.expectContains(fmt.Sprint(query.CheckJournal(f.Context(), p, "orders")), "--from the newest checkpoint in", string(before.Standby.FlinkJobID))
	f.runCommand(plan.VerbCancel, "orders")
	jobs, err := p.Connect(promoted.Current.Instance).ListJobs(f.Context())
	if err != nil || len(jobs) != 1 || jobs[0].State != flink.Canceled {
		t.Errorf("the standby's cluster has the jobs %v (error: %v), expected one that is cancelled", jobs, err)
	}
}
