package rest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func newStubClient(t *testing.T, status int, body string) *Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return New(server.URL+"/", http.DefaultTransport)
}

func TestOnlyAFlinkResponseConfirmsThatAJobIsAbsent(t *testing.T) {
	known, err := newStubClient(t, http.StatusInternalServerError, `{"errors":["Internal server error.",
		"<Exception on server side:\norg.apache.flink.runtime.messages.FlinkJobNotFoundException: Could not find Flink job (1)"]}`).HasJob(t.Context(), "1")
	if known || err != nil {
		t.Errorf("HasJob returned %v, %v", known, err)
	}
	for _, reply := range []struct {
		status int
		body   string
	}{
		{http.StatusNotFound, "<html>nginx</html>"},
		{http.StatusNotFound, `{"message":"no route"}`},
		{http.StatusNotFound, `{"errors":["Not found: /flink/jobs/1/status"]}`},
		{http.StatusUnauthorized, ""},
		{http.StatusServiceUnavailable, `{"errors":["Service temporarily unavailable due to an ongoing leader election."]}`},
	} {
		if _, err := newStubClient(t, reply.status, reply.body).HasJob(t.Context(), "1"); err == nil {
			t.Errorf("%+v was accepted as Flink's response", reply)
		}
	}
	for _, body := range []string{"<html>Sign in</html>", "{}", ""} {
		if jobs, err := newStubClient(t, http.StatusOK, body).ListJobs(t.Context()); err == nil {
			t.Errorf("%q was accepted as the job list %v", body, jobs)
		}
	}
}

func TestCoalescedRequestIsSentAfterTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers = 200
		s := newCoalescedRequest[time.Time]()
		var fetches atomic.Int32
		var group sync.WaitGroup
		for i := range callers {
			group.Go(func() {
				time.Sleep(time.Duration(i) * time.Millisecond)
				calledAt := time.Now()
				sent, err := s.getResult(t.Context(), func(context.Context) (time.Time, error) {
					fetches.Add(1)
					defer time.Sleep(50 * time.Millisecond)
					return time.Now(), nil
				})
				if err != nil || sent.Before(calledAt) {
					t.Errorf("called at %v, request sent at %v (%v)", calledAt, sent, err)
				}
			})
		}
		group.Wait()
		if fetches.Load() > 6 {
			t.Errorf("%d callers made %d requests", callers, fetches.Load())
		}
	})
}

func TestCanceledCallerDoesNotCancelTheCoalescedRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, outcome := newCoalescedRequest[int](), make(chan error)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		_, err := s.getResult(ctx, func(ctx context.Context) (int, error) {
			time.Sleep(time.Minute)
			outcome <- ctx.Err()
			return 0, nil
		})
		if waited := time.Since(start); err == nil || waited != time.Second {
			t.Errorf("the caller got %v after %s", err, waited)
		}
		if err := <-outcome; err != nil {
			t.Errorf("the request ended with %v", err)
		}
	})
}
