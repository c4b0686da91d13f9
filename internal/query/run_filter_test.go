package query

import (
	"strings"
	"testing"

	"drey/internal/flink"
)

func TestRunFilterKeepsOneRunsEntries(t *testing.T) {
	id := func(digit string) string { return strings.Repeat(digit, 32) }
	// A line starts with + if it is always expected, with = unless the filter is strict, and with ~ if the run is live too.
	log := strings.NewReplacer("JOB_A", id("a"), "JOB_B", id("b"), "GRAPH_A", id("1"), "GRAPH_B", id("2"), "AT", "2026-05-04 12:00:00,000").Replace(
		`-AT INFO Starting the dispatcher
-AT INFO Created execution graph GRAPH_B for job JOB_B.
+AT INFO Submitting job 'orders' (JOB_A).
+AT INFO Created execution graph GRAPH_A for job JOB_A.
=AT WARN Connection to the database is slow
+AT WARN shop.Sink job=JOB_A [] - order 7 is late
-AT WARN shop.Other job=JOB_B [] - customer 9 is late

-AT INFO Sink (1/1) (GRAPH_B_0_0) switched from RUNNING to FAILED.
-java.io.IOException: in the other job
-	at shop.Other.write(Other.java:1)
+AT INFO Sink (1/1) (GRAPH_A_0_0) switched from RUNNING to FAILED.
+java.io.IOException: in this job
+	at shop.Sink.write(Sink.java:7)
~AT WARN Connection to the database is slow
-AT INFO Submitting job 'orders' (` + id("c") + `).`)
	for expectedMarks, mode := range map[string]struct{ isLive, isStrict bool }{"+": {true, true}, "+=": {}, "+=~": {isLive: true}} {
		filter := newRunFilter(flink.JobID(id("a")))
		filter.isLive, filter.isStrict = mode.isLive, mode.isStrict
		var actual, expected string
		for line := range strings.Lines(log) {
			actual += strings.Join(filter.filterLine("jobmanager.log", line[1:]), "")
			if strings.Contains(expectedMarks, line[:1]) {
				expected += line[1:]
			}
		}
		if actual != expected {
			t.Errorf("%+v: actual\n%s\nexpected\n%s", mode, actual, expected)
		}
	}
}
