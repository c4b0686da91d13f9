package test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/query"
	"drey/test/harness"
	"drey/test/tier"
)

func TestBatchExampleRunsOnceAndOnItsSchedule(t *testing.T) {
	tier.RequireExtended(t)
	p := harness.New(t)
	copyExampleProject(p, "batch")
	p.Start("run", "daily", "--arg", "DREY_SCHEDULED_DATE=2027-01-02").ExpectExit(0, "finished as run 1")
	assertEqual(t, "the rows", strings.Join(readRows(p, "out/2027-01-02"), " "), "north,300 south,400 south,400")

	today := time.Now().UTC()
	for _, day := range []time.Time{today, today.AddDate(0, 0, 1)} {
		p.WriteFile("orders/"+day.Format(time.DateOnly), day.Format(time.DateOnly)+",east,5\n")
	}
	p.WriteFile("drey.yaml", strings.NewReplacer(`"55 23 * * *"`, "2s", "Europe/Zurich", "UTC").Replace(p.ReadFile("drey.yaml")))
	p.Start("plan").ExpectExit(0, "daily: schedule")
	p.Start("up").ExpectExit(0, "scheduled")
	p.RemoveFile("daily.sql")
	serve, _ := startServe(p)
	var rows []query.HistoryRow
	p.WaitUntil("a scheduled run", func() bool { p.RunJSON(&rows, "history", "daily"); return len(rows) > 2 })
	serve.Kill()
	p.Run("stop", "daily")
	scheduled := rows[len(rows)-2]
	assertEqual(t, "the scheduled run", string(scheduled.Purpose)+" "+scheduled.State, "scheduled finished")
	assertEqual(t, "its rows", strings.Join(readRows(p, "out/"+scheduled.Due.Format(time.DateOnly)+"/revenue"), " "), "east,5")
}

// writeSequenceJob returns the path of the file that the steps append to.
func writeSequenceJob(p *project, target keys) string {
	marker := filepath.Join(p.T.TempDir(), "steps")
	p.WriteJobs(target, jobs{"steps": keys{
		"jar": buildProgram(p, "Sequence"), "args": []string{marker, "${steps}"}, "schedule": "manual", "config": keys{"restart-strategy.type": "none"},
	}})
	return harness.Must(filepath.Rel(p.Dir, marker))(p.T)
}

func TestBatchRunEndsOnlyWithItsLastJob(t *testing.T) {
	tier.RequireExtended(t)
	p := harness.New(t)
	marker := writeSequenceJob(p, harness.NewLocalCluster(cluster.Session))
	startRun := func(steps string) *harness.Process { return p.Start("run", "steps", "--arg", "steps="+steps) }
	p.Run("up")
	startRun("a,fail,never").ExpectExit(exitFailed, "the step fails")
	startRun("b,exit").ExpectExit(exitFailed, "run 2")

	// A repeated command waits for the run of the killed one.
	killed := startRun("c,block,d")
	waitForMarker(p, marker, "a b c block ")
	killed.Kill()
	assertRunState(p, "steps", 3, "running")
	startRun("other").ExpectExit(exitRejected, "run 3 has not ended")
	repeated := startRun("c,block,d")
	repeated.WaitForOutput("waiting for run 3 to end")
	p.WriteFile(marker+".released", "")
	repeated.ExpectExit(0, "finished as run 3")

	sleeping := startRun("e,sleep,never")
	waitForMarker(p, marker, "a b c block d e ")
	p.Run("cancel", "steps")
	sleeping.ExpectExit(exitFailed, "run 4 ended: cancelled")

	p.RemoveFile(marker + ".released")
	blocked := startRun("f,block,never")
	waitForMarker(p, marker, "a b c block d e f block ")
	p.Run("stop", "steps")
	blocked.ExpectExit(exitFailed, "run 5 ended: cancelled")

	lost := startRun("g,sleep")
	waitForMarker(p, marker, "a b c block d e f block g ")
	p.KillProcess("jobmanager")
	lost.ExpectExit(exitFailed, "run 6")
}

func TestBatchRunOfSeveralJobsOnYARN(t *testing.T) {
	tier.RequireExtended(t)
	p := harness.New(t).UseSharedHadoop()
	marker := writeSequenceJob(p.Project, harness.NewYARNCluster(cluster.Application))
	p.Start("run", "steps", "--arg", "steps=a,b").ExpectExit(0, "finished as run 1")
	assertEqual(t, "the steps", p.ReadFile(marker), "a b ")
	waitForNoApplication(p)
}
