package main

import (
	"flag"
	"os"
	"slices"
)

var (
	baselineBinary   = flag.String("baseline", "", "the absolute `path` of an earlier drey, which the compare groups also measure")
	comparedJobCount = flag.Int("jobs", 1000, "the number of jobs in the compare groups")
)

// comparedCommands are the commands whose time grows with the number of jobs. They run in the order of allCases.
var comparedCommands = []string{"list", "logs JOB", "up", "doctor", "gc --yes", "down"}

// hdfsTargets are the minimum ratios against the first release, by command.
var hdfsTargets = map[string]float64{"list": 3, "up": 3, "gc --yes": 3, "down": 3}

func listComparisonGroups() (all []group) {
	for _, backend := range storageBackends {
		all = append(all, group{"compare/" + backend.name, func(b *bench) {
			if *baselineBinary == "" {
				return
			}
			// Each binary has its own project, since it may not read the other's journal format.
			size := projectSize{jobCount: *comparedJobCount, journalRunCount: 1}
			b.withFixture(backend.open(b), size, func(current *fixture) {
				earlier := *b
				earlier.drey = *baselineBinary
				earlier.withFixture(current.storageBackend, size, func(baseline *fixture) {
					b.compareCommands(backend.name, current, baseline)
				})
			})
		}})
	}
	return all
}

// compareCommands alternates between the two binaries, so that both meet an equally warm server.
func (b *bench) compareCommands(backend string, current, baseline *fixture) {
	// gc deletes files of a terminated run.
	current.runDrey("restart", targetJob)
	baseline.runDrey("restart", targetJob)
	for _, c := range allCases {
		if !slices.Contains(comparedCommands, c.command) {
			continue
		}
		result := row{label: c.label + ", many jobs, " + backend, baselineLabel: "earlier drey", format: formatSeconds}
		if backend == "hdfs" {
			result.target = hdfsTargets[c.command]
		}
		runCount, kind := current.runCount, textOutput
		if c.stopsAllJobs {
			runCount, kind = 1, jsonOutput
		}
		measure := func(f *fixture, c benchmarkCase) samples {
			return f.measureCase(c, kind, func() string { return f.runDrey(c.buildInvocation(kind, f)...) })
		}
		hasCache := current.cacheDirectory != ""
		var uncached samples
		for range runCount {
			result.baseline = append(result.baseline, measure(baseline, c)...)
			if hasCache && !c.stopsAllJobs {
				uncached = append(uncached, measure(current, c.withEmptyCache())...)
			}
			result.drey = append(result.drey, measure(current, c)...)
		}
		if uncached != nil {
			cold := result
			cold.label, cold.drey = result.label+", empty cache", uncached
			b.table.addRows(cold)
		}
		if hasCache {
			result.label += ", nothing changed since the last command"
		}
		b.table.addRows(result)
	}
}

// withEmptyCache returns c with the deletion of drey's disk cache before each sample.
func (c benchmarkCase) withEmptyCache() benchmarkCase {
	setUp := c.setUp
	c.setUp = func(f *fixture) {
		if setUp != nil {
			setUp(f)
		}
		abortOnError(os.RemoveAll(f.cacheDirectory))
	}
	return c
}
