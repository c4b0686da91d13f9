package differential

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// The input has rowCount orders, 7 seconds apart, so that the upgrade falls inside a window of every size used here.
const (
	rowCount      = 60
	firstHalfRows = 32
	customerCount = 5
)

var startTime = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

func formatOrderTime(id int) string {
	return startTime.Add(time.Duration(id) * 7 * time.Second).Format(time.DateTime)
}

// generateOrders returns the two halves. The second ends with a row that only advances the watermark.
func generateOrders() (first, second string) {
	random := rand.New(rand.NewPCG(1, 1))
	var rows []string
	for id := 1; id <= rowCount; id++ {
		rows = append(rows, fmt.Sprintf("%d,%d,%c,%d,%d,%s\n", id, id%customerCount+1, 'a'+id%3, random.IntN(90)+1, random.IntN(4)+1, formatOrderTime(id)))
	}
	return strings.Join(rows[:firstHalfRows], ""), strings.Join(rows[firstHalfRows:], "") + "0,0,z,0,0,2026-01-01 00:00:00\n"
}

// Customer 5 arrives after the upgrade, so it joins orders that exist only in the join's state.
const (
	firstCustomers  = "1,north\n2,south\n3,north\n4,east\n"
	secondCustomers = "5,south\n"
)

type kind string

const (
	aggregate       kind = "aggregate"
	nestedAggregate kind = "nested aggregate"
	window          kind = "window"
	legacyWindow    kind = "legacy window"
	join            kind = "join"
	joinAggregate   kind = "join aggregate"
	intervalJoin    kind = "interval join"
	topN            kind = "top-N"
	deduplication   kind = "deduplication"
	overAggregate   kind = "over aggregate"
	unionAggregate  kind = "union aggregate"
)

var (
	// singleInputKinds read only the orders.
	singleInputKinds = []kind{aggregate, nestedAggregate, window, legacyWindow, topN, deduplication, overAggregate, unionAggregate}
	// parallelKinds leave out the interval join, which drops rows as late while one of its inputs is still idle.
	parallelKinds = append([]kind{aggregate, window, join, joinAggregate}, singleInputKinds...)
	allKinds      = append([]kind{intervalJoin}, parallelKinds...)

	aggregateCalls = []string{
		"SUM(items)", "MAX(amount)", "MIN(amount)", "COUNT(*)", "AVG(amount)", "COUNT(DISTINCT items)", "SUM(amount * items)",
		"MAX(shop)", "COLLECT(items)", "SUM(CAST(amount AS DECIMAL(10, 2)))",
	}
	filters = []string{"TRUE", "amount > 10", "items <> 2", "amount < 80 AND id <> 7"}
)

// growingCall changes with every row, so every key is emitted again after the upgrade.
const growingCall = "SUM(amount)"

// query is one INSERT. Each writes lines of text into a sink of its own.
type query struct {
	kind     kind
	sink     string
	key      string
	filter   string
	calls    []string
	function string
	minutes  int
	joinType string
	joinKey  string
	limit    int
	order    string
	having   int

	hasPrimaryKey, hasView, hasOtherAliases, hasProjection bool
	// tag marks the lines that are compared, once the aggregate columns have changed.
	tag string
	// newCall counts only the second half. It is set in the reference query alone.
	newCall string
}

