package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/oauth2-proxy/mockoidc"

	"drey/internal/plan"
	"drey/internal/reconcile"
	"drey/internal/server"
	"drey/internal/server/access"
	"drey/internal/server/servetest"
	"drey/test/browser"
)

// page is a browser in front of a TLS proxy that adds a path prefix.
type page struct {
	browser.Tab
	url string
	// failingSuffix makes the proxy fail the next request whose path ends with it.
	failingSuffix *atomic.Pointer[string]
}

func (s testServer) openPage(fragment string) page {
	if testing.Short() {
		s.Skip("starts a browser")
	}
	target, err := url.Parse(s.url)
	s.requireNoError(err)
	p := page{failingSuffix: &atomic.Pointer[string]{}}
	forward := http.StripPrefix("/ops/drey", httputil.NewSingleHostReverseProxy(target))
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if suffix := p.failingSuffix.Load(); suffix != nil && strings.HasSuffix(r.URL.Path, *suffix) && p.failingSuffix.CompareAndSwap(suffix, nil) {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	s.Cleanup(proxy.Close)
	p.Tab, p.url = browser.NewTab(s), proxy.URL+"/ops/drey/"
	p.RunActions(chromedp.Navigate(p.url + fragment))
	return p
}

func TestPageTellsTheStoryOfAnIncident(t *testing.T) {
	f := newFixture(t, "jobs: {orders:, neighbour:}")
	f.writeJobFile("jobs: {orders: {config: {a: b}}, neighbour:}")
	f.runCommand(plan.VerbUp, "orders")
	s := f.startServer()
	f.failJob("orders", "java.io.IOException: disk full")
	f.waitForEvents("orders", "failed 2", "recovered 3")
	id := f.getStatus("orders").FlinkJobID
	f.main.SetLoad(id, servetest.Load{Backlog: 90 * servetest.RecordsPerSecond})
	p := s.openPage("#token=" + tokens.Full)
	p.WaitForText("tr[data-key=orders] .lag", "1m 30s")
	p.CheckAccessibility()
	p.failingSuffix.Store(new("/history"))
	p.Activate("orders")
	for _, text := range []string{"Run 2: upgrade by someone", "config a: (none) -> b", "disk full", "Run 3: recovery by someone (serve)", "1m 30s"} {
		p.WaitForText(".story", text)
	}
	p.WaitForText(".graph .bottleneck", "100% busy")
	p.Expect(`document.querySelectorAll(".graph path").length === 1`)
	p.Confirm("Savepoint", "Run 3 takes a savepoint and keeps running", "/savepoints/3-")
	p.WaitForText("[data-key=Snapshots] code", "/savepoints/3-")
	p.WaitForText(".story", "Reason: because of Savepoint")
	p.CheckAccessibility()

	f.main.ThrowException(id, "java.lang.IllegalStateException: bad record")
	f.main.SetWaitingTasks(id, 2)
	p.failingSuffix.Store(new("/preview"))
	p.Activate("Stop")
	p.WaitForText("dialog[open]", "a savepoint will probably fail")
	p.CheckAccessibility()
	p.Activate("Close")
	p.Confirm("Cancel run", "without a savepoint", "Cancel run: done")
	p.WaitForText(".notice", "bad record")

	p.Activate("Roll back to run 1")
	for _, text := range []string{"this starts it", "the release of run 1", "config a: b -> (none)"} {
		p.WaitForText("dialog[open]", text)
	}
	p.Activate("Close")
	p.Activate("Resume")
	p.WaitForText("dialog[open]", "this starts it")
	f.runCommand(plan.VerbRestart, "orders")
	p.Activate("Resume")
	p.WaitForText(".toast.error", "out of date")
	f.main.FreeSlotCount.Store(4)
	p.Activate("Scale")
	p.RunActions(chromedp.KeyEvent(kb.End + kb.Backspace + "3"))
	p.WaitForText("dialog[open]", "parallelism 3")
	p.Activate("Scale")
	p.WaitForText(".toast", "running as run 5, with parallelism 3")
	p.Confirm("Restore", "The present state is replaced", "running as run 6")

	p.Activate("Audit log")
	p.WaitForText(".audit tr", "Reason: because of Cancel run")
	p.CheckAccessibility()
}

func TestPageShowsLogsAndRunsInPages(t *testing.T) {
	f := newFixture(t, "jobs: {orders:, neighbour:}")
	f.main.ThrowException(f.getStatus("orders").FlinkJobID, "java.io.IOException: in the first run")
	for range 21 {
		f.runCommand(plan.VerbRestart, "orders")
	}
	id := f.getStatus("orders").FlinkJobID
	for i := range 300 {
		f.main.ThrowException(id, fmt.Sprintf("java.io.IOException: number %d. %s", i, strings.Repeat("long", 100)))
	}
	f.main.ThrowException(f.getStatus("neighbour").FlinkJobID, "java.io.IOException: of the neighbour")
	p := f.startServer().openPage("#token=" + tokens.ReadOnly)
	p.RunActions(chromedp.EmulateViewport(360, 700))
	p.Activate("orders")
	p.WaitForText(".log", "number 299.")
	p.Expect(`!/number 0\.|neighbour/.test(document.querySelector(".log").textContent) && !document.querySelector(".heading button, .story button")`)
	p.Expect(`[document.documentElement, document.querySelector(".log")].every(e => e.scrollWidth <= 360)`)
	f.main.ThrowException(id, "java.io.IOException: a later line")
	p.WaitForText(".log", "a later line")
	p.Activate("Load more")
	p.WaitForText(".log", "number 0.")
	p.RunActions(chromedp.SendKeys("[name=search]", "NUMBER 7."))
	p.WaitUntil(`document.querySelectorAll(".log span").length === 1`)
	p.RunActions(chromedp.KeyEvent(strings.Repeat(kb.Backspace, 9)))

	p.Expect(`!document.querySelector('[data-key="start 1"]')`)
	p.Activate("Show older runs")
	p.WaitForText(".story", "Run 1: ")
	p.RunActions(chromedp.SendKeys("[name=run]", kb.End))
	p.WaitForText(".log", "in the first run")
	p.Expect(`!document.querySelector(".log").textContent.includes("number")`)
	f.runCommand(plan.VerbRestart, "orders")
	p.WaitForText(".story", "Run 23: ")
}

func TestPageShowsTheLogOfAFirstRunThatWasWithdrawn(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	f.writeJobFile("jobs: {orders:, broken:}")
	f.main.MainException.Store(new("java.lang.IllegalStateException: no input"))
	if _, err := reconcile.Converge(t.Context(), f.loadProject(), f.newRequest(plan.VerbUp, "broken")); err == nil {
		t.Fatal("the job has started")
	}
	p := f.startServer().openPage("#token=" + tokens.Full)
	p.Activate("broken")
	p.WaitForText("[data-key=Logs]", "Run 1, withdrawn")
}

func TestPageKeepsItsStateAcrossNavigationAndNothingAfterSignOut(t *testing.T) {
	f := newFixture(t, "jobs: {orders:, billing:}\nroles: [{role: operator, groups: [shop]}]")
	provider, err := mockoidc.Run()
	f.requireNoError(err)
	t.Cleanup(func() { f.requireNoError(provider.Shutdown()) })
	provider.QueueUser(&mockoidc.MockUser{Subject: "1", Email: "member@example.org", EmailVerified: true, Groups: []string{"shop"}})
	p := f.runServer(&server.Server{
		Projects: []server.Project{f.newServedProject(f.env, tokens), f.newSecondProject()},
		SignIn:   &access.SignIn{Issuer: provider.Issuer(), ClientID: provider.ClientID, ClientSecret: provider.ClientSecret, GroupsClaim: "groups", SessionSecret: "key"},
	}).openPage("#/jobs/billing")
	p.RunActions(chromedp.SendKeys("#token", "wrong"+kb.Enter))
	p.WaitForText("[role=alert]", "not accepted")
	p.CheckAccessibility()
	p.Activate("Use single sign-on")
	p.WaitForText("h1", "billing")
	p.WaitForText("header", "member@example.org")
	p.Expect(`location.href === %q`, p.url+"#/jobs/billing")

	p.RunActions(chromedp.Navigate(p.url + "#token=wrong"))
	p.WaitForText(".toast", "still signed in")
	p.WaitForText("tbody", "ads/clicks")
	p.RunActions(chromedp.SendKeys("#search", "shop/ord"))
	p.Activate("shop/orders")
	p.Activate("Stop")
	p.WaitForText("dialog[open]", "takes a savepoint and stops")
	p.Evaluate("history.back()")
	p.WaitUntil(`document.activeElement.textContent === "shop/orders" && !document.querySelector("dialog[open]")`)
	p.Expect(`document.querySelector("#search").value === "shop/ord" && document.querySelectorAll("tbody tr").length === 1`)

	p.Activate("Sign out")
	p.WaitForText("h1", "Sign in")
	p.Expect(`!/shop|orders|member|signed in/.test(document.documentElement.outerHTML + location.href) && localStorage.length === 0`)
}
