package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oauth2-proxy/mockoidc"

	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/reconcile"
	"drey/internal/server"
	"drey/internal/server/access"
	"drey/internal/spec"
)

func (f *fixture) createToken(name string, role spec.Role, lifetime time.Duration, jobs ...string) string {
	created, err := access.CreateToken(f.Context(), f.loadProject(), name, spec.Permission{Role: role, Jobs: jobs}, lifetime)
	f.requireNoError(err)
	return created.Token
}

// getRequiredRole states the documented roles independently of the routes.
func getRequiredRole(pattern string) (role spec.Role, isProjectWide bool) {
	switch {
	case strings.HasSuffix(pattern, "/healthz") || strings.HasSuffix(pattern, "/sign-in"):
		return spec.NoRole, false
	case strings.Contains(pattern, "/tokens"):
		return spec.Admin, true
	case strings.Contains(pattern, "/restore"):
		return spec.Admin, false
	case !strings.HasPrefix(pattern, get) || strings.HasSuffix(pattern, "/preview"):
		return spec.Operator, false
	}
	return spec.Viewer, false
}

func TestEveryRouteEnforcesEveryRole(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	type sender struct {
		token string
		spec.Permission
	}
	senders := []sender{
		{token: ""}, {token: "wrong"}, {token: "drey_wrong"}, {token: f.createToken("expired", spec.Admin, time.Nanosecond)},
		{tokens.ReadOnly, spec.Permission{Role: spec.Viewer}}, {tokens.Full, spec.Permission{Role: spec.Admin}},
	}
	for role := spec.Viewer; role <= spec.Admin; role++ {
		for i, jobs := range [][]string{nil, {"x", "miss*"}, {"other"}} {
			senders = append(senders, sender{f.createToken(fmt.Sprint(role, "-", i), role, 0, jobs...), spec.Permission{Role: role, Jobs: jobs}})
		}
	}
	s := f.startServer()
	for _, pattern := range server.ListRoutePatterns() {
		// An authorized request then fails for another reason, and changes nothing.
		method, path, _ := strings.Cut(strings.NewReplacer("{job}", "missing", "{name}", "-").Replace(pattern), " ")
		required, isProjectWide := getRequiredRole(pattern)
		for _, sender := range senders {
			isOutOfScope := isProjectWide && sender.Jobs != nil || strings.Contains(pattern, "{job}") && len(sender.Jobs) == 1
			expected := 0
			switch {
			case required == spec.NoRole:
			case sender.Role == spec.NoRole:
				expected = http.StatusUnauthorized
			case sender.Role < required || isOutOfScope:
				expected = http.StatusForbidden
			}
			status, body := s.sendRequest(sender.token, method, path)
			if isDenied := status == http.StatusUnauthorized || status == http.StatusForbidden; isDenied != (expected != 0) || isDenied && status != expected {
				t.Errorf("%s with %+v: the status is %d, expected the denial %d: %s", pattern, sender.Permission, status, expected, body)
			}
			if sender.Jobs != nil && strings.Contains(body, "orders") {
				t.Errorf("%s with %+v reveals another job: %s", pattern, sender.Permission, body)
			}
		}
	}
}

func TestNamedTokenIsStoredHashedAndCanBeRevoked(t *testing.T) {
	s := newFixture(t, "jobs: {orders:}").startServer()
	var created access.CreatedToken
	s.requireNoError(json.Unmarshal([]byte(s.expectResponse(http.StatusOK, post, "/api/tokens/ci?role=operator&jobs=ord*&expires=90d")), &created))
	s.expectResponse(http.StatusConflict, post, "/api/tokens/ci?role=viewer", "there is a token called ci")
	s.expectResponse(http.StatusBadRequest, post, "/api/tokens/other?role=root", "unknown role")
	stored, err := os.ReadFile(filepath.Join(s.dir, "state/shop/_tokens/ci.json"))
	if s.requireNoError(err); strings.Contains(string(stored)+s.expectResponse(http.StatusOK, get, "/api/tokens", `"role":"operator"`), created.Token) {
		t.Error("the token is stored or listed")
	}
	if status, body := s.sendRequest(created.Token, post, "/api/jobs/orders/savepoint"); status != http.StatusOK {
		t.Errorf("the status is %d: %s", status, body)
	}
	s.expectResponse(http.StatusOK, http.MethodDelete, "/api/tokens/ci", "[]")
	if status, _ := s.sendRequest(created.Token, get, "/api/jobs"); status != http.StatusUnauthorized {
		t.Errorf("the status after the revocation is %d", status)
	}
}

