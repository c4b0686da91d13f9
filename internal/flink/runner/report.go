package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"drey/internal/flink"
	"drey/internal/storage"
)

// FailureFile holds the full stack trace of a run that was not submitted to Flink.
const FailureFile = "failure.txt"

// Reports holds the files that a run's runner has written so far.
type Reports struct {
	// Graph is set once main() has built the job.
	Graph *Graph
	// Failure is the stack trace of main() or of the submit. It does not guarantee that no job runs.
	Failure string
	// Rejection explains why a second job of main() was not run.
	Rejection string
	// IsWarmedUp is set once the warm-up of Graph.HasWarmUp has ended.
	IsWarmedUp bool
	// HasReservedSlots is set once the session has provided LaunchRequest.ExtraSlots.
	HasReservedSlots bool
	// IsPrefetched is set once the prefetch of Graph.HasPrefetch has ended.
	IsPrefetched bool
	// IsGateExpired is set if the run timed out at the gate.
	IsGateExpired bool
	// JobResult is set once the job has reached a terminal state.
	JobResult *JobResult
}

// IsWarmingUp reports whether the run is still warming up its cluster's JVMs, which shortens an upgrade's pause.
func (r Reports) IsWarmingUp() bool { return r.Graph != nil && r.Graph.HasWarmUp && !r.IsWarmedUp }

// AwaitsPrefetch reports whether the run has yet to fetch the current run's pre-copy to its TaskManagers.
func (r Reports) AwaitsPrefetch() bool {
	return r.Graph != nil && r.Graph.HasPrefetch && !r.IsPrefetched
}

// Graph is a job as its code built it.
type Graph struct {
	// Version is the runner's ProtocolVersion, or 0 for a runner that predates versions.
	Version   int        `json:"version"`
	Operators []Operator `json:"operators"`
	// Vertices is nil in the report of an older runner.
	Vertices         []Vertex `json:"vertices"`
	Batch            bool     `json:"batch"`
	CheckpointMillis int64    `json:"checkpointMillis"`
	CheckpointDir    string   `json:"checkpointDir"`
	Retention        string   `json:"retention"`
	Backend          string   `json:"backend"`
	AsyncState       bool     `json:"asyncState"`
	// Rejection explains why the job would behave differently than under Flink's own client.
	Rejection string `json:"rejection"`
	// HasWarmUp is set if a temporary job warms the run's own cluster up, or requests slots from its session, before the run
	// waits at the gate.
	HasWarmUp bool `json:"warms"`
	// HasStateAgent is set if the run's cluster can move the files of a pre-copy into the stop savepoint.
	HasStateAgent bool `json:"stateAgent"`
	// HasPrefetch is set if the run's TaskManagers fetch RocksDB's files before its gate opens.
	HasPrefetch bool `json:"prefetches"`
	// State is zero in the report of an older runner.
	State StateReport `json:"state"`
	// Plan is empty for a job without SQL or the Table API, and nil in the report of an older runner.
	Plan []PlanNode `json:"plan"`
	// Previous is set if LaunchRequest.Previous was.
	Previous *PreviousPlan `json:"previous"`
}

// IsFromFirstRelease reports whether the runner predates SQL plans and state edits.
func (g Graph) IsFromFirstRelease() bool { return g.Version == 0 && g.Plan == nil }

// IgnoresScale reports whether the runner predates LaunchRequest.Parallelism and LaunchRequest.Vertices.
func (g Graph) IgnoresScale() bool { return g.Vertices == nil && len(g.Operators) > 0 }

// CheckpointInterval is zero when the job takes no checkpoints.
func (g Graph) CheckpointInterval() time.Duration {
	return time.Duration(g.CheckpointMillis) * time.Millisecond
}

// GetParallelism returns the highest parallelism of an operator, or zero if Flink decides it at run time.
func (g Graph) GetParallelism() (parallelism int) {
	for _, operator := range g.Operators {
		parallelism = max(parallelism, operator.Parallelism)
	}
	return parallelism
}

// Operator is one node of a Graph.
type Operator struct {
	ID string `json:"id"`
	// Alias is a second id whose state the operator accepts.
	Alias       string `json:"alias"`
	UID         string `json:"uid"`
	Name        string `json:"name"`
	Parallelism int    `json:"parallelism"`
	// MaxParallelism is that of the head of the operator's chain, and zero unless the job sets it.
	MaxParallelism int `json:"maxParallelism"`
}

// Vertex is a chain of operators.
type Vertex struct {
	// ID is the vertex's id in Flink's REST API.
	ID          string `json:"id"`
	Name        string `json:"name"`
	Parallelism int    `json:"parallelism"`
	// Group is the same for vertices that must have equal parallelism, such as the ends of a forward edge.
	Group            string `json:"group"`
	SlotSharingGroup string `json:"slotSharingGroup"`
	// IsSingleton: its group must not be parallel, and ignores every rescale.
	IsSingleton bool `json:"singleton"`
	// HasOwnParallelism: the program sets its group's parallelism, which a job-wide rescale leaves unchanged.
	HasOwnParallelism bool `json:"ownParallelism"`
}

// JobResult is a job's terminal state.
type JobResult struct {
	// Version is the runner's ProtocolVersion, or 0 for a runner that predates versions.
	Version int            `json:"version"`
	State   flink.JobState `json:"state"`
	Trace   string         `json:"trace"`
	// StopSavepoint distinguishes a stopped job from one whose input ended. Flink reports both as FINISHED.
	StopSavepoint string `json:"stopSavepoint"`
}

// ReadReports returns the reports in a run's report directory.
func ReadReports(ctx context.Context, store storage.Store, dir string) (Reports, error) {
	var reports Reports
	entries, err := store.List(ctx, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return reports, nil
	}
	if err != nil {
		return reports, err
	}
	parsers := map[string]func([]byte) error{
		"graph.json": func(content []byte) error {
			reports.Graph = &Graph{}
			return decodeReport(content, reports.Graph, &reports.Graph.Version)
		},
		"ending.json": func(content []byte) error {
			reports.JobResult = &JobResult{}
			return decodeReport(content, reports.JobResult, &reports.JobResult.Version)
		},
		"rejection.txt": func(content []byte) error { reports.Rejection = string(content); return nil },
		FailureFile:     func(content []byte) error { reports.Failure = string(content); return nil },
	}
	for _, entry := range entries {
		reports.IsWarmedUp = reports.IsWarmedUp || entry.Name == "warm"
		reports.HasReservedSlots = reports.HasReservedSlots || entry.Name == "reserved"
		reports.IsPrefetched = reports.IsPrefetched || entry.Name == "prefetched"
		reports.IsGateExpired = reports.IsGateExpired || entry.Name == "expired"
		if parse, hasContent := parsers[entry.Name]; hasContent {
			path := storage.Join(dir, entry.Name)
			content, err := storage.ReadFile(ctx, store, path)
			if err != nil {
				return reports, err
			}
			if err := parse(content); err != nil {
				return reports, fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return reports, nil
}
