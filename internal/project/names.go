package project

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/lazyregexp"
	"drey/internal/storage"
)

// A job keeps the directory of its first name, because a running job writes there, its checkpoints contain absolute paths
// and its Flink job ids derive from that name. A rename only changes which name maps to the directory. So a process with an
// outdated table still uses the same journal, and therefore the same lock.

const nameTableFormat = 1

var nameTableFilePattern = lazyregexp.New(`^\d{8}\.json$`)

// nameTable is one version of the project's renames. Each version is a new file that holds them all.
type nameTable struct {
	Format  int `json:"format"`
	Version int `json:"version"`
	// Directories maps names to directories, one to one. A name without an entry is its own directory.
	Directories map[string]string `json:"directories"`
	// RenamedTo maps each former name to the job's present one.
	RenamedTo map[string]string `json:"renamedTo"`
}

func (t nameTable) getDirectory(job string) string {
	return cmp.Or(t.Directories[job], job)
}

// GetJobName returns the name of the job that uses directory.
func (p *Project) GetJobName(directory string) string {
	for job, mapped := range p.names.Directories {
		if mapped == directory {
			return job
		}
	}
	return directory
}

// withRename maps oldName to an unused directory, and a name that is invalid in a job file to newName's former directory.
func (t nameTable) withRename(oldName, newName string) nameTable {
	next := nameTable{Format: nameTableFormat, Version: t.Version + 1, Directories: map[string]string{}, RenamedTo: map[string]string{}}
	maps.Copy(next.Directories, t.Directories)
	// The alias starts with newName, so that the roles for that name keep matching it.
	unused, alias := fmt.Sprintf("%s~%d", oldName, next.Version), fmt.Sprintf("%s~%d", newName, next.Version)
	next.Directories[newName], next.Directories[oldName], next.Directories[alias] = t.getDirectory(oldName), unused, t.getDirectory(newName)
	for former, present := range t.RenamedTo {
		if next.RenamedTo[former] = present; present == oldName {
			next.RenamedTo[former] = newName
		}
	}
	next.RenamedTo[oldName] = newName
	delete(next.RenamedTo, newName)
	return next
}

func (p *Project) getNamesDirectory() string { return storage.Join(p.Directory(), "_names") }

func (p *Project) readNameTable(ctx context.Context) (table nameTable, err error) {
	entries, err := IgnoreNotExist(p.Store.List(ctx, p.getNamesDirectory()))
	entries = slices.DeleteFunc(entries, func(entry storage.Entry) bool { return !nameTableFilePattern().MatchString(entry.Name) })
	if err != nil || len(entries) == 0 {
		return table, err
	}
	path := storage.Join(p.getNamesDirectory(), entries[len(entries)-1].Name)
	content, err := storage.ReadFile(ctx, p.Store, path)
	if err == nil && (json.Unmarshal(content, &table) != nil || table.Format != nameTableFormat) {
		err = fmt.Errorf("%s is damaged or from a newer drey; restore it from a backup", path)
	}
	return table, err
}

// LoadNames reads the project's renames. Call it before p is used concurrently.
func (p *Project) LoadNames(ctx context.Context) (err error) {
	if p.names, err = p.readNameTable(ctx); err != nil {
		return fmt.Errorf("cannot read the state directory: %w", err)
	}
	return nil
}

// HasNewRenames reports whether a job is known to have been renamed since LoadNames.
func (p *Project) HasNewRenames(ctx context.Context) bool {
	table, err := p.readNameTable(ctx)
	return err == nil && table.Version != p.names.Version
}

// GetDefaultFamily returns the prefix of job's Flink job ids, which a rename does not change.
func (p *Project) GetDefaultFamily(job string) flink.JobIDPrefix {
	return flink.DeriveJobIDPrefix(p.File.Project, p.names.getDirectory(job))
}

// Rename transfers a job's state and history to newName, in one write. A running job keeps running.
func (p *Project) Rename(ctx context.Context, oldName, newName string) error {
	for {
		heads, err := concurrent.Map(ctx, MaxConcurrentCalls, []string{oldName, newName}, func(job string) (journal.Record, error) { return p.Journal(job).ReadHead(ctx) })
		if err != nil {
			return err
		}
		hasRun := func(head journal.Record) bool { return head.Current != nil || head.Next != nil || head.Schedule != nil }
		switch {
		case !hasRun(heads[0]) && p.names.RenamedTo[oldName] == newName:
			return nil
		case !hasRun(heads[0]):
			return fmt.Errorf("there is no job %q with state or history; drey list shows the jobs", oldName)
		case hasRun(heads[1]):
			return NewRejectedError("%s has state of its own; choose another name, or stop it and drey delete %[1]s", newName)
		}
		table := p.names.withRename(oldName, newName)
		content, err := json.MarshalIndent(table, "", " ")
		if err != nil {
			return err
		}
		path := storage.Join(p.getNamesDirectory(), fmt.Sprintf("%08d.json", table.Version))
		if err := p.Store.Create(ctx, path, bytes.NewReader(content)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		// A concurrent rename may have written that version, so the next iteration checks the result.
		if err := p.LoadNames(ctx); err != nil {
			return err
		}
	}
}

// GetCurrentName returns the name that a job has after a rename, or "" if formerName was not renamed.
func (p *Project) GetCurrentName(formerName string) string { return p.names.RenamedTo[formerName] }
