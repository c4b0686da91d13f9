// Package runner embeds the Java program that starts every run, and implements its protocol: drey sends a
// LaunchRequest, and the runner writes Reports to the state directory. See docs/runner-protocol.md.
package runner

import (
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"time"

	"drey/internal/flink"
)

// Jar is built from java/ by `go test ./internal/flink/runner -update`.
//
//go:embed runner.jar
var Jar []byte

// PythonDriver is the source of the Python program that runs a PyFlink script. It is the first argument of PythonClass.
//
//go:embed driver.py
var PythonDriver string

const (
	// MainClass starts every run.
	MainClass = "drey.Runner"
	// SQLClass is the main class of a SQL job. Its arguments are pairs of a line number and a statement.
	SQLClass = "drey.Sql"
	// SQLSequenceClass replaces SQLClass in a batch run.
	SQLSequenceClass = "drey.SqlSequence"
	// PythonClass and PipelineClass are the main classes of a PyFlink job and of a Flink CDC pipeline.
	PythonClass   = "drey.Python"
	PipelineClass = "drey.CdcPipeline"
	// HAClass wraps Flink's high availability services, so that a JobManager recovers a run only if the journal allows
	// it. HATypeKey holds the wrapped high-availability.type.
	HAClass   = "drey.HighAvailability"
	HATypeKey = "drey.high-availability.type"
	// RequestKey is the setting that carries the request. Flink redacts the value of a key that contains "secret".
	RequestKey = "drey.secret.ticket"
	// DefaultGateTimeout is how long a run waits for a new journal record. It exceeds a savepoint's default timeout.
	DefaultGateTimeout = 11 * time.Minute
)

// LaunchRequest is the input of the runner. Paths are URIs.
type LaunchRequest struct {
	// Version is set by Encode.
	Version int         `json:"version,omitempty"`
	JobID   flink.JobID `json:"jobId"`
	Name    string      `json:"name"`
	// JournalURI is read from number Record onward. If it is empty, the job is only described.
	JournalURI        string `json:"journal,omitempty"`
	Record            int64  `json:"record"`
	GateTimeoutMillis int64  `json:"patienceMillis"`
	// JobManagerID identifies the only JobManager of a session that may submit the run.
	JobManagerID  string `json:"master,omitempty"`
	HasOwnCluster bool   `json:"ownCluster"`
	ReportsURI    string `json:"reports"`

	// Kind is a release.ProgramKind. It is empty in a request that only confirms that the gate rejects the run.
	Kind  string   `json:"kind,omitempty"`
	Jar   string   `json:"jar,omitempty"`
	Class string   `json:"class,omitempty"`
	Libs  []string `json:"libs,omitempty"`
	Args  []Arg    `json:"args,omitempty"`
	// IsBatch lets main() submit several jobs. The result is then reported once main() and all of them have ended.
	IsBatch bool `json:"batch,omitempty"`
	// UnsetKeys are removed from the cluster's configuration before Config is applied.
	UnsetKeys []string     `json:"unset,omitempty"`
	Config    flink.Config `json:"config,omitempty"`
	// Parallelism and Vertices are those of a release.Scale, and Slots is the highest value if either is set.
	Parallelism int            `json:"parallelism,omitempty"`
	Vertices    map[string]int `json:"vertices,omitempty"`
	Slots       int            `json:"slots,omitempty"`
	// ExtraSlots is how many free slots the runner requests from a session before it waits at the gate.
	ExtraSlots int `json:"extraSlots,omitempty"`
	// RestoreKeys are removed at the gate, even if the job's code has set them.
	RestoreKeys []string `json:"restoreKeys,omitempty"`
	// Baseline is where to find the snapshot that the job's serializers and state descriptors are compared with.
	Baseline []SnapshotLocation `json:"baseline,omitempty"`
	// Previous is the program of a run whose report has no plan. The runner builds it only to describe that plan.
	Previous *LaunchRequest `json:"previous,omitempty"`
	// Secrets never appear in reports.
	Secrets []Secret `json:"secrets,omitempty"`
}

// Arg is passed to main() as Text followed by a local path of File.
type Arg struct {
	Text string `json:"text"`
	File string `json:"file,omitempty"`
}

// Secret is a value that reports replace with Shown.
type Secret struct {
	Value string `json:"value"`
	Shown string `json:"shown"`
}

// Encode returns the request as Base64, which every Flink configuration format can hold.
func (r LaunchRequest) Encode() (string, error) {
	r.Version = ProtocolVersion
	plain, err := json.Marshal(r)
	return base64.StdEncoding.EncodeToString(plain), err
}