// signIn does what the page does, and returns the response to the second step.
func (s testServer) signIn(provider *mockoidc.MockOIDC, user *mockoidc.MockUser, isSameBrowser bool) (response struct{ Token, Error string }) {
	postJSON := func(body map[string]string, target any) {
		encoded, err := json.Marshal(body)
		s.requireNoError(err)
		answer, err := http.Post(s.url+"/api/sign-in", "application/json", strings.NewReader(string(encoded)))
		s.requireNoError(err)
		defer answer.Body.Close()
		s.requireNoError(json.NewDecoder(answer.Body).Decode(target))
	}
	var challenge, other access.Challenge
	postJSON(map[string]string{"page": s.url + "/"}, &challenge)
	provider.QueueUser(user)
	page, err := http.Get(challenge.URL)
	s.requireNoError(err)
	s.requireNoError(page.Body.Close())
	if postJSON(map[string]string{"page": s.url + "/"}, &other); !isSameBrowser {
		challenge.Verifier = other.Verifier
	}
	postJSON(map[string]string{"page": s.url + "/", "code": page.Request.URL.Query().Get("code"), "verifier": challenge.Verifier}, &response)
	return response
}

func (f *fixture) newSecondProject() server.Project {
	other := &fixture{T: f.T, dir: f.TempDir(), env: f.env}
	const jobFile = "project: ads\nstate: state\njobs: {clicks: {jar: a.jar}}\nroles: [{role: viewer, groups: [shop]}]"
	f.requireNoError(os.WriteFile(filepath.Join(other.dir, "drey.yaml"), []byte(jobFile), 0o600))
	return other.newServedProject(f.env, access.Tokens{Full: "ads-full", ReadOnly: "ads-read"})
}

func TestSignedInUsersGetTheRolesOfEachProject(t *testing.T) {
	f := newFixture(t, "jobs: {orders:, billing:}\nroles: [{role: operator, groups: [shop], jobs: [ord*]}, {role: admin, users: [lead@example.org]}]")
	provider, err := mockoidc.Run()
	f.requireNoError(err)
	t.Cleanup(func() { f.requireNoError(provider.Shutdown()) })
	s := f.runServer(&server.Server{
		Projects: []server.Project{f.newServedProject(f.env, tokens), f.newSecondProject()},
		SignIn:   &access.SignIn{Issuer: provider.Issuer(), ClientID: provider.ClientID, ClientSecret: provider.ClientSecret, GroupsClaim: "groups", SessionSecret: "key"},
	})
	member := &mockoidc.MockUser{Subject: "1", Email: "member@example.org", EmailVerified: true, Groups: []string{"shop", "unrelated"}}
	memberToken := s.signIn(provider, member, true).Token
	leadToken := s.signIn(provider, &mockoidc.MockUser{Subject: "2", Email: "lead@example.org", EmailVerified: true}, true).Token
	unverifiedToken := s.signIn(provider, &mockoidc.MockUser{Subject: "3", Email: "lead@example.org"}, true).Token
	if response := s.signIn(provider, member, false); response.Token != "" || response.Error == "" {
		t.Errorf("another browser has completed the sign-in: %+v", response)
	}
	for _, testCase := range []struct {
		token, method, path string
		status              int
		text                string
	}{
		{memberToken, post, "/api/jobs/orders/savepoint?reason=" + url.QueryEscape("before the sale"), http.StatusOK, "savepoints/1-"},
		{memberToken, get, "/api/audit", http.StatusOK, `"by":"member@example.org","source":"api","action":"savepoint"`},
		{memberToken, get, "/api/audit", http.StatusOK, `"reason":"before the sale","result":"done","detail":"took `},
		{memberToken, get, "/api/jobs/billing", http.StatusForbidden, "viewer for job billing"},
		{memberToken, get, "/api/jobs?project=ads", http.StatusOK, "clicks"},
		{memberToken, get, "/api/projects", http.StatusOK, `"project":"ads"`},
		{memberToken, post, "/api/jobs/clicks/stop?project=ads", http.StatusForbidden, "operator"},
		{memberToken[:len(memberToken)-4] + "AAAA", get, "/api/jobs", http.StatusUnauthorized, ""},
		{leadToken, get, "/api/tokens", http.StatusOK, "[]"},
		{leadToken, get, "/api/jobs?project=ads", http.StatusForbidden, "no role in that project"},
		{unverifiedToken, get, "/api/jobs", http.StatusForbidden, "3 has no role"},
		{tokens.Full, get, "/api/jobs?project=ads", http.StatusForbidden, "no role in that project"},
		{tokens.Full + ", ads-read", get, "/api/projects", http.StatusOK, `"project":"ads","readOnly":true`},
		{"ads-read", get, "/metrics", http.StatusOK, `project="ads"`},
	} {
		status, body := s.sendRequest(testCase.token, testCase.method, testCase.path)
		if status != testCase.status || !strings.Contains(body, testCase.text) || testCase.token == "ads-read" && strings.Contains(body, "shop") {
			t.Errorf("%s %s: actual %d %s, expected %d %s", testCase.method, testCase.path, status, body, testCase.status, testCase.text)
		}
	}
}

