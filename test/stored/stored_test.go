// Package stored holds a state directory of each released format. Every later drey must read them completely, so they are
// never edited.
package stored

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"drey/internal/cli"
	"drey/internal/journal"
	"drey/internal/storage/file"
	"drey/test/harness"
)

// copyProject copies a project, and points its records at the copy instead of the directory where they were written.
func copyProject(t *testing.T, name string) string {
	dir := harness.Must(filepath.EvalSymlinks(t.TempDir()))(t)
	harness.Check(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))))
	t.Chdir(dir)
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	for _, record := range harness.Must(fs.Glob(os.DirFS("."), "state/*/*/journal/*/*.json"))(t) {
		content := harness.Must(os.ReadFile(record))(t)
		harness.Check(t, os.WriteFile(record, bytes.ReplaceAll(content, []byte("/srv/flink"), []byte(dir)), 0o600))
	}
	return dir
}

func runDrey(t *testing.T, result any, args ...string) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if code := cli.Run(append(args, "--json"), &stdout, &stderr); code != 0 {
		t.Fatalf("drey %s: exit %d\n%s", args, code, &stderr)
	}
	harness.Check(t, json.Unmarshal(stdout.Bytes(), result))
}

func TestFormat1IsReadCompletely(t *testing.T) {
	dir := copyProject(t, "format-1")
	var status struct {
		State, LatestSnapshot string
		Release               struct{ Parallelism int }
	}
	var history []struct {
		Run, Parent int
		State       string
	}
	var snapshots []struct {
		ID    int
		Kind  string
		Whole bool
	}
	runDrey(t, &status, "status", "orders")
	runDrey(t, &history, "history", "orders")
	runDrey(t, &snapshots, "snapshots", "orders")
	for actual, expected := range map[string]string{
		strings.ReplaceAll(fmt.Sprint(status), dir, ""): "{stopped /state/shop/orders/savepoints/4-20270103T154049.096Z/savepoint-2d7d31-0a04520ba26e {2}}",
		fmt.Sprint(history):                             "[{4 2 stopped} {3 0 withdrawn} {2 1 cancelled} {1 0 stopped}]",
		fmt.Sprint(snapshots):                           "[{6 stop-savepoint true} {4 checkpoint true} {3 stop-savepoint true} {2 savepoint true}]",
	} {
		if actual != expected {
			t.Errorf("actual   %s\nexpected %s", actual, expected)
		}
	}

	// Every record is valid, and has no field that drey would drop.
	for _, name := range harness.Must(fs.Glob(os.DirFS("."), "state/shop/orders/journal/*/*.json"))(t) {
		decoder := json.NewDecoder(bytes.NewReader(harness.Must(os.ReadFile(name))(t)))
		decoder.DisallowUnknownFields()
		var record journal.Record
		if err := errors.Join(decoder.Decode(&record), record.Validate()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}

	directory, store := journal.JobDirectory(filepath.Join(dir, "state/shop/orders")), file.New(dir)
	head := harness.Must(journal.Journal{Store: store, Dir: directory.Journal()}.ReadHead(t.Context()))(t)
	env := func(string) (string, bool) { return "made-up-value", true }
	expanded := harness.Must(head.LastGoodRelease.Expand(t.Context(), store, directory.Artifacts(), env))(t)
	again := harness.Must(head.LastGoodRelease.WithFingerprints(env, *head.LastGoodRelease))(t)
	if len(expanded.Statements) != 3 || expanded.JobConfig["my.token"] != "made-up-value" || again.Variables["TOKEN"] != head.LastGoodRelease.Variables["TOKEN"] {
		t.Errorf("the release reads as %+v", expanded)
	}
}

func TestFormat1ResumesOnRealFlink(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a JVM")
	}
	copyProject(t, "format-1")
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("TOKEN", "made-up-value")
	var results []struct{ State, RestoredFrom string }
	t.Cleanup(func() { runDrey(t, &results, "down", "--yes") })

	// The stored script gives the plan that the state was written with.
	script := string(harness.Must(os.ReadFile(harness.Must(filepath.Glob("state/shop/_artifacts/3645*/orders.sql"))(t)[0]))(t))
	harness.Check(t, os.WriteFile("orders.sql", []byte(strings.Replace(script, "COUNT(*)", "SUM(CAST(item AS BIGINT))", 1)), 0o600))
	var output bytes.Buffer
	if code := cli.Run([]string{"up", "orders"}, &output, &output); code != 3 || !strings.Contains(output.String(), "removes COUNT(*)") {
		t.Errorf("up with another aggregate: exit code %d, expected 3\n%s", code, &output)
	}

	runDrey(t, &results, "restart", "orders")
	if results[0].State != "running" || filepath.Base(results[0].RestoredFrom) != "savepoint-2d7d31-0a04520ba26e" {
		t.Errorf("restart returned %+v, expected a running job restored from the stored savepoint", results)
	}
}
