package servebench_test

import (
	"testing"
	"time"

	"drey/bench/servebench"
	"drey/test/harness"
)

func TestEveryFailureIsRecordedWhileEndpointsHang(t *testing.T) {
	if testing.Short() {
		t.Skip("builds drey and waits for it")
	}
	binary := harness.Must(harness.BuildDrey(t.Context(), t.TempDir()))(t)
	for name, sessions := range map[string]int{"sessions": 4, "yarn": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			results := harness.Must(servebench.Run(t.Context(), servebench.Options{
				Binary: binary, JobCount: 200, SessionCount: sessions, HangingFraction: 0.25, Duration: 4 * time.Second, FailureInterval: 100 * time.Millisecond,
			}))(t)
			if results.FailureCount == 0 || results.PeakMB == 0 || (results.ListingsPerSecond > 0) != (sessions == 0) {
				t.Fatalf("the results are %+v", results)
			}
		})
	}
}
