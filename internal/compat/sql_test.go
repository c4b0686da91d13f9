package compat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"drey/internal/flink/runner"
)

type buildFunc = func(*planBuilder)

func readTopic(table, topic, servers string) buildFunc {
	return func(b *planBuilder) {
		b.addSink("revenue", b.addAggregate(b.addSource(table, topic, servers), "shop", "SUM items"))
	}
}

func aggregateBy(key string, calls ...string) buildFunc {
	return func(b *planBuilder) {
		b.addSink("revenue", b.addAggregate(b.addSource("orders", "a", "x"), key, calls...))
	}
}

// aggregateTwice filters the first aggregate's updating output if limit is positive.
func aggregateTwice(limit int, outerCalls ...string) buildFunc {
	return func(b *planBuilder) {
		inner := b.addAggregate(b.addSource("orders", "a", "x"), "shop", "SUM items", "SUM cents")
		if limit > 0 {
			inner = b.addFilter(inner, "v0", limit)
		}
		b.addSink("revenue", b.addAggregate(inner, "v0", outerCalls...))
	}
}

// filterInto has an INSERT into each sink, with a filter of its own.
func filterInto(sinks string, limits ...int) buildFunc {
	return func(b *planBuilder) {
		source := b.addSource("orders", "a", "x")
		for i, sink := range strings.Fields(sinks) {
			b.addSink(sink, b.addAggregate(b.addFilter(source, "cents", limits[i]), "shop", "SUM items"))
		}
	}
}

// joinTwice groups by a column of one of two joins with the same table.
func joinTwice(key string) buildFunc {
	return func(b *planBuilder) {
		rows, users := b.addSource("orders", "a", "x"), b.addNode("TableSourceScan", []string{"id"}, object{"tableSourceSpec": describeTable("users", nil)})
		for i, alias := range []string{"buyer", "seller"} {
			spec := object{"joinType": "INNER", "leftKeys": []any{float64(i)}, "rightKeys": []any{0.0}, "filterNulls": []any{true}}
			rows = b.addNode("Join", append(b.getColumnNames(rows), alias), object{"joinSpec": spec}, rows, users)
		}
		b.addSink("revenue", b.addAggregate(rows, key, "SUM items"))
	}
}

func TestUnchangedPlanNeedsNoStateEdits(t *testing.T) {
	for _, plan := range []buildFunc{aggregateBy("shop", "SUM items", "SUM items"), joinTwice("buyer"), filterInto("a a b", 1, 1, 1), aggregateTwice(1, "SUM v1")} {
		for _, restore := range comparePlans(plan, plan).Restores {
			if restore.From != restore.Operator || restore.Migration != nil {
				t.Errorf("%s restores %s with the migration %v", restore.Operator, restore.From, restore.Migration)
			}
		}
	}
}

func TestCompareClassifiesEachEdit(t *testing.T) {
	base := aggregateBy("shop", "SUM items")
	withTTL := func(b *planBuilder) {
		base(b)
		b.nodes[1].Properties["stateMetadataList"] = []any{object{"stateTtl": "PT1H"}}
	}
	for name, testCase := range map[string]struct {
		old, next buildFunc
		arguments []string
		expected  string
	}{
		"unchanged":                   {base, base, nil, ""},
		"renamed table":               {base, readTopic("purchases", "a", "x"), nil, ""},
		"added topic and broker":      {base, readTopic("orders", "a;b", "y,x"), nil, ""},
		"another topic":               {base, readTopic("orders", "b", "x"), nil, "orders.source incompatible!"},
		"another topic, reset":        {base, readTopic("orders", "b", "x"), []string{"drop orders.source"}, "orders.source dropped"},
		"another topic, not kept":     {base, readTopic("orders", "b", "x"), []string{"keep orders.source"}, "orders.source incompatible!"},
		"another cluster":             {base, readTopic("orders", "a", "y"), nil, "orders.source incompatible!"},
		"renamed cluster, kept":       {base, readTopic("orders", "a", "y"), []string{"keep orders.source"}, ""},
		"topic from a variable":       {base, readTopic("orders", "${TOPIC}\x00"+parseText("a").digest, "x"), nil, ""},
		"variable with new value":     {readTopic("orders", "${T}\x001", "x"), readTopic("orders", "${T}\x002", "x"), nil, "orders.source incompatible!"},
		"another key":                 {base, aggregateBy("region", "SUM items"), nil, "revenue.aggregate incompatible!"},
		"another function":            {base, aggregateBy("shop", "MAX items"), nil, "revenue.aggregate incompatible!"},
		"another function, accepted":  {base, aggregateBy("shop", "MAX items"), []string{"drop revenue.aggregate/max-items"}, ""},
		"column kept by position":     {base, aggregateBy("shop", "MAX items"), []string{"keep revenue.aggregate"}, ""},
		"added column is not kept":    {base, aggregateBy("shop", "SUM items", "MAX items"), []string{"keep revenue.aggregate"}, "revenue.aggregate incompatible!"},
		"indistinguishable columns":   {aggregateBy("shop", "SUM items", "SUM items"), aggregateBy("shop", "MAX items", "SUM items"), []string{"drop revenue.aggregate/max-items"}, "revenue.aggregate incompatible!"},
		"other side of a double join": {joinTwice("buyer"), joinTwice("seller"), nil, "revenue.aggregate incompatible!"},
		"TTL on an old Flink":         {base, withTTL, nil, "revenue.aggregate incompatible!"},

		"new INSERT above an equal one": {filterInto("a", 1), filterInto("b a", 2, 1), nil, "b.aggregate new"},
		"new INSERT takes old filter":   {filterInto("a", 1), filterInto("b a", 1, 2), nil, "b.aggregate new"},
		"another sink":                  {filterInto("a", 1), filterInto("b", 1), nil, ""},
		"another sink and filter":       {filterInto("a", 1), filterInto("b", 2), nil, "b.aggregate new, a.aggregate dropped!"},
		"one of two filters changes":    {filterInto("a a", 1, 2), filterInto("a a", 3, 1), nil, ""},
		"both filters change":           {filterInto("a a", 1, 2), filterInto("a a", 3, 4), nil, "a.aggregate incompatible!"},

		"filter on updating rows": {aggregateTwice(1, "SUM v1"), aggregateTwice(2, "SUM v1"), nil, "revenue.aggregate-2 incompatible!"},
		"column on updating rows": {
			aggregateTwice(0, "SUM v1"), aggregateTwice(0, "SUM v1", "MAX v1"), []string{"drop revenue.aggregate-2/max-sum-cents"}, "revenue.aggregate-2 incompatible!"},
		"reset of an input that retracts": {
			aggregateTwice(0, "SUM v1"), aggregateTwice(0, "SUM v1"), []string{"drop revenue.aggregate"}, "revenue.aggregate dropped, revenue.aggregate-2 incompatible!"},
		"new operator below one that retracts": {aggregateBy("shop", "SUM items", "SUM cents"), aggregateTwice(0, "SUM v1"), nil, "revenue.aggregate-2 new!"},
	} {
		if actual := summarizeChanges(comparePlans(testCase.old, testCase.next, testCase.arguments...)); actual != testCase.expected {
			t.Errorf("%s: got %q, expected %q", name, actual, testCase.expected)
		}
	}
}

