package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"drey/internal/plan"
	"drey/internal/reconcile"
	"drey/internal/release"
)

func (a *app) newRunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run JOB",
		Short: "Run a batch job once, and exit with its result",
		Long: "Runs a bounded job as the job file specifies, and waits until it has ended. The exit code is 0 only if it finished.\n" +
			"If the same run is in progress already, it waits for that one. The run continues if this command is killed.",
		Args: cobra.ExactArgs(1),
	}
	flags := newRequestFlags(command, plan.VerbRun)
	command.Flags().BoolVar(&flags.Fresh, "fresh", false, "start with no state, even if the last run has left a checkpoint")
	pairs := command.Flags().StringArray("arg", nil, "give ${name} in the job's args, config or script a value, as `name=value`")
	command.RunE = a.withProject(func(ctx context.Context, p openProject, names []string) error {
		arguments, err := parseRunArguments(*pairs)
		if err != nil {
			return err
		}
		jobs, err := p.selectJobs(p.File.Jobs(), names)
		if err != nil {
			return err
		} else if !p.File.IsEnabled(jobs[0]) {
			return usageErrorf("job %s has enabled: false in %s; set it to true to run the job", jobs[0], p.File.Name())
		}
		jobRequests, err := flags.buildRequests(a, p, names, jobs)
		if err != nil {
			return err
		}
		localRelease, err := p.File.ResolveRun(ctx, jobs[0], a.env, arguments)
		if err != nil {
			return err
		}
		jobRequests[0].LocalRelease = &localRelease
		return a.executeRequests(ctx, p, jobRequests, reconcile.Converge)
	})
	return command
}

func parseRunArguments(pairs []string) (map[string]string, error) {
	arguments := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		switch _, isRepeated := arguments[name]; {
		case !release.IsVariableName(name) || name == release.DirVariable:
			return nil, usageErrorf("--arg starts with %q, which is not a variable's name; write --arg name=value", name)
		case value == "":
			return nil, usageErrorf("--arg %s has no value; check for an unset shell variable, and write --arg %[1]s=VALUE", name)
		case isRepeated:
			return nil, usageErrorf("--arg %s is given twice; keep one", name)
		case release.IsSecretKey(name):
			return nil, usageErrorf("--arg %s names a secret, and arguments are stored and shown; export it as a variable instead", name)
		}
		arguments[name] = value
	}
	return arguments, nil
}
