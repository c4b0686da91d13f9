package main

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	installer "drey/test/fixture"
	"drey/test/hadooptest"
	"drey/test/harness"
)

const (
	checkpointInterval = "10s"
	// The JVMs have warmed up after this many records, which take about three seconds.
	warmUpRecordCount = 600
)

// setup is the configuration that both deployers use.
type setup struct {
	mode cluster.Mode
	// hadoop is nil on a local cluster.
	hadoop *hadooptest.Cluster
	// stateMegabytes is the size of the job's keyed state.
	stateMegabytes int
	config         flink.Config
	// program is nil for the Counter jar.
	program *program
	// flinkVersion is empty for the version of -flink.
	flinkVersion flink.Version
}

// buildConfig sets the sizes of Flink's default configuration explicitly, since drey's defaults differ.
func (s setup) buildConfig() flink.Config {
	config := flink.Config{
		"jobmanager.memory.process.size": "1600m", "taskmanager.memory.process.size": "1728m", "taskmanager.numberOfTaskSlots": "1",
		"execution.checkpointing.num-retained": "3",
	}
	maps.Copy(config, s.config)
	return config
}

// job is one deployer's Counter job, which logs the release and the time of each record.
type job struct {
	*bench
	setup
	shell
	flink dist.Distribution
	// java is set on a local cluster.
	java    dist.Java
	state   string
	release int
}

// localJava is the Java of both deployers without Hadoop, where Flink's client fails on Java 25 (FLINK-38503).
var localJava = dist.JavaRange{Program: "Flink's client", Oldest: 17, Newest: 17}

func (b *bench) newJob(prefix string, s setup) job {
	b.ensureFlink()
	dir := b.createDirectory(prefix)
	j := job{bench: b, setup: s, shell: shell{ctx: b.ctx, dir: dir}, state: "file://" + filepath.Join(dir, "state")}
	j.flink = must(harness.InstallFlink(b.ctx, cmp.Or(s.flinkVersion, harness.Version())))
	if s.hadoop != nil {
		j.state = s.hadoop.HDFS + "/team/" + filepath.Base(dir)
		j.env = s.hadoop.EnvAs(hadooptest.Owner)
	} else {
		j.java = must(installer.ProvideJava(b.ctx, localJava))
		j.env = []string{"JAVA_HOME=" + j.java.Home}
	}
	return j
}

func (j *job) path(name string) string { return filepath.Join(j.shell.dir, name) }

func (j *job) buildArgs() []string {
	return []string{"out=file://" + j.path("out"), "recordLog=" + j.path("record-log"), fmt.Sprint("tag=", j.release), fmt.Sprint("stateMB=", j.stateMegabytes)}
}

// listRecords returns the records that the latest release has processed after since.
func (j *job) listRecords(since time.Time) []harness.ProcessedRecord {
	tag := fmt.Sprint(j.release)
	return slices.DeleteFunc(must(harness.ReadProcessedRecords(j.path("record-log"))), func(s harness.ProcessedRecord) bool { return s.Tag != tag || s.Time.Before(since) })
}

func (j *job) waitForRecords(since time.Time, count int) {
	j.waitUntil("records in "+j.path("record-log"), func() bool { return len(j.listRecords(since)) >= count })
}

func (j *job) waitForWarmUp() { j.waitForRecords(time.Time{}, warmUpRecordCount) }

// findLongestPause returns the longest interval between two consecutive records of any release.
func (j *job) findLongestPause(since time.Time) (longest time.Duration) {
	records := must(harness.ReadProcessedRecords(j.path("record-log")))
	for i, record := range records[1:] {
		if record.Time.After(since) {
			longest = max(longest, record.Time.Sub(records[i].Time))
		}
	}
	return longest
}

// deployer deploys the job with drey or with Flink's scripts.
type deployer interface {
	// startJob starts a cluster and the job, with no state.
	startJob()
	// upgradeJob deploys the next release with the job's state.
	upgradeJob()
	terminateClusters()
	listRecords(since time.Time) []harness.ProcessedRecord
	waitForRecords(since time.Time, count int)
	findLongestPause(since time.Time) time.Duration
}

// measureStart returns the seconds from the first command to the first record.
func measureStart(s deployer) float64 {
	start := time.Now()
	s.startJob()
	s.waitForRecords(start, 1)
	return s.listRecords(start)[0].Time.Sub(start).Seconds()
}

// measurePause returns the longest interval between two records, from an upgrade's first command until the new release
// has warmed up.
func measurePause(s deployer) float64 {
	s.waitForRecords(time.Time{}, warmUpRecordCount)
	start := time.Now()
	s.upgradeJob()
	s.waitForRecords(start, warmUpRecordCount)
	return s.findLongestPause(start).Seconds()
}

// measureStarts measures cold starts: it terminates the deployer's clusters before each.
func measureStarts(times int, s deployer, afterEach func(startedAt time.Time)) samples {
	return repeatMeasurement(times, func() float64 {
		s.terminateClusters()
		defer afterEach(time.Now())
		return measureStart(s)
	})
}
