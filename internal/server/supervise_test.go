package server_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/query"
	"drey/internal/reconcile"
)

func TestTwoSupervisorsRecoverOnceFromTheRecordedReleaseBesideAHungSession(t *testing.T) {
	f := newFixture(t, "jobs: {orders: {args: [old]}, stuck: {cluster: other}}")
	newest, err := f.main.TakeCheckpoint(t.Context(), f.getStatus("orders").FlinkJobID)
	f.requireNoError(err)
	f.writeJobFile("jobs: {orders: {args: [edited]}, stuck: {cluster: other}}")
	a, b := f.startServer(), f.startServer()
	f.other.Hangs.Store(true)
	defer f.other.Close()
	f.failJob("orders", "java.io.IOException: disk full")

	f.waitForEvents("orders", "failed 1", "recovered 2")
	a.waitForObservations("orders")
	b.waitForObservations("orders")
	f.waitForEvents("orders", "failed 1", "recovered 2")
	status := f.getStatus("orders")
	run := status.Subject
	isRecoveryOfOldRelease := run.Purpose == journal.PurposeRecovery && run.Release.Args[0].Text == "old"
	if !isRecoveryOfOldRelease || status.RestoredFrom != newest || len(f.main.ListLiveJobs()) != 1 {
		t.Errorf("the run is %+v, with %d live jobs; expected one recovery of the recorded release", run, len(f.main.ListLiveJobs()))
	}
	if status.Head.Source != journal.SourceServe {
		t.Errorf("the source of the recovery's record is %q, expected serve", status.Head.Source)
	}
	for _, alert := range f.hook.Alerts("") {
		f.expectContains(alert["message"], "shop/orders", "disk full", newest)
	}
	if a.getJob("orders").Monitoring.RecoverySeconds == nil {
		t.Error("the recovery was not timed")
	}
}

func TestTheAttemptCountAndTheBackoffSurviveARestart(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	f.main.MainException.Store(new("java.net.ConnectException: no database"))
	f.failJob("orders", "Boom")
	first := f.startServer()
	f.waitUntil("an attempt", func() bool { return first.getJob("orders").Monitoring.Recovery.Attempts > 0 })
	first.stop()

	second := f.startServer()
	f.waitForEvents("orders", "failed 1", "gave-up 4")
	f.expectContains(f.hook.Alerts("gave-up")[0]["cause"], "after 3 recoveries", "no database")
	second.stop()
	f.main.MainException.Store(nil)
	third := f.startServer()
	third.waitForObservations("orders")
	runs, _, err := query.ListRuns(t.Context(), f.loadProject(), "orders", 10)
	f.requireNoError(err)
	if len(runs) != 4 || runs[0].StagedAt.Sub(runs[1].Termination.Time) < 100*time.Millisecond || runs[1].StagedAt.Sub(runs[2].Termination.Time) < 50*time.Millisecond {
		t.Fatalf("the runs are %+v, expected three attempts with a doubling delay", runs)
	}

	// A manual start resets the attempt count.
	f.runCommand(plan.VerbRestart, "orders")
	f.failJob("orders", "Boom")
	f.waitForEvents("orders", "failed 1", "gave-up 4", "failed 5", "recovered 6")
}

func TestALaterRecoveryRepeatsNoEarlierAlert(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	s := f.startServer()
	f.failJob("orders", "Boom")
	f.waitForEvents("orders", "failed 1", "recovered 2")
	f.runCommand(plan.VerbRestart, "orders")
	s.waitForObservations("orders")
	// As gc does, this deletes the claims that would suppress the old alerts.
	f.requireNoError(os.RemoveAll(f.loadProject().JobDirectory("orders").Reports()))
	f.failJob("orders", "Boom")
	f.waitForEvents("orders", "failed 1", "recovered 2", "failed 3", "recovered 4")
}

func TestTheLogMarksEventsFromBeforeStartup(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	first := f.startServer()
	f.failJob("orders", "Boom")
	f.waitForEvents("orders", "failed 1", "recovered 2")
	first.stop()
	if _, logged := f.loggedMessages.Load("shop/orders has failed"); !logged {
		t.Error("a new failure is not logged as new")
	}
	f.loggedMessages.Clear()
	f.startServer().waitForObservations("orders")
	_, asNew := f.loggedMessages.Load("shop/orders has failed")
	if _, asOld := f.loggedMessages.Load("before this process started: shop/orders has failed"); asNew || !asOld {
		t.Errorf("an old failure is logged as new: %t, as old: %t", asNew, asOld)
	}
}

func TestARunThatLastsResetAfterResetsTheAttemptCount(t *testing.T) {
	f := newFixture(t, "jobs: {orders: {recovery: {attempts: 1, reset-after: 300ms}}}")
	f.startServer()
	f.failJob("orders", "Boom")
	f.waitForEvents("orders", "failed 1", "recovered 2")
	time.Sleep(400 * time.Millisecond)
	_, err := f.main.TakeCheckpoint(t.Context(), f.getStatus("orders").FlinkJobID)
	f.requireNoError(err)
	f.failJob("orders", "Boom")
	f.waitForEvents("orders", "failed 1", "recovered 2", "failed 2", "recovered 3")
}

