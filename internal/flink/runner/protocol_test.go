package runner_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/release"
	"drey/internal/storage"
	"drey/internal/storage/file"
)

type object = map[string]any

const jobID = "0123456789abcdef0000000000000002"

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	requireNoError(t, os.WriteFile(path, []byte(content), 0o600))
}

func readReports(t *testing.T, directory string) (runner.Reports, error) {
	t.Helper()
	directory, err := filepath.Abs(directory)
	requireNoError(t, err)
	return runner.ReadReports(t.Context(), file.New(directory), directory)
}

func TestResultCodeIsParsedOnlyFromTheGatesException(t *testing.T) {
	for _, testCase := range []struct {
		message            string
		isBusy, isRejected bool
	}{
		// An unversioned runner returns these.
		{message: "drey.Gate$Closed: drey: busy: this run was submitted before", isBusy: true},
		{message: "java.lang.Exception: drey.Gate$Closed: drey: busy: nobody opened the gate", isBusy: true},
		{message: "java.lang.Exception: drey.Gate$Closed: drey: shut: the journal has moved on", isRejected: true},

		{message: "drey.Gate$Closed: drey: shut: not drey: busy", isRejected: true},
		{message: "drey.Gate$Closed: drey: shutdown: an unknown code"},
		{message: "java.lang.IllegalStateException: drey: shut: the text of a job"},
		{message: "java.io.IOException: /data/drey: busy"},
	} {
		err := errors.New(testCase.message)
		if runner.IsBusy(err) != testCase.isBusy || runner.IsRejected(err) != testCase.isRejected {
			t.Errorf("%+v: IsBusy = %t, IsRejected = %t", testCase, runner.IsBusy(err), runner.IsRejected(err))
		}
	}
	if runner.IsBusy(nil) || runner.IsRejected(nil) {
		t.Error("a successful submit has a result code")
	}
}

// The runner of drey's first release wrote testdata/unversioned.
func TestUnversionedReportsAreRead(t *testing.T) {
	reports, err := readReports(t, "testdata/unversioned")
	requireNoError(t, err)
	if graph := reports.Graph; graph.Version != 0 || graph.CheckpointMillis != 300 || len(graph.Operators) == 0 || graph.Plan != nil {
		t.Errorf("graph = %+v", graph)
	}
	if result := reports.JobResult; result.Version != 0 || result.State != flink.Finished || result.StopSavepoint == "" {
		t.Errorf("job result = %+v", result)
	}
}

func TestReportOfANewerVersionIsAnError(t *testing.T) {
	for _, name := range []string{"graph.json", "ending.json"} {
		directory := t.TempDir()
		writeFile(t, filepath.Join(directory, name), `{"state": 1, "version": 99}`)
		expected := fmt.Sprintf("%s: the report has runner protocol version 99 and this drey reads up to %d", name, runner.ProtocolVersion)
		if _, err := readReports(t, directory); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error = %v, expected %q", err, expected)
		}
	}
}

// Runners of every version read these fields, whatever the record's format.
func TestJournalRecordKeepsTheFieldsThatRunnersRead(t *testing.T) {
	current := &journal.Run{FlinkJobID: "a", Phase: journal.PhaseStarting, Restored: &journal.Snapshot{Path: "/chk-1"}}
	current.DropState, current.StateEdits = []string{"count"}, []runner.StateEdit{{Operator: "b", From: "c"}}
	record := journal.Record{State: journal.State{Current: current, Next: &journal.Run{FlinkJobID: "d"}}}
	content, err := json.Marshal(record)
	requireNoError(t, err)
	var decoded object
	requireNoError(t, json.Unmarshal(content, &decoded))
	for path, expected := range map[string]string{
		"next.flinkJobId": "d", "current.flinkJobId": "a", "current.phase": "starting", "current.restored.path": "/chk-1",
		"current.dropState": "[count]", "current.stateEdits": "[map[from:c operator:b]]",
	} {
		var actual any = decoded
		for key := range strings.SplitSeq(path, ".") {
			parent, _ := actual.(object)
			actual = parent[key]
		}
		if fmt.Sprint(actual) != expected {
			t.Errorf("%s = %v, expected %s", path, actual, expected)
		}
	}
}

func getClasspath(t *testing.T) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a JDK")
	}
	flinkDist, err := dist.FindOrInstall(t.Context(), flink.Runtime{Version: flink.DefaultVersion}, func(line string) { t.Log(line) })
	requireNoError(t, err)
	return filepath.Join(flinkDist.Home, "lib", "*") + ":runner.jar"
}

// createGateFields returns the request fields for a journal whose one record has a format that does not exist yet.
func createGateFields(t *testing.T, runKey, phase string) object {
	directory := t.TempDir()
	writeFile(t, filepath.Join(directory, "000000", "00000001.json"),
		fmt.Sprintf(`{"format": 99, "newField": [], %q: {"flinkJobId": %q, "phase": %q, "newField": {}}}`, runKey, jobID, phase))
	return object{"jobId": jobID, "journal": storage.URI(directory), "record": 1, "reports": storage.URI(t.TempDir())}
}

// runRunner returns the output of a runner that does not pass the gate.
func runRunner(t *testing.T, request object) error {
	t.Helper()
	content, err := json.Marshal(request)
	requireNoError(t, err)
	java := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "--add-opens=java.base/java.util=ALL-UNNAMED",
		"--add-opens=java.base/java.lang=ALL-UNNAMED", "-cp", getClasspath(t), runner.MainClass)
	java.Stdin = strings.NewReader(base64.StdEncoding.EncodeToString(content))
	output, _ := java.CombinedOutput()
	return errors.New(string(output))
}

