package test

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/test/harness"
)

const copyScript = "\ufeff" + `-- Two INSERTs; one job.
SET 'table.local-time-zone' = 'UTC';
CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '${dir}/in', 'source.monitor-interval' = '100 ms');
CREATE TABLE firsts (n BIGINT, note STRING) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '${dir}/firsts',
  'sink.rolling-policy.rollover-interval' = '100 ms', 'sink.rolling-policy.check-interval' = '100 ms');
CREATE TABLE nowhere (n BIGINT) WITH ('connector' = 'blackhole');
INSERT INTO nowhere SELECT n FROM numbers;
INSERT INTO firsts SELECT n, 'a;b' FROM (
  SELECT n, ROW_NUMBER() OVER (PARTITION BY n ORDER BY PROCTIME()) AS row_index FROM numbers) WHERE row_index = 1`

// newCopyJob returns a job of copyScript, which deduplicates the numbers in the directory in/.
func newCopyJob(p *project) keys {
	p.WriteFile("copy.sql", strings.ReplaceAll(copyScript, "\n", "\r\n"))
	p.WriteFile("in/.keep", "")
	return keys{"sql": "copy.sql", "checkpoint-interval": "300ms", "args": []string{"dir=" + p.Dir}}
}

// feedCopyJob adds an input file and compares the job's whole output with expected.
func feedCopyJob(p *project, name, numbers, expected string) {
	p.T.Helper()
	p.WriteFile(name, numbers)
	harness.Check(p.T, os.Rename(p.Path(name), p.Path("in", name)))
	var rows []string
	p.WaitUntil("the rows "+expected, func() bool {
		rows = nil
		for _, part := range harness.Must(fs.Glob(os.DirFS(p.Dir), "firsts/part-*"))(p.T) {
			rows = append(rows, strings.Fields(strings.NewReplacer(`,a;b`, "", `,"a;b"`, "").Replace(p.ReadFile(part)))...)
		}
		slices.Sort(rows)
		return len(rows) >= len(strings.Fields(expected))
	})
	assertEqual(p.T, "output", strings.Join(rows, " "), expected)
}

func TestSQLJobRetainsStateWhenRescaled(t *testing.T) {
	runOnEveryVersion(t, func(_ *testing.T, p *project) {
		job := newCopyJob(p)
		clusterSpec := harness.NewLocalCluster(cluster.Session)
		p.WriteJobs(clusterSpec, jobs{"copy": job})
		p.Run("up")
		feedCopyJob(p, "a.csv", "1\n2\n1\n", "1 2")

		// The same statements in two files, one of which uses a variable's default.
		insertIndex := strings.Index(copyScript, "INSERT INTO")
		tables, inserts := copyScript[:insertIndex], copyScript[insertIndex:]
		p.WriteFile("tables.sql", strings.Replace(tables, "${dir}/in", "${dir}/${input_directory:-in}", 1))
		p.WriteFile("copy.sql", inserts)
		job["sql"], job["parallelism"] = []string{"tables.sql", "copy.sql"}, 2
		p.WriteJobs(clusterSpec, jobs{"copy": job})
		p.Run("up")
		feedCopyJob(p, "b.csv", "2\n1\n3\n", "1 2 3")

		p.WriteFile("copy.sql", strings.Replace(inserts, "SELECT n FROM numbers", "SELECT typo FROM numbers", 1))
		p.Start("plan").ExpectExit(exitRejected, "line 1 of copy.sql", "typo")
		p.Start("up").ExpectExit(exitRejected, "line 1 of copy.sql", "typo", "keeps running")

		firstInsert, _, _ := strings.Cut(inserts, "INSERT INTO firsts")
		p.WriteFile("copy.sql", firstInsert+"INSERT INTO firsts SELECT n, 'a;b' FROM numbers")
		p.Start("up").ExpectExit(exitRejected, "dropped: firsts.deduplication", "PARTITION BY n")
		feedCopyJob(p, "c.csv", "3\n4\n", "1 2 3 4")
	})
}

func TestBatchSQLJobFinishes(t *testing.T) {
	p := newProject(t)
	p.WriteFile("sum.sql", `SET 'execution.runtime-mode' = 'batch';
		CREATE TABLE total (n INT) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '${dir}/total');
		INSERT INTO total SELECT SUM(n) FROM (VALUES (1), (2), (39)) AS t(n);`)
	p.WriteJobs(harness.NewRemoteCluster(p.UseSharedSession("sum").URL), jobs{"sum": keys{"sql": "sum.sql", "args": []string{"dir=" + p.Dir}}})
	p.Run("up")
	p.WaitForState("sum", "finished")
	p.Run("up")
	assertRunState(p, "sum", 1, "finished")
	parts := harness.Must(fs.Glob(os.DirFS(p.Dir), "total/part-*"))(t)
	assertEqual(t, "files", len(parts), 1)
	assertEqual(t, "sum", p.ReadFile(parts[0]), "42\n")
}
