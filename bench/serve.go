package main

import (
	"fmt"
	"time"

	"drey/bench/servebench"
)

func formatCores(share float64) string { return fmt.Sprintf("%.2f cores", share) }

func benchmarkServe(b *bench) {
	const limit = "the limit"
	for _, scenario := range []struct {
		name            string
		sessions        int
		isAutoscaled    bool
		maxMB, maxCores float64
	}{{"20 sessions", 20, false, 100, 0.1}, {"YARN", 0, false, 100, 0.1}, {"YARN, all autoscaled", 0, true, 150, 0.2}} {
		found := must(servebench.Run(b.ctx, servebench.Options{
			Binary: b.drey, JobCount: 1000, SessionCount: scenario.sessions, HangingFraction: 0.05, IsAutoscaled: scenario.isAutoscaled,
			Duration: time.Duration(b.runCount) * 10 * time.Second, FailureInterval: 2 * time.Second,
		}))
		work := "`serve`, 1,000 simulated jobs on " + scenario.name + ": "
		b.table.addRows(
			row{label: work + "slowest reaction", drey: samples{found.MaxReaction.Seconds()}, baselineLabel: limit, baseline: samples{2}, format: formatSeconds, target: 1},
			row{label: work + "peak memory", drey: samples{found.PeakMB}, baselineLabel: limit, baseline: samples{scenario.maxMB}, format: formatMegabytes, target: 1},
			row{label: work + "CPU", drey: samples{found.Cores}, baselineLabel: limit, baseline: samples{scenario.maxCores}, format: formatCores, target: 1})
	}
}

func benchmarkPage(b *bench) {
	var seconds samples
	for _, duration := range must(servebench.MeasurePage(b.ctx, servebench.Options{Binary: b.drey, JobCount: 1000, SessionCount: 20}, b.runCount)) {
		seconds = append(seconds, duration.Seconds())
	}
	b.table.addRows(row{
		label: "The page, 1,000 simulated jobs: load the list and find a job", drey: seconds, baselineLabel: "the limit", baseline: samples{1}, format: formatSeconds, target: 1,
	})
}
