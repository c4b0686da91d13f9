package server_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"drey/internal/redact"
	"drey/internal/server"
)

func TestANewRouteIsRedactedByDefault(t *testing.T) {
	f := newFixture(t, `jobs: {orders: {args: ["${PASSWORD}"]}}`)
	s := f.startServer()
	s.waitForObservations("orders")
	handler := (&server.Server{Projects: []server.Project{{Supervisor: s.Supervisor}}}).NewHandlerWithRoute("GET /new/{result}", func(r *http.Request) (any, error) {
		if r.PathValue("result") == "error" {
			return nil, errors.New("login with " + secret)
		}
		return []struct{ NewField *string }{{new("login with " + secret)}}, nil
	})
	for path, expected := range map[string]string{
		"/new/value": `[{"NewField":"login with ${PASSWORD}"}]`, "/new/error": `{"error":"login with ${PASSWORD}"}`,
	} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil))
		if actual := strings.TrimSpace(response.Body.String()); actual != expected {
			t.Errorf("%s returned %s, expected %s", path, actual, expected)
		}
	}
}

func TestEachLogFormatIsRedactedAndOmitsEmptyAttributes(t *testing.T) {
	secrets := &redact.Set{}
	secrets.Add(redact.ListEncodings(secret, "${PASSWORD}"))
	for format, expected := range map[string]string{
		"text": ` level=INFO msg="login with ${PASSWORD}" error=${PASSWORD}` + "\n",
		"json": `"level":"INFO","msg":"login with ${PASSWORD}","error":"${PASSWORD}"}` + "\n",
	} {
		var output strings.Builder
		logger, err := server.NewLogger(&output, format, secrets)
		if err != nil {
			t.Fatal(err)
		}
		logger.Info("login with "+secret, "job", "", "error", errors.New(secret))
		if !strings.HasSuffix(output.String(), expected) {
			t.Errorf("the %s log is %q, expected the suffix %q", format, output.String(), expected)
		}
	}
	if _, err := server.NewLogger(nil, "xml", secrets); err == nil {
		t.Error("the format xml was accepted")
	}
}