func findRestore(result PlanResult, operatorID string) runner.StateEdit {
	return result.Restores[slices.IndexFunc(result.Restores, func(edit runner.StateEdit) bool { return edit.Operator == operatorID })]
}

func TestEachAccumulatorFollowsItsCall(t *testing.T) {
	calls := []string{"SUM items", "SUM cents", "MAX items", "MAX cents", "MIN items"}
	rapid.Check(t, func(t *rapid.T) {
		selection := rapid.SliceOfNDistinct(rapid.SampledFrom(calls), 1, len(calls), rapid.ID)
		oldCalls, newCalls := selection.Draw(t, "old"), selection.Draw(t, "new")
		var dropArguments []string
		var expected []int
		for _, call := range newCalls {
			if expected = append(expected, slices.Index(oldCalls, call)); !slices.Contains(oldCalls, call) {
				dropArguments = append(dropArguments, "drop revenue.aggregate/"+formatWord(call))
			}
		}
		old, next := aggregateBy("shop", oldCalls...), aggregateBy("shop", newCalls...)
		if isRejected := summarizeChanges(comparePlans(old, next)) != ""; isRejected != (len(dropArguments) > 0) {
			t.Fatalf("rejected without --drop-state: %v, with %d new columns", isRejected, len(dropArguments))
		}
		migration := findRestore(comparePlans(old, next, dropArguments...), "op1").Migration
		if slices.Equal(oldCalls, newCalls) != (migration == nil) || migration != nil && !slices.Equal(migration.Fields, expected) {
			t.Fatalf("the migration is %+v, expected the fields %v", migration, expected)
		}
	})
}

func TestStateFollowsItsInsertInAnyOrder(t *testing.T) {
	sinks := []string{"a", "b", "c", "d", "e"}
	rapid.Check(t, func(t *rapid.T) {
		limits := rapid.SliceOfN(rapid.IntRange(0, 2), len(sinks), len(sinks))
		order := rapid.Permutation(sinks).Draw(t, "order")
		result := comparePlans(filterInto(strings.Join(sinks, " "), limits.Draw(t, "old")...), filterInto(strings.Join(order, " "), limits.Draw(t, "new")...))
		getAggregateID := func(index int) string { return fmt.Sprint("op", 2+3*index) }
		for i, sink := range order {
			if actual, expected := findRestore(result, getAggregateID(i)).From, getAggregateID(slices.Index(sinks, sink)); actual != expected {
				t.Fatalf("the aggregate of %s restores %s, expected %s", sink, actual, expected)
			}
		}
	})
}

func BenchmarkCompare(b *testing.B) {
	for _, insertCount := range []int{3, 300} {
		var sinks string
		limits := make([]int, insertCount)
		for i := range limits {
			sinks, limits[i] = fmt.Sprint(sinks, " sink", i), i
		}
		plan := filterInto(sinks, limits...)
		b.Run(fmt.Sprint(insertCount), func(b *testing.B) {
			for b.Loop() {
				comparePlans(plan, plan)
			}
		})
	}
}
