package snapshot

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Lineage is a sequence of runs in which each resumed from the one before.
type Lineage struct {
	// Directories lists the directories of the runs, oldest first.
	Directories []Directory `json:"folders"`
	// Newest is the newest complete snapshot, or null if there is none.
	Newest *Summary `json:"newest"`
	// Size is the total size of the directories in bytes.
	Size int64 `json:"size"`
	// Operators lists the operators of the newest readable snapshot.
	Operators []Operator `json:"operators"`
	// IsInferred is true if the runs share no file, and were grouped by equal uids and by increasing times and ids.
	IsInferred bool `json:"inferred,omitempty"`
	// Ambiguity is the reason why the lineage cannot be distinguished from others with the same operators.
	Ambiguity string `json:"doubt,omitempty"`
	// Job is the name of the one job that matches the lineage.
	Job string `json:"job,omitempty"`
	// Candidates lists the jobs that may match the lineage, if no single job does.
	Candidates []string `json:"candidates,omitempty"`
}

// runDirectories holds the directories that one Flink job wrote, sorted by snapshot id.
type runDirectories []*scannedDirectory

// runChain holds runs sorted by time, because snapshot ids are not comparable between runs.
type runChain []runDirectories

// groupLineages groups directories in three steps, strongest evidence first: by writer, by shared files, by operators.
func groupLineages(directories []*scannedDirectory) []Lineage {
	jobs := indexJobs(directories)
	var runs []runDirectories
	for _, same := range groupBySharedKey(directories, func(s *scannedDirectory) []string { return []string{jobs.getWriterKey(s)} }) {
		slices.SortStableFunc(same, func(a, b *scannedDirectory) int { return cmp.Compare(a.getNewest().ID, b.getNewest().ID) })
		runs = append(runs, same)
	}
	slices.SortStableFunc(runs, func(a, b runDirectories) int {
		return cmp.Or(a.getNewest().Time.Compare(b.getNewest().Time), cmp.Compare(a.getNewest().ID, b.getNewest().ID))
	})

	var chains []runChain
	for _, related := range groupBySharedKey(runs, jobs.getLineageKeys) {
		if !runChain(related).hasOverlap() {
			chains = append(chains, related)
			continue
		}
		// Related runs that overlap in time are forks, not one lineage.
		for _, fork := range related {
			chains = append(chains, runChain{fork})
		}
	}

	var lineages []Lineage
	for _, candidates := range groupBySharedKey(chains, runChain.getSignatures) {
		lineages = append(lineages, resolveSameOperators(candidates)...)
	}
	slices.SortStableFunc(lineages, func(a, b Lineage) int {
		return cmp.Or(b.Newest, noSnapshot).Time.Compare(cmp.Or(a.Newest, noSnapshot).Time)
	})
	return lineages
}

// resolveSameOperators merges chains that have the same operators, or sets the Ambiguity of each if the evidence is weak.
func resolveSameOperators(candidates []runChain) (lineages []Lineage) {
	if len(candidates) == 1 {
		return []Lineage{candidates[0].toLineage()}
	}
	combined := slices.Concat(candidates...)
	slices.SortStableFunc(combined, func(a, b runDirectories) int { return a.getNewest().Time.Compare(b.getNewest().Time) })
	var reason string
	switch {
	case combined.hasOverlap():
		reason = "were written during overlapping times"
	case slices.ContainsFunc(combined.getDirectories(), func(s *scannedDirectory) bool { return hasGeneratedIDs(s.operators) }):
		reason = "share no files, and without uids any job with this topology has the same operator ids"
	case !combined.hasIncreasingIDs():
		reason = "share no files, and their checkpoint ids start over"
	default:
		lineage := combined.toLineage()
		lineage.IsInferred = true
		return []Lineage{lineage}
	}
	for _, candidate := range candidates {
		lineage := candidate.toLineage()
		lineage.Ambiguity = "cannot be distinguished from other directories with the same operators: they " + reason
		lineages = append(lineages, lineage)
	}
	return lineages
}

// noSnapshot is the placeholder for a directory without snapshots. It sorts first.
var noSnapshot = &Summary{ID: -1}

func (s *scannedDirectory) getNewest() *Summary { return cmp.Or(s.Newest, noSnapshot) }

func (r runDirectories) getNewest() *Summary {
	newest := noSnapshot
	for _, s := range r {
		newest = cmp.Or(s.Newest, newest)
	}
	return newest
}

func (c runChain) getDirectories() []*scannedDirectory { return slices.Concat(c...) }

func (c runChain) hasOverlap() bool {
	var endTime time.Time
	for _, r := range c {
		if slices.ContainsFunc(r, func(s *scannedDirectory) bool { return s.Newest != nil && s.oldestTime.Before(endTime) }) {
			return true
		}
		endTime = r.getNewest().Time
	}
	return false
}

// hasIncreasingIDs reports whether each run's ids exceed those of the earlier runs, as they do after a restore.
func (c runChain) hasIncreasingIDs() bool {
	maxID := noSnapshot.ID
	for _, r := range c {
		if slices.ContainsFunc(r, func(s *scannedDirectory) bool { return s.operators != nil && s.lowestID <= maxID }) {
			return false
		}
		maxID = max(maxID, r.getNewest().ID)
	}
	return true
}

func (c runChain) getSignatures() (signatures []string) {
	for _, s := range c.getDirectories() {
		if len(s.operators) > 0 {
			signatures = append(signatures, strings.Join(getOperatorIDs(s.operators), ""))
		}
	}
	return signatures
}

func (c runChain) toLineage() (lineage Lineage) {
	for _, s := range c.getDirectories() {
		lineage.Directories = append(lineage.Directories, s.Directory)
		lineage.Size += s.Size
		lineage.Newest = cmp.Or(s.Newest, lineage.Newest)
		if s.operators != nil {
			lineage.Operators = s.operators
		}
	}
	return lineage
}

// groupBySharedKey groups the items that share a key, directly or transitively, by union-find. It preserves their order.
func groupBySharedKey[T any](items []T, keys func(T) []string) [][]T {
	parents := make([]int, len(items))
	findRoot := func(i int) int {
		for parents[i] != i {
			parents[i] = parents[parents[i]]
			i = parents[i]
		}
		return i
	}
	itemByKey := map[string]int{}
	for i, item := range items {
		parents[i] = i
		for _, key := range keys(item) {
			if other, ok := itemByKey[key]; ok {
				root, otherRoot := findRoot(i), findRoot(other)
				parents[max(root, otherRoot)] = min(root, otherRoot)
			}
			itemByKey[key] = i
		}
	}
	groups := make([][]T, len(items))
	for i, item := range items {
		root := findRoot(i)
		groups[root] = append(groups[root], item)
	}
	return slices.DeleteFunc(groups, func(group []T) bool { return group == nil })
}
