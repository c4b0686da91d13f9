package release_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"drey/internal/release"
	"drey/internal/storage/file"
)

type statements = []release.Statement

func parseStatements(t *testing.T, script string) statements {
	t.Helper()
	parsed, err := release.ParseScript([]byte(script))
	requireNoError(t, err)
	return parsed.Statements
}

func TestScriptIgnoresSemicolonsInQuotesAndComments(t *testing.T) {
	script := `-- it's; a comment
/* and; 'this
   too */ SET 'a' = 'b;''c'; ;
SET dir=hdfs:///x; // so is; this
INSERT INTO ` + "`t;--`" + ` /*+ OPTIONS('k'='*/;') */ -- why
SELECT 'é' /* no semicolon follows */
`
	expected := statements{
		{Text: "SET 'a' = 'b;''c'", Line: 3},
		{Text: "SET dir=hdfs:///x", Line: 4},
		{Text: "INSERT INTO `t;--` /*+ OPTIONS('k'='*/;') */  \nSELECT 'é'", Line: 5},
	}
	assertEqual(t, parseStatements(t, script), expected)
	assertEqual(t, parseStatements(t, "\ufeff"+strings.ReplaceAll(script, "\n", "\r\n")), expected)
}

func TestStatementSetsBecomeTheirInserts(t *testing.T) {
	expected := statements{{Text: "INSERT a", Line: 3}, {Text: "insert CASE WHEN b THEN c END", Line: 4}}
	for _, start := range []string{"EXECUTE STATEMENT SET\nBEGIN", "execute /* x */ statement set begin -- y\n", "BEGIN\u00a0STATEMENT SET;\n"} {
		assertEqual(t, parseStatements(t, start+"\nINSERT a;\ninsert CASE WHEN b THEN c END;\nEND"), expected)
	}
}

func TestCreateTableAsIsAJob(t *testing.T) {
	for _, script := range []string{"CREATE TABLE t WITH ('a'='b')AS SELECT 1", "create or replace table `t` as (select 1)"} {
		assertEqual(t, len(parseStatements(t, "CREATE TABLE s (a INT, b AS a) WITH ('k' = ' AS ');"+script)), 2)
	}
}

func TestScriptErrorsHaveALineNumber(t *testing.T) {
	for _, testCase := range []struct{ script, expected string }{
		{"INSERT a;\nINSERT 'b;\n", "line 2: the string that starts here is never closed"},
		{"\nINSERT `b", "line 2: the quoted name"},
		{"INSERT a;\n/*/ b", "line 2: the comment"},
		{"INSERT /*+ a;\nb", "line 1: the hint"},
		{"", "has no INSERT"},
		{"CREATE TABLE t (a AS b);\nCREATE VIEW v AS SELECT 1; -- INSERT", "has no INSERT"},
		{"INSERT a;\nCREATE TABLE t AS SELECT 1", "line 2: CREATE TABLE AS starts a Flink job of its own"},
		{"\nBEGIN STATEMENT SET; INSERT a;", "line 2: the statement set that starts here is never closed"},
		{"BEGIN STATEMENT SET;\nSELECT 1; END", "line 2: the statement set from line 1 takes only INSERTs"},
		{"INSERT a;\nEND;", "line 2: END closes no statement set"},
		{"INSERT\n'${a b}'", "line 2: ${ must be followed by a name"},
		{"-- caf\xe9\nINSERT 'caf\xe9'", "line 2: this statement is not UTF-8"},
		{"SET 'execution.savepoint.path' = '/old'; INSERT a", "line 1: drey manages execution.savepoint.path"},
		{strings.Repeat(" ", release.MaxScriptSize) + "INSERT a", "limit of 4 MB"},
	} {
		_, err := release.ParseScript([]byte(testCase.script))
		assertErrorContains(t, err, testCase.expected)
	}
}

func expandScript(t *testing.T, script string, env variables, args ...release.Arg) string {
	t.Helper()
	localRelease, artifact := newLocalRelease(t, script)
	localRelease.Release = release.Release{SQL: artifact, Args: args}
	dir := t.TempDir()
	requireNoError(t, localRelease.Upload(t.Context(), file.New(dir), dir))
	expanded, err := localRelease.Release.Expand(t.Context(), file.New(dir), dir, env.lookup)
	requireNoError(t, err)
	return expanded.Statements[0].Text
}

func TestScriptTakesArgumentsBeforeTheEnvironment(t *testing.T) {
	actual := expandScript(t, "/* ${UNSET} */ INSERT `${Q}` /*+ O('${Q}') */ 'it''s ${Q}' ${in.n} '$${Q}'",
		variables{"Q": "a'`b", "in.n": "unused", "N": "=1"}, release.Arg{Text: "in.n=x${N}"})
	assertEqual(t, actual, "INSERT `a'``b` /*+ O('a''`b') */ 'it''s a''`b' x=1 '${Q}'")
}

func TestNoValueEscapesItsString(t *testing.T) {
	values := rapid.StringOf(rapid.RuneFrom([]rune("'`\";-/* \né")))
	for seed := range 50 {
		expanded := expandScript(t, "INSERT '${V}'", variables{"V": values.Example(seed)})
		assertEqual(t, parseStatements(t, expanded+";"), statements{{Text: expanded, Line: 1}})
	}
}
