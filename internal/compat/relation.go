package compat

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"drey/internal/flink/runner"
)

// relation is the meaning of a node's output.
type relation struct {
	// rows identifies how its rows are derived, ignoring projections and from filters on rows that are never retracted.
	rows    expression
	filters []string
	columns []expression
	// isUpdating: it may retract a row that it has emitted.
	isUpdating bool
}

// resolvedNode is a runner.PlanNode with its meaning.
type resolvedNode struct {
	runner.PlanNode
	inputs []*resolvedNode
	table  *table
	scope  columnScope
	// clauses leave out aggregate calls and stored columns.
	clauses []clause
	output  relation
}

// transparentKinds pass their input's rows on, and have no state that depends on the query.
var transparentKinds = []string{
	"Calc", "ChangelogFilter", "DropUpdateBefore", "Exchange", "Expand", "LocalGroupAggregate", "LocalWindowAggregate",
	"MiniBatchAssigner", "Union", "WatermarkAssigner",
}

// kindNames holds the kinds whose meaning is all in clauseProperties. Every property counts for any other.
var kindNames = map[string]string{
	"GroupAggregate": "aggregate", "WindowAggregate": "window aggregate", "GroupWindowAggregate": "window aggregate",
	"OverAggregate": "OVER aggregate", "Join": "join", "IntervalJoin": "interval join", "TemporalJoin": "temporal join",
	"WindowJoin": "window join", "LookupJoin": "lookup join", "Rank": "top-N", "WindowRank": "window top-N", "SortLimit": "limit",
	"Limit": "limit", "Deduplicate": "deduplication", "WindowDeduplicate": "window deduplication", "TemporalSort": "sort",
	"ChangelogNormalize": "changelog normalization", "Match": "pattern", "WindowTableFunction": "window",
	"Correlate": "table function", "TableSourceScan": "source", "Sink": "sink",
}

var (
	filterProperties = []string{"condition", "filterCondition", "preFilterCondition", "remainingJoinCondition"}
	tuningProperties = []string{"generateUpdateBefore", "stateMetadataList", "asyncOptions", "asyncLookupOptions", "retryOptions"}
)

func resolvePlan(plan []runner.PlanNode, tables []*table) []*resolvedNode {
	nodes := make([]*resolvedNode, len(plan))
	for i, described := range plan {
		n := &resolvedNode{PlanNode: described, table: tables[i], inputs: mapItems(described.Inputs, func(input int) *resolvedNode { return nodes[input] })}
		n.mergeLocalPhase()
		n.resolveOutput()
		nodes[i] = n
	}
	return nodes
}

// mergeLocalPhase makes an aggregate in two phases equal to one in a single phase, as their state is.
func (n *resolvedNode) mergeLocalPhase() {
	kind, isGlobal := strings.CutPrefix(n.Kind, "Global")
	if !isGlobal {
		return
	}
	local := n.inputs[0]
	for local.Kind == "Exchange" {
		local = local.inputs[0]
	}
	if local.Kind == "Local"+kind {
		n.Kind, n.inputs, n.Properties = kind, local.inputs, maps.Clone(n.Properties)
		maps.Copy(n.Properties, local.Properties)
	}
}

