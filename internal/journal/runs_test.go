package journal_test

import (
	"context"
	"testing"

	"pgregory.net/rapid"
)

func TestListRunsReadsAboutOneRecordPerRun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		j, store := newMemoryJournal()
		w := writer{Journal: j, t: t}
		steps := []func(){w.appendNote, w.stageRun, w.stageRun, w.withdrawRun, w.openGate}
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, len(steps)-1), 150, 300).Draw(t, "steps") {
			steps[step]()
		}
		runs, err := j.ListRuns(context.Background(), w.head, w.head.RunCount)
		requireNoError(t, err)
		if len(runs) != w.head.RunCount || store.readCount > len(runs)+len(runs)/20 {
			t.Fatalf("read %d of %d runs in %d reads", len(runs), w.head.RunCount, store.readCount)
		}
		for i, run := range runs {
			if run.Number != w.head.RunCount-i {
				t.Fatalf("run %d of the list is %+v", i, run)
			}
		}
	})
}
