package sim

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
)

type object = map[string]any

// errorResponse is an error in Flink's format.
type errorResponse struct {
	status int
	Errors []string
}

var (
	noSuchJob     = errorResponse{http.StatusInternalServerError, []string{"FlinkJobNotFoundException"}}
	noSuchTrigger = errorResponse{http.StatusNotFound, []string{"Operation not found"}}
)

// RoundTrip is the network between a process and the clusters.
func (p *process) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		var err error
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	ctx, address := request.Context(), "http://"+request.URL.Host
	c := call{verb: request.Method, target: address + request.URL.Path, isWrite: request.Method != http.MethodGet}
	reply, err := sendQuery(ctx, p, c, func() (any, error) {
		h := p.addresses[address]
		if h == nil || !h.hasJobManager || h.isUnreachable {
			return nil, errNoResponse
		}
		return h.handleRequest(request.Method, request.URL.Path, body), nil
	})
	if s, running := reply.(*submission); running {
		c = call{verb: "await", target: string(s.request.JobID), isReady: func() bool { return s.stage == returned || !s.hasJobManager }}
		reply, err = sendQuery(ctx, p, c, s.getResult)
	}
	if err != nil {
		return nil, err
	}
	response := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(encodeJSON(reply)))}
	if failure, ok := reply.(errorResponse); ok {
		response.StatusCode = failure.status
	}
	return response, nil
}

func (s *submission) getResult() (any, error) {
	switch {
	case !s.hasJobManager || s.isUnreachable:
		return nil, errNoResponse
	case s.failure != "":
		return errorResponse{http.StatusBadRequest, []string{s.failure}}, nil
	}
	return object{}, nil
}

func (h *host) handleRequest(method, path string, body []byte) any {
	switch path {
	case "/overview":
		overview := rest.Overview{Version: flink.DefaultVersion}
		if h.hasTaskManager {
			overview.Slots = 1
		}
		if h.hasTaskManager && h.hasRescales && !h.lacksFreeSlots {
			overview.Slots, overview.FreeSlots = 2*maxParallelism, maxParallelism
		}
		return overview
	case "/jobmanager/config":
		return []struct{ Key, Value string }{{"web.tmpdir", "/tmp/" + h.jobManagerID}}
	case "/jobs/overview":
		return struct{ Jobs []rest.Job }{h.listJobs()}
	case "/jars":
		return object{"files": h.jars}
	case "/jars/upload":
		_, name, _ := strings.Cut(string(body), `filename="`)
		name, _, _ = strings.Cut(name, `"`)
		h.jars = []object{{"id": "runner", "name": name}}
		return object{"filename": "/tmp/runner"}
	case "/jars/runner/run":
		var run struct{ FlinkConfiguration flink.Config }
		panicOnError(json.Unmarshal(body, &run))
		return h.submitRunner(run.FlinkConfiguration[runner.RequestKey])
	}
	id, resource, _ := strings.Cut(strings.TrimPrefix(path, "/jobs/"), "/")
	at := slices.IndexFunc(h.hostedJobs, func(j *job) bool { return string(j.id) == id && !j.isUnlisted })
	if at < 0 {
		return noSuchJob
	}
	return h.hostedJobs[at].handleRequest(method, resource, body)
}

func (h *host) listJobs() []rest.Job {
	jobs := []rest.Job{}
	for _, j := range h.hostedJobs {
		// Flink leaves out a job whose JobMaster is slow to answer.
		if j.isUnlisted || j.isLive() && h.drawChance(10*h.lossRate) {
			continue
		}
		listed := rest.Job{ID: j.id, Name: j.request.Name, State: j.status, EndedAt: rest.Millis(j.endedAt.UnixMilli()), Tasks: rest.TaskCounts{Total: 1}}
		if j.hasRunningTasks {
			listed.Tasks.Running = 1
		} else if j.status == flink.Running && !h.hasTaskManager {
			listed.Tasks.Scheduled = 1
		}
		jobs = append(jobs, listed)
	}
	return jobs
}

func (j *job) handleRequest(method, resource string, body []byte) any {
	topic, trigger, _ := strings.Cut(resource, "/")
	switch {
	case method == http.MethodPatch:
		j.cancelJob()
	case topic == "stop":
		var asked struct{ TargetDirectory, TriggerID string }
		panicOnError(json.Unmarshal(body, &asked))
		j.requestStop(asked.TriggerID, &stopRequest{dir: toLocalPath(asked.TargetDirectory)})
	case topic == "savepoints" && j.stops[trigger] == nil:
		return noSuchTrigger
	case topic == "savepoints":
		return encodeOperation(j.stops[trigger].Operation)
	case topic == "exceptions":
		return object{"exceptionHistory": object{"entries": j.failures}}
	case topic == "checkpoints" && method == http.MethodPost:
		if j.isProcessing() && j.stopping == nil {
			j.beginCheckpoint()
		}
		return object{"request-id": "1"}
	case topic == "checkpoints" && trigger != "":
		return encodeOperation(rest.Operation{IsDone: j.pendingSnapshot == nil})
	case topic == "checkpoints":
		return j.getCheckpointStats()
	}
	return object{}
}

func (j *job) cancelJob() {
	if !j.status.IsTerminal() {
		j.status, j.hasRunningTasks = cancelling, false
	}
}

func encodeOperation(o rest.Operation) object {
	if !o.IsDone {
		return object{"status": object{"id": "IN_PROGRESS"}}
	}
	return object{"status": object{"id": "COMPLETED"}, "operation": object{"location": o.Location, "failure-cause": object{"stack-trace": o.Trace}}}
}

func (j *job) getCheckpointStats() (stats rest.Checkpoints) {
	line := func(s *jobSnapshot) *rest.Checkpoint {
		if s == nil {
			return nil
		}
		return &rest.Checkpoint{ID: s.id, Path: "file:" + s.path, TriggeredAt: rest.Millis(s.time.UnixMilli())}
	}
	stats.Latest.Restored, stats.Latest.Completed = line(j.restored), line(j.checkpoint)
	if j.restored != nil && j.restored == j.snapshots[j.run.Restored.Path] {
		// A late checkpoint shares its savepoint's entry, but has a path of its own.
		stats.Latest.Restored.Path = "file:" + j.run.Restored.Path
	}
	if j.pendingSnapshot != nil {
		stats.Counts.InProgress = 1
	}
	if j.pendingSnapshot != nil || j.newest != nil {
		stats.Counts.Total = 1
	}
	return stats
}
