package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/release"
	"drey/internal/server/servetest"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage"
	"drey/test/harness"
)

const (
	maxSessions   = 20
	recordsPerRun = 5
	// This many terminated runs still have a checkpoint.
	retainedRunCount = 20
)

// projectSize describes a project. The run and file counts apply to its first job.
type projectSize struct {
	name, heading                        string
	jobCount, journalRunCount, fileCount int
}

// fixture is a project on real storage, whose jobs run on fake JobManagers.
type fixture struct {
	*bench
	projectSize
	storageBackend
	shell
	jobManagers []*servetest.Flink
	// templateRuns are the runs that drey itself started, one on each session.
	templateRuns []journal.Run
	// journalFormat is the format that the measured binary writes.
	journalFormat int
	release       int
	// snapshot is a checkpoint of the first job.
	snapshot string
}

// targetJob is the job argument of the measured commands.
var targetJob = formatJobName(0)

func formatJobName(job int) string { return fmt.Sprintf("job-%04d", job) }

func (b *bench) withFixture(backend storageBackend, size projectSize, work func(*fixture)) {
	f := &fixture{bench: b, projectSize: size, storageBackend: backend, shell: shell{ctx: b.ctx, dir: b.createDirectory("fixture")}}
	f.shell.env = append([]string{"XDG_CONFIG_HOME=" + f.shell.dir}, backend.env...)
	operators := f.writeState()
	for range min(f.jobCount, maxSessions) {
		jobManager := servetest.NewFlinkOn(f.store, operators)
		defer jobManager.Close()
		f.jobManagers, operators = append(f.jobManagers, jobManager), nil
	}
	writeFile(filepath.Join(f.shell.dir, "job.jar"), runner.Jar)
	f.writeJobFile(len(f.jobManagers))
	f.runDrey("up", "--fresh", "--yes", targetJob)
	f.runDrey("up")
	for job := range f.jobManagers {
		f.templateRuns = append(f.templateRuns, *f.readHead(job).Current)
	}
	f.journalFormat = f.readHead(0).Format
	f.writeJobFile(f.jobCount)
	f.addRuns(0, f.journalRunCount-1)
	var unstartedJobs []int
	for job := len(f.jobManagers); job < f.jobCount; job++ {
		unstartedJobs = append(unstartedJobs, job)
	}
	runInParallel(unstartedJobs, func(job int) { f.addRuns(job, 1) })
	// The first job has as many checkpoints as Flink retains under drey.
	for range 2 {
		f.snapshot = must(f.jobManagers[0].TakeCheckpoint(b.ctx, f.readHead(0).Current.FlinkJobID))
	}
	work(f)
}

func (f *fixture) projectName() string { return filepath.Base(f.shell.dir) }

func (f *fixture) getJobDirectory(job int) journal.JobDirectory {
	return journal.JobDirectory(storage.Join(f.root, f.projectName(), formatJobName(job)))
}

func (f *fixture) getJournal(job int) journal.Journal {
	return journal.Journal{Store: f.store, Dir: f.getJobDirectory(job).Journal()}
}

func (f *fixture) readHead(job int) journal.Record {
	return must(f.getJournal(job).ReadHead(f.shell.ctx))
}

func (f *fixture) dreyCommand(args ...string) *exec.Cmd {
	return f.newCommand(append([]string{f.drey}, args...)...)
}

// runDrey runs drey, and returns its standard output.
func (f *fixture) runDrey(args ...string) string {
	var progress strings.Builder
	command := f.dreyCommand(args...)
	command.Stderr = &progress
	output, err := command.Output()
	if err != nil {
		abortOnError(fmt.Errorf("drey %s: %w\n%.2000s%.2000s", strings.Join(args, " "), err, &progress, output))
	}
	return string(output)
}

