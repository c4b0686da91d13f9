package cli

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"drey/internal/flink"
)

// startFakeProject starts the job orders, with its state in the directory "state".
func startFakeProject(t *testing.T) *fakeProject {
	p := newFakeProject(t, "orders: {keep: 1}")
	p.expectExit(exitSuccess, "up")
	return p
}

func (p *fakeProject) writeJobFile(state, jobs string) {
	p.writeJobs(jobs)
	content, err := os.ReadFile("drey.yaml")
	p.requireNoError(err)
	p.requireNoError(os.WriteFile("drey.yaml", []byte(strings.Replace(string(content), "state: state", "state: "+state, 1)), 0o600))
}

func (p *fakeProject) listRecords(state string) []string {
	records, err := filepath.Glob(state + "/shop/orders/journal/*/*.json")
	p.requireNoError(err)
	return records
}

// readStateTree returns the path and content of every file in the directory "state".
func (p *fakeProject) readStateTree() string {
	var tree strings.Builder
	p.requireNoError(filepath.WalkDir("state", func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		fmt.Fprintf(&tree, "%s %x\n", path, content)
		return err
	}))
	return tree.String()
}

func (p *fakeProject) assertLiveJobs(expected ...flink.JobID) {
	p.Helper()
	if live := slices.Sorted(slices.Values(p.flink.ListLiveJobs())); !slices.Equal(live, slices.Sorted(slices.Values(expected))) {
		p.Fatalf("the live Flink jobs are %v, expected %v", live, expected)
	}
}

func (p *fakeProject) assertRestoredFrom(expected string) {
	p.Helper()
	if restored := p.getStatus("orders").RestoredFrom; restored != expected {
		p.Fatalf("restored %s, expected %s", restored, expected)
	}
}

// runWithAndWithoutLocations runs a test on this release's journal and on the first release's.
func runWithAndWithoutLocations(t *testing.T, test func(*fakeProject, func())) {
	t.Run("current", func(t *testing.T) { test(startFakeProject(t), func() {}) })
	t.Run("first release", func(t *testing.T) {
		p := startFakeProject(t)
		test(p, func() { p.downgradeJournal("directory") })
	})
}

func TestCopiedStateNeverActsOnTheOriginal(t *testing.T) {
	runWithAndWithoutLocations(t, func(p *fakeProject, downgrade func()) {
		downgrade()
		production := p.getStatus("orders")
		p.requireNoError(os.CopyFS("copy", os.DirFS("state")))
		before := p.readStateTree()
		p.writeJobFile("copy", "orders: {parallelism: 2}")
		newest := strings.Replace(production.LatestSnapshot, "/state/", "/copy/", 1)
		for _, command := range []string{
			"up", "up --yes", "plan", "restart orders", "restart orders --fresh", "rollback orders", "stop orders", "cancel orders",
			"savepoint orders", "adopt orders " + string(production.FlinkJobID) + " --yes",
		} {
			p.expectExit(exitRejected, command, "is a copy of", "drey up orders --from "+newest)
		}
		p.expectExit(exitSuccess, "down --yes", "is a copy of")
		p.expectExit(exitRejected, "up", "is a copy of")
		p.expectExit(exitSuccess, "list", "stopped")
		p.expectExit(exitSuccess, "gc --yes")
		p.assertLiveJobs(production.FlinkJobID)

		// A failed first start does not fall back on the original's release.
		failure := "java.lang.RuntimeException: broken"
		p.flink.MainException.Store(&failure)
		p.expectExit(exitFailed, "up orders --from "+newest, "broken")
		p.flink.MainException.Store(nil)
		p.expectExit(exitFailed, "rollback orders", "no earlier good release")

		p.expectExit(exitSuccess, "up orders --from "+newest)
		p.assertRestoredFrom(newest)
		p.expectExit(exitSuccess, "restart orders")
		p.assertLiveJobs(production.FlinkJobID, p.getStatus("orders").FlinkJobID)
		if p.readStateTree() != before {
			p.Fatal("the copy has changed the original's files")
		}

		// Both deployments take new jobs and new runs beside each other.
		p.writeJobFile("copy", "orders: {parallelism: 2}, audit: {}")
		p.expectExit(exitSuccess, "up audit")
		p.writeJobFile("state", "orders: {parallelism: 3}, audit: {}")
		p.expectExit(exitSuccess, "up orders")
		p.expectExit(exitSuccess, "up audit --fresh")
		p.expectExit(exitSuccess, "down")
		if liveCount := len(p.flink.ListLiveJobs()); liveCount != 2 {
			p.Fatalf("%d jobs are live, expected the copy's 2", liveCount)
		}
	})
}

