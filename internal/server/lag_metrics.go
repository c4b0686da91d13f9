package server

import (
	"slices"

	dto "github.com/prometheus/client_model/go"

	"drey/internal/load"
)

// The name of a SQL vertex may contain its entire query.
const maxVertexLabelRunes = 100

// addDiagnosis takes a diagnosis that is redacted already.
func (f *metricFamilies) addDiagnosis(jobLabels []*dto.LabelPair, diagnosis load.Diagnosis) {
	emit, lag := f.newEmitter(jobLabels...), diagnosis.Lag
	emit.emitOptional("drey_job_lag_seconds", lag.Seconds, "How far the job is behind its input.")
	emit.emitOptional("drey_job_backlog_growth_per_second", lag.BacklogGrowth, "Change of the backlog, in records.")
	emit.emitOptional("drey_job_watermark_lag_seconds", lag.WatermarkSeconds, "Age of the lowest watermark after the sources.")
	if lag.Backlog != nil {
		emit("drey_job_backlog_records", gauge, float64(*lag.Backlog), "Records that the job's sources have yet to read.")
	}
	withLabels := func(labels ...*dto.LabelPair) emitter { return f.newEmitter(slices.Concat(jobLabels, labels)...) }
	bottleneck := diagnosis.Bottleneck
	emit = withLabels(newLabel("cause", string(bottleneck.Cause)), newLabel("vertex_id", bottleneck.VertexID))
	emit("drey_job_bottleneck", gauge, 1, "1 for the cause and the vertex that limit the job.")

	for _, vertex := range diagnosis.Vertices {
		name := []rune(vertex.Name)
		emit = withLabels(newLabel("vertex_id", vertex.ID), newLabel("vertex", string(name[:min(len(name), maxVertexLabelRunes)])))
		emit("drey_vertex_parallelism", gauge, float64(vertex.Parallelism), "Subtasks of the vertex.")
		emit("drey_vertex_records_per_second", gauge, vertex.RecordsPerSecond, "Records that the vertex receives, or that a source reads.")
		emit("drey_vertex_back_pressured_ratio", gauge, vertex.BackPressured, "Share of time in which a subtask waits for a later vertex.")
		emit.emitOptional("drey_vertex_busy_ratio", vertex.Busy, "Share of time in which a subtask works.")
		emit.emitOptional("drey_vertex_max_busy_ratio", vertex.MaxBusy, "Share of time in which the busiest subtask works.")
	}
}

// emitOptional emits a gauge unless value is nil.
func (emit emitter) emitOptional(name string, value *float64, help string) {
	if value != nil {
		emit(name, gauge, *value, help)
	}
}
