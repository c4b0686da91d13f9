package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"drey/internal/flink"
	"drey/internal/flink/dist"
)

func (a *app) newRuntimeCommand() *cobra.Command {
	list := func(*cobra.Command, []string) error {
		installed, err := dist.ListInstalled()
		if err != nil {
			return err
		}
		return a.printRuntimes(installed...)
	}
	command := &cobra.Command{Use: "runtime", Short: "List or install Flink", Args: cobra.NoArgs, RunE: list}
	install := &cobra.Command{
		Use:   "install [VERSION]",
		Short: "Install Flink into the user's cache, through pip or from an archive",
		Long:  fmt.Sprintf("Installs Flink %s, or the given version, into the user's cache. up does this automatically when the version is missing.", flink.DefaultVersion),
		Args:  cobra.MaximumNArgs(1),
	}
	archive := install.Flags().String("from", "", "an official flink-VERSION-bin-*.tgz `archive`, instead of pip")
	install.RunE = func(_ *cobra.Command, args []string) error {
		reportProgress := func(line string) { a.progress.report("", line, true) }
		var installed dist.Distribution
		var err error
		if install.Flags().Changed("from") {
			if *archive == "" || len(args) > 0 {
				return usageErrorf("--from needs the path of an archive, and cannot be combined with VERSION")
			}
			installed, err = dist.InstallArchive(install.Context(), *archive, reportProgress)
		} else {
			requested, versionErr := dist.ResolveRuntime(flink.Runtime{Version: flink.Version(append(args, string(flink.DefaultVersion))[0])})
			if versionErr != nil {
				return usageError{versionErr}
			}
			installed, err = dist.FindOrInstall(install.Context(), requested, reportProgress)
		}
		if err != nil {
			return err
		}
		return a.printRuntimes(installed)
	}
	command.AddCommand(install, &cobra.Command{Use: "list", Short: "List the installed versions", Args: cobra.NoArgs, RunE: list})
	return command
}

func (a *app) printRuntimes(dists ...dist.Distribution) error {
	runtimes := []flink.Runtime{}
	for _, d := range dists {
		runtimes = append(runtimes, flink.Runtime{Version: d.Version, Home: d.Home})
	}
	return a.printResult(runtimes, func(w *textWriter, runtimes []flink.Runtime) {
		table := [][]string{{"VERSION", "HOME"}}
		for _, runtime := range runtimes {
			table = append(table, []string{string(runtime.Version), runtime.Home})
		}
		w.printTable(table)
	})
}