func TestAuditLogHasEveryChangeWithItsAuthorAndResult(t *testing.T) {
	f := newFixture(t, `jobs: {orders: {args: ["${PASSWORD}"]}}`)
	s := f.startServer()
	f.failJob("orders", "java.io.IOException: disk full")
	f.waitForEvents("orders", "failed 1", "recovered 2")
	f.main.MainException.Store(new("java.lang.IllegalStateException: no input"))
	s.expectResponse(http.StatusConflict, post, "/api/jobs/orders/restart?reason=slow")
	s.stop()
	ctx := project.WithAuthor(t.Context(), project.Author{Reason: "it leaks " + secret})
	_, err := reconcile.Converge(ctx, f.loadProject(), f.newRequest(plan.VerbStop, "orders"))
	f.requireNoError(err)
	f.createToken("ci", spec.Viewer, 0)

	var entries []project.AuditEntry
	s = f.startServer()
	s.getJSON("/api/audit", &entries)
	var actual []string
	for _, entry := range entries {
		if entry.Action != "track" {
			actual = append(actual, strings.Join([]string{entry.By, string(entry.Source), entry.Action, entry.Result, entry.Reason}, "|"))
		}
	}
	expected := "someone|cli|token|done|, someone|cli|stop|done|it leaks ${PASSWORD}, the full token|api|restart|failed|slow, " +
		"someone (serve)|serve|recover|done|, someone|cli|up|done|"
	if strings.Join(actual, ", ") != expected {
		t.Errorf("actual %q, expected %q", actual, expected)
	}
	s.expectResponse(http.StatusOK, get, "/api/jobs/orders/audit?limit=2", "no input")
	s.expectResponse(http.StatusOK, get, "/api/jobs/orders/history", `"by":"the full token","reason":"slow"`)
}

func TestAuditLogKeepsADeletedJobThatTheJobFileLacks(t *testing.T) {
	f := newFixture(t, "jobs: {orders:, billing:}")
	f.runCommand(plan.VerbStop, "billing")
	deletion := f.newRequest(plan.VerbDelete, "billing")
	deletion.IsConfirmed = true
	_, err := reconcile.Converge(t.Context(), f.loadProject(), deletion)
	f.requireNoError(err)
	f.writeJobFile("jobs: {orders:}")
	restrictedToken := f.createToken("orders", spec.Viewer, 0, "ord*")
	s := f.startServer()
	s.expectResponse(http.StatusOK, get, "/api/audit", `"job":"billing"`, `"action":"delete"`)
	if status, body := s.sendRequest(restrictedToken, get, "/api/audit"); status != http.StatusOK || strings.Contains(body, "billing") {
		t.Errorf("a viewer of orders gets %d %s", status, body)
	}
	s.stop()
	f.requireNoError(f.loadProject().Rename(t.Context(), "orders", "billing"))
	f.writeJobFile("jobs: {billing:}")
	if _, body := f.startServer().sendRequest(restrictedToken, get, "/api/audit"); strings.Contains(body, "delete") {
		t.Errorf("after a rename to the deleted job's name, a viewer of orders gets %s", body)
	}
}

