package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"drey/internal/gc"
	"drey/internal/project"
	"drey/internal/snapshot"
)

func (a *app) newGCCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "gc [JOB...]",
		Short: "Delete the files that no retained snapshot and no running job needs",
		Long: "Lists the files that no retained snapshot and no running job needs, and deletes them if --yes is given.\n" +
			"Each job's keep: sets how many of its snapshots are retained. A manual savepoint is always retained.\n" +
			"Without JOB, unused artifacts and staging directories are deleted too.",
		RunE: a.withProject(func(ctx context.Context, p openProject, names []string) (err error) {
			if len(names) > 0 {
				if names, err = p.resolveJobNames(ctx, names); err != nil {
					return err
				}
			}
			collection, err := gc.Collect(ctx, p.Project, names, a.isConfirmed)
			if err != nil {
				return err
			}
			err = a.printResult(collection, (*textWriter).printGCResult)
			if slices.ContainsFunc(collection.Jobs, func(job gc.JobGarbage) bool { return job.SkipReason != "" }) {
				return errors.Join(err, markReported(project.ErrRejected))
			}
			return err
		}),
	}
}

func (w *textWriter) printGCResult(collection gc.Collection) {
	garbageCount := len(collection.Project.Garbage)
	for _, job := range collection.Jobs {
		garbageCount += len(job.Garbage)
		if job.SkipReason != "" {
			w.printf("%s: skipped by a safety check: %s\n", job.Job, strings.ReplaceAll(job.SkipReason, "\n", "\n  "))
			continue
		}
		w.printGarbageSet(job.Job, job.GarbageSet, job.Snapshots)
	}
	if len(collection.Project.Garbage)+len(collection.Project.Notes) > 0 {
		w.printGarbageSet("shared by the jobs", collection.Project, nil)
	}
	total := fmt.Sprintf("%s in %s", formatSize(collection.Bytes), formatFileCount(collection.Files))
	switch {
	case garbageCount == 0:
		w.printf("Nothing to delete.\n")
	case collection.Deleted:
		w.printf("Deleted %s.\n", total)
	default:
		w.printf("%s would be deleted. Repeat with --yes to delete them.\n", total)
	}
}

// printGarbageSet lists every snapshot and the largest paths.
func (w *textWriter) printGarbageSet(owner string, garbageSet gc.GarbageSet, snapshots []string) {
	if len(garbageSet.Garbage) == 0 {
		w.printf("%s: nothing to delete\n", owner)
	} else {
		w.printf("%s: %s in %s\n", owner, formatSize(garbageSet.Bytes), formatFileCount(garbageSet.Files))
	}
	largest := slices.SortedStableFunc(slices.Values(garbageSet.Garbage), func(a, b snapshot.Garbage) int { return cmp.Compare(b.Bytes, a.Bytes) })
	var paths []string
	for _, garbage := range largest[:min(len(largest), maxPrintedFiles)] {
		paths = append(paths, fmt.Sprintf("%-7s %s", formatSize(garbage.Bytes), garbage.Path))
	}
	if omittedCount := len(largest) - maxPrintedFiles; omittedCount > 0 {
		paths = append(paths, fmt.Sprintf("and %d more, which --json lists", omittedCount))
	}
	w.printFields("  snapshots", strings.Join(snapshots, "\n"), "  paths", strings.Join(paths, "\n"), "  note", strings.Join(garbageSet.Notes, "\n"))
}
