package harness

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"
)

//go:embed java/Workload.java
var workloadSource string

// BuildWorkload builds java/Workload.java into dir and returns the jar's path.
func BuildWorkload(ctx context.Context, dir string) (string, error) {
	return BuildJar(ctx, dir, "Workload", workloadSource)
}

var buildWorkloadOnce = sync.OnceValues(func() (string, error) { return BuildWorkload(context.Background(), tempDirectory) })

// LoadStep is the load of a Workload from Start until the next step.
type LoadStep struct {
	Start time.Time
	// Rate and SinkLimit are in records a second. A SinkLimit of 0 is unlimited.
	Rate, SinkLimit int
}

// Load is the content of the file that a Workload's load= argument names, in order of time.
type Load []LoadStep

// CountArrivals returns how many records have arrived at the source before until.
func (l Load) CountArrivals(until time.Time) int {
	var thousandths int64
	for i, step := range l {
		end := until.UnixMilli()
		if i+1 < len(l) {
			end = min(end, l[i+1].Start.UnixMilli())
		}
		thousandths += max(0, end-step.Start.UnixMilli()) * int64(step.Rate)
	}
	return int(thousandths / 1000)
}

// WriteFile replaces the file at path atomically, since a running job rereads it.
func (l Load) WriteFile(path string) error {
	var content []byte
	for _, step := range l {
		content = fmt.Appendln(content, step.Start.UnixMilli(), step.Rate, step.SinkLimit)
	}
	return errors.Join(os.WriteFile(path+".new", content, 0o644), os.Rename(path+".new", path))
}

// Workload is a job of java/Workload.java in a project, with its load and its output.
type Workload struct {
	// Job is the job file's section.
	Job  Map
	Load Load

	project *Project
	name    string
}

// NewWorkload returns a job whose input is empty until SetLoad is called. java/Workload.java lists the arguments.
func (p *Project) NewWorkload(name string, args ...string) *Workload {
	p.T.Helper()
	p.WriteFile("workload.jar", string(Must(os.ReadFile(Must(buildWorkloadOnce())(p.T)))(p.T)))
	p.WriteFile(name+".load", "")
	paths := []string{"out=file://" + p.Path("out", name), "load=" + p.Path(name+".load"), "recordLog=" + p.Path(name+".records")}
	return &Workload{project: p, name: name, Job: Map{
		"jar": "workload.jar", "display-name": p.Name + " " + name, "checkpoint-interval": "2s", "args": append(paths, args...),
	}}
}

// SetLoad appends a step that starts in one second, by which time the job has reread the file.
func (w *Workload) SetLoad(rate, sinkLimit int) {
	w.project.T.Helper()
	w.Load = append(w.Load, LoadStep{Start: time.Now().Add(time.Second), Rate: rate, SinkLimit: sinkLimit})
	Check(w.project.T, w.Load.WriteFile(w.project.Path(w.name+".load")))
}

// ReadRecordLog returns the output of the sink that has no transactions.
func (w *Workload) ReadRecordLog() WorkloadOutput {
	w.project.T.Helper()
	return Must(ReadWorkloadOutput(w.project.Path(w.name + ".records")))(w.project.T)
}

// ReadCommittedOutput returns the output of the exactly-once sink.
func (w *Workload) ReadCommittedOutput() WorkloadOutput {
	w.project.T.Helper()
	parts := Must(fs.Glob(os.DirFS(w.project.Path("out", w.name)), "part-*"))(w.project.T)
	for i, part := range parts {
		parts[i] = w.project.Path("out", w.name, part)
	}
	return Must(ReadWorkloadOutput(parts...))(w.project.T)
}

// DrainAndAssertExactlyOnce ends the input of a running job, waits until all of it is committed, and fails the test
// unless both sinks have each record exactly once.
func (w *Workload) DrainAndAssertExactlyOnce() {
	w.project.T.Helper()
	w.SetLoad(0, 0)
	w.WaitAndAssertExactlyOnce(w.Load.CountArrivals(w.Load[len(w.Load)-1].Start))
}

// WaitAndAssertExactlyOnce is DrainAndAssertExactlyOnce for an input that has ended after expectedCount records.
func (w *Workload) WaitAndAssertExactlyOnce(expectedCount int) {
	w.project.T.Helper()
	// The timeout applies to each commit, because a slow start leaves a backlog that takes as long again to process.
	for count := 0; count < expectedCount; count = len(w.ReadCommittedOutput()) {
		w.project.WaitUntil(fmt.Sprintf("more than %d of %d committed records of %s", count, expectedCount, w.name), func() bool {
			return len(w.ReadCommittedOutput()) > count
		})
	}
	Check(w.project.T, w.ReadCommittedOutput().CheckExactlyOnce(expectedCount))
	Check(w.project.T, w.ReadRecordLog().CheckExactlyOnce(expectedCount))
}
