package cli

import "testing"

func TestRenameDoesNotRunAFinishedJobAgain(t *testing.T) {
	p := startFakeProject(t)
	p.finishJob("orders")
	p.expectExit(exitSuccess, "rename orders sales")
	p.writeJobs("sales: {keep: 1}")
	p.expectExit(exitSuccess, "up sales", "finished as run 1")
	p.expectExit(exitSuccess, "up", "finished as run 1")
	p.assertLiveJobs()

	p.writeJobs("sales: {args: [changed]}")
	p.expectExit(exitSuccess, "up sales")
	p.expectRun("sales", 2, "changed")
}

func TestDownStopsARenamedJobWhoseFormerNameIsInTheJobFile(t *testing.T) {
	p := startFakeProject(t)
	p.expectExit(exitSuccess, "rename orders sales")
	p.expectExit(exitSuccess, "down", "sales: stopped")
	p.assertLiveJobs()
}
