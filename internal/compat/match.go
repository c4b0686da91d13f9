package compat

import (
	"fmt"
	"slices"
)

// operatorPair is an old operator whose state a new one might take.
type operatorPair struct {
	old, next *operator
	// score is compared item by item, and the highest wins.
	score []int
	// sharedSinks are the labels of the INSERTs that both are part of.
	sharedSinks []string
}

// operatorMatching holds, for each new operator, the old one that it continues.
type operatorMatching struct {
	predecessors map[*operator]*operator
	// ambiguous operators have several predecessors that differ and that fit equally well.
	ambiguous map[*operator]bool
}

// matchOperators pairs operators by their INSERTs and their meaning, never by position. An operator that several
// INSERTs shared may have a successor in each.
func matchOperators(oldOperators, newOperators []*operator) operatorMatching {
	pairs := findPairs(oldOperators, newOperators)
	result := operatorMatching{predecessors: map[*operator]*operator{}, ambiguous: map[*operator]bool{}}
	claimedSinks := map[*operator][]string{}
	isAvailable := func(p operatorPair) bool {
		claimed, isClaimed := claimedSinks[p.old]
		isUnclaimed := func(sink string) bool { return !slices.Contains(claimed, sink) }
		return result.predecessors[p.next] == nil && (!isClaimed || slices.ContainsFunc(p.sharedSinks, isUnclaimed))
	}
	for i, p := range pairs {
		if !isAvailable(p) {
			continue
		}
		for _, competitor := range pairs[i+1:] {
			if !slices.Equal(competitor.score, p.score) {
				break
			}
			result.ambiguous[p.next] = result.ambiguous[p.next] || isAvailable(competitor) && isAmbiguousChoice(p, competitor)
		}
		result.predecessors[p.next] = p.old
		claimedSinks[p.old] = append(claimedSinks[p.old], p.sharedSinks...)
	}
	// A reader that the planner has split within one INSERT continues from the same position twice.
	for _, p := range pairs {
		if p.next.isSource() && result.predecessors[p.next] == nil && len(p.sharedSinks) > 0 {
			result.predecessors[p.next] = p.old
		}
	}
	return result
}

// isAmbiguousChoice reports whether it matters which of two equally good pairs in one INSERT is chosen.
func isAmbiguousChoice(a, b operatorPair) bool {
	if a.next.isSource() || a.next.isWriter() || !slices.Equal(a.sharedSinks, b.sharedSinks) {
		return false
	}
	hasTwoPredecessors := a.next == b.next && !haveSameFilters(a.old, b.old)
	hasTwoSuccessors := a.old == b.old && !haveSameFilters(a.next, b.next)
	return hasTwoPredecessors || hasTwoSuccessors
}

func haveSameFilters(a, b *operator) bool {
	return slices.Equal(a.node.output.filters, b.node.output.filters)
}

func findPairs(oldOperators, newOperators []*operator) []operatorPair {
	oldByKind := map[string][]*operator{}
	for _, old := range oldOperators {
		oldByKind[old.getMatchKey()] = append(oldByKind[old.getMatchKey()], old)
	}
	oldRoutes, newRoutes := findRoutes(oldOperators), findRoutes(newOperators)
	var pairs []operatorPair
	for _, next := range newOperators {
		for _, old := range oldByKind[next.getMatchKey()] {
			p := operatorPair{old: old, next: next}
			for _, sink := range next.sinks {
				if slices.ContainsFunc(old.sinks, func(oldSink *table) bool { return oldSink.label == sink.label }) {
					p.sharedSinks = append(p.sharedSinks, sink.label)
				}
			}
			if next.isSource() {
				commonRoutes := filterItems(newRoutes[next.node], func(route string) bool { return slices.Contains(oldRoutes[old.node], route) })
				p.score = []int{len(commonRoutes), len(p.sharedSinks)}
			} else {
				p.score = p.computeScore()
			}
			if p.score != nil {
				pairs = append(pairs, p)
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b operatorPair) int { return slices.Compare(b.score, a.score) })
	return pairs
}

func (o *operator) getMatchKey() string {
	key := o.node.Kind + "/" + o.Role
	if o.isSource() && o.node.table != nil {
		key += "/" + o.node.table.label
	}
	return key
}

// computeScore returns nil for operators that are unrelated.
func (p operatorPair) computeScore() []int {
	old, next := p.old, p.next
	hasSameClauses, hasSameFilters := old.clausesDigest == next.clausesDigest, haveSameFilters(old, next)
	mayHaveMoved := hasSameClauses && hasSameFilters && !isSink(next.node.PlanNode)
	if len(p.sharedSinks) == 0 && !mayHaveMoved {
		return nil
	}
	commonCount := len(filterItems(next.accumulators, func(a accumulator) bool { return slices.ContainsFunc(old.accumulators, a.isEqual) }))
	hasSameColumns := commonCount == len(next.accumulators) && commonCount == len(old.accumulators)
	if len(p.sharedSinks) == 0 && !hasSameColumns && commonCount == 0 {
		return nil
	}
	hasSameRows := old.node.output.rows.digest == next.node.output.rows.digest
	criteria := []bool{len(p.sharedSinks) > 0, hasSameClauses, hasSameRows, hasSameColumns, hasSameFilters}
	return append(mapItems(criteria, func(isSatisfied bool) int { return map[bool]int{true: 1}[isSatisfied] }), commonCount)
}

// findRoutes distinguishes the readers of one table, by the operators that each feeds and the filters between them.
func findRoutes(operators []*operator) map[*resolvedNode][]string {
	routes := map[*resolvedNode][]string{}
	var visit func(n *resolvedNode, consumer string, filters []string)
	visit = func(n *resolvedNode, consumer string, filters []string) {
		if len(n.inputs) == 0 {
			routes[n] = append(routes[n], consumer, computeDigest(append([]string{consumer}, filters...)...))
		} else if slices.Contains(transparentKinds, n.Kind) {
			for _, input := range n.inputs {
				if n.Kind == "Union" {
					filters = input.output.filters
				}
				visit(input, consumer, filters)
			}
		}
	}
	for _, o := range operators {
		for port, input := range o.node.inputs {
			for _, sink := range o.sinks {
				visit(input, fmt.Sprint(sink.label, o.getMatchKey(), port), input.output.filters)
			}
		}
	}
	return routes
}
