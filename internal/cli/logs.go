package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"drey/internal/concurrent"
	"drey/internal/query"
)

const followInterval = 500 * time.Millisecond

func (a *app) newLogsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "logs JOB",
		Short: "Show the logs of a job's cluster",
		Long: "Shows the logs of the cluster that a job runs on, or last ran on. A session's logs are shared by its jobs.\n" +
			"--run shows only that run's lines, and then the root cause of its failure.",
		Args: cobra.ExactArgs(1),
	}
	follow := command.Flags().Bool("follow", false, "keep printing new lines, across the job's runs, until interrupted or --timeout")
	lines := command.Flags().IntP("tail", "n", 200, "start this many `lines` before the end of each log; 0 for all")
	run := command.Flags().Int("run", 0, "show only the run with this `number`")
	command.RunE = a.withJob(func(ctx context.Context, p openProject, job string) error {
		if *follow && !command.Flags().Changed("timeout") {
			ctx = command.Root().Context()
		}
		printer := logPrinter{app: a, Lines: *lines, Follow: *follow, OnlyRun: *run != 0}
		for isFirstRead := true; ; isFirstRead = false {
			logs, err := query.FindLogs(ctx, p.Project, job, *run)
			if err == nil && logs.UnknownSecret != nil && !a.isConfirmed {
				return fmt.Errorf("%w\nAdd --yes to print them anyway.", logs.UnknownSecret)
			}
			if err == nil {
				err = printer.printLogs(ctx, logs)
				if printer.OnlyRun && !*follow {
					err = printer.printRootCause(ctx, p, job, logs, err)
				}
			}
			if !*follow || isFirstRead && err != nil {
				return err
			}
			// --follow continues after a transient error, and prints a new log from its start.
			printer.Lines = 0
			if concurrent.Sleep(ctx, followInterval) != nil {
				return nil //nolint:nilerr // An interrupt or --timeout is the normal end of --follow.
			}
		}
	})
	return command
}

type logPrinter struct {
	*app
	query.Tail
	heading string
}

func (l *logPrinter) printLogs(ctx context.Context, logs query.RunLogs) error {
	out := bufio.NewWriter(l.stdout)
	err := l.Read(ctx, logs, func(line query.LogLine) { l.writeLine(out, line) })
	return errors.Join(err, out.Flush())
}

// printRootCause downgrades logsErr to a warning if there is a root cause, which the journal retains after the logs are deleted.
func (l *logPrinter) printRootCause(ctx context.Context, p openProject, job string, logs query.RunLogs, logsErr error) error {
	cause, err := query.FindRootCause(ctx, p.Project, job, logs)
	if cause == "" {
		return errors.Join(logsErr, err)
	}
	if logsErr != nil {
		l.progress.report(job, logsErr.Error(), false)
	}
	out := bufio.NewWriter(l.stdout)
	for line := range strings.SplitSeq(cause, "\n") {
		l.writeLine(out, query.LogLine{Log: "root cause", Location: fmt.Sprint("root cause of run ", logs.Run.Number), Line: line})
	}
	return out.Flush()
}

// writeLine leaves errors to the writer's Flush.
func (l *logPrinter) writeLine(out *bufio.Writer, line query.LogLine) {
	line = l.progress.secrets.Value(line)
	if l.isJSON {
		_ = json.NewEncoder(out).Encode(line)
		return
	}
	if l.heading != line.Location {
		l.heading = line.Location
		fmt.Fprintf(out, "==> %s <==\n", sanitizeText(line.Location))
	}
	fmt.Fprintln(out, sanitizeText(line.Line))
}
