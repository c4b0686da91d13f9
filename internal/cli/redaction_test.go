package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"drey/internal/journal"
	"drey/internal/redact"
	"drey/internal/storage/file"
)

const (
	jobsWithPassword  = `orders: , billing: {args: ["${PASSWORD}"]}`
	traceWithPassword = "SQLException: cannot log in with correct horse"
)

func TestLogsRedactTheSecretsOfADeletedJob(t *testing.T) {
	p := newFakeProject(t, `orders: , billing: {args: ["${PASSWORD}"]}, audit: {config: {db.password: typed-into-the-file}}`)
	t.Setenv("PASSWORD", "correct horse")
	p.expectExit(exitSuccess, "up")
	p.failJob("billing", traceWithPassword+" or typed-into-the-file")
	for _, job := range []string{"billing", "audit"} {
		p.expectExit(exitSuccess, "stop "+job)
		p.expectExit(exitSuccess, "delete --yes "+job)
	}
	p.writeJobs("orders: ")
	p.requireNoError(os.Unsetenv("PASSWORD"))
	p.expectExit(exitSuccess, "logs orders", "cannot log in with ${PASSWORD} or (hidden)")
	p.switchUser()
	p.expectExit(exitRejected, "logs orders", "a secret of billing")
}

func TestLogsAreWithheldIfARotatedSecretIsUnknown(t *testing.T) {
	p := newFakeProject(t, jobsWithPassword)
	t.Setenv("PASSWORD", "correct horse")
	p.expectExit(exitSuccess, "up")
	p.flink.ThrowException(p.getStatus("billing").FlinkJobID, traceWithPassword)
	t.Setenv("PASSWORD", "battery staple")
	p.expectExit(exitSuccess, "up")
	p.expectExit(exitSuccess, "logs orders", "cannot log in with ${PASSWORD}")
	p.switchUser()
	p.expectExit(exitRejected, "logs orders", "a secret of billing")
	p.expectExit(exitRejected, "logs billing", "a secret of billing")
}

func TestFailedSavepointRedactsItsException(t *testing.T) {
	p := newFakeProject(t, jobsWithPassword)
	target, err := url.Parse(p.flink.URL)
	p.requireNoError(err)
	routes := http.NewServeMux()
	routes.Handle("/", httputil.NewSingleHostReverseProxy(target))
	routes.HandleFunc("GET /jobs/{id}/savepoints/{trigger}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"status": {"id": "COMPLETED"}, "operation": {"failure-cause": {"stack-trace": %q}}}`, traceWithPassword)
	})
	proxy := httptest.NewServer(routes)
	t.Cleanup(proxy.Close)
	content, err := os.ReadFile("drey.yaml")
	p.requireNoError(err)
	p.requireNoError(os.WriteFile("drey.yaml", []byte(strings.Replace(string(content), p.flink.URL, proxy.URL, 1)), 0o600))
	t.Setenv("PASSWORD", "correct horse")
	p.expectExit(exitSuccess, "up")

	p.requireNoError(os.Unsetenv("PASSWORD"))
	p.expectExit(exitFailed, "savepoint orders", "cannot log in with ${PASSWORD}")
	p.switchUser()
	p.expectExit(exitFailed, "savepoint billing", "SQLException (message withheld")
}

// No call in this test asks for redaction, as none in a new command would.
func TestANewOutputIsRedactedWithoutAskingForIt(t *testing.T) {
	const secret = "correct \"horse\" <battery>\x01 staple, which is longer than a column"
	type row struct {
		Job     string   `json:"job"`
		Reasons []string `json:"reasons"`
	}
	for _, isJSON := range []bool{false, true} {
		var output strings.Builder
		a := &app{isJSON: isJSON, stdout: &output, progress: newProgressWriter(&output)}
		a.progress.secrets.Add(append(redact.ListEncodings(secret, "${PASSWORD}"), redact.ListEncodings("orders", "${TOPIC}")...))
		if err := a.printResult([]row{{"orders", []string{secret}}}, func(w *textWriter, rows []row) {
			w.printTable([][]string{{rows[0].Job, truncateName(rows[0].Reasons[0])}})
		}); err != nil {
			t.Fatal(err)
		}
		a.printMessage("orders", secret)
		a.progress.report("orders", secret, true)
		a.printError(&output, fmt.Errorf("cannot log in with %q", secret), isJSON)
		if text := output.String(); strings.Contains(text, "horse") || strings.Count(text, "${PASSWORD}") != 4 || strings.Count(text, "orders") != 3 {
			t.Errorf("expected 4 placeholders and the job's name 3 times:\n%s", text)
		}
	}
}

