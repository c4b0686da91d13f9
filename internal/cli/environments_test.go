package cli

import (
	"os"
	"testing"
)

func (p *fakeProject) writeFile(name, content string) {
	p.Helper()
	p.requireNoError(os.WriteFile(name, []byte(content), 0o600))
}

// unsetVariable also undoes what --env-file exports, when the test ends.
func (p *fakeProject) unsetVariable(name string) {
	p.Setenv(name, "")
	p.requireNoError(os.Unsetenv(name))
}

func TestEnvironmentComesFromFilesDefaultsAndTheShell(t *testing.T) {
	p := newFakeProject(t, `orders: {args: ["${TOPIC:-orders-dev}"]}`)
	p.unsetVariable("TOPIC")
	p.unsetVariable("REGION")
	p.expectExit(exitSuccess, "up")
	p.expectRun("orders", 1, "orders-dev")
	t.Setenv("TOPIC", "orders-dev")
	p.expectExit(exitSuccess, "plan --exit-code", "up to date")

	p.writeFile("prod.yaml", `jobs: {orders: {args: ["${TOPIC}", "${REGION}"]}}`)
	p.writeFile("all.env", "TOPIC=from-file\nREGION=north\n")
	p.writeFile("prod.env", "REGION=south\n")
	const flags = " -f drey.yaml -f prod.yaml --env-file all.env --env-file prod.env"
	p.expectExit(exitSuccess, "up"+flags)
	p.expectRun("orders", 2, "orders-dev", "south")
	p.expectExit(exitSuccess, "config"+flags, "- ${REGION}")
	p.expectExit(exitUsage, "up --env-file missing.env", "missing.env: the file does not exist")
}

func TestDisabledJobIsStoppedAndResumesWhenEnabled(t *testing.T) {
	p := newFakeProject(t, `orders: {enabled: "${RUN_ORDERS:-true}"}, mirror: {jar: missing.jar, enabled: false}`)
	t.Setenv("RUN_ORDERS", "")
	p.expectExit(exitSuccess, "up")
	p.expectRun("mirror", 0)
	p.expectExit(exitSuccess, "list", "the job file has enabled: false")
	p.expectExit(exitUsage, "up mirror", "enabled: false")
	p.expectExit(exitSuccess, "plan --exit-code")

	t.Setenv("RUN_ORDERS", "false")
	p.expectExit(exitFailed, "plan --exit-code", "orders: stop with a savepoint")
	p.expectExit(exitSuccess, "up")
	stopped := p.expectRun("orders", 1)
	p.expectExit(exitSuccess, "plan --exit-code")

	t.Setenv("RUN_ORDERS", "true")
	p.expectExit(exitSuccess, "up")
	if resumed := p.expectRun("orders", 2); stopped.State != "stopped" || resumed.RestoredFrom != stopped.LatestSnapshot {
		t.Errorf("run 1 is %s with %s, and run 2 restored %s", stopped.State, stopped.LatestSnapshot, resumed.RestoredFrom)
	}
}

func TestDisabledManualJobIsStopped(t *testing.T) {
	p := newFakeProject(t, "orders:")
	p.expectExit(exitSuccess, "up")
	p.writeJobs("orders: {schedule: manual, enabled: false}")
	p.expectExit(exitSuccess, "up")
	if state := p.expectRun("orders", 1).State; state != "stopped" {
		t.Errorf("run 1 is %s, expected stopped", state)
	}
}

func TestScriptsRunInOrderWithTheirDeployedDefaults(t *testing.T) {
	p := newFakeProject(t, "orders: {sql: [tables.sql, job.sql]}")
	p.unsetVariable("TOPIC")
	p.writeFile("tables.sql", "\nCREATE TABLE t WITH ('topic' = '${TOPIC:-it''s}') -- no semicolon")
	p.writeFile("job.sql", "INSERT INTO t SELECT 1")
	expectTopic := func(run int, topic string) {
		t.Helper()
		p.expectRun("orders", run, "2 of tables.sql", "CREATE TABLE t WITH ('topic' = '"+topic+"')", "1 of job.sql", "INSERT INTO t SELECT 1")
	}
	p.expectExit(exitSuccess, "up")
	expectTopic(1, "it''s")
	t.Setenv("TOPIC", "o'clock")
	p.expectExit(exitSuccess, "restart orders")
	expectTopic(2, "it''s")
	p.expectExit(exitSuccess, "up")
	expectTopic(3, "o''clock")

	p.writeFile("tables.sql", "CREATE TABLE t WITH ('topic' = '${TOPIC}')")
	p.expectExit(exitSuccess, "up")
	p.expectRun("orders", 4, "1 of tables.sql", "CREATE TABLE t WITH ('topic' = 'o''clock')", "1 of job.sql", "INSERT INTO t SELECT 1")
	p.writeFile("job.sql", "\n\nINSERT INTO t SELECT '${MISSING_VARIABLE}'")
	p.expectExit(exitUsage, "up", "job.sql:3: ${MISSING_VARIABLE} is not set")
}
