package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"drey/test/wait"
)

const counterKeys = 8

// CountOutput returns how many numbers a Counter has committed to dir. It fails on a duplicate, a wrong count or a gap.
func CountOutput(dir string) (int, error) {
	parts, err := fs.Glob(os.DirFS(dir), "part-*")
	if err != nil {
		return 0, err
	}
	isCommitted := map[int]bool{}
	for _, part := range parts {
		content, err := os.ReadFile(filepath.Join(dir, part))
		if err != nil {
			return 0, err
		}
		for line := range strings.Lines(string(content)) {
			var number, count int
			switch _, err := fmt.Sscan(line, &number, &count); {
			case err != nil:
				return 0, fmt.Errorf("%s: %q: %w", part, line, err)
			case isCommitted[number]:
				return 0, fmt.Errorf("number %d occurs twice in the output", number)
			case count != number/counterKeys+1:
				return 0, fmt.Errorf("number %d has count %d, expected %d: keyed state was lost", number, count, number/counterKeys+1)
			}
			isCommitted[number] = true
		}
	}
	for number := range len(isCommitted) {
		if !isCommitted[number] {
			return number, fmt.Errorf("%w: number %d is missing", errGap, number)
		}
	}
	return len(isCommitted), nil
}

var errGap = errors.New("gap in the output")

// AssertExactlyOnce fails the test unless each number occurs exactly once in a Counter's committed output, and returns
// their count.
func (p *Project) AssertExactlyOnce(output string) int {
	p.T.Helper()
	// Subtasks commit a checkpoint one by one, so only a persistent gap is an error.
	var count int
	var err error
	_ = wait.Until(p.T.Context(), 5*time.Second, 20*time.Millisecond, func() bool { // After a timeout, err describes the gap.
		count, err = CountOutput(p.Path("out", output))
		return !errors.Is(err, errGap)
	})
	Check(p.T, err)
	return count
}

// WaitForOutputGrowth waits until a running Counter has committed more output, and asserts that all of it is
// exactly-once.
func (p *Project) WaitForOutputGrowth(output string) {
	p.T.Helper()
	// The first growth may be a restored run committing what its parent left pending.
	for range 2 {
		before := p.AssertExactlyOnce(output)
		p.WaitUntil("more output of "+output, func() bool { return p.AssertExactlyOnce(output) > before })
	}
}

// ProcessedRecord is the release tag and the processing time of one number.
type ProcessedRecord struct {
	Tag  string
	Time time.Time
	// TaskStartedAt distinguishes the records of a restored task from those of its predecessor.
	TaskStartedAt time.Time
}

// ReadProcessedRecords reads the file that a Counter's recordLog= argument names.
func ReadProcessedRecords(path string) ([]ProcessedRecord, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var records []ProcessedRecord
	for line := range strings.Lines(string(content)) {
		var record ProcessedRecord
		var micros, taskStartMillis int64
		if _, err := fmt.Sscan(line, &record.Tag, &micros, &taskStartMillis); err == nil && strings.HasSuffix(line, "\n") {
			record.Time, record.TaskStartedAt = time.UnixMicro(micros), time.UnixMilli(taskStartMillis)
			records = append(records, record)
		}
	}
	return records, err
}
