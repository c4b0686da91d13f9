package server

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/query"
	"drey/internal/spec"
	"drey/internal/supervisor"
)

const (
	queryTimeout = time.Minute

	defaultRunCount, maxRunCount = 20, 1000
	// exceptionRunCount is how many of the latest runs are searched for an exception.
	exceptionRunCount = 5
)

func (s *Server) listRoutes() []route {
	routes := []route{
		{"GET /healthz", public, spec.NoRole, s.checkHealth},
		{"GET /api/sign-in", public, spec.NoRole, s.getSignInMethods},
		{"POST /api/sign-in", public, spec.NoRole, s.signIn},
		{"GET /metrics", anyProject, spec.Viewer, gatherMetrics},
		{"GET /api/projects", anyProject, spec.Viewer, listProjects},
		{"GET /api/project", anyJob, spec.Viewer, func(r request) (any, error) { return describeProject(r.view), nil }},
		{"GET /api/jobs", anyJob, spec.Viewer, listJobs},
		{"GET /api/audit", anyJob, spec.Viewer, getAudit},
		{"GET /api/tokens", wholeProject, spec.Admin, listTokens},
		{"POST /api/tokens/{name}", wholeProject, spec.Admin, createToken},
		{"DELETE /api/tokens/{name}", wholeProject, spec.Admin, revokeToken},
		{"GET /api/jobs/{job}", oneJob, spec.Viewer, withJob(getDetails)},
		{"GET /api/jobs/{job}/checkpoints", oneJob, spec.Viewer, withJob(getCheckpoints)},
		{"GET /api/jobs/{job}/samples", oneJob, spec.Viewer, withJob(getSamples)},
		{"GET /api/jobs/{job}/history", oneJob, spec.Viewer, withJob(getHistory)},
		{"GET /api/jobs/{job}/audit", oneJob, spec.Viewer, withJob(func(_ context.Context, r jobRequest) (any, error) { return getAudit(r.request) })},
		{"GET /api/jobs/{job}/snapshots", oneJob, spec.Viewer, withJob(getSnapshots)},
		{"GET /api/jobs/{job}/exception", oneJob, spec.Viewer, withJob(getException)},
		{"GET /api/jobs/{job}/warnings", oneJob, spec.Viewer, withJob(getWarnings)},
		{"GET /api/jobs/{job}/logs", oneJob, spec.Viewer, withJob(s.getLogs)},
		{"POST /api/jobs/{job}/savepoint", oneJob, spec.Operator, withJob(takeSavepoint)},
		{"GET /api/jobs/{job}/savepoint/preview", oneJob, spec.Operator, withJob(previewSavepoint)},
	}
	for _, c := range commands {
		routes = append(routes,
			route{"POST /api/jobs/{job}/" + c.name, oneJob, c.role, withJob(c.execute)},
			route{"GET /api/jobs/{job}/" + c.name + "/preview", oneJob, c.role, withJob(c.preview)})
	}
	return routes
}

func (s *Server) checkHealth(request) (any, error) {
	if slices.ContainsFunc(s.Projects, func(p Project) bool { return p.Health().IsStalled }) {
		return nil, newStatusError(http.StatusServiceUnavailable, "the polling loop has not run for %s; restart drey serve", supervisor.StallTimeout)
	}
	return map[string]any{"ok": true}, nil
}

func describeProject(v view) map[string]any {
	role, fileProblem := v.principal.GetRole(""), ""
	if role >= spec.Viewer { // It may quote the entry of any job.
		fileProblem = v.supervisor.Health().JobFileError
	}
	return map[string]any{
		"project": v.project.File.Project, "user": v.principal.Name, "role": role, "readOnly": role < spec.Operator,
		"fileProblem": fileProblem, "time": time.Now(),
	}
}

func listProjects(r request) (any, error) {
	projects := make([]map[string]any, len(r.views))
	for i, v := range r.views {
		projects[i] = describeProject(v)
	}
	return projects, nil
}

func listJobs(r request) (any, error) {
	jobs := r.listVisibleJobs()
	for i := range jobs {
		jobs[i].Head, jobs[i].Subject, jobs[i].Diagnosis = journal.Record{}, nil, nil // They are not encoded, but redaction would copy them.
	}
	return jobs, nil
}

