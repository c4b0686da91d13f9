package netns

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"

	"drey/test/fixture"
)

// Host is a network, a mount and a UTS namespace.
type Host struct {
	// Name is the fully qualified host name, and Address the IPv4 address.
	Name, Address string

	// pid is the process that holds the namespaces open.
	pid       int
	suspended []*process.Process
}

func startHost() (*Host, error) {
	command := exec.Command("unshare", "--net", "--uts", "--mount", "sh", "-c", "echo; exec sleep infinity")
	command.Stderr = os.Stderr
	output, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	// The namespaces exist once the script has printed its line.
	if _, err := output.Read(make([]byte, 1)); err != nil {
		return nil, fmt.Errorf("%s: %w", command, err)
	}
	return &Host{pid: command.Process.Pid}, nil
}

// NewCommand is exec.CommandContext on the host. The working directory is /.
func (h *Host) NewCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "nsenter", append([]string{"--target", strconv.Itoa(h.pid), "--net", "--uts", "--mount", program}, args...)...)
}

// RunScript runs a shell script on the host, up to its first failing command.
func (h *Host) RunScript(script string, args ...string) error {
	return fixture.Run(h.NewCommand(context.Background(), "sh", append([]string{"-ec", script, "sh"}, args...)...))
}

// ListProcesses returns the live processes that were started on the host.
func (h *Host) ListProcesses() []*process.Process {
	namespace := readNetworkNamespace(h.pid)
	all, _ := process.Processes() // RunIsolated has mounted /proc.
	return slices.DeleteFunc(all, func(p *process.Process) bool {
		return int(p.Pid) == h.pid || readNetworkNamespace(int(p.Pid)) != namespace
	})
}

// readNetworkNamespace returns "" for a process that has exited.
func readNetworkNamespace(pid int) string {
	namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
	return namespace
}

// KillProcesses sends SIGKILL to all processes of the host, which must not be the client.
func (h *Host) KillProcesses() {
	h.suspendProcesses()
	signalProcesses(h.suspended, syscall.SIGKILL)
	h.suspended = nil
}

// IsFrozen reports whether Network.Freeze has suspended the host's processes.
func (h *Host) IsFrozen() bool { return len(h.suspended) > 0 }

func (h *Host) suspendProcesses() {
	// The second pass finds the processes that were forked during the first.
	for range 2 {
		h.suspended = h.ListProcesses()
		signalProcesses(h.suspended, syscall.SIGSTOP)
	}
}

func (h *Host) resumeProcesses() {
	signalProcesses(h.suspended, syscall.SIGCONT)
	h.suspended = nil
}

func signalProcesses(processes []*process.Process, signal syscall.Signal) {
	for _, p := range processes {
		_ = p.SendSignal(signal) // It may have exited.
	}
}
