package cli

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"drey/internal/query"
)

func TestRenameKeepsStateHistoryAndTheRunningJob(t *testing.T) {
	p := newFakeProject(t, "orders: {display-name: shop, keep: 1}")
	p.expectExit(exitSuccess, "up")
	p.expectExit(exitSuccess, "restart orders")
	before := p.getStatus("orders")
	for range 2 {
		p.expectExit(exitSuccess, "rename orders sales", "sales: renamed from orders")
	}
	p.expectExit(exitRejected, "up", "orders: was renamed to sales")
	p.expectExit(exitRejected, "stop orders", "run drey stop sales")
	p.expectExit(exitRejected, "cancel orders", "run drey cancel sales")

	p.writeJobs("sales: {display-name: shop, keep: 1}")
	p.expectExit(exitSuccess, "up", "sales: running as run 2")
	if list := p.expectExit(exitSuccess, "list"); strings.Contains(list, "orders") || p.getStatus("sales").FlinkJobID != before.FlinkJobID {
		t.Errorf("expected only sales, as Flink job %s:\n%s", before.FlinkJobID, list)
	}
	p.expectExit(exitSuccess, "history sales", "run 1, savepoint-")
	newest := p.takeCheckpoint("sales")
	p.failJob("sales", "Boom")
	p.expectExit(exitSuccess, "gc --yes")
	p.expectExit(exitSuccess, "verify sales", newest+" is intact")
	p.expectExit(exitSuccess, "up")
	p.expectRestored("sales", 3, newest)

	// A new job with the former name shares nothing with the renamed one.
	p.writeJobs("sales: {display-name: shop}, orders: ")
	p.expectExit(exitRejected, "up orders --from "+newest, "belongs to sales")
	p.expectExit(exitSuccess, "up orders --fresh")
	p.expectRestored("orders", 1, "")
	p.expectExit(exitRejected, "rename sales orders", "orders has state of its own")
	if live := p.flink.ListLiveJobs(); len(live) != 2 {
		t.Errorf("%v run, expected two jobs", live)
	}

	p.expectExit(exitSuccess, "stop orders")
	p.expectExit(exitSuccess, "delete orders --yes")
	p.expectExit(exitSuccess, "rename sales orders")
	p.writeJobs("orders: {display-name: shop}")
	p.expectExit(exitSuccess, "up", "orders: running as run 3")
	if list := p.expectExit(exitSuccess, "list"); strings.Count(list, "\n") != 2 {
		t.Errorf("expected one job:\n%s", list)
	}
}

func TestRenameRejectsInvalidNames(t *testing.T) {
	p := newFakeProject(t, "orders: ")
	p.expectExit(exitUsage, "rename orders ../sales", "is not a valid job name")
	p.expectExit(exitUsage, "rename orders orders", "both")
	p.expectExit(exitFailed, "rename orders sales", `no job "orders" with state`)
	expectNoState(t)
}

func TestAFinishedJobDoesNotRunAgainUnderAnotherName(t *testing.T) {
	p := newFakeProject(t, "daily: {args: [monday]}")
	p.expectExit(exitSuccess, "up")
	p.finishJob("daily")
	p.writeJobs("nightly: {args: [monday]}")
	p.expectExit(exitRejected, "up", "drey rename daily nightly")
	p.writeJobs("nightly: {args: [tuesday]}")
	p.expectExit(exitSuccess, "up", "running as run 1")
}

func TestAfterDeleteGCDeletesWhatNoOtherJobNeeds(t *testing.T) {
	p := newFakeProject(t, "orders: , sales: ")
	p.expectExit(exitSuccess, "up orders")
	borrowed, manual := p.savepointOrders(), p.savepointOrders()
	p.expectExit(exitSuccess, "up sales --yes --from "+borrowed)
	p.expectExit(exitRejected, "delete orders --yes", "drey stop orders")
	p.expectExit(exitSuccess, "stop orders")
	newest := p.getStatus("orders").LatestSnapshot
	p.expectExit(exitRejected, "delete orders", "--yes")
	p.expectExit(exitSuccess, "gc --yes")
	p.expectExit(exitSuccess, "verify "+newest)

	for range 2 {
		p.expectExit(exitSuccess, "delete orders --yes", "orders: deleted")
	}
	p.expectExit(exitSuccess, "up", "orders: was deleted")
	p.expectExit(exitRejected, "up orders", "--fresh")
	p.writeJobs("sales: , returns: ")
	p.expectExit(exitSuccess, "up", "returns: running as run 1")
	if list := p.expectExit(exitSuccess, "list"); strings.Contains(list, "orders") {
		t.Errorf("the deleted job is listed:\n%s", list)
	}
	p.expectExit(exitSuccess, "history orders", "stopped")

	p.expectExit(exitSuccess, "gc --yes")
	p.expectExit(exitSuccess, "verify "+borrowed)
	checkpoints, err := filepath.Glob("state/shop/orders/checkpoints/*")
	p.requireNoError(err)
	for _, path := range append(checkpoints, manual, newest) {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("gc kept %s", path)
		}
	}
	if checksums, err := os.ReadDir("state/shop/orders/checksums"); err != nil || len(checksums) != 1 {
		t.Errorf("gc kept the checksums %v (%v), expected only that of %s", checksums, err, borrowed)
	}
	p.writeJobs("orders: , sales: , returns: ")
	p.expectExit(exitSuccess, "up orders --fresh")
	p.expectRestored("orders", 2, "")
}

