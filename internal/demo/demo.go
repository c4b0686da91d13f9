// Package demo copies the example project, writes numbered measurements to its input and counts its output.
package demo

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"drey/examples"
	"drey/internal/concurrent"
)

const (
	sensorCount         = 3
	measurementsPerFile = 50
	feedInterval        = 200 * time.Millisecond
)

// The measurements cross the end of a month, so that the saver writes more than one partition.
var firstMeasurementTime = time.Date(2026, time.January, 31, 23, 0, 0, 0, time.UTC)

// Example is a copy of examples/bbdata in its own directory.
type Example struct{ Dir string }

// New copies the example into a new temporary directory, under a unique project name.
func New() (Example, error) {
	dir, err := os.MkdirTemp("", "drey-demo-")
	if err != nil {
		return Example{}, err
	}
	example := Example{dir}
	files, err := fs.Sub(examples.BBData, "bbdata")
	if err != nil {
		return example, err
	}
	if err := os.CopyFS(dir, files); err != nil {
		return example, err
	}
	for _, name := range []string{"measures", "augmented"} {
		if err := os.Mkdir(example.dataPath(name), 0o700); err != nil {
			return example, err
		}
	}
	jobFile, err := os.ReadFile(example.JobFile())
	if err != nil {
		return example, err
	}
	jobFile = bytes.Replace(jobFile, []byte("project: bbdata"), []byte("project: "+filepath.Base(dir)), 1)
	return example, os.WriteFile(example.JobFile(), jobFile, 0o600)
}

// JobFile is the path of the example's drey.yaml.
func (e Example) JobFile() string { return filepath.Join(e.Dir, "drey.yaml") }

func (e Example) dataPath(names ...string) string {
	return filepath.Join(e.Dir, "data", filepath.Join(names...))
}

// WriteMeasurements writes measurements numbered from 1 until ctx ends, and returns their count.
func (e Example) WriteMeasurements(ctx context.Context) (int, error) {
	for sent := 0; ; {
		var lines bytes.Buffer
		for id := sent + 1; id <= sent+measurementsPerFile; id++ {
			timestamp := firstMeasurementTime.Add(time.Duration(id) * 10 * time.Second)
			fmt.Fprintf(&lines, "%d,%d,%s,%d.5\n", id, id%sensorCount+1, timestamp.Format(time.DateTime), id%40)
		}
		// Flink ignores names that start with a dot, so it never reads a partial file.
		name := fmt.Sprintf("%08d.csv", sent)
		if err := os.WriteFile(e.dataPath("measures", "."+name), lines.Bytes(), 0o600); err != nil {
			return sent, err
		}
		if err := os.Rename(e.dataPath("measures", "."+name), e.dataPath("measures", name)); err != nil {
			return sent, err
		}
		sent += measurementsPerFile
		if concurrent.Sleep(ctx, feedInterval) != nil {
			return sent, nil //nolint:nilerr // The caller ends ctx to stop the input.
		}
	}
}

// OutputCounts counts the saver's committed output.
type OutputCounts struct{ Distinct, Repeated int }

// CountOutput reads the files that the saver has committed.
func (e Example) CountOutput() (OutputCounts, error) {
	var counts OutputCounts
	parts, err := fs.Glob(os.DirFS(e.dataPath()), "saved/*/*/part-*")
	if err != nil {
		return counts, err
	}
	observedIDs := map[int]bool{}
	for _, part := range parts {
		content, err := os.ReadFile(e.dataPath(part))
		if err != nil {
			return counts, err
		}
		for line := range strings.Lines(string(content)) {
			field, _, _ := strings.Cut(line, ",")
			id, err := strconv.Atoi(field)
			if err != nil {
				return counts, fmt.Errorf("%s contains a line that is not a measurement: %q", e.dataPath(part), line)
			}
			if observedIDs[id] {
				counts.Repeated++
			}
			observedIDs[id] = true
		}
	}
	counts.Distinct = len(observedIDs)
	return counts, nil
}

// WaitForOutput waits until the output has at least minCount distinct measurements, or until ctx ends.
func (e Example) WaitForOutput(ctx context.Context, minCount int) (counts OutputCounts, err error) {
	err = concurrent.WaitUntil(ctx, feedInterval, func() (_ bool, err error) {
		counts, err = e.CountOutput()
		return counts.Distinct >= minCount, err
	})
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("only %d of %d measurements were saved: %w", counts.Distinct, minCount, context.Cause(ctx))
	}
	return counts, err
}
