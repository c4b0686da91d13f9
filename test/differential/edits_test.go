package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// expectedOutcome is how drey must handle an edit.
type expectedOutcome int

const (
	// accepted: the edit is compatible with the state.
	accepted expectedOutcome = iota
	// needsDropState: it is rejected, and accepted with the flag that the rejection names.
	needsDropState
	// rejectedOrCorrect: it is rejected, or gives the same result as the reference job.
	rejectedOrCorrect
)

// editContext is the part of a test case that an edit may change.
type editContext struct {
	random *rand.Rand
	script *script
	// target is the query in script that is edited.
	target *query
	// adjustReference turns the edited script into one that, started with empty state, gives the documented result of the
	// upgrade.
	adjustReference func(*script)
}

type edit struct {
	name    string
	outcome expectedOutcome
	// kinds are those that the target may have.
	kinds []kind
	apply func(*editContext)
}

var (
	columnKinds = []kind{aggregate, window, legacyWindow}
	keyedKinds  = []kind{aggregate, nestedAggregate, window, legacyWindow, topN, deduplication, overAggregate}
)

func (c *editContext) findTarget(in *script) *query {
	return &in.queries[slices.IndexFunc(in.queries, func(q query) bool { return q.sink == "edited" })]
}

func (c *editContext) setCalls(calls []string) { c.target.calls, c.target.tag = calls, "changed" }

func (c *editContext) pickUnusedCall() string {
	return pickRandom(c.random, slices.DeleteFunc(slices.Clone(aggregateCalls), func(call string) bool {
		isCountedAlready := call == "COUNT(*)" && c.target.kind == window && c.target.function == "HOP"
		return isCountedAlready || slices.Contains(c.target.calls, call)
	})...)
}

func (c *editContext) pickRemovableIndex() int {
	return (slices.Index(c.target.calls, growingCall) + 1 + c.random.IntN(len(c.target.calls)-1)) % len(c.target.calls)
}

func (c *editContext) addCall(calls []string) {
	added := c.pickUnusedCall()
	c.setCalls(slices.Insert(calls, c.random.IntN(len(calls)+1), added))
	c.adjustReference = func(reference *script) { c.findTarget(reference).newCall = added }
}

func pickOther[T comparable](random *rand.Rand, current T, items ...T) T {
	return pickRandom(random, slices.DeleteFunc(slices.Clone(items), func(item T) bool { return item == current })...)
}

const miniBatchEdit = "turn mini-batch on"

