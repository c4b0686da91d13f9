package compat

import (
	"cmp"
	"slices"

	"drey/internal/flink/runner"
)

// accumulator is a runner.Accumulator with its meaning.
type accumulator struct {
	runner.Accumulator
	expression
	// name follows the operator's in --drop-state. It is empty for the set of a DISTINCT argument.
	name       string
	typeDigest string
	// offset is the index of its first field in the state row.
	offset int
}

// countStar is the call that the planner adds to detect when a group has become empty.
var countStar = map[string]any{"call": "COUNT", "argList": []any{}, "filterArg": -1.0, "distinct": false, "ignoreNulls": false}

func resolveAccumulators(n *resolvedNode) []accumulator {
	calls := append(slices.Clone(getList(n.Properties, "aggCalls")), countStar)
	accumulators, offset, nameCounts := make([]accumulator, len(n.Accumulators)), 0, map[string]int{}
	for i, described := range n.Accumulators {
		a := accumulator{Accumulator: described, typeDigest: joinExpressions(mapItems(described.Types, parseText)).digest, offset: offset}
		if len(described.DistinctCalls) == 0 {
			a.expression = n.scope.resolveValue("", calls[i])
			a.name = makeUnique(formatWord(a.text), nameCounts)
		}
		// Each value of the set has a bit for each call, by position.
		for _, index := range described.DistinctCalls {
			arguments := map[string]any{"argList": getProperty(calls[index], "argList"), "filterArg": getProperty(calls[index], "filterArg")}
			a.digest = computeDigest(a.digest, n.scope.resolveValue("", arguments).digest)
		}
		accumulators[i], offset = a, offset+len(described.Types)
	}
	return accumulators
}

func (a accumulator) isEqual(other accumulator) bool {
	return a.digest == other.digest && a.typeDigest == other.typeDigest
}

// accumulatorMatch maps an aggregate's stored columns to its new ones.
type accumulatorMatch struct {
	// migration is nil if the state can be restored as it is.
	migration *runner.Migration
	// added start empty, whether they are new or reset.
	added, removed []accumulator
	// migrationBlocker explains why the state cannot be migrated exactly.
	migrationBlocker string
}

func matchAccumulators(old, next *operator, isReset func(accumulator) bool) accumulatorMatch {
	var match accumulatorMatch
	if slices.EqualFunc(old.accumulators, next.accumulators, accumulator.isEqual) && !slices.ContainsFunc(next.accumulators, isReset) {
		return match
	}
	migration := &runner.Migration{Fields: []int{}, StatePrefixes: map[string]string{}}
	isKept := make([]bool, len(next.accumulators))
	for i, a := range next.accumulators {
		oldIndex := slices.IndexFunc(old.accumulators, a.isEqual)
		keptCalls := filterItems(a.DistinctCalls, func(call int) bool { return isKept[call] })
		isKept[i] = oldIndex >= 0 && !isReset(a) && len(keptCalls) == len(a.DistinctCalls)
		switch {
		case isKept[i] && len(filterItems(old.accumulators, a.isEqual))+len(filterItems(next.accumulators, a.isEqual)) > 2:
			match.migrationBlocker = "several columns read as " + a.text + ", and drey cannot tell which is which"
		case isKept[i]:
			migration.StatePrefixes[old.accumulators[oldIndex].StatePrefix] = a.StatePrefix
		case len(keptCalls) > 0:
			match.migrationBlocker = next.accumulators[keptCalls[0]].text + " shares its set of distinct values with a column that is added or removed"
		case a.name != "":
			match.added = append(match.added, a)
		}
		for field := range a.Types {
			source := -1
			if isKept[i] {
				source = old.accumulators[oldIndex].offset + field
			}
			migration.Fields = append(migration.Fields, source)
		}
	}
	match.migration = migration
	match.removed = filterItems(old.accumulators, func(a accumulator) bool {
		return a.name != "" && !slices.ContainsFunc(next.accumulators, a.isEqual)
	})
	switch {
	case len(match.added) > 0 && next.node.inputs[0].output.isUpdating:
		match.migrationBlocker = cmp.Or(match.migrationBlocker, "its input retracts rows, which "+match.added[0].text+" would never have counted")
	case next.node.Updating:
		match.migrationBlocker = cmp.Or(match.migrationBlocker, "a window that fires early or late also stores its last result")
	}
	return match
}

func formatAccumulators(accumulators []accumulator) string {
	return joinExpressions(mapItems(accumulators, func(a accumulator) expression { return a.expression })).text
}
