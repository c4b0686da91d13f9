package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"drey/internal/cluster/local"
	"drey/internal/concurrent"
	"drey/internal/demo"
	"drey/internal/reconcile"
)

const (
	demoDrainTimeout = time.Minute
	// demoDuplicateWindow is long enough for a duplicate record to pass a checkpoint of each job.
	demoDuplicateWindow = 4 * time.Second
)

func (a *app) newDemoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "demo",
		Short: "Run two jobs, kill their cluster, and recover every record",
		Long: "Installs Flink, runs the example's two jobs in a local session, kills the cluster, resumes each job\n" +
			"from its own checkpoint, and counts the output.",
		Args: cobra.NoArgs,
	}
	keep := command.Flags().Bool("keep", false, "leave the jobs running")
	command.RunE = func(*cobra.Command, []string) error {
		example, err := demo.New()
		if err != nil {
			return err
		}
		d := demoRun{Example: example, jobFilePaths: []string{example.JobFile()}, env: a.env, stdout: a.stdout, progress: a.progress}
		if a.isJSON {
			d.stdout = io.Discard
		}
		if d.project, err = d.loadProject(); err != nil {
			return errors.Join(err, os.RemoveAll(example.Dir))
		}
		err = d.runScenario(command.Context())
		if *keep && err == nil {
			d.printMessage("", fmt.Sprintf("\nThe jobs keep running. Try:\n  cd %s\n  drey list\n  drey serve    # prints a link to the web page, and recovers failed jobs\n  drey down", example.Dir))
		} else {
			err = errors.Join(err, d.cleanUp(context.WithoutCancel(command.Context())))
		}
		if err != nil {
			return err
		}
		return a.printResult(demoResult{example.JobFile(), d.counts.Repeated, d.counts.Distinct, d.sentCount}, printNothing)
	}
	return command
}

type demoResult struct {
	// File is the path of the example's job file, which is deleted unless --keep is given.
	File string `json:"file"`
	// Repeated is the number of duplicate records in the output.
	Repeated int `json:"repeated"`
	// Saved is the number of distinct records in the output.
	Saved int `json:"saved"`
	// Sent is the number of input records.
	Sent int `json:"sent"`
}

type demoRun struct {
	demo.Example
	app
	project   openProject
	sentCount int
	counts    demo.OutputCounts
}

// runDrey prints a command line and runs it.
func (d *demoRun) runDrey(ctx context.Context, args ...string) error {
	d.printMessage("", fmt.Sprintf("$ drey %s", strings.Join(args, " ")))
	subcommand := app{env: d.env, stdout: d.stdout, progress: d.progress}
	return subcommand.runCommand(ctx, append(args, "-f", d.JobFile()))
}

func (d *demoRun) runScenario(ctx context.Context) error {
	d.printMessage("", "# Two SQL jobs in one local Flink session, reading numbered sensor measurements.")
	if err := d.runDrey(ctx, "up"); err != nil {
		return err
	}
	feedCtx, stopFeeding := context.WithCancel(ctx)
	var feeder errgroup.Group
	feeder.Go(func() (err error) {
		d.sentCount, err = d.WriteMeasurements(feedCtx)
		return err
	})
	err := d.crashAndResume(ctx)
	stopFeeding()
	if err := errors.Join(err, feeder.Wait()); err != nil {
		return err
	}

	drainCtx, cancel := context.WithTimeout(ctx, demoDrainTimeout)
	defer cancel()
	if _, err := d.WaitForOutput(drainCtx, d.sentCount); err != nil {
		return err
	}
	if err := concurrent.Sleep(ctx, demoDuplicateWindow); err != nil {
		return err
	}
	if d.counts, err = d.CountOutput(); err != nil {
		return err
	}
	d.printMessage("", fmt.Sprintf("\n# %d measurements sent, %d saved: %d lost, %d repeated.", d.sentCount, d.counts.Distinct, d.sentCount-d.counts.Distinct, d.counts.Repeated))
	if d.counts.Distinct != d.sentCount || d.counts.Repeated > 0 {
		return errors.New("the output does not contain every measurement exactly once")
	}
	return nil
}

func (d *demoRun) crashAndResume(ctx context.Context) error {
	before, err := d.WaitForOutput(ctx, 1)
	if err != nil {
		return err
	}
	d.printMessage("", fmt.Sprintf("\n# %d measurements are saved and more are in flight. Now the cluster is killed with SIGKILL.", before.Distinct))
	if _, err := reconcile.TerminateClusters(ctx, d.project.Project, true); err != nil {
		return err
	}
	if err := d.runDrey(ctx, "list"); err != nil {
		return err
	}
	d.printMessage("", "\n# Each job resumes from its own checkpoint, with no path typed.")
	if err := d.runDrey(ctx, "up"); err != nil {
		return err
	}
	return d.runDrey(ctx, "list")
}

func (d *demoRun) cleanUp(ctx context.Context) error {
	if _, err := reconcile.TerminateClusters(ctx, d.project.Project, true); err != nil {
		return err
	}
	return errors.Join(local.New(d.project.File.Project, nil).RemoveLocalFiles(), os.RemoveAll(d.Dir))
}
