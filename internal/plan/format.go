package plan

import (
	"fmt"
	"time"
)

// FormatAge returns the time from then to now in its largest unit, such as 3h.
func FormatAge(now, then time.Time) string {
	switch age := max(now.Sub(then), 0); {
	case age < time.Minute:
		return fmt.Sprintf("%ds", age/time.Second)
	case age < time.Hour:
		return fmt.Sprintf("%dm", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%dh", age/time.Hour)
	default:
		return fmt.Sprintf("%dd", age/(24*time.Hour))
	}
}

func withDetail(text string, details ...string) string {
	for _, detail := range details {
		if detail != "" {
			text += ": " + detail
		}
	}
	return text
}
