package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"drey/internal/project"
	"drey/internal/spec"
	"drey/internal/storage"
)

const (
	exitSuccess = iota
	exitFailed
	exitUsage
	exitRejected
	exitUnknown
)

// usageError is an invalid command line.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// reportedError has been printed already, and only sets the exit code.
type reportedError struct{ error }

func (e reportedError) Unwrap() error { return e.error }

func markReported(err error) error {
	if err == nil {
		return nil
	}
	return reportedError{err}
}

// hasJSONFlag finds --json in a command line that could not be parsed as far as that flag.
func hasJSONFlag(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--json")
}

type errorResult struct {
	// Error is the cause of the failure, and the next step if there is one.
	Error string `json:"error"`
	// ExitCode is the exit code of the process.
	ExitCode int `json:"exitCode"`
}

// printError prints a command's error unless it is reported already. JSON goes to standard output, unless that would
// give it a second document.
func (a *app) printError(stderr io.Writer, err error, isJSON bool) {
	if _, isReported := errors.AsType[reportedError](err); err == nil || isReported {
		return
	}
	if !isJSON {
		fmt.Fprintln(stderr, a.progress.formatLine("drey", err.Error()))
		return
	}
	stream := a.stdout
	if a.hasPrintedJSON {
		stream = stderr
	}
	_ = writeJSON(stream, a.progress.secrets.Value(errorResult{err.Error(), getExitCode(err)}), "") // The exit code still reports the failure.
}

// getExitCode maps err, which may join several jobs' errors, to the exit code of the highest priority.
func getExitCode(err error) int {
	_, isUsageError := errors.AsType[usageError](err)
	_, isJobFileError := errors.AsType[*spec.Error](err)
	switch {
	case err == nil:
		return exitSuccess
	case isUsageError || isJobFileError || errors.Is(err, project.ErrUsage):
		return exitUsage
	case errors.Is(err, project.ErrUnknown) || errors.Is(err, storage.ErrUnreachable):
		return exitUnknown
	case errors.Is(err, project.ErrRejected):
		return exitRejected
	}
	return exitFailed
}

const (
	missingMainClassAdvice = "Name the job's main class with class: in the job file."
	classNotFoundAdvice    = "Check the class's name, and that it is in the job's jar or in one under libs: in the job file."
)

// adviceByErrorText pairs the text of common Flink and Java errors in a new job with the next step in drey.
var adviceByErrorText = [][2]string{
	{"java.util.zip.ZipException", "If the error is about the file under jar: or one under libs:, that file is not a valid jar; build or copy it again."},
	{"No manifest found in jar file", missingMainClassAdvice},
	{"Neither a 'Main-Class', nor a 'program-class'", missingMainClassAdvice},
	{"java.lang.ClassNotFoundException", classNotFoundAdvice},
	{"java.lang.NoClassDefFoundError", classNotFoundAdvice},
}

// appendAdvice appends the next step to a failure that quotes a known error.
func appendAdvice(failure string) string {
	for _, step := range adviceByErrorText {
		if strings.Contains(failure, step[0]) {
			return failure + "\n" + step[1]
		}
	}
	return failure
}
