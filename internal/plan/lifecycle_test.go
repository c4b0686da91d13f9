package plan_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"drey/internal/journal"
	"drey/internal/plan"
)

func TestClassifyAndDeriveStatus(t *testing.T) {
	for _, test := range []struct {
		arrange           func(*fixture)
		expectedLifecycle plan.Lifecycle
		expectedState     plan.JobState
	}{
		{func(f *fixture) { f.withStopRequest().withStagedUpgrade() }, plan.LifecycleStopping, plan.StateRunning},
		{func(f *fixture) { f.withStagedUpgrade() }, plan.LifecycleReplacing, plan.StateRunning},
		{func(f *fixture) { f.withStagedUpgrade().withOutcome(journal.OutcomeStopped) }, plan.LifecycleStaged, plan.StateStarting},
		{func(f *fixture) { f.withStartingRun(v2) }, plan.LifecycleStarting, plan.StateStarting},
		{func(*fixture) {}, plan.LifecycleRunning, plan.StateRunning},
		{func(f *fixture) { f.withJobAbsentFrom("second") }, plan.LifecycleRunning, plan.StateUnknown},
		{func(f *fixture) { f.withStartingRun(v2).withOutcome(journal.OutcomeFailed) }, plan.LifecycleRollbackPending, plan.StateFailed},
		{func(f *fixture) {
			f.withOutcome(journal.OutcomeStopped).State = journal.State{Intent: journal.IntentDeleted}
		}, plan.LifecycleDeleted, plan.StateNew},
		{func(f *fixture) { f.withOutcome(journal.OutcomeStopped).State = journal.State{} }, plan.LifecycleNew, plan.StateNew},
		{func(f *fixture) { f.withOutcome(journal.OutcomeFinished) }, plan.LifecycleFinished, plan.StateFinished},
		{func(f *fixture) { f.withOutcome(journal.OutcomeLost) }, plan.LifecycleFailed, plan.StateFailed},
		{func(f *fixture) { f.withStopRequest().withOutcome(journal.OutcomeStopped) }, plan.LifecycleFailed, plan.StateStopped},
		{func(f *fixture) { f.withOutcome(journal.OutcomeCancelled) }, plan.LifecycleStopped, plan.StateStopped},
		{func(f *fixture) { f.withOutcome(journal.OutcomeLost).Intent = journal.IntentStopped }, plan.LifecycleStopped, plan.StateStopped},
	} {
		f := newFixture()
		test.arrange(f)
		lifecycle, state := plan.Classify(f.State), plan.DeriveStatus("saver", f.State, f.observed).State
		if lifecycle != test.expectedLifecycle || state != test.expectedState {
			t.Errorf("%s and %s, expected %s and %s, for %s", lifecycle, state, test.expectedLifecycle, test.expectedState, formatState(f.State))
		}
	}
}

func TestEveryStateAndCodeIsDocumented(t *testing.T) {
	readFile := func(path string) string {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	page := readFile("../../docs/states.md")
	constant := regexp.MustCompile(`(?:Lifecycle|JobState|Code) = "(.+)"`)
	for _, source := range []string{"lifecycle.go", "status.go", "code.go"} {
		matches := constant.FindAllStringSubmatch(readFile(source), -1)
		if len(matches) == 0 {
			t.Errorf("%s has no match of %s", source, constant)
		}
		for _, match := range matches {
			if !strings.Contains(page, "\n| `"+match[1]+"` |") {
				t.Errorf("docs/states.md has no table row for %s", match[1])
			}
		}
	}
}
