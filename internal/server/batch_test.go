package server_test

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/query"
	"drey/internal/reconcile"
)

// waitForRun returns the Flink job of a run, once it is the only live one.
func (f *fixture) waitForRun(job string, number int) flink.JobID {
	f.Helper()
	f.waitUntil("the run", func() bool {
		run := f.getStatus(job).Head.Current
		return run != nil && run.Number >= number && run.StartVerified
	})
	status := f.getStatus(job)
	if live := f.main.ListLiveJobs(); status.Run != number || !slices.Equal(live, []flink.JobID{status.FlinkJobID}) {
		f.Fatalf("run %d is current and %v are live, expected only run %d", status.Run, live, number)
	}
	return status.FlinkJobID
}

func (f *fixture) listHistory(job string) []query.HistoryRow {
	rows, _, err := query.ListHistory(f.Context(), f.loadProject(), job, 100)
	f.requireNoError(err)
	slices.Reverse(rows)
	return rows
}

func TestScheduleRunsEachDueTimeOnceWithoutOverlap(t *testing.T) {
	f := newFixture(t, `jobs: {daily: {schedule: 1s, time-zone: Asia/Kolkata, args: ["--at=${DREY_SCHEDULED_TIME}"]}}`)
	if status := f.getStatus("daily"); status.Head.RunCount != 0 || status.Detail != "waits for its schedule" {
		t.Fatalf("up has left %+v, expected no run", status)
	}
	first, second := f.startServer(), f.startServer()
	for number := 1; number <= 4; number++ {
		id := f.waitForRun("daily", number)
		due := f.listHistory("daily")[number-1].Due
		if actual, expected := f.main.Args(id), "--at="+due.Format("2006-01-02T15:04:05")+"+05:30"; actual[0] != expected {
			t.Errorf("run %d has the arguments %q, expected %q", number, actual, expected)
		}
		if number == 2 {
			first.stop()
			f.startServer()
			f.waitUntil("two due times", func() bool { return time.Since(due) > 3*time.Second })
			f.waitForRun("daily", number)
		}
		if number < 4 {
			f.main.TerminateJob(id, flink.Finished)
		}
	}
	f.runCommand(plan.VerbStop, "daily")
	stoppedAt := time.Now()
	f.waitUntil("a due time", func() bool { return time.Since(stoppedAt) > time.Second })
	second.waitForObservations("daily")
	rows := f.listHistory("daily")
	for i, row := range rows {
		if row.Purpose != journal.PurposeScheduled || row.RestoredFrom != "" || i > 0 && !row.Due.After(rows[i-1].Due) {
			t.Errorf("run %d is %+v, expected an empty start for a later time than its predecessor's", row.Run, row)
		}
	}
	if len(rows) != 4 || rows[2].Due.Sub(rows[1].Due) < 3*time.Second || rows[3].State != "cancelled" {
		t.Errorf("the runs are %+v, expected four, with the missed times skipped and the last cancelled", rows)
	}
	f.waitForEvents("daily")
}

func TestFailedScheduledRunIsRetriedAndThenReported(t *testing.T) {
	f := newFixture(t, "jobs: {daily: {schedule: 1s, recovery: {attempts: 2, backoff: 50ms}}}")
	f.startServer()
	f.waitForRun("daily", 1)
	f.failJob("daily", "java.io.IOException: disk full")
	f.waitForRun("daily", 2)
	f.main.MainException.Store(new("java.lang.IllegalStateException: no input"))
	f.failJob("daily", "java.io.IOException: disk full")
	f.waitUntil("the alert", func() bool { return len(f.hook.Alerts("schedule-failed")) > 0 })
	f.expectContains(f.hook.Alerts("schedule-failed")[0]["cause"], "3 attempts have failed", "no input")
	f.waitUntil("the next due time", func() bool { return len(f.listHistory("daily")) > 3 })
	rows := f.listHistory("daily")
	isRetry := func(row query.HistoryRow) bool {
		return row.Purpose == journal.PurposeRetry && row.Due.Equal(rows[0].Due)
	}
	if !isRetry(rows[1]) || !isRetry(rows[2]) || rows[1].Parent != 1 || !rows[3].Due.After(rows[0].Due) {
		t.Errorf("the runs are %+v, expected two retries, the first from run 1's checkpoint, and then a later time", rows)
	}
}

// startRun simulates drey run report.
func (f *fixture) startRun(day string, isFresh bool) <-chan error {
	const job = "report"
	p, result := f.loadProject(), make(chan error, 1)
	local, err := p.File.ResolveRun(f.Context(), job, p.Env, map[string]string{"day": day})
	f.requireNoError(err)
	go func() {
		_, err := reconcile.Converge(f.Context(), p, reconcile.JobRequest{Job: job, Verb: plan.VerbRun, IsNamed: true, Fresh: isFresh, LocalRelease: &local})
		result <- err
	}()
	return result
}

func TestRunReportsItsResultAndProtectsOtherRuns(t *testing.T) {
	f := newFixture(t, `jobs: {report: {args: ["${day:-today}"]}}`)
	s := f.startServer()
	expectRejection := func(err error, text string) {
		t.Helper()
		if !errors.Is(err, project.ErrRejected) {
			t.Fatalf("actual %v, expected a rejection", err)
		}
		f.expectContains(err.Error(), text)
	}
	expectRejection(<-f.startRun("monday", true), "run 1 has not ended")
	f.runCommand(plan.VerbStop, "report")
	expectRejection(<-f.startRun("monday", false), "add --fresh")

	result := f.startRun("monday", true)
	f.expectContains(f.main.Args(f.waitForRun("report", 2))[0], "monday")
	expectRejection(<-f.startRun("tuesday", false), "run 2 has not ended")
	_, err := reconcile.Converge(t.Context(), f.loadProject(), f.newRequest(plan.VerbRestart, "report"))
	expectRejection(err, "is a batch job")
	f.failJob("report", "java.io.IOException: disk full")
	if err := <-result; err == nil || errors.Is(err, project.ErrRejected) {
		t.Fatalf("actual %v, expected the failure of run 2", err)
	}
	s.waitForObservations("report")
	f.waitForEvents("report", "failed 2")
	s.expectResponse(http.StatusOK, get, "/api/audit", `"result":"failed","detail":"java.io.IOException: disk full"`)

	// The same arguments resume from the checkpoint, and others start empty.
	for index, day := range []string{"monday", "tuesday"} {
		result = f.startRun(day, false)
		id := f.waitForRun("report", 3+index)
		if row := f.listHistory("report")[2+index]; (row.Parent == 2) != (day == "monday") || row.Arguments != "day="+day {
			t.Errorf("the run for %s is %+v", day, row)
		}
		if day == "monday" {
			f.main.TerminateJob(id, flink.Canceled)
			f.expectContains((<-result).Error(), "cancelled outside drey")
		} else {
			f.main.TerminateJob(id, flink.Finished)
			f.requireNoError(<-result)
		}
	}
}
