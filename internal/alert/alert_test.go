package alert_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/textproto"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"drey/internal/alert"
	"drey/internal/concurrent"
	"drey/internal/redact"
	"drey/internal/server/servetest"
	"drey/internal/storage/file"
)

func newTargets(t *testing.T, addresses ...string) (all []alert.Target) {
	t.Helper()
	for index, address := range addresses {
		target, err := alert.NewTarget(fmt.Sprint("target ", index), address)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, target)
	}
	return all
}

func newSender(t *testing.T) *alert.Sender {
	return newSenderAt(t, t.TempDir())
}

func newSenderAt(t *testing.T, outbox string) *alert.Sender {
	return alert.NewSender(file.New("/"), outbox, &redact.Set{}, slog.New(slog.NewTextHandler(t.Output(), nil)))
}

func newFailedAlert(claims string) alert.Alert {
	return alert.Alert{
		Kind: alert.Failed, Project: "shop", Job: "orders", Run: 3, Snapshot: "/state/chk-9", ClaimDirectory: claims,
		Cause: "Boom: <!channel> <b>\"x\"</b>\r\nBcc: someone\n.\nmore",
	}
}

func waitUntil(t *testing.T, isDone func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := concurrent.WaitUntil(ctx, time.Millisecond, func() (bool, error) { return isDone(), nil }); err != nil {
		t.Fatal(err)
	}
}

func expectContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %q", part, text)
		}
	}
}

func TestConcurrentSendersSendEachAlertOnce(t *testing.T) {
	hook, claims := servetest.NewWebhook(t), t.TempDir()
	outbox := t.TempDir()
	to := newTargets(t, hook.URL+"/hook?key=a%2Fb")
	kinds := []alert.Kind{alert.Healthy, alert.Unhealthy, alert.Unreachable, alert.Healthy, alert.Healthy, alert.Unhealthy, alert.Healthy, alert.Failed, alert.Failed}
	for _, kind := range kinds {
		var senders sync.WaitGroup
		for range 4 {
			senders.Go(func() {
				sender, a := newSenderAt(t, outbox), newFailedAlert(claims)
				a.Kind = kind
				sender.Send(a, to)
				sender.Close()
			})
		}
		senders.Wait()
	}
	expected := []string{"unhealthy 3", "unreachable 3", "healthy 3", "unhealthy 3", "healthy 3", "failed 3"}
	if actual := hook.Events("orders"); !slices.Equal(actual, expected) {
		t.Fatalf("the alerts are %q, expected %q", actual, expected)
	}
	actual := hook.Alerts("failed")[0]
	if actual["cause"] != newFailedAlert("").Cause || actual["snapshot"] != "/state/chk-9" || actual["request"] != "/hook?key=a%2Fb" {
		t.Errorf("the payload is %q", actual)
	}
	expectContains(t, actual["message"], "shop/orders has failed (run 3)", "Cause: Boom", "Snapshot: /state/chk-9")
}

