package multihost

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/test/hadooptest"
	"drey/test/harness"
)

func TestLifecycle(t *testing.T) {
	for _, mode := range []cluster.Mode{cluster.Application, cluster.Session} {
		t.Run(string(mode), func(t *testing.T) { verifyLifecycle(newSharedProject(t, mode)) })
	}
}

func TestLifecycleWithKerberos(t *testing.T) {
	requireNetwork(t)
	harness.Check(t, stopSharedHadoop())
	options := newHadoopOptions()
	options.Kerberos = true
	hadoop := harness.StartHadoop(t, options)
	t.Run("application with a keytab", func(t *testing.T) {
		p := newProject(t, hadoop, cluster.Application)
		p.WriteFile("owner.keytab", string(harness.Must(os.ReadFile(hadoop.Keytab(hadooptest.Owner)))(t)))
		p.Env = append(p.Env, "KRB5CCNAME="+p.Path("no-ticket"))
		p.clusterSpec["kerberos"] = keys{"principal": hadooptest.Owner, "keytab": "owner.keytab"}
		verifyLifecycle(p)
	})
	t.Run("session with a ticket cache", func(t *testing.T) { verifyLifecycle(newProject(t, hadoop, cluster.Session)) })
}

// verifyLifecycle starts, upgrades, rescales, recovers and stops the job.
func verifyLifecycle(p *project) {
	p.writeRelease("first", 1)
	p.Run("doctor")
	started := time.Now()
	p.Run("up")
	p.logDuration("TIME start", time.Since(started))

	p.upgradeTo("second", 1)
	p.upgradeTo("rescaled", len(hadooptest.NodeHosts))
	jobManager, taskManagers := p.waitForContainers(len(hadooptest.NodeHosts))
	assertEqual(p.T, "hosts with a TaskManager", len(slices.Compact(taskManagers)), len(hadooptest.NodeHosts))
	p.assertHostsInLogs(p.readLogs(), hadooptest.NodeHosts)

	rescaledRun := p.GetStatus(jobName).Run
	server := p.startSupervisor()
	harness.Check(p.T, listJVMs(jobManager, jobManagerClass)[0].Kill())
	started = time.Now()
	p.waitUntil("the recovery", func() bool { return strings.Contains(server.Output(), "has recovered") })
	p.logDuration("TIME recovery", time.Since(started))
	p.waitForOutputGrowth()
	assertEqual(p.T, "run", p.GetStatus(jobName).Run, rescaledRun+1)
	assertEqual(p.T, "applications", len(p.ListApplications()), 1)

	p.Run("stop", jobName)
	records := p.readProcessedRecords()
	p.T.Logf("committed %d numbers, processed %d", p.countOutput(), len(records))
	if p.countOutput() == 0 {
		p.T.Error("the output has a gap after the stop")
	}
	p.Run("down")
	p.waitUntil("the aggregated logs of every node", func() bool {
		return len(listHostsInLogs(p.readLogs())) == len(hadooptest.NodeHosts)
	})
}

// upgradeTo deploys a release, and logs the pause between the last record of the old one and its own first record.
func (p *project) upgradeTo(tag string, parallelism int) {
	p.T.Helper()
	p.writeRelease(tag, parallelism)
	started := time.Now()
	p.Run("up")
	p.logDuration("TIME up for release "+tag, time.Since(started))
	p.waitForOutputGrowth()
	records := p.readProcessedRecords()
	first := slices.IndexFunc(records, func(record harness.ProcessedRecord) bool { return record.Tag == tag })
	if first < 1 {
		p.T.Fatalf("index of the first record of release %s: actual %d, expected at least 1", tag, first)
	}
	isOld := func(record harness.ProcessedRecord) bool { return record.Tag != tag }
	assertEqual(p.T, "the old release ran beside "+tag, slices.ContainsFunc(records[first:], isOld), false)
	p.logDuration("TIME pause before release "+tag, records[first].Time.Sub(records[first-1].Time))
}

var taskManagerHostPattern = regexp.MustCompile(`hostname/address for TaskManager: (node\d)`)

// listHostsInLogs returns the distinct hosts whose TaskManager has its startup message in logs.
func listHostsInLogs(logs string) (hosts []string) {
	for _, match := range taskManagerHostPattern.FindAllStringSubmatch(logs, -1) {
		hosts = append(hosts, match[1])
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// readLogs does not use Run, which would print them.
func (p *project) readLogs() string {
	p.T.Helper()
	logs := p.Start("logs", jobName, "--tail", "0")
	p.WaitUntil("drey logs to exit", logs.HasExited)
	return logs.Output()
}

func (p *project) assertHostsInLogs(logs string, expected []string) {
	p.T.Helper()
	if actual := listHostsInLogs(logs); !slices.Equal(actual, expected) {
		p.T.Errorf("hosts in the logs: actual %v, expected %v\n%s", actual, expected, logs[max(0, len(logs)-2000):])
	}
}
