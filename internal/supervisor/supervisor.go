// Package supervisor monitors a project's jobs and recovers those that fail. Every decision is derived from the
// journal, so concurrent supervisors agree, and a restarted one continues where the last one stopped.
//
// Each job has a monitor, which observes it and passes the result to the job's controller, gauges, savepoint schedule
// and alert tracker. The clusterPoller and the scheduler decide when a monitor observes. Each job has one mutex, and locks
// are acquired in this order: clusterPoller, job, taskGroup. No lock is held during I/O.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"drey/internal/alert"
	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/project"
	"drey/internal/release"
	"drey/internal/storage"
)

const (
	journalReadConcurrency = 32
	// outboxPollCount is the number of poll intervals between two checks of the alert outbox.
	outboxPollCount = 10
)

// Options configure a Supervisor.
type Options struct {
	// Open reads the job file. It is called again when the file changes, and must set the same Secrets each time.
	Open   func() (*project.Project, error)
	Logger *slog.Logger
	// OperationTimeout limits one recovery, command, savepoint or gc. Work that remains in the journal is resumed.
	OperationTimeout time.Duration
	// PollInterval is the time between two polls of every cluster, and the unit of most delays.
	PollInterval time.Duration
}

// services are shared by all components of a Supervisor.
type services struct {
	Options
	tasks  taskGroup
	config configLoader
	alerts *alert.Sender
	// jobCount and measurementQuota, the number of lag measurements that may still start, are set at each poll.
	jobCount, measurementQuota atomic.Int64

	autoscalerCounts autoscalerCounts
}

// Project returns the project of the last valid job file.
func (s *services) Project() *project.Project { return s.config.getConfig().project }

func (s *services) sendAlert(a alert.Alert) {
	current := s.config.getConfig()
	a.Project = current.project.File.Project
	s.alerts.Send(a, current.alertTargets)
}

// Supervisor is safe for concurrent use.
type Supervisor struct {
	services
	jobs       registry
	lastPollAt atomic.Pointer[time.Time]
}

// New reads the job file and every journal. It returns project.ErrRejected if a recovery would lack a variable.
func New(ctx context.Context, options Options) (*Supervisor, error) {
	s := &Supervisor{Options: options}
	s.tasks.lifetime, s.tasks.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.config = configLoader{open: options.Open, reportProgress: s.reportProgress, logger: options.Logger}
	s.lastPollAt.Store(new(time.Now()))
	if err := s.config.loadConfig(ctx); err != nil {
		return nil, err
	}
	p := s.Project()
	names, err := p.ListVisibleJobs(ctx)
	if err != nil {
		return nil, err
	}
	s.jobs.setJobs(names, &s.services)
	// An unreadable journal must not block the other jobs. Its job is shown as unknown.
	_, _ = concurrent.MapAll(journalReadConcurrency, s.jobs.listMonitors(), func(m *monitor) (_ struct{}, err error) {
		m.directory = p.JobDirectory(m.name)
		m.status.Head, err = p.Journal(m.name).ReadHead(ctx)
		return struct{}{}, err
	})
	var problems []string
	for _, m := range s.jobs.listMonitors() {
		// A variable that is set to another value does not prevent the start.
		err := checkVariables(p, m.status.Head.State).missingErr
		if missing, ok := errors.AsType[*release.MissingValuesError](err); ok && len(missing.Unset) > 0 && m.status.Head.Intent == journal.IntentRun {
			problems = append(problems, fmt.Sprintf("%s: %v", m.name, err))
		}
	}
	if len(problems) > 0 {
		return nil, project.NewRejectedError("drey serve cannot start, because a recovery of these jobs would lack variables:\n  %s",
			strings.Join(problems, "\n  "))
	}
	s.alerts = alert.NewSender(p.Store, storage.Join(p.Directory(), "_alerts"), p.Secrets, options.Logger)
	return s, nil
}

// Run supervises until ctx is done. The jobs keep running, and the next drey process finishes any interrupted work.
func (s *Supervisor) Run(ctx context.Context) {
	gcSchedule := schedule{lastDue: time.Now()}
	s.tasks.repeatTask(s.PollInterval, func(ctx context.Context) {
		s.refreshJobs(ctx)
		gcSchedule.startIfDue(&s.services, s.Project().File.GC.Last(time.Now()), s.collectGarbage)
	})
	s.tasks.repeatTask(outboxPollCount*s.PollInterval, func(context.Context) { s.alerts.Resume(s.config.getConfig().alertTargets) })

	poller := clusterPoller{services: &s.services, clusters: map[clusterKey]*polledCluster{}}
	var observations scheduler
	ticker := time.NewTicker(s.PollInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		now, monitors := time.Now(), s.jobs.listMonitors()
		s.lastPollAt.Store(&now)
		s.jobCount.Store(int64(len(monitors)))
		s.measurementQuota.Store(lagMeasurementsPerPoll)
		poller.pollClusters(monitors)
		observations.startDue(monitors, now)
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	s.tasks.stopTasks()
	s.alerts.Close()
}

// reportProgress implements project.Project.Report.
func (s *Supervisor) reportProgress(job, line string, isTransient bool) {
	if m := s.jobs.getMonitor(job); m != nil {
		m.mutex.Lock()
		m.activity = line
		m.mutex.Unlock()
	}
	if !isTransient {
		s.Logger.Info(line, "job", job)
	}
}
