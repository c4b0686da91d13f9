package servetest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// Webhook receives alerts on loopback.
type Webhook struct {
	URL string
	// Down makes it respond with 503.
	Down atomic.Bool

	mutex    sync.Mutex
	received []map[string]string
}

// NewWebhook starts a webhook that is closed when the test ends.
func NewWebhook(t testing.TB) *Webhook {
	hook := &Webhook{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hook.Down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fields := map[string]string{"request": r.URL.String()}
		if err := json.NewDecoder(r.Body).Decode(&fields); err != nil {
			t.Errorf("an alert is not JSON: %v", err)
		}
		hook.mutex.Lock()
		defer hook.mutex.Unlock()
		hook.received = append(hook.received, fields)
	}))
	t.Cleanup(server.Close)
	hook.URL = server.URL
	return hook
}

// Alerts returns the received alerts of an event, or all if event is empty.
func (w *Webhook) Alerts(event string) []map[string]string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(w.received), func(fields map[string]string) bool { return event != "" && fields["event"] != event })
}

// Events returns each of a job's alerts as its event and run, such as "failed 1", in order of arrival.
func (w *Webhook) Events(job string) []string {
	var events []string
	for _, fields := range w.Alerts("") {
		if fields["job"] == job {
			events = append(events, fields["event"]+" "+fields["run"])
		}
	}
	return events
}
