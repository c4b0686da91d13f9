package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"drey/internal/cluster"
	"drey/internal/hadoop"
	"drey/test/hadooptest"
)

// newYARNSetup starts Hadoop if it does not run yet.
func (b *bench) newYARNSetup(options hadooptest.Options) setup {
	// This is YARN's default, which the tests shorten.
	options.Settings = map[string]string{"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "1000"}
	return setup{mode: cluster.Application, hadoop: b.ensureHadoop(options)}
}

func benchmarkYARNStart(b *bench) {
	b.table.addRows(b.compareYARNStarts(b.newYARNSetup(hadooptest.Options{}), b.getSlowRunCount()))
}

// compareYARNStarts measures the time until YARN accepts the application, the time to the first record, and list.
func (b *bench) compareYARNStarts(s setup, baselineStartCount int) (accepted, first, list row) {
	const flinkRun, applications = "`flink run -t yarn-application`", 20
	accepted = row{label: "Start to application accepted, YARN", baselineLabel: flinkRun, format: formatSeconds, target: 50}
	first = row{label: "Start to first record, YARN", baselineLabel: flinkRun, format: formatSeconds, target: 2}
	list = row{label: "`list`, 20 applications (19 pending)", baselineLabel: "one `flink list`", format: formatSeconds, target: 20}
	b.withDrey(s, func(d *dreyDeployer) {
		// This queue runs one application at a time, so the others cost no JVM.
		d.clusterSpec["queue"] = hadooptest.SmallQueue
		d.startJob()
		b.waitForClassArchives()
		first.drey = measureStarts(b.runCount, d, func(startedAt time.Time) {
			accepted.drey = append(accepted.drey, b.getSubmitDelay(startedAt, d.getStatus().ApplicationID))
		})
		names := []string{jobName}
		for i := range applications - 1 {
			names = append(names, fmt.Sprint("pending-", i))
		}
		d.writeJobFile(names...)
		for _, name := range names[1:] {
			up := d.newCommand(d.drey, "up", name)
			abortOnError(up.Start())
			count := len(b.listApplications())
			b.waitUntil("the application of "+name, func() bool { return len(b.listApplications()) > count })
			interruptProcess(up.Process)
		}
		list.drey = d.sampleFastCommand("list")
		d.runCommand(append([]string{d.drey, "cancel"}, names[1:]...)...)
	})
	b.withScripts(s, func(scripts *scriptDeployer) {
		first.baseline = measureStarts(baselineStartCount, scripts, func(startedAt time.Time) {
			accepted.baseline = append(accepted.baseline, b.getSubmitDelay(startedAt, scripts.application))
		})
		list.baseline = b.collectSamples(func() float64 { return scripts.timeCommand(scripts.buildClientCommand("list")...) })
	})
	return accepted, first, list
}

func benchmarkYARNUpgrade(b *bench) {
	b.compareUpgrades(b.newYARNSetup(hadooptest.Options{}), row{label: "Upgrade pause, YARN application", baselineLabel: stopAndRun, target: 35})
}

func benchmarkLargeYARNUpgrade(b *bench) {
	b.compareUpgrades(withRocksDBState(b.newYARNSetup(hadooptest.Options{}), b.largeStateMegabytes),
		row{label: formatLargeUpgradeLabel(b.largeStateMegabytes) + ", YARN", baselineLabel: stopAndRun, target: 10})
}

func interruptProcess(process *os.Process) {
	abortOnError(process.Signal(os.Interrupt))
	must(process.Wait())
}

// listApplications returns the submit time of each live application, by id.
func (b *bench) listApplications() map[string]time.Time {
	var live struct {
		App []struct {
			ID          string
			StartedTime int64
		}
	}
	b.callResourceManager(hadoop.Request{Query: url.Values{"states": {"ACCEPTED,RUNNING"}}}, &live, "apps")
	startTimes := map[string]time.Time{}
	for _, app := range live.App {
		startTimes[app.ID] = time.UnixMilli(app.StartedTime)
	}
	return startTimes
}

func (b *bench) getSubmitDelay(startedAt time.Time, application string) float64 {
	return b.listApplications()[application].Sub(startedAt).Seconds()
}

func (b *bench) killApplication(id string) {
	b.callResourceManager(hadoop.Request{Method: http.MethodPut, Path: "/" + id + "/state", JSON: map[string]string{"state": "KILLED"}}, new(string), "state")
	b.waitUntil("the termination of "+id, func() bool { return len(b.hadoop.ListContainers(id)) == 0 })
}

// callResourceManager sends a request to the applications API and decodes one field of the response.
func (b *bench) callResourceManager(request hadoop.Request, result any, field string) {
	request.Path = "/ws/v1/cluster/apps" + request.Path
	abortOnError(must(b.hadoopConf.ResourceManager()).Call(context.WithoutCancel(b.ctx), request, field, result))
}
