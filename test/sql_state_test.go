package test

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"drey/internal/compat"
	"drey/internal/reconcile"
	"drey/test/harness"
	"drey/test/tier"
)

const salesTables = `
CREATE TABLE orders (shop STRING, items INT, cents INT) WITH (
  'connector' = 'filesystem', 'format' = 'csv', 'path' = '${dir}/in', 'source.monitor-interval' = '50 ms');
CREATE TABLE revenue (shop STRING, a BIGINT, b BIGINT) WITH ('connector' = 'filesystem', 'format' = 'debezium-json', 'path' = '${dir}/revenue',
  'sink.rolling-policy.rollover-interval' = '50 ms', 'sink.rolling-policy.check-interval' = '50 ms');
`

// salesFixture is a job that aggregates orders of one item and 1000 cents each.
type salesFixture struct {
	*project
	fileCount int
}

// addOrder feeds one order, and waits until the job has written the expected row.
func (f *salesFixture) addOrder(directory string, expectedA, expectedB int) {
	f.T.Helper()
	f.fileCount++
	f.WriteFile("pending", "x,1,1000\n")
	f.WriteFile(directory+"/.keep", "")
	harness.Check(f.T, os.Rename(f.Path("pending"), f.Path(directory, fmt.Sprint(f.fileCount, ".csv"))))
	f.waitForRow(expectedA, expectedB)
}

func (f *salesFixture) waitForRow(a, b int) {
	f.T.Helper()
	expected := fmt.Sprintf(`"after":{"shop":"x","a":%d,"b":%d}`, a, b)
	f.WaitUntil("the row "+expected, func() bool {
		parts := harness.Must(fs.Glob(os.DirFS(f.Dir), "revenue/part-*"))(f.T)
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(f.ReadFile(part), expected) })
	})
}

func TestDropStateResetsOnlyTheNamedSQLState(t *testing.T) {
	f := &salesFixture{project: newProject(t)}
	f.WriteJobs(harness.NewRemoteCluster(f.UseSharedSession("sales").URL), jobs{"sales": keys{"sql": "sales.sql", "display-name": f.Name, "checkpoint-interval": "200ms", "args": []string{"dir=" + f.Dir}}})
	writeQuery := func(directory, columns string) {
		f.WriteFile("sales.sql", strings.Replace(salesTables, "/in'", "/"+directory+"'", 1)+"INSERT INTO revenue SELECT shop, "+columns+" FROM orders GROUP BY shop")
	}
	f.WriteFile("in/.keep", "")
	writeQuery("in", "SUM(items), SUM(cents)")
	f.Run("up")
	f.addOrder("in", 1, 1000)

	// State migration also works from a checkpoint.
	f.WaitForCheckpoints("sales", 1)
	f.Run("cancel", "sales")
	writeQuery("in", "SUM(cents), SUM(items)")
	f.Start("up", "sales").ExpectExit(0, "its columns are reordered")
	f.addOrder("in", 2000, 2)

	writeQuery("in", "MAX(cents), SUM(items)")
	f.Start("up").ExpectExit(exitRejected, "INSERT INTO revenue", "removes SUM(cents)", "--drop-state revenue.aggregate/max-cents", "keeps running")
	f.Start("up", "--drop-state", "revenue.agregate").ExpectExit(exitUsage, `"revenue.agregate" matches nothing`, "revenue.aggregate,")
	f.Run("up", "--drop-state", "revenue.aggregate/max-cents")
	f.addOrder("in", 1000, 3)

	// The offsets are reset, and the aggregate is kept.
	f.WriteFile("other/.keep", "")
	writeQuery("other", "MAX(cents), SUM(items)")
	var previews []reconcile.Preview
	f.RunJSON(&previews, "plan", "--drop-state", "orders.source")
	statuses := map[string]compat.StateStatus{}
	for _, change := range previews[0].State {
		statuses[change.Operator] = change.Status
	}
	assertEqual(t, "plan", fmt.Sprint(statuses), "map[orders.source:dropped revenue.aggregate:compatible revenue.sink:compatible]")
	f.Run("up", "--drop-state", "orders.source")
	f.addOrder("other", 1000, 4)

	// The aggregate is reset once, however often the command is repeated, and the offsets are kept.
	f.Run("up", "--drop-state", "revenue.aggregate")
	f.addOrder("other", 1000, 1)
	f.Run("restart", "sales")
	run := f.GetStatus("sales").Run
	f.Start("up", "--drop-state", "revenue.aggregate").ExpectExit(0, "already applied")
	assertEqual(t, "run", f.GetStatus("sales").Run, run)
	f.addOrder("other", 1000, 2)
}

