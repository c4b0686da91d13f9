package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// WorkloadRecord is a line of a Workload's output. Count is the number of records with Key so far.
type WorkloadRecord struct {
	Number, Key, Count int
	WrittenAt          time.Time
}

// WorkloadOutput is the content of one of a Workload's sinks.
type WorkloadOutput []WorkloadRecord

// ReadWorkloadOutput reads the complete lines of the files at paths. A missing file has none.
func ReadWorkloadOutput(paths ...string) (WorkloadOutput, error) {
	var output WorkloadOutput
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for line := range strings.Lines(string(content)) {
			if !strings.HasSuffix(line, "\n") {
				break
			}
			var record WorkloadRecord
			var millis int64
			if _, err := fmt.Sscan(line, &record.Number, &record.Key, &record.Count, &millis); err != nil {
				return nil, fmt.Errorf("%s: %q: %w", path, line, err)
			}
			record.WrittenAt = time.UnixMilli(millis)
			output = append(output, record)
		}
	}
	return output, nil
}

// RemoveRepeats returns the first record of each number.
func (o WorkloadOutput) RemoveRepeats() WorkloadOutput {
	isWritten := map[int]bool{}
	return slices.DeleteFunc(slices.Clone(o), func(record WorkloadRecord) bool {
		isRepeat := isWritten[record.Number]
		isWritten[record.Number] = true
		return isRepeat
	})
}

// CountRepeats returns how many records have the number of an earlier one.
func (o WorkloadOutput) CountRepeats() int { return len(o) - len(o.RemoveRepeats()) }

// CheckExactlyOnce returns an error unless each number below expectedCount occurs once, and the counts of each key are
// 1, 2, 3...
func (o WorkloadOutput) CheckExactlyOnce(expectedCount int) error {
	if repeatCount := o.CountRepeats(); repeatCount > 0 {
		return fmt.Errorf("%d of %d records are repeats", repeatCount, len(o))
	}
	countsByKey := map[int][]int{}
	for _, record := range o {
		if record.Number >= expectedCount {
			return fmt.Errorf("the output has number %d, expected only numbers below %d", record.Number, expectedCount)
		}
		countsByKey[record.Key] = append(countsByKey[record.Key], record.Count)
	}
	if len(o) != expectedCount {
		return fmt.Errorf("%w: it has %d records, expected %d", errGap, len(o), expectedCount)
	}
	for key, counts := range countsByKey {
		slices.Sort(counts)
		for i, count := range counts {
			if count != i+1 {
				return fmt.Errorf("key %d has count %d, expected %d: keyed state was lost", key, count, i+1)
			}
		}
	}
	return nil
}
