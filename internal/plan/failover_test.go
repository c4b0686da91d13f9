package plan_test

import (
	"errors"
	"time"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/plan"
)

var (
	application         = cluster.Instance{Cluster: "prod", Type: cluster.YARN, Mode: cluster.Application, Owned: true, ID: "app", URL: "http://first"}
	yarnSession         = cluster.Instance{Cluster: "prod", Type: cluster.YARN, Mode: cluster.Session, Owned: true, ID: "s", JobManagerID: "first"}
	failoverObservation = plan.RunObservation{Cluster: cluster.Status{State: cluster.StatePending, JobManagerPending: true}, QueryError: errors.New("its cluster is pending")}
)

func (f *fixture) withInstance(instance cluster.Instance) *fixture {
	f.Current.Instance = instance
	return f
}

func (f *fixture) withFailover() *fixture {
	f.observed.Current, f.observed.Now = failoverObservation, decisionTime.Add(time.Hour)
	return f
}

func (f *fixture) withRecoveredSecondAttempt() *fixture {
	status := &f.withFailover().observed.Current.Cluster
	status.JobManagerCount, status.AwaitsReregistration = 2, true
	return f
}

func listFailoverCases() []testCase {
	return []testCase{
		{name: "up starts nothing during a failover, however long it takes",
			arrange:        func(f *fixture) { f.withInstance(application).withFailover() },
			expectedAction: plan.ActionWait},
		{name: "recovery starts nothing during a failover",
			arrange:        func(f *fixture) { f.withInstance(yarnSession).withFailover().withVerb(plan.VerbRecover) },
			expectedAction: plan.ActionWait},
		{name: "a stop waits for the failover",
			arrange:        func(f *fixture) { f.withInstance(application).withFailover().withVerb(plan.VerbStop) },
			expectedAction: plan.ActionWait},
		{name: "a cancel terminates the application during a failover",
			arrange: func(f *fixture) {
				f.withInstance(application).withFailover().withVerb(plan.VerbCancel).applyNextStep().withAcceptedRequest()
			},
			expectedAction: plan.ActionTerminateCluster},
		{name: "a stop that a failover interrupted terminates the application",
			arrange: func(f *fixture) {
				f.withInstance(application).withStopRequest().withFailover().withAcceptedRequest().observed.Current.Cluster.JobManagerCount = 2
			},
			expectedAction: plan.ActionTerminateCluster},
		{name: "a stop on a second JobManager survives a restart of YARN",
			arrange: func(f *fixture) {
				f.withInstance(application).withStopRequest().withRecoveredSecondAttempt().withAcceptedRequest()
			},
			expectedAction: plan.ActionWait},
		{name: "a staged run that uses the capacity for a failover is withdrawn",
			arrange: func(f *fixture) {
				f.withInstance(application).withFailover().withStagedUpgrade().Next.Instance, f.observed.Current.Cluster.InsufficientResources = application, true
			},
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeInsufficientResources,
			checkState: func(state journal.State) bool { return state.Next == nil && len(state.ClustersToDelete) == 1 }},
		{name: "--assume-dead terminates an application that YARN would restart",
			arrange:        func(f *fixture) { f.withInstance(application).withFailover().request.AssumeDeadRun = 2 },
			expectedAction: plan.ActionTerminateCluster},
		{name: "the new JobManager's URL is recorded",
			arrange: func(f *fixture) {
				f.withInstance(application).withAcceptedRequest().observed.Current.Cluster.URL = "http://second"
			},
			expectedAction: plan.ActionRecord,
			checkState: func(state journal.State) bool {
				return state.Current.Instance.URL == "http://second" && state.Current.Phase == journal.PhaseRunning
			}},
		{name: "an application that does not list its job yet is not terminated",
			arrange: func(f *fixture) {
				f.withInstance(application).withJobAbsentFrom("second").observed.Now = decisionTime.Add(time.Hour)
			},
			expectedAction: plan.ActionUnknown, expectedCode: plan.CodeUnreachable},
		{name: "a run that a session did not recover is lost only once it stops checkpointing",
			arrange:        func(f *fixture) { f.withInstance(yarnSession).withStopRequest().withJobAbsentFrom("second") },
			expectedAction: plan.ActionWait},
		{name: "a session that has run out of attempts is scheduled for deletion",
			arrange:        func(f *fixture) { f.withInstance(yarnSession).withClusterState(cluster.StateTerminated) },
			expectedAction: plan.ActionRecord, expectedOutcome: journal.OutcomeLost,
			checkState: func(state journal.State) bool {
				return len(state.ClustersToDelete) == 1 && state.ClustersToDelete[0] == yarnSession
			}},
		{name: "the old run continues while the new one's JobManager is replaced",
			arrange: func(f *fixture) {
				f.withStagedUpgrade().Next.Instance = application
				f.observed.Next.Cluster, f.observed.Next.QueryError = failoverObservation.Cluster, failoverObservation.QueryError
			},
			expectedAction: plan.ActionWait},
		{name: "a run whose session lost its JobManager is staged again",
			arrange: func(f *fixture) {
				f.withStagedUpgrade().request.HasStagedRun, f.observed.Next.JobManagerID = true, "second"
			},
			expectedAction: plan.ActionStage, checkState: isStagedAgain},
		{name: "a run whose main() may have crashed the JobManager is not staged again",
			arrange: func(f *fixture) {
				f.withStagedUpgrade().request.HasStagedRun, f.observed.Next.JobManagerID, f.observed.Next.Reports.Graph = true, "second", nil
			},
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeLaunchFailed},
		{name: "a main() that crashes several JobManagers fails",
			arrange: func(f *fixture) {
				f.withStagedUpgrade().request.HasStagedRun, f.Next.Instance = true, application
				f.observed.Next = plan.RunObservation{Cluster: cluster.Status{State: cluster.StatePending, JobManagerPending: true, JobManagerCount: 3}}
			},
			expectedAction: plan.ActionRecord, expectedCode: plan.CodeLaunchFailed,
			checkState: func(state journal.State) bool {
				return state.Next == nil && state.Current.Phase == journal.PhaseRunning
			}},
		{name: "a run that is back from before its stop's savepoint is cancelled, which keeps that savepoint newest",
			arrange:        func(f *fixture) { f.withStopRequest().withStopSavepoint(11).withAcceptedRequest() },
			expectedAction: plan.ActionRecord,
			checkState:     func(state journal.State) bool { return state.Current.Stop.Savepoint == nil }},
		{name: "one that has checkpointed since is stopped anew",
			arrange:        func(f *fixture) { f.withStopRequest().withStopSavepoint(11).withCheckpoints(12).withAcceptedRequest() },
			expectedAction: plan.ActionRequestStop},
	}
}
