package main

import (
	"crypto/rand"
	"slices"
	"strings"

	"drey/internal/storage"
)

// garbageFileCount is the number of files that each gc deletes.
const garbageFileCount = 20

// benchmarkCase is a row of the matrix. In command and route, JOB, SNAPSHOT and PROJECT are replaced with the fixture's
// values.
type benchmarkCase struct {
	label, command, route string
	// expectedText must occur in the text output, to confirm that the command did the intended work.
	expectedText string
	// setUp runs before each sample, and is not timed.
	setUp func(*fixture)
	// stopsAllJobs cases run once, with --json, in a project with many jobs, because restarting the jobs is slow.
	stopsAllJobs bool
}

var (
	readCases = []benchmarkCase{
		{label: "`list`", command: "list", route: "GET api/jobs", expectedText: "healthy"},
		{label: "`status`", command: "status JOB", route: "GET api/jobs/JOB", expectedText: "healthy"},
		{label: "`history`", command: "history JOB", route: "GET api/jobs/JOB/history", expectedText: "running"},
		{label: "`history --all`", command: "history JOB --all", route: "GET api/jobs/JOB/history?runs=1000", expectedText: "running"},
		{label: "`snapshots`", command: "snapshots JOB", route: "GET api/jobs/JOB/snapshots", expectedText: "latest"},
		{label: "`logs`", command: "logs JOB", route: "GET api/jobs/JOB/logs", expectedText: "started"},
		{label: "Last exception", route: "GET api/jobs/JOB/exception"},
		{label: "Recent checkpoints", route: "GET api/jobs/JOB/checkpoints"},
		{label: "Metrics", route: "GET metrics"},
		{label: "`plan`, nothing to do", command: "plan --exit-code", expectedText: "up to date"},
		{label: "`up`, nothing to do", command: "up", expectedText: "running as run"},
		{label: "`verify`", command: "verify JOB", expectedText: "is intact"},
		{label: "`inspect`", command: "inspect SNAPSHOT", expectedText: "checkpoint"},
		{label: "`scan`", command: "scan PROJECT", expectedText: targetJob + ", run"},
		{label: "`doctor`", command: "doctor", expectedText: "is writable"},
	}
	writeCases = []benchmarkCase{
		{label: "`savepoint`", command: "savepoint JOB", route: "POST api/jobs/JOB/savepoint", expectedText: "savepoint-"},
		{label: "`stop`", command: "stop JOB", route: "POST api/jobs/JOB/stop", expectedText: "stopped", setUp: (*fixture).resumeJob},
		{label: "`cancel`", command: "cancel JOB", setUp: (*fixture).resumeJob},
		{label: "`up`, resume", command: "up JOB", setUp: func(f *fixture) { f.writeNextRelease(); f.runDrey("cancel", targetJob) }},
		{label: "`up`, upgrade", command: "up JOB", setUp: (*fixture).writeNextRelease},
		{label: "`rollback`", command: "rollback JOB", route: "POST api/jobs/JOB/rollback", setUp: func(f *fixture) { f.writeNextRelease(); f.runDrey("up", targetJob) }},
		{label: "`restart`", command: "restart JOB", route: "POST api/jobs/JOB/restart"},
		{label: "`gc --yes`", command: "gc --yes", expectedText: "Deleted", setUp: (*fixture).createGarbageFiles},
		{label: "`down`", command: "down", expectedText: "stopped", setUp: (*fixture).resumeJob, stopsAllJobs: true},
	}
	allCases = slices.Concat(readCases, writeCases)
)

// buildInvocation returns drey's arguments, or an HTTP method and path, or nil if the interface does not support the
// case.
func (c benchmarkCase) buildInvocation(kind interfaceKind, f *fixture) []string {
	line := c.command
	if kind == httpAPI {
		line = c.route
	}
	isMeasuredOnce := c.stopsAllJobs && f.jobCount > 1
	if line == "" || isMeasuredOnce && kind == textOutput {
		return nil
	}
	if kind == jsonOutput {
		line += " --json"
	}
	words := strings.Fields(line)
	startWithState := strings.NewReplacer("JOB", targetJob, "SNAPSHOT", f.snapshot, "PROJECT", storage.Join(f.root, f.projectName()))
	for i := range words {
		words[i] = startWithState.Replace(words[i])
	}
	return words
}

func (f *fixture) resumeJob() {
	if !f.readHead(0).Current.IsLive() {
		f.runDrey("restart", targetJob)
	}
}

func (f *fixture) writeNextRelease() {
	f.release++
	f.writeJobFile(f.jobCount)
}

// createGarbageFiles creates unreferenced files in the checkpoint directory of the first run, which has terminated.
func (f *fixture) createGarbageFiles() {
	shared := storage.Join(f.getJobDirectory(0).CheckpointsOf(f.templateRuns[0].FlinkJobID), "shared")
	runInParallel(make([]struct{}, garbageFileCount), func(struct{}) { f.createFile(storage.Join(shared, rand.Text()), 0) })
}
