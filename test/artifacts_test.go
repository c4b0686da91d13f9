package test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/storage"
	"drey/test/harness"
	"drey/test/kafkatest"
	"drey/test/postgrestest"
	"drey/test/tier"
)

func TestKafkaToPostgresExampleSurvivesUpgradeAndKill(t *testing.T) {
	tier.RequireExtended(t)
	skipUnlessDefaultFlink(t)
	p, ctx := harness.New(t), t.Context()
	broker := harness.Must(kafkatest.Start(ctx))(t)
	t.Cleanup(func() { harness.Check(t, broker.Stop()) })
	harness.Check(t, broker.CreateTopics(ctx, 1, "orders"))
	database := harness.Must(postgrestest.Start(ctx, t.TempDir()))(t)
	t.Cleanup(database.Stop)
	harness.Must(database.Query(ctx, "CREATE TABLE revenue (shop text PRIMARY KEY, order_count bigint, cents bigint)"))(t)
	p.Env = append(p.Env, "KAFKA="+broker.Address, "DATABASE="+database.URL)
	copyExampleProject(p, "kafka-to-postgres")
	jobFile := p.ReadFile("drey.yaml")
	addOrder := func(order, expectedRow string) {
		harness.Check(t, broker.Produce(ctx, "orders", order))
		p.WaitUntil("the row "+expectedRow, func() bool { return harness.Must(database.Query(ctx, "SELECT * FROM revenue"))(t) == expectedRow })
	}

	p.WriteFile("drey.yaml", jobFile)
	p.Run("up")
	addOrder("north,250", "north|1|250")

	const kafkaConnector = "mvn:org.apache.flink:flink-sql-connector-kafka:5.0.0-2.2"
	p.WriteFile("drey.yaml", strings.Replace(jobFile, "      - "+kafkaConnector+"\n", "", 1))
	p.Start("up").ExpectExit(exitRejected, `Add to the job: libs: ["`+kafkaConnector+`"]`, "keeps running")
	p.WriteFile("drey.yaml", regexp.MustCompile(`postgresql:postgresql:.*`).ReplaceAllString(jobFile, "postgresql:postgresql:0.0.0"))
	p.Start("up").ExpectExit(exitUsage, "drey.yaml:12: libs:", "org.postgresql:postgresql:jar:0.0.0")
	addOrder("north,50", "north|2|300")

	p.WriteFile("drey.yaml", jobFile)
	p.WriteFile("revenue.sql", strings.Replace(p.ReadFile("revenue.sql"), "GROUP BY", "WHERE cents > 0 GROUP BY", 1))
	p.Run("up")
	harness.Check(t, broker.Produce(ctx, "orders", "north,-7"))
	addOrder("north,1", "north|3|301")

	// Recovery needs no repository: Maven fails at once with this option, and the job file is not resolved.
	p.Env = append(p.Env, "MAVEN_ARGS=--invalid-option")
	p.Start("up").ExpectExit(0, "running as run 3")
	p.KillProcess("jobmanager")
	p.Run("restart", "revenue")
	addOrder("north,9", "north|4|310")
}

// The plugin is Flink's StatsD reporter, which the Flink of this test lacks.
func TestRemoteArtifactsAndPluginsReachTheCluster(t *testing.T) {
	tier.RequireExtended(t)
	runJob := func(p *project, target keys, jar string) {
		listener := harness.Must(net.ListenPacket("udp", "127.0.0.1:0"))(t)
		defer listener.Close()
		host, port, _ := net.SplitHostPort(listener.LocalAddr().String())
		linkFlinkHome(p, "lib/*")
		target["plugins"] = []string{filepath.Join(harness.Must(harness.InstallFlink(t.Context(), p.Flink))(t).PluginsDir(), "metrics-statsd")}
		writeJobWithFlinkHome(p, "flink", target, harness.With(harness.With(p.NewCounterJob("job"), "jar", jar), "config", keys{"metrics.reporter.s": keys{
			"factory.class": "org.apache.flink.metrics.statsd.StatsDReporterFactory", "host": host, "port": port, "interval": "1 s",
		}}))
		p.Run("up")
		p.WaitForOutputGrowth("job")
		harness.Check(t, listener.SetReadDeadline(time.Now().Add(time.Minute)))
		for _, metric := range []string{"numRunningJobs", "numRecordsOut"} { // The JobManager's, and a TaskManager's.
			for packet := make([]byte, 2048); !bytes.Contains(packet, []byte(metric)); {
				if _, _, err := listener.ReadFrom(packet); err != nil {
					t.Fatalf("no %s: %v", metric, err)
				}
			}
		}
		p.Run("down")
	}

	local := harness.New(t)
	server := httptest.NewServer(http.FileServer(http.Dir(local.Dir)))
	defer server.Close()
	jar := local.ReadFile("counter.jar")
	runJob(local, harness.NewLocalCluster(cluster.Application), fmt.Sprintf("%s/counter.jar#sha256=%x", server.URL, sha256.Sum256([]byte(jar))))

	yarn := newYARNProject(t)
	stored := storage.Join(yarn.State, yarn.Name+"-builds", "counter.jar")
	harness.Check(t, yarn.HDFS.Create(t.Context(), stored, strings.NewReader(jar)))
	_, _, path := storage.Split(stored)
	runJob(yarn.Project, harness.NewYARNCluster(cluster.Application), "hdfs://"+path)
}
