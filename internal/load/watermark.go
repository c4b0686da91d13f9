package load

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// computeWatermarkLag reads the vertices right after the sources: a source's own watermark does not show that it is marked
// idle, and operators such as interval joins delay it on purpose.
func (j averagedJob) computeWatermarkLag() *float64 {
	var lag *float64
	for _, source := range j.vertices {
		if source.Source == nil {
			continue
		}
		watermarks := []time.Time{source.Source.NewestWatermark}
		for _, consumer := range j.listConsumers(source.ID) {
			watermarks = append(watermarks, consumer.Watermark)
		}
		if lowest := slices.MinFunc(watermarks, time.Time.Compare); !lowest.IsZero() {
			if seconds := max(j.sampledAt.Sub(lowest), 0).Seconds(); lag == nil || seconds > *lag {
				lag = &seconds
			}
		}
	}
	return lag
}

// findHeldWatermark returns zero unless a watermark is far behind the records that the sources emit.
func (j averagedJob) findHeldWatermark() Bottleneck {
	var found Bottleneck
	for _, source := range j.vertices {
		if source.Source == nil {
			continue
		}
		for _, consumer := range j.listConsumers(source.ID) {
			if held := j.explainWatermark(source, consumer); held.Cause != "" && held.watermarkDelay >= found.watermarkDelay {
				found = held
			}
		}
	}
	return found
}

// explainWatermark returns zero unless source holds back the input watermark of consumer.
func (j averagedJob) explainWatermark(source, consumer averagedVertex) Bottleneck {
	if held := explainSplitWatermarks(source, consumer); held.Cause != "" {
		return held
	}
	// Otherwise another input is lower, or the lowest subtask is marked idle.
	isLowest := source.Source.Watermark.Sub(consumer.Watermark).Abs() < minLag
	if source.Source.NewestWatermark.IsZero() || !isLowest {
		return Bottleneck{}
	}
	return cmp.Or(j.explainIdleSubtask(source, consumer), explainEventTimeGap(source, consumer))
}

// explainSplitWatermarks recognizes a split whose watermark is that of consumer, and far behind that of another.
func explainSplitWatermarks(source, consumer averagedVertex) Bottleneck {
	splits := source.Source.Splits
	// A backlog in the split would explain its watermark too.
	if len(splits) == 0 || source.RecordsIn == 0 || source.isBehind() {
		return Bottleneck{}
	}
	compareWatermarks := func(a, b Split) int { return a.Watermark.Compare(b.Watermark) }
	lowest, newest := slices.MinFunc(splits, compareWatermarks), slices.MaxFunc(splits, compareWatermarks)
	delay := min(newest.Watermark.Sub(lowest.Watermark), source.Source.SampledAt.Sub(source.StartedAt))
	if delay < minLag || lowest.Watermark.Sub(consumer.Watermark).Abs() >= minLag {
		return Bottleneck{}
	}
	// Flink alters the topic's name, which could conceal a secret from redaction.
	name := "a partition"
	if number, err := strconv.Atoi(lowest.ID[strings.LastIndex(lowest.ID, "-")+1:]); err == nil {
		name = fmt.Sprint("partition ", number)
	}
	return newIdlePartition(source, consumer, delay, fmt.Sprintf("%s of %s is at least %s behind the others", name, source.QuoteName(), FormatDuration(delay)))
}

// explainIdleSubtask recognizes a subtask of source that reads nothing while other inputs of consumer advance.
func (j averagedJob) explainIdleSubtask(source, consumer averagedVertex) Bottleneck {
	newest := consumer.Watermark
	for _, other := range j.vertices {
		isReading := other.Source != nil && other.RecordsIn > 0
		if isReading && consumer.hasInputFrom(other.ID) && other.Source.NewestWatermark.After(newest) {
			newest = other.Source.NewestWatermark
		}
	}
	// A backlog in another subtask would explain the watermark too.
	delay := min(newest.Sub(consumer.Watermark), source.Source.IdleTime)
	if delay < minLag || source.isBehind() {
		return Bottleneck{}
	}
	return newIdlePartition(source, consumer, delay,
		fmt.Sprintf("a subtask of %s has read nothing for %s, while others advance", source.QuoteName(), FormatDuration(source.Source.IdleTime)))
}

// explainEventTimeGap recognizes an idle partition that shares its subtask with active ones, without the splits' watermarks.
func explainEventTimeGap(source, consumer averagedVertex) Bottleneck {
	metrics := source.Source
	if consumer.Watermark.IsZero() || metrics.EventLag == nil {
		return Bottleneck{}
	}
	// The event lag of a subtask does not grow while it is idle.
	delay := metrics.SampledAt.Add(-metrics.IdleTime).Add(-*metrics.EventLag).Sub(consumer.Watermark)
	switch {
	case delay < minLag:
		return Bottleneck{}
	case source.earlier == nil || consumer.earlier == nil:
		return source.newBottleneck(CauseUnknown, "The watermark of %s is %s behind the records that %s reads: a partition is idle, or the job allows records to be that late.",
			consumer.QuoteName(), FormatDuration(delay), source.QuoteName())
	case !consumer.earlier.Watermark.Equal(consumer.Watermark) || metrics.RecordsRead == source.earlier.Source.RecordsRead:
		return Bottleneck{}
	}
	return newIdlePartition(source, consumer, delay,
		fmt.Sprintf("it does not advance, and is %s behind the records that %s reads", FormatDuration(delay), source.QuoteName()))
}

func newIdlePartition(source, consumer averagedVertex, delay time.Duration, evidence string) Bottleneck {
	held := source.newBottleneck(CauseIdlePartition, "An idle partition holds the watermark of %s: %s; set an idle timeout for the source.", consumer.QuoteName(), evidence)
	held.watermarkDelay = delay
	return held
}
