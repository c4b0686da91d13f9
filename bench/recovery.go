package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"drey/bench/servebench"
	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/snapshot"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/zktest"
)

// victim is the process to kill. Its value is the index of its YARN container.
type victim int

const (
	jobManager victim = iota
	taskManager
)

func benchmarkYARNRecovery(b *bench) {
	const flinkRun = "immediate `flink run -s`"
	s := b.newYARNSetup(hadooptest.Options{})
	var resubmit, failover, taskRestart samples
	b.runIsolated("yarn/recovery: scripts", func() {
		b.withScripts(s, func(scripts *scriptDeployer) {
			scripts.startJob()
			resubmit = scripts.measureRecovery(jobManager, func() { scripts.submitJob("-s", scripts.findNewestCheckpoint()) })
			taskRestart = scripts.measureRecovery(taskManager, func() {})
		})
	})
	if !b.isDreyOnly {
		b.runIsolated("yarn/recovery: high availability", func() { failover = b.measureZooKeeperFailover(s) })
	}
	b.withServe(s, func(d *dreyDeployer) {
		d.compareRecoveries(jobManager, "", b.getSlowRunCount(),
			row{label: "Killed JobManager on YARN, no standby", baselineLabel: flinkRun, baseline: resubmit, target: 2.5})
		d.compareRecoveries(jobManager, "jobmanager", b.getSlowRunCount(),
			row{label: "Killed JobManager on YARN, `standby: jobmanager`", baselineLabel: flinkRun, baseline: resubmit, target: 3.5})
		const fullLabel = "Killed JobManager on YARN, `standby: full`"
		d.compareRecoveries(jobManager, "full", b.runCount,
			row{label: fullLabel, baselineLabel: flinkRun, baseline: resubmit, target: 12},
			row{label: fullLabel, baselineLabel: "Flink's ZooKeeper high availability", baseline: failover, target: 20})
		d.compareRecoveries(taskManager, "full", b.runCount,
			row{label: "Killed TaskManager on YARN, `standby: full`", baselineLabel: "Flink's own restart", baseline: taskRestart, target: 4})
	})
}

func benchmarkLocalRecovery(b *bench) {
	const coldLabel = "Killed local JobManager, no standby"
	b.withServe(setup{mode: cluster.Application}, func(d *dreyDeployer) {
		d.compareRecoveries(jobManager, "", b.getSlowRunCount(), row{label: coldLabel})
		d.compareRecoveries(jobManager, "full", b.runCount,
			row{label: "Killed local JobManager, `standby: full`", baselineLabel: "drey, no standby", baseline: b.table.findRow(coldLabel).drey, target: 4})
	})
}

func (b *bench) measureZooKeeperFailover(s setup) (seconds samples) {
	zooKeeper := must(zktest.Start(b.ctx))
	defer func() { abortOnError(zooKeeper.Stop()) }()
	s.config = flink.Config{
		"high-availability.type": "zookeeper", "high-availability.zookeeper.quorum": zooKeeper.Address,
		"high-availability.storageDir": s.hadoop.HDFS + "/team/ha",
		// Flink asks for 60 seconds, and a ZooKeeper with its stock tickTime grants 40.
		"high-availability.zookeeper.client.session-timeout": "40000",
	}
	b.withScripts(s, func(scripts *scriptDeployer) {
		scripts.startJob()
		seconds = scripts.measureRecovery(jobManager, func() {})
	})
	return seconds
}

// timeRecovery kills pid once the job has warmed up, calls react, and returns the seconds until the first record of a task
// that started after the kill. An orphaned TaskManager keeps processing records for a while.
func (j *job) timeRecovery(pid int, react func()) (seconds float64) {
	j.waitForRecords(time.Now(), warmUpRecordCount)
	abortOnError(os.Truncate(j.path("record-log"), 0)) // Reading a long log would slow down the recovery.
	killedAt := time.Now()
	abortOnError(syscall.Kill(pid, syscall.SIGKILL))
	react()
	j.waitUntil("a record of a restored task", func() bool {
		records := must(harness.ReadProcessedRecords(j.path("record-log")))
		index := slices.IndexFunc(records, func(record harness.ProcessedRecord) bool { return record.TaskStartedAt.After(killedAt) })
		if index >= 0 {
			seconds = records[index].Time.Sub(killedAt).Seconds()
		}
		return index >= 0
	})
	writeFile(j.path(fmt.Sprintf("kill-%s-%.3f", killedAt.Format("15:04:05.000"), seconds)), nil) // for -keep
	return seconds
}

