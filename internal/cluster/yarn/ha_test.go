package yarn

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/runner"
)

// newCustomHARequest needs no ZooKeeper to clean up after.
func newCustomHARequest(f *fakeYARN, mode cluster.Mode, storageDir string) cluster.Request {
	request := newRequest(mode, f.runtime)
	maps.Copy(request.Config, flink.Config{"high-availability": "org.example.Factory", "high-availability.storageDir": storageDir})
	return request
}

func TestOnlyHighAvailabilityAllowsASecondAttemptAndUsesTheRunner(t *testing.T) {
	for _, mode := range []cluster.Mode{cluster.Application, cluster.Session} {
		f := newFakeYARN(t)
		plain, available := newRequest(mode, f.runtime), newCustomHARequest(f, mode, t.TempDir())
		plain.Config[attemptsKey], available.Config[attemptsKey] = "5", "5"
		startInstance(t, f.newProvider(), plain)
		startInstance(t, f.newProvider(), available)
		for i, expected := range []attemptPolicy{{1, 0}, {5, 10000}} {
			actual := f.submitted[i]
			if guarded := strings.Contains(actual.Container.Commands.Command, "no second attempt"); actual.attemptPolicy != expected || guarded != (i == 0) {
				t.Errorf("%s %d has %+v, guarded: %t", mode, i, actual.attemptPolicy, guarded)
			}
		}
		l, err := f.newProvider().planLaunch(t.Context(), available)
		requireNoError(t, err)
		config := l.setup.Config
		if config.HighAvailability().Type != runner.HAClass || config[runner.HATypeKey] != "org.example.Factory" {
			t.Errorf("%s has the settings %v", mode, config)
		}
		if env := fmt.Sprint(f.submitted[1].Container.Env); !strings.Contains(env, ":"+runnerKey) {
			t.Errorf("the runner is not on the class path of a %s: %s", mode, env)
		}
	}
}

func TestInvalidHighAvailabilitySettingsAreRejected(t *testing.T) {
	for expected, config := range map[string]flink.Config{
		"set high-availability.storageDir":       {"high-availability.storageDir": ""},
		"another node could not read /ha":        {"high-availability.storageDir": "/ha"},
		"set high-availability.zookeeper.quorum": {"high-availability.type": "zookeeper"},
		"must be a number above 0":               {attemptsKey: "0"},
		"must be a number of milliseconds":       {validityKey: "10 s"},
	} {
		f := newFakeYARN(t)
		request := newCustomHARequest(f, cluster.Application, "hdfs://nn/ha")
		maps.Copy(request.Config, config)
		_, err := f.newProvider().buildConfig(request, false)
		assertError(t, err, expected)
	}
}

func TestCheckReportsEachObstacleToAFailover(t *testing.T) {
	f := newFakeYARN(t)
	regularFile := filepath.Join(t.TempDir(), "file")
	requireNoError(t, os.WriteFile(regularFile, nil, 0o600))
	request := newCustomHARequest(f, cluster.Application, regularFile)
	maps.Copy(request.Config, flink.Config{"high-availability": "zookeeper", "high-availability.zookeeper.quorum": ",", attemptsKey: "1"})
	var failed []string
	for _, finding := range f.newProvider().Check(t.Context(), request) {
		if !finding.OK {
			failed = append(failed, finding.Subject)
		}
	}
	if actual := fmt.Sprint(failed); actual != "[attempts high availability storage ZooKeeper]" {
		t.Errorf("the failures are %s", actual)
	}
}

