package test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"drey/internal/flink"
	"drey/test/harness"
	"drey/test/tier"
	"drey/test/wait"
)

// The input has three rows before the stop and three after it. The last only advances the watermark.
const (
	rowsBeforeStop = "a,1\nb,2\na,3\n"
	rowsAfterStop  = "a,4\nb,5\nz,100\n"
	allRows        = "a1 a3 a4 b2 b5"

	resumeTables = `CREATE TABLE events (k STRING, n INT, ts AS TIMESTAMPADD(SECOND, n, TIMESTAMP '2026-01-01 00:00:00.000'), pt AS PROCTIME(),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '${dir}/in', 'source.monitor-interval' = '100 ms');
CREATE VIEW sums AS SELECT k, SUM(n) AS total FROM events WHERE k <> 'z' GROUP BY k;
CREATE VIEW windows AS SELECT * FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND));
CREATE VIEW versions AS SELECT k, n, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) AS r FROM events WHERE n < 3 OR n > 9) WHERE r = 1;
`
	commitPolicy = `'sink.partition-commit.policy.kind' = 'success-file'`
)

// resumeCase is one INSERT. Its query returns a key and a number, and expected has them joined, sorted.
type resumeCase struct {
	name, query, expected string
	// sinkOptions make the sink one of CSV files, partitioned by the key if they have a commit policy.
	sinkOptions string
	since       flink.Version
}

func selectRanked(from, partition, order string, limit int) string {
	return fmt.Sprintf("SELECT k, n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY %s ORDER BY %s) AS r FROM %s) WHERE r <= %d", partition, order, from, limit)
}

func sumWindows(function, intervals string) string {
	return fmt.Sprintf("SELECT k, SUM(n) FROM TABLE(%s, DESCRIPTOR(ts), %s)) GROUP BY k, window_start, window_end", function, intervals)
}

func sumOver(frame string) string {
	return "SELECT k, SUM(n) OVER (PARTITION BY k ORDER BY " + frame + " PRECEDING AND CURRENT ROW) FROM events"
}

var commonResumeCases = []resumeCase{
	{name: "rows", query: "SELECT k, n FROM events", expected: allRows},
	{name: "group", query: "SELECT * FROM sums", expected: "a8 b7"},
	{name: "global", query: "SELECT 'c', COUNT(*) FROM events", expected: "c6"},
	{name: "join", query: "SELECT l.k, r.n FROM events l JOIN events r ON l.k = r.k AND l.n + 3 = r.n", expected: "a4 b5"},
	{name: "tumble", query: "SELECT k, SUM(n) FROM windows GROUP BY k, window_start, window_end", expected: "a8 b7"},
	{name: "top", query: selectRanked("events", "k", "n ASC", 2), expected: "a1 a3 b2 b5"},
	{name: "partition_commit", query: "SELECT k, n FROM events", sinkOptions: commitPolicy, expected: allRows},
	{name: "partition_compaction", query: "SELECT k, n FROM events", sinkOptions: commitPolicy + `, 'auto-compaction' = 'true', 'sink.parallelism' = '1'`, expected: allRows},
}

