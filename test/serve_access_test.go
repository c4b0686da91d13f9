package test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"drey/internal/cluster"
	"drey/internal/server/access"
	"drey/test/harness"
)

// callAPI sends a POST if body is not nil, and returns the body of the response, whose status must be 200.
func callAPI(t *testing.T, address, token string, body keys) []byte {
	t.Helper()
	request := harness.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil))(t)
	if body != nil {
		request.Method, request.Body = http.MethodPost, io.NopCloser(bytes.NewReader(harness.Must(json.Marshal(body))(t)))
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	harness.Check(t, err)
	defer response.Body.Close()
	content := harness.Must(io.ReadAll(response.Body))(t)
	assertEqual(t, "the status of "+string(content), response.StatusCode, http.StatusOK)
	return content
}

// signIn does what the page does, and returns the session's token.
func signIn(t *testing.T, page string) string {
	t.Helper()
	var challenge access.Challenge
	harness.Check(t, json.Unmarshal(callAPI(t, page+"api/sign-in", "", keys{"page": page}), &challenge))
	redirect, err := http.Get(challenge.URL)
	harness.Check(t, err)
	defer redirect.Body.Close()
	var session struct{ Token string }
	answer := keys{"page": page, "code": redirect.Request.URL.Query().Get("code"), "verifier": challenge.Verifier}
	harness.Check(t, json.Unmarshal(callAPI(t, page+"api/sign-in", "", answer), &session))
	return session.Token
}

func TestSignedInViewerOfOneJobGetsOnlyItsLinesOfASessionLog(t *testing.T) {
	p, provider := newProject(t), harness.Must(mockoidc.Run())(t)
	t.Cleanup(func() { harness.Check(t, provider.Shutdown()) })
	p.WriteJobFile(keys{
		"clusters": keys{"main": harness.NewLocalCluster(cluster.Session)},
		"roles":    []keys{{"role": "viewer", "groups": []string{"shop"}, "jobs": []string{"orders"}}},
		"jobs":     jobs{"orders": p.NewCounterJob("orders", "log=an order"), "payroll": p.NewCounterJob("payroll", "log=a salary")},
	})
	p.Run("up", "orders")
	p.Run("up", "payroll")
	p.Env = append(p.Env, "DREY_OIDC_CLIENT_SECRET="+provider.ClientSecret)
	_, page := startServe(p, "--oidc-issuer", provider.Issuer(), "--oidc-client-id", provider.ClientID)
	provider.QueueUser(&mockoidc.MockUser{Subject: "1", Groups: []string{"shop"}})

	viewerLog := string(callAPI(t, page+"api/jobs/orders/logs?tail=5000", signIn(t, page), nil))
	assertEqual(t, "the viewer gets the job's checkpoints", strings.Contains(viewerLog, "Completed checkpoint"), true)
	assertEqual(t, "the viewer gets the job's own entry", strings.Contains(viewerLog, "logged an order"), p.Flink.AtLeast("1.20"))
	assertEqual(t, "the viewer gets a line of the other job", strings.Contains(viewerLog, "salary"), false)
	runLog := p.Run("logs", "orders", "--run", "1", "--tail", "0")
	assertEqual(t, "--run prints the other job's entry", strings.Contains(runLog, "logged a salary"), !p.Flink.AtLeast("1.20"))
	p.Start("logs", "orders", "--tail", "0").ExpectExit(0, "logged a salary", "printed a salary")
}
