package compat

import (
	"fmt"
	"slices"
	"strings"
)

func (n *resolvedNode) resolveSource() {
	if n.table == nil {
		n.output.rows = expression{n.scope.resolveValue("", n.Properties).digest, "VALUES"}
	} else {
		n.output.rows = expression{n.table.label, n.table.name.text}
	}
	for _, column := range n.Columns {
		resolved := qualifyColumn(n.output.rows.digest, parseText(column.Name))
		if key, isMetadata := getProperty(getTableSpec(n.PlanNode), "metadataKeys", resolved.text).(string); isMetadata {
			resolved.digest = computeDigest(n.output.rows.digest, "metadata", parseText(key).digest)
		}
		n.output.columns = append(n.output.columns, resolved)
	}
}

func qualifyColumn(owner string, column expression) expression {
	return expression{computeDigest(owner, column.digest), column.text}
}

// resolveUnion disregards the order of the branches.
func (n *resolvedNode) resolveUnion() {
	combine := func(selectExpression func(relation) expression) expression {
		var branches []expression
		for _, input := range n.inputs {
			branch := input.output
			identity := []string{branch.rows.digest}
			// Only their filters distinguish branches that compute a column differently from the same rows.
			if slices.ContainsFunc(n.inputs, func(other *resolvedNode) bool {
				return other.output.rows.digest == branch.rows.digest && selectExpression(other.output).digest != selectExpression(branch).digest
			}) {
				identity = append(identity, branch.filters...)
			}
			branches = append(branches, qualifyColumn(computeDigest(identity...), selectExpression(branch)))
		}
		slices.SortFunc(branches, func(a, b expression) int { return strings.Compare(a.digest, b.digest) })
		return joinExpressions(branches)
	}
	n.output.rows = combine(func(branch relation) expression { return branch.rows })
	for i, column := range n.Columns {
		combined := combine(func(branch relation) expression { return branch.columns[i] })
		n.output.columns = append(n.output.columns, expression{combined.digest, parseText(column.Name).text})
	}
}

func (n *resolvedNode) projectColumns() []expression {
	projection, projects := getList(n.Properties, "projection"), getList(n.Properties, "projects")
	if n.Kind != "Calc" && n.Kind != "Expand" {
		return n.scope.columns
	}
	columns := make([]expression, len(n.Columns))
	for i, column := range n.Columns {
		if n.Kind == "Calc" {
			columns[i] = n.scope.resolveValue("", projection[i])
		} else {
			columns[i] = n.scope.resolveValue("", mapItems(projects, func(project any) any { return getList(project)[i] }))
		}
		// A computed column is shown by its name, unless the planner generated that name.
		isComputed := n.Kind == "Expand" || getProperty(projection[i], "input") == nil
		if name := parseText(column.Name).text; isComputed && !strings.Contains(name, "$") {
			columns[i].text = name
		}
	}
	return columns
}

// deriveColumns returns the columns of a node that has clauses.
func (n *resolvedNode) deriveColumns() []expression {
	var columns []expression
	rows := n.output.rows.digest
	_, isKnown := kindNames[n.Kind]
	switch {
	case n.isAggregate():
		for _, index := range getList(n.Properties, "grouping") {
			columns = append(columns, n.scope.resolveValue("grouping", index))
		}
		for _, call := range getList(n.Properties, "aggCalls") {
			columns = append(columns, qualifyColumn(rows, n.scope.resolveValue("", call)))
		}
		for _, property := range getList(n.Properties, "namedWindowProperties") {
			bound := n.scope.resolveValue("", getProperty(property, "property", "class"))
			columns = append(columns, expression{computeDigest(rows, bound.digest), fmt.Sprint(getProperty(property, "name"))})
		}
	case n.Kind == "LookupJoin":
		lookup := n.getLookupScope()
		columns = slices.Clone(n.scope.columns)
		for _, projected := range getList(n.Properties, "projectionOnTemporalTable") {
			columns = append(columns, lookup.resolveValue("", projected))
		}
		if n.Properties["projectionOnTemporalTable"] == nil {
			columns = append(columns, lookup.columns...)
		}
		for i := len(n.scope.columns); i < len(columns); i++ {
			columns[i] = qualifyColumn(rows, columns[i])
		}
	case isKnown && n.Kind != "Match":
		columns = slices.Clone(n.scope.columns)
	}
	columns = columns[:min(len(columns), len(n.Columns))]
	for i, column := range n.Columns[len(columns):] {
		columns = append(columns, expression{computeDigest(rows, fmt.Sprint(i)), parseText(column.Name).text})
	}
	return columns
}
