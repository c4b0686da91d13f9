// Package servebench measures a real drey serve that supervises many simulated jobs, some on endpoints that hang.
package servebench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sync/errgroup"

	"drey/internal/concurrent"
)

// Options describe one measurement.
type Options struct {
	// Binary is the path of drey.
	Binary   string
	JobCount int
	// SessionCount sessions share the jobs. With 0, each job is a YARN application, whose failure is recorded but not recovered.
	SessionCount int
	// HangingFraction is the fraction of endpoints that never respond.
	HangingFraction float64
	// IsAutoscaled gives every job autoscale and a steady load.
	IsAutoscaled bool
	// Duration is how long to measure. A job fails about once every FailureInterval.
	Duration, FailureInterval time.Duration
}

// Results cover the time after every job has been observed once. A web page and Prometheus poll throughout.
type Results struct {
	FailureCount int
	// A reaction is the time from a cluster reporting a failure to its journal record.
	MedianReaction, MaxReaction time.Duration
	// Cores is CPU time over wall time.
	Cores float64
	// PeakMB is resident memory, and QuartersMB its mean over each quarter of the time.
	PeakMB     float64
	QuartersMB [4]float64
	// ListingsPerSecond counts the ResourceManager's lists of applications, and RequestsPerSecond calls to Flink.
	ListingsPerSecond, RequestsPerSecond float64
}

const (
	pagePollInterval = 2 * time.Second
	scrapeInterval   = 15 * time.Second
	sampleInterval   = 250 * time.Millisecond
)

// Run measures the supervision of the jobs.
func Run(ctx context.Context, options Options) (Results, error) {
	hasValidCounts := options.JobCount >= max(1, options.SessionCount) && options.SessionCount >= 0
	hasValidFraction := options.HangingFraction >= 0 && options.HangingFraction <= 0.5
	hasValidTimes := options.Duration >= time.Second && options.FailureInterval > 0
	if !hasValidCounts || !hasValidFraction || !hasValidTimes {
		return Results{}, fmt.Errorf("invalid options %+v", options)
	}
	return withServer(ctx, options, func(s *simulation, server *Server) (Results, error) { return s.measureServer(ctx, server) })
}

// withServer sets the jobs up in a temporary directory, calls measure, and cleans up.
func withServer[T any](ctx context.Context, options Options, measure func(*simulation, *Server) (T, error)) (result T, _ error) {
	dir, err := os.MkdirTemp("", "drey-servebench-")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(dir)
	s := &simulation{Options: options, dir: dir}
	defer s.stopServers()
	if err := s.setUp(ctx); err != nil {
		return result, err
	}

	serve, err := Serve(ctx, func(args ...string) *exec.Cmd { return s.newCommand(ctx, args...) }, filepath.Join(dir, "serve.log"))
	if err != nil {
		return result, err
	}
	result, err = measure(s, serve)
	return result, errors.Join(err, serve.Stop())
}

func (s *simulation) newCommand(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, s.Binary, append(args, "-f", s.jobFile())...)
	command.Env = append(os.Environ(), "HOME="+s.dir, "XDG_CONFIG_HOME="+s.dir, "HADOOP_CONF_DIR="+s.dir, "YARN_CONF_DIR="+s.dir)
	return command
}

func (s *simulation) measureServer(ctx context.Context, server *Server) (Results, error) {
	serve := &process.Process{Pid: int32(server.command.Process.Pid)}
	before, err := serve.Times()
	if err != nil {
		return Results{}, err
	}
	start, listings, requests := time.Now(), s.yarn.listingCount.Load(), s.countRequests()
	measurementCtx, cancel := context.WithTimeout(ctx, s.Duration)
	defer cancel()
	group, measurementCtx := errgroup.WithContext(measurementCtx)
	repeat := func(interval func() time.Duration, step func() error) {
		group.Go(func() (err error) {
			for err == nil && concurrent.Sleep(measurementCtx, interval()) == nil {
				err = step()
			}
			return err
		})
	}
	for path, interval := range map[string]time.Duration{"api/jobs": pagePollInterval, "metrics": scrapeInterval} {
		repeat(func() time.Duration { return interval }, func() error { _, err := server.Call(ctx, http.MethodGet, path); return err })
	}
	var memory []float64
	repeat(func() time.Duration { return sampleInterval }, func() error {
		info, err := serve.MemoryInfo()
		if err == nil {
			memory = append(memory, float64(info.RSS)/1e6)
		}
		return err
	})
	var reactions []time.Duration
	random := rand.New(rand.NewPCG(1, 1))
	// Random delays spread the failures over the supervisor's poll interval.
	repeat(func() time.Duration { return time.Duration(random.Int64N(int64(2 * s.FailureInterval))) }, func() error {
		reaction, err := s.killRandomJob(ctx, random)
		reactions = append(reactions, reaction)
		return err
	})
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return Results{}, err
	}
	after, err := serve.Times()
	if err != nil {
		return Results{}, err
	}
	if len(reactions) == 0 || len(memory) < 4 {
		return Results{}, fmt.Errorf("the duration %s is too short to measure", s.Duration)
	}

	seconds := time.Since(start).Seconds()
	slices.Sort(reactions)
	results := Results{
		FailureCount: len(reactions), MedianReaction: reactions[len(reactions)/2], MaxReaction: slices.Max(reactions),
		Cores: (after.User + after.System - before.User - before.System) / seconds, PeakMB: slices.Max(memory),
		ListingsPerSecond: float64(s.yarn.listingCount.Load()-listings) / seconds, RequestsPerSecond: float64(s.countRequests()-requests) / seconds,
	}
	quarter := len(memory) / 4
	for i, sample := range memory[:4*quarter] {
		results.QuartersMB[i/quarter] += sample / float64(quarter)
	}
	return results, nil
}
