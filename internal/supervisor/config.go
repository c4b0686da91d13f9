package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"

	"drey/internal/alert"
	"drey/internal/journal"
	"drey/internal/project"
	"drey/internal/storage"
)

// config is the last valid version of the job file. It is immutable. Releases come from the journal, never from here.
type config struct {
	project      *project.Project
	alertTargets []alert.Target
	// reloadError is why a newer version of the file was not applied, or empty.
	reloadError string
}

type fileVersion struct{ size, modifiedAt int64 }

// configLoader reads the job file. Any goroutine may call getConfig, and only one the other methods.
type configLoader struct {
	open           func() (*project.Project, error)
	reportProgress func(job, line string, isTransient bool)
	logger         *slog.Logger

	current atomic.Pointer[config]
	// versions is nil until the first reload, which catches a change made during startup.
	versions []fileVersion
}

func (l *configLoader) getConfig() *config { return l.current.Load() }

// loadConfig keeps the current config if it returns an error.
func (l *configLoader) loadConfig(ctx context.Context) error {
	p, err := l.open()
	if err == nil {
		err = p.LoadNames(ctx)
	}
	if err != nil {
		return err
	}
	if old := l.getConfig(); old != nil && p.Directory() != old.project.Directory() {
		return fmt.Errorf("project or state has changed in %s; restart drey serve to supervise %s", p.File.Name(), p.Directory())
	}
	p.Actor, p.Source, p.Report = p.Actor+" (serve)", journal.SourceServe, l.reportProgress
	loaded := &config{project: p}
	err = p.File.Alerts(p.Env, func(name, address string) error {
		target, err := alert.NewTarget(name, address)
		loaded.alertTargets = append(loaded.alertTargets, target)
		return err
	})
	if err == nil {
		l.current.Store(loaded)
	}
	return err
}

// reloadConfig is loadConfig for a running supervisor. It records and logs every error except storage.ErrUnreachable.
func (l *configLoader) reloadConfig(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, observationTimeout)
	defer cancel()
	err := l.loadConfig(ctx)
	if err != nil && !errors.Is(err, storage.ErrUnreachable) {
		stale := *l.getConfig()
		stale.reloadError = err.Error()
		l.current.Store(&stale)
		l.logger.Error("cannot reload the job file; its last valid version stays in use", "error", err)
	}
	return err
}

// reloadIfChanged reports whether it has processed a new version of the file.
func (l *configLoader) reloadIfChanged(ctx context.Context) bool {
	jobFile := l.getConfig().project.File
	versions := make([]fileVersion, len(jobFile.Paths))
	for i, path := range jobFile.Paths {
		if info, err := os.Stat(path); err == nil {
			versions[i] = fileVersion{info.Size(), info.ModTime().UnixNano()}
		}
	}
	if slices.Equal(versions, l.versions) {
		return false
	}
	err := l.reloadConfig(ctx)
	if errors.Is(err, storage.ErrUnreachable) {
		return false // The next call retries.
	}
	if err == nil && l.versions != nil {
		l.logger.Info("reloaded the job file", "path", jobFile.Name())
	}
	l.versions = versions
	return true
}
