// Package release describes the program and settings of a run, completely enough to repeat it without the job file.
package release

import (
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
)

// Arg is one argument of main().
type Arg struct {
	// Text is the argument, with its variables not expanded.
	Text Text `json:"text"`
	// File is a shipped file whose path is appended to the text, as in --config=PATH.
	File *Artifact `json:"file,omitempty"`
}

// Settings is the configuration of a job or a cluster.
type Settings struct {
	// Config holds the Flink settings by name, with their variables not expanded.
	Config map[string]Text `json:"config,omitempty"`
	// Env holds the environment variables of Flink's processes by name, with their variables not expanded.
	Env map[string]Text `json:"env,omitempty"`
	// LogFiles lists the log settings from conf-dir.
	LogFiles []Artifact `json:"logFiles,omitempty"`
}

// Release is stored in the journal and holds no readable value from the environment.
type Release struct {
	// Jar is the job's jar, unless it has another kind of program.
	Jar *Artifact `json:"jar,omitempty"`
	// SQL is the script of a SQL job, or the last if it has several.
	SQL *Artifact `json:"sql,omitempty"`
	// SQLPrelude lists the scripts before the last, in order.
	SQLPrelude []Artifact `json:"sqlPrelude,omitempty"`
	// Python is the program of a PyFlink job.
	Python *PythonProgram `json:"python,omitempty"`
	// Pipeline is the definition of a Flink CDC pipeline.
	Pipeline *Artifact `json:"pipeline,omitempty"`
	// Batch is set if drey run or a schedule starts the release.
	Batch *Batch `json:"batch,omitempty"`
	// Class is the main class, if the job file names one.
	Class Text `json:"class,omitempty"`
	// Args lists the arguments of main(), or the variables of a SQL script.
	Args []Arg `json:"args,omitempty"`
	// Libs lists the additional jars of the job's class path, in order.
	Libs []Artifact `json:"libs,omitempty"`
	// Files lists the files that are shipped with the job.
	Files []Artifact `json:"files,omitempty"`
	// Dir is the value of ${DREY_DIR}, if the SQL script or the pipeline uses it.
	Dir string `json:"dir,omitempty"`
	// ArtifactSubdirectory is the subdirectory that holds the artifacts, if gc had marked their usual paths for deletion.
	ArtifactSubdirectory string `json:"shelf,omitempty"`

	// DisplayName is the job's name in Flink and YARN.
	DisplayName Text `json:"displayName"`
	// Parallelism is the job's default parallelism.
	Parallelism int `json:"parallelism"`
	// Scale holds the values that drey scale or the autoscaler has set.
	Scale Scale `json:"scale,omitzero"`
	// CheckpointInterval is the time between checkpoints, in nanoseconds.
	CheckpointInterval time.Duration `json:"checkpointInterval"`
	// Job holds the job's settings, except those that have their own field or that drey reserves.
	Job Settings `json:"job"`

	// Cluster is the cluster that the job runs on.
	Cluster cluster.Spec `json:"cluster"`
	// ClusterSettings holds the cluster's settings.
	ClusterSettings Settings `json:"clusterSettings"`
	// ClusterLibs lists the additional jars of the cluster's class path, in order.
	ClusterLibs []Artifact `json:"clusterLibs,omitempty"`
	// ShippedFiles lists the files of yarn.ship-files, yarn.ship-archives, security.kerberos.krb5-conf.path, flink.home, plugins and a Python program.
	ShippedFiles []ShippedFile `json:"shippedFiles,omitempty"`
	// HomeFiles lists the files that come from flink.home.
	HomeFiles []HomeFile `json:"homeFiles,omitempty"`
	// Runtime is the Flink distribution, and is empty if drey does not start the cluster.
	Runtime flink.Runtime `json:"runtime"`

	// Variables holds, by name, a salted fingerprint of each value read from the environment.
	Variables map[string]Fingerprint `json:"variables,omitempty"`
	// Encrypted holds the encrypted values of the variables, unless there was no key or the journal has format 1.
	Encrypted *EncryptedValues `json:"encrypted,omitempty"`
}

// HasVariables reports whether the release reads the environment.
func (r Release) HasVariables() bool { return len(r.Variables) > 0 }

// Artifacts lists every file that the release needs, once.
func (r Release) Artifacts() []Artifact {
	var all []Artifact
	listed := slices.Concat(r.getProgram().listFiles(), r.Libs, r.Files, r.Job.LogFiles, r.ClusterSettings.LogFiles, r.ClusterLibs)
	for _, file := range r.ShippedFiles {
		listed = append(listed, file.Artifact)
	}
	for _, artifact := range listed {
		if !slices.Contains(all, artifact) {
			all = append(all, artifact)
		}
	}
	return all
}
