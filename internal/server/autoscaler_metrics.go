package server

import "drey/internal/supervisor"

func emitAutoscalerMetrics(emit emitter, a *supervisor.Autoscaler) {
	if a == nil || a.Slots == 0 {
		return
	}
	emit("drey_job_autoscaler_slots", gauge, float64(a.Slots), "Slots that the autoscaled job has.")
	emit("drey_job_autoscaler_recommended_slots", gauge, float64(a.RecommendedSlots), "Slots that the autoscaler recommends.")
	emit("drey_job_autoscaler_limited", gauge, boolToFloat(a.IsLimited), "1 if the job needs more capacity than the autoscaler can give it.")
}
