package reconcile

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"drey/internal/gc"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/project/projecttest"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

var gcHistories = flag.Int("gc-histories", 8, "how many random histories to try gc on")

// process is an up or a gc whose storage calls block until the simulation allows them.
type process struct {
	// job is empty for a gc.
	job              string
	isDone, isKilled bool
	pausedUntilStep  int
	mutex            sync.Mutex
	pendingCalls     []pendingCall
}

type pendingCall struct {
	method, path string
	result       chan error
}

func (s *process) blockCall(method, path string) error {
	call := pendingCall{method, path, make(chan error)}
	s.mutex.Lock()
	s.pendingCalls = append(s.pendingCalls, call)
	s.mutex.Unlock()
	return <-call.result
}

// simulation is a random history of two jobs, in which ups and gcs interleave call by call, pause, and are killed.
type simulation struct {
	*projecttest.Fixture
	random           *rand.Rand
	processes        []*process
	step             int
	manualSavepoints []string
	// launchedJars are the jars that the staged runs of jobs were launched with.
	launchedJars map[string]string
}

func TestRandomUpsAndGCsKeepSnapshotsAndArtifactsIntact(t *testing.T) {
	historyCount := *gcHistories
	if testing.Short() {
		historyCount = 1
	}
	for seed := range uint64(historyCount) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				s := &simulation{Fixture: projecttest.New(t, fmt.Sprint(1+seed%2)), random: rand.New(rand.NewPCG(seed, 0)), launchedJars: map[string]string{}}
				s.runSteps()
			})
		})
	}
}

func (s *simulation) runSteps() {
	defer s.killAll()
	for s.step = range 300 {
		s.injectEvent()
		for _, proc := range s.processes {
			if s.random.IntN(2) == 0 && proc.pausedUntilStep < s.step {
				s.allowCalls(proc, 1+s.random.IntN(cmp.Or(len(proc.job)*3, 40)))
			}
		}
		s.processes = slices.DeleteFunc(s.processes, func(proc *process) bool { return proc.isDone })
	}
	for _, proc := range s.processes {
		for !proc.isDone {
			s.allowCalls(proc, 1)
		}
	}

	// Without concurrent commands, one gc deletes all garbage.
	for _, job := range collectGarbage(s.Fixture).Jobs {
		if job.SkipReason != "" {
			s.Fatalf("%s is skipped: %s", job.Job, job.SkipReason)
		}
	}
	s.checkInvariants()
	if second := collectGarbage(s.Fixture); second.Files > 0 {
		s.Fatalf("a second gc found more: %+v", second)
	}
	const maxPinned = 4
	if remainingCount, maxCount := len(s.ListSnapshots())-len(s.manualSavepoints), 2*(s.File.Keep("a").Count+1+maxPinned); remainingCount > maxCount {
		s.Fatalf("%d snapshots are left, expected at most %d", remainingCount, maxCount)
	}
}

func (s *simulation) killAll() {
	for _, proc := range s.processes {
		for proc.isKilled = true; !proc.isDone; {
			s.allowCalls(proc, 1)
		}
	}
}

func (s *simulation) injectEvent() {
	job := []string{"a", "b"}[s.random.IntN(2)]
	run := s.ReadHead(job).Current
	countProcesses := func(job string) int {
		return len(slices.DeleteFunc(slices.Clone(s.processes), func(proc *process) bool { return proc.job != job }))
	}
	switch choice := s.random.IntN(20); {
	case choice < 8 && countProcesses(job) == 0:
		s.startProcess(job, func(p *project.Project) { s.runUp(p, job) })
	case choice < 13 && countProcesses("") < 3:
		names := [][]string{nil, nil, {job}}[s.random.IntN(3)]
		s.startProcess("", func(p *project.Project) { _, _ = gc.Collect(s.Context(), p, names, true) }) // Only the resulting state is checked.
	case choice == 13 && len(s.processes) > 0:
		s.processes[s.random.IntN(len(s.processes))].isKilled = true
	case !run.IsLive() || !run.StartVerified:
	case choice == 14:
		s.manualSavepoints = append(s.manualSavepoints, s.TakeSavepoint(job, []string{"", "-flink"}[s.random.IntN(2)]).Path)
	case choice == 15:
		s.TakeSavepoint(job, plan.ScheduledSuffix)
	case choice == 16 && countProcesses(job) == 0:
		s.TerminateRun(job, s.random.IntN(2) == 0)
	case choice > 16:
		s.TakeCheckpoint(job, s.sampleFiles(s.FindNewestSnapshot(job).Path)...)
	}
}

func (s *simulation) sampleFiles(path string) []snapshot.File {
	return slices.DeleteFunc(s.ListFiles(path), func(snapshot.File) bool { return s.random.IntN(3) == 0 })
}

