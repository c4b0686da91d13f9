package test

import (
	"fmt"
	"testing"

	"drey/internal/cluster"
	"drey/test/harness"
	"drey/test/kafkatest"
	"drey/test/postgrestest"
	"drey/test/tier"
)

const kafkaToJDBCScript = `
CREATE TABLE orders (shop STRING, cents INT) WITH ('connector' = 'kafka', 'topic' = 'orders', 'format' = 'csv',
  'properties.bootstrap.servers' = '${servers}', 'scan.startup.mode' = 'earliest-offset');
CREATE TABLE revenue (shop STRING PRIMARY KEY NOT ENFORCED, order_count BIGINT, cents INT) WITH ('connector' = 'jdbc',
  'url' = 'jdbc:${database}', 'table-name' = 'revenue', 'sink.buffer-flush.max-rows' = '1');
INSERT INTO revenue SELECT shop, COUNT(*), SUM(cents) FROM orders GROUP BY shop`

// The Kafka client and the JDBC driver keep each run's classes loaded. One session with Flink's default metaspace
// survives about 20 deployments.
func TestKafkaToJDBCJobSurvivesThirtySessionDeployments(t *testing.T) {
	tier.RequireExtended(t)
	skipUnlessDefaultFlink(t)
	p, ctx := newProject(t), t.Context()
	broker := harness.Must(kafkatest.Start(ctx))(t)
	t.Cleanup(func() { harness.Check(t, broker.Stop()) })
	harness.Check(t, broker.CreateTopics(ctx, 1, "orders"))
	database := harness.Must(postgrestest.Start(ctx, t.TempDir()))(t)
	t.Cleanup(database.Stop)
	harness.Must(database.Query(ctx, "CREATE TABLE revenue (shop text PRIMARY KEY, order_count bigint, cents int)"))(t)

	libraries := append(harness.Must(postgrestest.FetchConnector(ctx, "4.1.0-2.2"))(t), harness.Must(kafkatest.FetchConnector(ctx, "5.0.0-2.2"))(t))
	p.WriteFile("revenue.sql", kafkaToJDBCScript)
	sessionIDs := map[string]bool{}
	for deployment := 1; deployment <= 30; deployment++ {
		p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"revenue": keys{
			"sql": "revenue.sql", "libs": libraries, "display-name": fmt.Sprint("revenue ", deployment), "checkpoint-interval": "1s",
			"args": []string{"servers=" + broker.Address, "database=" + database.URL},
		}})
		p.Run("up")
		assertRunState(p, "revenue", deployment, "running")
		harness.Check(t, broker.Produce(ctx, "orders", fmt.Sprint("x,", deployment)))
		expected := fmt.Sprintf("x|%d|%d", deployment, deployment*(deployment+1)/2)
		p.WaitUntil("the row "+expected, func() bool { return harness.Must(database.Query(ctx, "SELECT * FROM revenue"))(t) == expected })
		sessionIDs[p.ListClusters()[0].ID] = true
	}
	if len(sessionIDs) < 2 {
		t.Errorf("all deployments used one session, expected a replacement")
	}
	t.Logf("%d sessions", len(sessionIDs))
	assertEqual(t, "live sessions", len(p.ListClusters()), 1)
}
