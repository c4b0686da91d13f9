package alert_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"drey/internal/alert"
	"drey/internal/server/servetest"
)

var updateGolden = flag.Bool("update", false, "rewrite the golden files in testdata")

func expectGoldenJSON(t *testing.T, name string, value any) {
	t.Helper()
	path := filepath.Join("testdata", name)
	actual, err := json.MarshalIndent(value, "", "  ")
	if err == nil && *updateGolden {
		err = os.WriteFile(path, append(actual, '\n'), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	expected, err := os.ReadFile(path)
	if diff := cmp.Diff(string(expected), string(actual)+"\n"); err != nil || diff != "" {
		t.Errorf("%s (-expected +actual): %v\n%s", path, err, diff)
	}
}

func TestWebhookPayloadsMatchGoldenFile(t *testing.T) {
	hook, sender := servetest.NewWebhook(t), newSender(t)
	for _, kind := range []alert.Kind{
		alert.Failed, alert.Recovered, alert.RolledBack, alert.GaveUp, alert.Unprotected, alert.SavepointFailed,
		alert.Unhealthy, alert.Unreachable, alert.Healthy,
	} {
		sender.Send(alert.Alert{Kind: kind, Project: "shop", Job: "orders", Run: 3, Cause: "disk full", Snapshot: "/state/chk-9"}, newTargets(t, hook.URL))
	}
	sender.Send(alert.Alert{Kind: alert.GCFailed, Project: "shop", Cause: "disk full"}, newTargets(t, hook.URL))
	sender.Close()
	expectGoldenJSON(t, "webhook.golden.json", hook.Alerts(""))
}

// The next process, which may be a newer drey, reads this file.
func TestOutboxLeaseMatchesGoldenFile(t *testing.T) {
	t.Parallel()
	hook, outbox, claims := servetest.NewWebhook(t), t.TempDir(), t.TempDir()
	hook.Down.Store(true)
	sender := newSenderAt(t, outbox)
	defer sender.Close()
	sender.Send(alert.Alert{
		Kind: alert.Failed, Project: "shop", Job: "orders", Run: 3, Cause: "disk full", Snapshot: "/state/chk-9",
		ClaimDirectory: claims, OccurredAt: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
	}, newTargets(t, hook.URL))

	paths, _ := filepath.Glob(filepath.Join(outbox, "*", "lease-000001"))
	if len(paths) != 1 {
		t.Fatalf("the leases are %q, expected one", paths)
	}
	var lease map[string]any
	content, err := os.ReadFile(paths[0])
	if err == nil {
		err = json.Unmarshal(content, &lease)
	}
	stored, _ := lease["alert"].(map[string]any)
	if err != nil || stored["Folder"] != claims || lease["claim"] != filepath.Join(claims, "failed") || lease["raised"] == nil {
		t.Fatalf("the lease is %s: %v", content, err)
	}
	stored["Folder"], lease["claim"], lease["raised"] = "CLAIMS", "CLAIMS/failed", "TIME"
	expectGoldenJSON(t, "lease.golden.json", lease)
}