func (s *simulation) startProcess(job string, work func(*project.Project)) {
	proc := &process{job: job}
	s.processes = append(s.processes, proc)
	go func() {
		defer func() { proc.isDone = true }()
		work(s.WithHook(proc.blockCall))
	}()
	synctest.Wait()
}

// allowCalls lets a process make some calls. A gc is paused or killed at the critical point, just before it writes.
func (s *simulation) allowCalls(proc *process, calls int) {
	for ; calls > 0 && !proc.isDone; calls-- {
		slices.SortFunc(proc.pendingCalls, func(a, b pendingCall) int { return strings.Compare(a.path, b.path) })
		index := s.random.IntN(len(proc.pendingCalls))
		call := proc.pendingCalls[index]
		if proc.job == "" && !proc.isKilled && (call.method == "Create" || call.method == "RemoveAll") && s.random.IntN(5) == 0 {
			proc.pausedUntilStep, proc.isKilled = s.step+s.random.IntN(40), s.random.IntN(10) == 0
			return
		}
		proc.pendingCalls = slices.Delete(proc.pendingCalls, index, index+1)
		if proc.isKilled {
			call.result <- storage.ErrUnreachable
		} else {
			call.result <- nil
		}
		if synctest.Wait(); call.method == "RemoveAll" && !proc.isKilled {
			s.checkInvariants()
		}
	}
}

// runUp performs the storage steps of an up. It may start from any snapshot, and claim it as Flink can.
func (s *simulation) runUp(p *project.Project, job string) {
	from := ""
	if all := slices.DeleteFunc(s.ListSnapshots(), s.isLiveCheckpoint); len(all) > 0 && s.random.IntN(2) == 0 {
		from = all[s.random.IntN(len(all))]
	}
	// Flink may delete another job's live checkpoint at any time, which gc cannot prevent.
	for _, other := range s.File.Jobs() {
		if run := s.ReadHead(other).Current; other != job && run.IsLive() && storage.Dir(from) == s.JobDirectory(other).CheckpointsOf(run.FlinkJobID) {
			from = ""
		}
	}
	delete(s.launchedJars, job)
	r, err := stageAndLoad(s.Fixture, p, job, s.NewLocalRelease(fmt.Sprint("v", s.random.IntN(8))), from)
	if err != nil || claimArtifacts(s.Fixture, r) != nil {
		return
	}
	s.launchedJars[job] = s.GetJarPath(r.job.Head.Next.Release)
	s.TerminateRun(job, s.random.IntN(2) == 0)
	if _, err := r.refreshHead(s.Context()); err != nil {
		return
	}
	if source := cmp.Or(from, cmp.Or(s.FindNewestSnapshot(job), &journal.Snapshot{}).Path); source != "" {
		if r.claimAndInspectSnapshot(s.Context(), source) != nil {
			return
		}
		if found := r.inspections[source]; found.Err != nil || len(found.Problems) > 0 {
			if from == "" {
				s.Errorf("%s cannot resume from its own state: %v", job, errors.Join(found.Err, fmt.Errorf("%v", found.Problems)))
			}
			return
		}
	}
	s.OpenGate(job)
	delete(s.launchedJars, job)
	// Restoring takes a while.
	for range 4 {
		if _, err := r.refreshHead(s.Context()); err != nil {
			return
		}
	}
	var claimed []snapshot.File
	if restored := s.ReadHead(job).Current.Restored; restored != nil && s.random.IntN(2) == 0 {
		claimed = s.sampleFiles(restored.Path)
	}
	s.VerifyStart(job, claimed...)
}

// isLiveCheckpoint reports whether Flink itself may yet delete a snapshot.
func (s *simulation) isLiveCheckpoint(path string) bool {
	return slices.ContainsFunc(s.File.Jobs(), func(job string) bool {
		run := s.ReadHead(job).Current
		return run.IsLive() && storage.Dir(path) == s.JobDirectory(job).CheckpointsOf(run.FlinkJobID)
	})
}

func (s *simulation) checkInvariants() {
	s.Helper()
	s.AssertIntact(s.ListSnapshots()...)
	s.AssertExists(s.manualSavepoints...)
	for _, job := range s.File.Jobs() {
		if newest := s.FindNewestSnapshot(job); newest != nil {
			s.AssertIntact(newest.Path)
		}
		if jar := s.launchedJars[job]; jar != "" {
			s.AssertExists(jar)
		}
		state := s.ReadHead(job).State
		if state.Next = nil; state.Current != nil && state.Current.Replaced != nil {
			s.AssertIntact(state.Current.Replaced.Path)
		}
		for _, release := range state.ListReleases() {
			s.AssertExists(s.GetJarPath(release))
		}
	}
}
