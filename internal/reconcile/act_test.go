package reconcile

import (
	"errors"
	"strings"
	"testing"

	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/project/projecttest"
	"drey/internal/release"
)

func TestLostTaskManagerWithoutDeployedValuesAdvisesACancel(t *testing.T) {
	f := projecttest.New(t, "1")
	run := &journal.Run{Number: 1, Release: release.Release{Variables: map[string]release.Fingerprint{"PASSWORD": {}}}}
	r := newJobReconciler(f.Project, JobRequest{Job: "a", Verb: plan.VerbUp})
	err := r.executeAction(t.Context(), plan.Step{Action: plan.ActionRestartTaskManager, Run: run})
	if !errors.Is(err, project.ErrRejected) || !strings.Contains(err.Error(), "drey cancel a and then drey up a") {
		t.Errorf("got %v, expected a rejection that advises drey cancel", err)
	}
}
