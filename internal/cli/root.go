// Package cli holds drey's commands and their output.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"drey/internal/flink"
	"drey/internal/project"
	"drey/internal/release"
)

const defaultTimeout = 15 * time.Minute

// Help lists the commands in the order of their use.
func init() { cobra.EnableCommandSorting = false }

// app is one command line: its global flags and its streams.
type app struct {
	jobFilePaths, envFilePaths []string
	isJSON                     bool
	isConfirmed                bool
	timeout                    durationFlag
	reason                     string

	env      release.Env
	stdout   io.Writer
	progress *progressWriter
	// hasPrintedJSON is true once standard output has its one JSON document.
	hasPrintedJSON bool
}

// Run runs a command line and returns its exit code.
func Run(args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	a := &app{env: os.LookupEnv, stdout: stdout, progress: newProgressWriter(stderr)}
	err := a.runCommand(ctx, args)
	a.progress.clearPending()
	a.printError(stderr, err, a.isJSON || hasJSONFlag(args))
	return getExitCode(err)
}

func (a *app) runCommand(ctx context.Context, args []string) error {
	root := a.newRootCommand()
	if len(args) > 0 && args[0] == "--version" {
		args = append([]string{"version"}, args[1:]...)
	}
	root.SetArgs(args)
	root.SetOut(a.stdout)
	// Every error before the command starts is cobra's, and so a usage error.
	hasStarted, cancel := false, func() {}
	defer func() { cancel() }()
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		// The command's context has --timeout, and the root command's does not.
		timedCtx, cancelTimeout := context.WithTimeoutCause(ctx, time.Duration(a.timeout), fmt.Errorf("timed out after %s", &a.timeout))
		command.SetContext(project.WithAuthor(timedCtx, project.Author{Reason: a.reason}))
		err := cmp.Or(command.ValidateFlagGroups(), project.CheckReason(a.reason))
		if hasStarted, cancel = err == nil, cancelTimeout; err != nil {
			return err
		}
		return a.exportEnvFiles()
	}
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !hasStarted {
		return usageErrorf("%v\n%s", err, getUsageAdvice(command, args))
	}
	return err
}

func (a *app) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "drey",
		Short: "Run Apache Flink jobs by name, each from its own newest state",
		Long: "drey runs Apache Flink jobs on YARN, on existing clusters and on a laptop,\n" +
			"and tracks which checkpoint belongs to which job.\n\n" +
			"Exit codes: 0 success, 1 failure, 2 invalid usage or job file, 3 rejected by a safety check,\n4 outcome unknown.",
		Example:       "  drey demo   # run an example\n  drey init   # write a drey.yaml, and name your job in it\n  drey up     # start, resume or upgrade",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.timeout = durationFlag(defaultTimeout)
	flags := root.PersistentFlags()
	flags.StringArrayVarP(&a.jobFilePaths, "file", "f", []string{defaultJobFile}, "the job `file`; repeat it to merge several, in order")
	flags.StringArrayVar(&a.envFilePaths, "env-file", nil, "read environment variables from this `file` of NAME=VALUE lines; may be repeated")
	flags.BoolVar(&a.isJSON, "json", false, "print JSON")
	flags.BoolVar(&a.isConfirmed, "yes", false, "confirm an action that drey would otherwise reject or only preview")
	flags.StringVar(&a.reason, "reason", "", "record this `text` with the change, for drey audit")
	flags.Var(&a.timeout, "timeout", "stop waiting after this duration; the next command continues the operation")

	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			a.configureArguments(command)
			root.AddCommand(command)
		}
	}
	addGroup("Run", a.newUpCommand(), a.newPlanCommand(), a.newRunCommand(), a.newRestartCommand(), a.newScaleCommand(), a.newRollbackCommand(), a.newStopCommand(), a.newCancelCommand(),
		a.newDownCommand(), a.newRenameCommand(), a.newDeleteCommand())
	addGroup("Watch", a.newListCommand(), a.newStatusCommand(), a.newHistoryCommand(), a.newAuditCommand(), a.newLogsCommand(), a.newServeCommand())
	addGroup("State", a.newSavepointCommand(), a.newSnapshotsCommand(), a.newInspectCommand(), a.newVerifyCommand(), a.newScanCommand(), a.newGCCommand())
	addGroup("Set up", a.newDemoCommand(), a.newInitCommand(), a.newImportCommand(), a.newConfigCommand(), a.newAdoptCommand(), a.newDoctorCommand(), a.newRuntimeCommand(), a.newVersionCommand())
	return root
}

// durationFlag accepts the duration formats of Go and of Flink.
type durationFlag time.Duration

func (d *durationFlag) String() string { return time.Duration(*d).String() }
func (d *durationFlag) Type() string   { return "duration" }

func (d *durationFlag) Set(text string) error {
	parsed, err := time.ParseDuration(text)
	// A unit is required, since Flink would parse a bare number as milliseconds.
	if hasUnit := strings.TrimRight(text, "0123456789") == text; err != nil && hasUnit {
		parsed, err = flink.ParseDuration(text)
	}
	if err != nil || parsed <= 0 {
		return errors.New("expected a positive duration with a unit, such as 90s or 5m")
	}
	*d = durationFlag(parsed)
	return nil
}

// Commands returns the command tree, from which the manual is generated.
func Commands() *cobra.Command {
	return (&app{progress: newProgressWriter(os.Stderr)}).newRootCommand()
}

// commandSynonyms are the names that other tools have for a command. They are suggested, not executed.
var commandSynonyms = map[string][]string{
	"up": {"start", "run", "deploy", "apply", "submit", "resume", "upgrade"}, "list": {"ps", "jobs"}, "plan": {"diff"},
	"cancel": {"kill"}, "gc": {"clean", "prune"}, "snapshots": {"checkpoints"},
}

// configureArguments derives argument errors and shell completion from the command's Use line.
func (a *app) configureArguments(command *cobra.Command) {
	command.SuggestFor = commandSynonyms[command.Name()]
	_, argumentSyntax, _ := strings.Cut(command.Use, " ")
	if validate := command.Args; validate != nil && !command.HasSubCommands() {
		command.Args = func(command *cobra.Command, args []string) error {
			switch {
			case validate(command, args) == nil:
				return nil
			case argumentSyntax == "":
				return fmt.Errorf("%s takes no argument, but received %q", command.Name(), args)
			case len(args) == 0:
				return fmt.Errorf("%s needs %s", command.Name(), argumentSyntax)
			}
			return fmt.Errorf("%s takes %s, but received %q", command.Name(), argumentSyntax, args)
		}
	}
	if strings.Contains(argumentSyntax, "JOB") {
		command.ValidArgsFunction = func(_ *cobra.Command, givenArgs []string, _ string) ([]string, cobra.ShellCompDirective) {
			directive := cobra.ShellCompDirectiveNoFileComp
			if strings.Contains(argumentSyntax, "PATH") {
				directive = cobra.ShellCompDirectiveDefault
			}
			file, err := a.loadJobFile()
			if err != nil || len(givenArgs) > 0 && !strings.Contains(argumentSyntax, "...") {
				return nil, directive
			}
			return slices.DeleteFunc(file.Jobs(), func(job string) bool { return slices.Contains(givenArgs, job) }), directive
		}
	}
}

// getUsageAdvice returns the next step after a command line that could not be parsed.
func getUsageAdvice(command *cobra.Command, args []string) string {
	if command.Flags().Lookup("follow") != nil && slices.Contains(args, "-f") {
		return "-f sets the job file; use --follow to keep printing new lines."
	}
	return fmt.Sprintf("See %s --help.", command.CommandPath())
}