func TestFromTakesANameARunOrATime(t *testing.T) {
	p := newFakeProject(t, "orders: ")
	p.expectExit(exitSuccess, "up")
	second, third := p.takeCheckpoint("orders"), p.takeCheckpoint("orders")
	for hour, path := range []string{filepath.Join(filepath.Dir(second), "chk-1"), second, third} {
		written := time.Date(2026, 5, 4, 10+hour, 0, 0, 0, time.Local)
		p.requireNoError(os.Chtimes(filepath.Join(path, "_metadata"), written, written))
	}
	p.expectExit(exitSuccess, "restart orders --from 1")
	stopSavepoint := p.getStatus("orders").RestoredFrom
	p.expectExit(exitRejected, "restart orders --from 2026-05-04", "no stored snapshot matches")
	p.expectExit(exitRejected, "restart orders --from 9", "no stored snapshot matches")

	for range 2 {
		expectCommand(t, []string{"up", "orders", "--from", "2026-05-04 11:59:59"}, exitSuccess)
		p.expectRestored("orders", 3, second)
	}
	p.expectExit(exitRejected, "restart orders --from chk-3", `runs 3 and 1 both have a chk-3`)
	expectCommand(t, []string{"restart", "orders", "--from", "run 1, chk-3"}, exitSuccess)
	p.expectRestored("orders", 4, third)
	for i, reference := range []string{filepath.Base(stopSavepoint), "1"} {
		p.expectExit(exitSuccess, "restart orders --from "+reference)
		p.expectRestored("orders", 5+i, stopSavepoint)
	}
}

func TestRollbackToReachesAnyStoredRelease(t *testing.T) {
	p := newFakeProject(t, "")
	t.Setenv("TARGET", "first")
	for i, args := range []string{`"${TARGET}"`, "v2", "v3", "v4", `"${TARGET}"`} {
		p.writeJobs("orders: {args: [" + args + "]}")
		p.writeJar("job.jar", time.Time{}, "Main.class", strings.Repeat("code", i))
		p.expectExit(exitSuccess, "up")
		t.Setenv("TARGET", "second")
	}
	for range 2 {
		p.expectExit(exitSuccess, "rollback orders --to 1")
		if status := p.expectRun("orders", 6, "first"); !strings.Contains(status.RestoredFrom, "/savepoints/5-") {
			t.Errorf("run 6 restored %s, expected the state of run 5", status.RestoredFrom)
		}
	}
	p.expectExit(exitSuccess, "gc --yes")
	p.expectExit(exitRejected, "rollback orders --to 2", "no longer stored")
	p.expectExit(exitFailed, "rollback orders --to 7", "has no run 7")
	p.expectExit(exitUsage, "rollback orders --to 0", "drey history")
	p.expectRun("orders", 6, "first")
}

// writeJar takes pairs of an entry's name and its content.
func (p *fakeProject) writeJar(path string, modified time.Time, entries ...string) string {
	p.Helper()
	var jar bytes.Buffer
	archive := zip.NewWriter(&jar)
	for i := 0; i < len(entries); i += 2 {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: entries[i], Modified: modified, Method: zip.Deflate})
		p.requireNoError(err)
		_, err = entry.Write([]byte(entries[i+1]))
		p.requireNoError(err)
	}
	p.requireNoError(archive.Close())
	p.requireNoError(os.WriteFile(path, jar.Bytes(), 0o600))
	return jar.String()
}

func TestAJarRebuiltWithOnlyNewTimestampsIsNoUpgrade(t *testing.T) {
	p := newFakeProject(t, "orders: {libs: [lib.jar]}")
	buildTime := time.Date(2026, 5, 4, 12, 0, 0, 0, time.UTC)
	build := func(libCode string) {
		buildTime = buildTime.Add(time.Hour)
		lib := p.writeJar("lib.jar", buildTime, "Lib.class", libCode)
		p.writeJar("job.jar", buildTime, "Main.class", "code", "lib/nested.jar", lib,
			"META-INF/maven/shop/job/pom.properties", "#"+buildTime.String()+"\nversion=1\n")
	}
	build("v1")
	p.expectExit(exitSuccess, "up")
	build("v1")
	p.expectExit(exitSuccess, "up", "running as run 1")

	p.downgradeJournal("entriesSha256")
	build("v1")
	p.expectExit(exitSuccess, "plan --exit-code", "up to date")
	p.expectExit(exitSuccess, "up", "running as run 1")
	build("v2")
	p.expectExit(exitSuccess, "up", "running as run 2")
}

