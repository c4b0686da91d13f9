// Package test runs drey end to end, on real Flink, YARN and HDFS.
package test

import (
	"testing"

	"drey/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

type (
	project = harness.Project
	jobs    = harness.Map
	keys    = harness.Map
)

const (
	exitFailed   = 1
	exitUsage    = 2
	exitRejected = 3
	exitUnknown  = 4
)

// newProject marks the test as parallel, since it spends most of its time waiting.
func newProject(t *testing.T) *project {
	t.Helper()
	t.Parallel()
	return harness.New(t)
}

// runOnEveryVersion runs a test on the Flink under test and on the other supported lines.
func runOnEveryVersion(t *testing.T, test func(*testing.T, *project)) {
	t.Parallel()
	for _, version := range append(harness.OtherVersions(), harness.Version()) {
		t.Run(string(version), func(t *testing.T) {
			p := newProject(t)
			p.Flink = version
			test(t, p)
		})
	}
}

func assertEqual[T comparable](t testing.TB, description string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("%s: actual %v, expected %v", description, actual, expected)
	}
}

func assertRunState(p *project, job string, expectedRun int, expectedState string) {
	p.T.Helper()
	if actual := p.GetStatus(job); actual.Run != expectedRun || string(actual.State) != expectedState {
		p.T.Fatalf("%s: run %d is %s, expected run %d to be %s", job, actual.Run, actual.State, expectedRun, expectedState)
	}
}

// gcResult is the part of the output of gc --json that tests check.
type gcResult struct {
	Deleted bool
	Files   int
	Project struct{ Garbage []any }
	Jobs    []struct{ Garbage, Snapshots []any }
}

func runGC(p *project) (result gcResult) {
	p.T.Helper()
	p.RunJSON(&result, "gc", "--yes")
	return result
}
