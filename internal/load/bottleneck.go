package load

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Cause classifies a bottleneck.
type Cause string

// The values of Cause.
const (
	CauseNone           Cause = "none"
	CauseParallelism    Cause = "parallelism"
	CauseHotKey         Cause = "hot-key"
	CauseSkew           Cause = "skew"
	CauseExternalSystem Cause = "external-system"
	CauseIdlePartition  Cause = "idle-partition"
	// CauseUnknown: the metrics show a symptom, but fit several causes.
	CauseUnknown Cause = "unknown"
)

const (
	// A subtask is saturated if it is busy for saturatedShare of the time.
	saturatedShare = 0.9
	// A vertex is skewed if its other subtasks have at most skewRatio of the load of the busiest, on average.
	skewRatio = 0.6
	// A vertex waits if the cluster's CPU time is below waitingRatio of the vertex's busy time.
	waitingRatio = 0.5
	// Less back pressure or lag than this is normal, for example during a checkpoint.
	minBackPressuredShare = 0.2
	minLag                = 30 * time.Second
)

// Bottleneck names what limits a job.
type Bottleneck struct {
	// Cause is one of none, parallelism, hot-key, skew, external-system, idle-partition or unknown.
	Cause Cause `json:"cause"`
	// VertexID is the id of the vertex that the summary names, or empty.
	VertexID string `json:"vertexId"`
	// Summary is one sentence with the evidence.
	Summary string `json:"summary"`

	// watermarkDelay is for how long an idle partition has held the watermark, even if the cause is another.
	watermarkDelay time.Duration
}

func (v averagedVertex) newBottleneck(cause Cause, format string, args ...any) Bottleneck {
	return Bottleneck{Cause: cause, VertexID: v.ID, Summary: fmt.Sprintf(format, args...)}
}

func (j averagedJob) findBottleneck() Bottleneck {
	watermark := j.findHeldWatermark()
	bottleneck := j.findThroughputLimit()
	// A held watermark delays the output without limit, and a saturated vertex only if it has a backlog.
	isWatermarkWorse := watermark.Cause == CauseIdlePartition && !slices.ContainsFunc(j.vertices, averagedVertex.isBehind)
	if isWatermarkWorse || bottleneck.Cause == CauseNone && watermark.Cause != "" {
		return watermark
	}
	bottleneck.watermarkDelay = watermark.watermarkDelay
	return bottleneck
}

func (v averagedVertex) isBehind() bool {
	if v.Source == nil {
		return false
	}
	seconds := v.computeLagSeconds()
	return seconds != nil && *seconds >= minLag.Seconds()
}

func (j averagedJob) findThroughputLimit() Bottleneck {
	var busiest averagedVertex
	for _, vertex := range j.vertices {
		if vertex.HasBusyTime && vertex.MaxBusy >= busiest.MaxBusy {
			busiest = vertex
		}
	}
	if busiest.MaxBusy >= saturatedShare {
		return j.explainSaturation(busiest)
	}
	for _, vertex := range slices.Backward(j.vertices) {
		if vertex.BackPressured >= minBackPressuredShare {
			return vertex.newBottleneck(CauseUnknown, "%s is back-pressured %s of the time, but no subtask is busier than %s: "+
				"the load comes in bursts or moves between subtasks, or the network is slow.",
				vertex.QuoteName(), FormatShare(vertex.BackPressured), FormatShare(busiest.MaxBusy))
		}
	}
	if index := slices.IndexFunc(j.vertices, averagedVertex.isBehind); index >= 0 {
		source := j.vertices[index]
		return source.newBottleneck(CauseUnknown, "%s is %s behind, but nothing in the job is saturated: "+
			"its input arrives late or is delivered slowly, or a rate limit or watermark alignment pauses it.",
			source.QuoteName(), FormatSeconds(*source.computeLagSeconds()))
	}
	if !busiest.HasBusyTime {
		return Bottleneck{Cause: CauseUnknown, Summary: "A legacy source does not report its busy time, and the job has no other vertex."}
	}
	return Bottleneck{Cause: CauseNone, Summary: fmt.Sprintf("None: the busiest subtask, of %s, is busy %s of the time.", busiest.QuoteName(), FormatShare(busiest.MaxBusy))}
}

