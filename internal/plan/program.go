package plan

import (
	"drey/internal/flink"
	"drey/internal/flink/removed"
	"drey/internal/journal"
)

// findProgramRejection returns why the staged run would not execute its program as written, or "".
func (d decision) findProgramRejection() string {
	graph := d.observed.Next.Reports.Graph
	if d.Next.Purpose == journal.PurposeRescale && graph.IgnoresScale() {
		return "its session uses the runner of an older drey, which cannot rescale; replace the session with drey down and drey up"
	}
	// A release that has run before must always be able to resume.
	if graph.Rejection != "" && !isSameRelease(d.LastGoodRelease, &d.Next.Release) {
		return graph.Rejection
	}
	return removed.ExplainRemoval(d.Next.Flink, flink.StateBackend.Name(d.Next.Flink), graph.Backend)
}
