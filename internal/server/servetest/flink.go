// Package servetest simulates Flink's REST API, for faults and job counts that are impractical with real JVMs.
package servetest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage"
	"drey/internal/storage/file"
)

type object = map[string]any

// Flink is a JobManager on loopback whose jobs keep their state on real storage.
type Flink struct {
	URL string
	// Hangs makes every request block until its client cancels it.
	Hangs atomic.Bool
	// MainException, if set, is the stack trace that every main() throws.
	MainException atomic.Pointer[string]
	// RequestCount counts all requests, and SavepointCount the completed savepoints.
	RequestCount, SavepointCount atomic.Int64
	// FreeSlotCount is what the overview reports. A rescale needs its additional slots there.
	FreeSlotCount atomic.Int64
	// Workload, if set, determines the metrics of every job.
	Workload atomic.Pointer[Workload]

	server *httptest.Server
	store  storage.Store
	// operators are the same for every job. Their state files must already exist.
	operators []snapshottest.Operator
	mutex     sync.Mutex
	jobs      map[flink.JobID]*job
	// log has the exceptions of every job.
	log []byte
	// submitting holds the runs that are being submitted.
	submitting map[flink.JobID]bool
	args       map[flink.JobID][]runner.Arg
}

// NewFlink starts a JobManager whose jobs are stateless and write their snapshots to the local disk.
func NewFlink() *Flink { return NewFlinkOn(file.New("/"), nil) }

// NewFlinkOn starts a JobManager whose jobs will have the given operators, and their snapshots in a store.
func NewFlinkOn(store storage.Store, operators []snapshottest.Operator) *Flink {
	f := &Flink{store: store, operators: operators, jobs: map[flink.JobID]*job{}, submitting: map[flink.JobID]bool{}, args: map[flink.JobID][]runner.Arg{}}
	mux := http.NewServeMux()
	respondWith := func(pattern string, value any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { writeResponse(w, value) })
	}
	mux.HandleFunc("GET /overview", func(w http.ResponseWriter, _ *http.Request) {
		writeResponse(w, object{"flink-version": flink.DefaultVersion, "slots-total": 1000, "slots-available": f.FreeSlotCount.Load()})
	})
	respondWith("GET /jobmanager/config", []object{{"key": "web.tmpdir", "value": "/tmp/flink-web-00000000-0000-4000-8000-000000000000"}})
	respondWith("GET /jars", object{"files": []object{}})
	respondWith("POST /jars/upload", object{"filename": "runner.jar"})
	respondWith("GET /taskmanagers", object{})
	mux.HandleFunc("POST /jars/{jar}/run", f.serveRunJar)
	mux.HandleFunc("GET /jobs/overview", f.serveOverview)
	mux.HandleFunc("GET /jobmanager/logs", func(w http.ResponseWriter, _ *http.Request) {
		writeResponse(w, object{"logs": []object{{"name": "jobmanager.log", "size": len(f.readLog())}}})
	})
	mux.HandleFunc("GET /jobmanager/logs/{name}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(f.readLog()) })
	for pattern, handle := range f.addWorkloadRoutes(f.listJobRoutes()) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			f.mutex.Lock()
			defer f.mutex.Unlock()
			var value any
			if j := f.jobs[flink.JobID(r.PathValue("id"))]; j != nil {
				value = handle(j, r)
			}
			writeResponse(w, value)
		})
	}
	f.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.RequestCount.Add(1); f.Hangs.Load() {
			<-r.Context().Done()
			return
		}
		mux.ServeHTTP(w, r)
	}))
	f.URL = f.server.URL
	return f
}

// Close stops the JobManager.
func (f *Flink) Close() {
	f.server.CloseClientConnections()
	f.server.Close()
}

// writeResponse responds with 404 for nil, and with 400 for an error.
func writeResponse(w http.ResponseWriter, value any) {
	switch result := value.(type) {
	case nil:
		w.WriteHeader(http.StatusNotFound)
		value = object{"errors": []string{"org.apache.flink.runtime.messages.FlinkJobNotFoundException"}}
	case error:
		w.WriteHeader(http.StatusBadRequest)
		value = object{"errors": []string{result.Error()}}
	}
	_ = json.NewEncoder(w).Encode(value) // The client may have disconnected.
}

func (f *Flink) serveOverview(w http.ResponseWriter, _ *http.Request) {
	f.mutex.Lock()
	listed := []object{}
	for id, j := range f.jobs {
		if j.state.IsTerminal() && time.Since(j.endedAt) > time.Minute {
			delete(f.jobs, id)
		}
		listed = append(listed, j.formatOverview())
	}
	f.mutex.Unlock()
	writeResponse(w, object{"jobs": listed})
}

func (f *Flink) readLog() []byte {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return append([]byte("INFO started\n"), f.log...)
}

func (f *Flink) updateJob(id flink.JobID, edit func(*job) error) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return edit(f.jobs[id])
}

// ThrowException makes a job fail and restart within its run.
func (f *Flink) ThrowException(id flink.JobID, trace string) {
	_ = f.updateJob(id, func(j *job) error {
		j.addFailure(trace)
		f.log = fmt.Appendf(f.log, "%s WARN Job %s failed: %s\n", time.Now().Format(time.DateTime), id, trace)
		return nil
	})
}

// SetWaitingTasks makes count of a job's two tasks wait for a slot.
func (f *Flink) SetWaitingTasks(id flink.JobID, count int) {
	_ = f.updateJob(id, func(j *job) error { j.waitingTasks = count; return nil })
}

// TerminateJob gives a job a final state. For a failure, call ThrowException first.
func (f *Flink) TerminateJob(id flink.JobID, state flink.JobState) {
	_ = f.updateJob(id, func(j *job) error { j.terminate(state); return nil })
}

// TakeCheckpoint completes a job's next checkpoint, and returns its path.
func (f *Flink) TakeCheckpoint(ctx context.Context, id flink.JobID) (path string, err error) {
	err = f.updateJob(id, func(j *job) error {
		path, err = f.takeCheckpoint(ctx, j)
		return err
	})
	return path, err
}

// ListLiveJobs returns the jobs that have not ended.
func (f *Flink) ListLiveJobs() []flink.JobID {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	var live []flink.JobID
	for id, j := range f.jobs {
		if !j.state.IsTerminal() {
			live = append(live, id)
		}
	}
	return live
}

// Args returns the arguments that a job was submitted with.
func (f *Flink) Args(id flink.JobID) (args []string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, arg := range f.args[id] {
		args = append(args, arg.Text)
	}
	return args
}
