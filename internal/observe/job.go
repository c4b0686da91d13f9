// Package observe reads the state of one job from its storage and its cluster, as the input of package plan.
package observe

import (
	"cmp"
	"sync"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
	"drey/internal/storage"
)

// Job reads one job's journal, storage and clusters. It changes nothing, and is not safe for concurrent use.
type Job struct {
	Project   *project.Project
	Name      string
	Directory journal.JobDirectory
	Journal   journal.Journal
	// Head is the record that observations are relative to. The caller loads it, and passes it to SetHead.
	Head journal.Record
	// Cache is the project's store, with a cache of reports and snapshot metadata.
	Cache       storage.Store
	Submissions SubmissionTracker

	// onConnect, if set, is called with the client of the current run before the run is queried.
	onConnect func(*rest.Client, *journal.Run)
	// hasReadOffsets is set once the Kafka offsets were read while the current run was live.
	hasReadOffsets bool
	// storageTime is by the storage's clock, and storageTimeReadAt by drey's.
	storageTime, storageTimeReadAt time.Time
}

// NewJob returns a Job whose Head is not loaded yet.
func NewJob(p *project.Project, name string) *Job {
	return &Job{Project: p, Name: name, Directory: p.JobDirectory(name), Journal: p.Journal(name), Cache: &cachingStore{Store: p.Store}}
}

// SetHead sets Head, and registers the secrets of its releases for redaction.
func (j *Job) SetHead(head journal.Record) {
	j.Head = head
	j.Project.AddSecrets(head.ListReleases()...)
}

// GetFamily returns the prefix of the job's Flink job ids.
func (j *Job) GetFamily() flink.JobIDPrefix {
	return cmp.Or(j.Head.Family, j.Project.GetDefaultFamily(j.Name))
}

// GetArtifactDirectory returns the directory that holds the artifacts of r.
func (j *Job) GetArtifactDirectory(r release.Release) string {
	return storage.Join(j.Directory.Artifacts(), r.ArtifactSubdirectory)
}

// GetFlinkVersion returns the version that r names, or else the current run's. It is empty if neither is known.
func (j *Job) GetFlinkVersion(r release.Release) flink.Version {
	if r.Runtime.Version == "" && j.Head.Current != nil {
		return j.Head.Current.Flink
	}
	return r.Runtime.Version
}

// CheckRollbackValues returns an error if this process lacks the variable values of the last good release.
func (j *Job) CheckRollbackValues() error {
	if j.Head.LastGoodRelease == nil {
		return nil
	}
	_, err := j.Project.LoadValues(*j.Head.LastGoodRelease)
	return err
}

// SubmissionTracker holds the results of this command's own submissions. It is safe for concurrent use.
type SubmissionTracker struct{ byRun sync.Map }

func (t *SubmissionTracker) GetResult(id flink.JobID) plan.Submission {
	stored, _ := t.byRun.Load(id)
	submission, _ := stored.(plan.Submission)
	return submission
}

func (t *SubmissionTracker) SetResult(id flink.JobID, submission plan.Submission) {
	t.byRun.Store(id, submission)
}
