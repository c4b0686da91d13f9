package test

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/query"
	"drey/test/harness"
	"drey/test/tier"
)

// buildProgram compiles a class of testdata/programs into CLASS.jar in the project's directory.
func buildProgram(p *project, class string) string {
	p.T.Helper()
	source := harness.Must(os.ReadFile("testdata/programs/" + class + ".java"))(p.T)
	harness.Must(harness.BuildJar(p.T.Context(), p.Dir, class, string(source)))(p.T)
	return class + ".jar"
}

// readRows returns the sorted rows that a filesystem sink has committed below a directory of the project.
func readRows(p *project, directory string) []string {
	var rows []string
	_ = fs.WalkDir(os.DirFS(p.Dir), directory, func(path string, entry fs.DirEntry, err error) error { // It may not exist yet.
		if err == nil && !entry.IsDir() && (strings.HasPrefix(entry.Name(), "part-") || strings.HasPrefix(entry.Name(), "compacted-")) {
			rows = append(rows, strings.FieldsFunc(p.ReadFile(path), func(r rune) bool { return r == '\n' })...)
		}
		return nil
	})
	slices.Sort(rows)
	return rows
}

func waitForMarker(p *project, name, expected string) {
	p.T.Helper()
	p.WaitUntil("the marker "+name, func() bool {
		content, _ := os.ReadFile(p.Path(name)) // It may not exist yet.
		return string(content) == expected
	})
}

func TestMainCannotTerminateSessionOrStartSecondJob(t *testing.T) {
	p := newProject(t)
	session, jar := p.UseSharedSession("job"), buildProgram(p, "Lifecycle")
	deploy := func(scenario string, flags ...string) *harness.Process {
		p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"job": keys{"jar": jar, "display-name": p.Name, "args": []string{scenario, p.Dir}}})
		return p.Start(append([]string{"up"}, flags...)...)
	}

	deploy("exit-after-execute").ExpectExit(0)
	var details query.Details
	p.RunJSON(&details, "status", "job")
	assertEqual(t, "parallelism", details.Parallelism, 2)
	assertEqual(t, "checkpoint interval", details.CheckpointInterval, 400*time.Millisecond)

	for scenario, expected := range map[string]string{
		"exit-before-execute":      "main() exited with status 7",
		"method-reference":         "main() exited with status 8",
		"exit-after-execute-async": "main() exited with status 9",
		"two-blocking-jobs":        "second job (Lifecycle.java:",
		"two-inserts":              "StatementSet",
		"changelog":                "changelog state backend",
	} {
		deploy(scenario).ExpectExit(exitRejected, expected, "The old run keeps running")
	}
	_, err := os.Stat(p.Path("exit-after-execute"))
	assertEqual(t, "marker after execute() is absent", os.IsNotExist(err), true)

	deploy("alternative-branches").ExpectExit(0)
	waitForMarker(p, "exit-after-execute", "ended")
	deploy("halt-after-execute-async").ExpectExit(0)
	deploy("job-client").ExpectExit(0)
	waitForMarker(p, "job-client", string(p.GetStatus("job").FlinkJobID))

	// Only running the first job shows that the loop has a second iteration.
	deploy("loop", "--fresh").ExpectExit(0)
	waitForMarker(p, "loop", "finished 0")
	p.WaitUntil("status to report the second job", func() bool { return strings.Contains(p.Run("status", "job"), "second job") })
}

func TestExecuteBlocksInApplicationMode(t *testing.T) {
	tier.RequireExtended(t)
	runOnEveryVersion(t, func(t *testing.T, p *project) {
		jar := buildProgram(p, "Lifecycle")
		writeJobs := func(scenario string) {
			p.WriteJobs(harness.NewLocalCluster(cluster.Application), jobs{"job": keys{"jar": jar, "display-name": p.Name, "args": []string{scenario, p.Dir}}})
		}
		writeJobs("exit-after-execute")
		p.Run("up")
		writeJobs("two-blocking-jobs")
		p.Start("plan").ExpectExit(exitRejected, "second job")
		_, err := os.Stat(p.Path("exit-after-execute"))
		assertEqual(t, "marker after execute() is absent", os.IsNotExist(err), true)
		writeJobs("halt-after-execute-async")
		p.Run("up")
		p.WaitForCheckpoints("job", 2)
	})
}

const clientScript = `SET 'sql-client.execution.result-mode' = 'tableau';
SET 'execution.checkpointing.interval' = '7s';
RESET;
SET 'pipeline.name' = '${name}';
SET 'pipeline.jars' = '${extra}';
SET 'table.dml-sync' = 'true';
SET 'parallelism.default' = '2';
SET 'table.local-time-zone' = 'Asia/Tokyo';
RESET 'table.local-time-zone';
SET;
SHOW JOBS;
${declaration};
CREATE TABLE output (label STRING, epoch STRING) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '${dir}/output');
DESCRIBE output;
EXPLAIN STATEMENT SET BEGIN INSERT INTO output VALUES ('a', 'b'); INSERT INTO output VALUES ('c', 'd'); END;
INSERT INTO output SELECT tag(n), FROM_UNIXTIME(n, 'HH:mm:ss') FROM (VALUES (1), (2)) AS t(n);
RESET;
REMOVE JAR '${udf}';
QUIT;
INSERT INTO output VALUES ('after', 'quit');`

func TestSQLClientStatementsAreSupported(t *testing.T) {
	p := newProject(t)
	session, jar := p.UseSharedSession("job"), buildProgram(p, "Tag")
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"job": keys{
		"sql": "job.sql", "files": []string{jar, "counter.jar"}, "config": keys{"table.local-time-zone": "GMT+01:00", "table.exec.topn-cache-size": 10},
		"args": []string{"dir=" + p.Dir, "udf=" + jar, "extra=counter.jar", "name=" + p.Name},
	}})
	for _, declaration := range []string{
		"ADD JAR '${udf}'; CREATE TEMPORARY FUNCTION tag AS 'Tag'",
		"CREATE FUNCTION tag AS 'Tag' LANGUAGE JAVA USING JAR '${udf}'",
	} {
		p.RemoveFile("output")
		p.WriteFile("job.sql", strings.Replace(clientScript, "${declaration}", declaration, 1))
		p.Run("up", "--fresh")
		p.WaitForState("job", "finished")
		assertEqual(t, "output", strings.Join(readRows(p, "output"), " "), "id-1,01:00:01 id-2,01:00:02")
		var details query.Details
		p.RunJSON(&details, "status", "job")
		assertEqual(t, "checkpoint interval", details.CheckpointInterval, time.Minute)
		assertEqual(t, "job name", p.GetFlinkJob(session, p.GetStatus("job").FlinkJobID).Name, p.Name)
	}
	if p.Flink.AtLeast("2.0") {
		p.Start("plan").ExpectExit(0, "Flink 2.0 removed the setting table.exec.topn-cache-size", "use table.exec.rank.topn-cache-size")
	}
}
