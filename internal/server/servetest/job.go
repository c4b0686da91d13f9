package servetest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/release"
	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage"
)

type job struct {
	id                 flink.JobID
	directory          journal.JobDirectory
	restored           *journal.Snapshot
	state              flink.JobState
	startedAt, endedAt time.Time
	failures           []rest.Failure
	lastSnapshotID     int64
	waitingTasks       int
	history            []object
	load               Load
	// savepoints maps each trigger id to a path.
	savepoints map[string]string
	scale      release.Scale
	// onTerminate may be nil.
	onTerminate func()
}

func (j *job) addFailure(trace string) {
	j.failures = slices.Insert(j.failures, 0, rest.Failure{Time: rest.Millis(time.Now().UnixMilli()), Trace: trace})
}

func (j *job) terminate(state flink.JobState) {
	if j.state, j.endedAt = state, time.Now(); j.onTerminate != nil {
		j.onTerminate()
	}
}

func (f *Flink) takeCheckpoint(ctx context.Context, j *job) (string, error) {
	j.lastSnapshotID++
	path := storage.Join(j.directory.CheckpointsOf(j.id), fmt.Sprint("chk-", j.lastSnapshotID))
	j.history = slices.Insert(j.history, 0, object{
		"className": "completed", "id": j.lastSnapshotID, "status": "COMPLETED", "is_savepoint": false, "savepointFormat": nil,
		"trigger_timestamp": time.Now().UnixMilli(), "latest_ack_timestamp": time.Now().UnixMilli(), "checkpointed_size": 4096,
		"state_size": 4096, "end_to_end_duration": 250, "alignment_buffered": 0, "processed_data": 0, "persisted_data": 0,
		"num_subtasks": 2, "num_acknowledged_subtasks": 2, "checkpoint_type": "CHECKPOINT", "tasks": object{},
		"external_path": storage.URI(path), "discarded": false,
	})
	return path, f.writeSnapshot(ctx, path, snapshottest.Snapshot{ID: j.lastSnapshotID})
}

func (f *Flink) writeSnapshot(ctx context.Context, dir string, s snapshottest.Snapshot) error {
	s.Operators = f.operators
	return f.store.Create(ctx, storage.Join(dir, snapshot.MetadataName), bytes.NewReader(s.Metadata()))
}

// formatOverview has all of Flink's fields, so that it costs as much to parse.
func (j *job) formatOverview() object {
	return object{
		"jid": j.id, "name": storage.Base(string(j.directory)), "state": j.state, "start-time": j.startedAt.UnixMilli(), "end-time": j.endedAt.UnixMilli(),
		"duration": time.Since(j.startedAt).Milliseconds(), "last-modification": j.startedAt.UnixMilli(), "jobType": "STREAMING", "pending-operators": 0,
		"tasks": object{
			"running": 2 - j.waitingTasks, "total": 2, "canceling": 0, "canceled": 0, "created": 0, "scheduled": j.waitingTasks, "deploying": 0, "reconciling": 0,
			"finished": 0, "initializing": 0, "failed": 0,
		},
	}
}

func (j *job) formatCheckpointStats() object {
	const historySize = 10
	latest, restoreCount := object{"completed": j.history[0]}, len(j.failures)
	if j.restored != nil {
		latest["restored"], restoreCount = object{"id": j.restored.ID, "external_path": storage.URI(j.restored.Path)}, restoreCount+1
	}
	return object{
		"counts": object{"total": len(j.history), "completed": len(j.history), "restored": restoreCount}, "latest": latest,
		// A job that has run for a while has a full history.
		"history": slices.Repeat(j.history, historySize)[:historySize],
	}
}

func (f *Flink) listJobRoutes() map[string]func(*job, *http.Request) any {
	respondWith := func(value any) func(*job, *http.Request) any { return func(*job, *http.Request) any { return value } }
	return map[string]func(*job, *http.Request) any{
		"GET /jobs/{id}/status":                             func(j *job, _ *http.Request) any { return object{"status": j.state} },
		"GET /jobs/{id}/exceptions":                         func(j *job, _ *http.Request) any { return object{"exceptionHistory": object{"entries": j.failures}} },
		"GET /jobs/{id}/checkpoints":                        func(j *job, _ *http.Request) any { return j.formatCheckpointStats() },
		"GET /jobs/{id}/checkpoints/config":                 respondWith(object{"min_pause": 0}),
		"GET /jobs/{id}":                                    (*job).formatDetails,
		"GET /jobs/{id}/metrics":                            respondWith([]object{}),
		"GET /jobs/{id}/vertices/{vertex}":                  (*job).formatSubtasks,
		"GET /jobs/{id}/vertices/{vertex}/subtasks/metrics": (*job).formatAggregates,
		"PATCH /jobs/{id}":                                  func(j *job, _ *http.Request) any { j.terminate(flink.Canceled); return object{} },
		"POST /jobs/{id}/checkpoints": func(j *job, r *http.Request) any {
			if _, err := f.takeCheckpoint(r.Context(), j); err != nil {
				return err
			}
			return object{"request-id": "1"}
		},
		"GET /jobs/{id}/checkpoints/{trigger}": respondWith(object{"status": object{"id": "COMPLETED"}}),
		"POST /jobs/{id}/savepoints":           f.takeSavepoint,
		"POST /jobs/{id}/stop": func(j *job, r *http.Request) any {
			defer j.terminate(flink.Finished)
			return f.takeSavepoint(j, r)
		},
		"GET /jobs/{id}/savepoints/{trigger}": func(j *job, r *http.Request) any {
			if path := j.savepoints[r.PathValue("trigger")]; path != "" {
				return object{"status": object{"id": "COMPLETED"}, "operation": object{"location": storage.URI(path)}}
			}
			return nil
		},
	}
}

func (f *Flink) takeSavepoint(j *job, r *http.Request) any {
	var body struct {
		Trigger      string `json:"triggerId"`
		StopDir      string `json:"targetDirectory"`
		SavepointDir string `json:"target-directory"`
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return err
	}
	if j.savepoints[body.Trigger] == "" {
		j.lastSnapshotID++
		path := storage.Join(storage.Clean(body.StopDir+body.SavepointDir), fmt.Sprintf("savepoint-%.6s-%s%06x", j.id, j.id[len(j.id)-6:], j.lastSnapshotID))
		if err := f.writeSnapshot(r.Context(), path, snapshottest.Snapshot{ID: j.lastSnapshotID, Kind: snapshot.Savepoint}); err != nil {
			return err
		}
		j.savepoints[body.Trigger] = path
		f.SavepointCount.Add(1)
	}
	return object{"request-id": body.Trigger}
}
