package plan_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"drey/internal/journal"
	"drey/internal/plan"
)

var update = flag.Bool("update", false, "rewrite testdata/reasons.golden")

// testCase is one rule of Decide. Only expectedCode is also checked when it is zero.
type testCase struct {
	name           string
	arrange        func(*fixture)
	expectedAction plan.Action
	expectedCode   plan.Code
	// expectedSnapshot is the path that a staged run is expected to restore, or that a started run restores.
	expectedSnapshot string
	// The remaining fields apply to the state that the step records.
	expectedLifecycle plan.Lifecycle
	expectedOutcome   journal.Outcome
	checkState        func(journal.State) bool
}

func listAllCases() []testCase {
	return slices.Concat(
		listStateSelectionCases(),
		listLivenessCases(),
		listHandoverCases(),
		listStartCases(),
		listRollbackCases(),
		listStopAndRecoveryCases(),
		listConclusionCases(),
		listLateCheckpointCases(),
		listProgramRejectionCases(),
		listFailoverCases(),
		listLostClusterCases(),
		listProbeCases(),
		listPreCopyCases(),
		listFullQueueCases(),
		listOldRunnerCases(),
		listAdmissionCases(),
		listPromotionCases(),
		listStandbyFailoverCases(),
		listScaleAdmissionCases(),
		listScaleHandoverCases(),
		listScaleInheritanceCases(),
	)
}

func TestDecide(t *testing.T) {
	for _, test := range listAllCases() {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture()
			test.arrange(f)
			before := formatState(f.State)
			step := f.decideStep()
			if step.Action != test.expectedAction || step.Code != test.expectedCode {
				t.Fatalf("step is %s %q (%s), expected %s %q", step.Action, step.Code, step.Reason, test.expectedAction, test.expectedCode)
			}
			if test.expectedSnapshot != "" {
				if actual := getRestoredPath(step); actual != test.expectedSnapshot {
					t.Errorf("the run restores %q, expected %s", actual, test.expectedSnapshot)
				}
			}
			if actual := plan.Classify(step.State); actual != cmp.Or(test.expectedLifecycle, actual) {
				t.Errorf("lifecycle is %s, expected %s", actual, test.expectedLifecycle)
			}
			if test.expectedOutcome != "" && !step.State.Current.HasOutcome(test.expectedOutcome) {
				t.Errorf("expected outcome %s in %s", test.expectedOutcome, formatState(step.State))
			}
			if err := step.State.Validate(); err != nil || test.checkState != nil && !test.checkState(step.State) {
				t.Errorf("unexpected state (Validate: %v): %s", err, formatState(step.State))
			}
			if after := formatState(f.State); after != before {
				t.Errorf("Decide changed its argument from %s to %s", before, after)
			}
		})
	}
}

func getRestoredPath(step plan.Step) string {
	restored := step.State.Current.Restored
	if step.Action == plan.ActionStage {
		restored = step.ExpectedSnapshot
	}
	return cmp.Or(restored, &journal.Snapshot{}).Path
}

func TestReasonWording(t *testing.T) {
	const path = "testdata/reasons.golden"
	var actual strings.Builder
	for _, test := range listAllCases() {
		f := newFixture()
		test.arrange(f)
		if step := f.decideStep(); step.Reason != "" {
			fmt.Fprintf(&actual, "# %s\n%s\n", test.name, step.Reason)
		}
	}
	if *update {
		if err := os.WriteFile(path, []byte(actual.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expected, err := os.ReadFile(path)
	if diff := gocmp.Diff(string(expected), actual.String()); err != nil || diff != "" {
		t.Errorf("%s differs (%v); review it and run with -update:\n%s", path, err, diff)
	}
}
