package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"drey/internal/concurrent"
	"drey/internal/fetch"
	"drey/internal/flink"
	"drey/test/harness"
	"drey/test/mysqltest"
)

// pipelineFlink is the version of examples/cdc.
const pipelineFlink flink.Version = "1.19.3"

// benchmarkPipelineUpgrade runs examples/cdc in a session, while a row is updated 100 times a second.
func benchmarkPipelineUpgrade(b *bench) {
	s := sessionSetup
	s.flinkVersion = pipelineFlink

	database := must(mysqltest.Start(b.ctx, b.createDirectory("mysql")))
	defer database.Stop()
	abortOnError(database.Execute(b.ctx, "CREATE USER flink IDENTIFIED BY 'flink'; GRANT ALL ON *.* TO flink; CREATE DATABASE shop; "+
		"CREATE TABLE shop.orders (id INT PRIMARY KEY, cents INT); INSERT INTO shop.orders VALUES (1, 0); SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 0"))
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	go database.Execute(ctx, strings.Repeat("UPDATE shop.orders SET cents = cents + 1; DO SLEEP(0.01);\n", 100_000)) //nolint:errcheck // Without it no change arrives.

	// By default the source emits its changes twice a second, which is too coarse for a pause.
	definition := strings.NewReplacer("${MYSQL_HOST:-127.0.0.1}", "127.0.0.1", "${MYSQL_PORT:-3306}", database.Port+"\n  debezium.poll.interval.ms: 10").
		Replace(string(must(os.ReadFile("examples/cdc/mirror.yaml"))))
	jars := fetchExampleJars(b.ctx, "examples/cdc/drey.yaml")
	r := row{label: "Upgrade pause, Flink CDC in a session", baselineLabel: "`flink stop`, `flink-cdc.sh -s`", format: formatSeconds, target: 10}
	b.withScripts(s, func(scripts *scriptDeployer) {
		writeFile(scripts.path("mirror.yaml"), []byte(strings.Replace(definition, "${MYSQL_PASSWORD}", "flink", 1)))
		scripts.writeConfig()
		scripts.runCommand(scripts.scriptPath("start-cluster.sh"))
		scripts.submitPipeline(jars)
		r.baseline = repeatMeasurement(b.getSlowRunCount(), func() float64 {
			return b.measureOutputPause(scripts.path("cluster-0/*taskexecutor*.out"), func() { scripts.submitPipeline(jars, "-s", scripts.stopJob()) })
		})
	})
	b.withDrey(s, func(d *dreyDeployer) {
		d.env, d.program = append(d.env, "MYSQL_PASSWORD=flink"), &program{jobKeys: harness.Map{"pipeline": "mirror.yaml", "args": []string{}}}
		d.clusterSpec["libs"] = jars
		deploy := func() {
			writeFile(d.path("mirror.yaml"), fmt.Appendf(nil, "%s# %d\n", definition, d.release))
			d.upgradeJob()
		}
		deploy()
		b.waitForClassArchives()
		output := filepath.Join(b.dir, "host", "drey", d.projectName(), "clusters", "*", "log", "taskmanager.out")
		r.drey = b.collectSamples(func() float64 { return b.measureOutputPause(output, deploy) })
	})
	b.table.addRows(r)
}

// listExampleCoordinates returns the items of a job file that start with mvn:.
func listExampleCoordinates(path string) (all []string) {
	for _, text := range strings.Split(string(must(os.ReadFile(path))), "- "+fetch.MavenPrefix)[1:] {
		all = append(all, fetch.MavenPrefix+strings.Fields(text)[0])
	}
	return all
}

func fetchExampleJars(ctx context.Context, path string) (jars []string) {
	var roots []fetch.Coordinates
	for _, text := range listExampleCoordinates(path) {
		roots = append(roots, must(fetch.ParseCoordinates(text)))
	}
	for _, file := range must((&fetch.Fetcher{Report: func(string) {}}).FetchClassPath(ctx, roots)) {
		jars = append(jars, file.Path)
	}
	return jars
}

// submitPipeline runs the command of flink-cdc.sh, which is not in Maven.
func (d *scriptDeployer) submitPipeline(jars []string, options ...string) {
	for _, jar := range jars {
		options = append(options, "--jar", jar)
	}
	classPath := filepath.Join(d.scriptsHome, "lib", "*") + ":" + strings.Join(jars, ":")
	command := []string{d.java.Path, "-cp", classPath, "org.apache.flink.cdc.cli.CliFrontend", "mirror.yaml", "--flink-home", d.shell.dir}
	d.id = findSubmatch(`Job ID: (\w+)`, d.runCommand(append(command, options...)...))
}

// measureOutputPause returns the longest time in which the files that match pattern did not grow, during upgrade and the three seconds of output after it.
func (b *bench) measureOutputPause(pattern string, upgrade func()) float64 {
	const pollInterval, settledPollCount = 10 * time.Millisecond, 30 // Flink flushes its network buffers every 100 ms.
	var size int64
	var longest time.Duration
	grownAt := time.Now()
	waitForGrowth := func(isDone func(growthCount int) bool) error {
		ctx, cancel := context.WithTimeout(b.ctx, waitTimeout)
		defer cancel()
		growthCount := 0
		return concurrent.WaitUntil(ctx, pollInterval, func() (bool, error) {
			if total := sumFileSizes(pattern); total > size {
				size, longest, grownAt, growthCount = total, max(longest, time.Since(grownAt)), time.Now(), growthCount+1
			}
			return isDone(growthCount), nil
		})
	}
	isSettled := func(growthCount int) bool { return growthCount >= settledPollCount }
	abortOnError(waitForGrowth(isSettled))
	longest = 0
	result := make(chan error, 1)
	go func() { result <- catchFailure(upgrade) }()
	abortOnError(waitForGrowth(func(int) bool { return len(result) > 0 }))
	abortOnError(<-result)
	abortOnError(waitForGrowth(isSettled))
	return longest.Seconds()
}

func sumFileSizes(pattern string) (total int64) {
	for _, path := range must(filepath.Glob(pattern)) {
		total += must(os.Stat(path)).Size()
	}
	return total
}
