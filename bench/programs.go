package main

import (
	_ "embed"
	"fmt"
	"path/filepath"

	installer "drey/test/fixture"
	"drey/test/hadooptest"
	"drey/test/harness"
)

//go:embed counter.py
var pythonCounter []byte

// program replaces the Counter jar.
type program struct {
	// jobKeys are those of drey's job file, and clientArgs those of flink run.
	jobKeys    harness.Map
	clientArgs []string
}

func benchmarkPythonUpgrade(b *bench) {
	interpreter := must(installer.InstallPyFlink(b.ctx, harness.Version()))
	script := filepath.Join(b.createDirectory("python"), "counter.py")
	writeFile(script, pythonCounter)
	s := b.newYARNSetup(hadooptest.Options{})
	s.program = &program{harness.Map{"python": script, "interpreter": interpreter}, []string{"-pyexec", interpreter, "-pyclientexec", interpreter, "-py", script}}
	r := row{label: "Upgrade pause, PyFlink on YARN", baselineLabel: stopAndRun, format: formatSeconds, target: 10}
	b.withScripts(s, func(scripts *scriptDeployer) {
		scripts.startJob()
		r.baseline = repeatMeasurement(b.getSlowRunCount(), func() float64 { return measurePause(scripts) })
	})
	b.withDrey(s, func(d *dreyDeployer) {
		d.startJob()
		d.waitForWarmUp()
		b.waitForClassArchives()
		r.drey = b.collectSamples(func() float64 { return measurePause(d) })
	})
	b.table.addRows(r)
}

const batchSource = `import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

public class Sum {
    public static void main(String[] args) throws Exception {
        StreamExecutionEnvironment environment = StreamExecutionEnvironment.getExecutionEnvironment().setRuntimeMode(RuntimeExecutionMode.BATCH);
        environment.fromSequence(1, 1000).keyBy(number -> 0).reduce(Long::sum).print();
        environment.execute();
    }
}`

// benchmarkBatchRun leaves out the first run on each side, which loads the session's classes.
func benchmarkBatchRun(b *bench) {
	jar := must(harness.BuildJar(b.ctx, b.createDirectory("batch"), "Sum", batchSource))
	s := sessionSetup
	s.program = &program{harness.Map{"jar": jar}, []string{jar}}
	r := row{label: "Small batch job in a session, start to exit", baselineLabel: "`flink run`", format: formatSeconds, target: 2}
	b.withScripts(s, func(scripts *scriptDeployer) {
		scripts.writeConfig()
		scripts.runCommand(scripts.scriptPath("start-cluster.sh"))
		r.baseline = repeatMeasurement(b.runCount+1, func() float64 { return scripts.timeCommand(scripts.scriptPath("flink"), "run", jar) })[1:]
	})
	b.withDrey(s, func(d *dreyDeployer) {
		d.runCommand(d.drey, "run", jobName)
		b.waitForClassArchives()
		r.drey = b.collectSamples(func() float64 { return d.timeCommand(d.drey, "run", jobName) })
	})
	b.table.addRows(r)
}

// benchmarkCachedArtifacts makes Maven fail during the samples, so they show that it is not needed.
func benchmarkCachedArtifacts(b *bench) {
	b.withDrey(sessionSetup, func(d *dreyDeployer) {
		d.startJob()
		d.waitForWarmUp()
		b.waitForClassArchives()
		r := row{baselineLabel: "drey, one jar", baseline: d.sampleFastCommand("up"), format: formatSeconds, target: 1.0 / 3}
		d.program = &program{jobKeys: harness.Map{"jar": d.jar, "libs": listExampleCoordinates("examples/kafka-to-postgres/drey.yaml")}}
		d.upgradeJob()
		d.env = append(d.env, "MAVEN_ARGS=--invalid-option")
		r.label, r.drey = fmt.Sprintf("`up` with nothing to do, %d cached artifacts", len(must(d.openJournal().ReadHead(b.ctx)).Current.Release.Libs)), d.sampleFastCommand("up")
		b.table.addRows(r)
	})
}
