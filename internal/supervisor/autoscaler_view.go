package supervisor

import (
	"cmp"
	"time"

	"drey/internal/journal"
	"drey/internal/spec"
)

// Autoscaler is the state of a job's autoscaler.
type Autoscaler struct {
	// Mode is apply or recommend.
	Mode spec.AutoscaleMode `json:"mode"`
	Min  int                `json:"min"`
	Max  int                `json:"max"`
	// Slots and RecommendedSlots are 0 until the job is measured.
	Slots            int `json:"slots"`
	RecommendedSlots int `json:"recommendedSlots"`
	// Recommendation holds the vertices whose parallelism should change.
	Recommendation []journal.VertexChange `json:"recommendation"`
	// IsLimited: the job needs more capacity than it can get.
	IsLimited bool `json:"limited"`
	// Detail explains the latest decision.
	Detail string `json:"detail"`
}

// describeAutoscaler returns nil for a job without autoscale. The caller must hold m.mutex.
func (m *monitor) describeAutoscaler() *Autoscaler {
	settings, decision := m.Project().File.Autoscale(m.name), m.autoscaler.decision
	if settings.Mode == "" {
		return nil
	}
	view := &Autoscaler{
		Mode: settings.Mode, Min: settings.Min, Max: settings.Max, Slots: decision.Slots, RecommendedSlots: decision.Slots,
		Recommendation: []journal.VertexChange{}, IsLimited: decision.IsLimited, Detail: cmp.Or(decision.Reason, "waiting for measurements"),
	}
	if decision.Rescale != nil {
		view.RecommendedSlots, view.Recommendation = decision.Rescale.SlotsAfter, decision.Rescale.Vertices
		if settings.Mode == spec.AutoscaleApply {
			view.Detail += m.explainDelay()
		}
	}
	view.Detail = m.history.variables.unknown.Withhold(view.Detail)
	return view
}

// explainDelay returns a suffix that explains why the decision is not applied yet, or "". The caller must hold m.mutex.
func (m *monitor) explainDelay() string {
	switch a := m.autoscaler; {
	case m.history.variables.missingErr != nil:
		return "; not applied: " + m.history.variables.missingErr.Error()
	case a.decision.Impediment != "":
		return "; not before " + a.decision.NotBefore.UTC().Format(time.RFC3339) + ", because " + a.decision.Impediment
	case time.Now().Before(a.retry.notBefore):
		return "; not before " + a.retry.notBefore.UTC().Format(time.RFC3339) + ", because the last attempt failed: " + a.retry.lastError
	}
	return ""
}
