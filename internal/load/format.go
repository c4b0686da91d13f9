package load

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// FormatDuration shows the two largest units, as in 1h5m.
func FormatDuration(duration time.Duration) string {
	units := []struct {
		size   time.Duration
		symbol string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}}
	for i, unit := range units[:len(units)-1] {
		if duration < unit.size {
			continue
		}
		text, next := fmt.Sprintf("%d%s", duration/unit.size, unit.symbol), units[i+1]
		if remainder := duration % unit.size / next.size; remainder > 0 {
			text += fmt.Sprintf("%d%s", remainder, next.symbol)
		}
		return text
	}
	return fmt.Sprintf("%ds", max(duration, 0)/time.Second)
}

// FormatSeconds is FormatDuration for a number of seconds.
func FormatSeconds(seconds float64) string { return FormatDuration(convertSeconds(seconds)) }

// convertSeconds does not overflow.
func convertSeconds(seconds float64) time.Duration {
	return time.Duration(min(seconds, math.MaxInt64/1e9-1) * float64(time.Second))
}

// FormatCount shows a number of records, with a decimal only below 10.
func FormatCount(count float64) string {
	if count < 10 {
		return humanize.Ftoa(math.Round(count*10) / 10)
	}
	return humanize.Commaf(math.Round(count))
}

// FormatShare shows a share from 0 to 1 as a percentage.
func FormatShare(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// QuoteName shortens a long chain only between its operators, so that it does not cut a secret that is yet to be redacted.
func (n Node) QuoteName() string {
	const maxNameBytes, separator = 60, " -> "
	if first, _, isChain := strings.Cut(n.Name, separator); isChain && len(n.Name) > maxNameBytes {
		return `"` + first + separator + `..."`
	}
	return `"` + n.Name + `"`
}
