package cli

import "testing"

func TestAFinishedJobRunsAgainOnlyWhenChangedAndNamedOrFresh(t *testing.T) {
	p := newFakeProject(t, `batch: {args: ["${PASSWORD}"]}`)
	t.Setenv("PASSWORD", "first")
	p.expectExit(exitSuccess, "up")
	p.finishJob("batch")
	p.expectExit(exitSuccess, "up batch", "finished as run 1")

	t.Setenv("PASSWORD", "rotated")
	p.expectExit(exitSuccess, "plan --exit-code", "drey up batch runs it again")
	p.expectExit(exitSuccess, "up", "finished as run 1, and changed since (the value of ${PASSWORD})")
	p.expectRun("batch", 1, "first")
	p.expectExit(exitSuccess, "up batch")
	p.expectRun("batch", 2, "rotated")

	for run := 3; run <= 4; run++ {
		p.finishJob("batch")
		p.expectExit(exitSuccess, "up batch --fresh")
		p.expectRun("batch", run, "rotated")
	}
}

func TestARepeatedUpFromChangesNothing(t *testing.T) {
	p := newFakeProject(t, "orders: {args: [v1]}")
	p.expectExit(exitSuccess, "up")
	savepoint := p.savepointOrders()
	rewind := "up orders --yes --from " + savepoint
	p.expectExit(exitSuccess, rewind)
	p.expectExit(exitSuccess, rewind, "drey restart orders --from repeats that", "running as run 2")

	// The repeat resumes a job that has failed since, from its newest state.
	for run := 3; run <= 4; run++ {
		newest := p.takeCheckpoint("orders")
		p.failJob("orders", "Boom")
		p.expectExit(exitSuccess, rewind)
		p.expectRestored("orders", run, newest)
	}

	p.expectExit(exitSuccess, "restart orders --from "+savepoint)
	p.expectRestored("orders", 5, savepoint)
	p.writeJobs("orders: {args: [v2]}")
	p.expectExit(exitSuccess, rewind)
	p.expectRestored("orders", 6, savepoint)
}

func TestARepeatedUpFreshChangesNothingUnlessTheJobWasStopped(t *testing.T) {
	p := newFakeProject(t, "orders: ")
	p.expectExit(exitSuccess, "up orders --fresh")
	p.expectExit(exitSuccess, "up orders --fresh", "drey restart orders --fresh repeats that", "running as run 1")
	p.expectExit(exitSuccess, "stop orders")
	p.expectExit(exitSuccess, "up orders --fresh")
	p.expectRestored("orders", 2, "")
}
