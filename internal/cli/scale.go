package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"drey/internal/plan"
	"drey/internal/release"
)

func (a *app) newScaleCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "scale JOB N",
		Short: "Run the recorded release at parallelism N",
		Long: "Runs the recorded release at parallelism N, from a savepoint of the running job. A stopped job gets N when it next starts.\n" +
			"The value stays until the job file's parallelism changes.",
		Args: cobra.ExactArgs(2),
	}
	flags := newRequestFlags(command, plan.VerbScale)
	vertex := command.Flags().String("vertex", "", "rescale only this `vertex`: the start of its id, or a part of its name")
	runJournalCommand := a.newJournalCommand(command, flags).RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		parallelism, err := strconv.Atoi(args[1])
		if err != nil || parallelism < 1 || parallelism > release.MaxParallelism {
			return usageErrorf("N is %q, expected a parallelism from 1 to %d", args[1], release.MaxParallelism)
		}
		if command.Flags().Changed("vertex") && *vertex == "" {
			return usageErrorf("--vertex is empty; check for an unset shell variable, or omit --vertex to rescale every vertex")
		}
		flags.Scale = release.NewScale(*vertex, parallelism)
		return runJournalCommand(command, args[:1])
	}
	return command
}
