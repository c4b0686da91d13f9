package local

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/net"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/process"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
)

var version = flag.String("flink", string(flink.DefaultVersion), "the Flink version of the tests that run it")

func newRealFlinkFixture(t *testing.T, mode cluster.Mode) (*Provider, cluster.Request) {
	if testing.Short() {
		t.Skip("runs Flink")
	}
	return newProvider(t), cluster.Request{
		Name: "laptop", Type: cluster.Local, Mode: mode,
		Runtime: flink.Runtime{Version: flink.Version(*version)},
	}
}

// buildSQLJobConfig returns the settings with which the runner starts a job that prints a line for each of some rows.
func buildSQLJobConfig(t *testing.T, id flink.JobID, ownCluster bool) flink.Config {
	journal := t.TempDir()
	writeFile(t, filepath.Join(journal, "000000", "00000001.json"), fmt.Sprintf(`{"current":{"flinkJobId":%q,"phase":"starting"}}`, id))
	ticket := runner.LaunchRequest{
		JobID: id, Name: "rows", JournalURI: "file://" + journal, Record: 1, HasOwnCluster: ownCluster,
		ReportsURI: "file://" + t.TempDir(), Kind: "sql", Class: runner.SQLClass,
	}
	for _, statement := range []string{
		"CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen', 'number-of-rows' = '3')",
		"CREATE TABLE shown (n INT, times BIGINT) WITH ('connector' = 'print', 'print-identifier' = 'row')",
		"INSERT INTO shown SELECT n, COUNT(*) FROM numbers GROUP BY n",
	} {
		ticket.Args = append(ticket.Args, runner.Arg{Text: "1"}, runner.Arg{Text: statement})
	}
	encoded, err := ticket.Encode()
	requireNoError(t, err)
	return flink.Config{runner.RequestKey: encoded}
}

func waitForRows(t *testing.T, instance cluster.Instance) {
	t.Helper()
	waitUntil(t, "the job's rows", func() bool {
		return strings.Contains(readTail(clusterDirectory(instance.Dir).getOutputPath(process.TaskManager)), "+I[")
	})
}

func TestSessionOnRealFlink(t *testing.T) {
	provider, request := newRealFlinkFixture(t, cluster.Session)
	request.Config = flink.Config{
		"rest.bind-address": "0.0.0.0", "rest.port": "8081", "jobmanager.bind-host": "0.0.0.0", "taskmanager.data.port": "6121",
		"high-availability": "zookeeper", "state.backend.type": "rocksdb",
		"db.login": "hunter2", "env.java.opts.all": `-Ddb.login="hunter2 \"and\" more"`,
	}
	instance, err := provider.Reserve(t.Context(), request)
	requireNoError(t, err)
	client := rest.New(instance.URL, nil)
	assertRejectsOtherUsers(t, instance)

	killRole(t, instance, process.TaskManager)
	requireNoError(t, provider.Start(t.Context(), instance, request))
	jar, err := client.EnsureJar(t.Context(), "runner.jar", runner.Jar)
	requireNoError(t, err)
	id := flink.DeriveJobIDPrefix("test", "rows").NewID()
	requireNoError(t, client.RunJar(t.Context(), jar, id, buildSQLJobConfig(t, id, false)))
	waitForRows(t, instance)

	overview, err := client.GetOverview(t.Context())
	requireNoError(t, err)
	if overview.Slots != defaultSlots || overview.Version != request.Runtime.Version {
		t.Errorf("the cluster is %+v", overview)
	}
	assertOnLoopback(t, instance)

	requireNoError(t, provider.Terminate(t.Context(), instance))
	logs, err := provider.ListLogs(t.Context(), instance)
	requireNoError(t, err)
	for _, log := range logs {
		text, err := os.ReadFile(log.Location)
		requireNoError(t, err)
		if strings.Contains(string(text), "hunter2") {
			t.Errorf("%s shows a setting's value", log.Name)
		}
	}
	if len(logs) != 4 || logs[0].Size == 0 {
		t.Errorf("the logs are %+v", logs)
	}
}

func assertOnLoopback(t *testing.T, instance cluster.Instance) {
	t.Helper()
	processes, err := listClusterProcesses(t.Context(), instance.ID)
	requireNoError(t, err)
	listening := 0
	for _, javaProcess := range processes {
		sockets, err := net.ConnectionsPid("inet", int32(javaProcess.pid))
		requireNoError(t, err)
		for _, socket := range sockets {
			if socket.Status != "LISTEN" {
				continue
			}
			if listening++; socket.Laddr.IP != loopback {
				t.Errorf("the %s listens on %v", javaProcess.role, socket.Laddr)
			}
		}
	}
	// REST, blobs and data, and each process's RPC and metrics.
	if listening < 7 {
		t.Errorf("saw only %d ports", listening)
	}
}

func TestApplicationOnRealFlinkTerminatesWithItsJob(t *testing.T) {
	provider, request := newRealFlinkFixture(t, cluster.Application)
	request.Job, request.JobID, request.Parallelism = "rows", flink.DeriveJobIDPrefix("test", "rows").NewID(), 2
	request.Config = flink.Config{
		"parallelism.default": "2", "taskmanager.numberOfTaskSlots": "1",
		"taskmanager.memory.process.size": "1728m",
		"heartbeat.timeout":               "3000", "taskmanager.registration.timeout": "6 s",
	}
	maps.Copy(request.Config, buildSQLJobConfig(t, request.JobID, true))
	instance, err := provider.Reserve(t.Context(), request)
	requireNoError(t, err)
	requireNoError(t, provider.Start(t.Context(), instance, request))

	client := rest.New(getStatus(t, provider, instance).URL, nil)
	waitUntil(t, "the job under its id", func() bool {
		jobs, _ := client.ListJobs(t.Context())
		return len(jobs) == 1 && jobs[0].ID == request.JobID
	})
	waitForRows(t, instance)
	waitUntil(t, "the cluster's own end", func() bool { return getStatus(t, provider, instance).State == cluster.StateTerminated })
}

func TestSessionOnRealFlinkReportsWhyItCannotStart(t *testing.T) {
	for cause, config := range map[string]flink.Config{
		"Could not create the Java Virtual Machine": {"env.java.opts.jobmanager": "-Xss1k"},
		"pekko.ask.timeout":                         {"pekko.ask.timeout": "soon"},
	} {
		provider, request := newRealFlinkFixture(t, cluster.Session)
		request.Config = config
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := provider.Reserve(ctx, request)
		t.Log(err)
		assertError(t, err, cause)
		assertNothingRuns(t, provider)
	}
}
