package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"drey/internal/observe"
	"drey/test/harness"
)

const jobName = "counter"

// dreyDeployer deploys the job with drey.
type dreyDeployer struct {
	job
	jar string
	// clusterSpec is the only cluster in the job file.
	clusterSpec harness.Map
	// standby is the jobs' standby setting, or empty.
	standby string
}

// withDrey calls work with a new project, and then terminates its clusters.
func (b *bench) withDrey(s setup, work func(*dreyDeployer)) {
	d := &dreyDeployer{job: b.newJob("drey", s), clusterSpec: harness.NewLocalCluster(s.mode)}
	d.jar = b.counterJar
	if s.hadoop != nil {
		d.clusterSpec["type"] = "yarn"
	}
	d.clusterSpec["config"] = s.buildConfig()
	d.writeJobFile(jobName)
	abortOnError(errors.Join(catchFailure(func() { work(d) }), catchFailure(d.terminateClusters)))
}

func (d *dreyDeployer) projectName() string { return filepath.Base(d.shell.dir) }

func (d *dreyDeployer) writeJobFile(names ...string) {
	jobs := harness.Map{}
	for _, name := range names {
		// With the default backoff, consecutive kills would measure the backoff.
		job := harness.Map{"jar": d.jar, "args": d.buildArgs(), "checkpoint-interval": checkpointInterval, "recovery": harness.Map{"backoff": "10 ms", "attempts": 100}}
		if d.program != nil {
			delete(job, "jar")
			maps.Copy(job, d.program.jobKeys)
		}
		if d.standby != "" {
			job["standby"] = d.standby
		}
		jobs[name] = job
	}
	d.writeJobs(jobs)
}

func (d *dreyDeployer) writeJobs(jobs harness.Map) {
	writeFile(d.path("drey.yaml"), must(json.Marshal(harness.Map{
		"project": d.projectName(), "state": d.state, "flink": harness.Map{"version": d.flink.Version},
		"clusters": harness.Map{"main": d.clusterSpec}, "jobs": jobs,
	})))
}

// prepareNextRelease changes the job file, and returns the command that deploys the change.
func (d *dreyDeployer) prepareNextRelease() []string {
	d.release++
	d.writeJobFile(jobName)
	return []string{d.drey, "up", jobName}
}

func (d *dreyDeployer) startJob() {
	d.runCommand(append(d.prepareNextRelease(), "--fresh", "--yes")...)
}

func (d *dreyDeployer) upgradeJob() { d.runCommand(d.prepareNextRelease()...) }

func (d *dreyDeployer) terminateClusters() {
	uninterrupted := d.shell
	uninterrupted.ctx = context.WithoutCancel(d.shell.ctx)
	uninterrupted.runCommand(d.drey, "down", "--yes")
}

func (d *dreyDeployer) getStatus() (status observe.Status) {
	abortOnError(json.Unmarshal([]byte(d.runCommand(d.drey, "status", jobName, "--json")), &status))
	return status
}

// sampleFastCommand takes ten times the usual number of samples.
func (d *dreyDeployer) sampleFastCommand(args ...string) samples {
	return repeatMeasurement(10*d.runCount, func() float64 { return d.timeCommand(append([]string{d.drey}, args...)...) })
}

// measurePauses returns the pause and its lower bound for each of several upgrades.
func (d *dreyDeployer) measurePauses() (pauses, lowerBounds samples) {
	for range d.runCount {
		pauses, lowerBounds = append(pauses, measurePause(d)), append(lowerBounds, d.readLowerBound())
	}
	// The samples are valid only if no record was lost or duplicated.
	d.runCommand(d.drey, "stop", jobName)
	must(harness.CountOutput(d.path("out")))
	return pauses, lowerBounds
}

var (
	checkpointCompletedPattern = regexp.MustCompile(`Completed checkpoint .*checkpointDuration=(\d+) ms, finalizationTime=(\d+) ms`)
	taskRestorePattern         = regexp.MustCompile(`(\d\d:\d\d:\d\d,\d+) .*ExecutionGraph .* switched from (DEPLOYING to INITIALIZING|INITIALIZING to RUNNING)`)
)

func (d *dreyDeployer) readLog(run int) string {
	// On YARN, logs are briefly unavailable after the application terminates.
	output, _ := d.newCommand(d.drey, "logs", jobName, "--run", fmt.Sprint(run), "--tail", "0").Output()
	writeFile(d.path(fmt.Sprintf("run-%d.log", run)), output) // for -keep
	return string(output)
}

// readLowerBound returns the seconds that the latest upgrade's savepoint and restore took, according to Flink's logs.
func (d *dreyDeployer) readLowerBound() float64 {
	status := d.getStatus()
	var snapshots [][]string
	d.waitUntil("the old run's log", func() bool {
		snapshots = checkpointCompletedPattern.FindAllStringSubmatch(d.readLog(status.Run-1), -1)
		return snapshots != nil
	})
	savepoint := snapshots[len(snapshots)-1]
	millis := must(strconv.Atoi(savepoint[1])) + must(strconv.Atoi(savepoint[2]))
	return float64(millis)/1000 + d.readRestoreSeconds(status)
}

// readRestoreSeconds returns how long the tasks of a run took to restore its snapshot, according to Flink's log.
func (d *dreyDeployer) readRestoreSeconds(status observe.Status) float64 {
	ownJobPattern := regexp.MustCompile(`(?s)Starting job ` + string(status.FlinkJobID) + ` from savepoint.*`)
	steps := taskRestorePattern.FindAllStringSubmatch(ownJobPattern.FindString(d.readLog(status.Run)), -1)
	if steps == nil {
		abortOnError(fmt.Errorf("the log of run %d shows no restore", status.Run))
	}
	parseTime := func(step []string) time.Time { return must(time.Parse("15:04:05,000", step[1])) }
	return parseTime(steps[len(steps)-1]).Sub(parseTime(steps[0])).Seconds()
}
