package main

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/test/ports"
)

// scriptDeployer deploys the job with the scripts of a Flink distribution, as Flink's documentation describes.
type scriptDeployer struct {
	job
	scriptsHome string
	// format is the type of the savepoints that it takes.
	format string
	// id and application name the latest run.
	id, application string
	// lastStopSeconds is the duration of the latest flink stop.
	lastStopSeconds float64
}

// withScripts calls work with a new Flink configuration, and then terminates its clusters.
func (b *bench) withScripts(s setup, work func(*scriptDeployer)) {
	if b.isDreyOnly {
		return
	}
	d := &scriptDeployer{job: b.newJob("flink", s), format: "canonical"}
	if b.scriptsHomes[d.flink.Version] == "" {
		b.scriptsHomes[d.flink.Version] = b.assembleDistribution(d.flink)
	}
	d.scriptsHome = b.scriptsHomes[d.flink.Version]

	d.env = append(d.env, "FLINK_CONF_DIR="+d.path("conf"))
	if s.hadoop != nil && s.hadoop.KDC != nil {
		d.env = append(d.env, "JVM_ARGS="+s.hadoop.KerberosOption())
	}
	abortOnError(os.CopyFS(d.path("conf"), os.DirFS(filepath.Join(d.scriptsHome, "conf"))))
	abortOnError(errors.Join(catchFailure(func() { work(d) }), catchFailure(d.terminateClusters)))
}

// assembleDistribution combines the scripts and configuration of Apache's Python package with the jars that drey uses.
func (b *bench) assembleDistribution(jars dist.Distribution) string {
	home := b.createDirectory("distribution")
	abortOnError(os.CopyFS(home, os.DirFS(jars.Home)))
	downloads := shell{ctx: b.ctx, dir: b.createDirectory("wheel")}
	// The scripts are the same in every wheel, and Flink has none for the newest Python.
	downloads.runCommand("python3", "-m", "pip", "download", "--no-deps", "--only-binary", ":all:", "--python-version", jars.Version.GetNewestPython(), "apache-flink=="+string(jars.Version))
	wheel := must(zip.OpenReader(must(filepath.Glob(filepath.Join(downloads.dir, "*.whl")))[0]))
	defer wheel.Close()
	for _, name := range []string{"bin", "conf"} {
		abortOnError(os.CopyFS(filepath.Join(home, name), must(fs.Sub(wheel, "pyflink/"+name))))
	}
	// The scripts allow the security manager on every Java after 17, and Java 24 does not start with that option.
	script := filepath.Join(home, "bin", "config.sh")
	writeFile(script, []byte(strings.Replace(string(must(os.ReadFile(script))), "$JAVA_SPEC_VERSION > 17", "$JAVA_SPEC_VERSION > 17 && $JAVA_SPEC_VERSION < 24", 1)))
	return home
}

func (d *scriptDeployer) scriptPath(name string) string {
	return filepath.Join(d.scriptsHome, "bin", name)
}

// writeConfig gives the next cluster its own ports and directories, so that it can start before the previous one exits.
func (d *scriptDeployer) writeConfig() {
	own := d.path(fmt.Sprint("cluster-", d.release))
	abortOnError(os.MkdirAll(own, 0o755))
	config := flink.Config{
		"rest.bind-address": "127.0.0.1", "execution.checkpointing.interval": checkpointInterval,
		flink.CheckpointDir.Name(d.flink.Version): d.state + "/checkpoints", flink.SavepointDir.Name(d.flink.Version): d.state + "/savepoints",
		"execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
		"env.log.dir": own, "env.pid.dir": own,
	}
	if d.setup.hadoop == nil {
		maps.Copy(config, flink.Config{"rest.port": allocatePort(), "jobmanager.rpc.port": allocatePort(), "io.tmp.dirs": own, "web.tmpdir": own})
		config["user.artifacts.base-dir"] = own // In the default directory, Flink reuses any earlier jar of the same name.
	}
	maps.Copy(config, d.buildConfig())
	text := must(os.ReadFile(filepath.Join(d.scriptsHome, "conf", "config.yaml")))
	for key, value := range config {
		text = fmt.Appendf(text, "\n%s: %s", key, value)
	}
	writeFile(d.path("conf/config.yaml"), text)
}

