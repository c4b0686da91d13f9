package sim

import (
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
)

// runScenario runs script on one job in a YARN session, without random faults, so it does not depend on a seed's history.
func runScenario(t *testing.T, script func(*groundTruth)) {
	project := newProject(t)
	cryptotest.SetGlobalRandom(t, 1)
	synctest.Test(t, func(t *testing.T) {
		sim := newSimulation(project, 1, &strings.Builder{})
		sim.faultProfile, sim.hasStandbys = faultProfile{lateDeliveryRate: 1, flinkFirstRate: 0.8}, false
		g := sim.newGroundTruth(jobNames[0], "yarn-session")
		sim.truths, g.hasVariable = []*groundTruth{g}, false
		sim.schedulerLock.Lock()
		defer sim.schedulerLock.Unlock()
		script(g)
		if sim.killProcesses(); sim.violation != "" {
			t.Errorf("\n%s", sim.trace)
		}
	})
}

func (sim *simulation) runUntil(isDone func() bool) {
	sim.checkInvariants()
	for range maxStepsToIdle {
		if isDone() {
			return
		}
		sim.runStep()
	}
	sim.reportViolation("the scenario's condition is false after %d steps", maxStepsToIdle)
}
