package cli

import (
	"os"
	"slices"
	"testing"
)

func TestCopyOfARunningJobIsRejectedWhenTheOriginalIsMissing(t *testing.T) {
	p := startFakeProject(t)
	production := p.getStatus("orders")
	p.copyState("orders: {parallelism: 2}")
	records := p.listRecords("copy")
	p.requireNoError(os.Rename("state", "elsewhere")) // An unmounted directory is indistinguishable from this.
	for _, command := range []string{
		"up", "up --yes", "up orders", "up orders --fresh --yes", "plan", "restart orders", "stop orders", "cancel orders",
		"savepoint orders", "delete orders --yes", "down", "down --yes",
	} {
		p.expectExit(exitRejected, command, "was moved or copied from", "drey up orders --yes")
	}
	p.assertLiveJobs(production.FlinkJobID)
	if actual := p.listRecords("copy"); !slices.Equal(actual, records) {
		t.Errorf("the copy's records are %q, expected %q", actual, records)
	}

	// A cancel that bypasses a damaged record is rejected too.
	p.requireNoError(os.WriteFile(slices.Max(records), []byte("{"), 0o600))
	p.expectExit(exitRejected, "cancel orders", "was moved or copied from")
	p.assertLiveJobs(production.FlinkJobID)
}

func TestCopyOfAStoppedJobDoesNotActOnTheMovedOriginalsRun(t *testing.T) {
	p := startFakeProject(t)
	p.expectExit(exitSuccess, "stop orders")
	p.copyState("orders: {keep: 1}")
	p.requireNoError(os.Rename("state", "elsewhere"))
	p.writeJobFile("elsewhere", "orders: {keep: 1}")
	p.expectExit(exitSuccess, "up orders")
	production := p.getStatus("orders")

	p.writeJobFile("copy", "orders: {keep: 1}")
	p.expectExit(exitRejected, "up orders", string(production.FlinkJobID))
	p.expectExit(exitRejected, "restart orders", string(production.FlinkJobID))
	p.assertLiveJobs(production.FlinkJobID)
}
