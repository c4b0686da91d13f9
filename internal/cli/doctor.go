package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/project"
	"drey/internal/query"
)

func (a *app) newDoctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor [JOB...]",
		Short: "Check the prerequisites of a launch, and print how to fix each failure",
		RunE: a.withJobFile(func(ctx context.Context, p openProject, names []string) error {
			_ = p.LoadNames(ctx) // CheckStorage reports an unreachable state directory.
			jobs, err := p.selectJobs(p.File.Jobs(), names)
			if err != nil {
				return err
			}
			byJob, _ := concurrent.MapAll(project.MaxConcurrentJobs, jobs, func(job string) ([]cluster.Finding, error) {
				// The variables of a manual job may come from --arg.
				if len(names) == 0 && (!p.File.IsEnabled(job) || p.File.IsManual(job)) {
					return nil, nil
				}
				localRelease, err := p.File.Resolve(ctx, job, a.env)
				findings := []cluster.Finding{cluster.NewFinding("job "+job, "its files exist and its variables are set", err)}
				if err == nil {
					findings = append(findings, query.CheckLaunch(ctx, p.Project, job, localRelease)...)
				}
				return append(findings, p.checkTLS(p.File.ClusterOf(job).Name)...), nil
			})
			if len(names) == 0 {
				jobs, _ = p.ListJobs(ctx) // CheckStorage reports the failure.
			}
			journals, _ := concurrent.MapAll(project.MaxConcurrentJobs, jobs, func(job string) (cluster.Finding, error) {
				return query.CheckJournal(ctx, p.Project, job), nil
			})
			findings := append([]cluster.Finding{query.CheckStorage(ctx, p.Project)}, journals...)
			for _, finding := range slices.Concat(byJob...) {
				if !slices.Contains(findings, finding) {
					findings = append(findings, finding)
				}
			}
			err = a.printResult(findings, (*textWriter).printFindings)
			if slices.ContainsFunc(findings, func(finding cluster.Finding) bool { return !finding.OK }) {
				return errors.Join(err, markReported(errors.New("a check failed")))
			}
			return err
		}),
	}
}

func (w *textWriter) printFindings(findings []cluster.Finding) {
	for _, finding := range findings {
		mark := "ok  "
		if !finding.OK {
			mark = "FAIL"
		}
		w.printf("%s  %s: %s\n", mark, finding.Subject, strings.ReplaceAll(finding.Detail, "\n", "\n      "))
	}
}

// checkTLS loads a cluster's certificates without connecting, since the cluster may not be running.
func (p openProject) checkTLS(clusterName string) []cluster.Finding {
	settings, err := p.File.Access(clusterName, p.Env)
	if err == nil && settings.TLS == (access.TLS{}) {
		return nil
	}
	if err == nil {
		_, err = settings.TLS.LoadConfig()
	}
	return []cluster.Finding{cluster.NewFinding(clusterName+": access", "its certificates are usable", err)}
}