// findContainer returns the argument of kill(2) for the processes of a container.
func (j *job) findContainer(application string, v victim) int {
	containers := j.setup.hadoop.ListContainers(application)
	if len(containers) != 2 {
		abortOnError(fmt.Errorf("%s has the containers %v, expected a JobManager and a TaskManager", application, containers))
	}
	return -containers[v].ProcessGroup
}

// measureRecovery takes one sample, since each takes up to a minute.
func (d *scriptDeployer) measureRecovery(v victim, react func()) samples {
	d.waitUntil("a checkpoint", func() bool { return d.findNewestCheckpoint() != "" })
	seconds := d.timeRecovery(d.findContainer(d.application, v), react)
	must(harness.CountOutput(d.path("out")))
	return samples{seconds}
}

func (d *scriptDeployer) findNewestCheckpoint() (path string) {
	var newest int64
	for _, entry := range must(snapshot.ListCheckpoints(d.bench.ctx, openHDFS(d.bench).store, d.state+"/checkpoints/"+d.id)) {
		if entry.Complete && entry.ID > newest {
			newest, path = entry.ID, entry.Path
		}
	}
	return path
}

// withServe calls work with a running job that drey serve supervises.
func (b *bench) withServe(s setup, work func(*dreyDeployer)) {
	b.withDrey(s, func(d *dreyDeployer) {
		d.startJob()
		b.waitForClassArchives()
		newCommand := func(args ...string) *exec.Cmd { return d.newCommand(append([]string{d.drey}, args...)...) }
		server := must(servebench.Serve(b.ctx, newCommand, d.path("serve.log")))
		abortOnError(errors.Join(catchFailure(func() { work(d) }), server.Stop()))
	})
}

// compareRecoveries adds the same count samples to each of rows. Its failure does not abort the group.
func (d *dreyDeployer) compareRecoveries(v victim, standby string, count int, rows ...row) {
	d.runIsolated(rows[0].label, func() {
		d.standby = standby
		d.writeJobFile(jobName)
		var recoveries, lowerBounds samples
		for range count {
			recoveries = append(recoveries, d.timeRecovery(d.findProcess(d.waitUntilProtected(), v), func() {}))
			lowerBounds = append(lowerBounds, d.readRestoreSeconds(d.waitForNewOutput()))
		}
		for _, r := range rows {
			r.drey, r.lowerBound, r.format = recoveries, lowerBounds, formatSeconds
			d.table.addRows(r)
		}
	})
}

// waitUntilProtected waits until the job runs, and has the standby that its job file asks for.
func (d *dreyDeployer) waitUntilProtected() (status observe.Status) {
	d.waitUntil("a running job with the standby "+d.standby, func() bool {
		time.Sleep(400 * time.Millisecond) // Each command slows down the standby's start.
		status = d.getStatus()
		return status.State == plan.StateRunning && (d.standby == "" || status.Standby == plan.StandbyReady)
	})
	return status
}

// waitForNewOutput waits until a recovered run has committed output, and fails on a gap or a duplicate.
func (d *dreyDeployer) waitForNewOutput() (status observe.Status) {
	d.waitUntil("the first checkpoint", func() bool {
		status = d.getStatus()
		return status.State == plan.StateRunning
	})
	d.waitUntil("a commit of the new run", func() bool {
		return slices.ContainsFunc(must(os.ReadDir(d.path("out"))), func(part os.DirEntry) bool {
			info, err := part.Info()
			return err == nil && part.Name()[0] != '.' && info.ModTime().After(*status.Started)
		})
	})
	must(harness.CountOutput(d.path("out")))
	return status
}

// findProcess returns the argument of kill(2) for a process of the current run. On a local cluster, that is the JobManager.
func (d *dreyDeployer) findProcess(status observe.Status, v victim) int {
	if d.setup.hadoop != nil {
		return d.findContainer(status.ApplicationID, v)
	}
	for _, candidate := range must(process.Processes()) {
		args, _ := candidate.CmdlineSlice() // The process may have exited.
		if slices.Contains(args, "-Ddrey.job-id="+string(status.FlinkJobID)) && slices.Contains(args, "-Ddrey.role=jobmanager") {
			return int(candidate.Pid)
		}
	}
	panic(failure{fmt.Errorf("run %d has no JobManager process", status.Run)})
}
