package flink

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"drey/internal/lazyregexp"
)

// ParseDuration reads a duration as Flink does: 60s, 1 min, 7d, PT1M30S, or a bare number of milliseconds.
func ParseDuration(text string) (time.Duration, error) {
	amount, ok := parseScaledNumber(text, getDurationFactor)
	if !ok {
		amount, ok = parseISODuration(strings.TrimSpace(text))
	}
	if !ok {
		return 0, fmt.Errorf("%q is not a duration; write a whole number and a unit, as in 500 ms, 60s, 5 min, 2h or 7d", text)
	}
	return time.Duration(amount), nil
}

// ParseSize reads a number of bytes as Flink does: 1600m, 2 gb, or a bare number. Its units are powers of 1024.
func ParseSize(text string) (int64, error) {
	amount, ok := parseScaledNumber(text, getSizeFactor)
	if !ok {
		return 0, fmt.Errorf("%q is not a size; write a whole number and a unit, as in 512k, 1600m or 2g", text)
	}
	return amount, nil
}

// parseScaledNumber multiplies an integer by the factor of the unit after it. getFactor returns 0 for an unknown unit.
func parseScaledNumber(text string, getFactor func(unit string) int64) (int64, bool) {
	text = strings.TrimSpace(text)
	unit := strings.TrimLeft(text, "0123456789")
	number, err := strconv.ParseInt(strings.TrimSuffix(text, unit), 10, 64)
	factor := getFactor(strings.ToLower(strings.TrimSpace(unit)))
	return number * factor, err == nil && factor > 0 && number <= math.MaxInt64/factor
}

func getDurationFactor(unit string) int64 {
	switch unit {
	case "ns", "nano", "nanos", "nanosecond", "nanoseconds":
		return int64(time.Nanosecond)
	case "µs", "micro", "micros", "microsecond", "microseconds":
		return int64(time.Microsecond)
	case "", "ms", "milli", "millis", "millisecond", "milliseconds":
		return int64(time.Millisecond)
	case "s", "sec", "secs", "second", "seconds":
		return int64(time.Second)
	case "m", "min", "minute", "minutes":
		return int64(time.Minute)
	case "h", "hour", "hours":
		return int64(time.Hour)
	case "d", "day", "days":
		return int64(24 * time.Hour)
	}
	return 0
}

func getSizeFactor(unit string) int64 {
	switch unit {
	case "", "b", "bytes":
		return 1
	case "k", "kb", "kibibytes":
		return 1 << 10
	case "m", "mb", "mebibytes":
		return 1 << 20
	case "g", "gb", "gibibytes":
		return 1 << 30
	case "t", "tb", "tebibytes":
		return 1 << 40
	}
	return 0
}

var isoDurationPattern = lazyregexp.New(`^p(\d+d)?(?:t(\d+h)?(\d+m)?(\d+(?:\.\d+)?s)?)?$`)

func parseISODuration(text string) (int64, bool) {
	match := isoDurationPattern().FindStringSubmatch(strings.ToLower(text))
	if match == nil || strings.Join(match[1:], "") == "" {
		return 0, false
	}
	days, ok := parseScaledNumber(cmp.Or(match[1], "0"), getDurationFactor)
	rest, err := time.ParseDuration("0s" + strings.Join(match[2:], ""))
	return days + int64(rest), ok && err == nil && days <= math.MaxInt64-int64(rest)
}
