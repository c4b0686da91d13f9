package snapshot_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"drey/internal/snapshot"
)

const checkpointTimeout = snapshot.DefaultMinAge / 2

// simulation runs jobs that randomly checkpoint, crash, restore each other's state and are cleaned up.
type simulation struct {
	*memoryStore
	t         *testing.T
	random    *rand.Rand
	jobs      []*simulatedJob
	nameCount int
}

type simulatedJob struct {
	snapshot.JobStorage
	nextID int64
	// confirmed are the files of the last completed checkpoint, which the next ones may reuse.
	confirmed []string
	pending   []pendingCheckpoint
	retained  []string
	retain    int
}

type pendingCheckpoint struct {
	id        int64
	triggered time.Time
	files     []string
}

func (sim *simulation) newName(prefix string) string {
	sim.nameCount++
	return fmt.Sprint(prefix, sim.nameCount)
}

func (sim *simulation) getFiles(path string) (files []string) {
	for _, file := range must(snapshot.Read(sim.t.Context(), sim, path)).Files {
		files = append(files, file.Path)
	}
	return files
}

// startRun begins a run, which may reuse the files of any job's kept snapshot.
func (sim *simulation) startRun(job *simulatedJob) {
	job.RunningDir, job.confirmed, job.retain = sim.newName("/"+job.Job+"/run"), nil, 1+sim.random.IntN(3)
	if sourceJob := sim.jobs[sim.random.IntN(len(sim.jobs))]; len(sourceJob.KeptSnapshots) > 0 {
		source := sourceJob.KeptSnapshots[sim.random.IntN(len(sourceJob.KeptSnapshots))]
		job.KeptSnapshots, job.confirmed = append(job.KeptSnapshots, source), sim.getFiles(source)
	}
}

func (sim *simulation) crashRun(job *simulatedJob) {
	job.InactiveDirs, job.KeptSnapshots = append(job.InactiveDirs, job.RunningDir), append(job.KeptSnapshots, job.retained...)
	job.RunningDir, job.retained, job.pending = "", nil, nil
}

// triggerCheckpoint uploads a checkpoint's files. Up to three checkpoints are pending at once.
func (sim *simulation) triggerCheckpoint(job *simulatedJob) {
	job.nextID++
	upload, own := sim.newName(job.RunningDir+"/shared/sst"), sim.newName(fmt.Sprintf("%s/chk-%d/own", job.RunningDir, job.nextID))
	sim.putFiles("", upload[1:], own[1:])
	job.confirmed = slices.DeleteFunc(job.confirmed, func(file string) bool { return strings.Contains(file, "/chk-") || sim.random.IntN(5) == 0 })
	job.pending = append(job.pending, pendingCheckpoint{job.nextID, sim.now, append(slices.Clone(job.confirmed), upload, own)})
	job.pending = job.pending[max(len(job.pending)-3, 0):]
}

// completeCheckpoint writes only the metadata, so that a file deleted too early stays missing.
func (sim *simulation) completeCheckpoint(job *simulatedJob) {
	job.pending = slices.DeleteFunc(job.pending, func(testCase pendingCheckpoint) bool { return sim.now.Sub(testCase.triggered) > checkpointTimeout })
	if len(job.pending) == 0 {
		return
	}
	i := sim.random.IntN(len(job.pending))
	checkpoint := job.pending[i]
	dir, scratch := fmt.Sprint(job.RunningDir, "/chk-", checkpoint.id), newMemoryStore()
	scratch.writeSnapshot(dir, checkpoint.id, checkpoint.files...)
	sim.putFile(dir+"/_metadata", scratch.findNode(dir+"/_metadata", false).data)
	job.confirmed, job.pending, job.retained = checkpoint.files, job.pending[i+1:], append(job.retained, dir)
	if len(job.retained) > job.retain {
		sim.removePath(job.retained[0])
		job.retained = job.retained[1:]
	}
}

