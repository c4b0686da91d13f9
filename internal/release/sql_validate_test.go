package release_test

import (
	"testing"

	"drey/internal/flink"
	"drey/internal/release"
)

func validateScript(text string) error {
	script, err := release.ParseScript([]byte(text))
	if err != nil {
		return err
	}
	return script.Validate(flink.Config{"configured": "1"})
}

func TestValidateRejectsWhatDiffersFromTheSQLClient(t *testing.T) {
	const sync = "SET 'table.dml-sync' = 'TRUE';"
	for script, expected := range map[string]string{
		"INSERT a;\nSET 'k' = 'v';\nINSERT b":                                    "line 3: k differs between this INSERT and the one at line 1",
		"SET k=v; INSERT a;\nRESET; INSERT b":                                    "line 2: k differs",
		"SET k=v; INSERT a;\nRESET 'k'; INSERT b":                                "line 2: k differs",
		"INSERT a;\nSET 'k' = 'v'":                                               "line 2: this SET of k follows the last INSERT",
		sync + "INSERT a;\nINSERT b":                                             "line 2: table.dml-sync makes this statement wait for the job at line 1",
		sync + "BEGIN STATEMENT SET; INSERT a; END;\nDROP TABLE a":               "line 2: table.dml-sync",
		sync + "INSERT a;\nEXECUTE STATEMENT SET BEGIN INSERT b; END":            "line 2: table.dml-sync",
		"REMOVE JAR 'a';\nINSERT a":                                              "line 1: REMOVE JAR",
		"call sys.compact('t'); INSERT a":                                        "line 1: CALL would run again",
		"DELETE FROM t; INSERT a":                                                "DELETE would run again",
		"UPDATE t SET a = 1":                                                     "UPDATE would run again",
		"TRUNCATE TABLE t; INSERT a":                                             "TRUNCATE would run again",
		"ANALYZE TABLE t COMPUTE STATISTICS; INSERT a":                           "ANALYZE would run again",
		"STOP\nJOB 'x'; INSERT a":                                                "STOP JOB would run again",
		"EXECUTE PLAN 'p.json'":                                                  "EXECUTE PLAN uses a plan file",
		"COMPILE PLAN 'p.json' FOR STATEMENT SET BEGIN INSERT a; INSERT b; END":  "COMPILE PLAN uses a plan file",
		"COMPILE AND EXECUTE PLAN 'p.json' FOR INSERT a":                         "COMPILE AND EXECUTE PLAN uses a plan file",
		"CREATE MATERIALIZED TABLE t FRESHNESS = INTERVAL '1' DAY AS SELECT 1 a": "SQL gateway",
		"EXPLAIN STATEMENT SET BEGIN INSERT a; INSERT b; END":                    "has no INSERT",
		"QUIT; INSERT a":                                                         "has no INSERT",
		"SET'execution.savepoint.path'='/old'; INSERT a":                         "drey manages",
	} {
		t.Run(script, func(t *testing.T) { assertErrorContains(t, validateScript(script), expected) })
	}
}

func TestValidateAcceptsWhatRunsAsOneJob(t *testing.T) {
	for _, script := range []string{
		"SET k=v; INSERT a; SET 'k' = 'v'; INSERT b; SET k=v; RESET; REMOVE JAR 'a'",
		"INSERT a; SET k=v; RESET k; SET configured=1; INSERT b",
		"SET 'pipeline.name' = 'a'; INSERT a; SET 'pipeline.name' = 'b'; SET 'sql-client.verbose' = 'true'; USE db; INSERT b",
		"SET 'table.dml-sync' = 'true'; EXECUTE STATEMENT SET BEGIN INSERT a; INSERT b; END; SHOW JOBS; EXIT; CALL p()",
		"INSERT a; SET 'table.dml-sync' = 'true'; INSERT b",
	} {
		if err := validateScript(script); err != nil {
			t.Errorf("%s: %v", script, err)
		}
	}
}

func TestGetSettingsAppliesSetAndReset(t *testing.T) {
	script := "SET a=1; RESET;\nSET 'b' = ' it''s '; SET b.c=2; SET d=3; RESET 'd'; SET;\nINSERT a; SET e=4"
	assertEqual(t, release.GetSettings(parseStatements(t, script)), []release.Setting{{Key: "b", Value: "it's", Line: 2}, {Key: "b.c", Value: "2", Line: 2}})
}
