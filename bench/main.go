// Bench runs the same job with drey and with Flink's scripts, and prints both results and drey's targets.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"drey/internal/flink"
)

type group struct {
	name    string
	measure func(*bench)
}

var groups = append([]group{
	{"local/session", benchmarkLocalSession},
	{"local/start", benchmarkLocalStart},
	{"local/recovery", benchmarkLocalRecovery},
	{"handover/small", benchmarkSmallUpgrade},
	{"handover/large", benchmarkLargeUpgrade},
	{"handover/larger", benchmarkLargerUpgrade},
	{"yarn/start", benchmarkYARNStart},
	{"yarn/upgrade", benchmarkYARNUpgrade},
	{"yarn/large", benchmarkLargeYARNUpgrade},
	{"yarn/recovery", benchmarkYARNRecovery},
	{"programs/python", benchmarkPythonUpgrade},
	{"programs/pipeline", benchmarkPipelineUpgrade},
	{"programs/batch", benchmarkBatchRun},
	{"programs/artifacts", benchmarkCachedArtifacts},
	{"kerberos", benchmarkKerberosStart},
	{"snapshots/inspect", benchmarkInspect},
	{"snapshots/files", benchmarkVerifyAndGC},
	{"serve", benchmarkServe},
	{"autoscale", benchmarkAutoscale},
	{"page", benchmarkPage},
}, listMatrixGroups()...)

func main() {
	b := &bench{matrix: matrix{}, scriptsHomes: map[flink.Version]string{}}
	only := flag.String("only", "", "the `groups` to run, such as local,yarn/upgrade (default all)")
	markdown := flag.Bool("markdown", false, "print the tables as Markdown")
	flag.IntVar(&b.runCount, "runs", 3, "the number of samples for each measurement")
	flag.IntVar(&b.largeStateMegabytes, "state", 1024, "the `megabytes` of state in handover/large and yarn/large; handover/larger has four times as many")
	flag.BoolVar(&b.isDreyOnly, "alone", false, "measure only drey; Flink's scripts take most of the time")
	flag.StringVar(&b.drey, "drey", "", "the absolute `path` of the binary to measure (default: build one)")
	flag.BoolVar(&b.keepsDirectory, "keep", false, "keep the working directory, with its logs and journals")
	flag.Parse()

	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	b.ctx = ctx
	chosen, err := selectGroups(*only)
	if err == nil && min(b.runCount, b.largeStateMegabytes) < 1 {
		err = errors.New("-runs and -state must be 1 or more")
	}
	if err == nil {
		err = b.runGroups(chosen)
		b.table.printTable(os.Stdout, *markdown)
		b.matrix.printTables(os.Stdout, *markdown)
	}
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func selectGroups(only string) ([]group, error) {
	if only == "" {
		return groups, nil
	}
	var chosen []group
	for name := range strings.SplitSeq(only, ",") {
		matches := slices.DeleteFunc(slices.Clone(groups), func(g group) bool { return !strings.HasPrefix(g.name+"/", name+"/") })
		if len(matches) == 0 {
			var names []string
			for _, g := range groups {
				names = append(names, g.name)
			}
			return nil, fmt.Errorf("-only: unknown group %q, expected one of %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, matches...)
	}
	return chosen, nil
}
