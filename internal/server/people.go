package server

import (
	"context"
	"encoding/json"

	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/query"

	"drey/internal/server/access"
	"drey/internal/spec"
	"drey/internal/supervisor"
)

const (
	defaultChangeCount, maxChangeCount = 50, 1000
	maxBodyBytes                       = 64 << 10
)

// unredacted is a response that consists of generated secrets, which the redaction of a short value would corrupt.
type unredacted struct{ value any }

func (s *Server) getSignInMethods(request) (any, error) {
	return map[string]any{"oidc": s.SignIn != nil}, nil
}

// signInBody has Code and Verifier in the second step.
type signInBody struct{ Page, Code, Verifier string }

func (s *Server) signIn(r request) (any, error) {
	if s.SignIn == nil {
		return nil, newStatusError(http.StatusNotFound, "drey serve was started without --oidc-issuer; sign in with a token")
	}
	var body signInBody
	if err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxBodyBytes)).Decode(&body); err != nil {
		return nil, newStatusError(http.StatusBadRequest, "the body is not a JSON object of at most %d bytes: %v", maxBodyBytes, err)
	}
	if page, err := url.Parse(body.Page); err != nil || !strings.EqualFold(page.Host, r.Host) {
		return nil, newStatusError(http.StatusBadRequest, "page is %q, expected a URL on %s", body.Page, r.Host)
	}
	if body.Code == "" {
		challenge, err := s.SignIn.Begin(r.Context(), body.Page)
		return unredacted{challenge}, err
	}
	user, token, err := s.SignIn.Complete(r.Context(), body.Page, body.Code, body.Verifier, s.hasRoleForGroup)
	if err == nil {
		s.Projects[0].Logger.Info("signed in", "user", user)
	}
	return unredacted{map[string]string{"token": token}}, err
}

func (s *Server) hasRoleForGroup(group string) bool {
	return slices.ContainsFunc(s.Projects, func(p Project) bool {
		return slices.ContainsFunc(p.Project().File.Roles, func(grant spec.Grant) bool { return slices.Contains(grant.Groups, group) })
	})
}

func listTokens(r request) (any, error) { return access.ListTokens(r.Context(), r.project) }

func createToken(r request) (any, error) {
	parameters := r.URL.Query()
	permission := spec.Permission{Jobs: parameters["jobs"]}
	if err := permission.Role.UnmarshalText([]byte(parameters.Get("role"))); err != nil {
		return nil, newStatusError(http.StatusBadRequest, "role: %v", err)
	}
	var lifetime time.Duration
	if parameters.Has("expires") {
		var err error
		if lifetime, err = flink.ParseDuration(parameters.Get("expires")); err != nil || lifetime < time.Second {
			return nil, newStatusError(http.StatusBadRequest, "expires is %q; write a duration with a unit, such as 90d", parameters.Get("expires"))
		}
	}
	defer r.authenticator.ForgetTokens()
	token, err := access.CreateToken(r.Context(), r.project, r.PathValue("name"), permission, lifetime)
	return unredacted{token}, err
}

func revokeToken(r request) (any, error) {
	defer r.authenticator.ForgetTokens()
	if err := access.RevokeToken(r.Context(), r.project, r.PathValue("name")); err != nil {
		return nil, err
	}
	return listTokens(r)
}

// addDeletedJobs adds the visible jobs that have a journal and are not supervised, each with the function that withholds its texts.
func (v view) addDeletedJobs(ctx context.Context, jobs map[string]func(string) string) error {
	names, err := v.project.ListJobs(ctx)
	for _, name := range names {
		if jobs[name] != nil || !v.isVisible(name) {
			continue
		}
		var job supervisor.Job
		if job.Head, _, err = v.project.Journal(name).ReadLastIntact(ctx, journal.Record{}); err != nil {
			break
		}
		jobs[name] = v.supervisor.FindUnknownVariable(job, false, nil).Withhold
	}
	return err
}

// getAudit covers the job in the path, or else all that the principal may see.
func getAudit(r request) (any, error) {
	limit, err := r.parseIntParameter("limit", defaultChangeCount, maxChangeCount)
	if err != nil {
		return nil, err
	}
	isListed := func(job string) bool {
		return r.isVisible(job) && (r.PathValue("job") == "" || job == r.PathValue("job"))
	}
	jobs := map[string]func(string) string{}
	for _, job := range r.listVisibleJobs() {
		if isListed(job.Job) {
			jobs[job.Job] = r.supervisor.FindUnknownVariable(job, false, nil).Withhold
		}
	}
	ctx, cancel := r.newQueryContext()
	defer cancel()
	if r.PathValue("job") == "" {
		if err := r.addDeletedJobs(ctx, jobs); err != nil {
			return nil, err
		}
	}
	entries, err := query.ListChanges(ctx, r.project, slices.Collect(maps.Keys(jobs)), isListed, limit)
	for i, entry := range entries {
		if withhold := jobs[entry.Job]; withhold != nil {
			entries[i].Summary, entries[i].Detail = withhold(entry.Summary), withhold(entry.Detail)
		}
	}
	return entries, err
}
