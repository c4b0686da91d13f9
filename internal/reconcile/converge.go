// Package reconcile runs the loop that changes a job: observe, decide, record, act. Package plan makes the decisions.
package reconcile

import (
	"context"
	"errors"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
)

const (
	// Retry timeouts for an unreachable cluster or store, before and after Request.Accepted is set.
	initialRetryTimeout  = 3 * time.Second
	acceptedRetryTimeout = 30 * time.Second

	// The poll interval is a fraction of the time since the last change.
	minPollInterval     = 4 * time.Millisecond
	maxPollInterval     = 250 * time.Millisecond
	pollIntervalDivisor = 10
	// Once the gate is open the job waits only for Flink, which every request slows down.
	startingPollInterval = 150 * time.Millisecond
	// A new JobManager loads the classes of its REST handlers at the first poll, which must not fall into the pause.
	firstApplicationPollDelay = 500 * time.Millisecond
)

// JobRequest is a request, with the local files that it needs.
type JobRequest struct {
	plan.Request
	// LocalRelease is the release that an up deploys.
	LocalRelease *release.LocalRelease
	// RollbackRun is the run whose release a rollback deploys, or zero for the last good release.
	RollbackRun int
	// Outcome, if set, receives the job's status after the request has succeeded.
	Outcome *observe.Status
	// BuildLocally, if set, replaces the JVM that builds a run's job on this machine.
	BuildLocally func(context.Context, *journal.Run) (runner.Reports, error)
}

// Converge finishes any work that an earlier command left, executes request, and returns a summary of the job's state.
func Converge(ctx context.Context, p *project.Project, request JobRequest) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, err := loadJob(ctx, p, request)
	if err != nil {
		return cancelWithoutJournal(ctx, p, request, err)
	}
	summary, err := r.runLoop(ctx)
	if err != nil {
		summary, err = cancelWithoutJournal(ctx, p, request, err)
	}
	if err == nil && request.Verb == plan.VerbUp {
		err = errors.Join(r.storeValues(ctx), r.withdrawDisabledStandby(ctx))
	}
	if err == nil {
		r.reportStateWarnings(ctx)
		if request.Outcome != nil {
			*request.Outcome = r.job.BuildReport(ctx, r.observed, false).Status
		}
	} else if ctx.Err() != nil {
		err = project.NewUnknownError("%v while %s\nThe next command continues from there.", context.Cause(ctx), r.describeActivity())
	}
	return summary, err
}

// FinishPendingWork finishes the work in a job's journal and records a termination, but starts no recovery.
func FinishPendingWork(ctx context.Context, p *project.Project, job string) (string, error) {
	return Converge(ctx, p, JobRequest{Job: job, Verb: plan.VerbRecover, Accepted: true})
}

// jobReconciler executes one request on one job.
type jobReconciler struct {
	project *project.Project
	job     *observe.Job
	request JobRequest
	// command is stored in each record, with the author of its context.
	command journal.Command
	// observed is the input of the latest decision.
	observed plan.Observation
	// isUpToDate is set if an up has nothing to do. That was true when the head was read, so the head is not read again.
	isUpToDate bool
	// inspections and conflicts are loaded on demand, and are valid until the head changes.
	inspections map[string]plan.Inspection
	conflicts   *plan.StartConflicts
	// localBuilds is keyed by run number.
	localBuilds map[int]*plan.LocalBuild
	lastLine    string
	// entryDigests holds the EntriesSHA256 of jars that were recorded without one, by SHA256.
	entryDigests map[string]string
	// checkedGraph is the graph of run number checkedRun, as observed at the gate.
	checkedGraph *runner.Graph
	checkedRun   int
	eviction     evictionTimer
}

func newJobReconciler(p *project.Project, request JobRequest) *jobReconciler {
	command := journal.Command{ID: newCommandID(), Verb: string(request.Verb)}
	if request.Accepted {
		command.Verb = journal.VerbTrack
	}
	return &jobReconciler{project: p, job: observe.NewJob(p, request.Job), request: request, command: command, localBuilds: map[int]*plan.LocalBuild{}}
}

// loadJob reads the journal's head, and resolves and checks request against it.
func loadJob(ctx context.Context, p *project.Project, request JobRequest) (*jobReconciler, error) {
	r := newJobReconciler(p, request)
	var err error
	if r.job.Head, err = r.job.Journal.ReadHead(ctx); err != nil {
		return nil, err
	}
	if err := errors.Join(r.resolveReferences(ctx), r.loadEntryDigests(ctx)); err != nil {
		return nil, err
	}
	if err := r.setHead(r.job.Head); err != nil {
		return nil, err
	}
	return r, r.checkLocation(ctx)
}