func pickRandom[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func generateQuery(random *rand.Rand, queryKind kind, sink string) query {
	calls := []string{growingCall}
	for _, index := range random.Perm(len(aggregateCalls))[:1+random.IntN(3)] {
		calls = slices.Insert(calls, random.IntN(len(calls)+1), aggregateCalls[index])
	}
	return query{
		kind: queryKind, sink: sink, key: pickRandom(random, "shop", "customer", "customer, shop"), filter: pickRandom(random, filters...), calls: calls,
		function: pickRandom(random, "TUMBLE", "HOP", "CUMULATE"), minutes: 1, joinType: pickRandom(random, "JOIN", "LEFT JOIN"), joinKey: "customer",
		limit: 2, order: pickRandom(random, "ASC", "DESC"), hasView: random.IntN(3) == 0,
	}
}

func (q query) hasColumns() bool {
	return q.kind == aggregate || q.kind == window || q.kind == legacyWindow
}

// formatSelect returns the stateful part of the query, and the names of its columns.
func (q query) formatSelect(orders string) (statement string, columns []string) {
	prefix := map[bool]string{false: "c", true: "value_"}[q.hasOtherAliases]
	selectAs := func(expressions ...string) string {
		columns = nil
		for i := range expressions {
			columns = append(columns, fmt.Sprint(prefix, i))
			expressions[i] += " AS " + columns[i]
		}
		return "SELECT " + strings.Join(expressions, ", ")
	}
	keys, calls := strings.Split(q.key, ", "), slices.Clone(q.calls)
	if index := slices.Index(calls, q.newCall); index >= 0 {
		calls[index] += fmt.Sprintf(" FILTER (WHERE id > %d)", firstHalfRows)
	}
	// The last rows pass every filter, so that each key changes after the upgrade.
	where := fmt.Sprintf("WHERE id > 0 AND (%s OR id > %d)", q.filter, rowCount-3*customerCount)
	filtered := fmt.Sprintf("(SELECT * FROM %s %s)", orders, where)
	size := fmt.Sprintf("INTERVAL '%d' MINUTE", q.minutes)
	joined := fmt.Sprintf("%s o %s customers c ON o.%s = c.customer_id", filtered, q.joinType, q.joinKey)
	switch q.kind {
	case aggregate:
		statement = fmt.Sprintf("%s FROM %s GROUP BY %s", selectAs(slices.Concat(keys, calls)...), filtered, q.key)
	case nestedAggregate:
		statement = fmt.Sprintf("%s FROM (SELECT SUM(items) AS total FROM %s GROUP BY %s HAVING SUM(items) > %d) GROUP BY MOD(total, 3)",
			selectAs("MOD(total, 3)", "COUNT(*)", "MAX(total)"), filtered, q.key, q.having)
	case window:
		if q.function != "TUMBLE" {
			size = "INTERVAL '30' SECOND, " + size
		}
		statement = fmt.Sprintf("%s FROM TABLE(%s(TABLE %s, DESCRIPTOR(ts), %s)) %s GROUP BY window_start, window_end, %s",
			selectAs(slices.Concat([]string{"window_end", "window_start"}, keys, calls)...), q.function, orders, size, where, q.key)
	case legacyWindow:
		statement = fmt.Sprintf("%s FROM %s GROUP BY TUMBLE(ts, %s), %s",
			selectAs(slices.Concat([]string{"TUMBLE_END(ts, " + size + ")"}, keys, calls)...), filtered, size, q.key)
	case join:
		statement = selectAs("o.id", "o.amount", "c.region") + " FROM " + joined
	case joinAggregate:
		statement = selectAs("c.region", "SUM(o.amount)", "COUNT(*)") + " FROM " + joined + " GROUP BY c.region"
	case intervalJoin:
		statement = fmt.Sprintf("%s FROM %s a JOIN %[2]s b ON a.%s = b.%[3]s AND b.ts BETWEEN a.ts AND a.ts + %s", selectAs("a.id", "b.id"), filtered, q.joinKey, size)
	case topN, deduplication:
		order, limit := "amount "+q.order+", id", fmt.Sprint("<= ", q.limit)
		if q.kind == deduplication {
			order, limit = "ts "+q.order, "= 1"
		}
		statement = fmt.Sprintf("%s FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY %s ORDER BY %s) AS row_index FROM %s) WHERE row_index %s",
			selectAs("id", "amount"), q.key, order, filtered, limit)
	case unionAggregate:
		branches := []string{"amount AS credit, 0 AS debit FROM " + filtered + " WHERE items < 3", "0 AS credit, amount AS debit FROM " + filtered + " WHERE items >= 3"}
		if q.order == "DESC" {
			slices.Reverse(branches)
		}
		statement = fmt.Sprintf("%s FROM (SELECT shop, %s UNION ALL SELECT shop, %s) GROUP BY shop", selectAs("shop", "SUM(credit)", "SUM(debit)"), branches[0], branches[1])
	case overAggregate:
		statement = selectAs("id", fmt.Sprintf("SUM(amount) OVER (PARTITION BY %s ORDER BY ts ROWS BETWEEN %d PRECEDING AND CURRENT ROW)", q.key, q.limit)) + " FROM " + filtered
	}
	return statement, columns
}

func (q query) formatInsert(orders string) (view, insert string) {
	statement, columns := q.formatSelect(orders)
	source := "(" + statement + ")"
	if q.hasView {
		source = q.sink + "_view"
		view = fmt.Sprintf("CREATE VIEW %s AS %s", source, statement)
	}
	tag := "'" + q.tag + "'"
	if q.tag != "" && q.kind != aggregate {
		// Whether a window that ends before the upgrade also fires before it depends on timing.
		tag = fmt.Sprintf("CASE WHEN %s > TIMESTAMP '%s' THEN %s ELSE '' END", columns[0], formatOrderTime(firstHalfRows), tag)
	}
	for i, column := range columns {
		columns[i] = fmt.Sprintf("COALESCE(CAST(%s AS STRING), '-')", column)
	}
	line := fmt.Sprintf("CONCAT_WS('|', %s, %s)", tag, strings.Join(columns, ", "))
	if q.hasProjection {
		line = "LOWER(" + line + ")"
	}
	return view, fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s", q.sink, line, source)
}

// script is the SQL and the settings of a job.
type script struct {
	queries     []query
	settings    map[string]string
	ordersTable string
	ordersDir   string
	parallelism int
	pollMillis  int
	isFormatted bool
}

func (s script) clone() script {
	s.queries, s.settings = slices.Clone(s.queries), maps.Clone(s.settings)
	return s
}

// format returns the job's SQL. It reads and writes below ${dir}. A bounded job reads its input once, and finishes.
func (s script) format(isBounded bool) string {
	monitor := fmt.Sprintf(", 'source.monitor-interval' = '%d ms'", s.pollMillis)
	if isBounded {
		monitor = ""
	}
	statements := []string{"SET 'pipeline.auto-watermark-interval' = '50 ms'"}
	if s.parallelism > 1 {
		// Each input file goes to one subtask, and the other would hold the watermark back.
		statements = append(statements, "SET 'table.exec.source.idle-timeout' = '200 ms'")
	}
	for _, key := range slices.Sorted(maps.Keys(s.settings)) {
		statements = append(statements, fmt.Sprintf("SET '%s' = '%s'", key, s.settings[key]))
	}
	createSource := func(name, columns, directory string) {
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '${dir}/%s'%s)", name, columns, directory, monitor))
	}
	createSink := func(name, constraint string) {
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (line STRING%s) WITH ('connector' = 'filesystem', 'format' = 'debezium-json', "+
			"'path' = '${dir}/%[1]s', 'sink.rolling-policy.rollover-interval' = '50 ms', 'sink.rolling-policy.check-interval' = '50 ms')", name, constraint))
	}
	createSource(s.ordersTable, "id INT, customer INT, shop STRING, amount INT, items INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND", s.ordersDir)
	createSource("customers", "customer_id INT, region STRING", "customers")
	createSink("progress", "")
	inserts := []string{"INSERT INTO progress SELECT CAST(id AS STRING) FROM " + s.ordersTable}
	for _, q := range s.queries {
		createSink(q.sink, map[bool]string{true: ", PRIMARY KEY (line) NOT ENFORCED"}[q.hasPrimaryKey])
		view, insert := q.formatInsert(s.ordersTable)
		if inserts = append(inserts, insert); view != "" {
			statements = append(statements, view)
		}
	}
	text := strings.Join(append(statements, inserts...), ";\n") + ";\n"
	if s.isFormatted {
		text = "-- Formatted.\n" + strings.NewReplacer(" FROM ", "\n  from ", " GROUP BY ", " /* keys */\n  group by ", "SUM(", "sum( ").Replace(text)
	}
	return text
}
