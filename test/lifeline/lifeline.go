// Package lifeline kills a test's servers when the test process exits.
package lifeline

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"drey/test/wait"
)

// Watchdog is a script that leads a process group. It must read its standard input until EOF, which occurs at Stop or
// when the test process exits, and then kill the group.
type Watchdog struct {
	// ProcessGroup is the id of the process group.
	ProcessGroup int

	input  io.Closer
	exited <-chan struct{}
}

// Start starts a command that runs a watchdog script.
func Start(command *exec.Cmd) (*Watchdog, error) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		_ = command.Wait() // The script exits by its own signal.
		close(exited)
	}()
	return &Watchdog{command.Process.Pid, input, exited}, nil
}

// Stop closes the script's standard input and waits for it to exit. It is idempotent.
func (w *Watchdog) Stop() {
	w.input.Close()
	<-w.exited
}

// serverScript runs its arguments, and kills its process group when they exit or when its standard input closes.
const serverScript = `{ "$@"; kill -9 0; } & read -r _; kill -9 0`

// StartServer runs server under a watchdog and waits until isReady. Its output goes to the file "log" in server.Dir.
func StartServer(ctx context.Context, server *exec.Cmd, isReady func() bool) (*Watchdog, error) {
	log, err := os.OpenFile(filepath.Join(server.Dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	script := exec.Command("bash", append([]string{"-c", serverScript, "lifeline"}, server.Args...)...)
	script.Dir, script.Env, script.Stdout, script.Stderr = server.Dir, server.Env, log, log
	watchdog, err := Start(script)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		<-watchdog.exited
		cancel(os.ErrProcessDone)
	}()
	if err := wait.Until(ctx, 2*time.Minute, 50*time.Millisecond, isReady); err != nil {
		watchdog.Stop()
		output, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("start %s: %w\n%s", server, err, output[max(0, len(output)-4000):])
	}
	return watchdog, nil
}
