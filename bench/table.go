package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// samples are the results of repeating one measurement.
type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// formatter formats a value with its unit.
type formatter func(float64) string

func formatSeconds(s float64) string {
	if s < 1 {
		return fmt.Sprintf("%.3g ms", s*1000)
	}
	return fmt.Sprintf("%.3g s", s)
}

func formatMegabytes(mb float64) string { return fmt.Sprintf("%.0f MB", mb) }

// parityTarget is the target ratio when the baseline is drey itself: equal, with a margin for noise.
const parityTarget = 0.8

// row compares drey with a baseline. Its ratio is the baseline's median divided by drey's, so higher is better.
type row struct {
	label, baselineLabel string
	format               formatter
	drey, baseline       samples
	// target is the minimum ratio, or zero for none.
	target     float64
	lowerBound samples
	// expectsZero makes the target a result of 0 for drey, and omits the ratio.
	expectsZero bool
	// hasBaselineTimedOut is true if the baseline's result is only the time for which it was observed.
	hasBaselineTimedOut bool
}

func (r row) ratio() float64 { return r.baseline.median() / r.drey.median() }

func (r row) formatCells() []string {
	format := func(f samples) string {
		if len(f) == 0 {
			return ""
		}
		return r.format(f.median())
	}
	baseline, ratio := format(r.baseline), ""
	if len(r.baseline) > 0 && !r.expectsZero {
		ratio = fmt.Sprintf("%.1fx", r.ratio())
	}
	if r.hasBaselineTimedOut {
		baseline, ratio = "more than "+baseline, "more than "+ratio
	}
	return []string{r.label, format(r.drey), format(r.lowerBound), r.baselineLabel, baseline, ratio, r.formatTarget()}
}

func (r row) formatTarget() string {
	target := fmt.Sprintf("%.3gx", r.target)
	switch {
	case r.expectsZero && r.drey.median() > 0:
		return "0, missed"
	case r.expectsZero:
		return "0"
	case len(r.baseline) == 0 || r.target == 0:
		return ""
	case r.ratio() >= r.target:
		return target
	case r.hasBaselineTimedOut:
		return target + ", not shown"
	default:
		return target + ", missed"
	}
}

type table []row

// addRows also prints the rows to standard error, so that an interrupted run keeps its results.
func (t *table) addRows(rows ...row) {
	for _, r := range rows {
		fmt.Fprintf(os.Stderr, "| %s |\n", strings.Join(r.formatCells(), " | "))
	}
	*t = append(*t, rows...)
}

// findRow returns the first row with label, or the zero row.
func (t table) findRow(label string) row {
	if index := slices.IndexFunc(t, func(r row) bool { return r.label == label }); index >= 0 {
		return t[index]
	}
	return row{}
}

func (t table) printTable(out io.Writer, markdown bool) {
	if len(t) == 0 {
		return
	}
	lines := [][]string{{"Measurement", "drey", "Lower bound", "Baseline", "Baseline result", "Ratio", "Target"}}
	for _, r := range t {
		lines = append(lines, r.formatCells())
	}
	printLines(out, lines, markdown, 0, 3)
}

// printLines prints a table whose first line is the header. In Markdown, all columns except textColumns are
// right-aligned.
func printLines(out io.Writer, lines [][]string, markdown bool, textColumns ...int) {
	defer fmt.Fprintln(out)
	if markdown {
		separator := slices.Repeat([]string{"--:"}, len(lines[0]))
		for _, column := range textColumns {
			separator[column] = "---"
		}
		for _, cells := range slices.Insert(lines, 1, separator) {
			fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
		}
		return
	}
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, cells := range lines {
		fmt.Fprintln(columns, strings.ReplaceAll(strings.Join(cells, "\t"), "`", ""))
	}
	columns.Flush()
}
