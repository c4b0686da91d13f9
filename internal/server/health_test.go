package server_test

import (
	"testing"

	"drey/internal/plan"
)

func TestTasksThatWaitForSlotsAreUnhealthyAndAFailureDelaysTheHealthyAlert(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	id := f.getStatus("orders").FlinkJobID
	s := f.startServer()
	f.main.SetWaitingTasks(id, 2)
	if status := f.getStatus("orders"); status.Health != plan.Unhealthy {
		t.Fatalf("the health is %q, expected unhealthy", status.Health)
	}
	f.waitForEvents("orders", "unhealthy 1")
	f.expectContains(f.hook.Alerts("")[0]["cause"], "0 of 2 tasks run")
	f.waitUntil("the slots", func() bool {
		return s.getJob("orders").HealthDetail == "0 of 2 tasks run; Flink says RUNNING; slots: 2 required, 0 free of 1000"
	})

	f.main.ThrowException(id, "Boom")
	f.main.SetWaitingTasks(id, 0)
	f.waitUntil("the job to be healthy", func() bool { return s.getJob("orders").Health == plan.Healthy })
	f.waitForEvents("orders", "unhealthy 1")
	f.waitForEvents("orders", "unhealthy 1", "healthy 1")
}

func TestAnAlertThatServeCouldNotDeliverIsSentByTheNext(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	id := f.getStatus("orders").FlinkJobID
	f.hook.Down.Store(true)
	first := f.startServer()
	f.main.SetWaitingTasks(id, 1)
	f.waitUntil("a failed delivery", func() bool { return first.Health().AlertFailures > 0 })
	first.stop()

	// The condition has ended, so the alert exists only in the outbox.
	f.main.SetWaitingTasks(id, 0)
	f.hook.Down.Store(false)
	f.startServer()
	f.waitForEvents("orders", "unhealthy 1", "healthy 1")
}
