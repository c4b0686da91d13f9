package local

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/process"
)

// TestMain lets this program stand in for java, so that races and kills cost no JVM.
func TestMain(m *testing.M) {
	marker, isJava := parseMarker(os.Args)
	if !isJava {
		os.Exit(m.Run())
	}
	fmt.Println("started")
	if marker.role == process.JobManager {
		go func() {
			_ = http.ListenAndServe(strings.TrimPrefix(marker.url, "http://"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, `{"flink-version":"2.2.1"}`)
			}))
		}()
	}
	time.Sleep(time.Minute)
}

func newFakeJavaFixture(t *testing.T, mode cluster.Mode) (*Provider, cluster.Request) {
	self, err := os.Executable()
	requireNoError(t, err)
	home := t.TempDir()
	writeFile(t, filepath.Join(home, "release"), `JAVA_VERSION="17"`)
	writeFile(t, filepath.Join(home, "lib", "flink-dist-2.2.1.jar"), "")
	writeFile(t, filepath.Join(home, "bin", "java"), fmt.Sprintf("#!/bin/sh\nexec '%s' \"$@\"", self))
	requireNoError(t, os.Chmod(filepath.Join(home, "bin", "java"), 0o700))
	t.Setenv("JAVA_HOME", home)
	// With no cache there are no class archives, whose builders would outlast the test.
	t.Setenv("HOME", "")
	t.Setenv("XDG_CACHE_HOME", "")
	request := cluster.Request{
		Name: "laptop", Type: cluster.Local, Mode: mode,
		Runtime: flink.Runtime{Version: "2.2.1", Home: home},
	}
	if mode == cluster.Application {
		request.Job, request.JobID = "saver", flink.DeriveJobIDPrefix("test", "saver").NewID()
	}
	return newProvider(t), request
}

func startCluster(t *testing.T, provider *Provider, request cluster.Request) cluster.Instance {
	t.Helper()
	instance, err := provider.Reserve(t.Context(), request)
	requireNoError(t, err)
	requireNoError(t, provider.Start(t.Context(), instance, request))
	for _, role := range roles {
		waitUntil(t, "the "+string(role), func() bool { return countStarts(instance, role) > 0 })
	}
	return instance
}

func countStarts(instance cluster.Instance, role process.Role) int {
	return strings.Count(readTail(clusterDirectory(instance.Dir).getOutputPath(role)), "started")
}

func assertState(t *testing.T, provider *Provider, instance cluster.Instance, expected cluster.State) {
	t.Helper()
	if status := getStatus(t, provider, instance); status.State != expected || status.TaskManagerMissing {
		t.Fatalf("got %+v, expected %s", status, expected)
	}
}

