package observe

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/plan"
)

// storageTimeTTL limits the writes of a polling command. An outdated time only delays the confirmation of a loss.
const storageTimeTTL = time.Second

func (j *Job) observeStorageClock(ctx context.Context) (clock plan.StorageClock, err error) {
	if start := time.Now(); start.Sub(j.storageTimeReadAt) > storageTimeTTL {
		if j.storageTime, err = j.Journal.ReadStorageTime(ctx); err != nil {
			return clock, fmt.Errorf("cannot read the storage's clock: %w", err)
		}
		j.storageTimeReadAt = start
	}
	clock.HeadWrittenAt, err = j.Journal.ReadWriteTime(ctx, j.Head.Number)
	clock.Now = j.storageTime
	return clock, err
}

// observeJobManagerTime lets the plan measure how long a finished job's result is overdue, whatever drey's own clock shows.
func (j *Job) observeJobManagerTime(ctx context.Context, observed *plan.RunObservation) {
	run, isFinished := j.Head.Current, observed.Job != nil && observed.Job.State == flink.Finished
	if isFinished && run.Stop == nil && observed.Reports.JobResult == nil {
		instance := run.Instance
		instance.URL = cmp.Or(observed.Cluster.URL, instance.URL)
		observed.JobManagerTime, _ = j.Project.Connect(instance).GetJobManagerTime(ctx, run.FlinkJobID) // Its cluster may have exited.
	}
}

// measureClockOffset returns how far the clock of the JobManager that has just listed job is ahead of drey's, or 0 if the
// listing does not show it.
func measureClockOffset(job rest.Job) time.Duration {
	if job.State.IsTerminal() || job.DurationMillis <= 0 {
		return 0
	}
	return time.Until(job.ListedAt())
}
