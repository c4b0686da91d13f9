package yarn

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	ps "github.com/shirou/gopsutil/v4/process"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/hadoop"
	"drey/internal/storage"
	"drey/test/hadooptest"
	"drey/test/tier"
)

// queueSettings holds each queue's settings. One percent of the cluster is 327 MB.
var queueSettings = map[string]string{
	"default":  "capacity=54 user-limit-factor=10",
	"spare":    "capacity=5",
	"masters":  "capacity=10 maximum-am-resource-percent=0.01",
	"parallel": "capacity=5 max-parallel-apps=1",
	"count":    "capacity=10 maximum-applications=1",
	"user":     "capacity=5 user-limit-factor=1",
	"maximum":  "capacity=6 maximum-capacity=6 user-limit-factor=10",
	"parent":   "capacity=5 maximum-capacity=5 queues=first,second first.capacity=50 second.capacity=50",
}

func buildSharedClusterSettings() map[string]string {
	const prefix = "yarn.scheduler.capacity.root."
	settings := map[string]string{"yarn.scheduler.capacity.maximum-am-resource-percent": "1"}
	var names []string
	for name, pairs := range queueSettings {
		names = append(names, name)
		for pair := range strings.FieldsSeq(pairs) {
			key, value, _ := strings.Cut(pair, "=")
			settings[prefix+name+"."+key] = value
		}
	}
	settings[prefix+"queues"] = strings.Join(names, ",")
	return settings
}

// TestRealSharedCluster covers the limits and the permissions of a cluster that many teams use.
func TestRealSharedCluster(t *testing.T) {
	tier.RequireExtended(t)
	running, err := hadooptest.Start(t.Context(), hadooptest.Options{Settings: buildSharedClusterSettings()})
	requireNoError(t, err)
	defer func() { requireNoError(t, running.Stop()) }()
	y := newRealYARN(t, running, hadooptest.Owner)

	t.Run("Flink at the queue's maximum", y.testSharedStateAtQueueMaximum)
	t.Run("Flink at the user's limit", y.testPrivateStateAtUserLimit)
	t.Run("blocked masters", y.testBlockedMasters)
	t.Run("a read-only user's clock", func(t *testing.T) {
		requireNoError(t, running.Mkdir(t.Context(), "/public", hadooptest.Owner, hadooptest.Team, 0o755))
		written, err := storage.ReadModificationTime(t.Context(), y.store, "hdfs:///public")
		requireNoError(t, err)
		read, err := storage.ReadModificationTime(t.Context(), newRealYARN(t, running, hadooptest.NonMember).store, "hdfs:///public")
		if err != nil || read.Nanosecond() != 0 || read.Before(written.Truncate(time.Second)) {
			t.Errorf("the time is %v, %v, expected a Date header after %v", read, err, written)
		}
	})
	t.Run("a scheduler without heartbeats", func(t *testing.T) {
		running.Kill(hadooptest.NodeManager)
		requireNoError(t, concurrent.Sleep(t.Context(), time.Second)) // The scheduler skips a node that has missed two heartbeats.
		waiting := y.submitIdleMaster(t, "spare", 1024)
		if status := y.waitUntilWaiting(t, waiting); status.IsQueueFull {
			t.Errorf("the status is %+v, although the queue is empty", status)
		}
	})
}

// startBlockedFlink starts a job that gets one of its two TaskManagers, and returns the mode of a directory that Flink creates.
func (y realYARN) startBlockedFlink(t *testing.T, request cluster.Request) (cluster.Instance, fs.FileMode) {
	checkpoints := "/tmp/" + request.Queue
	request.Parallelism = 2
	request.Config["state.checkpoints.dir"], request.Config["execution.checkpointing.interval"] = y.hadoop.HDFS+checkpoints, "1 s"
	instance := startInstance(t, y.Provider, y.addPrintJob(t, request))
	y.waitForRows(t, instance)
	y.waitUntil(t, "a blocked TaskManager", instance, func(status cluster.Status) bool { return status.IsTaskManagerBlocked })
	if containers := y.hadoop.ListContainers(instance.ID); len(containers) != 2 {
		t.Errorf("the containers are %v, expected the JobManager and one TaskManager", containers)
	}
	if status := y.waitUntilWaiting(t, y.submitIdleMaster(t, request.Queue, 512)); !status.IsQueueFull {
		t.Errorf("another master has the status %+v, expected a full queue", status)
	}
	mode, err := y.hadoop.GetMode(t.Context(), checkpoints+"/"+string(request.JobID))
	requireNoError(t, err)
	return instance, mode
}

