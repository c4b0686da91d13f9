package main

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"drey/bench/servebench"
)

// A cell gets no further sample once it has taken this long, including its setup.
const cellTimeBudget = 150 * time.Millisecond

var (
	storageBackends = []struct {
		name, heading string
		open          func(*bench) storageBackend
	}{{"directory", "In a local directory", openDirectory}, {"hdfs", "On HDFS", openHDFS}, {"s3", "On S3", openS3}}

	projectSizes = []projectSize{
		{name: "one", heading: "1 job", jobCount: 1, journalRunCount: 1},
		{name: "large", heading: "1 job, large state", jobCount: 1, journalRunCount: 200, fileCount: 5000},
		{name: "many", heading: "1,000 jobs", jobCount: 1000, journalRunCount: 1},
	}
)

// interfaceKind is the interface through which a command is invoked.
type interfaceKind int

const (
	textOutput interfaceKind = iota
	jsonOutput
	httpAPI
)

type cell struct{ backend, size, caseLabel string }

// matrix holds the samples, in seconds, of each cell for each interface.
type matrix map[cell][httpAPI + 1]samples

func listMatrixGroups() (all []group) {
	for _, backend := range storageBackends {
		for _, size := range projectSizes {
			all = append(all, group{"matrix/" + backend.name + "/" + size.name, func(b *bench) {
				b.withFixture(backend.open(b), size, func(f *fixture) { f.measureAll(backend.name) })
			}})
		}
	}
	return append(all, listComparisonGroups()...)
}

// measureAll runs serve only while the API is measured, and runs the read cases before the write cases.
func (f *fixture) measureAll(backend string) {
	measure := func(cases []benchmarkCase, kind interfaceKind, invoke func(line []string) string) {
		for _, c := range cases {
			if line := c.buildInvocation(kind, f); line != nil {
				at := cell{backend, f.name, c.label}
				found := f.matrix[at]
				found[kind] = f.measureCase(c, kind, func() string { return invoke(line) })
				f.matrix[at] = found
			}
		}
	}
	command := func(line []string) string { return f.runDrey(line...) }
	measure(readCases, textOutput, command)
	measure(readCases, jsonOutput, command)

	server := must(servebench.Serve(f.shell.ctx, f.dreyCommand, filepath.Join(f.shell.dir, "serve.log")))
	err := catchFailure(func() {
		measure(allCases, httpAPI, func(line []string) string { return must(server.Call(f.shell.ctx, line[0], line[1])) })
	})
	abortOnError(server.Stop())
	abortOnError(err)

	for i := range writeCases {
		measure(writeCases[i:i+1], textOutput, command)
		measure(writeCases[i:i+1], jsonOutput, command)
	}
}

func (f *fixture) measureCase(c benchmarkCase, kind interfaceKind, invoke func() string) (all samples) {
	for start := time.Now(); len(all) == 0 || len(all) < 3*f.runCount && time.Since(start) < cellTimeBudget; {
		if c.setUp != nil {
			c.setUp(f)
		}
		var output string
		all = append(all, measureSeconds(func() { output = invoke() }))
		if kind == textOutput && !strings.Contains(output, c.expectedText) {
			abortOnError(fmt.Errorf("%s printed:\n%.2000s\nexpected %q in it", c.label, output, c.expectedText))
		}
		if kind == jsonOutput && !json.Valid([]byte(output)) {
			abortOnError(fmt.Errorf("%s printed invalid JSON:\n%.2000s", c.label, output))
		}
		if c.stopsAllJobs && f.jobCount > 1 {
			break
		}
	}
	return all
}

// printTables prints one table for each storage backend, with a column for each measured project size.
func (m matrix) printTables(out io.Writer, markdown bool) {
	for _, backend := range storageBackends {
		lines := [][]string{{backend.heading + ", ms: CLI / JSON / API"}}
		for _, c := range allCases {
			lines = append(lines, []string{c.label})
		}
		for _, size := range projectSizes {
			if _, measured := m[cell{backend.name, size.name, allCases[0].label}]; !measured {
				continue
			}
			lines[0] = append(lines[0], size.heading)
			for i, c := range allCases {
				var parts []string
				for _, found := range m[cell{backend.name, size.name, c.label}] {
					parts = append(parts, formatMillis(found))
				}
				lines[i+1] = append(lines[i+1], strings.Join(parts, " / "))
			}
		}
		if len(lines[0]) > 1 {
			printLines(out, lines, markdown, 0)
		}
	}
}

func formatMillis(f samples) string {
	switch {
	case len(f) == 0:
		return "-"
	case f.median() < 0.001:
		return fmt.Sprintf("%.1f", f.median()*1000)
	}
	return fmt.Sprintf("%.0f", f.median()*1000)
}