func TestConcurrentReservesReturnOneSession(t *testing.T) {
	provider, request := newFakeJavaFixture(t, cluster.Session)
	instances := make([]cluster.Instance, 5)
	var all sync.WaitGroup
	for i := range instances {
		all.Go(func() {
			var err error
			if instances[i], err = provider.Reserve(t.Context(), request); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	found, err := provider.ListInstances(t.Context(), cluster.Spec{})
	requireNoError(t, err)
	if len(slices.Compact(instances)) != 1 || len(found) != 1 || found[0].Instance != instances[0] {
		t.Fatalf("reserved %+v, found %+v", instances, found)
	}

	request.Config = flink.Config{}
	if startCluster(t, provider, request) != instances[0] {
		t.Error("empty settings made another session")
	}
	request.Env = map[string]string{"TZ": "UTC"}
	if startCluster(t, provider, request).ID == instances[0].ID {
		t.Error("a different environment made no other session")
	}
}

func TestSessionRestartsItsTaskManagerButNotItsJobManager(t *testing.T) {
	provider, request := newFakeJavaFixture(t, cluster.Session)
	first := startCluster(t, provider, request)
	killRole(t, first, process.TaskManager)
	if status := getStatus(t, provider, first); status.State != cluster.StateRunning || !status.TaskManagerMissing || status.URL != first.URL {
		t.Fatalf("got %+v", status)
	}
	if again := startCluster(t, provider, request); again != first {
		t.Fatalf("got %+v after %+v", again, first)
	}
	assertState(t, provider, first, cluster.StateRunning)

	killRole(t, first, process.JobManager)
	assertState(t, provider, first, cluster.StateTerminating)
	if startCluster(t, provider, request).ID == first.ID {
		t.Error("the new instance has the old ID")
	}
	assertState(t, provider, first, cluster.StateTerminated)
}

func TestInstanceNeverGetsASecondJobManager(t *testing.T) {
	provider, request := newFakeJavaFixture(t, cluster.Application)
	instance, err := provider.Reserve(t.Context(), request)
	requireNoError(t, err)
	assertState(t, provider, instance, cluster.StateTerminated)
	if _, err := os.Stat(os.Getenv("XDG_STATE_HOME")); err == nil {
		t.Error("reserving left files")
	}
	var all sync.WaitGroup
	for range 5 {
		all.Go(func() {
			if err := provider.Start(t.Context(), instance, request); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	assertState(t, provider, instance, cluster.StateRunning)
	waitUntil(t, "the master", func() bool { return countStarts(instance, process.JobManager) > 0 })

	for _, role := range roles {
		killRole(t, instance, role)
	}
	assertState(t, provider, instance, cluster.StateTerminated)
	requireNoError(t, os.RemoveAll(instance.Dir))
	requireNoError(t, provider.Start(t.Context(), instance, request))
	assertNothingRuns(t, provider)
}

func TestStartAndTerminateInAnyOrderLeaveNoProcess(t *testing.T) {
	provider, request := newFakeJavaFixture(t, cluster.Application)
	for i := range 30 {
		instance, err := provider.Reserve(t.Context(), request)
		requireNoError(t, err)
		start := make(chan error)
		go func() { start <- provider.Start(context.Background(), instance, request) }()
		time.Sleep(time.Duration(i) * 100 * time.Microsecond)
		requireNoError(t, provider.Terminate(t.Context(), instance))
		requireNoError(t, <-start)
		assertState(t, provider, instance, cluster.StateTerminated)
	}
	assertNothingRuns(t, provider)
}

func TestClusterWithoutItsDirectoryIsListedAndTerminated(t *testing.T) {
	provider, request := newFakeJavaFixture(t, cluster.Application)
	instance := startCluster(t, provider, request)
	instance.URL = getStatus(t, provider, instance).URL
	requireNoError(t, os.RemoveAll(os.Getenv("XDG_STATE_HOME")))

	requireNoError(t, provider.Start(t.Context(), instance, request))
	processes, err := listClusterProcesses(t.Context(), instance.ID)
	requireNoError(t, err)
	found, err := provider.ListInstances(t.Context(), cluster.Spec{Name: "another"})
	requireNoError(t, err)
	if len(processes) != 2 || len(found) != 1 || found[0].Instance != instance || found[0].JobID != request.JobID {
		t.Fatalf("found %+v in %d processes", found, len(processes))
	}
	if status := getStatus(t, provider, instance); status != (cluster.Status{State: cluster.StateRunning, URL: instance.URL, TaskManagerStartedAt: status.TaskManagerStartedAt}) {
		t.Errorf("got %+v", status)
	}
	assertNothingRuns(t, New("another-project", nil))

	requireNoError(t, provider.Terminate(t.Context(), instance))
	assertNothingRuns(t, provider)
}

func TestTerminateIgnoresAProcessThatOnlyMentionsTheCluster(t *testing.T) {
	provider, request := newFakeJavaFixture(t, cluster.Application)
	instance := startCluster(t, provider, request)
	unrelated := exec.Command("grep", "--", "-Ddrey.cluster="+instance.ID)
	input, err := unrelated.StdinPipe()
	requireNoError(t, err)
	requireNoError(t, unrelated.Start())
	requireNoError(t, provider.Terminate(t.Context(), instance))
	fmt.Fprintln(input, "-Ddrey.cluster="+instance.ID)
	requireNoError(t, input.Close())
	requireNoError(t, unrelated.Wait())
}

func TestClusterHoldsNoneOfDreysOpenFiles(t *testing.T) {
	provider, request := newFakeJavaFixture(t, cluster.Application)
	// Unlike os.Pipe's, these ends are inherited, as a calling script's are.
	var pipe [2]int
	requireNoError(t, syscall.Pipe(pipe[:]))
	defer syscall.Close(pipe[0])
	startCluster(t, provider, request)
	requireNoError(t, syscall.Close(pipe[1]))
	requireNoError(t, syscall.SetNonblock(pipe[0], true))
	if _, err := syscall.Read(pipe[0], make([]byte, 1)); err != nil {
		t.Errorf("the pipe is still open: %v", err)
	}
}

func TestSecretsStayOffCommandLinesAndAreDeletedAtTermination(t *testing.T) {
	provider, request := newFakeJavaFixture(t, cluster.Application)
	request.Config = flink.Config{"db.login": "hunter2", "env.java.opts.all": "-Ddb.login=hunter2"}
	request.Env = map[string]string{"LOGIN": "hunter2"}
	instance := startCluster(t, provider, request)
	processes, err := listClusterProcesses(t.Context(), instance.ID)
	requireNoError(t, err)
	for _, javaProcess := range processes {
		if args, err := readCommandLine(t.Context(), int32(javaProcess.pid)); err != nil || strings.Contains(fmt.Sprint(args), "hunter2") {
			t.Errorf("got %q, %v", args, err)
		}
	}
	if info, err := os.Stat(instance.Dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the directory is %v, %v", info, err)
	}

	requireNoError(t, provider.Terminate(t.Context(), instance))
	if remaining, err := os.ReadDir(instance.Dir); err != nil || len(remaining) != 1 || remaining[0].Name() != logDir {
		t.Errorf("left %v, %v", remaining, err)
	}
	logs, err := provider.ListLogs(t.Context(), instance)
	requireNoError(t, err)
	log, err := logs[0].Open(t.Context(), 4)
	requireNoError(t, err)
	defer log.Close()
	if text, _ := io.ReadAll(log); logs[0].Name != "jobmanager.out" || string(text) != "ted\n" {
		t.Errorf("%s has %q", logs[0].Name, text)
	}
}

func TestPruningKeepsLiveClustersRecentLogsAndJobOutput(t *testing.T) {
	provider, request := newFakeJavaFixture(t, cluster.Application)
	live, terminated := startCluster(t, provider, request), startCluster(t, provider, request)
	getOldDirectory := func(i int) clusterDirectory {
		return clusterDirectory(filepath.Join(filepath.Dir(live.Dir), fmt.Sprint("terminated-", i)))
	}
	setAge := func(directory clusterDirectory, hours int) {
		requireNoError(t, os.Chtimes(directory.joinPath(logDir), time.Time{}, time.Now().Add(-time.Duration(hours)*time.Hour)))
	}
	for i := 1; i <= maxRetainedDirectories+1; i++ {
		writeFile(t, getOldDirectory(i).getLogPath(process.JobManager), "")
		setAge(getOldDirectory(i), i)
	}
	setAge(clusterDirectory(live.Dir), 100)
	setAge(clusterDirectory(terminated.Dir), 100)
	writeFile(t, getOldDirectory(maxRetainedDirectories+1).joinPath("out", "part-0"), "rows")

	requireNoError(t, provider.Terminate(t.Context(), terminated))
	for path, expected := range map[string]bool{
		clusterDirectory(live.Dir).joinPath(confDir):                        true,
		clusterDirectory(terminated.Dir).joinPath(logDir):                   true,
		getOldDirectory(maxRetainedDirectories - 1).joinPath(logDir):        true,
		getOldDirectory(maxRetainedDirectories).joinPath():                  false,
		getOldDirectory(maxRetainedDirectories + 1).joinPath(logDir):        false,
		getOldDirectory(maxRetainedDirectories+1).joinPath("out", "part-0"): true,
	} {
		if _, err := os.Stat(path); (err == nil) != expected {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestInstanceOnAnotherHostIsUnknownNotTerminated(t *testing.T) {
	provider, request := newFakeJavaFixture(t, cluster.Application)
	instance, err := provider.Reserve(t.Context(), request)
	requireNoError(t, err)
	otherHost, otherDirectory := instance, instance
	otherHost.Host, otherDirectory.Dir = "other-laptop", t.TempDir()
	for expected, instance := range map[string]cluster.Instance{"is on other-laptop": otherHost, "is not the directory": otherDirectory} {
		_, err := provider.GetStatus(t.Context(), instance)
		assertError(t, err, expected)
		assertError(t, provider.Start(t.Context(), instance, request), expected)
		assertError(t, provider.Terminate(t.Context(), instance), expected)
	}
}

func TestReserveRejectsInvalidSettings(t *testing.T) {
	provider, request := newFakeJavaFixture(t, cluster.Application)
	for key, value := range map[string]string{
		"taskmanager.numberOfTaskSlots": "many", "jobmanager.memory.process.size": "big",
	} {
		request.Config = flink.Config{key: value}
		_, err := provider.Reserve(t.Context(), request)
		assertError(t, err, key)
	}
}

func TestSlotCountFollowsMemoryAndParallelism(t *testing.T) {
	for _, testCase := range []struct {
		config      flink.Config
		parallelism int
		expected    string
	}{
		{flink.Config{}, 2, "64"},
		{flink.Config{}, 100, "100"},
		{flink.Config{process.SlotsKey: "1"}, 4, "4"},
		{flink.Config{"taskmanager.memory.process.size": "1728m"}, 0, "8"},
		{flink.Config{"taskmanager.memory.process.size": "1728m", "taskmanager.memory.managed.size": "0"}, 0, "64"},
	} {
		if err := sizeTaskManager(testCase.config, testCase.parallelism); err != nil || testCase.config[process.SlotsKey] != testCase.expected {
			t.Errorf("%+v: %v", testCase, err)
		}
	}
}
