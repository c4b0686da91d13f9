package main

import (
	"fmt"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
)

const stopAndStartCluster = "`flink stop`, `standalone-job.sh -s`"

func benchmarkSmallUpgrade(b *bench) {
	b.compareUpgrades(setup{mode: cluster.Application},
		row{label: "Upgrade pause, local application", baselineLabel: stopAndStartCluster, target: 15})
}

func formatLargeUpgradeLabel(stateMegabytes int) string {
	return fmt.Sprintf("Upgrade pause, %s of RocksDB", formatStateSize(stateMegabytes))
}

func formatStateSize(megabytes int) string { return fmt.Sprintf("%g GB", float64(megabytes)/1024) }

func withRocksDBState(s setup, stateMegabytes int) setup {
	s.stateMegabytes, s.config = stateMegabytes, flink.Config{"state.backend.type": "rocksdb", "execution.checkpointing.incremental": "true"}
	return s
}

func benchmarkLargeUpgrade(b *bench) {
	b.compareUpgrades(withRocksDBState(setup{mode: cluster.Application}, b.largeStateMegabytes),
		row{label: formatLargeUpgradeLabel(b.largeStateMegabytes), baselineLabel: stopAndStartCluster, target: 4})
}

// benchmarkLargerUpgrade has a baseline only after benchmarkLargeUpgrade.
func benchmarkLargerUpgrade(b *bench) {
	const stateFactor, maxGrowth = 4, 1.5
	r := row{label: formatLargeUpgradeLabel(stateFactor * b.largeStateMegabytes), format: formatSeconds, target: 1 / maxGrowth}
	r.baselineLabel, r.baseline = "drey, "+formatStateSize(b.largeStateMegabytes), b.table.findRow(formatLargeUpgradeLabel(b.largeStateMegabytes)).drey
	r.drey, r.lowerBound = b.measureUpgrades(withRocksDBState(setup{mode: cluster.Application}, stateFactor*b.largeStateMegabytes))
	b.table.addRows(r)
}

// startWithState returns once the job has all of its state. Each step has its own timeout.
func startWithState(d deployer, stateMegabytes int) {
	const stepMegabytes = 512
	d.startJob()
	for count := 0; count <= stateMegabytes; count += stepMegabytes {
		d.waitForRecords(time.Time{}, count+warmUpRecordCount)
	}
}

func (b *bench) measureUpgrades(s setup) (pauses, lowerBounds samples) {
	b.withDrey(s, func(d *dreyDeployer) {
		startWithState(d, s.stateMegabytes)
		b.waitForClassArchives()
		pauses, lowerBounds = d.measurePauses()
	})
	return pauses, lowerBounds
}

func (b *bench) compareUpgrades(s setup, r row) {
	var native samples
	b.withScripts(s, func(scripts *scriptDeployer) {
		startWithState(scripts, s.stateMegabytes)
		r.baseline = repeatMeasurement(b.getSlowRunCount(), func() float64 { return measurePause(scripts) })
		if s.stateMegabytes > 0 {
			scripts.format = "native"
			native = repeatMeasurement(b.getSlowRunCount(), func() float64 { return measurePause(scripts) })
		}
	})
	r.drey, r.lowerBound = b.measureUpgrades(s)
	r.format = formatSeconds
	b.table.addRows(r)
	if native != nil {
		r.baselineLabel, r.baseline, r.target = "the same with `--type native`", native, 10
		b.table.addRows(r)
	}
}
