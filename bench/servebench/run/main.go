// Command run prints one measurement of package servebench.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"drey/bench/servebench"
)

func main() {
	var options servebench.Options
	flag.StringVar(&options.Binary, "drey", "./drey", "the binary to measure")
	flag.IntVar(&options.JobCount, "jobs", 1000, "how many jobs")
	flag.IntVar(&options.SessionCount, "sessions", 20, "how many sessions share them; 0 makes each a YARN application")
	flag.Float64Var(&options.HangingFraction, "hanging", 0.05, "the fraction of endpoints that hang")
	flag.BoolVar(&options.IsAutoscaled, "autoscale", false, "give every job autoscale")
	flag.DurationVar(&options.Duration, "duration", time.Minute, "how long to measure")
	flag.DurationVar(&options.FailureInterval, "failure-interval", 2*time.Second, "the mean time between job failures")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	r, err := servebench.Run(ctx, options)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Printf("reaction to %d failures: median %.2f s, maximum %.2f s\n", r.FailureCount, r.MedianReaction.Seconds(), r.MaxReaction.Seconds())
	fmt.Printf("CPU: %.3f cores\nmemory: peak %.0f MB, by quarter %.0f\n", r.Cores, r.PeakMB, r.QuartersMB)
	fmt.Printf("per second: %.2f ResourceManager listings, %.0f requests to Flink\n", r.ListingsPerSecond, r.RequestsPerSecond)
}
