package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"time"

	"drey/bench/servebench"
	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/test/harness"
)

const (
	maxSlotCount = 32
	// Many JVMs share the cores, and code that sleeps gains nothing from the optimizing compiler.
	lowCPUJavaOptions = "-XX:TieredStopAtLevel=1"
)

// contestant is an autoscaler with its settings.
type contestant struct {
	label  string
	isPeer bool
	// peerOptions are the peer's arguments, and flinkConfig is added to its cluster's configuration.
	peerOptions, flinkConfig flink.Config
}

var (
	dreyContestant = &contestant{label: "drey"}
	defaultPeer    = &contestant{label: "`flink-autoscaler-standalone`, defaults", isPeer: true, flinkConfig: flink.Config{"jobmanager.scheduler": "adaptive"}}
	// docs/performance.md describes how these settings were found.
	tunedPeer = &contestant{
		label: "`flink-autoscaler-standalone`, tuned", isPeer: true,
		peerOptions: flink.Config{
			"autoscaler.standalone.control-loop.interval":            "1s",
			"job.autoscaler.stabilization.interval":                  "2s",
			"job.autoscaler.metrics.window":                          "4s",
			"job.autoscaler.metrics.busy-time.aggregator":            "AVG",
			"job.autoscaler.catch-up.duration":                       "5s",
			"job.autoscaler.restart.time":                            "2s",
			"job.autoscaler.backlog-processing.lag-threshold":        "3s",
			"job.autoscaler.scale-down.interval":                     "10s",
			"job.autoscaler.scaling.effectiveness.detection.enabled": "true",
		},
		flinkConfig: flink.Config{
			"jobmanager.scheduler": "adaptive",
			"jobmanager.adaptive-scheduler.executing.cooldown-after-rescaling":       "0s",
			"jobmanager.adaptive-scheduler.executing.resource-stabilization-timeout": "2s",
		},
	}
)

// trial is one contestant in one scenario, on a local session of its own.
type trial struct {
	*dreyDeployer
	contestant *contestant
	trace      trace
	restURL    string
	// stopAutoscaler is nil until the autoscaler has started.
	stopAutoscaler func() error
}

func (b *bench) newTrial(scenarioName, jar string, c *contestant) *trial {
	config := flink.Config{
		"taskmanager.numberOfTaskSlots": fmt.Sprint(maxSlotCount), "pipeline.max-parallelism": "120",
		"metrics.fetcher.update-interval": "1s", "web.refresh-interval": "1s",
		"env.java.opts.jobmanager": lowCPUJavaOptions, "env.java.opts.taskmanager": lowCPUJavaOptions,
	}
	maps.Copy(config, c.flinkConfig)
	t := &trial{contestant: c, dreyDeployer: &dreyDeployer{
		job: b.newJob(scenarioName, sessionSetup), clusterSpec: harness.With(harness.NewLocalCluster(cluster.Session), "config", config),
	}}
	job := harness.Map{
		"jar": jar, "parallelism": 2, "checkpoint-interval": "5s",
		"args": []string{"load=" + t.path("load"), "recordLog=" + t.path("record-log"), "cost=20", "sinkCost=5", "keys=10007"},
	}
	if !c.isPeer {
		job["autoscale"] = harness.Map{"min": 1, "max": maxSlotCount}
	}
	t.writeJobs(harness.Map{jobName: job})
	writeFile(t.path("load"), nil)
	return t
}

func (t *trial) startWorkload() {
	t.runCommand(t.drey, "up")
	t.restURL = t.getStatus().URL
	// Flink's list may lag behind the start.
	abortOnError(concurrent.WaitUntil(t.shell.ctx, time.Second, func() (bool, error) {
		err := t.sampleParallelism()
		return len(t.trace.allocations) > 0, err
	}))
}

func (t *trial) startAutoscaler() {
	if !t.contestant.isPeer {
		newCommand := func(args ...string) *exec.Cmd { return t.newCommand(append([]string{t.drey}, args...)...) }
		t.stopAutoscaler = must(servebench.Serve(t.shell.ctx, newCommand, t.path("autoscaler.log"))).Stop
		return
	}
	address := must(url.Parse(t.restURL))
	options := flink.Config{
		"autoscaler.standalone.fetcher.flink-cluster.host": address.Hostname(), "autoscaler.standalone.fetcher.flink-cluster.port": address.Port(),
		"job.autoscaler.enabled": "true", "job.autoscaler.vertex.max-parallelism": fmt.Sprint(maxSlotCount),
	}
	maps.Copy(options, t.contestant.peerOptions)
	command := t.newCommand("java", lowCPUJavaOptions, "-XX:+UseSerialGC", "-cp", *peerClasspath, "org.apache.flink.autoscaler.standalone.StandaloneAutoscalerEntrypoint")
	for key, value := range options {
		command.Args = append(command.Args, "--"+key, value)
	}
	log := must(os.Create(t.path("autoscaler.log")))
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	abortOnError(command.Start())
	t.stopAutoscaler = func() error {
		_ = command.Process.Kill() // It may have exited already.
		if err := command.Wait(); command.ProcessState.Exited() {
			return errors.Join(fmt.Errorf("the peer exited early:\n%s", must(os.ReadFile(log.Name()))), err)
		}
		return nil
	}
}

var errNoRunningJob = errors.New("no job is running")

// fetchParallelism reads the job's plan, since a request for its details would refresh the autoscaler's metrics.
func (t *trial) fetchParallelism() (map[string]int, error) {
	ctx, cancel := context.WithTimeout(t.shell.ctx, 10*time.Second)
	defer cancel()
	jobs, err := rest.New(t.restURL, http.DefaultTransport).ListJobs(ctx)
	index := slices.IndexFunc(jobs, rest.Job.AreAllTasksRunning)
	if index < 0 {
		return nil, cmp.Or(err, errNoRunningJob)
	}
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/jobs/%s/plan", t.restURL, jobs[index].ID), nil)))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		Plan struct {
			Nodes []struct {
				Description string
				Parallelism int
			}
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return nil, err
	}
	parallelism := map[string]int{}
	for _, node := range reply.Plan.Nodes {
		parallelism[vertexNamePattern.FindString(node.Description)] = node.Parallelism
	}
	if len(parallelism) == 0 {
		return nil, errNoRunningJob
	}
	return parallelism, nil
}

var vertexNamePattern = regexp.MustCompile(`input|count|write`)

// sampleParallelism adds nothing to the trace while the job restarts or Flink does not respond.
func (t *trial) sampleParallelism() error {
	parallelism, err := t.fetchParallelism()
	if errors.Is(err, errNoRunningJob) || errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	if err == nil {
		t.trace.recordParallelism(time.Now(), parallelism)
	}
	return err
}

// recordTrace applies load, and returns at end.
func (t *trial) recordTrace(load harness.Load, end time.Time) {
	t.trace.load, t.trace.end = load, end
	abortOnError(load.WriteFile(t.path("load")))
	abortOnError(concurrent.WaitUntil(t.shell.ctx, time.Second, func() (bool, error) {
		err := t.sampleParallelism()
		return time.Now().After(end), err
	}))
	t.trace.recordOutput(must(harness.ReadWorkloadOutput(t.path("record-log"))))
}

func (t *trial) stopProcesses() (err error) {
	if t.stopAutoscaler != nil {
		err = t.stopAutoscaler()
	}
	return errors.Join(err, catchFailure(t.terminateClusters))
}
