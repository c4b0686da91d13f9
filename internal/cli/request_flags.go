package cli

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"drey/internal/concurrent"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// requestFlags are the flags that set the fields of a JobRequest.
type requestFlags struct {
	command *cobra.Command
	plan.Request
	rollbackRun int
}

func newRequestFlags(command *cobra.Command, verb plan.Verb) *requestFlags {
	f := &requestFlags{command: command, Verb: verb}
	command.Flags().IntVar(&f.AssumeDeadRun, "assume-dead", 0, "declare that this `run` has terminated, when drey cannot confirm it; if it has not, two copies can run")
	return f
}

func (f *requestFlags) addRestoreFlags() *requestFlags {
	flags := f.command.Flags()
	flags.StringVar(&f.From, "from", "", "start from this `snapshot`, once: a path, a name in drey history, a run number or a time")
	flags.BoolVar(&f.Fresh, "fresh", false, "start with no state, once")
	f.command.MarkFlagsMutuallyExclusive("from", "fresh")
	return f.addStateFlags()
}

func (f *requestFlags) addStateFlags() *requestFlags {
	f.command.Flags().StringArrayVar(&f.DropState, "drop-state", nil, "discard the state of this `operator` or aggregate column, once")
	f.command.Flags().StringArrayVar(&f.KeepState, "keep-state", nil, "keep the state of this SQL `operator` although its meaning has changed, once")
	return f
}

// buildRequests returns a request for each of jobs. names are the command's arguments, and are empty for all jobs.
func (f *requestFlags) buildRequests(a *app, p openProject, names, jobs []string) ([]reconcile.JobRequest, error) {
	flags := f.command.Flags()
	for _, flag := range []string{"from", "drop-state", "keep-state", "assume-dead"} {
		if flags.Changed(flag) && len(jobs) != 1 {
			return nil, usageErrorf("--%s applies to one job; pass exactly one JOB argument", flag)
		}
	}
	if f.Fresh && len(names) == 0 && len(jobs) > 1 {
		return nil, usageErrorf("--fresh starts jobs without their state; pass each job as a JOB argument")
	}
	request := f.Request
	if flags.Changed("from") {
		if f.From == "" {
			return nil, usageErrorf("--from is empty; check for an unset shell variable, or omit --from to resume from the job's own state")
		}
		var err error
		if isSnapshotReference(f.From) {
			request.From, request.FromReference = "", f.From
		} else if request.From, err = p.resolveSnapshotPath(f.From); err != nil {
			return nil, err
		}
	}
	if flags.Changed("to") && f.rollbackRun < 1 {
		return nil, usageErrorf("--to is %d, expected 1 or more; drey history lists the run numbers", f.rollbackRun)
	}
	request.IsNamed, request.IsConfirmed = len(names) > 0 || f.IsExplicit(), a.isConfirmed
	jobRequests := make([]reconcile.JobRequest, len(jobs))
	for i, job := range jobs {
		jobRequests[i].Request = request
		jobRequests[i].Job, jobRequests[i].RollbackRun = job, f.rollbackRun
	}
	return jobRequests, nil
}

func newUpFlags(command *cobra.Command) *requestFlags {
	flags := newRequestFlags(command, plan.VerbUp).addRestoreFlags()
	command.Flags().BoolVar(&flags.Retry, "retry", false, "deploy a release even though it was rolled back before")
	return flags
}

// resolveRequests builds the requests of up and plan. An error in any job's entry fails them all before anything is written.
func (f *requestFlags) resolveRequests(ctx context.Context, a *app, p openProject, names []string) ([]reconcile.JobRequest, error) {
	jobs, err := p.selectJobs(p.File.Jobs(), names)
	if err != nil {
		return nil, err
	}
	if index := slices.IndexFunc(names, p.File.IsManual); index >= 0 {
		return nil, usageErrorf("job %[1]s has schedule: manual in %[2]s; start it with drey run %[1]s", names[index], p.File.Name())
	}
	jobs = slices.DeleteFunc(jobs, func(job string) bool { return p.File.IsManual(job) && p.File.IsEnabled(job) })
	jobRequests, err := f.buildRequests(a, p, names, jobs)
	if err != nil {
		return nil, err
	}
	return concurrent.MapAll(project.MaxConcurrentJobs, jobRequests, func(jobRequest reconcile.JobRequest) (reconcile.JobRequest, error) {
		if !p.File.IsEnabled(jobRequest.Job) {
			return newDisabledJobRequest(p, jobRequest)
		}
		localRelease, err := p.File.Resolve(ctx, jobRequest.Job, a.env)
		for i := 0; err == nil && i < len(localRelease.LegacyDirectories); i++ {
			localRelease.LegacyDirectories[i], err = qualifyPath(p.hadoopConf, localRelease.LegacyDirectories[i])
		}
		jobRequest.LocalRelease = &localRelease
		return jobRequest, err
	})
}

// newDisabledJobRequest replaces an up by the stop of down, after which an up resumes the job once it is enabled.
func newDisabledJobRequest(p openProject, up reconcile.JobRequest) (stop reconcile.JobRequest, err error) {
	if up.IsNamed {
		return stop, usageErrorf("job %[1]s has enabled: false in %[2]s; set it to true to run the job, or use drey stop %[1]s", up.Job, p.File.Name())
	}
	stop.Request = plan.Request{Job: up.Job, Verb: plan.VerbStop, AssumeDeadRun: up.AssumeDeadRun}
	return stop, nil
}

// isSnapshotReference is false if argument is also the relative path of a snapshot, such as chk-7 in the working directory.
func isSnapshotReference(argument string) bool {
	_, err := os.Stat(filepath.Join(argument, snapshot.MetadataName))
	return err != nil && reconcile.IsSnapshotReference(argument)
}

// resolveSnapshotPath makes argument absolute. Without a scheme, it is on the state directory's file system.
func (p openProject) resolveSnapshotPath(argument string) (path string, err error) {
	scheme, authority, _ := storage.Split(p.File.State)
	argumentScheme, _, _ := storage.Split(argument)
	switch {
	case argumentScheme != "" || strings.HasPrefix(argument, "file:"):
		path, err = qualifyPath(p.hadoopConf, argument)
	case scheme == "":
		path, err = filepath.Abs(argument)
	case !strings.HasPrefix(argument, "/"):
		err = usageErrorf("--from %q is a relative path; on %s a path must start with /", argument, scheme)
	default:
		path = storage.Clean(scheme + "://" + authority + argument)
	}
	return rewriteUnderStateDirectory(p.File.State, snapshot.GetRestorePath(path)), err
}

// rewriteUnderStateDirectory returns path below state if both resolve to the same tree, so that its owner is recognized.
func rewriteUnderStateDirectory(state, path string) string {
	realState, stateErr := filepath.EvalSymlinks(state)
	realPath, pathErr := filepath.EvalSymlinks(path)
	if names, isBelow := storage.SplitRelative(realState, realPath); isBelow && stateErr == nil && pathErr == nil {
		return storage.Join(state, names...)
	}
	return path
}
