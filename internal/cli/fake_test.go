package cli

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/observe"
	"drey/internal/release"
	"drey/internal/server/servetest"
)

// fakeProject is the working directory, with a job file whose jobs run in a simulated session.
type fakeProject struct {
	*testing.T
	flink *servetest.Flink
}

func newFakeProject(t *testing.T, jobs string) *fakeProject {
	t.Helper()
	enterProjectDirectory(t, "")
	t.Setenv(release.KeyVariable, "")
	t.Setenv(release.KeyFileVariable, "")
	p := &fakeProject{T: t, flink: servetest.NewFlink()}
	t.Cleanup(p.flink.Close)
	p.requireNoError(os.WriteFile("job.jar", runner.Jar, 0o600))
	p.writeJobs(jobs)
	return p
}

func (p *fakeProject) requireNoError(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *fakeProject) writeJobs(jobs string) {
	p.Helper()
	p.requireNoError(os.WriteFile("drey.yaml", fmt.Appendf(nil,
		"project: shop\nstate: state\nclusters: {main: {type: remote, url: %q}}\ndefaults: {jar: job.jar}\njobs: {%s}\n", p.flink.URL, jobs), 0o600))
}

// expectExit runs a command line, split at spaces, and returns its standard output.
func (p *fakeProject) expectExit(code int, line string, texts ...string) string {
	p.Helper()
	return expectCommand(p.T, strings.Fields(line), code, texts...)
}

func (p *fakeProject) getStatus(job string) (status observe.Status) {
	p.Helper()
	p.requireNoError(json.Unmarshal([]byte(p.expectExit(exitSuccess, "status --json "+job)), &status))
	return status
}

func (p *fakeProject) expectRun(job string, run int, args ...string) observe.Status {
	p.Helper()
	status := p.getStatus(job)
	if actual := p.flink.Args(status.FlinkJobID); status.Run != run || !slices.Equal(actual, args) {
		p.Fatalf("%s is at run %d with %q, expected run %d with %q", job, status.Run, actual, run, args)
	}
	return status
}

func (p *fakeProject) takeCheckpoint(job string) string {
	p.Helper()
	path, err := p.flink.TakeCheckpoint(p.Context(), p.getStatus(job).FlinkJobID)
	p.requireNoError(err)
	return path
}

func (p *fakeProject) failJob(job, trace string) {
	id := p.getStatus(job).FlinkJobID
	p.flink.ThrowException(id, trace)
	p.flink.TerminateJob(id, flink.Failed)
}

func (p *fakeProject) finishJob(job string) {
	p.Helper()
	id := p.getStatus(job).FlinkJobID
	p.requireNoError(os.WriteFile(filepath.Join("state/shop", job, "reports", string(id), "ending.json"), []byte(`{"state": "FINISHED"}`), 0o600))
	p.flink.TerminateJob(id, flink.Finished)
}

func (p *fakeProject) expectNotStored(texts ...string) {
	p.Helper()
	p.requireNoError(filepath.WalkDir("state", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		for _, text := range texts {
			if strings.Contains(string(content), text) {
				p.Errorf("%s contains %q", path, text)
			}
		}
		return err
	}))
}

// downgradeJournal rewrites a job's records as journal format 1, without omittedField.
func (p *fakeProject) downgradeJournal(omittedField string) {
	p.Helper()
	const job = "orders"
	var omit func(any)
	omit = func(value any) {
		if object, ok := value.(map[string]any); ok {
			delete(object, omittedField)
			for _, child := range object {
				omit(child)
			}
		}
	}
	paths, err := filepath.Glob(filepath.Join("state/shop", job, "journal/*/*.json"))
	p.requireNoError(err)
	for _, path := range paths {
		var record map[string]any
		content, err := os.ReadFile(path)
		p.requireNoError(err)
		p.requireNoError(json.Unmarshal(content, &record))
		omit(record)
		record["format"] = 1
		content, err = json.Marshal(record)
		p.requireNoError(err)
		p.requireNoError(os.WriteFile(path, content, 0o600))
	}
}

func (p *fakeProject) savepointOrders() string {
	p.Helper()
	return strings.TrimSpace(p.expectExit(exitSuccess, "savepoint orders"))
}

func (p *fakeProject) expectRestored(job string, run int, path string) {
	p.Helper()
	if status := p.getStatus(job); status.Run != run || status.RestoredFrom != path {
		p.Fatalf("%s is at run %d from %q, expected run %d from %q", job, status.Run, status.RestoredFrom, run, path)
	}
}
