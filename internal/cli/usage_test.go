package cli

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// enterProjectDirectory changes to a new directory with a job file, whose cluster answers every request with 404.
func enterProjectDirectory(t *testing.T, jobs string) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	for name, content := range map[string]string{
		"drey.yaml": "project: shop\nstate: state\nclusters:\n  main: {type: remote, url: '" + server.URL + "'}\njobs:\n" + jobs,
		"a-1.jar":   "", "a-2.jar": "",
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func expectCommand(t *testing.T, line []string, code int, texts ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	actual := Run(line, &stdout, &stderr)
	output := stdout.String() + stderr.String()
	if actual != code {
		t.Errorf("drey %q: exit %d, expected %d\n%s", line, actual, code, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("drey %q did not print %q:\n%s", line, text, output)
		}
	}
	return stdout.String()
}

func expectNoState(t *testing.T) {
	t.Helper()
	if _, err := os.Stat("state"); !os.IsNotExist(err) {
		t.Errorf("the state directory was created (%v)", err)
	}
}

func TestInvalidUsageExitsTwoAndWritesNothing(t *testing.T) {
	enterProjectDirectory(t, "  orders: {jar: a-1.jar}\n  sales: {jar: a-2.jar}\n")
	for _, test := range []struct {
		expectedText string
		line         []string
	}{
		{"unknown command", []string{"upp"}},
		{"unknown flag", []string{"up", "--frsh"}},
		{`did you mean "orders"`, []string{"up", "ordres"}},
		{`did you mean "orders"`, []string{"stop", "ordres"}},
		{"no job", []string{"status", "../orders"}},
		{"no job", []string{"up", ""}},
		{"--from is empty", []string{"up", "orders", "--from", ""}},
		{"stop needs JOB...", []string{"stop"}},
		{`status takes JOB, but received ["orders" "sales"]`, []string{"status", "orders", "sales"}},
		{"down takes no argument", []string{"down", "orders"}},
		{"use --follow", []string{"logs", "-f", "orders"}},
		{"\tup\n", []string{"deploy"}},
		{"applies to one job", []string{"up", "--from", "somewhere"}},
		{"pass each job", []string{"up", "--fresh"}},
		{"none of the others", []string{"up", "orders", "--fresh", "--from", "x"}},
		{"with a unit", []string{"up", "--timeout", "30"}},
		{"drey init", []string{"list", "-f", "absent.yaml"}},
		{"1.18", []string{"runtime", "install", "1.9"}},
		{"flink run", []string{"import", "--", "ls"}},
	} {
		expectCommand(t, test.line, exitUsage, test.expectedText)
	}
	expectNoState(t)
}

func TestTheShellCompletesJobNames(t *testing.T) {
	enterProjectDirectory(t, "  orders: {jar: a-1.jar}\n  sales: {jar: a-2.jar}\n")
	for line, expected := range map[string]string{"logs": "orders\nsales\n:4\n", "stop orders": "sales\n:4\n", "logs orders": ":4\n", "up -f absent.yaml": ":4\n"} {
		if actual := expectCommand(t, append(strings.Fields("__complete "+line), ""), exitSuccess); actual != expected {
			t.Errorf("%s: actual %q, expected %q", line, actual, expected)
		}
	}
}

func TestVersionIsACommandAndAFlag(t *testing.T) {
	for _, argument := range []string{"version", "--version"} {
		expectCommand(t, []string{argument}, exitSuccess, runtime.Version(), "journal format")
	}
}

func TestOneInvalidJobFailsUpAndPlanBeforeAnyWriteButNotList(t *testing.T) {
	for invalidEntry, expectedText := range map[string]string{
		"{jar: a-*.jar}":                       "a-2.jar",
		"{jar: b-*.jar}":                       "b-*.jar",
		"{jar: a-1.jar, args: ['${NOT_SET}']}": "NOT_SET",
	} {
		enterProjectDirectory(t, "  good: {jar: a-1.jar}\n  bad: "+invalidEntry+"\n")
		expectCommand(t, []string{"up"}, exitUsage, "drey.yaml:7", expectedText)
		expectCommand(t, []string{"plan"}, exitUsage, "drey.yaml:7", expectedText)
		expectCommand(t, []string{"list"}, exitSuccess, "bad")
		expectNoState(t)
	}
}

func TestListHasTheDocumentedFieldsEvenWhenTheyAreEmpty(t *testing.T) {
	enterProjectDirectory(t, "  orders: {jar: a-1.jar}\n")
	var rows []map[string]any
	if err := json.Unmarshal([]byte(expectCommand(t, []string{"ls", "--json"}, exitSuccess)), &rows); err != nil || len(rows) != 1 {
		t.Fatal(rows, err)
	}
	for field, expected := range map[string]any{
		"job": "orders", "state": "new", "cluster": "main", "run": 0.0,
		"flinkJobId": "", "url": "", "applicationId": "", "restoredFrom": "", "latestSnapshot": "",
	} {
		if rows[0][field] != expected {
			t.Errorf("%s is %#v, expected %#v", field, rows[0][field], expected)
		}
	}
	for _, command := range []string{"history", "snapshots"} {
		if actual := expectCommand(t, []string{command, "orders", "--json"}, exitSuccess); actual != "[]\n" {
			t.Errorf("%s of a new job prints %q", command, actual)
		}
	}
}

func TestAnUnreachableClusterIsAnUnknownOutcome(t *testing.T) {
	enterProjectDirectory(t, "  orders: {jar: a-1.jar}\n")
	expectCommand(t, []string{"plan"}, exitUnknown, "404")
	expectCommand(t, []string{"up", "--timeout", "200ms"}, exitUnknown, "timed out", "404")
	expectNoState(t)
	expectCommand(t, []string{"doctor"}, exitFailed, "FAIL  main: session", "ok    state")
}

func TestInitWritesAFileThatLoadsAndNeverOverwrites(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "My Jobs")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	expectCommand(t, []string{"init"}, exitSuccess)
	expectCommand(t, []string{"list"}, exitSuccess, "new")
	expectCommand(t, []string{"init"}, exitFailed, "exists")
	if content, err := os.ReadFile("drey.yaml"); err != nil || !bytes.Contains(content, []byte("project: my-jobs")) {
		t.Errorf("%s, %v", content, err)
	}
}

func TestImportPrintsAJobFileOnStdoutAndItsNotesOnStderr(t *testing.T) {
	enterProjectDirectory(t, "")
	line := strings.Fields("import -- flink run -d --yarnstreaming --jobmanager yarn-cluster -yn 1 -s hdfs:///sp/x -j a-1.jar saver")
	printed := expectCommand(t, line, exitSuccess, "note:", "--yarnstreaming", "--from hdfs:///sp/x")
	if strings.Contains(printed, "note:") || !strings.Contains(printed, "a-1.jar") {
		t.Errorf("the job file is\n%s", printed)
	}
}

func TestSanitizeTextReplacesControlCharacters(t *testing.T) {
	if actual, expected := sanitizeText("a\x1b[2Jb\r\n\tc\u009b"), "a\ufffd[2Jb\n\tc\ufffd"; actual != expected {
		t.Errorf("actual %q, expected %q", actual, expected)
	}
}
