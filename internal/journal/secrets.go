package journal

import (
	"context"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/release"
)

// redactRecord returns a copy of record without secrets in its free text. Every other string is a path, an id or part
// of a release, which recovery needs unchanged.
func (j Journal) redactRecord(record Record) Record {
	record.Note = j.redactText(record.Note)
	if record.Command != nil {
		record.Command = new(*record.Command)
		record.Command.Reason = j.redactText(record.Command.Reason)
	}
	if record.LastFailure != nil {
		record.LastFailure = new(*record.LastFailure)
		record.LastFailure.Cause = j.redactText(record.LastFailure.Cause)
	}
	if record.StandbyLoss != nil {
		record.StandbyLoss = new(*record.StandbyLoss)
		record.StandbyLoss.Cause = j.redactText(record.StandbyLoss.Cause)
	}
	record.LastRescale = j.redactRescale(record.LastRescale)
	for _, run := range []**Run{&record.Current, &record.Next} {
		if *run != nil {
			*run = new(j.redactRun(**run))
		}
	}
	record.Retired = slices.Clone(record.Retired)
	for i, run := range record.Retired {
		record.Retired[i] = j.redactRun(run)
	}
	return record
}

func (j Journal) redactRescale(rescale *Rescale) *Rescale {
	if rescale != nil {
		rescale = new(*rescale)
		rescale.Reason = j.redactText(rescale.Reason)
	}
	return rescale
}

func (j Journal) redactRun(run Run) Run {
	run.Rescale, run.Reason = j.redactRescale(run.Rescale), j.redactText(run.Reason)
	if run.LastException != nil {
		run.LastException = &Exception{run.LastException.Time, j.redactText(run.LastException.Cause)}
	}
	if run.Stop != nil {
		run.Stop = new(*run.Stop)
		run.Stop.Failure = j.redactText(run.Stop.Failure)
	}
	// The cause of an external stop is the only record of its savepoint's path.
	if run.Termination != nil && !run.Termination.IsExternal {
		run.Termination = new(*run.Termination)
		run.Termination.Cause = j.redactText(run.Termination.Cause)
	}
	return run
}

// redactText leaves the paths of the job's reports intact, so that a short secret does not corrupt the path of a trace.
func (j Journal) redactText(text string) string {
	prefix := j.getJobDirectory().Reports() + "/"
	parts := strings.Split(text, prefix)
	parts[0] = j.Secrets.Text(parts[0])
	for i, part := range parts[1:] {
		rest := strings.TrimLeft(part, "0123456789abcdef")
		parts[i+1] = strings.TrimSuffix(part, rest) + j.Secrets.Text(rest)
	}
	return strings.Join(parts, prefix)
}

// appendSecretChange adds r's number to earlier, unless the remaining runs cover the secrets of each run that r retires.
func (r Record) appendSecretChange(earlier []int64) []int64 {
	for _, retired := range r.Retired {
		covers := func(run *Run) bool {
			// A session's log holds the secrets of all its runs, so each session needs an entry of its own.
			isOwnCluster := retired.Instance.Mode != cluster.Session
			isSameSession := run.Instance.Cluster == retired.Instance.Cluster && run.Instance.ID == retired.Instance.ID
			return run.Release.HasSameSecrets(retired.Release) && (isOwnCluster || isSameSession)
		}
		if !retired.Release.HasSameSecrets(release.Release{}) && !slices.ContainsFunc(r.ListRuns(), covers) {
			return append(slices.Clip(earlier), r.Number)
		}
	}
	return earlier
}

// ListRunsWithFormerSecrets returns a run for each set of secrets that the job has stopped using since the record with
// the number after. It reads one record for each such change, however many runs lie between them.
func (j Journal) ListRunsWithFormerSecrets(ctx context.Context, head Record, after int64) ([]Run, error) {
	numbers := slices.DeleteFunc(slices.Clone(head.SecretChanges), func(number int64) bool { return number <= after || number == head.Number })
	retired, err := concurrent.MapAll(maxSegments, numbers, func(number int64) ([]Run, error) {
		record, err := j.readRecord(ctx, number)
		return record.Retired, err
	})
	return slices.Concat(append(retired, head.Retired)...), err
}
