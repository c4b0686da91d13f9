package journal

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Each record names only the one to read next, so a complete history is split into segments that are read concurrently.
const (
	runsPerSegment = 20
	maxSegments    = 16
)

// ListRuns returns the job's latest runs up to a limit, the newest first. It reads one record for each.
func (j Journal) ListRuns(ctx context.Context, head Record, limit int) ([]Run, error) {
	segmentCount := int64(1)
	if limit >= head.RunCount {
		segmentCount = max(1, min(int64(head.RunCount/runsPerSegment), maxSegments, head.Number))
	}
	selectLatest := func(runs []Run) []Run {
		return slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return r.Number <= head.RunCount-limit })
	}
	segments := make([][]Run, segmentCount)
	var group errgroup.Group
	for i := range segmentCount {
		group.Go(func() (err error) {
			record, lowerBound := head, head.Number*i/segmentCount
			if i == segmentCount-1 {
				for _, run := range head.ListRuns() {
					segments[i] = append(segments[i], selectLatest([]Run{*run})...)
				}
			} else {
				record, err = j.readRecord(ctx, head.Number*(i+1)/segmentCount)
			}
			for ; err == nil; record, err = j.readRecord(ctx, record.PreviousRetirement) {
				if segments[i] = append(segments[i], selectLatest(record.Retired)...); record.PreviousRetirement <= lowerBound || len(segments[i]) >= limit {
					break
				}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	runs := slices.Concat(segments...)
	slices.SortFunc(runs, func(a, b Run) int { return b.Number - a.Number })
	return runs, nil
}
