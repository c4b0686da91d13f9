package server

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"

	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
	"drey/internal/release"
	"drey/internal/spec"
)

// command is a change that needs no job file. POST executes it, and GET with /preview describes it.
type command struct {
	name string
	role spec.Role
	verb plan.Verb
	// parse adds the command's own parameters. It may be nil.
	parse func(request, *reconcile.JobRequest) error
}

var commands = []command{
	{"stop", spec.Operator, plan.VerbStop, nil},
	{"cancel", spec.Operator, plan.VerbCancel, nil},
	{"restart", spec.Operator, plan.VerbRestart, nil},
	{"scale", spec.Operator, plan.VerbScale, parseScale},
	{"rollback", spec.Operator, plan.VerbRollback, parseRollbackRun},
	{"restore", spec.Admin, plan.VerbRestart, parseSnapshot},
}

func parseScale(r request, target *reconcile.JobRequest) error {
	parallelism, err := r.parseIntParameter("parallelism", 0, release.MaxParallelism)
	if err == nil && parallelism == 0 {
		return newStatusError(http.StatusBadRequest, "the query parameter parallelism is missing")
	}
	target.Scale = release.NewScale(r.URL.Query().Get("vertex"), parallelism)
	return err
}

func parseRollbackRun(r request, target *reconcile.JobRequest) (err error) {
	target.RollbackRun, err = r.parseIntParameter("to", 0, math.MaxInt32)
	return err
}

// parseSnapshot takes no path, so a role for one job gives no access to the state of another.
func parseSnapshot(r request, target *reconcile.JobRequest) error {
	if target.FromReference = r.URL.Query().Get("from"); !reconcile.IsSnapshotReference(target.FromReference) {
		return newStatusError(http.StatusBadRequest, `from is %q; name one of the job's snapshots, as in "run 3, chk-7"`, target.FromReference)
	}
	return nil
}

// parseExpectation returns nil if the request has neither run nor live.
func (r request) parseExpectation() (*plan.Expectation, error) {
	parameters := r.URL.Query()
	if !parameters.Has("run") && !parameters.Has("live") {
		return nil, nil
	}
	run, runErr := strconv.Atoi(parameters.Get("run"))
	isLive, liveErr := strconv.ParseBool(parameters.Get("live"))
	current, currentErr := strconv.Atoi(cmp.Or(parameters.Get("current"), "0"))
	if errors.Join(runErr, liveErr, currentErr) != nil {
		return nil, newStatusError(http.StatusBadRequest, "run and live must both be given, as in run=3&live=true&current=3; the command's preview has their values")
	}
	return &plan.Expectation{RunCount: run, IsLive: isLive, CurrentRun: current}, nil
}

func (c command) buildRequest(r jobRequest) (jobRequest reconcile.JobRequest, err error) {
	jobRequest = reconcile.JobRequest{Job: r.name, Verb: c.verb, IsNamed: true}
	if jobRequest.Expected, err = r.parseExpectation(); err == nil && c.parse != nil {
		err = c.parse(r.request, &jobRequest)
	}
	return jobRequest, err
}

func (c command) preview(ctx context.Context, r jobRequest) (any, error) {
	jobRequest, err := c.buildRequest(r)
	if err != nil {
		return nil, err
	}
	return reconcile.PreviewCommand(ctx, r.project, jobRequest)
}

// execute applies the supervisor's operation timeout instead of queryTimeout.
func (c command) execute(_ context.Context, r jobRequest) (any, error) {
	jobRequest, err := c.buildRequest(r)
	if err != nil {
		return nil, err
	}
	return r.supervisor.RunCommand(r.Context(), r.name, func(ctx context.Context, p *project.Project, job string) (any, error) {
		summary, err := reconcile.Converge(ctx, p, jobRequest)
		if err != nil {
			return nil, err
		}
		status, _ := observe.GetStatus(ctx, p, job) // An error shows as the state unknown.
		return struct {
			observe.Status
			Result string `json:"result"`
		}{status, summary}, nil
	})
}

func previewSavepoint(ctx context.Context, r jobRequest) (any, error) {
	return reconcile.PreviewSavepoint(ctx, r.project, r.name)
}

func takeSavepoint(_ context.Context, r jobRequest) (any, error) {
	expected, err := r.parseExpectation()
	if err != nil {
		return nil, err
	}
	return r.supervisor.RunCommand(r.Context(), r.name, func(ctx context.Context, p *project.Project, job string) (any, error) {
		path, err := reconcile.TakeSavepoint(ctx, p, reconcile.JobRequest{Job: job, Expected: expected})
		return map[string]any{"job": job, "path": path}, err
	})
}