func TestOnlyTheHADataOfTerminatedApplicationsIsDeleted(t *testing.T) {
	f, dir := newFakeYARN(t), t.TempDir()
	instances := map[string]cluster.Instance{"another team's": {ID: "application_7_0001"}}
	for _, outcome := range []string{"ended", "failed", "running", "forgotten"} {
		instances[outcome] = startInstance(t, f.newProvider(), newCustomHARequest(f, cluster.Application, dir))
	}
	for _, instance := range instances {
		for _, parent := range []string{"", "job-result-store"} {
			requireNoError(t, os.MkdirAll(filepath.Join(dir, parent, instance.ID, "data"), 0o700))
		}
	}
	f.updateLocked(func() {
		f.apps[instances["failed"].ID].State = "FAILED"
		delete(f.apps, instances["forgotten"].ID)
	})
	requireNoError(t, f.newProvider().Terminate(t.Context(), instances["ended"]))
	requireNoError(t, f.newProvider().Terminate(t.Context(), instances["forgotten"]))
	for outcome, instance := range instances {
		for _, parent := range []string{"", "job-result-store"} {
			_, err := os.Stat(filepath.Join(dir, parent, instance.ID))
			if removed := errors.Is(err, fs.ErrNotExist); removed != (outcome == "ended" || outcome == "failed") {
				t.Errorf("%s: %q removed: %t", outcome, parent, removed)
			}
		}
	}
}

func TestUnreachableZooKeeperDoesNotBlockTerminateAndIsRetried(t *testing.T) {
	f := newFakeYARN(t)
	request := newCustomHARequest(f, cluster.Application, t.TempDir())
	maps.Copy(request.Config, flink.Config{"high-availability": "zookeeper", "high-availability.zookeeper.quorum": ","})
	provider := f.newProvider()
	requireNoError(t, provider.Terminate(t.Context(), startInstance(t, provider, request)))
	assertNoStaging(t, provider)
	assertError(t, provider.CleanUp(t.Context()), "stays until the next drey down")
}

func TestApplicationBetweenAttemptsIsPending(t *testing.T) {
	f := newFakeYARN(t)
	instance := f.startApplication()
	f.updateLocked(func() {
		app := f.apps[instance.ID]
		app.State, app.MasterLogs = "ACCEPTED", "http://node/node/containerlogs/container_e03_1_0001_02_000001/owner"
	})
	if status := getStatus(t, f.newProvider(), instance); status.State != cluster.StatePending || !status.JobManagerPending || status.JobManagerCount != 2 || status.URL != "" {
		t.Errorf("got %+v", status)
	}
}

func TestSchedulingTimeoutCountsFromTheCurrentAttempt(t *testing.T) {
	f := newFakeYARN(t)
	instance := f.startApplication()
	for _, testCase := range []struct {
		elapsed    int64
		masterLogs string
		isBlocked  bool
	}{{61_000, "", false}, {70_000, "", true}, {70_000, "container_1_0001_02_000001", false}} {
		f.updateLocked(func() {
			app := f.apps[instance.ID]
			app.State, app.StartedMillis, app.ElapsedMillis, app.MasterLogs = "ACCEPTED", 1000, testCase.elapsed, testCase.masterLogs
			f.faults["GET /ws/v1/cluster/apps/"+instance.ID+"/appattempts"] = newResponseHandler(http.StatusOK, `{"appAttempts":{"appAttempt":[
				{"containerId":"c1","appAttemptId":"attempt_1","startTime":1000}, {"appAttemptId":"attempt_2","startTime":61000}]}}`)
		})
		if status := getStatus(t, f.newProvider(), instance); status.InsufficientResources != testCase.isBlocked {
			t.Errorf("%+v: got %+v", testCase, status)
		}
	}
}

func TestEarlierAttemptOnALostNodeIsNotConfirmedTerminated(t *testing.T) {
	f := newFakeYARN(t)
	instance, liveNode := f.startApplication(), f.Listener.Addr().String()
	for node, expected := range map[string]cluster.State{liveNode: cluster.StateTerminated, "lost:8042": cluster.StateLost} {
		f.updateLocked(func() {
			f.apps[instance.ID].State = "KILLED"
			f.faults["GET /ws/v1/cluster/apps/"+instance.ID+"/appattempts"] = newResponseHandler(http.StatusOK, fmt.Sprintf(`{"appAttempts":{"appAttempt":[
				{"containerId":"c1","appAttemptId":"attempt_1","nodeHttpAddress":%q},
				{"containerId":"c2","appAttemptId":"attempt_2","nodeHttpAddress":%q}]}}`, node, liveNode))
		})
		if status := getStatus(t, f.newProvider(), instance); status.State != expected {
			t.Errorf("with the first master on %s: %+v", node, status)
		}
	}
}
