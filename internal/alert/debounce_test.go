package alert

import (
	"math/rand/v2"
	"testing"
	"time"

	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
)

// Each seed is a job that fails whenever it has run for a while, and that Flink restarts with a growing delay.
func TestACrashLoopIsNeverHealthyAgain(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		uptime, factor := 1+random.IntN(200), 1+random.Float64()*2
		now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		report := observe.JobReport{Plan: plan.Status{State: plan.StateRunning, Run: &journal.Run{Phase: journal.PhaseRunning, CheckpointInterval: time.Second}}}
		report.Subject = report.Plan.Run
		var debouncer healthDebouncer
		hasAlerted := false
		observeFor := func(seconds int) {
			for range seconds {
				now = now.Add(time.Second)
				report.Plan.Latest = &journal.Snapshot{Time: now}
				report.Health, _ = report.Plan.AssessHealth(now, report.Vitals)
				health := debouncer.filterHealth(report, now, time.Second)
				hasAlerted = hasAlerted || health == plan.Unhealthy
				if hasAlerted && health == plan.Healthy && len(report.Vitals.Failures) > 2 {
					t.Fatalf("seed %d: healthy again after %d failures, %d s apart", seed, len(report.Vitals.Failures), uptime)
				}
			}
		}
		for delay := 1.0; len(report.Vitals.Failures) < 12; delay = min(delay*factor, 60) {
			report.Plan.Stall, report.Plan.RunningSince = "", now
			observeFor(uptime)
			failure := rest.Failure{Time: rest.Millis(now.UnixMilli()), Trace: "Boom"}
			report.Plan.Stall, report.Plan.RunningSince = "restarting", time.Time{}
			observeFor(int(delay))
			// Flink lists a failure once it has restarted the job.
			report.Vitals.Failures = append([]rest.Failure{failure}, report.Vitals.Failures...)
		}
		if !hasAlerted {
			t.Fatalf("seed %d: no alert", seed)
		}
	}
}
