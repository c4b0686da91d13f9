package campaign

import (
	"bufio"
	"os"
	"os/exec"
	"strings"

	"drey/test/harness"
)

const exitKilled = -1

// command is a drey process whose output is streamed into the campaign's log.
type command struct {
	*exec.Cmd
	exited chan struct{}
}

func (c *Campaign) startDrey(args ...string) *command {
	started := &command{exec.CommandContext(c.T.Context(), c.Binary, args...), make(chan struct{})}
	started.Dir, started.Env = c.Dir, append(os.Environ(), c.Env...)
	output := harness.Must(started.StdoutPipe())(c.T)
	started.Stderr = started.Stdout
	c.Logf("$ drey %s", strings.Join(args, " "))
	harness.Check(c.T, started.Start())
	go func() {
		defer close(started.exited)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			c.Logf("  %s | %s", args[0], lines.Text())
		}
		_ = started.Wait() // ProcessState has the result.
		c.Logf("  %s | %s", args[0], started.ProcessState)
	}()
	c.T.Cleanup(func() { <-started.exited })
	return started
}

func (c *command) isRunning() bool {
	if c == nil {
		return false
	}
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

func (c *command) waitForExitCode() int {
	<-c.exited
	return c.ProcessState.ExitCode()
}

// killProcess reports whether the process was still running.
func (c *command) killProcess() bool {
	_ = c.Process.Kill() // It may have exited already.
	return c.waitForExitCode() == exitKilled
}
