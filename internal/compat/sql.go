// Package compat decides whether stored state still means the same to a changed job. It does no I/O.
package compat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"drey/internal/flink/runner"
)

// StateStatus classifies an operator's state in a new release.
type StateStatus string

// The statuses. Dropped and Incompatible require --drop-state or --keep-state.
const (
	Compatible   StateStatus = "compatible"
	New          StateStatus = "new"
	Dropped      StateStatus = "dropped"
	Incompatible StateStatus = "incompatible"
)

// Change is the effect of a new release on the state of one operator of a SQL or Table API job.
type Change struct {
	// Operator is the operator's name in --drop-state and --keep-state.
	Operator string `json:"operator"`
	// Description names the operator's INSERT, kind and clauses.
	Description string `json:"description"`
	// Status is compatible, new, dropped or incompatible.
	Status StateStatus `json:"status"`
	// Detail explains the status.
	Detail string `json:"detail"`
	// Remedy names the flags that accept a rejected change, and is empty for an accepted one.
	Remedy string `json:"remedy"`
}

func (c Change) String() string {
	lines := []string{fmt.Sprintf("%s: %s (%s)", c.Status, c.Operator, c.Description), c.Detail, c.Remedy}
	return strings.Join(filterItems(lines, func(line string) bool { return line != "" }), "\n  ")
}

// PlanComparison holds two plans, and what is known of the state that the old one wrote.
type PlanComparison struct {
	Old, New []runner.PlanNode
	// HasState reports whether the snapshot holds state under an operator id.
	HasState func(id string) bool
	// AssumesState: the snapshot is yet to be taken, so every operator of a stateful kind counts as having state.
	AssumesState bool
	// IsDropped and IsKept report whether --drop-state or --keep-state names an operator, by name or by stored id.
	IsDropped, IsKept func(name, id string) bool
	// IsRollback is set if the old plan is a failed release's, whose added operators are dropped without a flag.
	IsRollback bool
	// CanMigrate is false for a snapshot whose keyed state only RocksDB or ForSt can read.
	CanMigrate bool
	// CanToggleTTL is false for a Flink that cannot add timestamps to state or remove them.
	CanToggleTTL bool
}

// PlanResult is the outcome of a PlanComparison.
type PlanResult struct {
	Changes []Change
	// Restores has an item for each operator of the new plan that may have state.
	Restores []runner.StateEdit
	// OldIDs are the operators of the old plan that Changes accounts for.
	OldIDs []string
	// Names are the operators and the aggregate columns that --drop-state can name.
	Names []string
}

// stateDecision is a Change, with the restore that implements it.
type stateDecision struct {
	status         StateStatus
	detail, remedy string
	// isRestored is false if the operator starts empty.
	isRestored bool
	migration  *runner.Migration
	// losesRows is set if the operator's state no longer reflects all the rows that it has emitted.
	losesRows bool
}

// Compare matches the operators of the new plan to those of the old one by meaning.
func (c PlanComparison) Compare() PlanResult {
	oldTables, distinctOldTables := findTables(c.Old)
	newTables, distinctNewTables := findTables(c.New)
	matchTables(distinctOldTables, distinctNewTables)
	oldOperators, newOperators := findOperators(resolvePlan(c.Old, oldTables)), findOperators(resolvePlan(c.New, newTables))
	match := matchOperators(oldOperators, newOperators)

	hasSuccessor := map[*operator]bool{}
	for _, old := range match.predecessors {
		hasSuccessor[old] = true
	}
	dropped := filterItems(oldOperators, func(old *operator) bool { return !hasSuccessor[old] })
	nameOperators(slices.Concat(newOperators, dropped))
	result := PlanResult{OldIDs: mapItems(oldOperators, func(old *operator) string { return old.ID })}
	for _, o := range slices.Concat(newOperators, dropped) {
		result.Names = append(result.Names, o.name)
		for _, column := range filterItems(o.accumulators, func(a accumulator) bool { return a.name != "" }) {
			result.Names = append(result.Names, o.name+"/"+column.name)
		}
	}

	emitters := emitterIndex{}
	for _, next := range newOperators {
		old := match.predecessors[next]
		decision := c.decideOperator(old, next, match.ambiguous[next], emitters)
		emitters.recordDecision(next, decision)
		edit := runner.StateEdit{Operator: next.ID, Migration: decision.migration}
		if decision.isRestored {
			edit.From = old.ID
		}
		result.Restores = append(result.Restores, edit)
		isNewStateful := old == nil && next.isStatefulKind()
		if isNewStateful || old != nil && c.hasState(old) {
			result.addChange(next, decision)
		}
	}
	for _, old := range filterItems(dropped, c.hasState) {
		decision := stateDecision{status: Dropped, detail: "the job no longer has it"}
		if !c.IsDropped(old.name, old.ID) && !c.IsRollback {
			decision.remedy = "accept the loss with --drop-state " + old.name
		}
		result.addChange(old, decision)
	}
	return result
}

