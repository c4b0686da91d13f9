package process

import (
	"slices"
	"strings"
	"testing"

	"drey/internal/flink"
	"drey/internal/flink/dist"
)

func TestUserJVMOptionsFollowTheDefaultsInFlinksOrder(t *testing.T) {
	setup := ClusterSetup{Version: "2.2.1", Java: 17, Config: flink.Config{
		"env.java.default-opts.all":        "-Da=1",
		"env.java.opts":                    `-Db="two words"`,
		"env.java.default-opts.jobmanager": "-Dc=3",
		"env.java.opts.jobmanager":         "-Xlog:gc:${FLINK_LOG_PREFIX}.gc",
		"env.java.opts.taskmanager":        "-Dtaskmanager=1",
	}}
	command, err := setup.BuildCommand(JobManager, "conf", "my logs")
	if err != nil {
		t.Fatal(err)
	}
	expected := []string{
		"-Xmx1073741824", "-Da=1", "--add-opens=java.base/java.lang=ALL-UNNAMED", "-Db=two words", "-Dc=3",
		"-Xlog:gc:my logs/jobmanager.gc", "-Dlog.file=my logs/jobmanager.log",
	}
	actual := slices.DeleteFunc(command.JVMOptions, func(option string) bool {
		return option != "-Dtaskmanager=1" && !slices.Contains(expected, option)
	})
	if !slices.Equal(actual, expected) || command.MemoryBytes != 1600*mebibyte {
		t.Errorf("got %q in %d bytes, expected %q", actual, command.MemoryBytes, expected)
	}
}

func TestMalformedOptionsErrorOmitsTheValue(t *testing.T) {
	_, err := ClusterSetup{Config: flink.Config{"env.java.opts.taskmanager": `-Dpassword="hunter2`}}.BuildCommand(TaskManager, "", "")
	if err == nil || !strings.Contains(err.Error(), "env.java.opts.taskmanager") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestExitIsInterceptedInSessionsWhereJavaAllowsIt(t *testing.T) {
	for _, testCase := range []struct {
		java                        int
		session, intercepts, allows bool
	}{{11, true, true, false}, {17, false, false, false}, {21, true, true, true}, {25, true, false, false}} {
		config := ClusterSetup{Version: "2.2.1", Java: testCase.java, IsSession: testCase.session}.buildConfig()
		intercepts := config["cluster.intercept-user-system-exit"] == "THROW"
		allows := strings.Contains(config["env.java.opts.all"], "security.manager=allow")
		if intercepts != testCase.intercepts || allows != testCase.allows {
			t.Errorf("%+v: intercepts %t, allows %t", testCase, intercepts, allows)
		}
	}
}

// Without a delay, YARN gets no request for the successor of a TaskManager whose heartbeat has timed out.
func TestSlotManagerDelaysArePositive(t *testing.T) {
	config := ClusterSetup{Version: "2.2.1", Java: 25}.buildConfig()
	for _, key := range []string{"slotmanager.requirement-check.delay", "slotmanager.declare-needed-resource.delay"} {
		if delay, err := flink.ParseDuration(config[key]); err != nil || delay.Milliseconds() < 1 {
			t.Errorf("%s is %q, expected 1 ms or more", key, config[key])
		}
	}
}

func TestUserFilesAndSettingsOverrideTheDefaults(t *testing.T) {
	files, err := ClusterSetup{
		Version:        "1.18.1",
		Config:         flink.Config{"state.checkpoints.num-retained": "7", "jobmanager.memory.heap.size": "2g"},
		LogConfigFiles: map[string][]byte{log4jFile: []byte("mine")},
	}.RenderConfigFiles()
	if err != nil {
		t.Fatal(err)
	}
	config := string(files["flink-conf.yaml"])
	if string(files[log4jFile]) != "mine" || !strings.Contains(config, "num-retained: 7") || strings.Contains(config, "jobmanager.memory.process") {
		t.Errorf("got %q", files)
	}
}

func TestClasspathEndsWithFlinkDist(t *testing.T) {
	actual := BuildClasspath(dist.Distribution{DistJar: "lib/flink-dist-2.2.1.jar", LibraryJars: []string{"lib/a.jar", "lib/z.jar"}}, ".")
	if expected := []string{"lib/a.jar", "lib/z.jar", "lib/flink-dist-2.2.1.jar"}; !slices.Equal(actual, expected) {
		t.Errorf("got %q", actual)
	}
}
