package local

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	system "github.com/shirou/gopsutil/v4/process"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/process"
)

// processMarker identifies a cluster's process on its command line. It holds no secret, and suffices to find and terminate
// the cluster without its directory.
type processMarker struct {
	id, project, cluster, dir, url string
	role                           process.Role
	jobID                          flink.JobID
	// owner is Provider.getOwner. The first release did not set it.
	owner string
}

const (
	markerPrefix = "-Ddrey."
	ownerPrefix  = markerPrefix + "owner="
)

// getOwner returns a hash of ProjectDirectory, whose name other users of the machine need not see.
func (p *Provider) getOwner() string {
	sum := sha256.Sum256([]byte(p.ProjectDirectory))
	return hex.EncodeToString(sum[:8])
}

type markerField struct {
	name  string
	value *string
}

func (m *processMarker) listFields() []markerField {
	return []markerField{
		{"cluster", &m.id}, {"role", (*string)(&m.role)}, {"project", &m.project}, {"name", &m.cluster},
		{"url", &m.url}, {"dir", &m.dir}, {"job-id", (*string)(&m.jobID)},
	}
}

func (m processMarker) formatOptions() []string {
	options := []string{ownerPrefix + m.owner}
	for _, field := range m.listFields() {
		options = append(options, markerPrefix+field.name+"="+*field.value)
	}
	return options
}

// parseMarker requires every field, so that a process such as grep that only mentions a cluster does not match.
func parseMarker(args []string) (processMarker, bool) {
	var found processMarker
	for _, field := range found.listFields() {
		prefix := markerPrefix + field.name + "="
		index := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, prefix) })
		if index < 0 {
			return processMarker{}, false
		}
		*field.value = args[index][len(prefix):]
	}
	for _, arg := range args {
		if owner, isOwner := strings.CutPrefix(arg, ownerPrefix); isOwner {
			found.owner = owner
		}
	}
	return found, true
}

func (m processMarker) toDiscoveredInstance(host, owner string) cluster.DiscoveredInstance {
	instance := cluster.Instance{
		Cluster: m.cluster, Type: cluster.Local, Mode: cluster.Session, Owned: true,
		ID: m.id, Host: host, Dir: m.dir, URL: m.url,
	}
	if m.jobID != "" {
		instance.Mode = cluster.Application
	}
	return cluster.DiscoveredInstance{Instance: instance, Name: m.id, JobID: m.jobID, InProject: m.owner == owner, InSameNamedProject: m.owner != owner}
}

// clusterProcess is a running process of a local cluster.
type clusterProcess struct {
	processMarker
	pid int
}

func listAllProcesses(ctx context.Context) ([]clusterProcess, error) {
	pids, err := system.PidsWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing this machine's processes: %w", err)
	}
	var processes []clusterProcess
	for _, pid := range pids {
		// A process that has just exited, a zombie and, on macOS, another user's process have no command line.
		args, _ := readCommandLine(ctx, pid)
		if found, ok := parseMarker(args); ok {
			processes = append(processes, clusterProcess{found, int(pid)})
		}
	}
	return processes, nil
}

func listClusterProcesses(ctx context.Context, id string) ([]clusterProcess, error) {
	processes, err := listAllProcesses(ctx)
	return slices.DeleteFunc(processes, func(m clusterProcess) bool { return m.id != id }), err
}

// canListOtherUsersProcesses reads the command line of process 1, which belongs to root.
func canListOtherUsersProcesses(ctx context.Context) bool {
	args, _ := readCommandLine(ctx, 1)
	return len(args) > 0
}

func readCommandLine(ctx context.Context, pid int32) ([]string, error) {
	return (&system.Process{Pid: pid}).CmdlineSliceWithContext(ctx)
}
