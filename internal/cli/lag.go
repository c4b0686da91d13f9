package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"drey/internal/load"
	"drey/internal/observe"
)

const (
	statusRefreshTimeout = time.Second
	listRefreshTimeout   = 300 * time.Millisecond
	// A shorter time between two samples shows no trend.
	minMeasureDuration = 10 * time.Second
	// A sample's age is shown above recentSampleAge, which is more than Flink's default interval between two.
	recentSampleAge = 15 * time.Second
)

// addMeasureFlag sets options.Duration before command runs.
func addMeasureFlag(command *cobra.Command, options *observe.LagOptions) {
	command.Flags().DurationVar(&options.Duration, "measure", 0, "take two new samples of Flink's metrics this `duration` apart, which shows the trend of the backlog")
	command.PreRunE = func(*cobra.Command, []string) error {
		if command.Flags().Changed("measure") && options.Duration < minMeasureDuration {
			return usageErrorf("--measure is %s, which is too short for a trend; give %s or more", options.Duration, minMeasureDuration)
		}
		return nil
	}
}

// formatLagCell returns the lag column of list.
func formatLagCell(lag *load.Lag) string {
	if lag == nil || lag.Seconds == nil {
		return ""
	}
	if lag.Trend == load.Growing || lag.Trend == load.Shrinking {
		return load.FormatSeconds(*lag.Seconds) + ", " + string(lag.Trend)
	}
	return load.FormatSeconds(*lag.Seconds)
}

// listLagFields returns the pairs of printFields that describe a job's lag.
func listLagFields(status observe.Status) []string {
	lag, summary := status.Lag, ""
	if status.LagDetail != "" {
		summary = "unknown: " + status.LagDetail
	}
	if lag == nil {
		return []string{"Lag", summary}
	}
	if lag.Seconds != nil {
		summary = fmt.Sprintf("%s, reading %s records/s", load.FormatSeconds(*lag.Seconds), load.FormatCount(lag.RecordsPerSecond))
	}
	if time.Since(lag.MeasuredAt) > recentSampleAge {
		summary += " (measured " + formatAge(&lag.MeasuredAt) + ")"
	}
	backlog, watermark := lag.FormatBacklog(), ""
	if isBehind := lag.Seconds != nil && *lag.Seconds >= 1; isBehind && backlog != "" && lag.Trend == "" {
		backlog += " (--measure 10s shows the trend)"
	}
	if lag.WatermarkSeconds != nil {
		watermark = load.FormatSeconds(*lag.WatermarkSeconds) + " behind"
	}
	return []string{"Lag", summary, "Backlog", backlog, "Watermark", watermark, "Bottleneck", status.Diagnosis.Bottleneck.Summary}
}

func (w *textWriter) printVertices(vertices []load.VertexLoad) {
	formatShare := func(share *float64) string {
		if share == nil {
			return ""
		}
		return load.FormatShare(*share)
	}
	table := [][]string{{"VERTEX", "PARALLELISM", "RECORDS/S", "BUSY", "BUSIEST", "BACK-PRESSURED"}}
	for _, vertex := range vertices {
		table = append(table, []string{
			truncateName(strings.Join(strings.Fields(vertex.Name), " ")), fmt.Sprint(vertex.Parallelism), load.FormatCount(vertex.RecordsPerSecond),
			formatShare(vertex.Busy), formatShare(vertex.MaxBusy), load.FormatShare(vertex.BackPressured),
		})
	}
	w.printSection(table)
}
