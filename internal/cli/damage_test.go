package cli

import (
	"os"
	"slices"
	"testing"
)

func TestDamagedNewestRecordAllowsCancelAndGCAndIsRepaired(t *testing.T) {
	p := startFakeProject(t)
	p.expectExit(exitSuccess, "restart orders")
	p.expectExit(exitSuccess, "restart orders")
	newest, record := p.getStatus("orders").LatestSnapshot, slices.Max(p.listRecords("state"))
	p.requireNoError(os.Truncate(record, 100))

	p.expectExit(exitFailed, "doctor", record+" is damaged", "rename it to")
	p.expectExit(exitFailed, "up", "drey doctor")
	p.expectExit(exitSuccess, "gc --yes", "Deleted")
	p.expectExit(exitSuccess, "cancel orders", "not recorded")
	p.assertLiveJobs()

	p.requireNoError(os.Rename(record, record+".damaged"))
	p.expectExit(exitSuccess, "doctor")
	p.expectExit(exitSuccess, "up orders")
	p.assertRestoredFrom(newest)
}

func TestCancelEndsARunWhoseOpeningRecordIsDamaged(t *testing.T) {
	p := startFakeProject(t)
	p.expectExit(exitSuccess, "restart orders")
	newest, records := p.getStatus("orders").LatestSnapshot, p.listRecords("state")
	opening := records[len(records)-2]
	p.requireNoError(os.Remove(records[len(records)-1]))
	p.requireNoError(os.Truncate(opening, 0))

	p.expectExit(exitFailed, "doctor", "--from the newest checkpoint in")
	p.expectExit(exitSuccess, "cancel orders")
	p.assertLiveJobs()
	p.requireNoError(os.Rename(opening, opening+".damaged"))
	p.expectExit(exitSuccess, "up orders --from "+newest)
	p.assertRestoredFrom(newest)
}
