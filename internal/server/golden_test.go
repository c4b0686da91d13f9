package server_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var updateGolden = flag.Bool("update", false, "rewrite the golden files in testdata")

func (f *fixture) expectGolden(name string, lines []string) {
	f.Helper()
	path, actual := filepath.Join("testdata", name), strings.Join(lines, "\n")+"\n"
	if *updateGolden {
		f.requireNoError(os.WriteFile(path, []byte(actual), 0o600))
	}
	expected, err := os.ReadFile(path)
	f.requireNoError(err)
	if diff := cmp.Diff(string(expected), actual); diff != "" {
		f.Errorf("%s (-expected +actual):\n%s", path, diff)
	}
}

// startServerWithRecoveredJob returns once every field and metric of the job orders has a value. The job idle has never run.
func startServerWithRecoveredJob(t *testing.T) testServer {
	f := newFixture(t, "jobs: {orders:}")
	f.writeJobFile("jobs: {orders:, idle: {cluster: other}}")
	s := f.startServer()
	f.failJob("orders", "java.io.IOException: disk full")
	f.waitForEvents("orders", "failed 1", "recovered 2")
	f.waitUntil("all measurements", func() bool {
		job := s.getJob("orders")
		hasTrend := job.Lag != nil && job.Lag.Trend != ""
		return hasTrend && job.Monitoring.RecoverySeconds != nil && s.Health().AlertsSent == 2
	})
	s.waitForObservations("idle")
	return s
}

func TestMetricsMatchGoldenFile(t *testing.T) {
	s := startServerWithRecoveredJob(t)
	samplePattern := regexp.MustCompile(`^(\w+)\{(.*)\} (\S+)$`)
	var lines []string
	for line := range strings.SplitSeq(strings.TrimSpace(s.expectResponse(http.StatusOK, http.MethodGet, "/metrics")), "\n") {
		if sample := samplePattern.FindStringSubmatch(line); sample != nil {
			name, labels, value := sample[1], strings.Split(sample[2], ","), sample[3]
			if name == "drey_job_checkpoint_age_seconds" || name == "drey_job_recovery_seconds" || name == "drey_job_watermark_lag_seconds" {
				value = "ELAPSED"
			}
			// The order of labels and of samples has no meaning to Prometheus.
			slices.Sort(labels)
			line = fmt.Sprintf("%s{%s} %s", name, strings.Join(labels, ","), value)
		}
		if !strings.HasPrefix(line, "# HELP ") {
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	s.expectGolden("metrics.golden", lines)
}

// collectKeys adds the path and the JSON type of every leaf of value to keys.
func collectKeys(keys map[string]bool, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			collectKeys(keys, path+"."+key, child)
		}
	case []any:
		keys[path+" array"] = true
		for _, child := range value {
			collectKeys(keys, path+"[]", child)
		}
	default:
		keys[fmt.Sprintf("%s %T", path, value)] = true
	}
}

func TestAPIKeysMatchGoldenFile(t *testing.T) {
	s := startServerWithRecoveredJob(t)
	keys := map[string]bool{}
	collectResponse := func(status int, method, path string) {
		var response any
		s.requireNoError(json.Unmarshal([]byte(s.expectResponse(status, method, path)), &response))
		collectKeys(keys, method+" "+path+" $", response)
	}
	for _, path := range []string{"/healthz", "/api/project", "/api/jobs", "/api/jobs/orders"} {
		collectResponse(http.StatusOK, http.MethodGet, path)
	}
	for _, query := range []string{"checkpoints", "history", "snapshots", "exception", "logs", "audit", "samples", "stop/preview"} {
		collectResponse(http.StatusOK, http.MethodGet, "/api/jobs/orders/"+query)
	}
	collectResponse(http.StatusNotFound, http.MethodGet, "/api/jobs/missing")
	collectResponse(http.StatusOK, http.MethodPost, "/api/jobs/orders/savepoint")
	collectResponse(http.StatusOK, http.MethodPost, "/api/jobs/orders/stop")
	s.expectGolden("api.golden", slices.Sorted(maps.Keys(keys)))
}
