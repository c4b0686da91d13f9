package server

import (
	"context"
	"net/http"
	"slices"

	"drey/internal/project"
	"drey/internal/server/access"
	"drey/internal/spec"
	"drey/internal/supervisor"
)

// Project is one supervised project with its tokens.
type Project struct {
	*supervisor.Supervisor
	*access.Authenticator
}

func (p Project) getName() string { return p.Project().File.Project }

// view is a project as one principal may see it.
type view struct {
	supervisor    *supervisor.Supervisor
	authenticator *access.Authenticator
	project       *project.Project
	principal     access.Principal
}

func (v view) isVisible(job string) bool { return v.principal.GetRole(job) >= spec.Viewer }

// listVisibleJobs is the only way in which a response gets several jobs.
func (v view) listVisibleJobs() []supervisor.Job {
	return slices.DeleteFunc(v.supervisor.ListJobs(), func(job supervisor.Job) bool { return !v.isVisible(job.Job) })
}

// request has passed authorize.
type request struct {
	*http.Request
	// view is of the selected project, and views of every project in which the principal has a role.
	view
	views []view
}

// scope is what a route's role must be held for.
type scope int

const (
	public scope = iota
	// anyProject routes return data of every project in views, and anyJob routes of the selected one. Both filter it by isVisible.
	anyProject
	anyJob
	// oneJob routes have the path value "job".
	oneJob
	wholeProject
)

// authorize enforces the roles, for every route.
func (s *Server) authorize(httpRequest *http.Request, route route) (request, error) {
	r := request{Request: httpRequest}
	if route.scope == public {
		return r, nil
	}
	name, user := httpRequest.URL.Query().Get("project"), ""
	for i, p := range s.Projects {
		current := p.Project()
		v := view{p.Supervisor, p.Authenticator, current, p.Authenticate(httpRequest, current, s.SignIn)}
		if user = max(user, v.principal.Name); v.principal.HasAnyRole() {
			r.views = append(r.views, v)
		}
		if name == p.getName() || name == "" && i == 0 {
			r.view = v
		}
	}
	job := httpRequest.PathValue("job")
	switch {
	case user == "":
		return r, newStatusError(http.StatusUnauthorized, "send the header Authorization: Bearer TOKEN, with a token that has not expired; drey serve token prints one")
	case len(r.views) == 0:
		return r, newStatusError(http.StatusForbidden, "%s has no role; add the user or a group under roles: in the job file", user)
	case route.scope == anyProject:
		return r, nil
	case !r.principal.HasAnyRole():
		return r, newStatusError(http.StatusForbidden, "%s has no role in that project; name another with the parameter project", user)
	case route.scope != anyJob && r.principal.GetRole(job) < route.role:
		return r, newStatusError(http.StatusForbidden, "this needs the role %s for %s, which %s does not have", route.role, describeScope(job), user)
	}
	reason := httpRequest.URL.Query().Get("reason")
	r.Request = r.WithContext(project.WithAuthor(r.Context(), project.Author{User: r.principal.Name, Reason: reason}))
	return r, project.CheckReason(reason)
}

func describeScope(job string) string {
	if job == "" {
		return "the whole project"
	}
	return "job " + job
}

// newQueryContext limits a request that changes nothing.
func (r request) newQueryContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.Context(), queryTimeout)
}
