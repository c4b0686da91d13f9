package multihost

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/storage"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/netns"
	"drey/test/wait"
)

const (
	jobName = "orders"

	waitTimeout, pollInterval = 3 * time.Minute, 500 * time.Millisecond

	// Substrings of the main classes.
	containerClass                    = "org.apache.flink.yarn."
	jobManagerClass, taskManagerClass = containerClass + "entrypoint.", containerClass + "YarnTaskExecutorRunner"
)

type keys = harness.Map

// A node has memory for one TaskManager and two JobManagers, so each subtask runs on its own host.
const nodeMemoryMB, taskManagerMemory = "4224", "2176m"

func newHadoopOptions() hadooptest.Options {
	return hadooptest.Options{Network: network, Settings: map[string]string{
		"yarn.nodemanager.resource.memory-mb":         nodeMemoryMB,
		"yarn.nm.liveness-monitor.expiry-interval-ms": "15000",
		"yarn.am.liveness-monitor.expiry-interval-ms": "60000",
	}}
}

// newSharedHadoopOptions adds Hadoop 2's web port, the gateways' proxy user, and a ResourceManager that survives a restart.
func newSharedHadoopOptions() hadooptest.Options {
	options := newHadoopOptions()
	maps.Copy(options.Settings, map[string]string{
		nameNodeWebKey:                            network.Hosts[hadooptest.HDFSHost].Name + ":50070",
		"hadoop.proxyuser.root.hosts":             "*",
		"hadoop.proxyuser.root.users":             "*",
		"yarn.resourcemanager.recovery.enabled":   "true",
		"yarn.resourcemanager.store.class":        "org.apache.hadoop.yarn.server.resourcemanager.recovery.FileSystemRMStateStore",
		"yarn.resourcemanager.fs.state-store.uri": "file://${hadoop.tmp.dir}/applications",
	})
	return options
}

// project has one Counter job, which writes to HDFS.
type project struct {
	harness.HadoopProject
	clusterSpec keys
}

func newProject(t *testing.T, hadoop *hadooptest.Cluster, mode cluster.Mode) *project {
	t.Helper()
	p := &project{harness.New(t).UseHadoop(hadoop), harness.NewYARNCluster(mode)}
	maps.Copy(p.clusterSpec["config"].(keys), keys{
		"taskmanager.memory.process.size": taskManagerMemory, "taskmanager.numberOfTaskSlots": "1",
		"heartbeat.interval": "2s", "heartbeat.timeout": "20s",
		// Class loading dominates the tests' duration.
		"env.java.opts.all": "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
	})
	harness.Check(t, os.MkdirAll(p.Path("out"), 0o755))
	t.Cleanup(func() {
		harness.Check(t, network.Heal())
		if t.Failed() {
			p.Start("history", jobName).WaitForExit()
			p.Start("logs", jobName, "--tail", "60", "--timeout", "10s").WaitForExit()
		}
	})
	return p
}

func (p *project) getOutputDirectory() string {
	return storage.Join(p.Hadoop.HDFS, "team", p.Name, "out")
}

func (p *project) writeRelease(tag string, parallelism int) {
	p.WriteJobs(p.clusterSpec, keys{jobName: p.newJob("tag="+tag, parallelism)})
}

func (p *project) writeReleaseWithStandby(mode cluster.StandbyMode) {
	p.WriteJobs(p.clusterSpec, keys{jobName: harness.With(p.newJob("tag=first", 1), "standby", mode)})
}

func (p *project) readHead() journal.Record {
	p.T.Helper()
	return harness.Must(journal.Journal{Store: p.HDFS, Dir: p.StatePath(jobName, "journal")}.ReadHead(p.T.Context()))(p.T)
}

// newJob returns the job's section. Each TaskManager logs its records to its own host's getRecordLog.
func (p *project) newJob(firstArgument string, parallelism int) keys {
	return keys{
		"jar": "counter.jar", "checkpoint-interval": "2s", "parallelism": parallelism,
		"args":     []string{firstArgument, "out=" + p.getOutputDirectory(), "recordLog=" + p.getRecordLog()},
		"recovery": keys{"attempts": 100, "backoff": "100ms", "reset-after": "1s"},
	}
}

func (p *project) getRecordLog() string { return "/tmp/records-" + p.Name }

// readProcessedRecords returns the records that the TaskManagers of all nodes have processed, oldest first.
func (p *project) readProcessedRecords() (records []harness.ProcessedRecord) {
	for _, name := range hadooptest.NodeHosts {
		command := network.Hosts[name].NewCommand(p.T.Context(), "sh", "-c", `touch "$0" && cat "$0"`, p.getRecordLog())
		p.WriteFile("records", string(harness.Must(command.Output())(p.T)))
		records = append(records, harness.Must(harness.ReadProcessedRecords(p.Path("records")))(p.T)...)
	}
	slices.SortFunc(records, func(a, b harness.ProcessedRecord) int { return a.Time.Compare(b.Time) })
	return records
}