func TestAnAlertIsSentWhenItsClaimFails(t *testing.T) {
	hook, blocked := servetest.NewWebhook(t), filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(blocked, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	sender, a := newSender(t), newFailedAlert(filepath.Join(blocked, "alerts"))
	for _, a.Kind = range []alert.Kind{alert.Healthy, alert.Unreachable, alert.Healthy, alert.Healthy} {
		sender.Send(a, newTargets(t, hook.URL))
	}
	sender.Close()
	if actual := hook.Events("orders"); !slices.Equal(actual, []string{"unreachable 3", "healthy 3"}) {
		t.Fatalf("the alerts are %q, expected unreachable and healthy", actual)
	}
}

func TestATargetThatIsDownIsRetriedAndDelaysNoOther(t *testing.T) {
	t.Parallel()
	down, up := servetest.NewWebhook(t), servetest.NewWebhook(t)
	down.Down.Store(true)
	sender := newSender(t)
	sender.Send(newFailedAlert(t.TempDir()), newTargets(t, down.URL, up.URL))
	waitUntil(t, func() bool { return sender.FailureCount.Load() > 0 && sender.SentCount.Load() > 0 })
	down.Down.Store(false)
	waitUntil(t, func() bool { return sender.SentCount.Load() >= 2 })
	sender.Close()
	if len(down.Alerts("")) != 1 || len(up.Alerts("")) != 1 {
		t.Fatalf("the alerts are %v and %v, expected one each", down.Alerts(""), up.Alerts(""))
	}
}

func TestAnAlertThatReachedNobodyIsLeftForTheNextProcess(t *testing.T) {
	t.Parallel()
	down, hook, a := servetest.NewWebhook(t), servetest.NewWebhook(t), newFailedAlert(t.TempDir())
	down.Down.Store(true)
	outbox := t.TempDir()
	for _, address := range []string{down.URL, hook.URL, hook.URL} {
		sender := newSenderAt(t, outbox)
		sender.Resume(newTargets(t, address))
		sender.Send(a, newTargets(t, address))
		sender.Close()
	}
	if actual := hook.Events("orders"); len(actual) != 1 {
		t.Fatalf("the alerts are %q, expected one", actual)
	}
}

// receiveMail is a minimal SMTP server that accepts one message.
func receiveMail(listener net.Listener) (string, error) {
	connection, err := listener.Accept()
	if err != nil {
		return "", err
	}
	defer connection.Close()
	session := textproto.NewConn(connection)
	var mail []byte
	for line, reply := "", "220 ready"; err == nil && line != "QUIT"; {
		if err = session.PrintfLine("%s", reply); err == nil && line == "DATA" {
			mail, err = session.ReadDotBytes()
			line = ""
		} else if err == nil {
			line, err = session.ReadLine()
		}
		if reply = "250 ok"; line == "DATA" {
			reply = "354 go on"
		}
	}
	if err == nil {
		err = session.PrintfLine("221 bye")
	}
	return string(mail), err
}

func TestMailKeepsTheCauseOutOfItsHeaders(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	sender := newSender(t)
	defer sender.Close()
	sender.Send(newFailedAlert(""), newTargets(t, fmt.Sprintf("smtp://%s/?from=drey@example.org&to=oncall@example.org", listener.Addr())))
	mail, err := receiveMail(listener)
	if err != nil {
		t.Fatal(err)
	}
	headers, body, _ := strings.Cut(mail, "\n\n")
	expectContains(t, headers, "Subject: shop/orders has failed", "To: <oncall@example.org>")
	expectContains(t, body, "Bcc: someone\n.\nmore", "Snapshot: /state/chk-9")
}

// fakeTransport simulates every server, so that no request leaves the process.
type fakeTransport func(*http.Request) (string, error)

func (f fakeTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := f(r)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
}

const (
	slackHook = "https://hooks.slack.com/services/T00000000/B00000000/XXXXXXXXXXXXXXXXXXXXXXXX"
	telegram  = "telegram://12345:SECRETSECRET@telegram?chats=42"
)

func TestChatsGetPlainTextAndNoErrorShowsTheirTokens(t *testing.T) {
	var mutex sync.Mutex
	var output strings.Builder
	posted := map[string]string{}
	defer func(original http.RoundTripper) { http.DefaultTransport = original }(http.DefaultTransport)
	http.DefaultTransport = fakeTransport(func(r *http.Request) (string, error) {
		mutex.Lock()
		defer mutex.Unlock()
		body, err := io.ReadAll(r.Body)
		_, isRetry := posted[r.URL.String()]
		if posted[r.URL.String()] = string(body); !isRetry {
			return "", fmt.Errorf("no route to %s", r.URL)
		}
		return map[string]string{"hooks.slack.com": "ok", "api.telegram.org": `{"ok":true}`}[r.URL.Host], err
	})
	sender := alert.NewSender(nil, "", &redact.Set{}, slog.New(slog.NewTextHandler(&output, nil)))
	sender.Send(newFailedAlert(""), newTargets(t, slackHook, telegram))
	sender.Close()

	log := output.String()
	expectContains(t, posted[slackHook], `&lt;!channel&gt;`, "chk-9")
	message := posted["https://api.telegram.org/bot12345:SECRETSECRET/sendMessage"]
	if expectContains(t, message, "shop/orders has failed", `"42"`); strings.Contains(message, "parse_mode") {
		t.Errorf("Telegram would read markup in %s", message)
	}
	if expectContains(t, log, "no route to"); sender.SentCount.Load() != 2 || strings.Contains(log, "XXXX") || strings.Contains(log, "SECRET") {
		t.Errorf("sent %d, and logged:\n%s", sender.SentCount.Load(), log)
	}
}

func TestAnInvalidAddressIsRejectedAndRedacted(t *testing.T) {
	for _, address := range []string{"", "SECRET", "pigeon://SECRET@loft", "smtp://user:SECRET@host:25/", "smtp://user:SEC/RET%@host", "slack://SECRET@webhook"} {
		if _, err := alert.NewTarget("the target", address); err == nil || strings.Contains(err.Error(), "SEC") {
			t.Errorf("%q: the error is %v, expected one without the address", address, err)
		}
	}
}
