package reconcile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/lazyregexp"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

var (
	runNumberPattern    = lazyregexp.New(`^(?:run )?([1-9]\d{0,8})$`)
	snapshotNamePattern = lazyregexp.New(`^(?:run ([1-9]\d{0,8}),? ?)?(chk-\d+|savepoint-[\w-]+)$`)
	timeLayouts         = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}
)

// snapshotQuery selects among a job's snapshots. A zero field does not restrict it.
type snapshotQuery struct {
	run    int
	name   string
	before time.Time
}

func parseSnapshotQuery(text string) (query snapshotQuery, ok bool) {
	if match := runNumberPattern().FindStringSubmatch(text); match != nil {
		query.run, _ = strconv.Atoi(match[1])
		return query, true
	}
	if match := snapshotNamePattern().FindStringSubmatch(text); match != nil {
		query.run, _ = strconv.Atoi(match[1])
		query.name = match[2]
		return query, true
	}
	for _, layout := range timeLayouts {
		if before, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			return snapshotQuery{before: before}, true
		}
	}
	return query, false
}

// IsSnapshotReference reports whether text is a snapshot's name, a run number or a time.
func IsSnapshotReference(text string) bool {
	_, ok := parseSnapshotQuery(text)
	return ok
}

// resolveReferences converts the request's FromReference into From, and its RollbackRun into Release.
func (r *jobReconciler) resolveReferences(ctx context.Context) (err error) {
	if r.request.FromReference != "" {
		r.request.From, err = r.resolveSnapshot(ctx, r.request.FromReference)
	}
	if err == nil && r.request.RollbackRun != 0 {
		err = r.resolveRelease(ctx, r.request.RollbackRun)
	}
	return err
}

// resolveSnapshot returns "" for the number of the live run, whose newest state is the default.
func (r *jobReconciler) resolveSnapshot(ctx context.Context, reference string) (string, error) {
	// A retried up resolves to the same snapshot as the first attempt, even if snapshots have changed since.
	for _, run := range []*journal.Run{r.job.Head.Next, r.job.Head.Current} {
		if r.request.Verb == plan.VerbUp && run != nil && run.EffectiveOptions().FromReference == reference {
			return run.EffectiveOptions().From, nil
		}
	}
	query, _ := parseSnapshotQuery(reference)
	if current := r.job.Head.Current; current.IsLive() && query == (snapshotQuery{run: current.Number}) {
		return "", nil
	}
	matches, err := r.findSnapshots(ctx, query)
	switch {
	case err != nil:
		return "", err
	case len(matches) == 0:
		return "", project.NewRejectedError("no stored snapshot matches %q; drey snapshots %s lists them", reference, r.job.Name)
	case len(matches) > 1 && query.name != "":
		return "", project.NewRejectedError("runs %d and %d both have a %s; write --from \"run %[1]d, %[3]s\"", matches[0].Run, matches[1].Run, query.name)
	}
	return matches[0].Path, nil
}

// findSnapshots returns the matches, newest first. A time matches only ancestors of the current state.
func (r *jobReconciler) findSnapshots(ctx context.Context, query snapshotQuery) ([]journal.Snapshot, error) {
	runs, err := r.job.Journal.ListRuns(ctx, r.job.Head, r.job.Head.RunCount-max(query.run, 1)+1)
	if err != nil {
		return nil, err
	}
	savepointDirs, err := project.IgnoreNotExist(r.project.Store.List(ctx, r.job.Directory.Savepoints()))
	if err != nil {
		return nil, err
	}
	lineage := observe.TraceLineage(r.job.Directory, runs, r.job.Head.Current)
	runs = slices.DeleteFunc(runs, func(run journal.Run) bool { return query.run != 0 && run.Number != query.run })
	byRun, err := concurrent.Map(ctx, project.MaxConcurrentCalls, runs, func(run journal.Run) (matches []journal.Snapshot, _ error) {
		entries, err := observe.ListRunSnapshots(ctx, r.project, r.job.Directory, run, savepointDirs)
		slices.SortFunc(entries, func(a, b snapshot.Entry) int { return int(b.ID - a.ID) })
		for _, entry := range entries {
			lastID, isInLineage := lineage[run.Number]
			isAncestor := isInLineage && entry.ID <= lastID
			matchesTime := query.before.IsZero() || isAncestor && !entry.Time.After(query.before)
			if matchesTime && (query.name == "" || query.name == storage.Base(entry.Path)) {
				matches = append(matches, journal.Snapshot{Path: entry.Path, Run: run.Number})
			}
		}
		return matches, err
	})
	return slices.Concat(byRun...), err
}

func (r *jobReconciler) resolveRelease(ctx context.Context, number int) error {
	run, err := r.project.FindRun(ctx, r.job.Name, r.job.Head, number)
	if err != nil {
		return err
	}
	if run.Purpose == journal.PurposeAdopted {
		return fmt.Errorf("run %d was adopted and has no recorded release", number)
	}
	if err := r.checkOwnRelease(&run); err != nil {
		return err
	}
	for _, path := range r.listArtifactPaths(run.Release) {
		if _, err := r.project.Store.Stat(ctx, path); errors.Is(err, fs.ErrNotExist) {
			return project.NewRejectedError("the release of run %d is no longer stored: gc has deleted %s; deploy it again with drey up", number, path)
		} else if err != nil {
			return err
		}
	}
	values, err := r.newBuilder().RequireValues(run.Release)
	if err != nil {
		return err
	}
	// An old release may have other salts than the state's.
	target, err := run.Release.WithFingerprints(values.Lookup, r.job.Head.ListReleases()...)
	r.request.Release = &target
	r.project.AddSecrets(target)
	return err
}
