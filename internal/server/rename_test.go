package server_test

import (
	"testing"

	"drey/internal/plan"
)

func TestServeFollowsARenameWhoseFormerNameIsReused(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	s := f.startServer()
	s.waitForObservations("orders")
	id := f.getStatus("orders").FlinkJobID
	f.requireNoError(f.loadProject().Rename(t.Context(), "orders", "sales"))
	f.writeJobFile("jobs: {orders:, sales:}")
	f.waitUntil("the new names", func() bool { return s.getJob("sales").FlinkJobID == id && s.getJob("orders").State == plan.StateNew })

	f.failJob("sales", "Boom")
	f.waitForEvents("sales", "failed 1", "recovered 2")
	f.waitForEvents("orders")
}
