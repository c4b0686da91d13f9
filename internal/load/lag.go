package load

import (
	"fmt"
	"time"
)

// Trend is the direction in which a backlog changes. It is empty without two measurements.
type Trend string

// The values of Trend.
const (
	Growing   Trend = "growing"
	Steady    Trend = "steady"
	Shrinking Trend = "shrinking"
)

const (
	// A backlog is steady while it changes by less than steadyTolerance of the rate at which it is read.
	steadyTolerance = 0.05
	// A source waits for its input if it is idle for more than idleShare of the time.
	idleShare = 0.5
)

// Lag tells how far a job is behind its input.
type Lag struct {
	// Seconds is the time that the slowest source needs for its backlog. For a source that reports no backlog, it is the age
	// of its latest record by event time. It is null if the sources report neither.
	Seconds *float64 `json:"seconds"`
	// Backlog is the number of unread records of the sources that report it, or null if none does.
	Backlog *int64 `json:"backlog"`
	// Trend is one of growing, steady or shrinking, or empty if there is only one measurement.
	Trend Trend `json:"trend"`
	// BacklogGrowth is in records per second, and negative while the backlog shrinks. It is null if the trend is empty.
	BacklogGrowth *float64 `json:"backlogGrowth"`
	// RecordsPerSecond is the rate at which the sources read.
	RecordsPerSecond float64 `json:"recordsPerSecond"`
	// WatermarkSeconds is the age of the lowest watermark after the sources. It is null without watermarks, and in `list`.
	WatermarkSeconds *float64 `json:"watermarkSeconds"`
	// MeasuredAt is when Flink sampled the metrics.
	MeasuredAt time.Time `json:"measured"`
}

func (j averagedJob) computeLag() Lag {
	lag := Lag{MeasuredAt: j.sampledAt}
	for _, vertex := range j.vertices {
		if vertex.Source == nil {
			continue
		}
		lag.RecordsPerSecond += vertex.RecordsIn
		if seconds := vertex.computeLagSeconds(); seconds != nil && (lag.Seconds == nil || *seconds > *lag.Seconds) {
			lag.Seconds = seconds
		}
		lag.Backlog = addOptional(lag.Backlog, vertex.Source.Backlog)
		lag.BacklogGrowth = addOptional(lag.BacklogGrowth, vertex.computeBacklogGrowth())
	}
	switch growth, tolerance := lag.BacklogGrowth, steadyTolerance*lag.RecordsPerSecond; {
	case growth == nil:
	case *growth > tolerance:
		lag.Trend = Growing
	case *growth < -tolerance:
		lag.Trend = Shrinking
	default:
		lag.Trend = Steady
	}
	return lag
}

func addOptional[T int64 | float64](sum, value *T) *T {
	switch {
	case value == nil:
		return sum
	case sum == nil:
		return value
	}
	return new(*sum + *value)
}

func (v averagedVertex) isWaitingForInput() bool {
	return v.HasBusyTime && 1-v.MaxBusy-v.BackPressured > idleShare
}

// computeLagSeconds returns Lag.Seconds for one source.
func (v averagedVertex) computeLagSeconds() *float64 {
	var eventLag *float64
	if v.Source.EventLag != nil {
		eventLag = new(v.Source.EventLag.Seconds())
	}
	switch backlog := v.Source.Backlog; {
	case v.RecordsIn == 0 && v.isWaitingForInput() && backlog == nil:
		return new(0.0)
	case backlog == nil:
		return eventLag
	case *backlog == 0:
		return new(0.0)
	case v.RecordsIn == 0 && v.isWaitingForInput():
		return nil // The backlog has just arrived, or holds only transaction markers, or cannot be fetched.
	case v.RecordsIn == 0:
		// The source has been blocked for at least the window of its averages.
		blocked := min(v.Averages.SampledAt.Sub(v.StartedAt), time.Minute).Seconds()
		if eventLag != nil {
			blocked = max(blocked, *eventLag)
		}
		return &blocked
	case v.isWaitingForInput() && eventLag != nil:
		// The rate is that of the input, and may be far below the rate at which the source reads a burst.
		return new(min(float64(*backlog)/v.RecordsIn, *eventLag))
	default:
		return new(float64(*backlog) / v.RecordsIn)
	}
}

func (v averagedVertex) computeBacklogGrowth() *float64 {
	var rates VertexRates
	if v.earlier == nil || v.earlier.Source == nil || rates.addSourceRates(*v.earlier.Source, *v.Source) != nil {
		return nil
	}
	return rates.Source.BacklogGrowth
}

// FormatBacklog describes the backlog and its trend. It is empty if the backlog is unknown.
func (l Lag) FormatBacklog() string {
	if l.Backlog == nil {
		return ""
	}
	text := FormatCount(float64(*l.Backlog)) + " records"
	if *l.Backlog == 1 {
		text = "1 record"
	}
	switch l.Trend {
	case Growing:
		return fmt.Sprintf("%s, growing by %s/s", text, FormatCount(*l.BacklogGrowth))
	case Shrinking:
		remaining := convertSeconds(float64(*l.Backlog) / -*l.BacklogGrowth)
		return fmt.Sprintf("%s, shrinking by %s/s, which clears it in %s", text, FormatCount(-*l.BacklogGrowth), FormatDuration(remaining))
	case Steady:
		return text + ", steady"
	}
	return text
}

// DescribeExcess returns why the job is more than limit behind, or "" if it is not. A watermark counts only while an idle
// partition holds it, since it also stands still whenever the input does.
func (d Diagnosis) DescribeExcess(limit time.Duration) string {
	var excess string
	switch lag := d.Lag; {
	case lag.Seconds != nil && *lag.Seconds > limit.Seconds():
		excess = "it is " + FormatSeconds(*lag.Seconds) + " behind its input"
		if backlog := lag.FormatBacklog(); backlog != "" {
			excess += " (" + backlog + ")"
		}
	case d.Bottleneck.watermarkDelay > limit:
		excess = "its watermark is " + FormatDuration(d.Bottleneck.watermarkDelay) + " behind"
	}
	return excess
}