func (y realYARN) testSharedStateAtQueueMaximum(t *testing.T) {
	defer y.killAll(t)
	javaHome := filepath.Join(t.TempDir(), "other-java")
	_, actualHome, err := hadooptest.Install(t.Context(), hadooptest.Options{})
	requireNoError(t, err)
	requireNoError(t, os.Symlink(actualHome, javaHome))
	request := newRealRequest(cluster.Application)
	request.Queue, request.Runtime.Version, request.Config["env.java.home"] = "maximum", "2.0.2", javaHome
	request.Files = []cluster.File{newPrivateFile("lib/hive-site.xml", "<configuration/>", nil)}
	instance, mode := y.startBlockedFlink(t, request)
	if mode != 0o775 {
		t.Errorf("with shared state Flink's directory has the mode %o, expected 775", mode)
	}
	for _, container := range y.hadoop.ListContainers(instance.ID) {
		leader := &ps.Process{Pid: int32(container.ProcessGroup)}
		java := leader
		children, _ := leader.Children() // Java has replaced the shell, or is one of its children.
		for _, child := range children {
			if name, _ := child.Name(); name == "java" {
				java = child
			}
		}
		if command, _ := java.Cmdline(); !strings.HasPrefix(command, javaHome+"/bin/java") {
			t.Errorf("%s runs %.200s, expected the Java of env.java.home", container.ID, command)
		}
		workingDirectory, _ := java.Cwd()
		if content, err := os.ReadFile(filepath.Join(workingDirectory, "lib/hive-site.xml")); string(content) != "<configuration/>" {
			t.Errorf("the private file of %s holds %q, %v", container.ID, content, err)
		}
	}
	colleague := newRealYARN(t, y.hadoop, hadooptest.Teammate)
	staged, err := colleague.store.List(t.Context(), instance.Dir)
	requireNoError(t, err)
	var privatePath string
	for _, file := range staged {
		if strings.HasSuffix(file.Name, "hive-site.xml") {
			privatePath = storage.Join(instance.Dir, file.Name)
		}
	}
	_, err = storage.ReadFile(t.Context(), colleague.store, privatePath)
	assertError(t, err, "permission denied")
}

func (y realYARN) testPrivateStateAtUserLimit(t *testing.T) {
	defer y.killAll(t)
	requireNoError(t, y.hadoop.Mkdir(t.Context(), "/team/private", hadooptest.Owner, hadooptest.Team, 0o700))
	y.Provider = New("Test", y.conf, y.store, "hdfs:///team/private/project", func(line string) { t.Log(line) })
	request := newRealRequest(cluster.Application)
	request.Queue = "user"
	if _, mode := y.startBlockedFlink(t, request); mode != 0o755 {
		t.Errorf("with private state Flink's directory has the mode %o, expected 755", mode)
	}
}

func (y realYARN) testBlockedMasters(t *testing.T) {
	defer y.killAll(t)
	waitUntilScheduled := func(queue string, megabytes int) {
		y.waitUntil(t, "a container in "+queue, y.submitIdleMaster(t, queue, megabytes), func(status cluster.Status) bool { return status.JobManagerCount > 0 })
	}
	for queue, megabytes := range map[string]int{"masters": 2048, "parallel": 1024, "count": 1024, "first": 1536} {
		waitUntilScheduled(queue, megabytes)
	}
	blocked := map[string]cluster.Instance{}
	for _, queue := range []string{"masters", "parallel", "second"} {
		blocked[queue] = y.submitIdleMaster(t, queue, 1024)
	}
	for queue, instance := range blocked {
		if status := y.waitUntilWaiting(t, instance); !status.IsQueueFull {
			t.Errorf("queue %s: the status is %+v, expected a full queue", queue, status)
		}
	}
	rejected := y.waitUntil(t, "a rejection", y.submitIdleMaster(t, "count", 1024), func(status cluster.Status) bool { return status.State == cluster.StateTerminated })
	if !strings.Contains(rejected.Detail, "already has 1 applications") {
		t.Errorf("beyond maximum-applications the detail is %q", rejected.Detail)
	}

	for range 3 {
		waitUntilScheduled("default", 7168)
	}
	if status := y.waitUntilWaiting(t, y.submitIdleMaster(t, "spare", hadooptest.MaxContainerMB)); !status.IsQueueFull {
		t.Errorf("on a full node the status is %+v, expected a full queue", status)
	}
}

// submitIdleMaster submits an application whose master only occupies its container.
func (y realYARN) submitIdleMaster(t *testing.T, queue string, megabytes int) cluster.Instance {
	reservation, err := y.resourceManager.newApplication(t.Context())
	requireNoError(t, err)
	requireNoError(t, y.resourceManager.sendRequest(t.Context(), hadoop.Request{Method: http.MethodPost, Path: "/apps", JSON: object{
		"application-id": reservation.ID, "application-name": t.Name(), "queue": queue, "max-app-attempts": 1,
		"resource": object{"memory": megabytes, "vCores": 1}, "am-container-spec": object{"commands": object{"command": "sleep 600"}},
	}}, func(*hadoop.Service, *http.Response) error { return nil }))
	return cluster.Instance{ID: reservation.ID}
}

// waitUntilWaiting returns the status of an application that YARN has not scheduled within schedulingTimeout.
func (y realYARN) waitUntilWaiting(t *testing.T, instance cluster.Instance) cluster.Status {
	t.Helper()
	status := y.waitUntil(t, "a wait for resources", instance, func(status cluster.Status) bool { return status.InsufficientResources })
	app, err := y.resourceManager.getApplication(t.Context(), instance.ID)
	requireNoError(t, err)
	t.Logf("%s: %s", app.Queue, app.Diagnostics)
	return status
}

// killAll terminates every application, the newest first, so that none that waits is scheduled.
func (y realYARN) killAll(t *testing.T) {
	apps, err := y.resourceManager.listLiveApplications(t.Context(), "")
	requireNoError(t, err)
	slices.SortFunc(apps, func(a, b application) int { return strings.Compare(b.ID, a.ID) })
	for _, app := range apps {
		requireNoError(t, y.Terminate(t.Context(), y.newInstance(cluster.Spec{}, app.ID)))
	}
}