const tableProgram = `
import static org.apache.flink.table.api.Expressions.$;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

public class Sales {
    public static void main(String[] args) {
        StreamTableEnvironment tables = StreamTableEnvironment.create(StreamExecutionEnvironment.getExecutionEnvironment());
        for (String statement : args[0].split(";")) {
            tables.executeSql(statement.replace("CREATE", "CREATE TEMPORARY"));
        }
        // A plan with a DataStream in it cannot be compiled.
        Table orders = tables.fromDataStream(tables.toDataStream(tables.from("orders")).filter(row -> true).uid("filter"));
        orders.groupBy($("shop")).select($("shop"), $(args[1]).sum().as("a"), $(args[2]).sum().as("b")).executeInsert("revenue");
    }
}`

func TestTableAPIOperatorsAreMatchedSemantically(t *testing.T) {
	f := &salesFixture{project: newProject(t)}
	harness.Must(harness.BuildJar(t.Context(), f.Dir, "Sales", tableProgram))(t)
	session := harness.NewRemoteCluster(f.UseSharedSession("sales").URL)
	writeJob := func(a, b string, parallelism int) {
		tables := strings.TrimRight(strings.ReplaceAll(salesTables, "${dir}", f.Dir), ";\n")
		f.WriteJobs(session, jobs{"sales": keys{"jar": "Sales.jar", "display-name": f.Name, "checkpoint-interval": "200ms", "args": []string{tables, a, b}, "parallelism": parallelism}})
	}
	f.WriteFile("in/.keep", "")
	writeJob("items", "cents", 1)
	f.Run("up")
	f.addOrder("in", 1, 1000)
	// The operators have no uids, so their ids change with the parallelism.
	writeJob("cents", "items", 2)
	f.Run("up")
	f.addOrder("in", 2000, 2)
	writeJob("cents", "items", 1)
	f.Start("restart", "sales", "--drop-state", "revenue.aggregate/sum-items").ExpectExit(0, "SUM(items) starts empty")
	f.addOrder("in", 3000, 1)
}

func TestAggregatesAreMigratedOnEveryVersion(t *testing.T) {
	tier.RequireExtended(t)
	for _, version := range harness.SupportedVersions {
		t.Run(string(version), func(t *testing.T) {
			f := &salesFixture{project: harness.New(t)}
			f.Flink = version
			job := keys{"sql": "sales.sql", "checkpoint-interval": "200ms", "args": []string{"dir=" + f.Dir},
				"config": keys{"state.backend.type": "rocksdb", "table.exec.state.ttl": "1 h"}}
			f.WriteJobs(harness.NewLocalCluster("session"), jobs{"sales": job})
			f.WriteFile("in/.keep", "")
			const windowInsert = `; CREATE TABLE nowhere (a BIGINT, b BIGINT) WITH ('connector' = 'blackhole');
				CREATE VIEW timed AS SELECT *, PROCTIME() AS arrival FROM orders;
				INSERT INTO nowhere SELECT %[1]s FROM TABLE(TUMBLE(TABLE timed, DESCRIPTOR(arrival), INTERVAL '1' DAY)) GROUP BY window_start, window_end`
			writeQuery := func(columns string) {
				f.WriteFile("sales.sql", fmt.Sprintf(salesTables+"INSERT INTO revenue SELECT shop, %s FROM orders GROUP BY shop"+windowInsert, columns))
			}
			writeQuery("SUM(items), SUM(cents)")
			f.Run("up")
			f.addOrder("in", 1, 1000)
			writeQuery("SUM(cents), COUNT(DISTINCT items)")
			f.Start("up").ExpectExit(exitRejected, "--drop-state revenue.aggregate/count-distinct-items")
			f.Run("up", "--drop-state", "revenue.aggregate/count-distinct-items", "--drop-state", "nowhere.window-aggregate/count-distinct-items")
			f.addOrder("in", 2000, 1)
		})
	}
}