var edits = []edit{
	{"reorder columns", accepted, columnKinds, func(c *editContext) { c.setCalls(append(slices.Clone(c.target.calls[1:]), c.target.calls[0])) }},
	{"add a column", needsDropState, columnKinds, func(c *editContext) { c.addCall(slices.Clone(c.target.calls)) }},
	{"add an INSERT above a similar one", accepted, append([]kind{intervalJoin}, singleInputKinds...), func(c *editContext) {
		added := generateQuery(c.random, c.target.kind, "added")
		added.key, added.calls, added.filter = c.target.key, c.target.calls, "amount <> 50"
		c.script.queries = slices.Insert(c.script.queries, 0, added)
		c.adjustReference = func(reference *script) { reference.queries[0].filter += fmt.Sprint(" AND id > ", firstHalfRows) }
	}},
	{"change the window size", rejectedOrCorrect, []kind{window, legacyWindow, intervalJoin}, func(c *editContext) { c.target.minutes = 2 }},
	{"change a filter", accepted, slices.DeleteFunc(slices.Clone(allKinds), func(k kind) bool { return k == unionAggregate }), func(c *editContext) {
		old := c.target.filter
		c.target.filter = pickOther(c.random, old, filters...)
		c.adjustReference = func(reference *script) {
			target := c.findTarget(reference)
			target.filter = fmt.Sprintf("CASE WHEN id <= %d THEN %s ELSE %s END", firstHalfRows, old, target.filter)
		}
	}},
	{"change the join key", rejectedOrCorrect, []kind{join, joinAggregate, intervalJoin}, func(c *editContext) { c.target.joinKey = "items" }},
	{"rename the table", accepted, allKinds, func(c *editContext) { c.script.ordersTable = "purchases" }},
	{"remove a column", accepted, columnKinds, func(c *editContext) {
		index := c.pickRemovableIndex()
		c.setCalls(slices.Delete(slices.Clone(c.target.calls), index, index+1))
	}},
	{"replace a column", needsDropState, columnKinds, func(c *editContext) {
		index := c.pickRemovableIndex()
		c.addCall(slices.Delete(slices.Clone(c.target.calls), index, index+1))
	}},
	{"reformat", accepted, allKinds, func(c *editContext) { c.script.isFormatted = true }},
	{"rename aliases", accepted, allKinds, func(c *editContext) { c.target.hasOtherAliases = true }},
	{"add or inline a view", accepted, allKinds, func(c *editContext) { c.target.hasView = !c.target.hasView }},
	{"reorder the statements", accepted, allKinds, func(c *editContext) { slices.Reverse(c.script.queries) }},
	{"add a projection", accepted, allKinds, func(c *editContext) { c.target.hasProjection = true }},
	{"change the TTL", accepted, allKinds, func(c *editContext) {
		c.script.settings["table.exec.state.ttl"] = pickOther(c.random, c.script.settings["table.exec.state.ttl"], "0 ms", "1 h", "2 d")
	}},
	{"change the parallelism", accepted, parallelKinds, func(c *editContext) { c.script.parallelism = 3 - c.script.parallelism }},
	{"tune the source", accepted, allKinds, func(c *editContext) { c.script.pollMillis = 70 }},
	{"aggregate in one phase", accepted, columnKinds, func(c *editContext) { c.script.settings["table.optimizer.agg-phase-strategy"] = "ONE_PHASE" }},
	{miniBatchEdit, accepted, []kind{aggregate, nestedAggregate, joinAggregate, topN}, func(c *editContext) {
		for key, value := range map[string]string{"enabled": "true", "allow-latency": "100 ms", "size": "10"} {
			c.script.settings["table.exec.mini-batch."+key] = value
		}
	}},
	{"change the key", rejectedOrCorrect, keyedKinds, func(c *editContext) { c.target.key = pickOther(c.random, c.target.key, "shop", "customer", "items") }},
	{"change the window function", rejectedOrCorrect, []kind{window}, func(c *editContext) {
		c.target.function = pickOther(c.random, c.target.function, "TUMBLE", "HOP", "CUMULATE")
	}},
	{"change the join type", rejectedOrCorrect, []kind{join, joinAggregate}, func(c *editContext) {
		c.target.joinType = pickOther(c.random, c.target.joinType, "JOIN", "LEFT JOIN", "RIGHT JOIN")
	}},
	{"change the limit", rejectedOrCorrect, []kind{topN, overAggregate}, func(c *editContext) { c.target.limit = 4 }},
	{"change the order", rejectedOrCorrect, []kind{topN, deduplication, unionAggregate}, func(c *editContext) { c.target.order = pickOther(c.random, c.target.order, "ASC", "DESC") }},
	{"filter an updating input", rejectedOrCorrect, []kind{nestedAggregate}, func(c *editContext) { c.target.having = 30 }},
	{"read another directory", rejectedOrCorrect, allKinds, func(c *editContext) { c.script.ordersDir = "customers" }},
}

// testCase is a job, the job after an edit, and the reference job, whose result the upgraded job must match.
type testCase struct {
	edit                     edit
	before, after, reference script
}

// generateCase cycles through the edits, so that a few consecutive seeds cover different ones.
func generateCase(seed uint64) testCase {
	random := rand.New(rand.NewPCG(seed, 0))
	generated := testCase{edit: edits[seed%uint64(len(edits))]}
	first := generateQuery(random, pickRandom(random, generated.edit.kinds...), "edited")
	first.hasPrimaryKey = !first.hasColumns() && random.IntN(4) == 0
	// Two queries that differ only in their filter detect matching by position.
	second := generateQuery(random, pickRandom(random, first.kind, pickRandom(random, parallelKinds...)), "other")
	second.filter = "amount <> 33"
	if generated.edit.name == miniBatchEdit {
		second.order = "DESC" // With mini-batch, Flink has another operator for keeping a first row.
	}
	generated.before = script{
		queries: []query{first, second}, settings: map[string]string{"table.exec.state.ttl": pickRandom(random, "0 ms", "0 ms", "1 h")},
		ordersTable: "orders", ordersDir: "orders", parallelism: pickRandom(random, 1, 1, 2), pollMillis: 50,
	}
	if first.kind == intervalJoin {
		generated.before.parallelism = 1
	}
	generated.before.settings["state.backend.type"] = pickRandom(random, "hashmap", "hashmap", "hashmap", "rocksdb")
	generated.before.settings["execution.checkpointing.snapshot-compression"] = pickRandom(random, "false", "true")

	generated.after = generated.before.clone()
	applied := editContext{random: random, script: &generated.after, target: &generated.after.queries[0], adjustReference: func(*script) {}}
	generated.edit.apply(&applied)
	generated.reference = generated.after.clone()
	applied.adjustReference(&generated.reference)
	generated.reference.parallelism, generated.reference.settings = 1, nil
	return generated
}
