// Package browser drives headless Chromium, for the tests and the benchmark of the web page.
package browser

import (
	"context"
	"os"

	"github.com/chromedp/chromedp"

	"drey/test/fixture"
)

// Start returns the context of a tab, and a function that closes the browser.
func Start(ctx context.Context) (context.Context, func(), error) {
	executable, err := fixture.ProvideChromium(ctx)
	if err != nil {
		return nil, nil, err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(executable), chromedp.WindowSize(1280, 900), chromedp.IgnoreCertErrors,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, closeBrowser := chromedp.NewExecAllocator(context.WithoutCancel(ctx), options...)
	tab, closeTab := chromedp.NewContext(allocator)
	return tab, func() { closeTab(); closeBrowser() }, nil
}
