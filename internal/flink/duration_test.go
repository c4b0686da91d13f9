package flink_test

import (
	"testing"
	"time"

	"drey/internal/flink"
)

func TestParseDuration(t *testing.T) {
	for text, expected := range map[string]time.Duration{
		"60s": time.Minute, " 1 MIN ": time.Minute, "500 ms": 500 * time.Millisecond, "7d": 168 * time.Hour, "250": 250 * time.Millisecond,
		"2 hours": 2 * time.Hour, "PT1M30.5S": 90500 * time.Millisecond, "P1DT1H": 25 * time.Hour, "0": 0,
	} {
		if actual, err := flink.ParseDuration(text); actual != expected || err != nil {
			t.Errorf("%q: got %v, %v", text, actual, err)
		}
	}
	for _, text := range []string{"", "s", "1.5s", "-1s", "1m30s", "1 week", "P", "PT", "999999d", "P999999D"} {
		if actual, err := flink.ParseDuration(text); err == nil {
			t.Errorf("%q: got %v", text, actual)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, expected := range map[string]int64{"1600m": 1600 << 20, "2 GB": 2 << 30, "17": 17, "1 kibibytes": 1024} {
		if actual, err := flink.ParseSize(text); actual != expected || err != nil {
			t.Errorf("%q: got %v, %v", text, actual, err)
		}
	}
	for _, text := range []string{"", "1.5g", "1gib", "9999999999t"} {
		if actual, err := flink.ParseSize(text); err == nil {
			t.Errorf("%q: got %v", text, actual)
		}
	}
}
