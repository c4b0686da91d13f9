package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"drey/internal/storage"
)

// The kinds of error that a caller can act on. Any other error is a plain failure.
var (
	// ErrRejected means that a safety check rejected the request.
	ErrRejected = errors.New("rejected")
	// ErrUnknown means that a cluster or the storage was unreachable, so the outcome is not known.
	ErrUnknown = errors.New("outcome unknown")
	// ErrUsage means that an argument refers to something that does not exist.
	ErrUsage = errors.New("usage error")
)

// kindError matches kind in errors.Is, without including it in the message.
type kindError struct {
	kind error
	text string
}

func (e kindError) Error() string { return e.text }

func (e kindError) Unwrap() error { return e.kind }

func NewRejectedError(format string, args ...any) error {
	return kindError{ErrRejected, fmt.Sprintf(format, args...)}
}

func NewUnknownError(format string, args ...any) error {
	return kindError{ErrUnknown, fmt.Sprintf(format, args...)}
}

func NewUsageError(text string) error { return kindError{ErrUsage, text} }

// IsUnreachable reports whether err is a missing response, so that a retry may succeed.
func IsUnreachable(err error) bool {
	return errors.Is(err, ErrUnknown) || errors.Is(err, storage.ErrUnreachable)
}

// IsWriteRejected reports whether the storage responded to a write with an error, as it does when it is full.
func IsWriteRejected(err error) bool {
	isInterrupted := IsUnreachable(err) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	return err != nil && !isInterrupted && !errors.Is(err, fs.ErrPermission)
}
