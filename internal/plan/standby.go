package plan

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"time"

	"drey/internal/cluster"
	"drey/internal/journal"
)

// StandbyState indicates whether a standby protects a job. It is empty for a job that needs none.
type StandbyState string

// The states of a job's standby.
const (
	StandbyMissing     StandbyState = "missing"
	StandbyStarting    StandbyState = "starting"
	StandbyReady       StandbyState = "ready"
	StandbyUnreachable StandbyState = "unreachable"
)

const (
	// The first lost standby is replaced at once. The delay then doubles, until a standby has lasted standbyResetAfter.
	minStandbyBackoff = 10 * time.Second
	maxStandbyBackoff = 30 * time.Minute
	standbyResetAfter = time.Hour
	// capacityBackoff is the minimum delay after a loss for lack of capacity.
	capacityBackoff = time.Minute
	// unreachableStandbyTimeout exceeds a garbage collection pause.
	unreachableStandbyTimeout = 30 * time.Second
	// YARN's REST API cannot exclude a node, so a standby on the run's node is replaced, up to this many losses.
	maxPlacementRetries = 2
)

// StandbyRequest is the input of DecideStandby that neither the journal nor one observation holds.
type StandbyRequest struct {
	// Mode is the job file's.
	Mode cluster.StandbyMode
	// UnreachableFor is how long the standby has been in state StandbyUnreachable.
	UnreachableFor time.Duration
}

// DecideStandby returns the next step that gives a job the requested standby, or one with ActionDone.
func DecideStandby(request StandbyRequest, state journal.State, observed Observation) Step {
	d := decision{State: state, observed: observed}
	switch {
	case d.Standby == nil && d.isStandbyDue(request.Mode):
		d.Standby = &journal.Standby{Mode: request.Mode, StagedAt: observed.Now}
		return Step{Action: ActionStageStandby, Reason: fmt.Sprintf("starting a standby for run %d", d.Current.Number), State: d.State}
	case d.Standby == nil:
		return Step{Action: ActionDone, Code: CodeNothingToDo}
	case d.Standby.Mode != request.Mode:
		return d.loseStandby("the job file's standby: has changed", 0)
	case observed.Standby.Cluster.InsufficientResources:
		return d.loseStandby(observed.Standby.Cluster.Detail, capacityBackoff)
	case d.mayNeedStandbyLaunch():
		return Step{Action: ActionLaunchStandby}
	}
	if cause := d.explainStandbyLoss(); cause != "" {
		return d.loseStandby(cause, 0)
	}
	switch standbyState, detail := d.classifyStandby(request.Mode); {
	case standbyState == StandbyUnreachable && request.UnreachableFor > unreachableStandbyTimeout && observed.Standby.Cluster.State != "":
		return d.loseStandby("it does not answer: "+detail, 0)
	case d.Current.IsLive() && d.sharesNode() && d.countStandbyLosses() < maxPlacementRetries:
		return d.loseStandby("YARN has placed it on the node of the run's JobManager", 0)
	}
	return Step{Action: ActionDone, Code: CodeSucceeded}
}

// EvictStandby returns the step that frees the resources of state.Standby for another job.
func EvictStandby(state journal.State, job string, now time.Time) Step {
	return decision{State: state, observed: Observation{Now: now}}.loseStandby(job+" needed its capacity in the queue", capacityBackoff)
}

// supportsStandby reports whether the current run is one that a standby could take over from.
func (d decision) supportsStandby() bool {
	return d.Current.IsLive() && d.Current.Instance.Owned && d.Current.Instance.Mode == cluster.Application
}

func (d decision) isStandbyDue(mode cluster.StandbyMode) bool {
	if mode == "" || !d.supportsStandby() || Classify(d.State) != LifecycleRunning {
		return false
	}
	isContinuous := d.Intent == journal.IntentRun && !d.IsBatch()
	isSettled := isContinuous && !d.RollbackPending && len(d.ClustersToDelete) == 0
	isBackingOff := d.StandbyLoss != nil && d.observed.Now.Before(d.StandbyLoss.RetryAt)
	job := d.observed.Current.Job
	isWorking := job != nil && !job.State.IsTerminal() && !job.IsWaitingForSlots()
	return isSettled && !isBackingOff && isWorking
}

// mayNeedStandbyLaunch reports whether the process that recorded the standby may not have started its cluster.
func (d decision) mayNeedStandbyLaunch() bool {
	observed := d.observed.Standby
	hasNoReport := observed.Reports.Graph == nil && observed.Reports.Failure == ""
	isAbsent := observed.Cluster.State == cluster.StateTerminated || observed.Cluster.State == cluster.StateLost
	return hasNoReport && isAbsent && observed.Submission.State == SubmissionDue
}

