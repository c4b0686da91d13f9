package cli

import (
	"strings"
	"testing"
	"time"

	"drey/internal/server/servetest"
)

func TestStatusAndListShowTheLag(t *testing.T) {
	p := newFakeProject(t, "orders: {max-lag: 5 min}, saver:")
	p.expectExit(exitSuccess, "up")
	orders, saver := p.getStatus("orders").FlinkJobID, p.getStatus("saver").FlinkJobID
	p.expectExit(exitSuccess, "list --check", "orders  running  healthy  0s")

	p.flink.SetLoad(orders, servetest.Load{Backlog: 600 * servetest.RecordsPerSecond, VertexName: "count\n\x1b[2J"})
	p.flink.SetLoad(saver, servetest.Load{Backlog: 3900 * servetest.RecordsPerSecond})
	p.expectExit(exitFailed, "list --check", "orders  running  unhealthy  10m", "max-lag is 5m", "saver   running  healthy    1h5m")
	if output := p.expectExit(exitFailed, "status --check orders"); strings.Contains(output, "\x1b") {
		t.Errorf("the status contains an escape sequence: %q", output)
	}
	p.expectExit(exitSuccess, "status --check saver", `
Health           healthy
Lag              1h5m, reading 1,250 records/s
Backlog          4,875,000 records (--measure 10s shows the trend)
Watermark        2s behind
Bottleneck       Too little parallelism: "count" is busy 100% of the time at parallelism 1.
`, `
VERTEX           PARALLELISM  RECORDS/S  BUSY  BUSIEST  BACK-PRESSURED
Source: numbers  1            1,250      25%   25%      75%
count            1            1,250      100%  100%     0%
`)

	p.writeJobs("orders: {max-lag: off}, saver:")
	p.expectExit(exitSuccess, "list --check")
	p.expectExit(exitSuccess, "up")
	p.expectRun("orders", 1)
}

func TestAnOldSampleIsNeverShownAsCurrent(t *testing.T) {
	p := newFakeProject(t, "orders: {max-lag: 5 min}")
	p.expectExit(exitSuccess, "up")
	id := p.getStatus("orders").FlinkJobID
	p.flink.SetLoad(id, servetest.Load{SampleAge: 70 * time.Second})
	p.expectExit(exitSuccess, "status --check orders", "(measured 1m ago)")

	p.flink.SetLoad(id, servetest.Load{SampleAge: 30*time.Minute + 500*time.Millisecond})
	p.expectExit(exitUnknown, "status --check orders", "max-lag is not checked: Flink's cached metrics were 30m old", "run this again, or add --measure 10s")
	if lag := p.getStatus("orders").Lag; lag != nil {
		t.Errorf("the lag is %+v, expected none", lag)
	}
}

func TestInvalidLagSettingsAreRejected(t *testing.T) {
	p := newFakeProject(t, "orders:")
	p.expectExit(exitUsage, "status orders --measure 1s", "--measure is 1s", "10s or more")
	for _, value := range []string{"5", "soon", "0s", "500 ms"} {
		p.writeJobs("orders: {max-lag: " + value + "}")
		p.expectExit(exitUsage, "list", "drey.yaml:5", "such as 5 min, or off")
	}
}
