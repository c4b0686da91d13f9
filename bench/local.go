package main

import (
	"archive/zip"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/storage"
)

const stopAndRun = "`flink stop`, `flink run -s`"

var sessionSetup = setup{mode: cluster.Session}

func benchmarkLocalSession(b *bench) {
	var list, stop, gap, memory samples
	b.withScripts(sessionSetup, func(scripts *scriptDeployer) {
		measureStart(scripts)
		list = b.collectSamples(func() float64 { return scripts.timeCommand(scripts.buildClientCommand("list")...) })
		for range b.runCount {
			gap, stop = append(gap, measurePause(scripts)), append(stop, scripts.lastStopSeconds)
		}
		scripts.stopJob()
		memory = samples{scripts.measurePeakMemory(scripts.prepareNextRelease()...)}
	})
	b.withDrey(sessionSetup, func(d *dreyDeployer) {
		d.startJob()
		d.waitForWarmUp()
		newJobSamples := d.sampleFastCommand("status", jobName)
		b.table.addRows(
			row{label: "`list`", drey: d.sampleFastCommand("list"), baselineLabel: "`flink list`", baseline: list, format: formatSeconds, target: 50},
			row{label: "`status`", drey: newJobSamples, baselineLabel: "`flink list`", baseline: list, format: formatSeconds, target: 50},
			row{label: "`up` with nothing to do", drey: d.sampleFastCommand("up"), baselineLabel: "`flink list`", baseline: list, format: formatSeconds, target: 50})

		pauses := b.collectSamples(func() float64 { return measurePause(d) })
		stops := b.collectSamples(func() float64 {
			d.waitForWarmUp()
			defer d.upgradeJob()
			return d.timeCommand(d.drey, "stop", jobName)
		})
		b.table.addRows(
			row{label: "`stop`", drey: stops, baselineLabel: "`flink stop`", baseline: stop, format: formatSeconds, target: 15},
			row{label: "Upgrade pause, local session", drey: pauses, baselineLabel: stopAndRun, baseline: gap, format: formatSeconds, target: 10})

		d.waitForWarmUp()
		d.growJournal(10_000)
		b.table.addRows(row{label: "`status` at 10,000 journal records", drey: d.sampleFastCommand("status", jobName), baselineLabel: "drey, new job", baseline: newJobSamples, format: formatSeconds, target: parityTarget})

		small := samples{d.measurePeakMemory(d.prepareNextRelease()...)}
		d.jar = b.buildPaddedJar(500 << 20)
		large := samples{d.measurePeakMemory(d.prepareNextRelease()...)}
		b.table.addRows(
			row{label: "Peak memory of `up`", drey: small, baselineLabel: "`flink run`", baseline: memory, format: formatMegabytes, target: 3},
			row{label: "Peak memory of `up`, 500 MB jar", drey: large, baselineLabel: "drey, small jar", baseline: small, format: formatMegabytes, target: parityTarget})
	})
}

func benchmarkLocalStart(b *bench) {
	r := row{label: "Cold local start to first record", baselineLabel: "`start-cluster.sh`, `flink run`", format: formatSeconds, target: 2.5}
	b.withScripts(sessionSetup, func(scripts *scriptDeployer) {
		r.baseline = measureStarts(b.getSlowRunCount(), scripts, func(time.Time) {})
	})
	b.withDrey(sessionSetup, func(d *dreyDeployer) {
		d.startJob()
		b.waitForClassArchives()
		r.drey = measureStarts(b.runCount, d, func(time.Time) {})
	})
	b.table.addRows(r)
}

// waitForClassArchives waits for the class-data archives that drey builds after its first start on a machine, and after a
// project's first start on a YARN node.
func (b *bench) waitForClassArchives() {
	b.waitForClassLists(filepath.Join(must(os.UserCacheDir()), "drey", "classes", "*.list"))
	if b.hadoop != nil {
		b.waitForClassLists(b.hadoopConf.Get("yarn.nodemanager.local-dirs") + "/usercache/*/appcache/*/*/drey-classes.list")
	}
}

// waitForClassLists waits until the builds have deleted the files that match the pattern lists.
func (b *bench) waitForClassLists(lists string) {
	// An older list was left by a build that was killed.
	isInUse := func(list string) bool {
		info, err := os.Stat(list)
		return err == nil && time.Since(info.ModTime()) < 5*time.Minute
	}
	b.waitUntil("the removal of "+lists, func() bool { return !slices.ContainsFunc(must(filepath.Glob(lists)), isInUse) })
}

func (d *dreyDeployer) jobDirectory() journal.JobDirectory {
	return journal.JobDirectory(storage.Join(strings.TrimPrefix(d.state, "file://"), d.projectName(), jobName))
}

func (d *dreyDeployer) openJournal() journal.Journal {
	return journal.Journal{Store: newUnsyncedStore(), Dir: d.jobDirectory().Journal()}
}

func (d *dreyDeployer) growJournal(records int64) {
	j := d.openJournal()
	for head := must(j.ReadHead(d.shell.ctx)); head.Number < records; {
		head = head.NewSuccessor(head.State, "padding record", "bench", time.Now())
		abortOnError(j.Append(d.shell.ctx, head))
	}
}

// buildPaddedJar returns a copy of the job's jar with size bytes of incompressible padding.
func (b *bench) buildPaddedJar(size int64) string {
	original := must(zip.OpenReader(b.counterJar))
	defer original.Close()
	file := must(os.Create(filepath.Join(b.createDirectory("jar"), "padded.jar")))
	jar := zip.NewWriter(file)
	for _, entry := range original.File {
		if !entry.FileInfo().IsDir() {
			abortOnError(jar.Copy(entry))
		}
	}
	must(io.CopyN(must(jar.CreateHeader(&zip.FileHeader{Name: "padding", Method: zip.Store})), rand.Reader, size))
	abortOnError(jar.Close())
	abortOnError(file.Close())
	return file.Name()
}