func allocatePort() string { return must(ports.Allocate(1))[0] }

func (d *scriptDeployer) startJob() {
	if d.mode == cluster.Session {
		d.writeConfig()
		d.runCommand(d.scriptPath("start-cluster.sh"))
	}
	d.submitJob()
}

func (d *scriptDeployer) upgradeJob() {
	older := d.listPIDFiles()
	d.submitJob("-s", d.stopJob())
	if d.mode == cluster.Application {
		killDaemons(older)
	}
}

// submitJob starts the next release.
func (d *scriptDeployer) submitJob(options ...string) {
	if d.mode == cluster.Session {
		d.runCommand(d.prepareNextRelease(options...)...)
		return
	}
	if d.setup.hadoop != nil {
		d.writeConfig()
		d.application = findSubmatch(`(application_\d+_\d+)`, d.runCommand(d.prepareNextRelease(append(options, "-t", "yarn-application")...)...))
		return
	}
	d.assignNextJobID()
	d.writeConfig()
	d.runCommand(slices.Concat([]string{d.scriptPath("standalone-job.sh"), "start", "--jars", "file://" + d.counterJar, "--job-classname", "Counter", "--job-id", d.id}, options, d.buildArgs())...)
	d.runCommand(d.scriptPath("taskmanager.sh"), "start")
}

// assignNextJobID sets the next run's job id in advance, so that no flink list is needed to find it.
func (d *scriptDeployer) assignNextJobID() {
	d.release++
	d.id = fmt.Sprintf("%032x", d.release)
}

func (d *scriptDeployer) prepareNextRelease(options ...string) []string {
	d.assignNextJobID()
	clientArgs := cmp.Or(d.program, &program{clientArgs: []string{d.counterJar}}).clientArgs
	return slices.Concat([]string{d.scriptPath("flink"), "run", "-d", "-D$internal.pipeline.job-id=" + d.id}, options, clientArgs, d.buildArgs())
}

// buildClientCommand returns a bin/flink command for the latest run's cluster.
func (d *scriptDeployer) buildClientCommand(verb string, args ...string) []string {
	if d.setup.hadoop != nil {
		args = append([]string{"-t", "yarn-application", "-Dyarn.application.id=" + d.application}, args...)
	}
	return append([]string{d.scriptPath("flink"), verb}, args...)
}

// stopJob returns the savepoint's path.
func (d *scriptDeployer) stopJob() (savepoint string) {
	d.lastStopSeconds = measureSeconds(func() {
		savepoint = findSubmatch(`Path: (\S+)`, d.runCommand(d.buildClientCommand("stop", "--type", d.format, d.id)...))
	})
	return savepoint
}

func (d *scriptDeployer) terminateClusters() {
	killDaemons(d.listPIDFiles())
	if d.application != "" {
		d.killApplication(d.application)
	}
}

// listPIDFiles returns the PID files that the scripts have written.
func (d *scriptDeployer) listPIDFiles() []string {
	return must(filepath.Glob(d.path("cluster-*/*.pid")))
}

func killDaemons(pidFiles []string) {
	for _, file := range pidFiles {
		for pid := range strings.FieldsSeq(string(must(os.ReadFile(file)))) {
			_ = syscall.Kill(must(strconv.Atoi(pid)), syscall.SIGKILL) // A JobManager exits by itself when its job terminates.
		}
		abortOnError(os.Remove(file))
	}
}

func findSubmatch(pattern, text string) string {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		abortOnError(fmt.Errorf("nothing matches %s in:\n%s", pattern, text))
	}
	return match[1]
}
