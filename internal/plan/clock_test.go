package plan_test

import (
	"testing"
	"time"

	"drey/internal/journal"
)

// withSkew moves every time that drey's clock has produced.
func (f *fixture) withSkew(skew time.Duration) *fixture {
	f.observed.Now, f.observed.Current.ClockOffset = f.observed.Now.Add(skew), -skew
	for _, run := range []*journal.Run{f.Current, f.Next} {
		if run != nil {
			run.StagedAt, run.StartedAt = run.StagedAt.Add(skew), run.StartedAt.Add(skew)
		}
	}
	if f.Standby != nil {
		f.Standby.StagedAt = f.Standby.StagedAt.Add(skew)
	}
	if f.StandbyLoss != nil {
		f.StandbyLoss.RetryAt = f.StandbyLoss.RetryAt.Add(skew)
	}
	return f
}

func TestNoDecisionDependsOnClockSkew(t *testing.T) {
	for _, test := range listAllCases() {
		for _, skew := range []time.Duration{-10 * time.Minute, 10 * time.Minute} {
			f := newFixture()
			test.arrange(f)
			if step := f.withSkew(skew).decideStep(); step.Action != test.expectedAction || step.Code != test.expectedCode {
				t.Errorf("%s, skew %s: the step is %s %q (%s)", test.name, skew, step.Action, step.Code, step.Reason)
			}
		}
	}
}