func TestCommandDuringAnUpgradeNamesItAndIsStaleAfterItsHandover(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	f.writeJobFile("jobs: {orders: {args: [new]}}")
	p, preview := f.loadProject(), reconcile.CommandPreview{}
	p.Report = func(string, string, bool) {
		if head := f.getStatus("orders").Head; head.Next != nil && preview.Effects == nil {
			var err error
			preview, err = reconcile.PreviewCommand(t.Context(), f.loadProject(), f.newRequest(plan.VerbCancel, "orders"))
			f.requireNoError(err)
		}
	}
	_, err := reconcile.Converge(t.Context(), p, f.newRequest(plan.VerbUp, "orders"))
	f.requireNoError(err)
	f.expectContains(strings.Join(preview.Effects, " "), "The pending upgrade as run 2 is withdrawn. Run 1 is cancelled")
	query := fmt.Sprintf("?run=%d&live=%t&current=%d", preview.RunCount, preview.IsLive, preview.CurrentRun)
	f.startServer().expectResponse(http.StatusConflict, post, "/api/jobs/orders/cancel"+query, "out of date")
}

func TestRestartKeepsTheLastException(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	f.main.ThrowException(f.getStatus("orders").FlinkJobID, "java.io.IOException: disk full")
	f.runCommand(plan.VerbRestart, "orders")
	f.startServer().expectResponse(http.StatusOK, get, "/api/jobs/orders/exception", `"run":1`, "disk full")
}

func TestPreviewIsTrueAndAStaleCommandIsRejected(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	f.writeJobFile("jobs: {orders: {config: {a: b}}}")
	f.runCommand(plan.VerbUp, "orders")
	s := f.startServer()
	const path = "/api/jobs/orders/"
	s.expectResponse(http.StatusOK, get, path+"stop/preview", "Run 2 takes a savepoint and stops.", `"run":2,"live":true`)
	f.main.ThrowException(f.getStatus("orders").FlinkJobID, "java.io.IOException: disk full")
	f.main.SetWaitingTasks(f.getStatus("orders").FlinkJobID, 2)
	s.expectResponse(http.StatusOK, get, path+"stop/preview", "a savepoint will probably fail")
	s.expectResponse(http.StatusOK, post, path+"cancel?run=2&live=true")
	s.expectResponse(http.StatusOK, get, path+"exception", "disk full")
	f.waitUntil("the exception in the status", func() bool {
		return strings.Contains(s.expectResponse(http.StatusOK, get, "/api/jobs/orders"), `"lastException":"java.io.IOException: disk full"`)
	})

	s.expectResponse(http.StatusOK, get, path+"rollback/preview", "this starts it", "the release of run 1", `config a: b -\u003e (none)`, `"run":2,"live":false`)
	s.expectResponse(http.StatusBadRequest, post, path+"restore?from=/etc", "name one of the job's snapshots")
	s.expectResponse(http.StatusOK, get, path+"restore/preview?from="+url.QueryEscape("run 1, chk-1"), "The present state is replaced")
	f.runCommand(plan.VerbRestart, "orders")
	s.expectResponse(http.StatusConflict, post, path+"restart?run=2&live=false", "out of date")
	s.expectResponse(http.StatusConflict, post, path+"savepoint?run=2&live=true", "out of date")
	s.expectResponse(http.StatusOK, post, path+"rollback?to=1&run=3&live=true", "running as run 4")
	s.expectResponse(http.StatusOK, get, path+"history", `"changes":["config a: b -\u003e (none)"]`)
}
