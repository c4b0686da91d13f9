package server_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestOnlyAnAdminReadsTheOtherLinesOfASessionThatDreyHasNotStarted(t *testing.T) {
	f := newFixture(t, "jobs: {orders:, neighbour:}")
	f.main.ThrowException(f.getStatus("neighbour").FlinkJobID, "java.io.IOException: of the neighbour")
	s := f.startServer()
	for token, isExpected := range map[string]bool{tokens.Full: true, tokens.ReadOnly: false} {
		if status, body := s.sendRequest(token, get, "/api/jobs/orders/logs"); status != http.StatusOK || strings.Contains(body, "of the neighbour") != isExpected {
			t.Errorf("the token %s gets %d %s", token, status, body)
		}
	}
}

func TestALogRequestIsRejectedIfAnEarlierRunsSecretIsUnknown(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	home := t.TempDir()
	f.deployTarget(home, "rotated password")
	f.main.ThrowException(f.getStatus("orders").FlinkJobID, "SQLException: cannot log in with rotated password")
	f.deployTarget(home, "present password")
	s := f.startServerWithEnv(map[string]string{"HOOK": f.hook.URL, "TARGET": "present password"})
	s.expectResponse(http.StatusConflict, get, "/api/jobs/orders/logs", "a secret of orders")
}
