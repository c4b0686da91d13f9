// Package cluster defines the Provider, which starts, monitors and terminates Flink's processes. It does not manage the jobs
// inside them.
package cluster

import (
	"context"
	"io"
	"strings"
	"time"

	"drey/internal/flink"
)

// Type selects the Provider of a cluster.
type Type string

// The types of cluster.
const (
	Local  Type = "local"
	YARN   Type = "yarn"
	Remote Type = "remote"
)

// Mode determines whether jobs share a cluster.
type Mode string

// The modes of a cluster.
const (
	Session     Mode = "session"
	Application Mode = "application"
)

// Spec is an entry under clusters: in the job file, without its Flink settings.
type Spec struct {
	// Name is the key under clusters: in the job file.
	Name string `json:"name"`
	// Type is local, yarn or remote.
	Type Type `json:"type"`
	// Mode is session or application.
	Mode Mode `json:"mode"`
	// URL is a remote session's REST address.
	URL string `json:"url,omitempty"`
	// Application is the name or id of a YARN session that drey did not start.
	Application string `json:"application,omitempty"`
	// Queue is the YARN queue.
	Queue string `json:"queue,omitempty"`
	// NodeLabel is the YARN node label of the containers.
	NodeLabel string `json:"nodeLabel,omitempty"`
	// Tags are the user's tags for the YARN application.
	Tags []string `json:"tags,omitempty"`
}

// IsOwned reports whether drey starts the cluster, and so may terminate it.
func (s Spec) IsOwned() bool { return s.Type != Remote && s.Application == "" }

// Request describes a Flink cluster to start or to find. Its values are expanded and may be secrets.
type Request struct {
	Spec
	Runtime flink.Runtime
	// Config holds the user's settings and drey's. The provider adds addresses and its own settings.
	Config flink.Config
	Env    map[string]string
	// LogFiles are the user's log settings, by file name. With none, drey's own are used.
	LogFiles map[string][]byte
	// Libraries follow Flink's own jars on the class path.
	Libraries []Library
	// Files are in the working directory of each process.
	Files []File
	// ReplacedSessionID names a session that should get no more runs. Reserve starts one successor beside it, or returns
	// that session if a successor would have to wait for resources.
	ReplacedSessionID string
	// VariableValues may occur in Config and Env. A provider stores none of them unencrypted in the state directory.
	VariableValues []string
	// Encrypt encrypts text for the project key. It returns nil if the project has no key and none can be created.
	Encrypt func(ctx context.Context, text string) ([]byte, error)

	// The fields below describe the one job of an application cluster. Its main class is always the runner.
	Job         string
	DisplayName string
	JobID       flink.JobID
	Parallelism int
	// DefersTaskManagers: no TaskManager starts until the job is submitted, or until a Start without this flag.
	DefersTaskManagers bool
}

// Library is a jar on the class path of a cluster's processes.
type Library struct {
	Name, SHA256 string
	Open         func(context.Context) (io.ReadCloser, error)
}

// IdentifyLibraries returns a text that is equal for equal libraries and stored files, and empty for none.
func (r Request) IdentifyLibraries() string {
	var identity strings.Builder
	for _, library := range r.Libraries {
		identity.WriteString(" " + library.SHA256)
	}
	for _, file := range r.Files {
		if !file.IsPrivate {
			identity.WriteString(" " + file.Path + ":" + file.SHA256)
		}
	}
	return identity.String()
}

// Instance identifies one start of one Flink cluster. It is stored in the journal.
type Instance struct {
	Cluster string `json:"cluster"`
	Type    Type   `json:"type"`
	Mode    Mode   `json:"mode"`
	Owned   bool   `json:"owned,omitempty"`
	// ID is a YARN application id, or the id in the command line of a local cluster's processes.
	ID string `json:"id,omitempty"`
	// Host is the machine of a local cluster.
	Host string `json:"host,omitempty"`
	// Dir holds the files that the cluster was started from.
	Dir string `json:"dir,omitempty"`
	// URL is the last observed address of Flink's REST API.
	URL string `json:"url,omitempty"`
	// JobManagerID distinguishes the JobManager that received the run from any other at the same address.
	JobManagerID string `json:"master,omitempty"`
}

// ApplicationID is empty unless the instance is a YARN application.
func (i Instance) ApplicationID() string {
	if i.Type == YARN {
		return i.ID
	}
	return ""
}

// State is the state of an instance's processes.
type State string

// The states of an instance.
const (
	// StatePending: the instance is requested, and has no address yet.
	StatePending State = "pending"
	// StateRunning: the JobManager's process exists. It may not respond yet.
	StateRunning State = "up"
	// StateTerminating: the JobManager has exited, but a TaskManager may still process records.
	StateTerminating State = "ending"
	// StateTerminated: it is confirmed that no process of the instance runs, or will run again.
	StateTerminated State = "gone"
	// StateLost: the provider no longer knows the instance or its machine. Its processes may still run.
	StateLost State = "lost"
)

