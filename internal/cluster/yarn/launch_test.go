package yarn

import (
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"drey/internal/cluster"
	"drey/internal/flink"
)

func TestReserveRejectsInvalidRequests(t *testing.T) {
	const scheduler = `{"scheduler":{"schedulerInfo":{"type":"capacityScheduler","queueName":"root","queues":{"queue":[
		{"queueName":"parent","state":"RUNNING","queues":{"queue":[{"queueName":"leaf","state":"RUNNING","maximumAllocation":{"memory":900}}]}}]}}}}`
	for expected, invalidate := range map[string]func(*fakeYARN, *cluster.Request){
		"allows 900 MB":          func(_ *fakeYARN, r *cluster.Request) { r.Queue = "leaf" },
		"JobManager needs":       func(_ *fakeYARN, r *cluster.Request) { r.Config["jobmanager.memory.process.size"] = "3g" },
		"8 cores":                func(_ *fakeYARN, r *cluster.Request) { r.Config["taskmanager.numberOfTaskSlots"] = "8" },
		"must be a number":       func(_ *fakeYARN, r *cluster.Request) { r.Config["yarn.appmaster.vcores"] = "many" },
		"accepts no pattern":     func(_ *fakeYARN, r *cluster.Request) { r.Config["yarn.view.acls"] = "team*" },
		`the name "A-B"`:         func(_ *fakeYARN, r *cluster.Request) { r.Env = map[string]string{"A-B": ""} },
		"CLASSPATH is reserved":  func(_ *fakeYARN, r *cluster.Request) { r.Env = map[string]string{"CLASSPATH": ""} },
		"NUL":                    func(_ *fakeYARN, r *cluster.Request) { r.Env = map[string]string{"A": "\x00"} },
		`the tag "a,b"`:          func(_ *fakeYARN, r *cluster.Request) { r.Tags = []string{"a,b"} },
		`the tag "Drey-run:1"`:   func(_ *fakeYARN, r *cluster.Request) { r.Tags = []string{"Drey-run:1"} },
		"at most 7":              func(_ *fakeYARN, r *cluster.Request) { r.Tags = strings.Split("abcdefgh", "") },
		"cannot share the local": func(f *fakeYARN, _ *cluster.Request) { f.nodeHost = "node7" },
	} {
		t.Run(expected, func(t *testing.T) {
			f := newFakeYARN(t)
			f.faults["GET /ws/v1/cluster/scheduler"] = newResponseHandler(http.StatusOK, scheduler)
			request := newRequest(cluster.Application, f.runtime)
			invalidate(f, &request)
			_, err := f.newProvider().Reserve(t.Context(), request)
			assertError(t, err, expected)
			if left, _ := os.ReadDir(f.projectDir); len(left) > 0 {
				t.Errorf("it left %v", left)
			}
		})
	}
}

func TestRejectedSubmitLeavesNoStaging(t *testing.T) {
	f := newFakeYARN(t)
	request := newRequest(cluster.Application, f.runtime)
	instance, err := f.newProvider().Reserve(t.Context(), request)
	requireNoError(t, err)
	f.updateLocked(func() {
		f.faults["POST"] = newResponseHandler(400, `{"RemoteException":{"exception":"BadRequestException","message":"not in this queue"}}`)
	})
	assertError(t, f.newProvider().Start(t.Context(), instance, request), "not in this queue")
	assertNoStaging(t, f.newProvider())
}

func TestJarsAreStoredOnceByContent(t *testing.T) {
	f := newFakeYARN(t)
	padding := strings.Repeat("x", 1<<20)
	for _, testCase := range []struct {
		content string
		stored  int
	}{{"a", 1}, {"a", 1}, {"b", 2}} {
		writeJar(t, filepath.Join(f.runtime.Home, "lib", "a connector.jar"), testCase.content+padding)
		f.startApplication()
		if stored, _ := filepath.Glob(f.projectDir + "/_flink/*-a_connector.jar"); len(stored) != testCase.stored {
			t.Errorf("stored %q, expected %d", stored, testCase.stored)
		}
	}
}