// jobRequest is a request about a job that exists.
type jobRequest struct {
	request
	name        string
	job         supervisor.Job
	checkpoints []supervisor.Checkpoint
}

// withJob resolves the path value "job", and passes handle a context that expires after queryTimeout.
func withJob(handle func(context.Context, jobRequest) (any, error)) handler {
	return func(authorized request) (any, error) {
		r := jobRequest{request: authorized, name: authorized.PathValue("job")}
		var exists bool
		if r.job, r.checkpoints, exists = r.supervisor.GetJob(r.name); !exists {
			return nil, newStatusError(http.StatusNotFound, "project %s has no job %q", r.project.File.Project, r.name)
		}
		ctx, cancel := r.newQueryContext()
		defer cancel()
		return handle(ctx, r)
	}
}

func (r request) parseIntParameter(name string, defaultValue, maximum int) (int, error) {
	parameters := r.URL.Query()
	if !parameters.Has(name) {
		return defaultValue, nil
	}
	number, err := strconv.Atoi(parameters.Get(name))
	if err != nil || number < 1 || number > maximum {
		return 0, newStatusError(http.StatusBadRequest, "%s must be an integer from 1 to %d, but is %q", name, maximum, parameters.Get(name))
	}
	return number, nil
}

func getDetails(_ context.Context, r jobRequest) (any, error) {
	details, head := query.GetDetails(r.project, r.job.Status), r.job.Head
	unknown := r.supervisor.FindUnknownVariable(r.job, false, nil)
	details.LastFailure, details.LastException = unknown.Withhold(details.LastFailure), unknown.Withhold(details.LastException)
	return struct {
		query.Details
		Monitoring supervisor.Monitoring `json:"watch"`
		Role       spec.Role             `json:"role"`
		// Record changes with every step in the journal.
		Record      int64 `json:"record"`
		RunCount    int   `json:"runCount"`
		IsBatch     bool  `json:"batch"`
		IsScheduled bool  `json:"scheduled"`
	}{details, r.job.Monitoring, r.principal.GetRole(r.name), head.Number, head.RunCount, head.IsBatch(), head.Schedule != nil}, nil
}

// getWarnings is apart from getDetails, which pages poll, since it reads the storage.
func getWarnings(ctx context.Context, r jobRequest) (any, error) {
	warnings, unknown := []string{}, r.supervisor.FindUnknownVariable(r.job, false, nil)
	for _, warning := range query.ListWarnings(ctx, r.project, r.job.Status) {
		warnings = append(warnings, unknown.Withhold(warning))
	}
	return warnings, nil
}

func getCheckpoints(_ context.Context, r jobRequest) (any, error) { return r.checkpoints, nil }

func getSamples(_ context.Context, r jobRequest) (any, error) {
	return r.supervisor.ListSamples(r.name), nil
}

func getHistory(ctx context.Context, r jobRequest) (any, error) {
	limit, err := r.parseIntParameter("runs", defaultRunCount, maxRunCount)
	if err != nil {
		return nil, err
	}
	runs, _, err := query.ListHistory(ctx, r.project, r.name, limit)
	unknown := r.supervisor.FindUnknownVariable(r.job, false, nil)
	for i := range runs {
		runs[i].Cause = unknown.Withhold(runs[i].Cause)
	}
	return runs, err
}

func getSnapshots(ctx context.Context, r jobRequest) (any, error) {
	limit, err := r.parseIntParameter("runs", defaultRunCount, maxRunCount)
	if err != nil {
		return nil, err
	}
	snapshots, _, err := query.ListSnapshots(ctx, r.project, r.name, limit)
	return snapshots, err
}

func getException(ctx context.Context, r jobRequest) (any, error) {
	last, err := query.FindLastException(ctx, r.project, r.name, exceptionRunCount)
	if last == nil {
		return nil, err
	}
	trace := r.supervisor.FindUnknownVariable(r.job, false, &last.Run).Withhold(last.Trace)
	return map[string]any{"run": last.Run.Number, "time": last.Time, "cause": flink.FormatRootCause(trace), "trace": trace}, nil
}
