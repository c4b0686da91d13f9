package servebench

import (
	"context"
	"fmt"
	"time"

	"github.com/chromedp/chromedp"

	"drey/test/browser"
)

// MeasurePage returns, for each of runCount loads of the list with an empty cache, the time until a search has found the last job.
func MeasurePage(ctx context.Context, options Options, runCount int) ([]time.Duration, error) {
	return withServer(ctx, options, func(_ *simulation, server *Server) (durations []time.Duration, _ error) {
		tab, closeBrowser, err := browser.Start(ctx)
		if err != nil {
			return nil, err
		}
		defer closeBrowser()
		job := formatJobName(options.JobCount - 1)
		for range runCount {
			if err := chromedp.Do(tab, chromedp.Navigate("about:blank")); err != nil {
				return nil, err
			}
			start := time.Now()
			if err := chromedp.Do(tab, chromedp.Navigate(server.url+"#token="+server.token), chromedp.WaitVisible("tbody tr"),
				chromedp.SendKeys("#search", job), chromedp.WaitVisible(fmt.Sprintf("tbody tr:only-child[data-key=%s]", job))); err != nil {
				return nil, err
			}
			durations = append(durations, time.Since(start))
		}
		return durations, nil
	})
}