func (n *resolvedNode) resolveOutput() {
	var inputRows []expression
	for i, input := range n.inputs {
		if i == 1 {
			n.scope.rightOffset = len(n.scope.columns)
		}
		for _, column := range input.output.columns {
			if i > 0 {
				// A table that is joined to itself, or joined twice, has other values each time.
				column = qualifyColumn(fmt.Sprint(i)+inputRows[0].digest, column)
			}
			n.scope.columns = append(n.scope.columns, column)
		}
		inputRows = append(inputRows, input.output.rows)
		n.output.filters = append(n.output.filters, input.output.filters...)
	}
	n.output.isUpdating = slices.ContainsFunc(n.getRetractingInputs(), func(input *resolvedNode) bool { return input.output.isUpdating })
	switch {
	case len(n.inputs) == 0:
		n.resolveSource()
	case n.Kind == "Union":
		n.resolveUnion()
	case slices.Contains(transparentKinds, n.Kind) && !strings.HasPrefix(n.Kind, "Local"):
		n.output.rows, n.output.columns = inputRows[0], n.projectColumns()
		if n.Kind == "Expand" {
			n.output.rows.digest = computeDigest(n.output.rows.digest, "expand", fmt.Sprint(len(getList(n.Properties, "projects"))))
		}
	default:
		n.clauses = append(n.resolveClauses(), clause{"input", joinExpressions(inputRows)})
		n.output.rows = expression{computeDigest(n.Kind, digestClauses(n.clauses)), fmt.Sprintf("%s of (%s)", n.getKindName(), joinExpressions(inputRows).text)}
		if n.Kind == "ChangelogNormalize" {
			n.output.rows = inputRows[0]
		}
		n.output.columns = n.deriveColumns()
	}
	n.resolveFilters()
	n.output.isUpdating = n.output.isUpdating && !strings.Contains(n.Kind, "Window") || n.createsUpdates()
}

// getRetractingInputs returns the inputs whose retractions the node passes on.
func (n *resolvedNode) getRetractingInputs() []*resolvedNode {
	if n.Kind == "TemporalJoin" {
		return n.inputs[:1]
	}
	return n.inputs
}

func (n *resolvedNode) getKindName() string {
	return cmp.Or(kindNames[n.Kind], n.Kind)
}

func (n *resolvedNode) isAggregate() bool {
	return slices.Contains([]string{"GroupAggregate", "WindowAggregate", "GroupWindowAggregate"}, n.Kind)
}

// resolveFilters makes a filter on updating rows part of the meaning: a row that passed the old filter would never be
// retracted through another, and one that did not would be retracted without having been counted.
func (n *resolvedNode) resolveFilters() {
	var conditions []any
	for _, property := range filterProperties {
		conditions = appendConjuncts(conditions, n.Properties[property])
	}
	if n.isInnerJoin() {
		conditions = appendConjuncts(conditions, getProperty(n.Properties, "joinSpec", "nonEquiCondition"))
	}
	digests := mapItems(conditions, func(condition any) string { return n.scope.resolveValue("", condition).digest })
	if condition := n.Properties["filterOnTemporalTable"]; condition != nil {
		digests = append(digests, n.getLookupScope().resolveValue("", condition).digest)
	}
	// The filesystem connector leaves its predicates in the plan as well.
	if n.PushedFilter != "" && n.table != nil && n.table.location["connector"].text != "filesystem" {
		digests = append(digests, n.PushedFilter)
	}
	slices.Sort(digests)
	if len(digests) > 0 && (n.output.isUpdating || n.Updating) {
		n.output.rows = expression{computeDigest(append(digests, n.output.rows.digest)...), "filtered " + n.output.rows.text}
	}
	n.output.filters = slices.Compact(slices.Sorted(slices.Values(append(n.output.filters, digests...))))
}

func appendConjuncts(conjuncts []any, condition any) []any {
	if getProperty(condition, "call") == "AND" {
		return append(conjuncts, getList(condition, "operands")...)
	}
	if condition == nil {
		return conjuncts
	}
	return append(conjuncts, condition)
}

// createsUpdates reports whether the node retracts rows even if its input does not.
func (n *resolvedNode) createsUpdates() bool {
	switch n.Kind {
	case "GroupAggregate", "GlobalGroupAggregate", "GroupTableAggregate", "Rank", "SortLimit", "ChangelogNormalize", "MultiJoin":
		return true
	case "Join":
		return !n.isInnerJoin() && getProperty(n.Properties, "joinSpec", "joinType") != "SEMI"
	case "Deduplicate":
		return n.Properties["keepLastRow"] == true || n.Properties["isRowtime"] == true && n.Properties["outputInsertOnly"] != true
	}
	return n.Updating
}