func TestCopyOfAnInvisibleLiveOriginalNeedsConfirmation(t *testing.T) {
	p := startFakeProject(t)
	production := p.getStatus("orders")
	newest := slices.Max(p.listRecords("state"))
	content, err := os.ReadFile(newest)
	p.requireNoError(err)
	p.requireNoError(os.WriteFile(newest, regexp.MustCompile(`"by": ".*"`).ReplaceAll(content, []byte(`"by": "ops@gateway.invalid"`)), 0o600))
	p.requireNoError(os.Rename("state", "copy"))
	p.writeJobFile("copy", "orders: {keep: 1}")
	p.expectExit(exitRejected, "cancel orders", "may be a copy", "not on this machine")
	p.expectExit(exitRejected, "up orders --fresh", "--fresh --yes")
	p.expectExit(exitSuccess, "up orders --fresh --yes")
	p.assertLiveJobs(production.FlinkJobID, p.getStatus("orders").FlinkJobID)
}

func TestMovedStateResumesFromItsNewestSnapshot(t *testing.T) {
	for _, command := range []string{"stop orders", "cancel orders"} {
		t.Run(command, func(t *testing.T) {
			runWithAndWithoutLocations(t, func(p *fakeProject, downgrade func()) {
				p.expectExit(exitSuccess, "restart orders")
				p.expectExit(exitSuccess, command)
				downgrade()
				newest := strings.Replace(p.getStatus("orders").LatestSnapshot, "/state/", "/moved/", 1)
				p.requireNoError(os.Rename("state", "moved"))
				p.writeJobFile("moved", "orders: {keep: 1}")
				p.expectExit(exitSuccess, "plan orders", newest)
				p.expectExit(exitSuccess, "up orders")
				p.assertRestoredFrom(newest)
				p.expectExit(exitSuccess, "gc --yes", "/moved/shop/orders/savepoints/1-")
			})
		})
	}
}

func TestStateMovedUnderALiveRunLosesNoCheckpoint(t *testing.T) {
	p := startFakeProject(t)
	p.requireNoError(os.Rename("state", "moved"))
	p.writeJobFile("moved", "orders: {keep: 1}")
	p.expectExit(exitSuccess, "up orders --yes", "running as run 2")
	if restored := p.getStatus("orders").RestoredFrom; !strings.Contains(restored, "/moved/shop/orders/savepoints/") {
		t.Fatalf("restored %s, expected a savepoint in the new directory", restored)
	}

	id := p.getStatus("orders").FlinkJobID
	p.requireNoError(os.Rename("moved", "third"))
	newest, err := p.flink.TakeCheckpoint(t.Context(), id)
	p.requireNoError(err)
	p.writeJobFile("third", "orders: {keep: 1}")
	p.expectExit(exitSuccess, "cancel orders --yes")
	p.expectExit(exitSuccess, "up orders")
	p.assertRestoredFrom(newest)
}

func TestSecondPathToTheStateIsNoCopy(t *testing.T) {
	runWithAndWithoutLocations(t, func(p *fakeProject, downgrade func()) {
		downgrade()
		p.requireNoError(os.Symlink("state", "link"))
		p.writeJobFile("link", "orders: {keep: 1}")
		p.expectExit(exitSuccess, "up", "running as run 1")
		p.expectExit(exitSuccess, "stop orders")
		newest := strings.Replace(p.getStatus("orders").LatestSnapshot, "/link/", "/state/", 1)
		p.writeJobFile("state", "orders: {keep: 1}")
		p.expectExit(exitSuccess, "up orders")
		p.assertRestoredFrom(newest)
		p.assertLiveJobs(p.getStatus("orders").FlinkJobID)
	})
}