func TestRunnerChecksTheRequest(t *testing.T) {
	for name, testCase := range map[string]struct {
		fields             object
		runKey, expected   string
		isBusy, isRejected bool
	}{
		"no version":       {fields: object{"version": nil}, runKey: "next", expected: "the request has runner protocol version 0"},
		"newer version":    {fields: object{"version": 99}, runKey: "next", expected: "the request has runner protocol version 99"},
		"unknown kind":     {fields: object{"kind": "scala"}, runKey: "next", expected: `program kind "scala", expected jar, sql, python or pipeline`},
		"other JobManager": {fields: object{"master": "flink-web-1"}, runKey: "next", expected: "for JobManager flink-web-1", isBusy: true},
		"ended run":        {runKey: "current", expected: "journal record 1", isRejected: true},
	} {
		request := createGateFields(t, testCase.runKey, "ended")
		request["version"] = runner.ProtocolVersion
		maps.Copy(request, testCase.fields)
		err := runRunner(t, request)
		if !strings.Contains(err.Error(), testCase.expected) || runner.IsBusy(err) != testCase.isBusy || runner.IsRejected(err) != testCase.isRejected {
			t.Errorf("%s: expected %+v, the output is\n%v", name, testCase, err)
		}
	}
}

func TestRunnerReportsItsVersionAndWaitsAtTheGateOfANewerJournal(t *testing.T) {
	request := createGateFields(t, "next", "held")
	maps.Copy(request, object{
		"version": runner.ProtocolVersion, "kind": release.KindSQL, "class": runner.SQLClass, "name": "rows", "patienceMillis": 1,
		"args": []runner.Arg{
			{Text: "1"}, {Text: "CREATE TABLE discarded (n INT) WITH ('connector' = 'blackhole')"},
			{Text: "2"}, {Text: "INSERT INTO discarded VALUES (1)"},
		},
		// Redaction must not alter the result code.
		"secrets": []runner.Secret{{Value: "busy", Shown: "${MODE}"}},
	})
	if err := runRunner(t, request); !runner.IsBusy(err) {
		t.Fatalf("expected a timeout at the gate, the output is\n%v", err)
	}
	reports, err := readReports(t, storage.Clean(request["reports"].(string)))
	requireNoError(t, err)
	if reports.Graph.Version != runner.ProtocolVersion || !reports.IsGateExpired || reports.Failure != "" {
		t.Errorf("reports = %+v with graph %+v", reports, reports.Graph)
	}
}

// compileProbe compiles testdata/NAME.java against the runner, and returns the command that runs it.
func compileProbe(t *testing.T, name string) *exec.Cmd {
	t.Helper()
	classes := t.TempDir()
	classpath := getClasspath(t) + ":" + classes
	if output, err := exec.CommandContext(t.Context(), "javac", "-proc:none", "-cp", classpath, "-d", classes, "testdata/"+name+".java").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-cp", classpath, "drey."+name)
}

func TestCheckpointIsFoundIfItIsReplacedDuringTheSearch(t *testing.T) {
	directory := t.TempDir()
	writeFile(t, filepath.Join(directory, "chk-1", "_metadata"), "")
	java := compileProbe(t, "SnapshotLocationProbe")
	java.Args = append(java.Args, directory)
	if output, err := java.Output(); string(output) != "chk-2" || err != nil {
		t.Errorf("checkpoint = %q, %v, expected chk-2", output, err)
	}
}

func TestRecoveryReadsAnUnversionedMarkerAndANewerJournal(t *testing.T) {
	java := compileProbe(t, "RecoveryProbe")
	for _, phase := range []journal.Phase{journal.PhaseStarting, journal.PhaseRunning, journal.PhaseStopping, journal.PhaseEnded} {
		content, err := json.Marshal(createGateFields(t, "current", string(phase)))
		requireNoError(t, err)
		marker := filepath.Join(t.TempDir(), jobID)
		writeFile(t, marker, string(content))
		java.Args = append(java.Args, marker)
	}
	output, err := java.Output()
	if expected := "true\ntrue\nfalse\nfalse\n"; string(output) != expected || err != nil {
		t.Errorf("recovery of a starting, running, stopping and ended run = %q, %v, expected %q", output, err, expected)
	}
}

func TestRecoveryIsRefusedWhileAStopSavepointIsTheNewestSnapshot(t *testing.T) {
	java := compileProbe(t, "RecoveryProbe")
	for _, savepointAge := range []time.Duration{0, time.Minute} {
		jobDirectory := t.TempDir()
		createSnapshot := func(path string, age time.Duration) {
			metadata := filepath.Join(jobDirectory, path, "_metadata")
			writeFile(t, metadata, "")
			requireNoError(t, os.Chtimes(metadata, time.Time{}, time.Now().Add(-age)))
		}
		createSnapshot("checkpoints/"+jobID+"/chk-1", time.Minute/2)
		createSnapshot("stop/savepoint-1", savepointAge)
		writeFile(t, filepath.Join(jobDirectory, "journal/000000/00000001.json"), fmt.Sprintf(
			`{"current": {"flinkJobId": %q, "phase": "running", "stopDirs": ["%s/absent", "%[2]s/stop"]}}`, jobID, jobDirectory))
		marker := filepath.Join(jobDirectory, "marker")
		writeFile(t, marker, fmt.Sprintf(`{"jobId": %q, "record": 1, "journal": "file://%s/journal", "reports": "file://%[2]s/reports"}`, jobID, jobDirectory))
		java.Args = append(java.Args, marker)
	}
	if output, err := java.Output(); string(output) != "false\ntrue\n" || err != nil {
		t.Errorf("recovery with a newer and with an older savepoint = %q, %v, expected false and true", output, err)
	}
}
