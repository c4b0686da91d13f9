package cli

import (
	"os"
	"strings"
	"testing"
)

func (p *fakeProject) copyState(jobs string) {
	p.Helper()
	p.requireNoError(os.CopyFS("copy", os.DirFS("state")))
	p.writeJobFile("copy", jobs)
}

func TestCopyNeverRunsTheOriginalsRelease(t *testing.T) {
	p := newFakeProject(t, hostJob)
	t.Setenv("DB_HOST", "production")
	p.expectExit(exitSuccess, "up")
	production := p.getStatus("orders")
	p.copyState(hostJob)
	t.Setenv("DB_HOST", "staging")
	p.flink.MainException.Store(new("java.lang.RuntimeException: broken"))
	p.expectExit(exitFailed, "up orders --from "+strings.Replace(production.LatestSnapshot, "/state/", "/copy/", 1))
	p.flink.MainException.Store(nil)

	for _, command := range []string{"restart orders", "restart orders --fresh", "rollback orders --to 1"} {
		p.expectExit(exitRejected, command, "never runs the original's releases")
	}
	p.assertLiveJobs(production.FlinkJobID)

	p.expectExit(exitSuccess, "up orders")
	p.expectExit(exitRejected, "rollback orders --to 1", "never runs the original's releases")
	t.Setenv("DB_HOST", "other")
	p.expectExit(exitSuccess, "up orders")
	p.expectExit(exitSuccess, "rollback orders --to 3")
	p.assertLiveJobs(production.FlinkJobID, p.expectRun("orders", 5, "staging").FlinkJobID)
}

func TestOnlyAnUpToDateCopyIsOfferedAsAMove(t *testing.T) {
	const moveAdvice = "rename or delete the old directory"
	p := startFakeProject(t)
	expectOutdated := func() {
		t.Helper()
		p.writeJobFile("copy", "orders: {keep: 1}")
		var output strings.Builder
		code := Run([]string{"up"}, &output, &output)
		if text := output.String(); code != exitRejected || !strings.Contains(text, "The copy is outdated") || strings.Contains(text, moveAdvice) {
			t.Fatalf("exit code %d, expected a rejection of an outdated copy:\n%s", code, text)
		}
	}
	p.copyState("orders: {keep: 1}")
	expectOutdated()
	p.writeJobFile("state", "orders: {keep: 1}")
	p.expectExit(exitSuccess, "down")
	expectOutdated()

	p.requireNoError(os.RemoveAll("copy"))
	p.copyState("orders: {keep: 1}")
	p.expectExit(exitRejected, "up", moveAdvice)
	p.expectExit(exitSuccess, "down")
	newest := p.getStatus("orders").LatestSnapshot
	p.requireNoError(os.RemoveAll("state"))
	p.expectExit(exitSuccess, "up")
	p.assertRestoredFrom(newest)
}

func TestCopyStaysACopyWhenEitherDirectoryMoves(t *testing.T) {
	const jobs = "orders: {}, audit: {}"
	p := newFakeProject(t, jobs)
	p.expectExit(exitSuccess, "up")
	orders, audit := p.getStatus("orders").FlinkJobID, p.getStatus("audit").FlinkJobID
	p.copyState(jobs)
	p.expectExit(exitSuccess, "up orders --fresh")

	p.requireNoError(os.Rename("state", "moved"))
	p.expectExit(exitRejected, "cancel audit", "is a copy of")
	p.expectExit(exitSuccess, "down")
	p.assertLiveJobs(orders, audit)

	p.requireNoError(os.Rename("copy", "staging"))
	p.writeJobFile("staging", jobs)
	p.expectExit(exitRejected, "up audit", "is a copy of")
	newest := p.getStatus("orders").LatestSnapshot
	p.expectExit(exitSuccess, "up orders")
	p.assertRestoredFrom(newest)
	p.assertLiveJobs(orders, audit, p.getStatus("orders").FlinkJobID)
}

func TestCopyDeletesAJobWithoutTouchingTheOriginal(t *testing.T) {
	p := newFakeProject(t, "orders: {}, audit: {}")
	p.expectExit(exitSuccess, "up")
	p.expectExit(exitSuccess, "restart audit")
	orders, audit := p.getStatus("orders").FlinkJobID, p.getStatus("audit").FlinkJobID
	p.copyState("orders: {}, third: {}")
	before := p.readStateTree()
	p.expectExit(exitRejected, "delete audit", "--yes")
	p.expectExit(exitSuccess, "delete audit --yes")
	p.expectExit(exitSuccess, "gc --yes", "/copy/shop/audit/")
	p.expectExit(exitSuccess, "up third")
	p.assertLiveJobs(orders, audit, p.getStatus("third").FlinkJobID)
	if p.readStateTree() != before {
		t.Fatal("the copy has changed the original's files")
	}
}

func TestCopyOfAFormat1JournalWithoutSnapshotsIsDetected(t *testing.T) {
	p := startFakeProject(t)
	production := p.getStatus("orders").FlinkJobID
	p.downgradeJournal("directory")
	p.downgradeJournal("reached")
	p.copyState("orders: {keep: 1}")
	p.expectExit(exitRejected, "cancel orders", "is a copy of")
	p.assertLiveJobs(production)

	p.requireNoError(os.Symlink("state", "link"))
	p.writeJobFile("link", "orders: {keep: 1}")
	p.expectExit(exitSuccess, "up", "running as run 1")
	p.writeJobFile("state", "orders: {keep: 1}")
	p.expectExit(exitSuccess, "cancel orders")
	p.assertLiveJobs()
}