func TestAJobThatAUserStoppedOrThatHasRecoveryOffIsNotRecovered(t *testing.T) {
	f := newFixture(t, "jobs: {stopped:, cancelled:, outside:, manual: {recovery: off}}")
	s := f.startServer()
	f.runCommand(plan.VerbStop, "stopped")
	f.runCommand(plan.VerbCancel, "cancelled")
	f.main.TerminateJob(f.getStatus("outside").FlinkJobID, flink.Canceled)
	f.failJob("manual", "Boom")
	for _, job := range f.loadProject().File.Jobs() {
		f.waitUntil("the end of "+job+" to be recorded", func() bool { return !f.getStatus(job).Head.Current.IsLive() })
	}
	s.waitForObservations("outside")
	f.waitForEvents("manual", "failed 1")
	if len(f.main.ListLiveJobs()) > 0 || len(f.hook.Alerts("")) != 1 {
		t.Fatalf("%v run, and the alerts are %v", f.main.ListLiveJobs(), f.hook.Alerts(""))
	}
}

func TestAJobWithMissingStateIsNotRecovered(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	f.requireNoError(os.RemoveAll(f.getStatus("orders").LatestSnapshot))
	f.failJob("orders", "Boom")
	s := f.startServer()
	f.waitForEvents("orders", "failed 1", "gave-up 1")
	s.waitForObservations("orders")
	f.expectContains(s.getJob("orders").Monitoring.Recovery.AbandonReason, "nothing as new", "--from")
	if runs := f.getStatus("orders").Head.RunCount; runs != 1 {
		t.Fatalf("there are %d runs", runs)
	}
}

func TestAnInterruptedUpgradeIsFinishedAfterAGracePeriod(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	f.writeJobFile("jobs: {orders: {args: [new]}}")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	p := f.loadProject()
	p.Report = func(_, line string, _ bool) {
		if line == "stopping run 1 with a savepoint" {
			interrupt()
		}
	}
	if _, err := reconcile.Converge(ctx, p, f.newRequest(plan.VerbUp, "orders")); err == nil {
		t.Fatal("the upgrade was not interrupted")
	}
	// On a loaded machine, a server that ran already could take the upgrade over before the interrupt.
	s := f.startServer()
	f.waitUntil("the upgrade", func() bool {
		return f.getStatus("orders").Head.Current.Number == 2 && f.getStatus("orders").Head.Current.StartVerified
	})
	f.expectContains(f.getStatus("orders").RestoredFrom, "/savepoints/1-")
	f.waitUntil("the result of the interrupted command", func() bool {
		return !strings.Contains(s.expectResponse(http.StatusOK, get, "/api/audit"), project.ResultUnfinished)
	})
}

func TestACrashLoopRaisesOneRedactedAlert(t *testing.T) {
	f := newFixture(t, `jobs: {orders: {args: ["${PASSWORD}"]}}`)
	a, b := f.startServer(), f.startServer()
	for range 4 {
		f.main.ThrowException(f.getStatus("orders").FlinkJobID, "SQLException: cannot log in with "+secret)
	}
	f.waitForEvents("orders", "unhealthy 1")
	a.waitForObservations("orders")
	b.waitForObservations("orders")
	f.waitForEvents("orders", "unhealthy 1")
	f.expectContains(f.hook.Alerts("")[0]["cause"], "keeps failing with SQLException: cannot log in with ${PASSWORD}")
}

func TestAScheduledSavepointIsTakenOnceForEachDueTime(t *testing.T) {
	f := newFixture(t, "gc: 1s\njobs: {orders: {savepoints: 1s}}")
	a, b := f.startServer(), f.startServer()
	f.waitUntil("two savepoints", func() bool { return f.main.SavepointCount.Load() >= 2 })
	a.waitForObservations("orders")
	a.stop()
	b.stop()
	taken, err := filepath.Glob(filepath.Join(f.loadProject().JobDirectory("orders").Savepoints(), "1-*.000Z-scheduled", "savepoint-*"))
	f.requireNoError(err)
	if dirs := slices.CompactFunc(slices.Clone(taken), func(a, b string) bool { return filepath.Dir(a) == filepath.Dir(b) }); len(dirs) < 2 || len(dirs) != len(taken) {
		t.Fatalf("the savepoints are %q, expected one for each of at least two due times", taken)
	}
	if alerts := f.hook.Alerts(""); len(alerts) > 0 {
		t.Fatalf("the alerts are %v, expected none", alerts)
	}
}

func TestAMissingVariableIsRejectedAtStartupAndRaisesAnAlertLater(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	incompleteEnv := map[string]string{"HOOK": f.hook.URL}
	f.startServerWithEnv(incompleteEnv)
	f.writeJobFile(`jobs: {orders: {args: ["${PASSWORD}"]}}`)
	f.runCommand(plan.VerbUp, "orders")
	f.waitForEvents("orders", "unprotected 2")

	_, err := f.newSupervisor(incompleteEnv)
	if !errors.Is(err, project.ErrRejected) {
		t.Fatalf("the error is %v, expected a rejection", err)
	}
	f.expectContains(err.Error(), "orders: ${PASSWORD} is not set")
}

func TestTheJobFileIsReloadedAndAnInvalidOneStopsGC(t *testing.T) {
	f := newFixture(t, "gc: 1s\njobs: {orders:}")
	s := f.startServer()
	f.writeJobFile("gc: 1s\njobs: {orders:, added:}")
	f.waitUntil("the new job", func() bool { return s.getJob("added").State == plan.StateNew && s.getJob("added").InFile })
	f.writeJobFile("gc: 1s\njobs: {orders: {keep: many}}")
	f.waitUntil("gc to be skipped", func() bool { return len(f.hook.Alerts("gc-failed")) > 0 })
	f.expectContains(s.Health().JobFileError, "drey.yaml:8")
	if len(s.ListJobs()) != 2 {
		t.Fatalf("the jobs are %v, expected two", s.ListJobs())
	}
}