// writeJobFile writes a job file with count jobs. They stay healthy without new checkpoints, and gc retains their
// snapshots.
func (f *fixture) writeJobFile(count int) {
	clusters, jobs := harness.Map{}, harness.Map{}
	for i, jobManager := range f.jobManagers {
		clusters[fmt.Sprint("session-", i)] = harness.Map{"type": "remote", "url": jobManager.URL}
	}
	for job := range count {
		jobs[formatJobName(job)] = harness.Map{"cluster": fmt.Sprint("session-", job%len(f.jobManagers))}
	}
	if f.release > 0 {
		jobs[targetJob].(harness.Map)["args"] = []string{fmt.Sprint("release=", f.release)}
	}
	writeFile(filepath.Join(f.shell.dir, "drey.yaml"), must(json.Marshal(harness.Map{
		"project": f.projectName(), "state": f.root, "clusters": clusters, "jobs": jobs,
		"defaults": harness.Map{"jar": "job.jar", "checkpoint-interval": "24h", "keep": 1000},
	})))
}

// runInParallel calls work for each item, and aborts the group if any call does.
func runInParallel[T any](items []T, work func(T)) {
	must(concurrent.MapAll(16, items, func(item T) (any, error) { return nil, catchFailure(func() { work(item) }) }))
}

func (f *fixture) createFile(path string, size int64) {
	abortOnError(f.store.Create(f.shell.ctx, path, bytes.NewReader(make([]byte, size))))
}

// writeState writes the files that every snapshot of the first job references, and returns the operators that own them.
func (f *fixture) writeState() []snapshottest.Operator {
	if f.fileCount == 0 {
		return nil
	}
	operators := snapshottest.NewLargeCheckpoint(storage.Join(f.root, f.projectName()+"-state", "shared"), 2*f.fileCount, 0).Operators
	runInParallel(operators, func(operator snapshottest.Operator) {
		for j := range operator.Files {
			file := &operator.Files[j]
			file.Size = 0 // On HDFS a byte would take a block, which drey never reads.
			f.createFile(file.Path, file.Size)
		}
	})
	return operators
}

// addRuns writes the records and checkpoints of count restarts and starts the last run. Real restarts would take minutes.
func (f *fixture) addRuns(job, count int) {
	if count == 0 {
		return
	}
	head, directory, jobManager := f.readHead(job), f.getJobDirectory(job), f.jobManagers[job%len(f.jobManagers)]
	if head.Current.IsLive() {
		jobManager.TerminateJob(head.Current.FlinkJobID, flink.Canceled)
	}
	var records []journal.Record
	record := func(run journal.Run) {
		state := journal.State{RunCount: run.Number, Intent: journal.IntentRun, Current: &run, LastGoodRelease: &run.Release}
		head = head.NewSuccessor(state, fmt.Sprintf("run %d is %s", run.Number, run.Phase), "bench", time.Now())
		head.Format = f.journalFormat
		records = append(records, head)
	}
	for remaining := count; remaining > 0; remaining-- {
		if old := head.Current; old.IsLive() {
			ended := *old
			ended.Phase, ended.Termination = journal.PhaseEnded, &journal.Termination{Outcome: journal.OutcomeCancelled, Time: time.Now()}
			for range recordsPerRun - 1 {
				record(ended)
			}
		}
		run := f.templateRuns[job%len(f.templateRuns)]
		run.Number, run.FlinkJobID = head.RunCount+1, flink.DeriveJobIDPrefix(f.projectName(), formatJobName(job)).NewID()
		run.Release.DisplayName, run.RestoreOptions, run.LastKnownSnapshot = release.Text(formatJobName(job)), journal.RestoreOptions{}, nil
		if remaining == 1 {
			run.LastKnownSnapshot = must(jobManager.StartJob(f.shell.ctx, directory, run))
		} else if remaining <= retainedRunCount {
			checkpoint := storage.Join(directory.CheckpointsOf(run.FlinkJobID), "chk-1")
			abortOnError(snapshottest.Write(f.shell.ctx, f.store, checkpoint, snapshottest.Snapshot{ID: 1}))
		}
		record(run)
	}
	runInParallel(records, func(record journal.Record) { abortOnError(f.getJournal(job).Append(f.shell.ctx, record)) })
}