func (sim *simulation) takeSavepoint(job *simulatedJob) {
	job.nextID++
	dir := sim.writeSnapshot(sim.newName("/"+job.Job+"/savepoint-"), job.nextID, sim.newName("data"))
	job.KeptSnapshots, job.InactiveDirs = append(job.KeptSnapshots, dir), append(job.InactiveDirs, dir)
}

// expireSnapshot stops keeping the oldest snapshot, unless a run has no checkpoint of its own yet.
func (sim *simulation) expireSnapshot(job *simulatedJob) {
	if len(job.KeptSnapshots) > 0 && (job.RunningDir == "" || len(job.retained) > 0) {
		job.KeptSnapshots = job.KeptSnapshots[1:]
	}
}

func (sim *simulation) runStep() {
	sim.advanceClock(time.Duration(sim.random.IntN(6)) * time.Minute)
	job := sim.jobs[sim.random.IntN(len(sim.jobs))]
	steps := []func(*simulatedJob){sim.expireSnapshot, sim.startRun}
	if job.RunningDir != "" {
		steps = append(slices.Repeat([]func(*simulatedJob){sim.triggerCheckpoint, sim.completeCheckpoint}, 8), sim.takeSavepoint, sim.expireSnapshot, sim.expireSnapshot, sim.crashRun)
	}
	steps[sim.random.IntN(len(steps))](job)
}

// runCleanup checkpoints between planning and deleting, and is killed after the given number of deletions.
func (sim *simulation) runCleanup(deletions int64) {
	var jobStorage []snapshot.JobStorage
	for _, job := range sim.jobs {
		jobStorage = append(jobStorage, job.JobStorage)
	}
	plans := must(snapshot.PlanCleanup(sim.t.Context(), sim, jobStorage))
	for _, job := range sim.jobs {
		if job.RunningDir != "" {
			sim.triggerCheckpoint(job)
			sim.completeCheckpoint(job)
		}
	}
	killed := errors.New("killed")
	var done atomic.Int64
	sim.beforeCall = func(string) error {
		if done.Add(1) > deletions {
			return killed
		}
		return nil
	}
	for _, plan := range plans {
		panicOnError(plan.SkipReason)
		if err := plan.Delete(sim.t.Context(), sim); !errors.Is(err, killed) {
			panicOnError(err)
		}
	}
	sim.beforeCall = nil
}

// verifyKeptFiles returns the files of all kept snapshots, and checks that they are there.
func (sim *simulation) verifyKeptFiles() (files []string) {
	for _, job := range sim.jobs {
		for _, kept := range slices.Concat(job.KeptSnapshots, job.retained) {
			assertEqual(sim.t, must(snapshot.Verify(sim.t.Context(), sim, must(snapshot.Read(sim.t.Context(), sim, kept)))), nil)
			files = append(append(files, sim.getFiles(kept)...), kept+"/_metadata")
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

func TestKeptSnapshotsSurviveAnyHistory(t *testing.T) {
	if testing.Short() {
		t.Skip("takes half a minute with -race")
	}
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			sim := &simulation{memoryStore: newMemoryStore(), t: t, random: rand.New(rand.NewPCG(seed, 0))}
			for _, name := range []string{"a", "b"} {
				sim.jobs = append(sim.jobs, &simulatedJob{Job: name})
			}
			for range 30 {
				for range sim.random.IntN(30) {
					sim.runStep()
				}
				sim.runCleanup(sim.random.Int64N(30))
				sim.verifyKeptFiles()
			}

			// With no running job, only the referenced files remain.
			for _, job := range sim.jobs {
				if job.RunningDir != "" {
					sim.crashRun(job)
				}
			}
			sim.runCleanup(1 << 30)
			assertEqual(t, slices.Sorted(slices.Values(slices.Concat(sim.listFiles("/a"), sim.listFiles("/b")))), sim.verifyKeptFiles())
		})
	}
}
