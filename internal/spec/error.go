package spec

import (
	"errors"
	"fmt"

	"drey/internal/yamltree"
)

// Error is an error in the job file, or in a file that it references. Line is 0 if it applies to the entire file.
type Error struct {
	File    string
	Line    int
	Message string
	cause   error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %s", e.File, e.Message)
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message)
}

func (e *Error) Unwrap() error { return e.cause }

// newLineError returns an *Error without a file name, which wrapFileError adds.
func newLineError(line int, format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &Error{Line: line, Message: cause.Error(), cause: cause}
}

func (s scalar) errorf(format string, args ...any) error {
	return newLineError(s.line, format, args...)
}

func (f *File) wrapError(err error) error { return wrapFilesError(f.Paths, err) }

func wrapFileError(path string, err error) error { return wrapFilesError([]string{path}, err) }

// wrapFilesError converts err to an *Error in the one of paths that its line is in, unless it already names a file.
func wrapFilesError(paths []string, err error) error {
	if err == nil {
		return nil
	}
	fileErr := &Error{Message: err.Error(), cause: err}
	if existing, ok := errors.AsType[*Error](err); ok {
		fileErr = existing
	} else if lineErr, ok := errors.AsType[*yamltree.Error](err); ok {
		fileErr = &Error{Line: lineErr.Line, Message: lineErr.Message}
	}
	if fileErr.File == "" {
		fileErr.File, fileErr.Line = paths[yamltree.GetFileIndex(fileErr.Line)], yamltree.GetLineInFile(fileErr.Line)
	}
	return fileErr
}
