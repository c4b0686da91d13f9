package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/query"
	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage/file"
)

// snapshotFixture is the working directory of commands that read snapshots.
type snapshotFixture struct {
	*testing.T
	dir string
}

func newSnapshotFixture(t *testing.T) snapshotFixture {
	f := snapshotFixture{T: t}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	f.dir = filepath.Join(dir, "my café")
	f.requireNoError(err)
	f.requireNoError(os.Mkdir(f.dir, 0o700))
	t.Chdir(f.dir)
	return f
}

func (f snapshotFixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// expectExit runs a command line, and returns its standard output.
func (f snapshotFixture) expectExit(line string, code int, texts ...string) string {
	f.Helper()
	var stdout, stderr strings.Builder
	if actual := Run(strings.Split(line, " "), &stdout, &stderr); actual != code {
		f.Fatalf("drey %s: exit %d, expected %d\n%s%s", line, actual, code, &stdout, &stderr)
	}
	for _, text := range texts {
		if !strings.Contains(stdout.String()+stderr.String(), text) {
			f.Fatalf("drey %s did not print %q:\n%s%s", line, text, &stdout, &stderr)
		}
	}
	return stdout.String()
}

// writeCheckpoint writes a checkpoint with one file, and returns that file.
func (f snapshotFixture) writeCheckpoint(dir, uid string) string {
	f.Helper()
	data := filepath.Join(f.dir, dir, "../shared", "of-"+filepath.Base(filepath.Dir(dir)))
	operator := snapshottest.Operator{UID: uid, Name: "Count \x1b[2J", Parallelism: 3, Files: []snapshot.File{{Path: data, Size: 2000}}}
	f.requireNoError(snapshottest.Write(f.Context(), file.New(f.dir), filepath.Join(f.dir, dir), snapshottest.Snapshot{ID: 7, Operators: []snapshottest.Operator{operator}}))
	return data
}

// writeCancelledRuns writes a job file and three ended runs of its job, and returns the file of each one's checkpoint.
func (f snapshotFixture) writeCancelledRuns() (files []string) {
	f.requireNoError(os.WriteFile("drey.yaml", []byte("project: shop\nstate: state\njobs: {orders: {jar: absent.jar, keep: 2}}"), 0o600))
	records := journal.Journal{Store: file.New(f.dir), Dir: filepath.Join(f.dir, "state/shop/orders/journal")}
	var head journal.Record
	for number := 1; number <= 3; number++ {
		run := journal.Run{Number: number, FlinkJobID: flink.DeriveJobIDPrefix("shop", "orders").NewID(), Phase: journal.PhaseEnded, Termination: &journal.Termination{Outcome: journal.OutcomeCancelled}}
		files = append(files, f.writeCheckpoint("state/shop/orders/checkpoints/"+string(run.FlinkJobID)+"/chk-7", "count"))
		head = head.NewSuccessor(journal.State{RunCount: number, Current: &run}, "cancelled", "test", time.Now())
		f.requireNoError(records.Append(f.Context(), head))
	}
	return files
}

func TestInspectWorksWithAMissingOrInvalidJobFile(t *testing.T) {
	f := newSnapshotFixture(t)
	data := f.writeCheckpoint("old/job/chk-7", "count")
	if output := f.expectExit("inspect old/job/chk-7", exitSuccess, "checkpoint", snapshot.OperatorID("count"), "rocksdb", "2.0 kB", data); strings.Contains(output, "\x1b") {
		t.Fatal("the output contains the escape sequence in an operator's name")
	}
	f.requireNoError(os.WriteFile("drey.yaml", []byte("jobs: ["), 0o600))
	f.requireNoError(os.Remove(data))
	f.expectExit("inspect old/job/chk-7/_metadata", exitSuccess, "without the job file", "NO: 1 of 1 file", "is missing")
	f.expectExit("inspect old/job/chk-7 --json", exitSuccess, `"id": 7`, `"files": 1`, `"missingFiles": 1`, `"uid": "count"`, `"maxParallelism": 128`, `"format": null`)
	f.expectExit("inspect old/job/chk-7 -f absent.yaml", exitUsage, "absent.yaml")
}

func TestSnapshotCommandsExplainAnInvalidPath(t *testing.T) {
	f := newSnapshotFixture(t)
	f.writeCheckpoint("old/job/chk-7", "count")
	f.requireNoError(os.Truncate("old/job/chk-7/_metadata", 40))
	for _, command := range []string{"inspect", "verify", "scan"} {
		f.expectExit(command+" absent", exitFailed, f.dir+"/absent does not exist")
		f.expectExit(command+" ", exitUsage, "empty")
		f.expectExit(command+" ftp://host/x", exitFailed, "ftp://")
	}
	for _, command := range []string{"inspect", "verify"} {
		f.expectExit(command+" old", exitFailed, "no _metadata", "drey scan")
		f.expectExit(command+" old/job/chk-7", exitFailed, "chk-7/_metadata", "offset")
	}
	f.expectExit("scan old", exitSuccess, "NOT USABLE")
}

func TestVerifyTakesAJobOrAPathAndListsTheDamagedFiles(t *testing.T) {
	f := newSnapshotFixture(t)
	newest := f.writeCancelledRuns()[2]
	f.expectExit("verify orders", exitSuccess, filepath.Dir(filepath.Dir(newest))+"/chk-7 is intact")
	f.expectExit("verify ordres", exitUsage, `did you mean "orders"`)
	f.requireNoError(os.Truncate(newest, 5))
	f.expectExit("verify orders", exitFailed, newest+" has 5 bytes and needs 2000")
	var found query.Verification
	f.requireNoError(json.Unmarshal([]byte(f.expectExit("verify orders --json", exitFailed)), &found))
	if found.IsIntact || found.Job != "orders" || found.Problems[0].Path != newest {
		t.Fatalf("actual %+v", found)
	}

	f.writeCheckpoint("orders", "count")
	f.expectExit("verify ./orders", exitSuccess, f.dir+"/orders is intact")
	f.requireNoError(os.RemoveAll("state"))
	f.expectExit("verify orders", exitFailed, "no snapshot to resume from")
}

func TestScanReportsKnownAndUnknownOwners(t *testing.T) {
	f := newSnapshotFixture(t)
	f.expectExit("scan .", exitSuccess, "no checkpoints or savepoints")
	f.writeCheckpoint("old/one/chk-7", "count")
	f.writeCheckpoint("old/two/chk-7", "other")
	f.expectExit("scan old", exitSuccess, "lineage 2: owner unknown", "with state: other", "With a job file")

	f.writeCancelledRuns()
	f.expectExit("scan old", exitSuccess, "owner unknown", "orders was not compared", "absent.jar")
	if output := f.expectExit("scan state", exitSuccess, "orders, run 3"); strings.Contains(output, "--from") {
		t.Fatalf("scan suggests --from for the job's recorded state:\n%s", output)
	}
	f.requireNoError(os.RemoveAll("state/shop/orders/journal"))
	f.requireNoError(os.RemoveAll("state/shop/orders/checkpoints"))
	f.writeCheckpoint("state/shop/orders/checkpoints/one/chk-7", "count")
	f.expectExit("scan state", exitSuccess, "drey up orders --from '"+f.dir+"/state/shop/orders/checkpoints/one/chk-7'")
}

func TestGCDeletesOnlyWithYes(t *testing.T) {
	f := newSnapshotFixture(t)
	files := f.writeCancelledRuns()
	f.expectExit("gc ordres --yes", exitUsage, "did you mean")
	f.expectExit("gc", exitSuccess, filepath.Dir(filepath.Dir(files[0])), "in 2 files would be deleted", "--yes")
	f.requireNoError(os.Rename(files[2], "aside"))
	f.expectExit("gc --yes", exitRejected, "orders: skipped by a safety check", files[2])
	f.requireNoError(os.Rename("aside", files[2]))
	f.expectExit("gc orders --yes --json", exitSuccess, `"deleted": true`, `"files": 2`)
	f.expectExit("gc --yes", exitSuccess, "Nothing to delete")
	f.expectExit("verify orders", exitSuccess)
}
