package servetest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// serveRunJar simulates the runner: it reports the job's graph, and waits at the gate.
func (f *Flink) serveRunJar(w http.ResponseWriter, r *http.Request) {
	var body struct{ FlinkConfiguration flink.Config }
	var request runner.LaunchRequest
	err := json.NewDecoder(r.Body).Decode(&body)
	if err == nil {
		err = json.NewDecoder(base64.NewDecoder(base64.StdEncoding, strings.NewReader(body.FlinkConfiguration[runner.RequestKey]))).Decode(&request)
	}
	if err == nil {
		err = f.submitJob(r.Context(), request)
	}
	if err != nil {
		writeResponse(w, err)
		return
	}
	writeResponse(w, object{})
}

func (f *Flink) submitJob(ctx context.Context, request runner.LaunchRequest) error {
	id := request.JobID
	f.mutex.Lock()
	isBusy, isKnown := f.submitting[id], f.jobs[id] != nil
	f.submitting[id], f.args[id] = true, request.Args
	f.mutex.Unlock()
	if isBusy {
		return errors.New("drey.Gate$Closed: drey: busy: a submit is in progress")
	}
	defer f.updateJob(id, func(*job) error { delete(f.submitting, id); return nil }) //nolint:errcheck // It cannot fail.
	if isKnown {
		return nil
	}

	records := journal.Journal{Store: f.store, Dir: storage.Clean(request.JournalURI)}
	directory := journal.JobDirectory(storage.Dir(records.Dir))
	writeReport := func(name string, content []byte) {
		_ = f.store.Create(ctx, storage.Join(directory.ReportsOf(id), name), bytes.NewReader(content)) // An earlier submit may have written it.
	}
	if trace := f.MainException.Load(); trace != nil {
		writeReport(runner.FailureFile, []byte(*trace))
		return errors.New(*trace)
	}
	interval, err := flink.ParseDuration(request.Config[flink.CheckpointInterval.Name(flink.DefaultVersion)])
	if err != nil {
		return err
	}
	jobGraph := runner.Graph{CheckpointMillis: interval.Milliseconds(), CheckpointDir: directory.Checkpoints(), Retention: plan.RequiredRetention}
	for _, operator := range f.operators {
		operatorID := snapshot.OperatorID(operator.UID)
		parallelism := cmp.Or(request.Vertices[operatorID], request.Parallelism, 1)
		jobGraph.Operators = append(jobGraph.Operators, runner.Operator{ID: operatorID, UID: operator.UID, Parallelism: parallelism})
		jobGraph.Vertices = append(jobGraph.Vertices, runner.Vertex{ID: operatorID, Name: operator.UID, Parallelism: parallelism, Group: operatorID})
	}
	graph, err := json.Marshal(jobGraph)
	if err != nil {
		return err
	}
	writeReport("graph.json", graph)
	var head journal.Record
	for ctx.Err() == nil {
		switch head, err = records.Refresh(ctx, head); {
		case err != nil:
			return err
		case head.Current != nil && head.Current.FlinkJobID == id && head.Current.Phase == journal.PhaseStarting:
			_, err := f.StartJob(ctx, directory, *head.Current)
			return err
		case head.Standby != nil && head.Standby.FlinkJobID == id:
		case head.Next == nil || head.Next.FlinkJobID != id:
			return errors.New("drey.Gate$Closed: drey: shut: the run is not starting")
		}
		time.Sleep(5 * time.Millisecond)
	}
	return ctx.Err()
}

// reportResult writes the report that ends a batch run. If that fails, the run never ends, and its test fails.
func (f *Flink) reportResult(ctx context.Context, j *job) {
	result := runner.JobResult{State: j.state}
	if len(j.failures) > 0 {
		result.Trace = j.failures[0].Trace
	}
	content, _ := json.Marshal(result)
	_ = f.store.Create(ctx, storage.Join(j.directory.ReportsOf(j.id), "ending.json"), bytes.NewReader(content))
}

// StartJob runs a job, with no gate, and returns its first checkpoint.
func (f *Flink) StartJob(ctx context.Context, directory journal.JobDirectory, run journal.Run) (*journal.Snapshot, error) {
	j := &job{id: run.FlinkJobID, directory: directory, restored: run.Restored, state: flink.Running, startedAt: time.Now(), savepoints: map[string]string{}}
	j.scale = run.Release.Scale
	if run.Restored != nil {
		j.lastSnapshotID = run.Restored.ID
	}
	if run.IsBatch() {
		j.onTerminate = func() { f.reportResult(context.WithoutCancel(ctx), j) }
	}
	path, err := f.takeCheckpoint(context.WithoutCancel(ctx), j)
	first := &journal.Snapshot{Path: path, ID: j.lastSnapshotID, Time: time.Now(), Run: run.Number}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.jobs[j.id] = j
	return first, err
}
