package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"drey/internal/plan"
)

// printResult writes a command's result to standard output, as JSON or through printText. Either gets a redacted copy,
// so text is redacted before it is truncated or wrapped.
func (a *app) printResult[T any](result T, printText func(*textWriter, T)) (err error) {
	result = a.progress.secrets.Value(result)
	var text textWriter
	if a.isJSON {
		a.hasPrintedJSON = true
		err = writeJSON(&text, result, "  ")
	} else {
		printText(&text, result)
	}
	return errors.Join(err, a.writeStdout("", text.String()))
}

// printNothing is the printText of a command that has printed its text with printMessage.
func printNothing[T any](*textWriter, T) {}

// printMessage writes redacted text to standard output, after "job: " unless job is empty.
func (a *app) printMessage(job, text string) {
	_ = a.writeStdout(job, a.progress.formatLine(job, text)+"\n") // A closed pipe must not interrupt a change.
}

// writeStdout takes text that is redacted already, and removes job's pending line.
func (a *app) writeStdout(job, text string) (err error) {
	a.progress.writeAbovePending(job, func() { _, err = io.WriteString(a.stdout, text) })
	return err
}

func writeJSON(stream io.Writer, value any, indent string) error {
	encoder := json.NewEncoder(stream)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// textWriter collects the text form of a result.
type textWriter struct{ strings.Builder }

func (w *textWriter) printf(format string, args ...any) {
	w.WriteString(sanitizeText(fmt.Sprintf(format, args...)))
}

// printTable aligns rows. A cell shows its first line, and a dash if it is empty and not the last.
func (w *textWriter) printTable(rows [][]string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			cell, _, _ = strings.Cut(strings.ReplaceAll(cell, "\t", " "), "\n")
			if row[i] = cell; cell == "" && i < len(row)-1 {
				row[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // A Builder cannot fail.
	for line := range strings.Lines(text.String()) {
		w.printf("%s\n", strings.TrimRight(line, " \n"))
	}
}

// printFields prints pairs of a label and a value, without those that have no value.
func (w *textWriter) printFields(pairs ...string) {
	const width = 17
	for i := 0; i < len(pairs); i += 2 {
		if value := pairs[i+1]; value != "" {
			w.printf("%-*s%s\n", width, pairs[i], strings.ReplaceAll(value, "\n", "\n"+strings.Repeat(" ", width)))
		}
	}
}

// sanitizeText replaces control characters, so that text from a job or a cluster cannot send escape sequences.
func sanitizeText(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case unicode.IsControl(r) && r != '\n' && r != '\t':
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func formatAge(timestamp *time.Time) string {
	if timestamp == nil || timestamp.IsZero() {
		return ""
	}
	return plan.FormatAge(time.Now(), *timestamp) + " ago"
}

func formatNonZero(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

// printSection prints a table after a blank line, unless it has only its heading.
func (w *textWriter) printSection(table [][]string) {
	if len(table) > 1 {
		w.printf("\n")
		w.printTable(table)
	}
}

// truncateName limits name to a column's width, since the name of a SQL operator may contain its entire query.
func truncateName(name string) string {
	const width = 48
	if runes := []rune(name); len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return name
}

func formatSize(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

func formatFileCount(n int) string { return english.Plural(n, "file", "") }

func formatTimestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s (%s)", t.Local().Format(time.DateTime), formatAge(&t))
}
