package compat

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"drey/internal/flink/runner"
)

// table is a table that a plan reads or writes.
type table struct {
	name   expression
	isSink bool
	// location holds the options that identify its data, such as the connector and the topic.
	location map[string]expression
	// label is the same for a table of the old plan and its match in the new one.
	label string
}

// findTables returns each node's table, or nil. Nodes that use the same table share one value.
func findTables(plan []runner.PlanNode) (byNode, distinct []*table) {
	byLabel := map[string]*table{}
	for _, node := range plan {
		found := parseTable(node)
		if found != nil && byLabel[found.label] == nil {
			byLabel[found.label] = found
			distinct = append(distinct, found)
		} else if found != nil {
			found = byLabel[found.label]
		}
		byNode = append(byNode, found)
	}
	return byNode, distinct
}

func parseTable(node runner.PlanNode) *table {
	found := &table{isSink: isSink(node), location: map[string]expression{}}
	spec := getTableSpec(node)
	switch {
	case spec != nil:
		found.name = columnScope{}.resolveValue("name", getProperty(spec, "name"))
	case node.Properties["qualifiedName"] != nil:
		found.name = columnScope{}.resolveValue("name", node.Properties["qualifiedName"])
	case found.isSink:
		found.name = parseText("sink")
	default:
		return nil
	}
	options, _ := getProperty(spec, "location").(map[string]any)
	for key, value := range options {
		found.location[key] = parseText(fmt.Sprint(value))
	}
	if node.InputStream != "" {
		found.location["uid"] = parseText(node.InputStream)
	}
	parts := []string{fmt.Sprint(found.isSink), found.name.digest}
	for _, key := range slices.Sorted(maps.Keys(found.location)) {
		parts = append(parts, key, found.location[key].digest)
	}
	found.label = computeDigest(parts...)
	return found
}

func getTableSpec(node runner.PlanNode) any {
	for _, path := range [][]string{{"tableSourceSpec"}, {"tableSinkSpec"}, {"temporalTableSourceSpec", "tableSourceSpec"}} {
		if spec := getProperty(node.Properties, append(path, "contextResolvedTable")...); spec != nil {
			return spec
		}
	}
	return nil
}

func isSink(node runner.PlanNode) bool { return strings.HasSuffix(node.Kind, "Sink") }

// matchTables gives each new table the label of the matching old one: by location and name, else by either.
func matchTables(oldTables, newTables []*table) {
	isSameName := func(old, next *table) bool { return old.name.digest == next.name.digest }
	isSameData := func(old, next *table) bool { return len(diffLocations(old, next)) == 0 }
	isSameTable := func(old, next *table) bool { return old.label == next.label }
	isExtended := func(old, next *table) bool { return isSameName(old, next) && isSameData(old, next) }
	oldTables, newTables = slices.Clone(oldTables), slices.Clone(newTables)
	for _, matches := range []func(old, next *table) bool{isSameTable, isExtended, isSameData, isSameName} {
		isPair := func(old, next *table) bool { return old.isSink == next.isSink && matches(old, next) }
		for _, next := range slices.Clone(newTables) {
			candidates := filterItems(oldTables, func(old *table) bool { return isPair(old, next) })
			if len(candidates) == 1 && len(filterItems(newTables, func(competitor *table) bool { return isPair(candidates[0], competitor) })) == 1 {
				next.label = candidates[0].label
				oldTables = filterItems(oldTables, func(old *table) bool { return old != candidates[0] })
				newTables = filterItems(newTables, func(other *table) bool { return other != next })
			}
		}
	}
}

func filterItems[T any](items []T, predicate func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if predicate(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func mapItems[T, R any](items []T, convert func(T) R) []R {
	converted := make([]R, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// diffLocations lists the options by which positions in the old table mean nothing in the new one.
func diffLocations(old, next *table) []string {
	options := maps.Clone(old.location)
	maps.Copy(options, next.location)
	return filterItems(slices.Sorted(maps.Keys(options)), func(key string) bool {
		before, after := old.location[key], next.location[key]
		if before.digest == after.digest {
			return false
		}
		oldItems, newItems := splitOption(before.text), splitOption(after.text)
		keptCount := len(filterItems(oldItems, func(item string) bool { return slices.Contains(newItems, item) && !strings.Contains(item, "${") }))
		switch key {
		case "topic", "topics", "partitions":
			return keptCount < len(oldItems) || len(oldItems) == 0 // Topics may be added.
		case "properties.bootstrap.servers":
			return keptCount == 0 // One common broker shows that it is the same cluster.
		}
		return true
	})
}

func splitOption(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ';' || r == ' ' })
}
