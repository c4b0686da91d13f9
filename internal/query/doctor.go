package query

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink/dist"
	"drey/internal/journal"
	"drey/internal/launch"
	"drey/internal/observe"
	"drey/internal/project"
	"drey/internal/release"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// CheckStorage tests that the state directory supports exclusive creation, as the journal requires. It deletes its probe.
func CheckStorage(ctx context.Context, p *project.Project) cluster.Finding {
	probe := storage.Join(p.Directory(), "_doctor-"+project.NewNonce())
	err := p.Store.Create(ctx, probe, strings.NewReader("first"))
	if err == nil {
		if second := p.Store.Create(ctx, probe, strings.NewReader("second")); !errors.Is(second, fs.ErrExist) {
			err = fmt.Errorf("%s allowed one file to be created twice, so it cannot store a journal; set state: to other storage", p.File.State)
		}
		err = errors.Join(err, p.Store.RemoveAll(ctx, probe))
	}
	return cluster.NewFinding("state", p.Directory()+" is writable", storage.ExplainFull(err))
}

// CheckJournal reads a job's history, and describes the repair of a damaged record.
func CheckJournal(ctx context.Context, p *project.Project, job string) cluster.Finding {
	j := observe.NewJob(p, job)
	head, damage, err := j.Journal.ReadLastIntact(ctx, journal.Record{})
	j.Head = head
	switch {
	case damage != nil:
		err = explainDamage(ctx, j, damage, err)
	case err != nil, head.IsCopy() && head.Current == nil:
	case head.IsCopy():
		err = j.NewCopyError(ctx)
	default:
		_, err = j.Journal.ListRuns(ctx, head, head.RunCount)
		if earlier, isDamaged := errors.AsType[*journal.DamageError](err); isDamaged {
			err = fmt.Errorf("%s %s; restore it from a backup\nUntil then the job works, but drey history does not, and gc keeps the "+
				"files of its earlier runs", earlier.Path, earlier.Problem)
		}
	}
	return cluster.NewFinding("job "+job, "its journal is readable", err)
}

// explainDamage describes the repair of the newest record. previousErr is the error from reading the one before it.
func explainDamage(ctx context.Context, j *observe.Job, damage *journal.DamageError, previousErr error) error {
	repair := fmt.Sprintf("rename it to %s.damaged", damage.Path)
	switch next := j.Head.GetRunAtGate(); {
	case previousErr != nil:
		repair += " and run drey doctor again, since the record before it cannot be read either"
	case next != nil && hasCheckpoint(ctx, j, next):
		repair = fmt.Sprintf("drey cancel %s, %s, then drey up %[1]s --from the newest checkpoint in %[3]s",
			j.Name, repair, j.Directory.CheckpointsOf(next.FlinkJobID))
	default:
		repair += "; the next command reconstructs the record from Flink and the storage"
	}
	return fmt.Errorf("%s %s\nRestore it from a backup. Without one: %s", damage.Path, damage.Problem, repair)
}

// hasCheckpoint also returns true if the listing fails.
func hasCheckpoint(ctx context.Context, j *observe.Job, run *journal.Run) bool {
	checkpoints, err := snapshot.ListCheckpoints(ctx, j.Project.Store, j.Directory.CheckpointsOf(run.FlinkJobID))
	return err != nil || slices.ContainsFunc(checkpoints, func(entry snapshot.Entry) bool { return entry.Complete })
}

// CheckLaunch checks the prerequisites of a launch of job, and starts nothing.
func CheckLaunch(ctx context.Context, p *project.Project, job string, localRelease release.LocalRelease) []cluster.Finding {
	j := observe.NewJob(p, job)
	p.AddSecrets(localRelease.Release)
	run := &journal.Run{Release: localRelease.Release, Flink: localRelease.Release.Runtime.Version}
	spec := localRelease.Release.Cluster
	expanded, err := localRelease.Release.Expand(ctx, launch.LocalArtifactStore{Store: p.Store, LocalRelease: &localRelease}, j.Directory.Artifacts(), p.Env)
	if err != nil {
		return []cluster.Finding{cluster.NewFinding("job "+job, "", err)}
	}
	provider, err := p.Provider(spec.Type)
	if err != nil {
		return []cluster.Finding{cluster.NewFinding("cluster "+spec.Name, "", err)}
	}
	var findings []cluster.Finding
	if spec.IsOwned() {
		availability, err := dist.DescribeAvailability(localRelease.Release.Runtime)
		findings = append(findings, cluster.NewFinding("Flink", availability, err))
	}
	for _, finding := range provider.Check(ctx, launch.Builder{Project: p, Job: j}.NewClusterRequest(run, expanded)) {
		finding.Subject = spec.Name + ": " + finding.Subject
		findings = append(findings, finding)
	}
	return findings
}
