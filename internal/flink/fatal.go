package flink

import (
	"regexp"
	"strings"

	"drey/internal/lazyregexp"
)

// LogTailSize is how many bytes from the end of a log FindFatalError needs. Many entries may follow an OutOfMemoryError.
const LogTailSize = 1 << 20

// entryTailSize bounds the text that the regular expressions search.
const entryTailSize = 64 << 10

var (
	// fatalLogEntryPattern is an error from a class that logs one only when it terminates the process, and the stack trace below it.
	fatalLogEntryPattern = lazyregexp.New(`(?m)^.* ERROR .*\.(?:ClusterEntrypoint\w*|TaskManagerRunner|FatalExitExceptionHandler)\b.* - (.*(?:\n[^\d\n].*)*)`)
	// fatalOutputPattern is what the JVM or Pekko prints when it terminates the process.
	fatalOutputPattern    = lazyregexp.New(`(?m)^(?:Exception in thread "main" |Uncaught error from thread |# +(?:SIG[A-Z]+ |There is insufficient memory)).*(?:\n\D.*)*`)
	signalLogEntryPattern = lazyregexp.New(`RECEIVED SIGNAL \d+: \w+`)
)

// FindFatalError returns the error that terminated a process, given the tails of its log and of its standard output and error.
// It returns "" if they contain none.
func FindFatalError(log, output string) string {
	// A new TaskManager appends to the log of the last one.
	log = log[max(0, strings.LastIndex(log, " Starting TaskManager (Version")):]
	cause := findLastMatch(fatalLogEntryPattern(), log)
	if cause == "" {
		cause = findLastMatch(fatalOutputPattern(), output)
	}
	if cause = listDeepestCauses(cause); strings.Contains(cause, outOfMemoryError) {
		return cause
	}
	if signal := findLastMatch(signalLogEntryPattern(), log); cause == "" && signal != "" {
		return signal
	}
	for _, text := range []string{log, output} {
		if index := strings.LastIndex(text, outOfMemoryError); index >= 0 {
			line, _, _ := strings.Cut(text[index:], "\n")
			return strings.TrimSpace(FormatRootCause(line) + "\n" + cause)
		}
	}
	return cause
}

const outOfMemoryError = "java.lang.OutOfMemoryError"

// findLastMatch returns the last group of the last match, or the full match if pattern has no group.
func findLastMatch(pattern *regexp.Regexp, text string) string {
	matches := pattern.FindAllStringSubmatch(text[max(0, len(text)-entryTailSize):], -1)
	if matches == nil {
		return ""
	}
	return matches[len(matches)-1][pattern.NumSubexp()]
}

// listDeepestCauses adds the cause above the root, which for a bad setting is the one that names it.
func listDeepestCauses(trace string) string {
	if index := strings.LastIndex(trace, "\nCaused by: "); index >= 0 {
		return FormatRootCause(trace[:index]) + "\n" + FormatRootCause(trace)
	}
	return FormatRootCause(trace)
}