// withStandbyAsNext returns the decision in which the standby is the staged run.
func (d decision) withStandbyAsNext() decision {
	d.Next, d.observed.Next = d.GetStandbyRun(), d.observed.Standby
	d.RunCount, d.Standby, d.StandbyLoss = d.Next.Number, nil, nil
	return d
}

// explainStandbyLoss returns why the standby will never be ready, or "".
func (d decision) explainStandbyLoss() string {
	observed := d.observed.Standby
	isBuilt := observed.Reports.Graph != nil
	switch {
	case observed.Reports.Failure != "":
		return d.explainRunnerFailure(d.GetStandbyRun(), observed.Reports.Failure)
	case isBuilt && d.Standby.Mode == cluster.StandbyFull && observed.Cluster.TaskManagerMissing:
		return withDetail("it has lost its TaskManager", observed.Cluster.Detail)
	case !isBuilt && observed.Cluster.State != "" && d.observed.Now.Sub(d.Standby.StagedAt) > maxStartDuration:
		return withDetail(fmt.Sprintf("it has not built its job within %s", maxStartDuration), observed.Cluster.Detail)
	}
	cause, _ := d.withStandbyAsNext().explainNextRunLoss()
	return cause
}

func (d decision) countStandbyLosses() int {
	return cmp.Or(d.StandbyLoss, &journal.StandbyLoss{}).Count
}

// loseStandby withdraws the standby, and delays its successor by at least minDelay.
func (d decision) loseStandby(cause string, minDelay time.Duration) Step {
	count, delay := d.countStandbyLosses(), time.Duration(0)
	if d.observed.Now.Sub(d.Standby.StagedAt) > standbyResetAfter {
		count = 0
	}
	for range count {
		delay = min(max(2*delay, minStandbyBackoff), maxStandbyBackoff)
	}
	d.WithdrawStandby()
	d.StandbyLoss = &journal.StandbyLoss{Cause: cause, Count: count + 1, RetryAt: d.observed.Now.Add(max(delay, minDelay))}
	return d.recordState("the standby is withdrawn: %s", cause)
}

// sharesNode is false on the loopback address, where YARN has no other node.
func (d decision) sharesNode() bool {
	host := parseHost(d.observed.Standby.Cluster.URL)
	isLoopback := host == "localhost" || net.ParseIP(host).IsLoopback()
	return host != "" && !isLoopback && host == parseHost(d.Current.Instance.URL)
}

func parseHost(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Hostname()
}

// ClassifyStandby returns the state of a job's standby and its explanation. mode is the job file's.
func ClassifyStandby(mode cluster.StandbyMode, state journal.State, observed Observation) (StandbyState, string) {
	return decision{State: state, observed: observed}.classifyStandby(mode)
}

func (d decision) classifyStandby(mode cluster.StandbyMode) (StandbyState, string) {
	if d.Standby == nil {
		return d.describeMissingStandby(mode)
	}
	observed := d.observed.Standby
	if cause := d.explainStandbyLoss(); cause != "" {
		return StandbyMissing, cause
	}
	// Before 1.19, Flink on YARN has TaskManagers only after a warm-up, which high availability rules out.
	hasTaskManagers := d.Standby.Mode == cluster.StandbyFull && (d.Current.Flink.AtLeast("1.19") || d.Standby.Instance.Type == cluster.Local)
	switch {
	case observed.Cluster.State == "":
		return StandbyUnreachable, fmt.Sprint(observed.QueryError)
	case observed.Reports.Graph == nil || observed.Cluster.State == cluster.StatePending:
		return StandbyStarting, cmp.Or(observed.Cluster.Detail, "building the job")
	case observed.QueryError != nil:
		return StandbyUnreachable, observed.QueryError.Error()
	case hasTaskManagers && observed.Slots < d.Current.Release.CountSlots():
		return StandbyStarting, cmp.Or(observed.Cluster.Detail, "waiting for its TaskManagers")
	case observed.Reports.IsWarmingUp():
		return StandbyStarting, "warming its cluster up"
	case d.sharesNode():
		return StandbyReady, "on the node of the run's JobManager"
	}
	return StandbyReady, ""
}

func (d decision) describeMissingStandby(mode cluster.StandbyMode) (StandbyState, string) {
	switch loss := d.StandbyLoss; {
	case mode == "" || !d.Current.IsLive():
		return "", ""
	case !d.supportsStandby():
		return StandbyMissing, "the run has no cluster of its own; drey up gives it one"
	case loss != nil:
		return StandbyMissing, fmt.Sprintf("drey serve starts another from %s, since %s", loss.RetryAt.UTC().Format(time.RFC3339), loss.Cause)
	case Classify(d.State) != LifecycleRunning:
		return StandbyMissing, "drey serve starts one after this change"
	}
	return StandbyMissing, "drey serve has not started one; check that it runs"
}