func TestLogsOfARunEndWithItsRootCause(t *testing.T) {
	p := newFakeProject(t, "orders: ")
	p.expectExit(exitSuccess, "up")
	p.failJob("orders", "JobException: recovery is suppressed\nCaused by: java.io.IOException: disk full\n\tat shop.Sink.write(Sink.java:7)")
	p.expectExit(exitSuccess, "up")
	p.expectExit(exitSuccess, "logs orders --run 1", "==> root cause of run 1 <==\njava.io.IOException: disk full\nat shop.Sink.write")
	if output := p.expectExit(exitSuccess, "logs orders --run 2"); strings.Contains(output, "disk full") {
		t.Errorf("run 2 shows the failure of run 1:\n%s", output)
	}
}

func TestErrorsAreJSONWithTheJSONFlag(t *testing.T) {
	newFakeProject(t, "orders: ")
	for line, code := range map[string]int{
		"status ordres --json": exitUsage, "up --frsh --json": exitUsage, "list --json -f absent.yaml": exitUsage,
		"savepoint orders --json": exitFailed, "logs orders --json": exitFailed, "inspect nowhere --json": exitFailed,
	} {
		var stdout, stderr bytes.Buffer
		var failure struct {
			Error    string
			ExitCode int
		}
		actual := Run(strings.Fields(line), &stdout, &stderr)
		if err := json.Unmarshal(stdout.Bytes(), &failure); err != nil || failure.Error == "" || failure.ExitCode != code || actual != code || stderr.Len() > 0 {
			t.Errorf("drey %s: exit %d, expected %d and only JSON (%v):\n%s%s", line, actual, code, err, &stdout, &stderr)
		}
	}
}

// With this bit flipped, a metadata file still parses.
const lastBitOfID = 15 * 8

// flipBit returns a function that undoes it.
func (p *fakeProject) flipBit(snapshot string, bitIndex int) (restore func()) {
	p.Helper()
	path := filepath.Join(snapshot, "_metadata")
	flip := func() {
		content, err := os.ReadFile(path)
		p.requireNoError(err)
		content[bitIndex/8%len(content)] ^= 1 << (bitIndex % 8)
		p.requireNoError(os.WriteFile(path, content, 0o600))
	}
	flip()
	return flip
}

func TestAChangedMetadataFileIsNeverIntactAndNeverRestored(t *testing.T) {
	p := newFakeProject(t, "orders: ")
	p.expectExit(exitSuccess, "up")
	manual := p.savepointOrders()
	p.expectExit(exitSuccess, "restart orders")
	handover, checkpoint := p.getStatus("orders").RestoredFrom, p.takeCheckpoint("orders")
	p.expectExit(exitSuccess, "cancel orders")
	p.expectExit(exitSuccess, "up orders")
	p.expectExit(exitSuccess, "stop orders")
	stop := p.getStatus("orders").LatestSnapshot

	for _, snapshot := range []string{manual, handover, checkpoint, stop} {
		restore := p.flipBit(snapshot, lastBitOfID)
		p.expectExit(exitFailed, "verify "+snapshot, "does not match the checksum")
		p.expectExit(exitSuccess, "inspect "+snapshot, "NO: "+snapshot+"/_metadata does not match")
		p.expectExit(exitRejected, "up orders --from "+snapshot, "does not match the checksum")
		var listed []query.Snapshot
		p.requireNoError(json.Unmarshal([]byte(p.expectExit(exitSuccess, "snapshots orders --json")), &listed))
		for _, entry := range listed {
			if entry.IsIntact == (entry.Path == snapshot) {
				t.Errorf("with %s changed, %s has IsIntact = %t", snapshot, entry.Path, entry.IsIntact)
			}
		}
		restore()
	}
	for bitIndex := 0; bitIndex < 2000; bitIndex += 61 {
		restore := p.flipBit(stop, bitIndex)
		p.expectExit(exitRejected, "up orders")
		restore()
	}
	p.expectExit(exitSuccess, "up orders")
	p.expectRestored("orders", 4, stop)
}

func TestAMovedCheckpointStillHasAChecksum(t *testing.T) {
	p := newFakeProject(t, "orders: ")
	p.expectExit(exitSuccess, "up")
	p.expectExit(exitSuccess, "cancel orders")
	p.requireNoError(os.Rename("state", "moved"))
	jobFile, err := os.ReadFile("drey.yaml")
	p.requireNoError(err)
	p.requireNoError(os.WriteFile("drey.yaml", bytes.Replace(jobFile, []byte("state: state"), []byte("state: moved"), 1), 0o600))
	p.expectExit(exitSuccess, "up orders")
	restored := p.getStatus("orders").RestoredFrom
	p.expectExit(exitSuccess, "verify "+restored)
	p.flipBit(restored, lastBitOfID)
	p.expectExit(exitFailed, "verify "+restored, "does not match the checksum")
}
