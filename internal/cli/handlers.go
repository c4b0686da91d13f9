package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"drey/internal/hadoop"
	"drey/internal/snapshot"
	"drey/internal/spec"
	"drey/internal/storage"
)

// withProject adapts handler to cobra. It loads the job file and the job names. Only these commands use the disk cache.
func (a *app) withProject(handler func(context.Context, openProject, []string) error) func(*cobra.Command, []string) error {
	return a.withJobFile(func(ctx context.Context, p openProject, args []string) error {
		if dir, err := os.UserCacheDir(); err == nil {
			p.Cache = storage.NewCache(filepath.Join(dir, "drey", "hdfs"))
		}
		if err := p.LoadNames(ctx); err != nil {
			return err
		}
		return handler(ctx, p, args)
	})
}

// withJobFile is withProject for a command that must work while the state directory is unreachable.
func (a *app) withJobFile(handler func(context.Context, openProject, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		p, err := a.loadProject()
		if err != nil {
			return err
		}
		return handler(command.Context(), p, args)
	}
}

// resolveJobNames validates names against the job file, then the state directory. Without names it returns all jobs.
func (p openProject) resolveJobNames(ctx context.Context, names []string) ([]string, error) {
	if selected, err := p.selectJobs(p.File.Jobs(), names); err == nil && len(names) > 0 {
		return selected, nil
	}
	all, err := p.ListJobs(ctx)
	if err != nil {
		return nil, err
	}
	return p.selectJobs(all, names)
}

func (p openProject) selectJobs(all, names []string) ([]string, error) {
	if len(names) == 0 {
		return all, nil
	}
	var selected []string
	for _, name := range names {
		if !slices.Contains(all, name) {
			hint := cmp.Or(spec.SuggestName(name, all), "its jobs are "+strings.Join(all[:min(len(all), 20)], ", "))
			return nil, usageErrorf("%s has no job %q; %s", p.File.Name(), name, hint)
		}
		if !slices.Contains(selected, name) {
			selected = append(selected, name)
		}
	}
	return selected, nil
}

// withJob is withProject for a command on one job, which need not be in the job file.
func (a *app) withJob(handler func(context.Context, openProject, string) error) func(*cobra.Command, []string) error {
	return a.withProject(func(ctx context.Context, p openProject, names []string) error {
		jobs, err := p.resolveJobNames(ctx, names)
		if err != nil {
			return err
		}
		return handler(ctx, p, jobs[0])
	})
}

// snapshotReader gives access to snapshots, with or without a job file.
type snapshotReader struct {
	store      storage.Store
	hadoopConf func() (*hadoop.Config, error)
	// project is nil if the job file is missing or invalid.
	project *openProject
}

// withSnapshotReader is withProject for a command of one argument that also works if the job file is missing or invalid.
func (a *app) withSnapshotReader(handler func(context.Context, snapshotReader, string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if args[0] == "" {
			return usageErrorf("the PATH argument is empty; check for an unset shell variable")
		}
		p, err := a.loadProject()
		var r snapshotReader
		switch {
		case err == nil:
			r = snapshotReader{store: p.Store, hadoopConf: p.hadoopConf, project: &p}
		case command.Flags().Changed("file"):
			return err
		default:
			if !errors.Is(err, fs.ErrNotExist) {
				a.progress.report("", "continuing without the job file: "+err.Error(), false)
			}
			r.hadoopConf = sync.OnceValues(func() (*hadoop.Config, error) { return hadoop.Load(a.env) })
			r.store = a.newStoreMux(r.hadoopConf, "")
		}
		return handler(command.Context(), r, args[0])
	}
}

// resolvePath makes argument absolute. Without a scheme, it is a local path.
func (r snapshotReader) resolvePath(argument string) (string, error) {
	if scheme, _, name := storage.Split(argument); scheme == "" {
		return filepath.Abs(name)
	}
	return qualifyPath(r.hadoopConf, argument)
}

// explainNotFound replaces fs.ErrNotExist with the reason why path is not a snapshot.
func (r snapshotReader) explainNotFound(ctx context.Context, path string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if entry, statErr := r.store.Stat(ctx, path); statErr == nil && entry.IsDir {
		return fmt.Errorf("%s has no %s, so it is not a complete snapshot; drey scan lists the snapshots below it", path, snapshot.MetadataName)
	}
	return fmt.Errorf("%s does not exist", path)
}