func TestLoopbackAddressesStayOnOneMachine(t *testing.T) {
	stock := flink.Config{"rest.bind-address": "localhost", "jobmanager.bind-host": "0.0.0.0", "taskmanager.host": "localhost", "rest.port": "8081"}
	for isSingleHost, expected := range map[bool]flink.Config{
		false: {"jobmanager.bind-host": "0.0.0.0"},
		true:  {"rest.bind-address": "localhost", "jobmanager.bind-host": "0.0.0.0", "taskmanager.bind-host": "127.0.0.1"},
	} {
		config := maps.Clone(stock)
		if configureAddresses(config, isSingleHost); !maps.Equal(config, expected) {
			t.Errorf("on one machine %v: got %v, expected %v", isSingleHost, config, expected)
		}
	}
}

func TestGroupUmask(t *testing.T) {
	for umask, expected := range map[string]string{"": "002", "027": "007", "u=rwx,g=rx,o=": "007"} {
		if actual := allowGroupInUmask(umask); actual != expected {
			t.Errorf("groupUmask(%q) = %s, expected %s", umask, actual, expected)
		}
	}
}

// runAsNodeManager runs a command with one variable the way a NodeManager does.
func runAsNodeManager(dir, containerID, value, command string) (string, error) {
	markers := strings.NewReplacer(logDirMarker, dir, "<CPS>", ":", "{{", "$", "}}", "")
	script := `export VALUE="` + markers.Replace(value) + "\"\n" + `exec bash -c "` + markers.Replace(command) + `"`
	bash := exec.Command("bash", "-c", script)
	bash.Dir, bash.Env = dir, append(os.Environ(), "CONTAINER_ID="+containerID, "JAVA_HOME="+dir)
	output, err := bash.CombinedOutput()
	return string(output), err
}

// newFakeContainer returns a directory whose Java prints the variables VALUE and FROM_FILE, and its third argument.
func newFakeContainer(t *testing.T) string {
	dir := t.TempDir()
	requireNoError(t, os.Mkdir(dir+"/bin", 0o700))
	requireNoError(t, os.WriteFile(dir+"/bin/java", []byte("#!/bin/sh\nprintf '%s|%s|%s' \"$VALUE\" \"$FROM_FILE\" \"$3\""), 0o700))
	requireNoError(t, os.WriteFile(filepath.Join(dir, envKey), nil, 0o600))
	writeLauncherFiles(t, dir)
	return dir
}

func TestTextReachesTheContainerUnchanged(t *testing.T) {
	dir := newFakeContainer(t)
	pieces := []string{`"`, `'`, `\`, "$", "HOME", "$(echo)", "`", "{", "}", "<CPS>", "#", ";", " ", "\n", "é", "!", "*", "%java%"}
	rapid.Check(t, func(rt *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8).Draw(rt, "pieces"), "")
		env, err := buildEnvFile(map[string]string{"FROM_FILE": text + logDirMarker})
		requireNoError(t, err)
		requireNoError(t, os.WriteFile(filepath.Join(dir, envKey), env, 0o600))
		var l launchPlan
		l.jobManager.JVMOptions = []string{text + logDirMarker}
		if output, err := runAsNodeManager(dir, "container_1_0001_01_000001", escapeValue(text+logDirMarker), l.buildCommand()); err != nil {
			rt.Fatal(output, err)
		}
		actual, err := os.ReadFile(dir + "/jobmanager.out")
		requireNoError(t, err)
		if expected := text + logDirMarker + "|" + text + logDirMarker + "|" + text + dir; string(actual) != expected {
			rt.Fatalf("got %q, expected %q", actual, expected)
		}
	})
}

func TestOnlyTheFirstAttemptStarts(t *testing.T) {
	for id, starts := range map[string]bool{
		"container_e17_1_0001_01_000003": true, "container_e01_1_0001_02_000001": false, "container_1_0001_101_000001": false,
	} {
		if output, err := runAsNodeManager(newFakeContainer(t), id, "", launchPlan{}.buildCommand()); (err == nil) != starts {
			t.Errorf("%s: %s %v", id, output, err)
		}
	}
	f := newFakeYARN(t)
	f.startApplication()
	if s := f.submitted[0]; s.MaxAttempts != 1 || !slices.Contains(s.Tags.Tag, "team a") {
		t.Errorf("submitted %+v", s)
	}
}

