package test

import (
	"strings"
	"testing"

	"drey/internal/flink"
	"drey/test/harness"
	"drey/test/kafkatest"
)

const shopScript = `
CREATE TABLE orders (id INT, customer_id INT, amount INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'kafka',
  'topic' = 'orders', 'properties.bootstrap.servers' = '${servers}', 'scan.startup.mode' = 'earliest-offset', 'format' = 'csv');
CREATE TABLE customers (id INT, region STRING) WITH ('connector' = 'kafka',
  'topic' = 'customers', 'properties.bootstrap.servers' = '${servers}', 'scan.startup.mode' = 'earliest-offset', 'format' = 'csv');
CREATE TABLE revenue (shop STRING, a BIGINT, b BIGINT) WITH ('connector' = 'filesystem', 'format' = 'debezium-json', 'path' = '${dir}/revenue',
  'sink.rolling-policy.rollover-interval' = '50 ms', 'sink.rolling-policy.check-interval' = '50 ms');
CREATE TABLE windows LIKE revenue;
INSERT INTO windows SELECT 'x', SUM(amount), COUNT(*)
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '5' MINUTE)) GROUP BY window_start, window_end, customer_id;
INSERT INTO revenue SELECT c.region, SUM(o.amount), COUNT(*) FROM orders o JOIN customers c ON o.customer_id = c.id GROUP BY c.region`

func skipUnlessDefaultFlink(t *testing.T) {
	if harness.Version() != flink.DefaultVersion {
		t.Skip("the Kafka connector is built for the default Flink")
	}
}

func TestRejectedKafkaSQLEditReportsChangedClause(t *testing.T) {
	skipUnlessDefaultFlink(t)
	f := &salesFixture{project: newProject(t)}
	broker := harness.Must(kafkatest.Start(t.Context()))(t)
	t.Cleanup(func() { harness.Check(t, broker.Stop()) })
	harness.Check(t, broker.CreateTopics(t.Context(), 1, "orders", "returns", "customers"))
	produce := func(topic string, rows ...string) { harness.Check(t, broker.Produce(t.Context(), topic, rows...)) }
	f.WriteJobs(harness.NewRemoteCluster(f.UseSharedSession("shop").URL), jobs{"shop": keys{
		"sql": "shop.sql", "checkpoint-interval": "200ms", "args": []string{"dir=" + f.Dir, "servers=" + broker.Address},
		"libs": []string{harness.Must(kafkatest.FetchConnector(t.Context(), "5.0.0-2.2"))(t)},
	}})
	f.WriteFile("shop.sql", shopScript)
	produce("customers", "7,x")
	produce("orders", "1,7,10,2025-01-01 00:00:01", "2,7,30,2025-01-01 00:03:00")
	f.Run("up")
	f.waitForRow(40, 2)

	for _, edit := range []struct{ old, replacement, clause, operator string }{
		{"'5' MINUTE", "'2' MINUTE", "window changed from TUMBLE(5m0s) of ts to TUMBLE(2m0s) of ts", "windows.window-aggregate"},
		{"SUM(o.amount)", "MAX(o.amount)", "removes SUM(amount)", "revenue.aggregate/max-amount"},
		{"o.customer_id = c.id", "o.id = c.id", "join key changed from customer_id = id to id = id", "revenue.join"},
		{" JOIN ", " LEFT JOIN ", "join type changed from INNER to LEFT", "revenue.join"},
		{"'topic' = 'orders'", "'topic' = 'returns'", "'topic' changed from orders to returns", "orders.source"},
	} {
		f.WriteFile("shop.sql", strings.Replace(shopScript, edit.old, edit.replacement, 1))
		f.Start("up").ExpectExit(exitRejected, edit.clause, "--drop-state "+edit.operator, "keeps running")
	}

	// The last edit is accepted with a new window column: the old topic is no longer read, and all totals go on.
	f.WriteFile("shop.sql", strings.Replace(f.ReadFile("shop.sql"), "'x', SUM(amount), COUNT(*)", "'x', MAX(amount), SUM(amount)", 1))
	f.Run("up", "--drop-state", "orders.source", "--drop-state", "windows.window-aggregate/max-amount")
	produce("orders", "3,7,1000,2025-01-01 00:04:00")
	produce("returns", "4,7,5,2025-01-01 00:04:00", "5,7,1,2025-01-01 00:10:00")
	f.waitForRow(46, 4)
	f.waitForRow(5, 45)
}
