package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"drey/internal/compat"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/project"
	"drey/internal/snapshot"
)

// checkpointReadAttempts limits the retries after Flink has deleted the checkpoint that was being read.
const checkpointReadAttempts = 5

// DetectRenames compares run's newest checkpoint with graph, and returns a warning for each state that may have been
// renamed.
func DetectRenames(ctx context.Context, p *project.Project, job string, run *journal.Run, graph runner.Graph) []string {
	if run.Restored == nil || !compat.HasUnverifiedState(graph.State) {
		return nil
	}
	var checkpoint *snapshot.Metadata
	var err error
	for range checkpointReadAttempts {
		if checkpoint, err = readNewestCheckpoint(ctx, p, p.JobDirectory(job).CheckpointsOf(run.FlinkJobID)); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return []string{fmt.Sprintf("the state names in the checkpoints of run %d were not checked: %v", run.Number, err)}
	}
	if checkpoint == nil {
		return nil
	}
	warnings := compat.DetectRenames(graph, checkpoint)
	for i := range warnings {
		warnings[i] += fmt.Sprintf(". If a state descriptor was renamed, the job's results are wrong: revert that, and run drey up %s --from %s",
			job, run.Restored.Path)
	}
	return warnings
}

// readNewestCheckpoint returns nil if directory has no complete checkpoint.
func readNewestCheckpoint(ctx context.Context, p *project.Project, directory string) (*snapshot.Metadata, error) {
	entries, err := snapshot.ListCheckpoints(ctx, p.Store, directory)
	newest := slices.IndexFunc(entries, func(entry snapshot.Entry) bool { return entry.Complete })
	if err != nil || newest < 0 {
		return nil, err
	}
	checkpoint, err := snapshot.Read(ctx, p.Store, entries[newest].Path)
	if err != nil {
		return nil, err
	}
	return checkpoint, checkpoint.ReadContents(ctx, p.Store)
}
