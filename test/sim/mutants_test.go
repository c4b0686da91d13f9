package sim

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"drey/test/tier"
)

var runsMutants = flag.Bool("mutants", false, "remove each safeguard in turn; this takes several minutes")

// mutant removes one safeguard, by replacing the only occurrence of original in file.
type mutant struct{ safeguard, file, original, replacement string }

const (
	internalDir = "../../internal/"
	planDir     = internalDir + "plan/"
)

var mutants = []mutant{
	{"only one writer appends a record", internalDir + "journal/journal.go", "bytes.Equal(stored, content)", "len(stored) > 0"},

	// The gate and the fence are Java, so these mutate the simulation's copies of them.
	{"the fence precedes each checkpoint", "flink_test.go", "if j.applyFence() {", "if false {"},
	{"the gate opens only in phase starting", "runner_test.go", " && current.Phase == journal.PhaseStarting", ""},
	{"a session accepts one submission of a run at a time", "runner_test.go", `earlier != ""`, "earlier == rejectedError"},
	{"a failover does not undo a stop", "failover_test.go", "slices.Contains(recoverable, current.Phase) && !isStopSavepointNewest",
		"current.IsLive() || isStopSavepointNewest"},
	{"a run is submitted to one JobManager", "runner_test.go", "s.jobManagerID, s.request.JobManagerID", `s.jobManagerID, ""`},

	{"the old run terminates before the gate opens", planDir + "gate.go", "if d.Current.IsLive() {\n\t\treturn d.prepareHandover()", "if false {\n\t\treturn d.prepareHandover()"},
	{"an unreachable run is not terminated", planDir + "liveness.go", "case observed.QueryError != nil:",
		"case observed.QueryError != nil:\nreturn d.newTerminated(journal.OutcomeLost, `unreachable`)"},
	{"TaskManagers may outlive their JobManager", planDir + "liveness.go", "case observed.Cluster.State == cluster.StateTerminated:",
		"case observed.Cluster.State == cluster.StateTerminated || observed.Cluster.State == cluster.StateTerminating:"},
	{"absence from another JobManager confirms nothing", planDir + "liveness.go", "case observed.JobManagerID != run.Instance.JobManagerID:", "case false:"},
	{"a lost cluster must also stop checkpointing", planDir + "liveness.go", "clock.Now.Sub(last) <= timeout", "false"},
	{"a checkpoint's age is measured by the storage's clock", planDir + "liveness.go", "clock.Now.Sub(last)", "d.observed.Now.Sub(last)"},
	{"an unanswered submission is repeated", planDir + "liveness.go", "run.StartVerified || observed.Submission.State == SubmissionSettled",
		"run.StartVerified || run.Phase == journal.PhaseStopping"},
	{"a job missing from the list is queried by id", internalDir + "observe/observe.go", "if known {", "if known && false {"},
	{"--assume-dead applies only before admission", planDir + "liveness.go", "d.request.AssumeDeadRun == d.Current.Number && !d.request.Accepted", "d.request.AssumeDeadRun > 0"},
	{"a job that terminates during an observation is observed again", planDir + "liveness.go", "!observed.Job.State.IsTerminal():",
		"!observed.Job.State.IsTerminal() && observed.Reports.JobResult == nil:"},

	{"the highest snapshot id is selected", planDir + "lineage.go", "entry.ID > other.ID || entry.ID < 0", "entry.ID < other.ID"},
	{"a checkpoint without metadata is skipped", planDir + "lineage.go", "entry.Complete && (newest == nil", "(newest == nil"},
	{"the savepoint of a failed stop is still listed", planDir + "stop.go", "d.withdrawNextRun()", "run.StopDirs = nil\nd.withdrawNextRun()"},
	{"a failed stop's savepoint is not mistaken for a later one", planDir + "liveness.go", "storage.Base(jobResult.StopSavepoint) == storage.Base(newest.Path)", "true"},
	{"a checkpoint after the stop savepoint is ignored", planDir + "liveness.go", "isReported || isConfirmed || isRecorded", "isReported && isConfirmed && isRecorded"},
	{"a missing known snapshot is rejected", planDir + "lineage.go", "if run.LastKnownSnapshot != nil {", "if false {"},
	{"a resume after an external stop is rejected", planDir + "lineage.go", "run.Termination != nil && run.Termination.IsExternal", "false"},
	{"a run without a snapshot resumes from its own source", planDir + "lineage.go", "restoreSource{snapshot: run.Restored}", "restoreSource{}"},
	{"only the runner's report shows that a job has finished", planDir + "liveness.go", `isReported && jobResult.StopSavepoint == ""`, `jobResult.StopSavepoint == ""`},
	{"a staged run is withdrawn when the job finishes", planDir + "liveness.go", "d.Next != nil && !d.Next.IsExplicit()", "false"},
	{"the restored snapshot is compared with the recorded one", planDir + "plan.go", `mismatch != ""`, "false"},
	{"snapshots after a restore mismatch are ignored", planDir + "lineage.go", "if run.RestoreMismatch {", "if false {"},
	{"a start is verified only by a checkpoint", planDir + "start.go", "isReady && first != nil", "isReady"},
	{"operator state is dropped only with --drop-state", planDir + "compatibility.go", "!kept && c.mayDrop(stored)", "!kept"},

	{"a job with its own checkpoint directory is rejected", planDir + "gate.go", "d.observed.Directory); err != nil", "d.observed.Directory); false"},
	{"the staged run is checked before the old run stops", planDir + "gate.go",
		"d.failNextRunIfRejected(*prerequisite)\n\t}\n\tresult, err := check.Run()\n\tif err != nil {", "d.failNextRunIfRejected(*prerequisite)\n\t}\n\tresult, err := check.Run()\n\tif false {"},
	{"a slow scheduler does not stop the old run", planDir + "gate.go", "case observed.Cluster.IsQueueFull", "case observed.Cluster.InsufficientResources"},
	{"in a full queue the job is built locally before the old run stops", planDir + "gate.go", "case isSameDeployment(&d.Current.Release, &d.Next.Release) && !d.Next.IsExplicit():", "case true:"},
	{"the check is repeated if its checkpoint was replaced", planDir + "compatibility_input.go", "sample == newest &&", "false &&"},
	{"a failed change is rolled back", planDir + "advance.go", "case LifecycleRollbackPending:", `case "":`},
	{"a rollback undoes --from and --fresh", planDir + "gate.go", "run.Replaced = d.selectFallbackSnapshot(source)", ""},
	{"the fallback snapshot is kept until a run has its own", planDir + "lineage.go", "case old.LastKnownSnapshot == nil &&", "case false &&"},
	{"a job that cannot take a savepoint is cancelled", planDir + "stop.go", "if run.CheckpointInterval > 0 &&", "if false &&"},

	{"a job stopped for a failed change is recovered", planDir + "lifecycle.go", "run.Stop != nil && !run.Termination.IsExternal", "false"},
	{"a run without slots in a lost cluster is recovered", planDir + "lost_cluster.go", "return canReplace &&", "return false && canReplace &&"},
	{"a command succeeds only with the requested state", planDir + "conclude.go", " && d.matchesRequestedState(run)", ""},

	{"gc keeps the last good release", internalDir + "journal/state.go", "{s.LastGoodRelease, s.PreviousGoodRelease,", "{s.PreviousGoodRelease,"},
	{"gc reads the journals again after marking", internalDir + "gc/gc.go", "err = g.checkUnused(ctx, project.NewMarkedPaths(stateIntent))", ""},
	{"up avoids a snapshot that is marked for deletion", internalDir + "reconcile/claim.go",
		"if plan.BelongsToCurrentRun(r.job.Directory, r.job.Head.Current, path) {", "if true {"},
	{"up avoids a jar that is marked for deletion", internalDir + "reconcile/claim.go", "if intent == nil {", "if true {"},

	{"gc keeps the releases of every job", internalDir + "gc/shared.go", "used[artifact.SHA256] = true\n\t\t\t}\n\t\t}", "used[artifact.SHA256] = true\n}\n}\nif head.Current != nil {\nbreak\n}"},
	{"gc reads the journal of a job that the job file does not name", internalDir + "gc/gc.go", "jobs, err := g.project.ListJobs(ctx)", "jobs, err := g.project.File.Jobs(), error(nil)"},
	{"a session is kept while another job runs there", internalDir + "reconcile/clusters.go", "err == nil && !slices.ContainsFunc(runs, func(run *journal.Run) bool { return run.Instance.ID == session.ID }) {\n\t\t_, err = terminateIfIdle(ctx, p, session)",
		"err == nil && len(runs) >= 0 {\nerr = terminateCluster(ctx, p, session)"},

	{"a job does not start under a new name before its rename", planDir + "conflict.go", `len(conflicts.Orphans) > 0 && request.From == "":`, `false:`},
	{"a stop under a former name is rejected", planDir + "admit.go", `name != "" && d.request.IsNamed`, "false"},
	{"a rename takes no name that has state", internalDir + "project/names.go", "case hasRun(heads[1]):", "case false:"},
	{"a rename keeps the earlier renames", internalDir + "project/names.go", "maps.Copy(next.Directories, t.Directories)", ""},
	{"a rename that loses a race is repeated", internalDir + "project/names.go", "err != nil && !errors.Is(err, fs.ErrExist) {\n\t\t\treturn err", "errors.Is(err, fs.ErrExist) {\nreturn nil"},

	{"a value from the environment must match its fingerprint", internalDir + "release/values.go", "found && fingerprint == newFingerprint(fingerprint.Salt, value)", `found && fingerprint.Sum != ""`},
	{"a release stores its values", internalDir + "project/keys.go", "err == nil && hasValues && !isCurrent", "hasValues && isCurrent"},
	{"a changed value is a change", internalDir + "release/identity.go", `"}", before, after)`, `"}", before.Salt, after.Salt)`},
	{"a trace is withheld by a process that cannot redact it", internalDir + "observe/redact.go", `err != nil && trace != ""`, "false"},

	{"a standby is not promoted for another release", planDir + "promotion.go", "!isSameDeployment(&d.Current.Release, &desired)", "false"},
	{"a standby is withdrawn when its run ends on purpose", planDir + "promotion.go", "if !hasCrashed(d.Current) {", "if false {"},
	{"a staged run or a stop withdraws the standby", planDir + "plan.go", "d.WithdrawStandby()", ""},
	{"a withdrawn standby's cluster is terminated", internalDir + "journal/standby.go", "s.ClustersToDelete = append(slices.Clone(s.ClustersToDelete), s.Standby.Instance)", ""},
	{"a standby that has died is replaced", planDir + "standby.go", "cause, _ := d.withStandbyAsNext().explainNextRunLoss()", `cause := ""`},
	{"a standby is not taken for an untracked copy", internalDir + "observe/conflicts.go", "cmp.Or(j.Head.Next, j.Head.GetStandbyRun())", "j.Head.Next"},

	{"an upgrade keeps a rescale", planDir + "admit.go", "d.inheritScale(*desired), journal.PurposeUpgrade", "*desired, journal.PurposeUpgrade"},
	{"a rollback keeps a rescale", planDir + "rollback.go", "d.keepParallelism(*target)", "*target"},
	{"a recovery applies the rescale of a stopped job", planDir + "admit.go", "d.applyPendingScale(d.Current.Release)", "d.Current.Release"},
	{"an automatic rescale applies only to the measured run", planDir + "admit.go", "!d.isExpectedRunRunning()", "false"},
	{"a failed rescale is rolled back", planDir + "gate.go", "!isSameDeployment(d.LastGoodRelease, &run.Release)", "!isSameRelease(d.LastGoodRelease, &run.Release)"},
}

var violationPattern = regexp.MustCompile(`seed (\d+) violates .*`)

func TestEveryMutantMatchesOnce(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.safeguard, func(t *testing.T) { m.findPatch(t) })
	}
}

func TestEverySafeguardIsNeeded(t *testing.T) {
	if !*runsMutants {
		tier.RequireExtended(t)
	}
	binary, project := buildMutants(t), newProject(t)
	for _, m := range mutants {
		t.Run(m.safeguard, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), binary, "-test.run", "Guarantees", "-histories", strconv.FormatUint(cmp.Or(*historyCount, 200_000), 10))
			command.Env = append(os.Environ(), mutantVariable+"="+m.safeguard)
			output, _ := command.CombinedOutput()
			violation := violationPattern.FindStringSubmatch(string(output))
			if violation == nil {
				t.Fatalf("no history fails without the safeguard:\n%s", output)
			}
			t.Log(violation[0])
			seed, err := strconv.ParseUint(violation[1], 10, 64)
			panicOnError(err)
			if unmutated := runHistory(t, project, seed, nil); unmutated != "" {
				t.Errorf("seed %d fails with the safeguard too: %s", seed, unmutated)
			}
		})
	}
}
