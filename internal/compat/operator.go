package compat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"drey/internal/flink/runner"
	"drey/internal/lazyregexp"
)

const materializerRole = "SinkMaterializer"

// operator is an operator that may have state, with the fingerprint of that state.
type operator struct {
	runner.PlanOperator
	node *resolvedNode
	// clauses define the meaning of its state, and layout its serialized form.
	clauses, layout []clause
	clausesDigest   string
	accumulators    []accumulator
	// sinks are the tables of the INSERTs that it is part of.
	sinks []*table
	// name is the word that --drop-state takes. The operators of one sink share it.
	name string
}

// layoutProperties select the data structures of a state. Each has the value that a Flink without it implies.
var layoutProperties = []struct {
	name, clause string
	implied      any
}{
	{"leftUpsertKeys", "unique key", []any{}}, {"rightUpsertKeys", "unique key", []any{}}, {"inputUpsertKey", "unique key", []any{}},
	{"rankStrategy", "ranking strategy", nil}, {"outputInsertOnly", "implementation, which mini-batch selects,", false},
	{"unboundedOverVersion", "table.exec.unbounded-over.version", 1.0},
	{"upsertMaterializeStrategy", "table.exec.sink.upsert-materialize-strategy.type", "LEGACY"},
}

func findOperators(nodes []*resolvedNode) []*operator {
	sinksByNode := map[*resolvedNode][]*table{}
	var operators []*operator
	for _, n := range slices.Backward(nodes) {
		if isSink(n.PlanNode) {
			sinksByNode[n] = []*table{n.table}
		}
		for _, input := range n.inputs {
			missing := filterItems(sinksByNode[n], func(sink *table) bool { return !slices.Contains(sinksByNode[input], sink) })
			sinksByNode[input] = append(missing, sinksByNode[input]...)
		}
	}
	for _, n := range nodes {
		if !slices.Contains(transparentKinds, n.Kind) {
			for _, described := range n.Operators {
				o := newOperator(n, described, sinksByNode[n])
				o.clausesDigest = digestClauses(o.clauses)
				operators = append(operators, o)
			}
		}
	}
	return operators
}

func newOperator(n *resolvedNode, described runner.PlanOperator, sinks []*table) *operator {
	o := &operator{PlanOperator: described, node: n, sinks: sinks, clauses: slices.Clone(n.clauses)}
	switch {
	case o.isSource():
		return o
	case o.isWriter():
		o.clauses = nil
		return o
	case n.isAggregate():
		o.accumulators = resolveAccumulators(n)
		keyColumns := n.Columns[:len(getList(n.Properties, "grouping"))]
		o.layout = []clause{{"GROUP BY type", resolveTypes(keyColumns)}}
		return o
	case o.Role == materializerRole:
		o.clauses = append(o.clauses, clause{"primary key", n.scope.resolveValue("", getProperty(getTableSpec(n.PlanNode), "primaryKey"))})
	}
	var storedColumns []runner.PlanColumn
	for _, input := range n.inputs {
		storedColumns = append(storedColumns, input.Columns...)
	}
	o.clauses = append(o.clauses, clause{"stored columns", joinExpressions(n.scope.columns)})
	o.layout = []clause{{"stored types", resolveTypes(storedColumns)}}
	// DO ERROR and DO NOTHING take another operator than DO DEDUPLICATE and the default do.
	behavior := getProperty(n.Properties, "conflictStrategy", "behavior")
	o.layout = append(o.layout, clause{"ON CONFLICT clause", n.scope.resolveValue("", behavior == "ERROR" || behavior == "NOTHING")})
	for _, property := range layoutProperties {
		value := n.Properties[property.name]
		if value == nil {
			value = property.implied
		}
		o.layout = appendClause(o.layout, property.clause, n.scope.resolveValue(property.name, value))
	}
	return o
}

func resolveTypes(columns []runner.PlanColumn) expression {
	return joinExpressions(mapItems(columns, func(column runner.PlanColumn) expression { return parseText(column.Type) }))
}

func (o *operator) isSource() bool { return len(o.node.inputs) == 0 }

// isWriter reports whether the operator writes or commits a sink's rows.
func (o *operator) isWriter() bool { return isSink(o.node.PlanNode) && o.Role != materializerRole }

func (o *operator) getKindName() string {
	if o.Role == materializerRole {
		return "upsert materializer"
	}
	return o.node.getKindName()
}

// listTTLFlags returns, for each of the operator's states, whether its values carry a timestamp.
func (o *operator) listTTLFlags() []bool {
	return mapItems(getList(o.node.Properties, "stateMetadataList"), func(state any) bool { return getProperty(state, "stateTtl") != "PT0S" })
}

// formatDescription names the operator by its INSERT, table and clause.
func (o *operator) formatDescription() string {
	sinkNames := mapItems(o.sinks, func(sink *table) string { return sink.name.text })
	text := "INSERT INTO " + strings.Join(sinkNames, ", ") + ": " + o.getKindName()
	if o.isSource() {
		return text + " " + o.node.output.rows.text
	}
	var parts []string
	for _, c := range o.clauses {
		switch {
		case strings.HasSuffix(c.name, " BY") && c.text != "":
			parts = append(parts, c.name+" "+c.text)
		case c.name == "window":
			parts = append(parts, c.text)
		case c.name == "join key":
			parts = append(parts, "ON "+c.text)
		}
	}
	return strings.Join(append([]string{text}, parts...), ", ")
}

var nonWordCharacters = lazyregexp.New(`[^\pL\pN_]+`)

// formatWord returns a text that needs no shell quoting.
func formatWord(text string) string {
	return strings.Trim(nonWordCharacters().ReplaceAllString(strings.ToLower(text), "-"), "-")
}

// nameOperators names each operator TABLE.KIND, with a number where that is not unique.
func nameOperators(operators []*operator) {
	type group struct {
		node *resolvedNode
		kind string
	}
	names, counts := map[group]string{}, map[string]int{}
	for _, o := range operators {
		key := group{o.node, o.getKindName()}
		if names[key] == "" {
			tableName := "values"
			if o.isSource() && o.node.table != nil {
				tableName = o.node.table.name.text
			} else if !o.isSource() {
				tableName = slices.MinFunc(o.sinks, func(a, b *table) int { return cmp.Compare(a.name.text, b.name.text) }).name.text
			}
			names[key] = makeUnique(formatWord(tableName)+"."+formatWord(key.kind), counts)
		}
		o.name = names[key]
	}
}

func makeUnique(name string, counts map[string]int) string {
	if counts[name]++; counts[name] > 1 {
		return fmt.Sprintf("%s-%d", name, counts[name])
	}
	return name
}