var otherResumeCases = []resumeCase{
	{name: "distinct_count", query: "SELECT k, COUNT(DISTINCT MOD(n, 3)) FROM events GROUP BY k", expected: "a2 b1"},
	{name: "retracting_min", query: "SELECT 'c', MIN(total) FROM sums", expected: "c7"},
	{name: "listagg", query: "SELECT k, CHAR_LENGTH(LISTAGG(k)) FROM events GROUP BY k", expected: "a5 b3"},
	{name: "rollup", query: "SELECT COALESCE(k, 'c'), SUM(n) FROM events GROUP BY ROLLUP (k)", expected: "a8 b7 c115"},
	{name: "union_distinct", query: "SELECT k, 0 FROM events UNION SELECT k, MOD(n, 2) FROM events", expected: "a0 a1 b0 b1"},
	{name: "intersection", query: "SELECT k, n FROM events INTERSECT SELECT k, n + 3 FROM events", expected: "a4 b5"},
	{name: "first_by_proctime", query: selectRanked("events", "k", "pt ASC", 1), expected: "a1 b2"},
	{name: "last_by_proctime", query: selectRanked("events", "k", "pt DESC", 1), expected: "a4 b5"},
	{name: "first_by_rowtime", query: selectRanked("events", "k", "ts ASC", 1), expected: "a1 b2"},
	{name: "last_by_rowtime", query: selectRanked("events", "k", "ts DESC", 1), expected: "a4 b5"},
	{name: "top_one", query: selectRanked("events", "k", "n ASC", 1), expected: "a1 b2"},
	{name: "top_of_counts", query: selectRanked("(SELECT k, COUNT(*) AS n FROM events GROUP BY k)", "k", "n DESC", 2), expected: "a3 b2"},
	{name: "sort_limit", query: "SELECT * FROM sums ORDER BY total LIMIT 1", expected: "b7"},
	{name: "row_limit", query: "SELECT k, n FROM events LIMIT 4", expected: "a1 a3 a4 b2"},
	{name: "temporal_sort", query: "SELECT k, n FROM events ORDER BY ts", expected: allRows},
	{name: "left_join", query: "SELECT l.k, COALESCE(r.n, 0) FROM events l LEFT JOIN events r ON l.k = r.k AND l.n + 3 = r.n", expected: "a0 a0 a4 b0 b5"},
	{name: "semi_join", query: "SELECT k, n FROM events WHERE n + 3 IN (SELECT n FROM events)", expected: "a1 b2"},
	{name: "anti_join", query: "SELECT k, n FROM events l WHERE NOT EXISTS (SELECT 1 FROM events r WHERE r.n = l.n + 3)", expected: "a3 a4 b5"},
	{name: "interval_join", query: "SELECT l.k, r.n FROM events l JOIN events r ON l.k = r.k AND r.ts BETWEEN l.ts + INTERVAL '3' SECOND AND l.ts + INTERVAL '4' SECOND", expected: "a4 b5"},
	{name: "temporal_join", query: "SELECT e.k, e.n * v.n FROM events e JOIN versions FOR SYSTEM_TIME AS OF e.ts v ON e.k = v.k", expected: "a1 a3 a4 b10 b4"},
	{name: "window_join", query: "SELECT l.k, r.n FROM windows l JOIN windows r ON l.n + 3 = r.n AND l.window_start = r.window_start AND l.window_end = r.window_end", expected: "a4 b5"},
	{name: "hop", query: sumWindows("HOP(TABLE events", "INTERVAL '10' SECOND, INTERVAL '20' SECOND"), expected: "a8 a8 b7 b7"},
	{name: "cumulate", query: sumWindows("CUMULATE(TABLE events", "INTERVAL '4' SECOND, INTERVAL '8' SECOND"), expected: "a4 a8 b2 b7"},
	{name: "session", query: sumWindows("SESSION(TABLE events PARTITION BY k", "INTERVAL '10' SECOND"), expected: "a8 b7", since: "1.19"},
	{name: "group_tumble", query: "SELECT k, SUM(n) FROM events GROUP BY k, TUMBLE(ts, INTERVAL '10' SECOND)", expected: "a8 b7"},
	{name: "group_session", query: "SELECT k, SUM(n) FROM events GROUP BY k, SESSION(ts, INTERVAL '10' SECOND)", expected: "a8 b7"},
	{name: "window_top", query: selectRanked("windows", "window_start, window_end, k", "n ASC", 2), expected: "a1 a3 b2 b5"},
	{name: "window_first", query: selectRanked("windows", "window_start, window_end, k", "ts ASC", 1), expected: "a1 b2"},
	{name: "over_unbounded_rows", query: sumOver("ts ROWS BETWEEN UNBOUNDED"), expected: "a1 a4 a8 b2 b7"},
	{name: "over_unbounded_range", query: sumOver("ts RANGE BETWEEN UNBOUNDED"), expected: "a1 a4 a8 b2 b7"},
	{name: "over_rows", query: sumOver("ts ROWS BETWEEN 1"), expected: "a1 a4 a7 b2 b7"},
	{name: "over_range", query: sumOver("ts RANGE BETWEEN INTERVAL '2' SECOND"), expected: "a1 a4 a7 b2 b5"},
	{name: "over_proctime", query: sumOver("pt ROWS BETWEEN UNBOUNDED"), expected: "a1 a4 a8 b2 b7"},
	{name: "pattern", query: "SELECT k, total FROM events MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts MEASURES A.n + B.n AS total PATTERN (A B) DEFINE B AS B.n > 3)", expected: "a7 b7"},
	{name: "compaction", query: "SELECT k, n FROM events", sinkOptions: `'auto-compaction' = 'true'`, expected: allRows},
	{name: "parallel_commit", query: "SELECT k, n FROM events", sinkOptions: commitPolicy + `, 'sink.parallelism' = '2'`, expected: allRows},
	{name: "parallel_sink", query: "SELECT k, n FROM events", sinkOptions: `'sink.parallelism' = '2'`, expected: allRows},
}

func (c resumeCase) formatStatements() string {
	partitioning, options := "", `'format' = 'debezium-json'`
	if c.sinkOptions != "" {
		options = `'format' = 'csv', ` + c.sinkOptions
	}
	if strings.Contains(c.sinkOptions, commitPolicy) {
		partitioning = "PARTITIONED BY (k)"
	}
	return fmt.Sprintf(`CREATE TABLE %[1]s_sink (k STRING, v STRING) %[2]s WITH ('connector' = 'filesystem', 'path' = '${dir}/out/%[1]s', %[3]s,
  'sink.rolling-policy.rollover-interval' = '100 ms', 'sink.rolling-policy.check-interval' = '100 ms');
INSERT INTO %[1]s_sink SELECT k, k || CAST(n AS STRING) FROM (%[4]s) AS t(k, n);
`, c.name, partitioning, options, c.query)
}

