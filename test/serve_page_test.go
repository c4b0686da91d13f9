package test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"drey/internal/cluster"
	"drey/test/browser"
	"drey/test/harness"
)

func TestWebPageOnYARNBehindATLSProxy(t *testing.T) {
	p := newYARNProject(t)
	const markup = `<img src=x onerror=alert(1)>`
	p.Env = append(p.Env, "PASSWORD=correct horse")
	broken := p.NewCounterJob("broken", "fail=main", "tag="+markup+" ${PASSWORD}")
	p.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"orders": p.NewCounterJob("orders"), "broken": broken})
	p.Start("up").ExpectExit(exitFailed)
	p.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"orders": p.NewCounterJob("orders", "tag=second"), "broken": broken})
	p.Run("up", "orders", "--reason", "a new tag")
	server, address := startServe(p.Project)
	proxy := httptest.NewTLSServer(http.StripPrefix("/drey", httputil.NewSingleHostReverseProxy(harness.Must(url.Parse(address))(t))))
	t.Cleanup(proxy.Close)
	page, b := proxy.URL+"/drey/", browser.NewTab(t)

	b.RunActions(chromedp.Navigate(page + "#token=" + strings.TrimSpace(p.Run("serve", "token"))))
	b.WaitForText("tr[data-key=orders]", "healthy")
	b.WaitForText("tr[data-key=orders] .throughput", "/s")
	b.WaitForText("tr[data-key=broken]", markup+" ${PASSWORD}")
	b.Expect(`!document.querySelector("main img") && !location.hash`)
	b.RunActions(chromedp.KeyEvent("/" + kb.Backspace + "ord")) // chromedp types the slash even though the page has taken it.
	b.WaitUntil(`document.querySelectorAll("tbody tr").length === 1`)

	b.Activate("orders")
	for selector, text := range map[string]string{".story": "Reason: a new tag", ".changes": "tag=second", ".graph": "Source: numbers", ".chart rect": "kB", ".log": "INFO"} {
		b.WaitForText(selector, text)
	}
	b.Confirm("Savepoint", "keeps running", "/savepoints/2-")
	b.WaitForText("[data-key=Snapshots] code", "/savepoints/2-")
	b.CheckAccessibility()
	b.Confirm("Stop", "Run 2 takes a savepoint and stops", "it will resume from")
	b.Confirm("Roll back to run 1", "the release of run 1", "running as run 3")
	b.WaitForText(".story", "Run 3: rollback by the full token")
	b.RunActions(chromedp.SendKeys("[name=run]", kb.End))
	b.WaitForText(".log", "Stopping checkpoint coordinator")
	p.WaitForOutputGrowth("orders")
	p.AssertExactlyOnce("orders")
	b.Expect(`performance.getEntriesByType("resource").every(r => r.name.startsWith(%q))`, page)

	b.RunActions(chromedp.Navigate(page + "#token=" + strings.TrimSpace(p.Run("serve", "token", "--read-only"))))
	b.WaitForText("header", "read-only")
	b.Activate("broken")
	b.WaitForText(".exception", markup+" ${PASSWORD}")
	b.Expect(`!document.querySelector(".heading button, main img")`)
	server.Kill()
	b.WaitForText("[role=alert]", "No answer from drey serve")
}