// addChange lists the operators of one sink once.
func (r *PlanResult) addChange(o *operator, decision stateDecision) {
	change := Change{Operator: o.name, Description: o.formatDescription(), Status: decision.status, Detail: decision.detail, Remedy: decision.remedy}
	if !slices.Contains(r.Changes, change) {
		r.Changes = append(r.Changes, change)
	}
}

func (c PlanComparison) hasState(old *operator) bool {
	return c.HasState(old.ID) || c.AssumesState && old.isStatefulKind()
}

func (o *operator) isStatefulKind() bool {
	return !o.isWriter() && !slices.Contains([]string{"Correlate", "LookupJoin", "WindowTableFunction"}, o.node.Kind)
}

func (c PlanComparison) decideOperator(old, next *operator, isAmbiguous bool, emitters emitterIndex) stateDecision {
	upstream := emitters.combineInputs(next.node.inputs)
	retractionWarning := ""
	if upstream.keptName != "" && next.isStatefulKind() && next.Role != materializerRole {
		retractionWarning = fmt.Sprintf("%s keeps its state, and will retract rows that this operator has never seen", upstream.keptName)
	}
	if old == nil {
		decision := stateDecision{status: New, detail: retractionWarning, losesRows: true}
		if !c.IsDropped(next.name, "") && retractionWarning != "" {
			decision.remedy = fmt.Sprintf("accept that with --drop-state %s; add --drop-state %s to start both empty", next.name, upstream.keptName)
		}
		return decision
	}
	if !c.hasState(old) {
		return stateDecision{status: Compatible, isRestored: true}
	}

	decision := c.compareState(old, next)
	switch {
	case decision.status == Incompatible:
	case isAmbiguous:
		decision = stateDecision{status: Incompatible, isRestored: true, migration: decision.migration, remedy: decision.remedy,
			detail: "its INSERT has operators that differ only in their filters, and several of those changed; change one at a time"}
	case upstream.resetName != "" && !next.isWriter():
		decision = stateDecision{status: Incompatible, detail: fmt.Sprintf("it holds rows that %s, which starts again, will never retract", upstream.resetName)}
	}
	switch {
	case c.IsDropped(next.name, old.ID):
		return stateDecision{status: Dropped, detail: strings.TrimSuffix("it starts empty, as asked; "+retractionWarning, "; "), losesRows: true}
	case decision.status != Incompatible || decision.remedy != "":
	case decision.isRestored && c.IsKept(next.name, old.ID):
		decision.status, decision.detail = Compatible, "kept as asked, although "+decision.detail
	case decision.isRestored:
		decision.remedy = fmt.Sprintf("start it empty with --drop-state %s, or use --keep-state %[1]s if its state is still right", next.name)
	default:
		decision.remedy = "start it empty with --drop-state " + next.name
	}
	return decision
}

// emitterIndex holds the operators that originate retractions. Their consumers must be kept or reset together with
// them, or else they compute wrong values from then on.
type emitterIndex map[*resolvedNode]upstreamEmitters

type upstreamEmitters struct {
	// keptName and resetName each name a nearest such operator, at the node or upstream.
	keptName, resetName string
}

func (e emitterIndex) recordDecision(o *operator, decision stateDecision) {
	switch {
	case !o.node.createsUpdates() || o.Role != "":
	case !decision.losesRows:
		e[o.node] = upstreamEmitters{keptName: o.name}
	case o.isSource():
		e[o.node] = upstreamEmitters{} // To reset a source and keep the aggregates is the user's choice.
	default:
		e[o.node] = upstreamEmitters{resetName: o.name}
	}
}

func (e emitterIndex) combineInputs(inputs []*resolvedNode) upstreamEmitters {
	var combined upstreamEmitters
	for _, input := range inputs {
		found, isKnown := e[input]
		if !isKnown && input.output.isUpdating {
			found = e.combineInputs(input.getRetractingInputs())
			e[input] = found
		}
		combined = upstreamEmitters{cmp.Or(combined.keptName, found.keptName), cmp.Or(combined.resetName, found.resetName)}
	}
	return combined
}