// runLoop observes, decides and executes until a step is final.
func (r *jobReconciler) runLoop(ctx context.Context) (string, error) {
	lastChange, lastResponse := time.Now(), time.Now()
	for {
		before := r.job.Head
		step, err := r.decideStep(ctx)
		if err == nil && r.isHandoverStop(step) {
			step, err = r.executeHandover(ctx, step)
		} else if err == nil {
			step = r.evictBeforeStep(ctx, step)
			err = r.executeStep(ctx, step)
		}
		hasSameRuns := before.Next == nil && before.RunCount == r.job.Head.RunCount
		isJournalOnly := step.Action == plan.ActionJoin || step.Action == plan.ActionRecord
		if err == nil && hasSameRuns && isJournalOnly {
			// The step changed no cluster, so the previous observation still shows whether the request is complete.
			if next := plan.Decide(r.request.Request, r.job.Head.State, r.observed); next.Action == plan.ActionDone {
				step = next
			} else if next.Action == plan.ActionRequestStop && len(before.Current.StopDirs) == 0 {
				// The run's first stop was just recorded, so there is no savepoint to look for.
				step, err = next, r.executeStep(ctx, next)
			}
		}
		if r.isUpToDate && step.Action == plan.ActionDone {
			return step.Reason, err
		}
		if errors.Is(err, journal.ErrWriteConflict) {
			err = nil
		}
		if r.job.Head.Number != before.Number {
			lastResponse = time.Now() // The time of a long upload does not count towards the retry timeout.
		}
		hasNewHead, journalErr := r.refreshHead(ctx)
		if journalErr != nil {
			hasNewHead, err = false, journalErr
		}
		switch {
		case hasNewHead:
			// The step was decided from an outdated head, so its result is discarded.
		case project.IsUnreachable(err) && time.Since(lastResponse) < r.getRetryTimeout() && ctx.Err() == nil:
			r.reportProgress(project.GetFirstLine(err.Error()), true)
		case err != nil || step.IsFinal():
			return step.Reason, err
		default:
			lastResponse = time.Now()
		}
		delay := getPollInterval(lastChange)
		if r.job.Head.Number != before.Number || step.AcceptsRequest {
			lastChange, lastResponse, delay = time.Now(), time.Now(), 0
		}
		if r.request.Accepted && plan.Classify(r.job.Head.State) == plan.LifecycleStarting {
			delay = max(delay, getStartingPollInterval(before.State, r.job.Head.Current))
		}
		if err := concurrent.Sleep(ctx, delay); err != nil {
			return "", err
		}
	}
}

func (r *jobReconciler) getRetryTimeout() time.Duration {
	if r.request.Accepted {
		return acceptedRetryTimeout
	}
	return initialRetryTimeout
}

func (r *jobReconciler) decideStep(ctx context.Context) (plan.Step, error) {
	waitForException := r.fetchLastException(ctx)
	observed := r.job.BeginObservation(ctx)
	r.request.LastException = waitForException()
	step, isDecided := plan.DecideWithoutFiles(r.request.Request, r.job.Head.State, observed)
	r.isUpToDate = isDecided && step.Action == plan.ActionJoin
	// The status of a job includes its newest checkpoint.
	if needsStatus := r.isUpToDate && r.request.Outcome != nil; isDecided && !needsStatus {
		r.observed = observed
		return step, nil
	}
	observed, err := r.job.CompleteObservation(ctx, observed, r.request.Accepted)
	if err == nil && r.request.Verb == plan.VerbScale && !r.request.Accepted {
		err = r.job.ObserveGraph(ctx, &observed)
	}
	if err != nil {
		return plan.Step{}, err
	}
	return r.decideFromObservation(ctx, observed)
}

// decideFromObservation loads any further input that plan.Decide requests.
func (r *jobReconciler) decideFromObservation(ctx context.Context, observed plan.Observation) (_ plan.Step, err error) {
	if next := r.job.Head.Next; next != nil {
		observed.LocalBuild = r.localBuilds[next.Number]
	}
	for err == nil {
		observed.Inspections, observed.Conflicts = r.inspections, r.conflicts
		switch step := plan.Decide(r.request.Request, r.job.Head.State, observed); step.Action {
		case plan.ActionInspectSnapshot:
			err = r.claimAndInspectSnapshot(ctx, step.Path)
		case plan.ActionFindConflicts:
			r.conflicts, err = r.job.FindStartConflicts(ctx, r.request.Request, r.request.LocalRelease, step.Run)
		default:
			r.observed = observed
			if graph := observed.Next.Reports.Graph; graph != nil {
				r.checkedGraph, r.checkedRun = graph, r.job.Head.Next.Number
			}
			return step, nil
		}
	}
	return plan.Step{}, err
}

// getStartingPollInterval returns the delay before run, which is starting, is observed. before precedes the last step.
func getStartingPollInterval(before journal.State, run *journal.Run) time.Duration {
	if plan.Classify(before) != plan.LifecycleStarting && run.Instance.Mode == cluster.Application {
		return firstApplicationPollDelay
	}
	return startingPollInterval
}

func getPollInterval(lastChange time.Time) time.Duration {
	return min(max(time.Since(lastChange)/pollIntervalDivisor, minPollInterval), maxPollInterval)
}
