package journal

import (
	"context"
	"errors"
	"slices"

	"drey/internal/concurrent"
)

// Command identifies the request that wrote a record.
type Command struct {
	// ID is the same in all records of one request.
	ID   string `json:"id"`
	Verb string `json:"verb"`
	// User is set if the request came through the API of the process that wrote the record.
	User string `json:"user,omitempty"`
	// Reason is the user's own text.
	Reason string `json:"reason,omitempty"`
	// HasFailed marks a failure that leaves the job's state unchanged.
	HasFailed bool `json:"failed,omitempty"`
}

// ReadRecords returns at most count records, from the number last backward. It omits those that are damaged.
func (j Journal) ReadRecords(ctx context.Context, last int64, count int) ([]Record, error) {
	var numbers []int64
	for number := last; number > max(0, last-int64(count)); number-- {
		numbers = append(numbers, number)
	}
	records, err := concurrent.Map(ctx, maxSegments, numbers, func(number int64) (Record, error) {
		record, err := j.readRecord(ctx, number)
		if _, isDamaged := errors.AsType[*DamageError](err); isDamaged {
			return Record{}, nil
		}
		return record, err
	})
	return slices.DeleteFunc(records, func(record Record) bool { return record.Number == 0 }), err
}

// The verbs that are not those of a plan.Request.
const (
	VerbSavepoint = "savepoint"
	// VerbTrack completes another command's work, records a termination or maintains a standby.
	VerbTrack = "track"
)
