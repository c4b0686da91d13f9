package yarn

import (
	"context"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	ps "github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sync/errgroup"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/flink/runner"
	"drey/internal/hadoop"
	"drey/internal/storage"
	"drey/internal/storage/hdfs"
	"drey/test/hadooptest"
)

var version = flag.String("flink", string(flink.DefaultVersion), "the Flink version to run on YARN")

const specialCharacters = "a \"b\" 'c' $HOME $(id) `id` \\ {{PWD}} <LOG_DIR> <CPS> # ; é\n"

// realYARN is a provider on a Hadoop of the test's own.
type realYARN struct {
	*Provider
	hadoop *hadooptest.Cluster
}

func newRealYARN(t *testing.T, running *hadooptest.Cluster, user string) realYARN {
	conf, err := hadoop.Load(running.LookupAs(user))
	requireNoError(t, err)
	store := storage.NewMux(func(scheme, authority string) (storage.Store, error) {
		return hdfs.New(conf, scheme, authority, "hdfs:///team")
	})
	dir := "hdfs:///team/state%20#$x{{y}}"
	if flink.Version(*version).AtLeast("1.19") {
		dir += ` ;"é'`
	}
	return realYARN{New("Test", conf, store, dir, func(line string) { t.Log(line) }), running}
}

func newRealRequest(mode cluster.Mode) cluster.Request {
	request := newRequest(mode, flink.Runtime{Version: flink.Version(*version)})
	request.Env = map[string]string{"ODD": specialCharacters}
	return request
}

// addPrintJob gives the request a job that prints rows for ever.
func (y realYARN) addPrintJob(t *testing.T, request cluster.Request) cluster.Request {
	journal := storage.Join(y.projectDir, string(request.JobID))
	record := fmt.Sprintf(`{"current":{"flinkJobId":%q,"phase":"starting"}}`, request.JobID)
	requireNoError(t, y.store.Create(t.Context(), journal+"/000000/00000001.json", strings.NewReader(record)))
	ticket := runner.LaunchRequest{
		JobID: request.JobID, Name: "rows", JournalURI: journal, Record: 1, ReportsURI: journal,
		HasOwnCluster: request.Mode == cluster.Application, Kind: "sql", Class: runner.SQLClass,
	}
	for _, statement := range []string{
		"CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '100')",
		"CREATE TABLE shown (n INT) WITH ('connector' = 'print')",
		"INSERT INTO shown SELECT n FROM numbers",
	} {
		ticket.Args = append(ticket.Args, runner.Arg{Text: "1"}, runner.Arg{Text: statement})
	}
	encoded, err := ticket.Encode()
	requireNoError(t, err)
	request.Config[runner.RequestKey] = encoded
	return request
}

func (y realYARN) waitUntil(t *testing.T, description string, instance cluster.Instance, condition func(cluster.Status) bool) cluster.Status {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		status := getStatus(t, y.Provider, instance)
		if condition(status) {
			return status
		}
		if concurrent.Sleep(ctx, pollInterval) != nil || status.State == cluster.StateTerminated && description == "rows" {
			log := y.readLog(t, instance, "jobmanager.log", 0) + y.readLog(t, instance, "yarn.diagnostics", 0)
			t.Fatalf("waiting for %s: %+v\n%s", description, status, log[max(0, len(log)-6000):])
		}
	}
}

func (y realYARN) waitForRows(t *testing.T, instance cluster.Instance) {
	t.Helper()
	y.waitUntil(t, "rows", instance, func(cluster.Status) bool {
		return strings.Contains(y.readLog(t, instance, "taskmanager-1.out", 0), "+I[")
	})
}

func (y realYARN) readLog(t *testing.T, instance cluster.Instance, name string, offset int64) string {
	t.Helper()
	logs, err := y.ListLogs(t.Context(), instance)
	requireNoError(t, err)
	index := slices.IndexFunc(logs, func(log cluster.Log) bool { return log.Name == name })
	if index < 0 {
		return ""
	}
	content, err := logs[index].Open(t.Context(), offset)
	if isLogNotFound(err) {
		return "" // on its way to HDFS
	}
	requireNoError(t, err)
	defer content.Close()
	text, err := io.ReadAll(content)
	requireNoError(t, err)
	return string(text)
}

func (y realYARN) assertSpecialCharactersIn(t *testing.T, container hadooptest.Container) {
	t.Helper()
	env, err := (&ps.Process{Pid: int32(container.ProcessGroup)}).Environ()
	requireNoError(t, err)
	if !slices.Contains(env, "ODD="+specialCharacters) {
		t.Errorf("%s has the environment %q", container.ID, env)
	}
}

func (y realYARN) getNodeAddress(t *testing.T) string {
	t.Helper()
	nodes, err := y.resourceManager.listNodes(t.Context())
	requireNoError(t, err)
	return nodes[0].Address
}

