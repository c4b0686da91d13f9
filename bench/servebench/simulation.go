package servebench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/release"
	"drey/internal/server/servetest"
	"drey/internal/storage/file"
)

const (
	projectName = "bench"
	// The jobs stay healthy without writing a checkpoint.
	checkpointInterval = 24 * time.Hour
	detectionTimeout   = time.Minute
)

// simulation is the simulated clusters and the project that runs on them.
type simulation struct {
	Options
	dir    string
	flinks []*servetest.Flink
	yarn   resourceManager
	// killableJobs are the jobs whose failure a cluster can report.
	killableJobs []int
}

func (s *simulation) jobFile() string { return filepath.Join(s.dir, "drey.yaml") }

func formatJobName(job int) string { return fmt.Sprintf("job-%04d", job) }

func (s *simulation) jobDirectory(job int) journal.JobDirectory {
	return journal.JobDirectory(filepath.Join(s.dir, "state", projectName, formatJobName(job)))
}

func (s *simulation) openJournal(job int) journal.Journal {
	return journal.Journal{Store: file.New(s.dir), Dir: s.jobDirectory(job).Journal()}
}

func (s *simulation) getFlink(job int) *servetest.Flink { return s.flinks[job%len(s.flinks)] }

func (s *simulation) setUp(ctx context.Context) error {
	var text strings.Builder
	fmt.Fprintf(&text, "project: %s\nstate: state\nclusters:\n  yarn: {type: yarn}\n", projectName)
	for i := range s.SessionCount {
		s.flinks = append(s.flinks, servetest.NewFlink())
		fmt.Fprintf(&text, "  session-%d: {type: remote, url: %q}\n", i, s.flinks[i].URL)
	}
	autoscale := "off"
	if s.IsAutoscaled {
		autoscale = "{max: 32}"
	}
	fmt.Fprintf(&text, "defaults: {jar: job.jar, checkpoint-interval: %dh, recovery: {backoff: 1s, attempts: 100}, autoscale: %s}\njobs:\n", checkpointInterval/time.Hour, autoscale)
	for job := range s.JobCount {
		if s.SessionCount > 0 {
			fmt.Fprintf(&text, "  %s: {cluster: session-%d}\n", formatJobName(job), job%s.SessionCount)
		} else {
			fmt.Fprintf(&text, "  %s: {cluster: yarn, recovery: off}\n", formatJobName(job))
			s.flinks = append(s.flinks, servetest.NewFlink())
		}
	}
	if err := errors.Join(
		os.WriteFile(s.jobFile(), []byte(text.String()), 0o600),
		os.WriteFile(filepath.Join(s.dir, "yarn-site.xml"), s.yarn.startServer(), 0o600),
		os.WriteFile(filepath.Join(s.dir, "job.jar"), runner.Jar, 0o600),
	); err != nil {
		return err
	}
	if err := s.startJobs(ctx); err != nil {
		return err
	}

	if s.IsAutoscaled {
		for _, simulated := range s.flinks {
			simulated.Workload.Store(&servetest.Workload{InputRate: 0.7 * servetest.SubtaskCapacity})
		}
	}
	for _, hanging := range s.flinks[:int(math.Round(s.HangingFraction*float64(len(s.flinks))))] {
		hanging.Hangs.Store(true)
	}
	for job := range s.JobCount {
		if s.SessionCount == 0 || !s.getFlink(job).Hangs.Load() {
			s.killableJobs = append(s.killableJobs, job)
		}
	}
	return nil
}

func (s *simulation) startJobs(ctx context.Context) error {
	if s.SessionCount > 0 {
		if output, err := s.newCommand(ctx, "up").CombinedOutput(); err != nil {
			return fmt.Errorf("drey up: %w\n%s", err, output[max(0, len(output)-2000):])
		}
		return nil
	}
	// Only the monitoring API of YARN is simulated, so the journals are written as a start would leave them.
	for job := range s.JobCount {
		instance := cluster.Instance{Cluster: "yarn", Type: cluster.YARN, Mode: cluster.Application, Owned: true, URL: s.getFlink(job).URL}
		instance.ID = s.yarn.addApplication(formatJobName(job), instance.URL)
		instance.Dir = filepath.Join(s.dir, "state", projectName, "_staging", instance.ID)
		run := journal.Run{
			Number: 1, FlinkJobID: flink.DeriveJobIDPrefix(projectName, formatJobName(job)).NewID(), Phase: journal.PhaseRunning, Purpose: journal.PurposeStart,
			Release:  release.Release{Jar: &release.Artifact{Name: "job.jar"}, CheckpointInterval: checkpointInterval},
			Instance: instance, Flink: flink.DefaultVersion, StagedAt: time.Now(), StartedAt: time.Now(), CheckpointInterval: checkpointInterval, StartVerified: true,
		}
		var err error
		if run.LastKnownSnapshot, err = s.getFlink(job).StartJob(ctx, s.jobDirectory(job), run); err != nil {
			return err
		}
		state := journal.State{RunCount: 1, Intent: journal.IntentRun, Current: &run, LastGoodRelease: &run.Release}
		if err := s.openJournal(job).Append(ctx, journal.Record{}.NewSuccessor(state, "started", projectName, time.Now())); err != nil {
			return err
		}
	}
	return nil
}

// killRandomJob fails a running job, and returns how long the journal takes to record that.
func (s *simulation) killRandomJob(ctx context.Context, random *rand.Rand) (time.Duration, error) {
	for len(s.killableJobs) > 0 && ctx.Err() == nil {
		index := random.IntN(len(s.killableJobs))
		job := s.killableJobs[index]
		head, err := s.openJournal(job).ReadHead(ctx)
		if err != nil {
			return 0, err
		}
		run := head.Current
		if run.Phase != journal.PhaseRunning {
			continue // It is being recovered.
		}
		if s.SessionCount > 0 {
			s.getFlink(job).ThrowException(run.FlinkJobID, "java.lang.IllegalStateException: simulated")
			s.getFlink(job).TerminateJob(run.FlinkJobID, flink.Failed)
		} else {
			s.yarn.failApplication(run.Instance.ID)
			s.killableJobs = slices.Delete(s.killableJobs, index, index+1)
		}
		failedAt := time.Now()
		ctx, cancel := context.WithTimeout(ctx, detectionTimeout)
		defer cancel()
		err = concurrent.WaitUntil(ctx, 5*time.Millisecond, func() (_ bool, err error) {
			head, err = s.openJournal(job).Refresh(ctx, head)
			return err == nil && (!head.Current.IsLive() || head.Current.Number != run.Number), err
		})
		if err != nil {
			err = fmt.Errorf("wait for the failure record of %s: %w", formatJobName(job), err)
		}
		return time.Since(failedAt), err
	}
	return 0, errors.New("no running job is left to fail")
}

func (s *simulation) countRequests() (sum int64) {
	for _, f := range s.flinks {
		sum += f.RequestCount.Load()
	}
	return sum
}

func (s *simulation) stopServers() {
	for _, f := range s.flinks {
		f.Close()
	}
	s.yarn.stopServer()
}