// countOutput downloads the newly committed files and returns the count of numbers, or 0 while there is a gap, which
// lasts until every subtask has committed a checkpoint. It fails the test on a duplicate or on lost state.
func (p *project) countOutput() int {
	p.T.Helper()
	entries, err := p.HDFS.List(p.T.Context(), p.getOutputDirectory())
	if !errors.Is(err, fs.ErrNotExist) {
		harness.Check(p.T, err)
	}
	for _, entry := range entries {
		if _, err := os.Stat(p.Path("out", entry.Name)); err != nil && strings.HasPrefix(entry.Name, "part-") {
			content := harness.Must(storage.ReadFile(p.T.Context(), p.HDFS, storage.Join(p.getOutputDirectory(), entry.Name)))(p.T)
			p.WriteFile("out/"+entry.Name, string(content))
		}
	}
	count, err := harness.CountOutput(p.Path("out"))
	if err != nil && strings.HasPrefix(err.Error(), "gap in the output") {
		return 0
	}
	harness.Check(p.T, err)
	return count
}

// waitUntil checks the output at every poll, and logs the duration of the wait.
func (p *project) waitUntil(description string, condition func() bool) {
	p.T.Helper()
	started := time.Now()
	if err := wait.Until(p.T.Context(), waitTimeout, pollInterval, func() bool { p.countOutput(); return condition() }); err != nil {
		p.T.Fatalf("wait for %s: %v", description, err)
	}
	p.logDuration("wait for "+description, time.Since(started))
}

// waitForOutputGrowth waits until the job has committed more output, and all of it is exactly-once.
func (p *project) waitForOutputGrowth() {
	p.T.Helper()
	p.waitUntil("more output without a gap", p.expectOutputGrowth())
}

func (p *project) expectOutputGrowth() (hasGrown func() bool) {
	// The first count is the baseline, and the second may be a restored run committing what its parent left pending.
	var counts []int
	return func() bool {
		if count := p.countOutput(); count > 0 && !slices.Contains(counts, count) {
			counts = append(counts, count)
		}
		return len(counts) >= 3
	}
}

func (p *project) logDuration(description string, duration time.Duration) {
	p.T.Helper()
	p.T.Logf("%s %s: %.1f s", time.Now().Format("15:04:05.000"), description, duration.Seconds())
}

// listJVMs returns the JVMs on a host whose command line contains class.
func listJVMs(host *netns.Host, class string) []*process.Process {
	return slices.DeleteFunc(host.ListProcesses(), func(candidate *process.Process) bool {
		name, _ := candidate.Name() // It may have exited.
		command, _ := candidate.Cmdline()
		return name != "java" || !strings.Contains(command, class)
	})
}

// listHostsRunning returns the host of each JVM of class.
func listHostsRunning(class string) (hosts []*netns.Host) {
	for _, name := range hadooptest.NodeHosts {
		for range listJVMs(network.Hosts[name], class) {
			hosts = append(hosts, network.Hosts[name])
		}
	}
	return hosts
}

// waitForContainers waits until the nodes run exactly one JobManager and taskManagerCount TaskManagers.
func (p *project) waitForContainers(taskManagerCount int) (jobManager *netns.Host, taskManagers []*netns.Host) {
	p.T.Helper()
	var jobManagers []*netns.Host
	p.waitUntil(fmt.Sprintf("1 JobManager and %d TaskManagers", taskManagerCount), func() bool {
		jobManagers, taskManagers = listHostsRunning(jobManagerClass), listHostsRunning(taskManagerClass)
		return len(jobManagers) == 1 && len(taskManagers) == taskManagerCount
	})
	return jobManagers[0], taskManagers
}

func (p *project) waitForNodeCount(expected int) {
	p.T.Helper()
	p.waitUntil(fmt.Sprintf("YARN to have %d active nodes", expected), func() bool {
		var reply struct{ ClusterMetrics struct{ ActiveNodes int } }
		text := harness.Must(p.Hadoop.CallDaemon(p.T.Context(), hadooptest.ResourceManager, http.MethodGet, "/ws/v1/cluster/metrics", ""))(p.T)
		harness.Check(p.T, json.Unmarshal(text, &reply))
		return reply.ClusterMetrics.ActiveNodes == expected
	})
}

// startSupervisor starts drey serve. Its log is printed when the test ends.
func (p *project) startSupervisor() *harness.Process {
	p.T.Helper()
	server := p.Start("serve", "--listen", "127.0.0.1:0")
	p.T.Cleanup(server.Kill)
	return server
}

// sharedHadoop is started on first use. The hosts run one cluster at a time, so no test is parallel.
var sharedHadoop *hadooptest.Cluster

func stopSharedHadoop() (err error) {
	if sharedHadoop != nil {
		err, sharedHadoop = sharedHadoop.Stop(), nil
	}
	return err
}

// newSharedProject returns a project on the shared cluster, once that has all its nodes and no container.
func newSharedProject(t *testing.T, mode cluster.Mode) *project {
	t.Helper()
	requireNetwork(t)
	if sharedHadoop == nil {
		sharedHadoop = harness.Must(hadooptest.Start(context.Background(), newSharedHadoopOptions()))(t)
	}
	p := newProject(t, sharedHadoop, mode)
	p.waitForNodeCount(len(hadooptest.NodeHosts))
	p.waitUntil("idle nodes", areNodesIdle)
	return p
}

func areNodesIdle() bool { return len(listHostsRunning(containerClass)) == 0 }
