package flink

import (
	"slices"
	"strings"
)

const (
	maxCauseLines      = 4
	maxCauseLineLength = 400
)

// FormatRootCause reduces a Java stack trace to its deepest exception and the first frame outside Flink and Java.
func FormatRootCause(trace string) string { return explainSerializers(extractRootCause(trace)) }

func extractRootCause(trace string) string {
	const marker = "\nCaused by: "
	if index := strings.LastIndex(trace, marker); index >= 0 {
		trace = trace[index+len(marker):]
	}
	var message []string
	inFrames := false
	for line := range strings.Lines(trace) {
		line = strings.TrimSpace(line)
		frame, isFrame := strings.CutPrefix(line, "at ")
		switch {
		case strings.HasPrefix(line, "Suppressed: "):
			return strings.Join(message, "\n")
		case isFrame && isUserCodeFrame(frame):
			return strings.Join(append(message, line), "\n")
		case isFrame || strings.HasPrefix(line, "... "):
			inFrames = true
		case !inFrames && line != "" && len(message) < maxCauseLines:
			if len(line) > maxCauseLineLength {
				line = strings.ToValidUTF8(line[:maxCauseLineLength], "") + "..."
			}
			message = append(message, line)
		}
	}
	return strings.Join(message, "\n")
}

func isUserCodeFrame(frame string) bool {
	frameworkPrefixes := []string{"java.", "javax.", "jdk.", "sun.", "com.sun.", "scala.", "org.apache.", "drey."}
	return !slices.ContainsFunc(frameworkPrefixes, func(prefix string) bool { return strings.HasPrefix(frame, prefix) })
}
