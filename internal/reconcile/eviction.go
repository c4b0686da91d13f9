package reconcile

import (
	"context"
	"slices"
	"time"

	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
)

// EvictionDelay exceeds the time that YARN needs to allocate a container for which it has capacity.
const EvictionDelay = 5 * time.Second

// EvictStandby terminates one of the project's standbys in queue for job, and reports whether there was one. It skips a job
// that it cannot read or change, since job can still wait for capacity.
func EvictStandby(ctx context.Context, p *project.Project, job, queue string) bool {
	// A standby is on its run's cluster, which may not be the one that the job file names now.
	candidates := slices.DeleteFunc(p.File.Jobs(), func(other string) bool { return p.File.Standby(other) == "" })
	owners, _ := concurrent.MapAll(project.MaxConcurrentJobs, candidates, func(other string) (*jobReconciler, error) {
		r, err := loadJob(ctx, p, JobRequest{Job: other, Verb: plan.VerbRecover})
		if err != nil || r.job.Head.Standby == nil {
			return nil, err
		}
		status, err := p.GetClusterStatus(ctx, r.job.Head.Standby.Instance)
		if status.Queue != queue {
			return nil, err
		}
		r.command.Verb = journal.VerbTrack
		return r, nil
	})
	for _, owner := range owners {
		if owner != nil && owner.executeStep(ctx, plan.EvictStandby(owner.job.Head.State, job, time.Now())) == nil {
			_ = owner.deleteNewestIdleCluster(ctx) // The job's next command repeats it.
			return true
		}
	}
	return false
}

// TrackDuration returns how long a condition has held, and keeps its start in since.
func TrackDuration(since *time.Time, holds bool, now time.Time) time.Duration {
	if !holds {
		*since = time.Time{}
		return 0
	}
	if since.IsZero() {
		*since = now
	}
	return now.Sub(*since)
}

// evictionTimer paces the evictions for one command.
type evictionTimer struct {
	// blockedSince is zero unless the job waits for containers.
	blockedSince, evictedAt, searchedAt time.Time
}

// freeQueue evicts a standby if the job waits for capacity. It reports whether YARN has yet to reassign an evicted one's.
func (r *jobReconciler) freeQueue(ctx context.Context) bool {
	timer := &r.eviction
	queue, isConfirmed := plan.FindBlockedQueue(r.job.Head.State, r.observed)
	blockedFor := TrackDuration(&timer.blockedSince, queue != "", time.Now())
	if queue == "" {
		return false
	}
	isBlocked := isConfirmed || blockedFor > EvictionDelay
	if isBlocked && time.Since(timer.searchedAt) > EvictionDelay {
		hasEvicted := EvictStandby(ctx, r.project, r.job.Name, queue)
		if timer.searchedAt = time.Now(); hasEvicted {
			timer.evictedAt = timer.searchedAt
		}
	}
	return !timer.evictedAt.IsZero() && timer.evictedAt.Equal(timer.searchedAt)
}

// evictBeforeStep returns step, or a wait instead of one that may stop the old run for capacity that an eviction has freed.
func (r *jobReconciler) evictBeforeStep(ctx context.Context, step plan.Step) plan.Step {
	status := r.observed.Next.Cluster
	mayStopForCapacity := r.request.Accepted && (status.IsQueueFull || status.IsTaskManagerBlocked)
	isBlocked := mayStopForCapacity || step.Action == plan.ActionWait
	// The job's own idle clusters are terminated first.
	if !isBlocked || step.Action == plan.ActionDeleteIdleCluster {
		return step
	}
	if r.freeQueue(ctx) && mayStopForCapacity {
		return plan.Step{Action: plan.ActionWait, Reason: "waiting for the capacity of a terminated standby"}
	}
	return step
}