func TestASubmitThatAFailoverLosesIsRepeated(t *testing.T) {
	f := newFakeYARN(t)
	provider, request := f.newProvider(), newRequest(cluster.Application, f.runtime)
	instance, err := provider.Reserve(t.Context(), request)
	requireNoError(t, err)
	f.Lock()
	f.faults["POST /ws/v1/cluster/apps"] = func(w http.ResponseWriter, r *http.Request) {
		clear(f.faults)
		f.faults["GET /ws/v1/cluster/apps/"] = func(w http.ResponseWriter, r *http.Request) {
			clear(f.faults)
			newResponseHandler(http.StatusOK, `{"app":{"id":"`+instance.ID+`","state":"NEW_SAVING"}}`)(w, r)
		}
		newResponseHandler(http.StatusAccepted, "")(w, r)
	}
	f.Unlock()
	requireNoError(t, provider.Start(t.Context(), instance, request))
	if len(f.submitted) != 1 || f.submitted[0].ID != instance.ID {
		t.Errorf("YARN has %d applications, expected %s", len(f.submitted), instance.ID)
	}
}

func TestDelayedReservationIsCheckedBeforeItsSubmit(t *testing.T) {
	f := newFakeYARN(t)
	request, paused := newRequest(cluster.Application, f.runtime), f.newProvider()
	instance, err := paused.Reserve(t.Context(), request)
	requireNoError(t, err)
	requireNoError(t, f.newProvider().Start(t.Context(), instance, request))
	f.updateLocked(func() { clear(f.apps); f.generation++ })
	time.Sleep(freshIDAge)
	assertError(t, paused.Start(t.Context(), instance, request), "restarted")
}

func TestVariablesAreStagedAndNeverShared(t *testing.T) {
	for dir, env := range map[string]map[string]string{"_flink": nil, "_staging/*": {"PASSWORD": "secret"}} {
		f := newFakeYARN(t)
		request := newRequest(cluster.Application, f.runtime)
		request.Env = env
		startInstance(t, f.newProvider(), request)
		var stored []string
		for _, resource := range f.submitted[0].Container.Resources.Entry {
			if resource.Key == envKey {
				stored = append(stored, strings.TrimPrefix(resource.Value.URI, "file://"))
			}
		}
		if expected, _ := filepath.Glob(filepath.Join(f.projectDir, dir, "*-"+envKey)); len(expected) != 1 || !slices.Equal(stored, expected) {
			t.Errorf("with %v the container gets %v, and %s holds %v", env, stored, dir, expected)
		}
	}
}

func TestFreshReservationIsSubmittedWithoutRepeatingItsQueries(t *testing.T) {
	const scheduler = `{"scheduler":{"schedulerInfo":{"type":"capacityScheduler","queueName":"root","queues":{"queue":[
		{"queueName":"leaf","state":"RUNNING","defaultPriority":3}]}}}}`
	f := newFakeYARN(t)
	f.faults["GET /ws/v1/cluster/scheduler"] = newResponseHandler(http.StatusOK, scheduler)
	provider, request := f.newProvider(), newRequest(cluster.Application, f.runtime)
	request.Queue = "leaf"
	instance, err := provider.Reserve(t.Context(), request)
	requireNoError(t, err)
	stored, _ := provider.reservedIDs.Load(instance.ID)
	reserved := stored.(reservedID)
	reserved.requestedAt = time.Now() // The upload may have outlasted freshIDAge.
	provider.reservedIDs.Store(instance.ID, reserved)
	f.updateLocked(func() { f.requestCount = 0 })
	requireNoError(t, provider.Start(t.Context(), instance, request))
	if f.requestCount != 2 || f.submitted[0].Priority != 3 {
		t.Errorf("%d requests submitted the priority %d, expected 2 and 3", f.requestCount, f.submitted[0].Priority)
	}
}