// readResult applies the changes that the sink has committed, and returns the rows that remain.
func (c resumeCase) readResult(p *project) string {
	counts := map[string]int{}
	for _, line := range readRows(p, "out/"+c.name) {
		var change struct{ Before, After *struct{ V string } }
		switch {
		case json.Unmarshal([]byte(line), &change) != nil:
			counts[line[strings.LastIndex(line, ",")+1:]]++
		case change.After != nil:
			counts[change.After.V]++
		default:
			counts[change.Before.V]--
		}
	}
	var rows []string
	for _, row := range slices.Sorted(maps.Keys(counts)) {
		if counts[row] < 0 {
			rows = append(rows, "-"+row)
		} else if !strings.HasPrefix(row, "z") {
			rows = append(rows, slices.Repeat([]string{row}, counts[row])...)
		}
	}
	return strings.Join(rows, " ")
}

// verifyResume stops the job at parallelism 1, runs it at each of parallelisms, and gives the last run the remaining input.
func verifyResume(t *testing.T, cases []resumeCase, config keys, parallelisms ...int) {
	verifyResumeAfter(t, cases, config, func(p *project, clusterSpec, job keys) {
		for _, parallelism := range parallelisms {
			p.WriteJobs(clusterSpec, jobs{"job": harness.With(job, "parallelism", parallelism)})
			p.Run("up", "job")
		}
	})
}

// verifyResumeAfter stops the job at parallelism 1, and gives the remaining input to the run that resume leaves.
func verifyResumeAfter(t *testing.T, cases []resumeCase, config keys, resume func(p *project, clusterSpec, job keys)) {
	p := newProject(t)
	cases = slices.DeleteFunc(slices.Clone(cases), func(c resumeCase) bool { return !p.Flink.AtLeast(c.since) })
	script := resumeTables
	for _, c := range cases {
		script += c.formatStatements()
	}
	p.WriteFile("job.sql", script)
	p.WriteFile("in/first.csv", rowsBeforeStop)
	clusterSpec := harness.NewRemoteCluster(p.UseSharedSession("job").URL)
	job := keys{"sql": "job.sql", "display-name": p.Name, "args": []string{"dir=" + p.Dir}, "checkpoint-interval": "1s", "config": config}
	p.WriteJobs(clusterSpec, jobs{"job": job})
	p.Run("up")
	p.WaitUntil("the rows before the stop", func() bool { return cases[0].readResult(p) == "a1 a3 b2" })
	p.Run("stop", "job")
	resume(p, clusterSpec, job)
	p.WriteFile("second.csv", rowsAfterStop)
	harness.Check(t, os.Rename(p.Path("second.csv"), p.Path("in", "second.csv")))

	// After a timeout, the loop below reports the differences.
	_ = wait.Until(t.Context(), 40*time.Second, 50*time.Millisecond, func() bool {
		return !slices.ContainsFunc(cases, func(c resumeCase) bool { return c.readResult(p) != c.expected })
	})
	p.WaitForCheckpoints("job", 2) // A duplicate would be committed by now.
	for _, c := range cases {
		if result := c.readResult(p); result != c.expected {
			t.Errorf("%s: actual %q, expected %q", c.name, result, c.expected)
		}
		if _, err := os.Stat(p.Path("out", c.name, "k=z", "_SUCCESS")); err != nil && strings.Contains(c.sinkOptions, commitPolicy) {
			t.Errorf("%s: the partition that began after the stop is not committed: %v", c.name, err)
		}
	}
}

func TestSQLResumesUnchangedAndRescaled(t *testing.T) {
	verifyResume(t, commonResumeCases, keys{"pipeline.max-parallelism": 720}, 1, 2, 1)
}

func TestUnchangedSQLResumesWithEveryOperator(t *testing.T) {
	tier.RequireExtended(t)
	for name, config := range map[string]keys{
		"default": {},
		"mini-batch": {
			"table.exec.mini-batch.enabled": true, "table.exec.mini-batch.allow-latency": "200 ms", "table.exec.mini-batch.size": 100,
			"table.optimizer.distinct-agg.split.enabled": true, "table.exec.state.ttl": "1 h", "pipeline.max-parallelism": 24,
		},
		"rocksdb": {"state.backend.type": "rocksdb", "execution.checkpointing.unaligned.enabled": true, "table.optimizer.multi-join.enabled": true},
	} {
		t.Run(name, func(t *testing.T) { verifyResume(t, slices.Concat(commonResumeCases, otherResumeCases), config, 1) })
	}
}
