package compat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// compareState sets isRestored on an Incompatible decision if Flink could nevertheless read the state.
func (c PlanComparison) compareState(old, next *operator) stateDecision {
	if next.isSource() || next.isWriter() {
		return compareTables(old, next)
	}
	differences, layoutDifferences := diffClauses(old.clauses, next.clauses), diffClauses(old.layout, next.layout)
	togglesTTL := slices.Contains(old.listTTLFlags(), true) != slices.Contains(next.listTTLFlags(), true) ||
		len(old.listTTLFlags()) == len(next.listTTLFlags()) && !slices.Equal(old.listTTLFlags(), next.listTTLFlags())
	if togglesTTL && !c.CanToggleTTL {
		layoutDifferences = append(layoutDifferences, "state TTL is turned on or off, which takes Flink 2.2 (2.1 with RocksDB)")
	}
	if len(layoutDifferences) > 0 {
		if len(differences) == 0 {
			differences = layoutDifferences
		}
		return stateDecision{status: Incompatible, detail: strings.Join(differences, "; ")}
	}
	decision := c.compareColumns(old, next)
	if len(differences) > 0 {
		isReadable := decision.status == Compatible
		return stateDecision{status: Incompatible, detail: strings.Join(differences, "; "), isRestored: isReadable, migration: decision.migration}
	}
	if decision.status == Compatible && !haveSameFilters(old, next) {
		decision.detail = strings.TrimPrefix(decision.detail+"; a filter before it changed, and rows that passed the old one stay counted", "; ")
	}
	return decision
}

func compareTables(old, next *operator) stateDecision {
	if old.node.table == nil || next.node.table == nil {
		if old.node.output.rows.digest != next.node.output.rows.digest {
			return stateDecision{status: Incompatible, detail: "its rows changed"}
		}
		return stateDecision{status: Compatible, isRestored: true}
	}
	var differences []string
	keys := diffLocations(old.node.table, next.node.table)
	for _, key := range keys {
		// A sink's state is its uncommitted output. That is tied to a directory, but is committed at its original location.
		if next.isSource() || slices.Contains([]string{"connector", "path", "format"}, key) {
			differences = append(differences, describeDifference("'"+key+"'", old.node.table.location[key], next.node.table.location[key]))
		}
	}
	if len(differences) == 0 {
		return stateDecision{status: Compatible, isRestored: true}
	}
	// Flink would go on reading a topic for which it has offsets.
	readsOldTopic := next.isSource() && slices.Contains(keys, "topic")
	isReadable := !slices.Contains(keys, "connector") && !slices.Contains(keys, "format") && !readsOldTopic
	return stateDecision{status: Incompatible, detail: strings.Join(differences, "; "), isRestored: isReadable}
}

func (c PlanComparison) compareColumns(old, next *operator) stateDecision {
	getName := func(a accumulator) string { return next.name + "/" + a.name }
	isDropped := func(a accumulator) bool { return a.name != "" && c.IsDropped(getName(a), "") }
	match := matchAccumulators(old, next, isDropped)
	if match.migration == nil {
		return stateDecision{status: Compatible, isRestored: true}
	}
	hasSameTypes := slices.EqualFunc(old.accumulators, next.accumulators, func(a, b accumulator) bool { return a.typeDigest == b.typeDigest })
	if isKeptByPosition := len(match.added) > 0 && hasSameTypes && c.IsKept(next.name, old.ID); isKeptByPosition && !slices.ContainsFunc(next.accumulators, isDropped) {
		return stateDecision{status: Compatible, isRestored: true, detail: "its columns are kept by position, as asked"}
	}
	var parts, flags []string
	if len(match.removed) > 0 {
		parts = append(parts, "removes "+formatAccumulators(match.removed))
	}
	if len(match.added) > 0 {
		parts = append(parts, formatAccumulators(match.added)+" starts empty")
	}
	decision := stateDecision{status: Incompatible, detail: cmp.Or(strings.Join(parts, "; "), "its columns are reordered")}
	for _, added := range filterItems(match.added, func(a accumulator) bool { return !isDropped(a) }) {
		flags = append(flags, "--drop-state "+getName(added))
	}
	switch {
	case match.migrationBlocker != "":
		decision.detail += "; the state cannot be migrated, since " + match.migrationBlocker
	case !c.CanMigrate:
		decision.detail += "; that migration needs a savepoint or a checkpoint of the heap backend"
		decision.remedy = "resume the old release with drey restart and then make the change, or start it empty with --drop-state " + next.name
	case len(flags) > 0:
		decision.remedy = "accept that with " + strings.Join(flags, " ") + "; the other columns keep their values"
		if hasSameTypes && formatAccumulators(match.added) == formatAccumulators(match.removed) {
			decision.remedy += ". If the old values are still right, use --keep-state " + next.name
		}
	default:
		isReset := func(a accumulator) bool { return slices.ContainsFunc(old.accumulators, a.isEqual) }
		decision.status, decision.isRestored, decision.migration = Compatible, true, match.migration
		decision.detail, decision.losesRows = "migrated: "+decision.detail, slices.ContainsFunc(match.added, isReset)
	}
	return decision
}

// diffClauses leaves out the stored columns if the query changed in another way too, which is then their cause.
func diffClauses(old, next []clause) []string {
	find := func(clauses []clause, name string) expression {
		if index := slices.IndexFunc(clauses, func(c clause) bool { return c.name == name }); index >= 0 {
			return clauses[index].expression
		}
		return expression{}
	}
	var differences, compared []string
	for _, c := range slices.Concat(next, old) {
		before, after := find(old, c.name), find(next, c.name)
		isConsequence := len(differences) > 0 && strings.HasPrefix(c.name, "stored ")
		if before.digest != after.digest && !slices.Contains(compared, c.name) && !isConsequence {
			differences = append(differences, describeDifference(c.name, before, after))
		}
		compared = append(compared, c.name)
	}
	return differences
}

func describeDifference(name string, before, after expression) string {
	switch {
	case before.text != after.text:
		return fmt.Sprintf("its %s changed from %s to %s", name, cmp.Or(before.text, "none"), cmp.Or(after.text, "none"))
	case name == "input":
		return "an operator before it changed, so its rows mean something else"
	case after.text != "":
		return fmt.Sprintf("its %s (%s) is defined differently", name, after.text)
	}
	return "its " + name + " changed"
}
