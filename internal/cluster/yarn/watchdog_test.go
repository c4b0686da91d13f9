package yarn

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"drey/internal/concurrent"
	"drey/internal/flink/process"
)

// startTaskManager starts a container whose Java runs script, as a NodeManager does, and returns once script has begun.
func startTaskManager(t *testing.T, template, script string, jobManager net.Addr) (container *exec.Cmd, dir string) {
	dir = newFakeContainer(t)
	env, err := buildEnvFile(nil)
	requireNoError(t, err)
	requireNoError(t, os.WriteFile(filepath.Join(dir, envKey), env, 0o600))
	requireNoError(t, os.WriteFile(dir+"/bin/java", []byte("#!/bin/bash\n"+script), 0o700))
	args := fmt.Sprintf("--configDir . -Djobmanager.rpc.port='%d' -Djobmanager.rpc.address='127.0.0.1'", jobManager.(*net.TCPAddr).Port)
	command := strings.NewReplacer("%args%", args, logDirMarker, dir).Replace(buildStartScript(template, process.TaskManager, containerSize{}))
	container = exec.CommandContext(t.Context(), "bash", "-c", `exec bash -c "`+command+`"`)
	container.Dir, container.Env, container.SysProcAttr = dir, append(os.Environ(), "JAVA_HOME="+dir), &syscall.SysProcAttr{Setsid: true}
	requireNoError(t, container.Start())
	t.Cleanup(func() { _ = syscall.Kill(-container.Process.Pid, syscall.SIGKILL) }) // The group may have exited.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	requireNoError(t, concurrent.WaitUntil(ctx, 5*time.Millisecond, func() (bool, error) {
		_, err := os.Stat(dir + "/started")
		return err == nil, nil
	}))
	return container, dir
}

func listenAsJobManager(t *testing.T) net.Listener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	requireNoError(t, err)
	requireNoError(t, listener.SetDeadline(time.Now().Add(time.Minute)))
	t.Cleanup(func() { listener.Close() })
	return listener
}

func TestATaskManagerSurvivesAClosedConnectionAndIsKilledWithItsJobManager(t *testing.T) {
	for _, template := range []string{"%java% %args% %redirects%", "nice %java% %args% %redirects%"} {
		jobManager := listenAsJobManager(t)
		container, _ := startTaskManager(t, template, "touch started; exec sleep 60", jobManager.Addr())
		first, err := jobManager.Accept()
		requireNoError(t, err)
		first.Close()
		second, err := jobManager.Accept() // Only a container that is alive connects again.
		requireNoError(t, err)
		jobManager.Close()
		second.Close()
		assertError(t, container.Wait(), "signal: killed")
	}
}

func TestATaskManagerThatCannotConnectIsNotKilled(t *testing.T) {
	jobManager := listenAsJobManager(t)
	jobManager.Close()
	container, _ := startTaskManager(t, "%java% %args% %redirects%", "touch started; sleep 0.3", jobManager.Addr())
	requireNoError(t, container.Wait())
}

func TestAContainerOutlivesItsJVMWithAnyTemplate(t *testing.T) {
	const slowShutdown = "trap 'sleep 0.2; touch exited; exit' TERM; touch started; while true; do sleep 0.05; done"
	container, dir := startTaskManager(t, "nice %java% %args% %redirects%; true", slowShutdown, listenAsJobManager(t).Addr())
	requireNoError(t, syscall.Kill(-container.Process.Pid, syscall.SIGTERM))
	_ = container.Wait() // The exit code does not matter.
	_, err := os.Stat(dir + "/exited")
	requireNoError(t, err)
}
