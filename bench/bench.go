package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/hadoop"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/s3test"
	"drey/test/wait"
)

const (
	commandTimeout = 4 * time.Minute
	waitTimeout    = 2 * time.Minute
)

// bench is the state that all benchmark groups share.
type bench struct {
	ctx                        context.Context
	runCount                   int
	largeStateMegabytes        int
	isDreyOnly, keepsDirectory bool
	table                      table
	matrix                     matrix
	// failures holds the errors of the measurements that were aborted.
	failures []error

	dir, drey string
	// These are created on first use.
	flink      dist.Distribution
	counterJar string
	// scriptsHomes has the distributions of assembleDistribution.
	scriptsHomes map[flink.Version]string

	// The servers run only for groups with the same parent name, so that they do not slow the others.
	hadoop     *hadooptest.Cluster
	hadoopConf *hadoop.Config
	s3         *s3test.Server
}

// failure aborts a group. It is raised as a panic, so that measurements need no error handling.
type failure struct{ error }

func abortOnError(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	abortOnError(err)
	return value
}

func catchFailure(work func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}

// runGroups continues after a group fails, since the other groups take minutes.
func (b *bench) runGroups(groups []group) (err error) {
	if b.dir, err = os.MkdirTemp("", "drey-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.cleanUp()) }()
	if err := catchFailure(b.prepareBinary); err != nil {
		return err
	}
	for i, g := range groups {
		if i > 0 && path.Dir(g.name) != path.Dir(groups[i-1].name) {
			err = errors.Join(err, b.stopServers())
		}
		b.runIsolated(g.name, func() { g.measure(b) })
	}
	return errors.Join(append(b.failures, err, b.ctx.Err())...)
}

// runIsolated records a failure of work, and lets the caller continue. It does nothing after an interrupt.
func (b *bench) runIsolated(name string, work func()) {
	if b.ctx.Err() != nil {
		return
	}
	fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), name)
	if err := catchFailure(work); err != nil {
		fmt.Fprintf(os.Stderr, "%s failed: %v\n", name, err)
		b.failures = append(b.failures, fmt.Errorf("%s: %w", name, err), b.readNodeManagerLog())
	}
}

// readNodeManagerLog returns the tail of the NodeManager's log as an error, since stopping Hadoop deletes the log.
func (b *bench) readNodeManagerLog() error {
	if b.hadoop == nil {
		return nil
	}
	log, err := os.ReadFile(b.hadoop.LogFile(hadooptest.NodeManager))
	if err != nil {
		return nil //nolint:nilerr // HDFS runs alone.
	}
	return fmt.Errorf("the NodeManager's log ends with:\n%s", log[max(0, len(log)-6000):])
}

func (b *bench) prepareBinary() {
	abortOnError(os.Unsetenv("JAVA_TOOL_OPTIONS"))
	abortOnError(os.Setenv("XDG_STATE_HOME", filepath.Join(b.dir, "host")))
	if b.drey == "" {
		b.drey = must(harness.BuildDrey(b.ctx, b.dir))
	}
}

func (b *bench) ensureFlink() {
	if b.counterJar == "" {
		b.flink = must(harness.InstallFlink(b.ctx, harness.Version()))
		b.counterJar = must(harness.BuildCounter(b.ctx, b.dir))
	}
}

func (b *bench) ensureHadoop(options hadooptest.Options) *hadooptest.Cluster {
	if b.hadoop == nil {
		b.hadoop = must(hadooptest.Start(b.ctx, options))
		b.hadoopConf = must(hadoop.Load(b.hadoop.LookupAs(hadooptest.Owner)))
	}
	return b.hadoop
}

func (b *bench) stopServers() (err error) {
	if b.hadoop != nil {
		err = b.hadoop.Stop()
	}
	if b.s3 != nil {
		err = errors.Join(err, b.s3.Stop())
	}
	b.hadoop, b.s3 = nil, nil
	return err
}

func (b *bench) cleanUp() error {
	err := b.stopServers()
	if b.keepsDirectory {
		fmt.Fprintln(os.Stderr, "kept", b.dir)
		return err
	}
	return errors.Join(err, os.RemoveAll(b.dir))
}

func (b *bench) createDirectory(prefix string) string { return must(os.MkdirTemp(b.dir, prefix)) }

func (b *bench) waitUntil(description string, condition func() bool) {
	if err := wait.Until(b.ctx, waitTimeout, 100*time.Millisecond, condition); err != nil {
		abortOnError(fmt.Errorf("wait for %s: %w", description, err))
	}
}

func repeatMeasurement(times int, measure func() float64) (all samples) {
	for range times {
		all = append(all, measure())
	}
	return all
}

func (b *bench) collectSamples(measure func() float64) samples {
	return repeatMeasurement(b.runCount, measure)
}

// getSlowRunCount is the number of samples for script commands that start a cluster, which are the slowest.
func (b *bench) getSlowRunCount() int { return max(1, b.runCount-1) }

// shell is the working directory and the additional environment of commands.
type shell struct {
	ctx context.Context
	dir string
	env []string
}

func (s shell) newCommand(line ...string) *exec.Cmd {
	command := exec.CommandContext(s.ctx, line[0], line[1:]...)
	command.Dir, command.Env = s.dir, append(os.Environ(), s.env...)
	command.WaitDelay = 10 * time.Second // The children of a killed script keep its output pipe open.
	return command
}

func (s shell) runCommand(line ...string) string {
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithTimeout(s.ctx, commandTimeout)
	defer cancel()
	output, err := s.newCommand(line...).CombinedOutput()
	if err != nil {
		abortOnError(fmt.Errorf("%s: %w\n%s", strings.Join(line, " "), err, output))
	}
	return string(output)
}

func (s shell) timeCommand(line ...string) float64 {
	return measureSeconds(func() { s.runCommand(line...) })
}

func measureSeconds(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}

// measurePeakMemory returns a command's peak RSS in MB. It uses GNU time, because on Linux a direct child inherits this
// process's peak.
func (s shell) measurePeakMemory(line ...string) float64 {
	report := filepath.Join(s.dir, "peak")
	s.runCommand(append([]string{"time", "--format=%M", "--output=" + report}, line...)...)
	return must(strconv.ParseFloat(strings.TrimSpace(string(must(os.ReadFile(report)))), 64)) / 1024
}

func writeFile(path string, content []byte) {
	abortOnError(os.MkdirAll(filepath.Dir(path), 0o755))
	abortOnError(os.WriteFile(path, content, 0o644))
}
