package project

import (
	"context"
	"errors"
	"slices"

	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/internal/release"
)

// The secrets of this many of each job's latest runs are redacted in logs, since format 1 has no SecretChanges.
const recentRunCount = 20

// AddSecrets adds to Secrets the values that the releases were deployed with, and those in this process's environment.
func (p *Project) AddSecrets(releases ...release.Release) {
	for _, r := range releases {
		deployed, _ := p.LoadValues(r) // Callers withhold the texts that may contain a missing value.
		p.Secrets.Add(slices.Concat(release.Secrets(deployed.Lookup, r), release.Secrets(p.Env, r), r.LiteralSecrets()), p.Directory())
	}
}

// LoadProjectSecrets adds the current and former secrets of every job, deleted ones included. It reads every journal,
// once for the Project, so callers use it only before they record or show text from Flink.
func (p *Project) LoadProjectSecrets(ctx context.Context) {
	p.loadSecretsMutex.Lock()
	defer p.loadSecretsMutex.Unlock()
	if p.hasLoadedSecrets.Load() {
		return
	}
	jobs, _ := p.ListJobs(ctx) // It returns the file's jobs even then.
	// One job's unreadable journal must not block a command on another.
	_, _ = concurrent.MapAll(MaxConcurrentJobs, jobs, func(job string) (any, error) {
		head, headErr := p.Journal(job).ReadHead(ctx)
		former, formerErr := p.Journal(job).ListRunsWithFormerSecrets(ctx, head, 0)
		p.AddSecrets(head.ListReleases()...)
		for _, run := range former {
			p.AddSecrets(run.Release)
		}
		return nil, errors.Join(headErr, formerErr)
	})
	p.hasLoadedSecrets.Store(ctx.Err() == nil)
}

// jobRuns are the runs of one job that RefreshSecrets has read, as of head.
type jobRuns struct {
	head           journal.Record
	recent, former []journal.Run
}

// RefreshSecrets adds the secrets that any job has ever had, and returns, by job, the runs that it took them from.
// A job whose journal is unchanged since the last call costs one request.
func (p *Project) RefreshSecrets(ctx context.Context) (map[string][]journal.Run, error) {
	p.refreshSecretsMutex.Lock()
	defer p.refreshSecretsMutex.Unlock()
	jobs, _ := p.ListJobs(ctx) // It returns the file's jobs even then.
	results, err := concurrent.MapAll(MaxConcurrentJobs, jobs, func(job string) (jobRuns, error) {
		return p.refreshJobSecrets(ctx, job, p.secretRuns[job])
	})
	runsByJob := map[string][]journal.Run{}
	p.secretRuns = map[string]jobRuns{}
	for i, runs := range results {
		p.secretRuns[jobs[i]], runsByJob[jobs[i]] = runs, slices.Concat(runs.recent, runs.former)
	}
	if err == nil && ctx.Err() == nil {
		p.hasLoadedSecrets.Store(true)
	}
	return runsByJob, err
}

// refreshJobSecrets returns known if the journal is unchanged or unreadable, so that the next call reads it again.
func (p *Project) refreshJobSecrets(ctx context.Context, job string, known jobRuns) (jobRuns, error) {
	head, err := p.Journal(job).Refresh(ctx, known.head)
	if err != nil || head.Number == known.head.Number {
		return known, nil //nolint:nilerr // One job's damaged journal must not block the logs of the others.
	}
	p.AddSecrets(head.ListReleases()...)
	recent, recentErr := p.Journal(job).ListRuns(ctx, head, recentRunCount)
	former, formerErr := p.Journal(job).ListRunsWithFormerSecrets(ctx, head, known.head.Number)
	for _, run := range slices.Concat(recent, former) {
		p.AddSecrets(run.Release)
	}
	if err := errors.Join(recentErr, formerErr); err != nil {
		return known, err
	}
	// A run that many later ones have failed to replace is not among the latest.
	if head.Current != nil {
		recent = append(recent, *head.Current)
	}
	return jobRuns{head, recent, slices.Concat(known.former, former)}, nil
}
