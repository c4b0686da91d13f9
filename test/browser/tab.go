package browser

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"drey/test/fixture"
	"drey/test/wait"
)

const waitTimeout = 2 * time.Minute

// Tab fails its test on any error.
type Tab struct {
	t   testing.TB
	ctx context.Context
}

// NewTab starts a browser, and logs the page's text if the test fails.
func NewTab(t testing.TB) Tab {
	ctx, closeBrowser, err := Start(t.Context())
	tab := Tab{t, ctx}
	tab.check(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText")))
		}
		closeBrowser()
	})
	return tab
}

func (b Tab) check(err error) {
	if b.t.Helper(); err != nil {
		b.t.Fatal(err)
	}
}

// RunActions runs actions in order.
func (b Tab) RunActions(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.check(chromedp.Do(b.ctx, actions...))
}

// Evaluate formats a JavaScript expression, and reports whether it is truthy.
func (b Tab) Evaluate(script string, args ...any) bool {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+fmt.Sprintf(script, args...)+")"))
	b.check(err)
	return result
}

// Expect fails the test unless an expression is truthy now.
func (b Tab) Expect(script string, args ...any) {
	if b.t.Helper(); !b.Evaluate(script, args...) {
		b.t.Fatalf("expected "+script, args...)
	}
}

// WaitUntil waits until an expression is truthy. It tolerates errors, which a navigation causes.
func (b Tab) WaitUntil(script string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(script, args...)
	if err := wait.Until(b.ctx, waitTimeout, 50*time.Millisecond, func() bool {
		isTruthy, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		return err == nil && isTruthy
	}); err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
}

// WaitForText waits until an element that matches selector contains text.
func (b Tab) WaitForText(selector, text string) {
	b.t.Helper()
	b.WaitUntil(`[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%q))`, selector, text)
}

// Activate focuses the enabled control with the text label by the Tab key alone, and presses Enter.
func (b Tab) Activate(label string) {
	b.t.Helper()
	const isTarget = `e => e.textContent === %q && e.ariaDisabled !== "true"`
	b.WaitUntil(`[...(document.querySelector("dialog[open]") ?? document).querySelectorAll("a, button")].some(`+isTarget+`)`, label)
	if err := wait.Until(b.ctx, waitTimeout, time.Millisecond, func() bool {
		hasFocus := b.Evaluate(`[document.activeElement].some(`+isTarget+`)`, label)
		if !hasFocus {
			b.RunActions(chromedp.KeyEvent(kb.Tab))
		}
		return hasFocus
	}); err != nil {
		b.t.Fatalf("the Tab key does not reach %s: %v", label, err)
	}
	b.RunActions(chromedp.KeyEvent(kb.Enter))
}

// Confirm opens the dialog of a command, waits for effect in its preview, confirms it, and waits for outcome in a toast.
func (b Tab) Confirm(label, effect, outcome string) {
	b.t.Helper()
	b.Activate(label)
	b.WaitForText("dialog[open] .preview", effect)
	b.RunActions(chromedp.SendKeys("dialog [name=reason]", "because of "+label+kb.Enter))
	b.WaitForText(".toast", outcome)
}

// CheckAccessibility runs all of axe-core's default rules, in the light and in the dark theme.
func (b Tab) CheckAccessibility() {
	b.t.Helper()
	script, err := fixture.ReadAxe(b.ctx)
	b.check(err)
	if !b.Evaluate("window.axe") {
		_, err = chromedp.Run(b.ctx, chromedp.Evaluate[bool](string(script)+"\n;true"))
		b.check(err)
	}
	for _, theme := range []string{"dark", "light"} {
		b.SetTheme(theme)
		b.Evaluate(`window.violations = null, axe.run().then(({ violations }) => violations.flatMap(({ id, nodes }) => nodes.map(node => id + " " + node.target + ": " + node.failureSummary)),
			error => [String(error)]).then(found => window.violations = found)`)
		b.WaitUntil("violations")
		violations, err := chromedp.Run(b.ctx, chromedp.Evaluate[[]string]("violations"))
		b.check(err)
		for _, violation := range violations {
			b.t.Errorf("in the %s theme: %s", theme, violation)
		}
	}
}

// SetTheme takes light or dark. It also disables animations, which would change the contrast.
func (b Tab) SetTheme(theme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}, {Name: "prefers-reduced-motion", Value: "reduce"}}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	b.check(err)
}