// Status is one observation of an instance.
type Status struct {
	State State
	// URL is the JobManager's current REST address, in StateRunning.
	URL string
	// Detail describes, for the user, what a pending instance waits for or why one terminated.
	Detail string
	// Queue is the YARN queue that a live instance was placed in.
	Queue string
	// InsufficientResources: the instance waits for resources. IsQueueFull: other applications use them, so the cause is not
	// a slow scheduler.
	InsufficientResources, IsQueueFull bool
	// AwaitsTaskManagers: YARN has yet to allocate containers that the JobManager has requested.
	AwaitsTaskManagers bool
	// IsTaskManagerBlocked: the queue has no capacity for a TaskManager that an application cluster has requested.
	IsTaskManagerBlocked bool
	// JobManagerPending: a pending instance waits for its first JobManager, or for a failover. JobManagerCount includes
	// earlier ones.
	JobManagerPending bool
	JobManagerCount   int
	// AwaitsReregistration: YARN has restarted, and the pending JobManager may have been running its jobs all along.
	AwaitsReregistration bool
	// TaskManagerMissing: the JobManager runs, but a TaskManager that only Start can restart does not.
	TaskManagerMissing bool
	// TaskManagerStartedAt is the start time of a TaskManager that only Start can restart.
	TaskManagerStartedAt time.Time
}

// IsReplacingJobManager reports whether the instance has lost a JobManager, and waits for the next one to take over.
func (s Status) IsReplacingJobManager() bool {
	return s.JobManagerPending && s.JobManagerCount > 1 && !s.AwaitsReregistration
}

// RegistrationTimeout is how long after its start a TaskManager that the JobManager does not list counts as unresponsive.
const RegistrationTimeout = time.Minute

// DiscoveredInstance is a live instance that ListInstances returns.
type DiscoveredInstance struct {
	Instance
	// Name is the YARN application's name, or the local or remote cluster's.
	Name string
	// JobID is the run of an application cluster that drey started.
	JobID flink.JobID
	// InProject: drey started it for this project. InSameNamedProject: for a project of the same name whose marker has
	// another state directory, or none.
	InProject, InSameNamedProject bool
	// HasOtherType: nothing shows that the YARN application is Flink, but yarn.application.type can be any text.
	HasOtherType bool
}

// IsManagedSession reports whether drey started the cluster as a session of this project, under any state directory.
func (i DiscoveredInstance) IsManagedSession() bool {
	return (i.InProject || i.InSameNamedProject) && i.JobID == ""
}

// Log is one of a cluster's log files.
type Log struct {
	// Name identifies the process and the stream, such as jobmanager.log or taskmanager-1.out.
	Name string
	// Location is a path, a URL or a command with which the user gets the complete file.
	Location string
	Size     int64
	// Open reads from offset to the current end of the file.
	Open func(ctx context.Context, offset int64) (io.ReadCloser, error)
}

// Provider runs the clusters of one type for one project. It is safe for concurrent use, every method may be
// repeated, and drey may be killed inside any of them.
type Provider interface {
	// Reserve returns the instance for a new run. It finds a session, or starts one for all concurrent callers, and waits
	// until its JobManager responds. Different requests get different sessions. An application cluster only gets an ID,
	// which needs no cleanup if Start never follows.
	Reserve(ctx context.Context, request Request) (Instance, error)
	// Start starts a reserved application cluster without waiting for it, or restarts a missing or unresponsive TaskManager.
	// It never starts a second JobManager for an instance. Only YARN does, and only with high availability.
	Start(ctx context.Context, instance Instance, request Request) error
	// GetStatus does not wait for a change. An error means that the state is unknown.
	GetStatus(ctx context.Context, instance Instance) (Status, error)
	// WaitForExit is GetStatus for a caller that expects the JobManager to have exited. It polls rapidly, until the status
	// shows the exit and further waiting would not confirm the termination, or until ctx ends.
	WaitForExit(ctx context.Context, instance Instance) (Status, error)
	// Terminate kills an owned instance's processes, waits for StateTerminated and deletes its launch files. It keeps logs.
	Terminate(ctx context.Context, instance Instance) error
	// CleanUp deletes what instances that exited without Terminate have left in other systems, such as ZooKeeper.
	CleanUp(ctx context.Context) error
	// ListInstances lists the live instances that spec can reach. It starts nothing.
	ListInstances(ctx context.Context, spec Spec) ([]DiscoveredInstance, error)
	// Check verifies the prerequisites of request. It starts nothing.
	Check(ctx context.Context, request Request) []Finding
	// ListLogs lists an instance's logs, the JobManager's first. It includes those that are retained after termination.
	ListLogs(ctx context.Context, instance Instance) ([]Log, error)
}