func (j averagedJob) explainSaturation(v averagedVertex) Bottleneck {
	subtaskCount := float64(len(v.Subtasks))
	if subtaskCount > 1 {
		if othersBusy := max(v.Busy*subtaskCount-v.MaxBusy, 0) / (subtaskCount - 1); othersBusy <= skewRatio*v.MaxBusy {
			return v.explainSkew(othersBusy)
		}
	}
	evidence := fmt.Sprintf("%s is busy %s of the time at parallelism %d", v.QuoteName(), FormatShare(v.Busy), v.Parallelism)
	cpuCores := j.Current.CPUCores
	isWaiting := cpuCores > 0 && cpuCores < waitingRatio*v.Busy*subtaskCount
	switch {
	case slices.Contains(j.RevertedVertexIDs, v.ID):
		return v.newBottleneck(CauseExternalSystem, "Probably a slow external system: %s, and more parallelism did not raise its throughput.", evidence)
	case isWaiting && j.callsExternalSystem(v):
		return v.newBottleneck(CauseExternalSystem, "Probably a slow external system: %s, but mostly waits, since the TaskManagers use only %.2f cores.", evidence, cpuCores)
	case v.Source != nil && v.Source.PartitionCount > 0 && v.Parallelism >= v.Source.PartitionCount:
		evidence += fmt.Sprintf(", and more subtasks need more partitions than its %d", v.Source.PartitionCount)
	case v.Parallelism >= v.MaxParallelism:
		evidence += ", which is its maximum"
	case isWaiting:
		evidence += "; it mostly waits, so more subtasks help unless they wait for the same disk or service"
	case j.callsExternalSystem(v):
		evidence += "; more subtasks help unless an external system is the limit"
	}
	return v.newBottleneck(CauseParallelism, "Too little parallelism: %s.", evidence)
}

func (v averagedVertex) explainSkew(othersBusy float64) Bottleneck {
	evidence := fmt.Sprintf("one of the %d subtasks of %s is busy %s of the time, and the others %s",
		len(v.Subtasks), v.QuoteName(), FormatShare(v.MaxBusy), FormatShare(othersBusy))
	othersRecordsIn := (v.RecordsIn - v.MaxRecordsIn) / float64(len(v.Subtasks)-1)
	switch isKeyed := v.isKeyed(); {
	case isKeyed && v.MaxRecordsIn > 0 && othersRecordsIn <= skewRatio*v.MaxRecordsIn:
		return v.newBottleneck(CauseHotKey, "A hot key: %s; one receives %s of the records, and more subtasks cannot split a key.",
			evidence, FormatShare(v.MaxRecordsIn/v.RecordsIn))
	case isKeyed:
		return v.newBottleneck(CauseSkew, "Uneven load: %s; it has expensive keys or a slow host.", evidence)
	default:
		return v.newBottleneck(CauseSkew, "Uneven load: %s; it has more input than they have, or a slow host.", evidence)
	}
}

// callsExternalSystem reports whether a wait of v is most likely one for another system, and not for its keyed state.
func (j averagedJob) callsExternalSystem(v averagedVertex) bool {
	if strings.Contains(v.Name, "async wait operator") || strings.Contains(v.Name, "LookupJoin") {
		return true
	}
	first, _, _ := strings.Cut(v.Name, " -> ")
	startsWithSink := strings.HasPrefix(first, "Sink: ") || strings.HasSuffix(first, ": Writer")
	return startsWithSink || !v.isKeyed() && len(j.listConsumers(v.ID)) == 0
}