func TestRealYARN(t *testing.T) {
	if testing.Short() {
		t.Skip("starts Hadoop and Flink")
	}
	// Small chunks, so that short logs are archived as long ones are.
	running, err := hadooptest.Start(t.Context(), hadooptest.Options{Settings: map[string]string{"tfile.io.chunk.size": "20000"}})
	requireNoError(t, err)
	defer func() { requireNoError(t, running.Stop()) }()
	owner, colleague := newRealYARN(t, running, hadooptest.Owner), newRealYARN(t, running, hadooptest.Teammate)

	t.Run("application", func(t *testing.T) {
		request := owner.addPrintJob(t, newRealRequest(cluster.Application))
		instance, err := owner.Reserve(t.Context(), request)
		requireNoError(t, err)
		var starts errgroup.Group
		for range 4 {
			starts.Go(func() error { return owner.Start(t.Context(), instance, request) })
		}
		requireNoError(t, starts.Wait())
		owner.waitForRows(t, instance)

		found, err := colleague.ListInstances(t.Context(), request.Spec)
		requireNoError(t, err)
		instance.URL = getStatus(t, owner.Provider, instance).URL
		if expected := (cluster.DiscoveredInstance{Instance: instance, Name: request.DisplayName, JobID: request.JobID, InProject: true}); len(found) != 1 || found[0] != expected {
			t.Errorf("found %+v, expected %+v", found, expected)
		}
		containers := running.ListContainers(instance.ID)
		if len(containers) != 2 {
			t.Fatalf("the containers are %v", containers)
		}
		for _, container := range containers {
			owner.assertSpecialCharactersIn(t, container)
		}
		fullLog := owner.readLog(t, instance, "jobmanager.log", 0)
		if rest := owner.readLog(t, instance, "jobmanager.log", 1000); !strings.HasPrefix(rest, fullLog[1000:]) {
			t.Errorf("from an offset, the log reads %.200q", rest)
		}

		if app, err := owner.getNodeApplication(t.Context(), applicationNode{instance.ID, owner.getNodeAddress(t)}); err != nil || app.hasNoContainers() {
			t.Errorf("the node reports %+v, %v for a running application", app, err)
		}
		requireNoError(t, syscall.Kill(-containers[0].ProcessGroup, syscall.SIGKILL))
		if status, err := owner.WaitForExit(t.Context(), instance); err != nil || status.State != cluster.StateTerminated {
			t.Fatalf("WaitForExit = %+v, %v", status, err)
		}
		if left := running.ListContainers(instance.ID); len(left) > 0 {
			t.Errorf("the application is gone, and %v still run", left)
		}
		requireNoError(t, colleague.Terminate(t.Context(), instance))
		assertNoStaging(t, owner.Provider)
		owner.waitUntil(t, "the logs on HDFS", instance, func(cluster.Status) bool {
			return strings.Contains(owner.readLog(t, instance, "taskmanager-1.out", 0), "+I[") &&
				strings.HasPrefix(owner.readLog(t, instance, "jobmanager.log", 1000), fullLog[1000:])
		})
	})

	t.Run("session", func(t *testing.T) {
		request := newRealRequest(cluster.Session)
		request.Queue = hadooptest.SmallQueue
		instances := make([]cluster.Instance, 4)
		var reserves errgroup.Group
		for i := range instances {
			provider := newRealYARN(t, running, hadooptest.Owner)
			reserves.Go(func() (err error) { instances[i], err = provider.Reserve(t.Context(), request); return err })
		}
		requireNoError(t, reserves.Wait())
		if len(slices.Compact(instances)) != 1 {
			t.Fatalf("the sessions are %+v", instances)
		}
		client, job := rest.New(instances[0].URL, nil), owner.addPrintJob(t, newRealRequest(cluster.Session))
		jar, err := client.EnsureJar(t.Context(), "runner.jar", runner.Jar)
		requireNoError(t, err)
		requireNoError(t, client.RunJar(t.Context(), jar, job.JobID, flink.Config{runner.RequestKey: job.Config[runner.RequestKey]}))
		owner.waitForRows(t, instances[0])

		broken := newRealRequest(cluster.Application)
		broken.Queue, broken.Config["env.java.opts.jobmanager"] = hadooptest.SmallQueue, "-javaagent:no-such.jar"
		waiting := startInstance(t, owner.Provider, broken)
		owner.waitUntil(t, "a full queue", waiting, func(status cluster.Status) bool { return status.InsufficientResources })

		requireNoError(t, colleague.Terminate(t.Context(), instances[0]))
		if left := running.ListContainers(instances[0].ID); len(left) > 0 {
			t.Errorf("the session has ended, and %v still run", left)
		}
		status := owner.waitUntil(t, "a failed start", waiting, func(status cluster.Status) bool { return status.State == cluster.StateTerminated })
		if !strings.Contains(status.Detail, "no-such.jar") {
			t.Errorf("the start failed with %q", status.Detail)
		}
		owner.waitUntil(t, "its log", waiting, func(cluster.Status) bool {
			return strings.Contains(owner.readLog(t, waiting, "jobmanager.err", 0), "no-such.jar")
		})
		requireNoError(t, owner.Terminate(t.Context(), waiting))
		assertNoStaging(t, owner.Provider)
	})

	t.Run("checks", func(t *testing.T) {
		request := newRealRequest(cluster.Application)
		request.Queue, request.Config["taskmanager.memory.process.size"] = "absent", "9g"
		var failed []string
		for _, finding := range owner.Check(t.Context(), request) {
			if !finding.OK {
				failed = append(failed, finding.Subject)
			}
		}
		if !slices.Equal(failed, []string{"queue", "container sizes"}) {
			t.Errorf("the checks of %q failed", failed)
		}
	})
}
