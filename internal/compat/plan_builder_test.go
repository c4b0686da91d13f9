package compat

import (
	"fmt"
	"slices"
	"strings"

	"drey/internal/flink/runner"
)

type object = map[string]any

// planBuilder writes plans in the runner's format. Operator ids are positional, as Flink's are.
type planBuilder struct{ nodes []runner.PlanNode }

func (b *planBuilder) addNode(kind string, columnNames []string, properties object, inputs ...int) int {
	node := runner.PlanNode{Kind: kind, Inputs: inputs, Properties: properties, Operators: []runner.PlanOperator{{ID: fmt.Sprint("op", len(b.nodes))}}}
	for _, name := range columnNames {
		node.Columns = append(node.Columns, runner.PlanColumn{Name: name, Type: "INT"})
	}
	b.nodes = append(b.nodes, node)
	return len(b.nodes) - 1
}

func (b *planBuilder) getColumnNames(index int) (names []string) {
	for _, column := range b.nodes[index].Columns {
		names = append(names, column.Name)
	}
	return names
}

func (b *planBuilder) findColumn(input int, name string) float64 {
	return float64(slices.Index(b.getColumnNames(input), name))
}

func describeTable(name string, location object) object {
	return object{"contextResolvedTable": object{"name": name, "location": location}}
}

func (b *planBuilder) addSource(name, topic, servers string) int {
	location := object{"connector": "kafka", "topic": topic, "properties.bootstrap.servers": servers}
	return b.addNode("TableSourceScan", []string{"shop", "region", "items", "cents"}, object{"tableSourceSpec": describeTable(name, location)})
}

func (b *planBuilder) addSink(name string, input int) {
	b.addNode("Sink", nil, object{"tableSinkSpec": describeTable(name, object{"connector": "jdbc", "table-name": name})}, input)
}

// addFilter keeps the rows whose column is above a limit.
func (b *planBuilder) addFilter(input int, column string, limit int) int {
	var projection []any
	for i := range b.nodes[input].Columns {
		projection = append(projection, object{"input": float64(i)})
	}
	condition := object{"call": ">", "operands": []any{object{"input": b.findColumn(input, column)}, object{"literal": fmt.Sprint(limit)}}}
	return b.addNode("Calc", b.getColumnNames(input), object{"projection": projection, "condition": condition}, input)
}

// addAggregate takes calls such as "SUM items", and names their columns v0, v1 and so on.
func (b *planBuilder) addAggregate(input int, key string, calls ...string) int {
	names := []string{key}
	var described []any
	var accumulators []runner.Accumulator
	for i, call := range calls {
		function, argument, _ := strings.Cut(call, " ")
		names = append(names, fmt.Sprint("v", i))
		described = append(described, object{"call": function, "argList": []any{b.findColumn(input, argument)}, "filterArg": -1.0})
		accumulators = append(accumulators, runner.Accumulator{Types: []string{"INT"}, StatePrefix: fmt.Sprintf("agg%d$", i)})
	}
	ttl := []any{object{"stateTtl": "PT0S"}}
	index := b.addNode("GroupAggregate", names, object{"grouping": []any{b.findColumn(input, key)}, "aggCalls": described, "stateMetadataList": ttl}, input)
	b.nodes[index].Accumulators = accumulators
	return index
}

func buildPlan(build func(*planBuilder)) []runner.PlanNode {
	var b planBuilder
	build(&b)
	return b.nodes
}

func comparePlans(old, next func(*planBuilder), arguments ...string) PlanResult {
	createMatcher := func(flag string) func(name, id string) bool {
		return func(name, _ string) bool { return slices.Contains(arguments, flag+" "+name) }
	}
	return PlanComparison{
		Old: buildPlan(old), New: buildPlan(next), HasState: func(string) bool { return false }, AssumesState: true,
		IsDropped: createMatcher("drop"), IsKept: createMatcher("keep"), CanMigrate: true,
	}.Compare()
}

// summarizeChanges lists what is not simply compatible. An exclamation mark stands for a rejection.
func summarizeChanges(result PlanResult) string {
	var parts []string
	for _, change := range result.Changes {
		if change.Remedy != "" {
			parts = append(parts, fmt.Sprintf("%s %s!", change.Operator, change.Status))
		} else if change.Status != Compatible {
			parts = append(parts, fmt.Sprintf("%s %s", change.Operator, change.Status))
		}
	}
	return strings.Join(parts, ", ")
}
