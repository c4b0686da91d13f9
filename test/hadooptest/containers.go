package hadooptest

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	ps "github.com/shirou/gopsutil/v4/process"

	"drey/test/lifeline"
)

// pidFiles matches the files, below the NodeManager's local directory, that hold each container's process group id.
const pidFiles = "nmPrivate/application_*/container_*/*.pid"

// Container is a live YARN container.
type Container struct {
	ID string
	// ProcessGroup identifies the container's processes: syscall.Kill(-ProcessGroup, signal) signals its JVM.
	ProcessGroup int
}

// ListContainers returns the live containers of an application, sorted by id. The application master is first.
func (c *Cluster) ListContainers(applicationID string) []Container {
	return slices.DeleteFunc(c.listLiveContainers(), func(container Container) bool {
		return !strings.Contains(container.ID, strings.TrimPrefix(applicationID, "application")+"_")
	})
}

// listLiveContainers returns the containers that have a process. A JVM outlives its container's shell and PID file by
// the NodeManager's delay between SIGTERM and SIGKILL.
func (c *Cluster) listLiveContainers() []Container {
	idsByGroup := c.recordContainers()
	var live []Container
	processes, _ := ps.Pids()
	for _, pid := range processes {
		group, _ := syscall.Getpgid(int(pid)) // The process may have exited.
		if id, isContainer := idsByGroup[group]; isContainer && c.isContainerProcess(pid) {
			live = append(live, Container{id, group})
			delete(idsByGroup, group)
		}
	}
	slices.SortFunc(live, func(a, b Container) int { return strings.Compare(a.ID, b.ID) })
	return live
}

// recordContainers adds the PID files to c.containers, since the NodeManager deletes them, and returns a copy.
func (c *Cluster) recordContainers() map[int]string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	files, _ := filepath.Glob(filepath.Join(c.nodeDir(), pidFiles))
	for _, file := range files {
		text, _ := os.ReadFile(file) // The file is deleted when the container exits.
		if group, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			c.containers[group] = filepath.Base(filepath.Dir(file))
		}
	}
	return maps.Clone(c.containers)
}

// isContainerProcess reports whether pid belongs to a container, whose command line contains the cluster's directory.
func (c *Cluster) isContainerProcess(pid int32) bool {
	command, _ := (&ps.Process{Pid: pid}).Cmdline()
	return strings.Contains(command, c.dir)
}

func (c *Cluster) killContainers() error {
	var errs []error
	for _, container := range c.listLiveContainers() {
		if err := syscall.Kill(-container.ProcessGroup, syscall.SIGKILL); !errors.Is(err, syscall.ESRCH) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// startWatchdog starts the leader of the daemons' process group. It also kills the containers.
func startWatchdog(nodeDir string) (*lifeline.Watchdog, error) {
	const script = `read -r _; for file in "$0"/` + pidFiles + `; do read -r group <"$file" && kill -9 -- "-$group"; done; kill -9 0`
	return lifeline.Start(exec.Command("bash", "-c", script, nodeDir))
}
