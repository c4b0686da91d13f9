package alert_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"drey/internal/alert"
	"drey/internal/redact"
	"drey/internal/server/servetest"
	"drey/internal/storage/file"
)

func TestTheAlertOfAKilledSenderReachesEachTargetOnce(t *testing.T) {
	t.Parallel()
	down, up, outbox := servetest.NewWebhook(t), servetest.NewWebhook(t), t.TempDir()
	down.Down.Store(true)
	sender := newSenderAt(t, outbox)
	defer sender.Close()
	a := newFailedAlert(t.TempDir())
	sender.Send(a, newTargets(t, down.URL, up.URL))
	waitUntil(t, func() bool {
		markers, _ := filepath.Glob(filepath.Join(outbox, "*", "sent-*"))
		return len(markers) > 0
	})

	// A copy of the outbox is what kill -9 would leave.
	outboxCopy, repaired := filepath.Join(t.TempDir(), "outbox"), servetest.NewWebhook(t)
	if err := os.CopyFS(outboxCopy, os.DirFS(outbox)); err != nil {
		t.Fatal(err)
	}
	to := newTargets(t, repaired.URL, up.URL)
	resumeConcurrently := func() {
		var successors sync.WaitGroup
		for range 4 {
			successors.Go(func() {
				successor := newSenderAt(t, outboxCopy)
				successor.Resume(to)
				successor.Send(a, to)
				successor.Close()
			})
		}
		successors.Wait()
	}
	if resumeConcurrently(); len(repaired.Alerts("")) > 0 {
		t.Fatal("an alert was taken over before its lease had expired")
	}
	leases, _ := filepath.Glob(filepath.Join(outboxCopy, "*", "lease-*"))
	for _, lease := range leases {
		if err := os.Chtimes(lease, time.Time{}, time.Now().Add(-time.Minute)); err != nil {
			t.Fatal(err)
		}
	}
	resumeConcurrently()
	if expected := []string{"failed 3"}; !slices.Equal(repaired.Events("orders"), expected) || !slices.Equal(up.Events("orders"), expected) {
		t.Fatalf("the targets received %q and %q, expected %q each", repaired.Events("orders"), up.Events("orders"), expected)
	}
	expectContains(t, repaired.Alerts("")[0]["message"], "Cause: Boom", "Delayed: raised at")
	if entries, err := os.ReadDir(outboxCopy); err != nil || len(entries) > 0 {
		t.Errorf("the outbox holds %v, %v", entries, err)
	}
}

func TestAnAlertIsRedactedInTheOutboxTheLogAndAtTheTarget(t *testing.T) {
	t.Parallel()
	const secret = "correct horse"
	down, up, outbox, claims := servetest.NewWebhook(t), servetest.NewWebhook(t), t.TempDir(), t.TempDir()
	down.Down.Store(true)
	secrets := &redact.Set{}
	secrets.Add(redact.ListEncodings(secret, "${PASSWORD}"))
	var log strings.Builder
	sender := alert.NewSender(file.New("/"), outbox, secrets, slog.New(slog.NewTextHandler(&log, nil)))
	sender.Send(alert.Alert{Kind: alert.Failed, Cause: "login with " + secret, ClaimDirectory: claims}, newTargets(t, down.URL, up.URL))
	sender.Close()

	leases, _ := filepath.Glob(filepath.Join(outbox, "*", "lease-000001"))
	if len(leases) != 1 || len(up.Alerts("")) != 1 {
		t.Fatalf("the leases are %q and the alerts %v, expected one each", leases, up.Alerts(""))
	}
	lease, err := os.ReadFile(leases[0])
	if err != nil {
		t.Fatal(err)
	}
	for _, output := range []string{string(lease), log.String(), fmt.Sprint(up.Alerts(""))} {
		if strings.Contains(output, secret) || !strings.Contains(output, "login with ${PASSWORD}") {
			t.Errorf("%s is not redacted", output)
		}
	}
}
