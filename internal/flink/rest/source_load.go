package rest

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"drey/internal/load"
)

// The metrics of an operator are named OPERATOR.METRIC, and Flink replaces each dot, colon and space within OPERATOR.
const (
	sourceOperatorPrefix  = "Source__"
	outputWatermarkMetric = "currentOutputWatermark"
	backlogMetric         = "pendingRecords"
	eventLagMetric        = "currentEmitEventTimeLag"
	sourceIdleTimeMetric  = "sourceIdleTime"
	// The task's own counter omits the records for operators that are chained to the source.
	recordsOutMetric = "numRecordsOut"
	// A connector counts the records that it reads, which are what its backlog counts.
	recordsInMetric = "numRecordsIn"
)

// maxSplitCount limits the requests for the watermarks of splits to about four.
const maxSplitCount = 200

var sourceMetrics = []string{
	recordsInMetric, recordsOutMetric, backlogMetric, recordsInRateMetric, recordsOutRateMetric, eventLagMetric, sourceIdleTimeMetric,
}

// selectSourceMetrics returns the names that addSource reads. The watermarks are last, so that the counters are in one
// request with the task's clock.
func selectSourceMetrics(availableNames []string, includesSplits bool) []string {
	var names, watermarkNames, splitNames []string
	for _, name := range availableNames {
		operator, metric, _ := strings.Cut(name, ".")
		switch {
		case metric == outputWatermarkMetric:
			watermarkNames = append(watermarkNames, name)
		case parseSplitID(metric) != "":
			splitNames = append(splitNames, name)
		case strings.HasPrefix(operator, sourceOperatorPrefix) && slices.Contains(sourceMetrics, metric):
			names = append(names, name)
		}
	}
	if !includesSplits || len(splitNames) > maxSplitCount {
		splitNames = nil
	}
	return slices.Concat(names, watermarkNames, splitNames)
}

// parseSplitID returns "" unless metric is the watermark of a split.
func parseSplitID(metric string) string {
	id, hasPrefix := strings.CutPrefix(metric, "split.")
	if id, hasSuffix := strings.CutSuffix(id, ".watermark.currentWatermark"); hasPrefix && hasSuffix {
		return id
	}
	return ""
}

func addSource(vertex *load.Vertex, metrics map[string]aggregate, availableNames []string) {
	source, sums := &load.Source{SampledAt: vertex.LastMinute.SampledAt}, map[string]float64{}
	for name, value := range metrics {
		_, metric, _ := strings.Cut(name, ".")
		sums[metric] += float64(value.Sum)
		switch metric {
		case outputWatermarkMetric:
			// The operator that assigns watermarks may be any of the chain. Those before it have none.
			source.Watermark = getLaterTime(source.Watermark, convertWatermark(value.Min))
			source.NewestWatermark = getLaterTime(source.NewestWatermark, convertWatermark(value.Max))
		case eventLagMetric:
			const undefined = -1
			if value.Max != undefined {
				source.EventLag = new(convertMillis(value.Max))
			}
		case sourceIdleTimeMetric:
			source.IdleTime = max(source.IdleTime, convertMillis(value.Max))
		default:
			if id := parseSplitID(metric); id != "" {
				source.Splits = append(source.Splits, load.Split{ID: id, Watermark: convertWatermark(value.Max)})
			}
		}
	}
	slices.SortFunc(source.Splits, func(a, b load.Split) int { return cmp.Compare(a.ID, b.ID) })
	if backlog, exists := sums[backlogMetric]; exists && backlog >= 0 {
		source.Backlog = new(int64(min(backlog, math.MaxInt64/2)))
	}
	source.RecordsRead = int64(cmp.Or(sums[recordsInMetric], sums[recordsOutMetric]))
	vertex.LastMinute.RecordsIn = cmp.Or(sums[recordsInRateMetric], sums[recordsOutRateMetric])
	for _, name := range availableNames {
		if strings.Contains(name, ".KafkaSourceReader.topic.") && strings.HasSuffix(name, ".currentOffset") {
			source.PartitionCount++
		}
	}
	vertex.Source = source
}

func getLaterTime(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
