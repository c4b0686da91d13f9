package journal

import (
	"context"
	"errors"
	"fmt"
)

// ErrUnwritable marks a failure to append a record, as on a full disk.
var ErrUnwritable = errors.New("cannot write the journal")

// DamageError is a record that cannot be parsed, fails Validate, or has another number than its file name.
type DamageError struct {
	Path   string
	Number int64
	// Problem completes a sentence about Path.
	Problem string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s %s; drey doctor shows how to repair it", e.Path, e.Problem)
}

// ReadLastIntact is Refresh, except that for a damaged newest record it returns the one before it, and the damage.
// That state is one step old, so nothing may be appended to it.
func (j Journal) ReadLastIntact(ctx context.Context, known Record) (Record, *DamageError, error) {
	head, err := j.Refresh(ctx, known)
	damage, isDamaged := errors.AsType[*DamageError](err)
	if !isDamaged {
		return head, nil, err
	}
	if damage.Number <= 1 {
		return Record{}, damage, nil
	}
	if head, err = j.readRecord(ctx, damage.Number-1); err == nil {
		head, err = j.resolveOrigin(ctx, head)
	}
	return head, damage, err
}
