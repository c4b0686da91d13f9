package compat

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// clause is one part of an operator's meaning, under the name that a SQL author knows.
type clause struct {
	name string
	expression
}

// clauseProperties maps the path of a property to the clause that it comes from.
var clauseProperties = []struct{ path, clause string }{
	{"grouping", "GROUP BY"},
	{"windowing", "window"}, {"window", "window"}, {"windowingStrategy", "window"}, {"leftWindowing", "window"}, {"rightWindowing", "window"},
	{"joinType", "join type"}, {"joinSpec.joinType", "join type"},
	{"intervalJoinSpec", "join condition"}, {"leftTimeAttributeIndex", "FOR SYSTEM_TIME"}, {"rightTimeAttributeIndex", "FOR SYSTEM_TIME"},
	{"partitionSpec", "PARTITION BY"}, {"partitionKeys", "PARTITION BY"}, {"uniqueKeys", "PARTITION BY"},
	{"sortSpec", "ORDER BY"}, {"orderKey", "ORDER BY"}, {"keepLastRow", "sort direction"}, {"isRowtime", "time attribute"},
	{"rankType", "rank function"}, {"rankRange", "row limit"},
	{"overSpec", "OVER clause"}, {"matchSpec", "MATCH_RECOGNIZE clause"}, {"invocation", "function call"},
}

func (n *resolvedNode) resolveClauses() []clause {
	if _, isKnown := kindNames[n.Kind]; !isKnown {
		properties := maps.Clone(n.Properties)
		maps.DeleteFunc(properties, func(name string, _ any) bool { return slices.Contains(tuningProperties, name) })
		definition := []expression{n.scope.resolveValue("", properties), joinExpressions(n.scope.columns)}
		return []clause{{"definition", expression{digest: joinExpressions(definition).digest}}}
	}
	var clauses []clause
	for _, property := range clauseProperties {
		path := strings.Split(property.path, ".")
		if value := getProperty(n.Properties, path...); value != nil {
			clauses = appendClause(clauses, property.clause, n.scope.resolveValue(path[len(path)-1], value))
		}
	}
	rightKeys, filtersNulls := getList(n.Properties, "joinSpec", "rightKeys"), getList(n.Properties, "joinSpec", "filterNulls")
	for i, leftKey := range getList(n.Properties, "joinSpec", "leftKeys") {
		left, right := n.scope.resolveValue("leftKeys", leftKey), n.scope.resolveValue("rightKeys", rightKeys[i])
		clauses = appendClause(clauses, "join key", expression{computeDigest(left.digest, right.digest, fmt.Sprint(filtersNulls[i])), left.text + " = " + right.text})
	}
	if condition := getProperty(n.Properties, "joinSpec", "nonEquiCondition"); condition != nil && !n.isInnerJoin() {
		clauses = appendClause(clauses, "join condition", n.scope.resolveValue("", condition))
	}
	if n.Kind == "LookupJoin" {
		clauses = appendClause(clauses, "join key", n.resolveLookupKeys())
	}
	if n.hasZonedWindow() {
		clauses = appendClause(clauses, "table.local-time-zone", parseText(n.TimeZone))
	}
	return clauses
}

func appendClause(clauses []clause, name string, value expression) []clause {
	if last := len(clauses) - 1; last >= 0 && clauses[last].name == name {
		clauses[last].expression = joinExpressions([]expression{clauses[last].expression, value})
		return clauses
	}
	return append(clauses, clause{name, value})
}

func digestClauses(clauses []clause) string {
	var parts []string
	for _, c := range clauses {
		parts = append(parts, c.name, c.digest)
	}
	return computeDigest(parts...)
}

func (n *resolvedNode) isInnerJoin() bool {
	return getProperty(n.Properties, "joinSpec", "joinType") == "INNER"
}

// hasZonedWindow reports whether the time zone decides where the node's windows begin.
func (n *resolvedNode) hasZonedWindow() bool {
	for _, property := range []string{"windowing", "windowingStrategy", "leftWindowing"} {
		if strings.Contains(fmt.Sprint(getProperty(n.Properties, property, "timeAttributeType")), "LTZ") {
			return true
		}
	}
	index, isLegacyWindow := getProperty(n.Properties, "window", "timeAttribute", "input").(float64)
	return isLegacyWindow && strings.Contains(n.inputs[0].Columns[int(index)].Type, "LTZ")
}

func (n *resolvedNode) getLookupScope() columnScope {
	names := getList(n.Properties, "temporalTableSourceSpec", "outputType", "fieldNames")
	return columnScope{columns: mapItems(names, func(name any) expression { return qualifyColumn(n.table.label, parseText(fmt.Sprint(name))) })}
}

func (n *resolvedNode) resolveLookupKeys() expression {
	var keys []expression
	for i, column := range n.getLookupScope().columns {
		if key := getProperty(n.Properties, "lookupKeys", fmt.Sprint(i)); key != nil {
			value := []any{map[string]any{"input": getProperty(key, "index"), "constant": getProperty(key, "literal")}}
			keys = append(keys, column, n.scope.resolveValue("", value))
		}
	}
	return joinExpressions(keys)
}