func TestAValueThatEqualsAnIdentifierChangesNoNameStatePathOrURL(t *testing.T) {
	p := newFakeProject(t, `orders: {args: ["${TOPIC}", "${HOST}", "${MODE}", "${CLUSTER}"]}`)
	for name, value := range map[string]string{"TOPIC": "orders", "HOST": "127.0.0.1", "MODE": "running", "CLUSTER": "main"} {
		t.Setenv(name, value)
	}
	p.expectExit(exitSuccess, "up", "orders: ")
	savepoint := p.savepointOrders()
	p.expectExit(exitSuccess, "restart orders --from "+savepoint)
	p.expectRestored("orders", 2, savepoint)
	for _, line := range []string{"list", "list --json", "status orders --json", "snapshots orders", "verify orders", "history orders", "gc --json"} {
		if output := p.expectExit(exitSuccess, line); strings.Contains(strings.NewReplacer(`"text": "${`, "").Replace(output), "${") {
			t.Errorf("drey %s has redacted an identifier:\n%s", line, output)
		}
	}
	p.flipBit(savepoint, lastBitOfID)
	p.expectExit(exitRejected, "restart orders --from "+savepoint, savepoint+"/_metadata does not match")
}

func TestLogsRedactASecretOfAnyEarlierRun(t *testing.T) {
	p := newFakeProject(t, jobsWithPassword)
	t.Setenv("PASSWORD", "correct horse")
	p.expectExit(exitSuccess, "up")
	p.flink.ThrowException(p.getStatus("billing").FlinkJobID, traceWithPassword)
	t.Setenv("PASSWORD", "battery staple")
	p.expectExit(exitSuccess, "up")
	p.appendRuns("billing", 25)
	p.expectExit(exitSuccess, "logs orders", "cannot log in with ${PASSWORD}")
	p.switchUser()
	p.expectExit(exitRejected, "logs orders", "a secret of billing")
}

// appendRuns stops job and records more runs of its release, which is faster than as many restarts.
func (p *fakeProject) appendRuns(job string, runCount int) {
	p.Helper()
	p.expectExit(exitSuccess, "stop "+job)
	state, err := filepath.Abs("state")
	p.requireNoError(err)
	records := journal.Journal{Store: file.New(state), Dir: filepath.Join(state, "shop", job, "journal")}
	head, err := records.ReadHead(p.Context())
	p.requireNoError(err)
	for range runCount {
		run := *head.Current
		run.Number++
		head = head.NewSuccessor(journal.State{RunCount: run.Number, Intent: head.Intent, Current: &run}, "stopped", "test", time.Now())
		p.requireNoError(records.Append(p.Context(), head))
	}
}

func TestAnExceptionShowsNoSecretOfADeletedJobOrOfAnEarlierRun(t *testing.T) {
	p := newFakeProject(t, jobsWithPassword)
	for _, password := range []string{"correct horse", "battery staple"} {
		t.Setenv("PASSWORD", password)
		p.expectExit(exitSuccess, "up")
	}
	p.appendRuns("billing", 25)
	p.expectExit(exitSuccess, "delete --yes billing")
	p.writeJobs("orders: ")
	p.requireNoError(os.Unsetenv("PASSWORD"))
	p.failJob("orders", traceWithPassword+" or battery staple")

	const expected = "cannot log in with ${PASSWORD} or ${PASSWORD}"
	for _, line := range []string{"status orders", "status orders --json", "list", "logs orders --run 1", "history orders"} {
		p.expectExit(exitSuccess, line, expected)
	}
	p.expectExit(exitSuccess, "up")
	p.expectNotStored("horse", "staple")
}
